//! Turns a command's usage line into the tree of arguments from which `redis-cli` builds its hints.

use std::mem;

use mortise_resp::Value;

use crate::command::Command;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Kind {
    #[default]
    Word,
    Keyword,
    Sequence,
    Choice,
}

#[derive(Default)]
struct Argument {
    kind: Kind,
    name: String,
    /// The keyword that introduces it.
    token: Option<String>,
    optional: bool,
    multiple: bool,
    parts: Vec<Argument>,
}

pub fn arguments(command: &Command) -> Value {
    let spaced = ["[", "]", "<", ">"].iter().fold(command.usage.to_owned(), |usage, bracket| {
        usage.replace(bracket, &format!(" {bracket} "))
    });
    let arguments = alternatives(&mut spaced.split_whitespace()).swap_remove(0);
    let last_spec = command.keys.len().saturating_sub(1);
    let mut key_specs = (0..).map(|index: usize| index.min(last_spec) as i64);
    describe_all(&arguments, &mut key_specs)
}

/// The sequences between bars, up to a closing bracket.
fn alternatives<'a>(words: &mut impl Iterator<Item = &'a str>) -> Vec<Vec<Argument>> {
    let (mut earlier, mut sequence) = (Vec::new(), Vec::<Argument>::new());
    while let Some(word) = words.next().filter(|word| !matches!(*word, "]" | ">")) {
        match word {
            "|" => earlier.push(mem::take(&mut sequence)),
            "..." => sequence.last_mut().expect("something repeats").multiple = true,
            "[" | "<" => {
                let choices = alternatives(words).into_iter().map(join_sequence).collect();
                sequence.push(Argument { optional: word == "[", ..join(Kind::Choice, choices) });
            }
            _ => {
                let name = word.to_lowercase();
                let token = (name != word).then(|| word.to_owned());
                let kind = if token.is_some() { Kind::Keyword } else { Kind::Word };
                sequence.push(Argument { kind, name, token, ..Argument::default() });
            }
        }
    }
    earlier.push(sequence);
    earlier
}

fn join_sequence(mut parts: Vec<Argument>) -> Argument {
    if let [keyword, value] = &mut parts[..]
        && keyword.kind == Kind::Keyword
        && !(keyword.optional || value.optional || value.token.is_some())
    {
        value.token = keyword.token.take();
        return parts.swap_remove(1);
    }
    join(Kind::Sequence, parts)
}

fn join(kind: Kind, mut parts: Vec<Argument>) -> Argument {
    if parts.len() == 1 {
        return parts.swap_remove(0);
    }
    let name = parts.iter().map(|part| &*part.name).collect::<Vec<_>>().join("-");
    Argument { kind, name, parts, ..Argument::default() }
}

fn describe_all(arguments: &[Argument], key_specs: &mut impl Iterator<Item = i64>) -> Value {
    Value::Array(arguments.iter().map(|argument| describe(argument, key_specs)).collect())
}

fn describe(argument: &Argument, key_specs: &mut impl Iterator<Item = i64>) -> Value {
    let kind = match argument.kind {
        Kind::Word if argument.name.ends_with("key") => "key",
        Kind::Word => "string",
        Kind::Keyword => "pure-token",
        Kind::Sequence => "block",
        Kind::Choice => "oneof",
    };
    let mut fields = vec![("name", Value::bulk(&*argument.name)), ("type", Value::bulk(kind))];
    if kind == "key" {
        fields.extend(key_specs.next().map(|index| ("key_spec_index", Value::Integer(index))));
    }
    fields.extend(argument.token.as_deref().map(|token| ("token", Value::bulk(token))));
    let flags: Vec<_> = [(argument.optional, "optional"), (argument.multiple, "multiple")]
        .into_iter()
        .filter(|&(applies, _)| applies)
        .map(|(_, flag)| Value::Simple(flag.into()))
        .collect();
    if !flags.is_empty() {
        fields.push(("flags", Value::Set(flags)));
    }
    if !argument.parts.is_empty() {
        fields.push(("arguments", describe_all(&argument.parts, key_specs)));
    }
    Value::fields(fields)
}

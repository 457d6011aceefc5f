//! A command's entries in `COMMAND INFO` and `COMMAND DOCS`.

use mortise_resp::Value;

use super::usage;
use crate::command::{Access, Command, Flags, KeySpec};
use crate::table;

pub fn info(command: &Command) -> Value {
    let (first_key, last_key, key_step) = key_range(command.keys);
    let subcommands = match command.subcommands {
        [] => Value::Set(Vec::new()),
        children => Value::Array(children.iter().map(info).collect()),
    };
    Value::Array(vec![
        Value::bulk(command.name),
        Value::Integer(command.arity.into()),
        names("", command.flags.difference(Flags::ALONE)),
        Value::Integer(first_key),
        Value::Integer(last_key),
        Value::Integer(key_step),
        names("@", table::categories_of(command)),
        Value::Set(command.tips.iter().map(|tip| Value::bulk(tip.name())).collect()),
        Value::Set(command.keys.iter().map(key_spec).collect()),
        subcommands,
    ])
}

pub fn docs(command: &Command) -> Value {
    let mut fields = vec![
        ("summary", Value::bulk(command.summary)),
        ("group", Value::bulk(table::family_of(command).group)),
    ];
    if !command.usage.is_empty() {
        fields.push(("arguments", usage::arguments(command)));
    }
    if !command.subcommands.is_empty() {
        let children = command.subcommands.iter().map(|child| (child.name, docs(child)));
        fields.push(("subcommands", Value::fields(children)));
    }
    Value::fields(fields)
}

pub fn access_names(access: Access) -> Vec<Value> {
    // RO, RW, OW and RM keep their case.
    let spell = |name: &str| if name.len() == 2 { name.into() } else { name.to_lowercase() };
    access.iter_names().map(|(name, _)| Value::Simple(spell(name))).collect()
}

fn names(prefix: &str, flags: impl bitflags::Flags) -> Value {
    let spell = |(name, _): (&str, _)| Value::Simple(format!("{prefix}{}", name.to_lowercase()));
    Value::Set(flags.iter_names().map(spell).collect())
}

/// The first key, last key and step, for clients that do not read key specs. The specs are adjacent.
fn key_range(specs: &[KeySpec]) -> (i64, i64, i64) {
    let (Some(first), Some(last)) = (specs.first(), specs.last()) else { return (0, 0, 0) };
    let base = if last.last < 0 { 0 } else { last.first as i64 };
    (first.first as i64, base + last.last as i64, last.step as i64)
}

fn key_spec(spec: &KeySpec) -> Value {
    let search = |kind: &str, numbers: &[(&str, i64)]| {
        let numbers = numbers.iter().map(|&(name, number)| (name, Value::Integer(number)));
        Value::fields([("type", Value::bulk(kind)), ("spec", Value::fields(numbers))])
    };
    let mut flags = access_names(spec.access);
    flags.extend(spec.access_rule.map(|_| Value::Simple("variable_flags".into())));
    let range = [("lastkey", spec.last as i64), ("keystep", spec.step as i64), ("limit", 0)];
    Value::fields([
        ("flags", Value::Set(flags)),
        ("begin_search", search("index", &[("index", spec.first as i64)])),
        ("find_keys", search("range", &range)),
    ])
}

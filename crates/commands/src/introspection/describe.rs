//! A command's entries in `COMMAND INFO` and `COMMAND DOCS`.

use mortise_resp::Value;

use super::usage;
use crate::command::{Access, Command, Flags, KeySpec};
use crate::key_spec::Search;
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
        names("", command.flags & Flags::SHOWN),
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
    let fixed = || specs.iter().filter(|spec| matches!(spec.search, Search::Fixed));
    let (Some(first), Some(last)) = (fixed().next(), fixed().next_back()) else { return (0, 0, 0) };
    let base = if last.last < 0 { 0 } else { last.first as i64 };
    (first.first as i64, base + last.last as i64, last.step as i64)
}

fn key_spec(spec: &KeySpec) -> Value {
    let search = |kind: &str, details: &[(&str, Value)]| {
        Value::fields([("type", Value::bulk(kind)), ("spec", Value::fields(details.to_vec()))])
    };
    let (first, step) = (Value::Integer(spec.first as i64), Value::Integer(spec.step as i64));
    let index = search("index", &[("index", first.clone())]);
    let range = |limit| {
        let (last, limit) = (Value::Integer(spec.last as i64), Value::Integer(limit));
        search("range", &[("lastkey", last), ("keystep", step.clone()), ("limit", limit)])
    };
    let (begin, find) = match spec.search {
        Search::Fixed => (index, range(0)),
        Search::Counted => {
            let [count, key] = [0, 1].map(Value::Integer);
            (index, search("keynum", &[("keynumidx", count), ("firstkey", key), ("keystep", step)]))
        }
        Search::After(keyword, _) => (
            search("keyword", &[("keyword", Value::bulk(keyword)), ("startfrom", first)]),
            range(if spec.last < 0 { 2 } else { 0 }),
        ),
        Search::Unknown(_) => (search("unknown", &[]), search("unknown", &[])),
    };
    let mut flags = access_names(spec.access);
    flags.extend(spec.access_rule.map(|_| Value::Simple("variable_flags".into())));
    Value::fields([("flags", Value::Set(flags)), ("begin_search", begin), ("find_keys", find)])
}

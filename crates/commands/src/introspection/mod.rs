//! `COMMAND` and the `HELP` subcommands, all derived from the table.

mod describe;
#[cfg(test)]
mod tests;
mod usage;

use mortise_resp::{Args, OwnedRequest, Value};

use crate::args::keyword;
use crate::call::NodeCall;
use crate::command::{Access, Categories, Command, Flags, NodeHandler, Tip};
use crate::error::Outcome;
use crate::{Error, glob, table};

const fn declare(name: &'static str, arity: i32, handler: NodeHandler) -> Command {
    Command::node(name, arity, handler).flags(&[Flags::LOADING, Flags::STALE])
}

pub const COMMANDS: &[Command] = &[declare("command", -1, info)
    .tips(&[Tip::Unordered])
    .docs("", "Describes every command.")
    .subcommands(&[
        declare("command|count", 2, count).docs("", "Returns the number of commands."),
        declare("command|docs", -2, docs)
            .tips(&[Tip::Unordered])
            .docs("[name ...]", "Returns the summaries and arguments of commands."),
        declare("command|getkeys", -3, get_keys)
            .docs("name [argument ...]", "Picks the keys out of a call."),
        declare("command|getkeysandflags", -3, get_keys_and_flags).docs(
            "name [argument ...]",
            "Picks the keys out of a call, with what it does to each.",
        ),
        declare("command|info", -2, info)
            .tips(&[Tip::Unordered])
            .docs("[name ...]", "Returns the arity, flags and key positions of commands."),
        declare("command|list", -2, list).tips(&[Tip::Unordered]).docs(
            "[FILTERBY <MODULE module | ACLCAT category | PATTERN pattern>]",
            "Returns the names of commands and subcommands.",
        ),
        Command::help("command|help"),
    ])];

/// The commands that a call names, or all of them if it names none.
fn named(args: Args) -> Vec<Option<&'static Command>> {
    if args.len() <= 2 {
        return table::all().map(Some).collect();
    }
    args.from(2).map(table::find_by_full_name).collect()
}

fn count(call: &mut NodeCall, _: Args) -> Outcome {
    call.out.integer(table::all().count() as i64);
    Ok(())
}

fn info(call: &mut NodeCall, args: Args) -> Outcome {
    let commands = named(args);
    call.out.array(commands.len());
    for command in commands {
        call.out.value(&command.map_or(Value::Null, describe::info));
    }
    Ok(())
}

fn docs(call: &mut NodeCall, args: Args) -> Outcome {
    let commands: Vec<_> = named(args).into_iter().flatten().collect();
    call.out.map(commands.len());
    for command in commands {
        call.out.bulk(command.name.as_bytes());
        call.out.value(&describe::docs(command));
    }
    Ok(())
}

fn list(call: &mut NodeCall, args: Args) -> Outcome {
    let mut commands: Vec<_> = table::all_with_subcommands().collect();
    match args.len() {
        2 => {}
        5 if args[2].eq_ignore_ascii_case(b"FILTERBY") => match &*keyword(&args[3]) {
            b"MODULE" => commands.clear(),
            b"PATTERN" => commands.retain(|command| glob::matches_name(&args[4], command.name)),
            b"ACLCAT" => {
                let category = Categories::named(&args[4]).unwrap_or(Categories::empty());
                commands.retain(|command| table::categories_of(command).intersects(category));
            }
            _ => return Err(Error::SYNTAX),
        },
        _ => return Err(Error::SYNTAX),
    }
    call.out.array(commands.len());
    commands.iter().for_each(|command| call.out.bulk(command.name.as_bytes()));
    Ok(())
}

/// The keys of the call that follows `COMMAND GETKEYS`.
fn keys_of_call(args: Args<'_>) -> Result<Vec<(&[u8], Access)>, Error> {
    let words: Vec<_> = args.from(2).collect();
    let request = OwnedRequest::of(&words);
    let command =
        table::named_by(request.args()).ok_or(Error::fixed("ERR Invalid command specified"))?;
    if command.keys.iter().all(|spec| spec.access.contains(Access::NOT_KEY)) {
        return Err(Error::fixed("ERR The command has no key arguments"));
    }
    if !command.accepts(words.len()) {
        return Err(Error::fixed("ERR Invalid number of arguments specified for command"));
    }
    let mut keys = Vec::new();
    for spec in command.keys {
        let access = spec.access_rule.map_or(spec.access, |rule| rule(&words));
        keys.extend(spec.positions(request.args()).map(|at| (words[at], access)));
    }
    if keys.is_empty() && !command.flags.contains(Flags::NO_MANDATORY_KEYS) {
        return Err(Error::fixed("ERR Invalid arguments specified for command"));
    }
    Ok(keys)
}

fn get_keys(call: &mut NodeCall, args: Args) -> Outcome {
    let keys = keys_of_call(args)?;
    call.out.array(keys.len());
    keys.iter().for_each(|(key, _)| call.out.bulk(key));
    Ok(())
}

fn get_keys_and_flags(call: &mut NodeCall, args: Args) -> Outcome {
    let keys = keys_of_call(args)?;
    call.out.array(keys.len());
    for (key, access) in keys {
        call.out.array(2);
        call.out.bulk(key);
        call.out.value(&Value::Set(describe::access_names(access)));
    }
    Ok(())
}

pub fn help(call: &mut NodeCall, args: Args) -> Outcome {
    let parent = table::find(&args[0]).expect("the call was resolved through its parent");
    let name = parent.name.to_uppercase();
    call.out.array(1 + 2 * parent.subcommands.len());
    call.out.simple(&format!("{name} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"));
    for child in parent.subcommands {
        call.out.simple(format!("{} {}", child.own_name().to_uppercase(), child.usage).trim_end());
        call.out.simple(&format!("    {}", child.summary));
    }
    Ok(())
}

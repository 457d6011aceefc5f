//! EVAL and FCALL in all their forms.

use std::cell::RefCell;
use std::rc::Rc;

use mortise_resp::{Args, OwnedRequest, Replies, parse_integer};
use mortise_scripting::{
    Compiled, Evaluator, Failure, FunctionRunner, Host, Invocation, NO_SCRIPT, ScriptFlags,
    Scripts, Stop,
};

use super::running::Registered;
use crate::engine::{Atomic, ScriptRules};
use crate::error::Outcome;
use crate::{Error, table};

thread_local! {
    pub static EVALUATOR: RefCell<Evaluator> = RefCell::default();
    static FUNCTION_RUNNER: RefCell<FunctionRunner> = RefCell::default();
}

const FIRST_KEY: usize = 3;
const SHA_DIGITS: usize = 40;
/// Its text is the engine's, and is put in front once the script has ended.
const STOP: Stop = Stop("");

type Find = fn(&mut Evaluator, &Scripts, &[u8], usize) -> Result<Rc<Compiled>, Failure>;

pub fn eval<const READ_ONLY: bool>(atomic: &mut Atomic, args: Args, out: &mut Replies) -> Outcome {
    evaluate(atomic, args, out, READ_ONLY, Evaluator::by_body)
}

pub fn evalsha<const READ_ONLY: bool>(
    atomic: &mut Atomic,
    args: Args,
    out: &mut Replies,
) -> Outcome {
    if args[1].len() != SHA_DIGITS && invocation(args, Error::NOT_AN_INTEGER).is_err() {
        return Err(Error::fixed(NO_SCRIPT));
    }
    evaluate(atomic, args, out, READ_ONLY, Evaluator::by_sha)
}

#[inline]
fn evaluate(
    atomic: &mut Atomic,
    args: Args,
    out: &mut Replies,
    read_only: bool,
    find: Find,
) -> Outcome {
    let invocation = invocation(args, Error::NOT_AN_INTEGER)?;
    let (server, limit_bytes) = (atomic.server, atomic.server.limits.script_bytes());
    EVALUATOR.with_borrow_mut(|evaluator| {
        let found = find(evaluator, &server.scripts, &args[1], limit_bytes);
        let flags = found.as_ref().ok().and_then(|compiled| compiled.script.flags);
        begin(
            atomic,
            invocation,
            flags,
            ScriptRules { is_read_only: read_only, ..Default::default() },
        )?;
        let mut host = EngineHost { atomic, function: None, registered: None };
        let outcome = evaluator.run(&*found?, invocation, &mut host, limit_bytes, out);
        outcome.map_err(|failure| host.explain(failure))
    })
}

pub fn fcall<const READ_ONLY: bool>(atomic: &mut Atomic, args: Args, out: &mut Replies) -> Outcome {
    let (shelved, limit_bytes) =
        (atomic.server.libraries.load(), atomic.server.limits.script_bytes());
    let found = shelved.catalog.function(&args[1]).ok_or(Error::fixed("ERR Function not found"));
    let invocation = match invocation(args, Error::fixed("ERR Bad number of keys provided")) {
        Ok(invocation) => invocation,
        Err(error) => return found.and(Err(error)),
    };
    let flags = found.as_ref().ok().map(|(library, place)| library.functions[*place].flags);
    let rules = ScriptRules { is_function: true, is_read_only: READ_ONLY, ..Default::default() };
    begin(atomic, invocation, flags, rules)?;
    atomic.session.depend_on(shelved.last_write);
    let (library, place) = found?;
    let function = Some((&*library.functions[place].name, args));
    let mut host = EngineHost { atomic, function, registered: None };
    FUNCTION_RUNNER
        .with_borrow_mut(|runner| {
            runner.run((library, place), invocation, &mut host, limit_bytes, out)
        })
        .map_err(|failure| host.explain(failure))
}

#[inline]
fn invocation(args: Args<'_>, not_a_count: Error) -> Result<Invocation<'_>, Error> {
    match usize::try_from(parse_integer(&args[2]).ok_or(not_a_count)?) {
        Ok(keys) if keys <= args.len() - FIRST_KEY => {
            Ok(Invocation { request: args, first_key: FIRST_KEY, keys })
        }
        Ok(_) => Err(Error::fixed("ERR Number of keys can't be greater than number of args")),
        Err(_) => Err(Error::fixed("ERR Number of keys can't be negative")),
    }
}

/// This comes before any complaint about the script, so that a client is first sent to the right node.
#[inline]
fn begin(
    atomic: &mut Atomic,
    Invocation { request, first_key, keys }: Invocation,
    flags: Option<ScriptFlags>,
    mut rules: ScriptRules,
) -> Outcome {
    let keys = request.from(first_key).take(keys);
    let Some(flags) = flags else { return atomic.begin_script(keys, rules) };
    let is_read_only_command = rules.is_read_only;
    rules.writes = !flags.contains(ScriptFlags::NO_WRITES);
    rules.is_read_only = !rules.writes;
    rules.one_slot = !flags.contains(ScriptFlags::ALLOW_CROSS_SLOT_KEYS);
    rules.allows_oom = flags.contains(ScriptFlags::ALLOW_OOM);
    atomic.begin_script(keys, rules)?;
    if flags.contains(ScriptFlags::NO_CLUSTER) {
        Err(Error::fixed("ERR Can not run script on cluster, 'no-cluster' flag is set."))
    } else if rules.writes && is_read_only_command {
        Err(Error::fixed("ERR Can not execute a script with write flag using *_ro command."))
    } else if rules.writes && atomic.is_out_of_memory && !rules.allows_oom {
        Err(Error::OUT_OF_MEMORY)
    } else {
        Ok(())
    }
}

struct EngineHost<'r, 'a> {
    atomic: &'r mut Atomic<'a>,
    /// Its name and the request, if a function is running.
    function: Option<(&'r str, Args<'r>)>,
    registered: Option<Registered<'a>>,
}

impl EngineHost<'_, '_> {
    #[cold]
    fn explain(&self, Failure(text): Failure) -> Error {
        match self.atomic.stop_reason() {
            Some(reason) => Error::new([reason.message(), &text].concat()),
            None => Error::new(text),
        }
    }
}

impl Host for EngineHost<'_, '_> {
    #[inline]
    fn call(&mut self, command: Args<'_>, out: &mut Replies) -> Result<(), Stop> {
        // No client could send it, and so no log could hold it.
        let most = self.atomic.server.limits.bulk_bytes();
        let outcome =
            if command.encoded().len() > most && command.from(0).any(|word| word.len() > most) {
                Err(Error::TOO_LONG)
            } else {
                self.atomic.call_from_script(command, out)
            };
        match outcome {
            Err(_) if self.atomic.stop_reason().is_some() => return Err(STOP),
            Err(error) => self.atomic.fail(command, error, out),
            Ok(()) => {}
        }
        Ok(())
    }

    fn permits(&mut self, command: Args<'_>) -> Option<bool> {
        let renamed = self.atomic.server.acl.options.renames.restore(command).ok()?;
        let args = renamed.as_ref().map_or(command, OwnedRequest::args);
        Some(self.atomic.session.rights.allow(table::resolve(args).ok()?, args))
    }

    fn tick(&mut self) -> Result<(), Stop> {
        if let Some((name, request)) = self.function.take() {
            self.registered = Some(self.atomic.server.libraries.running.register(name, request));
        }
        self.atomic.tick().map_err(|_| STOP)
    }
}

//! Scripts and functions that are under way, as other connections see them.

use std::sync::Arc;
use std::time::Instant;

use mortise_resp::{Args, OwnedRequest, Value};
use parking_lot::Mutex;

use crate::Error;
use crate::call::NodeCall;
use crate::error::Outcome;
use crate::long_work::{JobKind, Kill};

struct Call {
    name: String,
    request: OwnedRequest,
    started: Instant,
}

/// The calls that have run long enough to tick, oldest first.
#[derive(Default)]
pub struct RunningFunctions(Mutex<Vec<Arc<Call>>>);

/// Keeps a call listed.
pub struct Registered<'a>(&'a RunningFunctions, Arc<Call>);

impl RunningFunctions {
    pub fn register(&self, name: &str, request: Args) -> Registered<'_> {
        let call =
            Arc::new(Call { name: name.into(), request: request.into(), started: Instant::now() });
        self.0.lock().push(call.clone());
        Registered(self, call)
    }
}

impl Drop for Registered<'_> {
    fn drop(&mut self) {
        self.0.0.lock().retain(|other| !Arc::ptr_eq(other, &self.1));
    }
}

pub fn stats(call: &mut NodeCall, _: Args) -> Outcome {
    let oldest = call.server.libraries.running.0.lock().first().cloned();
    let running = oldest.map_or(Value::Null, |oldest| {
        Value::fields([
            ("name", Value::bulk(&*oldest.name)),
            ("command", Value::Array(oldest.request.args().from(0).map(Value::bulk).collect())),
            ("duration_ms", Value::Integer(oldest.started.elapsed().as_millis() as i64)),
        ])
    });
    let catalog = &super::function::observe(call).catalog;
    let lua = Value::fields([
        ("libraries_count", Value::Integer(catalog.libraries().count() as i64)),
        ("functions_count", Value::Integer(catalog.function_count() as i64)),
    ]);
    let engines = Value::fields([("LUA", lua)]);
    call.out.value(&Value::fields([("running_script", running), ("engines", engines)]));
    Ok(())
}

pub fn kill_script(call: &mut NodeCall, _: Args) -> Outcome {
    kill(call, JobKind::Script, JobKind::Function)
}

pub fn kill_function(call: &mut NodeCall, _: Args) -> Outcome {
    kill(call, JobKind::Function, JobKind::Script)
}

fn kill(call: &mut NodeCall, kind: JobKind, other_kind: JobKind) -> Outcome {
    match call.server.long_work.kill(kind) {
        Kill::Done => {
            call.out.ok();
            Ok(())
        }
        Kill::NotBusy => Err(Error::fixed("NOTBUSY No scripts in execution right now.")),
        Kill::OtherKind => Err(other_kind.busy_error()),
        Kill::Unkillable => Err(Error::fixed(
            "UNKILLABLE Sorry the script already executed write commands against the dataset. You \
             can either wait the script termination or kill the server in a hard way using the \
             SHUTDOWN NOSAVE command.",
        )),
    }
}

//! `WAIT` and `WAITAOF`.

use mortise_resp::{Args, Value};

use super::{Copies, Wanted, is_replica};
use crate::Error;
use crate::args::{count, flag, integer, timeout_ms};
use crate::call::NodeCall;
use crate::error::Outcome;

pub fn wait(call: &mut NodeCall, args: Args) -> Outcome {
    if is_replica(call.server) {
        return Err(Error::fixed(
            "ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 \
             if a replica is configured to be writable (which is not the default) writes to \
             replicas are just local and are not propagated.",
        ));
    }
    let replicas = usize::try_from(integer(&args[1])?).unwrap_or(0);
    await_copies(call, Wanted::Applied { replicas }, &args[2], |copies| {
        Value::Integer(copies.replicas as i64)
    })
}

pub fn wait_for_fsync(call: &mut NodeCall, args: Args) -> Outcome {
    let (locally, replicas) = (flag(&args[1])?, count(&args[2])?);
    if is_replica(call.server) {
        return Err(Error::fixed(
            "ERR WAITAOF cannot be used with replica instances. Please also note that writes to \
             replicas are just local and are not propagated.",
        ));
    }
    await_copies(call, Wanted::Fsynced { locally, replicas }, &args[3], |copies| {
        let counts = [copies.fsynced_locally.into(), copies.replicas as i64];
        Value::Array(counts.map(Value::Integer).into())
    })
}

fn await_copies(
    call: &mut NodeCall,
    wanted: Wanted,
    timeout: &[u8],
    reply: fn(Copies) -> Value,
) -> Outcome {
    let timeout = timeout_ms(timeout, call.now.unix_ms)?;
    // Nothing waits in a transaction or script.
    let wanted = match wanted {
        _ if !call.locks.is_nested => wanted,
        Wanted::Applied { .. } => Wanted::Applied { replicas: 0 },
        Wanted::Fsynced { .. } => Wanted::Fsynced { locally: false, replicas: 0 },
    };
    let copies = call.server.replication.wait(call.session.depends_on, wanted, timeout);
    call.defer(async move { copies.await.map(reply) });
    Ok(())
}

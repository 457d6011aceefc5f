//! `math.random`, with a seed of its own for each run.
//!
//! The generator is POSIX's `lrand48`, so a seed gives the numbers that it gives in Redis.

use crate::vm::{Lua, Native, Raise, Result, Return};

pub const NATIVES: &[(&str, Native)] = &[("random", random), ("randomseed", randomseed)];

fn randomseed(lua: &mut Lua<'_>) -> Result<Return> {
    let seed = lua.check_integer(1)? as u32;
    lua.run().random.set(Some(u64::from(seed) << 16 | 0x330e));
    Ok(Return::Values(0))
}

fn random(lua: &mut Lua<'_>) -> Result<Return> {
    let state = lua.run().random.get().unwrap_or_else(|| fastrand::u64(..));
    let state = state.wrapping_mul(0x5_deec_e66d).wrapping_add(0xb) & ((1 << 48) - 1);
    lua.run().random.set(Some(state));
    let fraction = f64::from((state >> 17) as i32 % i32::MAX) / f64::from(i32::MAX);
    let bound = |index| lua.check_integer(index).map(|bound| f64::from(bound as i32));
    let (low, high) = match lua.arguments() {
        0 => return lua.return_number(fraction),
        1 => (1.0, bound(1)?),
        2 => (bound(1)?, bound(2)?),
        _ => return Err(Raise::message("wrong number of arguments")),
    };
    if low > high {
        return Err(Raise::argument(lua.arguments(), "interval is empty"));
    }
    lua.return_number((fraction * (high - low + 1.0)).floor() + low)
}

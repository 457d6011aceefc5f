//! What the keyspace accepts. Replicas must agree on these, so changing one changes the log's format.

pub const NAME_BYTES: usize = 512;
pub const OWNER_BYTES: usize = 256;
pub const HOLD_BYTES: usize = 64;
/// Also how long nothing is granted after a recovery.
pub const LEASE_MS: u32 = 600_000;
pub const WAIT_MS: u32 = 86_400_000;
pub const HOLDERS_PER_LOCK: u32 = 4096;
pub const HOLDS_PER_GRANT: usize = 1000;
pub const WAITERS_PER_LOCK: usize = 10_000;
pub const WAITERS: usize = 100_000;
/// Holds and waiters together.
pub const CLAIMS: usize = 2_000_000;
/// The names, owners and hold ids of all claims.
pub const CLAIM_BYTES: usize = 256 << 20;
/// The highest point that tokens start from. It leaves 10^15 of them below 2^53.
pub const TOKEN_FLOOR: u64 = (1 << 53) - (1 << 50);
/// The highest token to which the counter can be advanced. It leaves 10^14 below 2^53.
pub const ADVANCED_TOKEN: u64 = (1 << 53) - (1 << 47);

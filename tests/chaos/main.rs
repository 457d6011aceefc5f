//! Real processes under faults, and the measurements of failover. Run them with `scripts/chaos.sh`.

#[path = "../interop/peers.rs"]
pub mod peers;
#[path = "../system/support/mod.rs"]
pub mod support;

mod addresses;
mod bench;
mod clients;
mod endurance;
mod faults;
mod hosts;
mod lab;
mod locks;
mod network;
mod partitions;
mod random;
mod recipes;
mod reshaping;
mod soak;

/// A number that `scripts/chaos.sh` passes on.
fn setting(variable: &str) -> u64 {
    let number = std::env::var(variable).ok().and_then(|text| text.parse().ok());
    number.unwrap_or_else(|| panic!("{variable} is not a number: run this with scripts/chaos.sh"))
}

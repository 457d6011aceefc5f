//! Tests against outside programs. Run them with `scripts/interop.sh`, which installs those.

pub mod peers;
#[path = "../system/support/mod.rs"]
pub mod support;

mod caching;
mod clients;
mod compatibility;
pub mod differential;
mod drivers;
pub mod examples;
mod field_expiry;
mod followers;
mod full_disk;
mod functions;
mod import;
mod locks;
mod prometheus;
mod rdb;
mod resharding;
mod stream_payloads;
mod tls;

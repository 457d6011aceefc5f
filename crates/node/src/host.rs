//! What the process does for commands.

mod usage;

use std::sync::Arc;
use std::time::Instant;
use std::{env, process};

use arc_swap::ArcSwap;
use mortise_commands::{Host, InfoFields, Limits};
use mortise_store::Flushed;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::config::Config;

/// A request to stop. `save` overrides whether a snapshot is written first.
pub struct Shutdown {
    pub save: Option<bool>,
}

pub struct NodeHost {
    pub config: Arc<ArcSwap<Config>>,
    pub limits: Arc<Limits>,
    /// Keeps two `CONFIG SET`s from undoing each other.
    pub configuring: Mutex<()>,
    pub shutdown: mpsc::UnboundedSender<Shutdown>,
    pub runtime: Handle,
    pub started: Instant,
}

impl Host for NodeHost {
    fn settings(&self) -> Vec<(&'static str, String)> {
        self.config.load().settings()
    }

    fn configure(&self, changes: &[(String, String)]) -> Result<(), String> {
        let _alone = self.configuring.lock();
        let mut config = Config::clone(&self.config.load());
        config.reconfigure(changes)?;
        self.limits.set_bulk_bytes(config.proto_max_bulk_len);
        self.config.store(Arc::new(config));
        Ok(())
    }

    fn info(&self, section: &str, fields: &mut InfoFields) {
        let config = self.config.load();
        match section {
            "server" => {
                fields.set("os", format_args!("{} {}", env::consts::OS, env::consts::ARCH));
                fields.set("process_id", process::id());
                fields.set("tcp_port", config.port);
                let uptime = self.started.elapsed().as_secs();
                fields.set("uptime_in_seconds", uptime);
                fields.set("uptime_in_days", uptime / 86_400);
                fields.set("threads", config.threads);
            }
            "clients" => fields.set("maxclients", config.maxclients),
            "memory" => {
                usage::memory(fields);
                let limit = Some(config.maxmemory).filter(|&bytes| bytes != usize::MAX);
                fields.set_size("maxmemory", limit.unwrap_or(0));
                fields.set("maxmemory_policy", &config.maxmemory_policy);
            }
            "persistence" => fields.set("aof_enabled", u8::from(config.appendonly)),
            "cpu" => usage::cpu(fields),
            _ => {}
        }
    }

    fn shut_down(&self, save: Option<bool>) {
        // The receiver is gone only if the node is stopping already.
        let _ = self.shutdown.send(Shutdown { save });
    }

    fn free(&self, flushed: Flushed) {
        self.runtime.spawn_blocking(move || drop(flushed));
    }
}

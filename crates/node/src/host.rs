//! What the process does for commands.

mod persistence;
mod usage;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{env, process};

use arc_swap::ArcSwap;
use mortise_commands::acl::Acl;
use mortise_commands::cluster::ClusterControl;
use mortise_commands::statistics::{self, Statistics};
use mortise_commands::{Deferred, Error, Eviction, Host, InfoFields, Limits};
use mortise_replication::ReplicationId;
use mortise_resp::Value;
use mortise_store::{Counting, Flushed};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

pub use self::usage::note_peak_memory;
use crate::config::{Concealed, Config, Setting, set_failed};
use crate::data::{Dataset, Saver};
use crate::memory::{self, reclaim};
use crate::shutdown::Shutdown;

/// Tells this process from the node's earlier and later ones.
static RUN_ID: OnceLock<ReplicationId> = OnceLock::new();

pub struct NodeHost {
    pub config: Arc<ArcSwap<Config>>,
    pub acl: Arc<Acl>,
    pub limits: Arc<Limits>,
    pub statistics: Arc<Statistics>,
    /// The settings that `CONFIG SET` has changed. Its lock keeps two from undoing each other.
    pub changed: Mutex<BTreeSet<&'static str>>,
    pub shutdown: mpsc::UnboundedSender<Shutdown>,
    pub cluster: Arc<dyn ClusterControl>,
    pub data: Arc<Dataset>,
    pub saver: Arc<Saver>,
    pub started: Instant,
    /// The memory that the process had in use before it held any key.
    pub empty_bytes: usize,
}

impl NodeHost {
    /// Passes on the settings that other parts keep a copy of.
    pub fn put_into_effect(&self, config: &Config) {
        self.acl
            .configure(config.requirepass.as_ref().map(Concealed::expose), config.acllog_max_len);
        self.limits.set_bulk_bytes(config.proto_max_bulk_len);
        self.limits.set_stream_node_entries(config.stream_node_max_entries);
        self.limits.set_sparse_hll_bytes(config.hll_sparse_max_bytes);
        self.limits.set_script_bytes(config.lua_memory_limit);
        self.limits.set_busy_threshold_ms(config.busy_reply_threshold.as_millis() as u64);
        self.limits.set_hold_ms(2 * config.cluster_node_timeout.as_millis() as u64);
        self.cluster.set_node_timeout(config.cluster_node_timeout);
        self.data.stream.configure(config);
        let (policy, samples) = (config.maxmemory_policy, config.maxmemory_samples);
        let counting =
            Counting { log_factor: config.lfu_log_factor, decay_minutes: config.lfu_decay_time };
        self.data.keyspace.usage.track(policy.map(|policy| policy.order), counting);
        self.limits.memory.correct(self);
        self.limits.memory.configure(config.maxmemory, Eviction { policy, samples });
        let hub = &self.data.hub;
        hub.set_buffer_limit(config.client_output_buffer_limit.pubsub);
        hub.events.configure(config.notify_keyspace_events);
        hub.tracker.set_max_keys(config.tracking_table_max_keys);
        self.statistics.configure(statistics::Settings {
            slow_from: config.slowlog_log_slower_than.try_into().ok().map(Duration::from_micros),
            slow_log_len: config.slowlog_max_len,
            spike_from: Some(config.latency_monitor_threshold).filter(|it| !it.is_zero()),
            keeps_histograms: config.latency_tracking,
            percentiles: config.latency_percentiles.clone(),
        });
        crate::logging::set_level(config.loglevel);
    }

    /// A change that would have no effect is refused too: the old password would live on.
    fn check_password(&self, config: &Config) -> Result<(), String> {
        config.check_guards(false).map_err(|why| set_failed("requirepass", why))?;
        if config.requirepass != self.config.load().requirepass && !self.acl.heeds_node_password() {
            let why = "the cluster holds the default user's passwords; use ACL SETUSER default";
            return Err(set_failed("requirepass", why));
        }
        Ok(())
    }

    fn switch_log(&self, on: bool) -> Result<(), String> {
        if self.data.loading.load(std::sync::atomic::Ordering::SeqCst) {
            return Err(set_failed("appendonly", "the data is still loading"));
        }
        self.data.set_appendonly(on).map_err(|error| set_failed("appendonly", error))
    }
}

impl Host for NodeHost {
    fn settings(&self) -> Vec<(&'static str, String)> {
        self.config.load().settings()
    }

    fn configure(&self, changes: &[(String, String)]) -> Result<(), String> {
        let mut changed = self.changed.lock();
        let mut config = Config::clone(&self.config.load());
        config.reconfigure(changes)?;
        self.check_password(&config)?;
        if config.appendonly != self.config.load().appendonly {
            self.switch_log(config.appendonly)?;
        }
        self.put_into_effect(&config);
        // Comparing finds a setting's other names. One may also be given the value that a flag gave.
        let pairs = config.settings().into_iter().zip(self.settings());
        changed.extend(pairs.filter(|(new, old)| new != old).map(|((name, _), _)| name));
        changed.extend(changes.iter().filter_map(|(name, _)| Some(Setting::named(name)?.name)));
        self.config.store(Arc::new(config));
        Ok(())
    }

    fn rewrite_settings(&self) -> Result<(), Error> {
        let (changed, config) = (self.changed.lock(), self.config.load_full());
        let path = config.file.as_ref().ok_or(Error::NO_SETTINGS_FILE)?;
        let outcome = config.rewrite(path, &changed);
        outcome.map_err(|why| Error::new(format!("ERR Rewriting config file: {why}")))
    }

    fn info(&self, section: &str, fields: &mut InfoFields) {
        let config = self.config.load();
        match section {
            "server" => {
                fields.set("os", format_args!("{} {}", env::consts::OS, env::consts::ARCH));
                fields.set("process_id", process::id());
                let run_id = RUN_ID.get_or_init(|| ReplicationId(self.data.machine.random_id()));
                fields.set("run_id", run_id);
                fields.set("tcp_port", config.port);
                let uptime = self.started.elapsed().as_secs();
                fields.set("uptime_in_seconds", uptime);
                fields.set("uptime_in_days", uptime / 86_400);
                fields.set("threads", config.threads);
                fields.set("executable", env::current_exe().unwrap_or_default().display());
                fields.set("config_file", config.file.clone().unwrap_or_default().display());
            }
            "clients" => fields.set("maxclients", config.maxclients),
            "memory" => {
                usage::memory(fields);
                fields.set("used_memory_startup", self.empty_bytes);
                let limit = Some(config.maxmemory).filter(|&bytes| bytes != usize::MAX);
                fields.set_size("maxmemory", limit.unwrap_or(0));
                fields.set("maxmemory_policy", config.policy_name());
                fields.set("mem_not_counted_for_evict", self.data.stream.buffer_bytes());
                fields.set("lazyfree_pending_bytes", reclaim::pending_bytes());
                let (pending, freed) = reclaim::counts();
                fields.set("lazyfree_pending_objects", pending);
                fields.set("lazyfreed_objects", freed);
            }
            "persistence" => {
                fields.set("aof_enabled", u8::from(config.appendonly));
                persistence::report(&self.data, &self.saver, fields);
            }
            "cpu" => usage::cpu(fields),
            _ => {}
        }
    }

    fn shut_down(&self, save: Option<bool>) -> Deferred {
        let (refusal, refused) = oneshot::channel();
        // The receiver is gone only if the node is stopping already.
        let _ = self.shutdown.send(Shutdown { save, refusal: Some(refusal) });
        Box::pin(async {
            match refused.await {
                Ok(why) => Err(Error::new(format!("ERR Errors trying to SHUTDOWN: {why}"))),
                Err(_) => std::future::pending().await,
            }
        })
    }

    fn save(&self) -> Deferred {
        let saver = self.saver.clone();
        Box::pin(async move {
            let outcome = saver.save().await;
            outcome.map(|()| Value::ok()).map_err(|why| Error::new(format!("ERR {why}")))
        })
    }

    fn start_save(&self, or_later: bool) -> bool {
        let started = self.saver.start().is_ok();
        if or_later && !started {
            self.saver.schedule();
        }
        started
    }

    fn last_save_ms(&self) -> u64 {
        self.saver.history().saved_at_ms
    }

    fn hand_over_connections(&self) {
        crate::clients::hand_over();
    }

    fn purge_memory(&self) {
        crate::allocator::purge();
    }

    fn measure_memory(&self) -> RangeInclusive<usize> {
        memory::measure(&self.data.stream)
    }

    fn thread_memory(&self) -> i64 {
        reclaim::thread_bytes()
    }

    fn free(&self, flushed: Flushed) {
        let bytes = self.measure_memory().start().saturating_sub(self.empty_bytes);
        let (gone, kept) = (flushed.key_count() as f64, self.data.keyspace.key_count() as f64);
        let pending = reclaim::Pending::new((bytes as f64 * gone / (gone + kept)) as usize);
        self.data.machine.run_blocking(Box::new(move || drop((flushed, pending))));
    }
}

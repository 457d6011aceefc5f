//! `INFO persistence`. One snapshot is both Redis's background save and its rewrite of the log.

use std::time::Duration;

use mortise_commands::InfoFields;

use crate::data::{Dataset, Saver};

pub fn report(data: &Dataset, saver: &Saver, fields: &mut InfoFields) {
    let seconds = |time: Option<Duration>| time.map_or(-1, |time| time.as_secs() as i64);
    let verdict = |failed| if failed { "err" } else { "ok" };
    let (history, storage) = (saver.history(), data.try_storage());
    let status = storage.map(|storage| storage.status()).unwrap_or_default();
    let log = storage.map(|storage| storage.log()).filter(|log| log.is_on());
    let running = history.running_since.map(|since| data.machine.monotonic() - since);
    let is_waiting = history.is_scheduled || (status.needs_snapshot && running.is_none());

    fields.set("rdb_changes_since_last_save", saver.unsaved_writes());
    // Whoever polls this after BGSAVE SCHEDULE must not see the gap between two snapshots.
    fields.set("rdb_bgsave_in_progress", u8::from(running.is_some() || history.is_scheduled));
    fields.set("rdb_last_save_time", history.saved_at_ms / 1000);
    fields.set("rdb_last_bgsave_status", verdict(history.last_failed));
    fields.set("rdb_last_bgsave_time_sec", seconds(history.last_duration));
    fields.set("rdb_current_bgsave_time_sec", seconds(running));
    fields.set("rdb_saves", history.count);
    fields.set("aof_rewrite_in_progress", u8::from(running.is_some()));
    fields.set("aof_rewrite_scheduled", u8::from(is_waiting));
    fields.set("aof_last_rewrite_time_sec", seconds(history.last_duration));
    fields.set("aof_current_rewrite_time_sec", seconds(running));
    fields.set("aof_last_bgrewrite_status", verdict(history.last_failed));
    let refuses_writes = log.is_some_and(|log| log.is_disk_full() || log.failure().is_some());
    fields.set("aof_last_write_status", verdict(refuses_writes));
    if let Some(log) = log {
        fields.set("aof_current_size", status.snapshot_bytes + status.log_bytes);
        fields.set("aof_base_size", status.snapshot_bytes);
        fields.set("aof_buffer_length", log.appended().saturating_sub(log.written()));
        let (fsyncs, time) = log.sync_totals();
        fields.set("aof_fsyncs", fsyncs);
        fields.set("aof_fsync_usec", time.as_micros());
    }
}

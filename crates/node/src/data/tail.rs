//! A replica's side of its dataset: its stream runs ahead, and its keys follow what is committed.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use mortise_commands::{Duty, Journal, Replayer, Role};
use mortise_persistence::{Error, SnapshotFile};
use mortise_replication::{Backlog, Lineage};
use tokio::sync::OwnedMutexGuard;

use super::{CommitRule, Dataset, LoadError};

impl Dataset {
    /// Stops taking writes from clients, if it did, and keeps the backlog.
    pub fn stand_down(&self, role: Role) {
        let mut applied = self.applied.lock();
        let mut all = self.keyspace.lock_all();
        self.set_duty_in(&mut all, Duty::ungated(role));
        self.set_readers(&mut all, self.stream.log().is_on(), true);
        self.stream.set_rule(CommitRule::REPLICA);
        let offset = applied.unwrap_or(self.stream.end());
        self.set_applied(&mut applied, offset);
    }

    /// Lets clients read the keys. It waits for no slot, since it forbids nothing that may be running.
    pub fn admit_readers(&self) {
        let gate = self.duty.load().gate.clone();
        self.duty.store(Duty { role: Role::Replica { readable: true }, gate }.into());
        self.stream.progress.send_replace(());
    }

    /// Applies one chunk of the stream, short of `limit`. Returns whether there is more to apply,
    /// and no script is in its way.
    pub fn apply(&self, replayer: &mut Replayer, limit: u64) -> bool {
        // A snapshot holds it while its cut waits for a script.
        let Some(mut guard) = self.applied.try_lock() else { return false };
        let limit = limit.min(self.stream.end());
        let Some(applied) = guard.filter(|&applied| applied < limit) else {
            return false;
        };
        let chunk = self.stream.read(applied).expect("the backlog keeps what is not applied");
        let effects = &chunk[..chunk.len().min((limit - applied) as usize)];
        let Some(server) = self.server() else { return false };
        // Going on would serve, and perhaps one day lead with, keys that differ from the master's.
        let replayed = (replayer.run_serving(&server, effects, self.machine.unix_ms()))
            .unwrap_or_else(|error| panic!("at offset {applied} of the master's stream, {error}"));
        self.libraries.replay(&replayed.revisions, 0);
        let held_up_at = replayed.held_up_at;
        let applied = applied + held_up_at.unwrap_or(effects.len()) as u64;
        self.set_applied(&mut guard, applied);
        self.replayed_writes.fetch_add(replayed.writes, Relaxed);
        if replayed.flushed.key_count() > 0 {
            self.machine.run_blocking(Box::new(move || drop(replayed)));
        }
        applied < limit && held_up_at.is_none()
    }

    /// Waits for a change to the log whose caller was cancelled.
    pub async fn settle(&self) {
        drop(self.surgery.lock().await);
    }

    /// Makes the stream a prefix of a master's with `lineage`, by dropping whatever follows `offset`.
    pub async fn rejoin(
        self: &Arc<Self>,
        offset: u64,
        lineage: Lineage,
    ) -> mortise_persistence::Result<()> {
        if offset == self.stream.end() {
            *self.lineage.lock() = lineage;
            return Ok(());
        }
        let (this, surgery) = (self.clone(), self.surgery.clone().lock_owned().await);
        self.machine
            .blocking(move || {
                let _surgery = surgery;
                this.storage().truncate_log(offset)?;
                this.stream.backlog().iter_mut().for_each(|backlog| backlog.truncate(offset));
                *this.lineage.lock() = lineage;
                // Or the next append would go unnoticed if it ended where the stream did before.
                this.stream.flush();
                Ok(())
            })
            .await
    }

    /// Replaces all of the data with a master's snapshot at `offset`, once that is safely on disk.
    pub async fn install(
        self: &Arc<Self>,
        file: SnapshotFile,
        offset: u64,
        turn: OwnedMutexGuard<()>,
    ) -> mortise_persistence::Result<()> {
        let (this, surgery) = (self.clone(), self.surgery.clone().lock_owned().await);
        self.machine
            .blocking(move || {
                let locks = (surgery, turn);
                let reader = file.reader()?;
                file.install(offset)?;
                let Err(error) = this.reload(reader, offset) else { return Ok(()) };
                // The keys are neither the old nor the new, and a restart loads the new. Until the
                // node has stopped, these locks keep it from leading, following or saving.
                std::mem::forget(locks);
                let error =
                    Error::Inconsistent(format!("cannot load the master's snapshot: {error}"));
                this.on_failure.get().inspect(|stop| stop(&error));
                Err(error)
            })
            .await
    }

    fn reload(&self, reader: super::load::Reader, offset: u64) -> Result<(), LoadError> {
        self.loading.store(true, SeqCst);
        let mut all = self.keyspace.lock_all();
        self.set_duty_in(&mut all, Duty::ungated(Role::Replica { readable: false }));
        all.slots().iter_mut().for_each(|slot| slot.set_last_write(0));
        let old = all.flush();
        drop(all);
        drop(old);
        self.load_snapshot(reader, None)?;
        let mut applied = self.applied.lock();
        self.stream.set_backlog(Some(Backlog::starting_at(offset)));
        self.set_applied(&mut applied, offset);
        self.stream.flush();
        self.loading.store(false, SeqCst);
        Ok(())
    }
}

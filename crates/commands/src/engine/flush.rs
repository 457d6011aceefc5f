//! Emptying the node: the one write that spans slots.

use mortise_resp::encode_command;

use crate::{Admission, Counter, Error, Server};

impl Server {
    pub fn flush_all(&self) -> Result<(), Error> {
        let mut all = self.keyspace.lock_all();
        let offset = match self.admit(0) {
            Admission::Refused(error) => return Err(error),
            Admission::Unlogged => 0,
            // The request has already waited for a backlog, so this one began just now.
            Admission::Backlogged => return Err(Error::fixed("TRYAGAIN Writes are paused")),
            Admission::Open => {
                let mut effect = Vec::new();
                encode_command(&mut effect, &["FLUSHALL"]);
                self.journal.append(&effect)
            }
        };
        all.slots().iter_mut().for_each(|slot| slot.set_last_write(offset));
        let flushed = all.flush();
        drop(all);
        self.clients.count(Counter::Writes, flushed.key_count());
        self.host.free(flushed);
        Ok(())
    }
}

//! Who may ask a node to stop, and what it does first.

use std::io;
use std::time::Duration;

use mortise_commands::{JobKind, Server};
use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use crate::data::SaveError;
use crate::parts::Parts;

/// A request to stop. `save` overrides whether a snapshot is written first.
#[derive(Default)]
pub struct Shutdown {
    pub save: Option<bool>,
    pub refusal: Option<oneshot::Sender<SaveError>>,
}

/// Handles the signals that would otherwise end the process with nothing saved or handed over.
/// SIGHUP only asks for certificates to be reloaded, and a limit on file size becomes an error like
/// a full disk.
pub fn survive_signals() -> io::Result<()> {
    let handle = |it: Signal| signal(SignalKind::from_raw(it.as_raw())).map(drop);
    [Signal::HUP, Signal::XFSZ].into_iter().try_for_each(handle)
}

pub fn forward_signals(shutdown: &mpsc::UnboundedSender<Shutdown>) -> io::Result<()> {
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, shutdown) = (signal(kind)?, shutdown.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() && shutdown.send(Shutdown::default()).is_ok() {}
        });
    }
    Ok(())
}

/// Returns once the node has been asked to stop, and can without losing anything.
pub async fn wind_down(mut requests: mpsc::UnboundedReceiver<Shutdown>, parts: &Parts) {
    let Parts { config, data, replicator, saver, server } = parts;
    while let Some(Shutdown { save, refusal }) = requests.recv().await {
        tracing::info!("shutting down");
        let Some(storage) = data.try_storage() else { return };
        let status = storage.status();
        let saves = save.unwrap_or_else(|| !config.load().save.is_empty() || status.needs_snapshot);
        let log_suffices = save.is_none() && storage.log().is_on() && !status.needs_snapshot;
        // None of an unfinished script is in the log, but its slots cannot be saved or handed over.
        if !stop_scripts(server).await {
            if log_suffices || !saves {
                return;
            }
            tracing::error!("not shutting down, as a script keeps the data from being saved");
            refusal.map(|refusal| refusal.send(SaveError::ScriptRunning));
            continue;
        }
        replicator.retire().await;
        match saver.finish(saves).await {
            Err(error) if !log_suffices => {
                tracing::error!(
                    "not shutting down, as the data is not saved; SHUTDOWN NOSAVE gives it up"
                );
                replicator.resume();
                refusal.map(|refusal| refusal.send(error));
            }
            _ => return,
        }
    }
}

/// Kills the long scripts that have not written, and gives the others a while. Returns whether all ended.
async fn stop_scripts(server: &Server) -> bool {
    for _ in 0..100 {
        if server.long_work.is_idle() {
            return true;
        }
        _ = [JobKind::Script, JobKind::Function].map(|kind| server.long_work.kill(kind));
        sleep(Duration::from_millis(10)).await;
    }
    false
}

#[cfg(test)]
mod tests {
    use rustix::process::{getpid, kill_process};

    use super::*;

    /// It fails by ending the process.
    #[tokio::test]
    async fn a_hang_up_or_a_file_that_is_too_large_does_not_kill() {
        survive_signals().unwrap();
        for signal in [Signal::HUP, Signal::XFSZ] {
            kill_process(getpid(), signal).unwrap();
        }
    }
}

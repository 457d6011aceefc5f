//! `mortise top`: a live view of a cluster.
//!
//! Each node has a task of its own that asks it once a second, so one that is dead or frozen delays
//! nothing else. The tasks send what they learn to the one loop that keeps the model and draws it.

mod locks;
mod model;
mod probe;
#[cfg(test)]
mod tests;
mod view;

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mortise_client::Address;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{MissedTickBehavior, interval};

use self::model::{Model, News};
use crate::access::DEFAULT_ADDRESS;
use crate::cluster::members_known_to;
use crate::interrupts::Interrupts;

/// How often each node is asked, and how long it has to answer.
const PERIOD: Duration = Duration::from_secs(1);
const FRAME_TIME: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Options {
    /// HOST:PORT of any node
    #[arg(default_value = DEFAULT_ADDRESS)]
    address: Address,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(Options { address }: &Options) -> Result<()> {
    ensure!(
        io::stdout().is_terminal(),
        "top needs a terminal; try `mortise cluster status --json`"
    );
    let members = members_known_to(address).await?;
    // From here on these signals wait for the terminal to be restored.
    let (mut hangup, mut interrupts) = (signal(SignalKind::hangup())?, Interrupts::listen()?);
    let mut terminal = ratatui::try_init()?;
    let outcome = tokio::select! {
        outcome = show(Model::new(members), &mut terminal) => outcome,
        _ = hangup.recv() => Ok(()),
        () = interrupts.next() => Ok(()),
    };
    let restored = terminal.show_cursor().and(ratatui::try_restore());
    Ok(outcome.and(restored)?)
}

async fn show(mut model: Model, terminal: &mut DefaultTerminal) -> io::Result<()> {
    let ((reporter, mut news), mut input) = (mpsc::unbounded_channel::<News>(), read_input()?);
    let (mut tasks, mut probes) = (JoinSet::new(), BTreeMap::<Address, AbortHandle>::new());
    let (lock_source, chosen) = watch::channel(None);
    tasks.spawn(locks::follow(chosen, reporter.clone()));
    let mut frames = interval(FRAME_TIME);
    frames.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        tokio::select! {
            Some(news) = news.recv() => {
                model.take(news);
                continue;
            }
            event = input.recv() => {
                let Some(event) = event else { return Ok(()) };
                if event?.as_key_press_event().is_some_and(|key| !obey(key, &mut model)) {
                    return Ok(());
                }
            }
            _ = frames.tick() => model.note_throughput(Instant::now()),
        }
        let is_gone = |address: &Address| model.members.iter().all(|it| it.address != *address);
        probes.extract_if(.., |address, _| is_gone(address)).for_each(|(_, probe)| probe.abort());
        while tasks.try_join_next().is_some() {}
        for address in model.members.iter().map(|member| &member.address) {
            let start = || tasks.spawn(probe::follow(address.clone(), reporter.clone()));
            probes.entry(address.clone()).or_insert_with(start);
        }
        lock_source.send_replace(model.informant().map(|(address, _)| address.clone()));
        terminal.draw(|frame| view::draw(&mut model, frame))?;
    }
}

/// Returns false if the key ends the view.
fn obey(key: KeyEvent, model: &mut Model) -> bool {
    match key.code {
        KeyCode::Char('q') | KeyCode::Esc => return false,
        KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return false,
        KeyCode::Down | KeyCode::Char('j') => model.first_row += 1,
        KeyCode::Up | KeyCode::Char('k') => model.first_row = model.first_row.saturating_sub(1),
        _ => {}
    }
    true
}

/// Keys and changes of size. The thread ends with the process.
fn read_input() -> io::Result<mpsc::Receiver<io::Result<Event>>> {
    let (sender, events) = mpsc::channel(16);
    thread::Builder::new().spawn(move || while sender.blocking_send(event::read()).is_ok() {})?;
    Ok(events)
}

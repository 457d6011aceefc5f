//! Gets a command answered by whichever node can.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use mortise_resp::Value;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::nodes::Nodes;
use super::request::Words;
use crate::{Address, Connection, Error, Options};

/// A node that is well answers within 3 seconds of the end of a wait, if only with an error.
const REPLY_TIMEOUT: Duration = Duration::from_secs(5);
/// The pause before a node that has failed is asked again.
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How often the node of a waiting command is checked, and how long it has to answer.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// Errors that another node, or a later try, may not give.
const PASSING_ERRORS: [&str; 4] =
    ["CLUSTERDOWN ", "UNKNOWN ", "LOADING ", "ERR max number of clients"];

#[derive(Clone)]
pub(super) struct Sender {
    nodes: Arc<Mutex<Nodes>>,
    options: Arc<Options>,
}

pub(super) struct Answer {
    pub value: Value,
    /// When the copy that was answered left. No lease that it began or renewed is older.
    pub sent_at: Instant,
}

/// How one command is sent.
pub(super) struct Pace {
    /// How long a node may keep it waiting on purpose.
    pub wait: Duration,
    /// How much longer one node has before another is asked as well.
    pub stagger: Duration,
    /// When to give up.
    pub limit: Duration,
}

impl Sender {
    pub fn new(seeds: Vec<Address>, options: Options) -> Self {
        Self { nodes: Arc::new(Mutex::new(Nodes::new(seeds))), options: Arc::new(options) }
    }

    /// Sends copies of a command that is safe to repeat, and takes the first answer. A slow node
    /// keeps its chance while the next is asked, so a frozen one costs only the stagger, and a slow
    /// cluster still gets through. `command` is given what remains of the wait.
    pub async fn ask(
        &self,
        pace: Pace,
        command: impl Fn(Duration) -> Words,
    ) -> Result<Answer, Error> {
        let began = Instant::now();
        let wait_left = || pace.wait.saturating_sub(began.elapsed());
        let mut attempts = FuturesUnordered::new();
        let (mut asking, mut failed) = (Vec::new(), Vec::new());
        let mut last_error = Error::Timeout(pace.limit);
        // The node that is being relied on. Until it fails or stalls, no other is asked.
        let mut latest = None;
        loop {
            let unasked = |address: &&Address| !asking.contains(*address);
            let next = self.nodes.lock().addresses().iter().find(unasked).cloned();
            if let (None, Some(address)) = (&latest, next) {
                latest = Some(address.clone());
                let pause = failed.contains(&address).then_some(RETRY_PAUSE);
                asking.push(address.clone());
                let (command, wait_left) = (&command, &wait_left);
                attempts.push(async move {
                    if let Some(pause) = pause {
                        sleep(pause).await;
                    }
                    let wait = wait_left();
                    (self.attempt(&address, &command(wait), wait).await, address)
                });
            }
            let (outcome, address) = tokio::select! {
                biased;
                finished = attempts.next() => finished.ok_or(Error::NoAddress)?,
                () = sleep(pace.limit.saturating_sub(began.elapsed())) => return Err(last_error),
                () = self.stalls(latest.clone(), wait_left(), pace.stagger) => {
                    latest = None;
                    continue;
                }
            };
            let mut nodes = self.nodes.lock();
            match outcome {
                Ok(answer) => {
                    nodes.prefer(&address);
                    return Ok(answer);
                }
                Err(error) if is_final(&error) => return Err(error),
                Err(error) => last_error = error,
            }
            nodes.avoid(&address);
            latest.take_if(|latest| *latest == address);
            asking.retain(|other| *other != address);
            if !failed.contains(&address) {
                failed.push(address);
            }
            // More likely a wrong address than an outage.
            if !nodes.has_seen_cluster() && nodes.addresses().iter().all(|it| failed.contains(it)) {
                return Err(last_error);
            }
        }
    }

    async fn attempt(&self, to: &Address, words: &Words, wait: Duration) -> Result<Answer, Error> {
        let mut connection = self.connection(to).await?;
        let sent_at = Instant::now();
        let value = connection.call_within(wait.saturating_add(REPLY_TIMEOUT), words).await?;
        self.nodes.lock().keep_idle(to, connection);
        Ok(Answer { value, sent_at })
    }

    /// A new connection must first show that it leads to the cluster.
    async fn connection(&self, to: &Address) -> Result<Connection, Error> {
        let idle = self.nodes.lock().take_idle(to);
        let mut connection = match idle {
            Some(connection) if !self.nodes.lock().is_stale() => return Ok(connection),
            Some(connection) => connection,
            None => Connection::open_with(to, REPLY_TIMEOUT, &self.options).await?,
        };
        let members = connection.members().await?;
        self.nodes.lock().learn(to, members)?;
        Ok(connection)
    }

    /// Returns when it is time to ask another node. Silence during a wait means nothing, so the
    /// node is then checked over a second connection.
    async fn stalls(&self, node: Option<Address>, wait: Duration, stagger: Duration) {
        // Every known node is being asked, but one of them may yet name others.
        let Some(node) = node else { return sleep(stagger).await };
        let goes_silent = async {
            let ping = vec!["PING".into()];
            loop {
                sleep(PROBE_INTERVAL).await;
                let probe = self.attempt(&node, &ping, Duration::ZERO);
                if !matches!(timeout(PROBE_INTERVAL, probe).await, Ok(Ok(_))) {
                    return;
                }
            }
        };
        _ = timeout(wait.saturating_add(stagger), goes_silent).await;
    }
}

fn is_final(error: &Error) -> bool {
    let passes = |text: &str| PASSING_ERRORS.iter().any(|start| text.starts_with(start));
    matches!(error, Error::Refused(text) if !passes(text))
}

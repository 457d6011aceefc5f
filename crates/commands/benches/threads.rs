//! How the engine scales from one thread to two, without sockets: `cargo bench -p mortise-commands`.
//!
//! Each thread sends pipelines of 64 requests for random keys among a million, as bytes, and takes
//! the encoded replies. Exits with an error if two threads do less than 1.8 times the work of one.

use std::process::ExitCode;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use mortise_commands::{Admission, Executor, Host, InfoFields, Journal, Server, Session};
use mortise_resp::{Replies, encode_command};
use mortise_store::{Flushed, Keyspace};

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

const KEYS: usize = 1_000_000;
const PIPELINE: usize = 64;
const ROUNDS: usize = 9;
const ROUND_TIME: Duration = Duration::from_millis(250);
const GOAL: f64 = 1.8;

struct NoJournal;

impl Journal for NoJournal {
    fn admit(&self, _: usize) -> Admission {
        Admission::Unlogged
    }

    fn append(&self, _: &[u8]) -> u64 {
        0
    }

    fn end(&self) -> u64 {
        0
    }
}

struct NoHost;

impl Host for NoHost {
    fn settings(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    fn configure(&self, _: &[(String, String)]) -> Result<(), String> {
        Err("no settings".into())
    }

    fn info(&self, _: &str, _: &mut InfoFields) {}

    fn shut_down(&self, _: Option<bool>) -> mortise_commands::Deferred {
        Box::pin(std::future::pending())
    }

    fn save(&self) -> mortise_commands::Deferred {
        Box::pin(std::future::pending())
    }

    fn start_save(&self, _: bool) -> bool {
        false
    }

    fn last_save_ms(&self) -> u64 {
        0
    }

    fn free(&self, _: Flushed) {}
}

/// Encoded pipelines; `request` gives the words of each request from its number.
fn pipelines(mut request: impl FnMut(usize) -> String) -> Vec<Vec<u8>> {
    let pipeline = |first: usize| {
        let mut bytes = Vec::new();
        for number in first..first + PIPELINE {
            encode_command(&mut bytes, &request(number).split(' ').collect::<Vec<_>>());
        }
        bytes
    };
    (0..KEYS).step_by(PIPELINE).map(pipeline).collect()
}

/// Returns the number of requests that ran.
fn run<'a>(server: &Arc<Server>, pipelines: impl Iterator<Item = &'a Vec<u8>>) -> usize {
    let address = ([127, 0, 0, 1], 1).into();
    let client = server.clients.admit(address, address, 0, usize::MAX).expect("no limit is set");
    let (mut session, mut executor) = (Session::new(client.clone()), Executor::default());
    let (mut replies, mut requests) = (Replies::default(), 0);
    for pipeline in pipelines {
        requests += PIPELINE;
        let mut input = &pipeline[..];
        while !input.is_empty() {
            input = &input[executor.run(server, &mut session, input, &mut replies, 1).consumed..];
        }
        replies.advance(replies.len());
    }
    assert!(server.clients.statistics.errors().is_empty());
    requests
}

fn requests_per_second(server: &Arc<Server>, loads: &[Vec<Vec<u8>>]) -> f64 {
    let start = Instant::now();
    let requests: usize = thread::scope(|scope| {
        let in_time = move |_: &&Vec<u8>| start.elapsed() < ROUND_TIME;
        let threads: Vec<_> = loads
            .iter()
            .map(|load| scope.spawn(move || run(server, load.iter().cycle().take_while(in_time))))
            .collect();
        threads.into_iter().map(|thread| thread.join().expect("no thread panics")).sum()
    });
    requests as f64 / start.elapsed().as_secs_f64()
}

fn median(figures: impl Iterator<Item = f64>) -> f64 {
    let mut figures: Vec<f64> = figures.collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

fn main() -> ExitCode {
    let keyspace = Keyspace::new(fastrand::u128(..));
    let server = Arc::new(Server::standalone(keyspace, Arc::new(NoJournal), Arc::new(NoHost)));
    let value = "v".repeat(32);
    run(&server, pipelines(|number| format!("SET key:{number:09} {value}")).iter());
    let mut met = true;
    for (name, writes_in_ten) in [("GET", 0), ("SET", 10), ("mixed", 5)] {
        let request = |number| match format!("key:{:09}", fastrand::usize(..KEYS)) {
            key if number % 10 < writes_in_ten => format!("SET {key} {value}"),
            key => format!("GET {key}"),
        };
        let loads = [pipelines(request), pipelines(request)];
        let round = |_| [1, 2].map(|threads| requests_per_second(&server, &loads[..threads]));
        let rounds: Vec<[f64; 2]> = (0..ROUNDS).map(round).collect();
        let [one, two] =
            [0, 1].map(|column| median(rounds.iter().map(|round| round[column])) / 1e6);
        let ratio = median(rounds.iter().map(|[one, two]| two / one));
        println!(
            "{name:6} one thread {one:5.1}M/s   two threads {two:5.1}M/s   {ratio:.2}x, goal {GOAL}x"
        );
        met &= ratio >= GOAL;
    }
    if met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

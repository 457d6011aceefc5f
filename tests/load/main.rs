//! Sends a cycle of commands to a server on loopback, and prints what it measured as JSON.
//!
//! ```sh
//! mortise-load --port 6379 --keys 1000 GET key:{key} ';' SET key:{key} {value} </dev/null
//! ```

mod drive;
mod replies;
mod requests;

use std::fmt::Display;
use std::io;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Parser;
use mortise_client::tls::{Tls, TlsFiles};
use serde_json::json;
use tokio::net::TcpStream;
use tokio::task::LocalSet;

use self::drive::Link;
use self::requests::{Choice, Cycle};

const HOST: &str = "127.0.0.1";

#[derive(Parser)]
struct Options {
    #[arg(long)]
    port: u16,
    #[arg(long, default_value = "32")]
    connections: NonZero<usize>,
    /// How many commands a connection sends before it reads their replies
    #[arg(long, default_value = "1")]
    pipeline: NonZero<usize>,
    /// Send this many commands a second whatever the replies do, and time each from when it was due
    #[arg(long, conflicts_with = "pipeline")]
    rate: Option<NonZero<u32>>,
    #[arg(long, default_value = "1")]
    keys: NonZero<u32>,
    #[arg(long, value_enum, default_value = "uniform")]
    choice: Choice,
    #[arg(long, default_value = "32")]
    value_bytes: usize,
    #[arg(long, default_value = "1")]
    seconds: f64,
    #[arg(long)]
    resp3: bool,
    /// Use TLS, and trust this authority
    #[arg(long)]
    cacert: Option<PathBuf>,
    /// Commands, separated by `;`. {key} is a number that is chosen for each cycle, {digit} is any
    /// digit, and {value} is the value.
    #[arg(required = true, allow_hyphen_values = true, trailing_var_arg = true)]
    words: Vec<String>,
}

async fn connect(options: &Options) -> Result<Vec<Link>> {
    let files = options.cacert.clone().map(|ca| TlsFiles { ca: Some(ca), ..TlsFiles::default() });
    let tls = files.as_ref().map(Tls::new).transpose()?;
    let mut links = Vec::new();
    for _ in 0..options.connections.get() {
        let stream = TcpStream::connect((HOST, options.port)).await?;
        stream.set_nodelay(true)?;
        let mut link = match &tls {
            Some(tls) => Link::new(tls.secure(HOST, stream).await?),
            None => Link::new(stream),
        };
        link.exchange(if options.resp3 { b"HELLO 3\r\n" } else { b"PING\r\n" }, 1).await?;
        links.push(link);
    }
    Ok(links)
}

/// Prints a line, and waits for one. A caller reads the server's counters meanwhile, so that they
/// leave out the cost of opening and closing connections.
fn pause(line: impl Display) -> io::Result<()> {
    println!("{line}");
    io::stdin().read_line(&mut String::new()).map(drop)
}

async fn run(options: Options) -> Result<()> {
    let cycle = Cycle::new(&options.words, options.value_bytes, options.keys, options.choice)?;
    let links = connect(&options).await?;
    pause("connected")?;
    let (began, length) = (Instant::now(), Duration::try_from_secs_f64(options.seconds)?);
    if let Some(rate) = options.rate {
        let mut delays = drive::at_rate(links, cycle, rate, length).await?;
        delays.sort_unstable();
        let micros = |share: f64| {
            delays.get((delays.len() as f64 * share) as usize).map(Duration::as_micros)
        };
        pause(json!({
            "p50": micros(0.5), "p99": micros(0.99), "p99.9": micros(0.999), "worst": delays.last().map(Duration::as_micros),
        }))?;
    } else {
        let end = (options.choice != Choice::EachOnce).then_some(began + length);
        let (commands, _links) = drive::in_pipelines(links, cycle, options.pipeline, end).await?;
        pause(json!({ "commands": commands, "seconds": began.elapsed().as_secs_f64() }))?;
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    LocalSet::new().run_until(run(Options::parse())).await
}

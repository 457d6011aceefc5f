//! The two ways to send a load: as fast as replies come, or at a fixed rate.

use std::num::NonZero;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::task::{JoinSet, yield_now};

use crate::replies::ReplyCounter;
use crate::requests::Cycle;

const READ_BYTES: usize = 64 << 10;

pub struct Link {
    reader: Reader,
    writer: Box<dyn AsyncWrite + Unpin>,
}

struct Reader {
    stream: Box<dyn AsyncRead + Unpin>,
    buffer: Vec<u8>,
    counter: ReplyCounter,
}

impl Reader {
    /// Reads once, and returns how many replies that completed.
    async fn read(&mut self) -> Result<usize> {
        self.buffer.clear();
        ensure!(self.stream.read_buf(&mut self.buffer).await? > 0, "the server hung up");
        self.counter.feed(&self.buffer)
    }
}

async fn send(writer: &mut (impl AsyncWrite + Unpin), requests: &[u8]) -> Result<()> {
    writer.write_all(requests).await?;
    Ok(writer.flush().await?)
}

impl Link {
    pub fn new(stream: impl AsyncRead + AsyncWrite + 'static) -> Self {
        let ((stream, writer), buffer) = (io::split(stream), Vec::with_capacity(READ_BYTES));
        let reader = Reader { stream: Box::new(stream), buffer, counter: ReplyCounter::default() };
        Self { reader, writer: Box::new(writer) }
    }

    pub async fn exchange(&mut self, requests: &[u8], mut replies: usize) -> Result<()> {
        let receive = async {
            while replies > 0 {
                replies -= self.reader.read().await?;
            }
            Ok(())
        };
        tokio::try_join!(biased; send(&mut self.writer, requests), receive).map(drop)
    }
}

/// Runs until `end`, or until the cycle has no more keys. Returns how many commands were answered,
/// and the links, since closing them is work for the server too.
pub async fn in_pipelines(
    links: Vec<Link>,
    cycle: Cycle,
    pipeline: NonZero<usize>,
    end: Option<Instant>,
) -> Result<(usize, Vec<Link>)> {
    let mut tasks = JoinSet::new();
    for mut link in links {
        let mut cycle = cycle.clone();
        tasks.spawn_local(async move {
            let (mut requests, mut answered) = (Vec::new(), 0);
            while end.is_none_or(|end| Instant::now() < end)
                && let count @ 1.. = cycle.write(&mut requests, pipeline.get())
            {
                link.exchange(&requests, count).await?;
                requests.clear();
                answered += count;
            }
            anyhow::Ok((answered, link))
        });
    }
    let (answered, links): (Vec<_>, _) =
        tasks.join_all().await.into_iter().collect::<Result<_>>()?;
    Ok((answered.iter().sum(), links))
}

/// Returns how long after it was due each command was answered. The connections take turns, and a
/// late reply delays no request, so a stall counts against every command that falls in it.
pub async fn at_rate(
    links: Vec<Link>,
    cycle: Cycle,
    rate: NonZero<u32>,
    length: Duration,
) -> Result<Vec<Duration>> {
    let (began, connections) = (Instant::now(), links.len());
    let turns = ((length.as_secs_f64() * f64::from(rate.get())) as usize).div_ceil(connections);
    let due = move |turn: usize, link: usize| {
        began + Duration::from_secs((turn * connections + link) as u64) / rate.get()
    };
    let (mut readers, mut writers) = (JoinSet::new(), Vec::new());
    for (link, Link { mut reader, writer }) in links.into_iter().enumerate() {
        writers.push((writer, cycle.clone()));
        readers.spawn_local(async move {
            let mut delays = Vec::with_capacity(turns);
            while delays.len() < turns {
                for _ in 0..reader.read().await? {
                    delays.push(due(delays.len(), link).elapsed());
                }
            }
            anyhow::Ok(delays)
        });
    }
    let mut request = Vec::new();
    for turn in 0..turns {
        for (link, (writer, cycle)) in writers.iter_mut().enumerate() {
            // A timer is too coarse, so this spins, and lets the readers run at least once.
            yield_now().await;
            while Instant::now() < due(turn, link) {
                yield_now().await;
            }
            request.clear();
            ensure!(cycle.write(&mut request, 1) == 1, "the keys ran out");
            send(writer, &request).await?;
        }
    }
    Ok(readers.join_all().await.into_iter().collect::<Result<Vec<_>>>()?.concat())
}

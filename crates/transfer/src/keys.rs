//! The keys of RDB data, decoded on another thread a little ahead of their use.

use std::io::{self, Read};
use std::thread;

use anyhow::{Context, Result};
use mortise_persistence::rdb::{Batch, Header, Reader};
use mortise_store::Entry;
use tokio::sync::{mpsc, oneshot};

/// How many of the reader's batches, each of about 256 KB or one larger key, wait to be used.
const BATCHES_AHEAD: usize = 3;

pub struct Keys {
    batches: mpsc::Receiver<Vec<Entry>>,
    ending: oneshot::Receiver<Result<Header>>,
}

impl Keys {
    /// `name` is for messages.
    pub fn read(source: impl Read + Send + 'static, name: String) -> Self {
        let ((sender, batches), (ender, ending)) =
            (mpsc::channel(BATCHES_AHEAD), oneshot::channel());
        let decode = move || {
            let (mut reader, mut batch) = (Reader::new(source, &name)?, Batch::default());
            while reader.read_batch(&mut batch)? {
                let entries = std::iter::from_fn(|| batch.next_entry().transpose());
                let entries = entries.collect::<Result<_, _>>()?;
                sender.blocking_send(entries).ok().context("the keys are no longer wanted")?;
            }
            Ok(reader.header().clone())
        };
        thread::spawn(move || ender.send(decode()).ok());
        Self { batches, ending }
    }

    /// After `None`, call [`Self::finish`] to learn whether those were all.
    pub async fn next(&mut self) -> Option<Vec<Entry>> {
        let mut batches = Vec::new();
        let count = self.batches.recv_many(&mut batches, BATCHES_AHEAD).await;
        (count > 0).then(|| batches.into_iter().flatten().collect())
    }

    pub async fn finish(self) -> Result<Header> {
        self.ending.await?
    }
}

/// Bytes that arrive from the network, for a thread that may block.
pub struct Arriving {
    pieces: mpsc::Receiver<Vec<u8>>,
    piece: io::Cursor<Vec<u8>>,
}

impl Arriving {
    pub fn new() -> (mpsc::Sender<Vec<u8>>, Self) {
        let (sender, pieces) = mpsc::channel(4);
        (sender, Self { pieces, piece: io::Cursor::default() })
    }
}

impl Read for Arriving {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.position() == self.piece.get_ref().len() as u64 {
            let Some(piece) = self.pieces.blocking_recv() else { return Ok(0) };
            self.piece = io::Cursor::new(piece);
        }
        self.piece.read(buffer)
    }
}

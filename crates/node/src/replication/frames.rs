//! Messages on an open link: bus frames, some of them followed by raw bytes.

use std::io;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use crate::cluster::wire;

/// Room is made for this much at a time, so that memory follows what arrives rather than a claim.
const RESERVE_BYTES: usize = 1 << 20;

pub async fn send(
    link: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
    payload: Bytes,
) -> io::Result<()> {
    link.write_all_buf(&mut Bytes::from(wire::encode(message)).chain(payload)).await?;
    link.flush().await
}

pub async fn receive<T: DeserializeOwned>(
    link: &mut (impl AsyncRead + Unpin),
    patience: Duration,
) -> io::Result<T> {
    timeout(patience, wire::read(link)).await?
}

/// `patience` is for each read, so a payload of any size gets through a link that keeps moving.
pub async fn receive_payload(
    link: &mut (impl AsyncRead + Unpin),
    length: u64,
    patience: Duration,
) -> io::Result<Vec<u8>> {
    let (mut payload, length) = (Vec::new(), usize::try_from(length).map_err(io::Error::other)?);
    while payload.len() < length {
        let missing = length - payload.len();
        payload.reserve(missing.min(RESERVE_BYTES));
        if timeout(patience, link.read_buf(&mut (&mut payload).limit(missing))).await?? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(payload)
}

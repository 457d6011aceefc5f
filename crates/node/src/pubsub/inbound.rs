//! The receiving ends of links.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use bytes::{Buf, BytesMut};
use mortise_commands::Server;
use mortise_commands::pubsub::Arrivals;
use tokio::io::AsyncReadExt;
use tokio::task::{JoinSet, yield_now};
use tokio::time::timeout;

use super::IDLE_TIME;
use crate::clients::HeldBells;
use crate::cluster::wire::{self, Response};
use crate::cluster::{Connection, Peers};

const READ_BYTES: usize = 64 * 1024;

pub async fn run(peers: &Peers, server: &Arc<Server>) -> Infallible {
    let (mut readers, mut by_node) = (JoinSet::new(), BTreeMap::new());
    loop {
        let (node, connection) = peers.next_publisher().await;
        let server = server.clone();
        let reader = readers.spawn(async move {
            if let Err(error) = receive(connection, &server).await
                && error.kind() == io::ErrorKind::InvalidData
            {
                tracing::warn!(%node, %error, "closed a link for messages");
            }
        });
        // What is left on the node's earlier link would arrive out of order.
        by_node.insert(node, reader).inspect(|earlier| earlier.abort());
        while readers.try_join_next().is_some() {}
        by_node.retain(|_, reader| !reader.is_finished());
    }
}

async fn receive(mut connection: Connection, server: &Server) -> io::Result<()> {
    wire::send(&mut connection, &Response::Listening).await?;
    let (mut arrivals, mut input) = (Arrivals::default(), BytesMut::new());
    loop {
        input.reserve(READ_BYTES);
        // Longer than the sender waits, so that it is the one to close an idle link.
        if timeout(2 * IDLE_TIME, connection.read_buf(&mut input)).await?? == 0 {
            return Ok(());
        }
        let delivered = {
            let _bells = HeldBells::begin();
            arrivals.deliver(&server.hub, &input)
        };
        let consumed =
            delivered.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        input.advance(consumed);
        // The room for one large message is not kept.
        if consumed > 4 * READ_BYTES {
            input = BytesMut::from(&input[..]);
        }
        yield_now().await;
    }
}

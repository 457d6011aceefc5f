//! The listening side of the bus.

use std::io;
use std::io::ErrorKind::{InvalidData, PermissionDenied};
use std::sync::Arc;
use std::time::Duration;

use mortise_slot_map::{Change, ClusterId, MAX_NODES, NodeId};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::control::Control;
use super::detector::LINK_IDLE_TIME;
use super::leader::ANSWER_TIME;
use super::lobby::{Lobby, Place};
use super::moves::Offer;
use super::peers::Caller;
use super::stored::Intent;
use super::wire::{self, Body, Contact, Frame, Question, Response};
use super::world::Connection;
use crate::net::pause_after_failed_accept;

const MAX_CONNECTIONS: usize = 2 * MAX_NODES;
const FIRST_FRAME_TIME: Duration = Duration::from_secs(5);

pub async fn run(control: Arc<Control>) {
    let (mut connections, mut lobby) = (JoinSet::new(), Lobby::default());
    loop {
        let accepted = control.world.accept().await;
        while connections.try_join_next().is_some() {}
        match accepted {
            Ok(connection) if connections.len() < MAX_CONNECTIONS => {
                let control = control.clone();
                let task = |place| async move {
                    if let Err(error) = serve(&control, connection, place).await
                        && matches!(error.kind(), InvalidData | PermissionDenied)
                    {
                        tracing::warn!(%error, "closed a bus connection");
                    }
                };
                lobby.admit(|place| connections.spawn(task(place))).await;
            }
            Ok(_) => {}
            Err(error) => pause_after_failed_accept(error).await,
        }
    }
}

async fn serve(control: &Control, mut connection: Connection, mut place: Place) -> io::Result<()> {
    let mut patience = FIRST_FRAME_TIME;
    loop {
        let response = match timeout(patience, wire::read(&mut connection)).await?? {
            Frame::Greeting(card) => Some(control.answer_greeting(card)),
            Frame::Seek { cluster, from } => Some(control.session().answer_seeker(cluster, from)),
            Frame::Letter {
                cluster,
                from,
                to,
                body: body @ (Body::Psync(_) | Body::Publish | Body::Move { .. }),
            } if (cluster, to)
                == (control.session().map().cluster(), control.session().seat.node) =>
            {
                let node = from.node;
                match body {
                    Body::Psync(psync) => control.callers.offer(Caller { node, psync, connection }),
                    Body::Move { id, map } => {
                        control.offers.offer(Offer { source: node, id, map, connection })
                    }
                    _ => control.publishers.offer((node, connection)),
                }
                return Ok(());
            }
            Frame::Letter { cluster, from, to, body } => {
                if cluster == control.session().map().cluster() {
                    place.close();
                }
                let answer = answer_letter(control, cluster, from, to, body);
                timeout(ANSWER_TIME, answer).await.unwrap_or(Some(Response::Busy))
            }
        };
        if let Some(response) = response {
            timeout(patience, wire::send(&mut connection, &response)).await??;
        }
        // Longer than the other side waits, so that it is the one to close an idle link.
        patience = 2 * LINK_IDLE_TIME;
    }
}

async fn answer_letter(
    control: &Control,
    cluster: ClusterId,
    from: Contact,
    to: NodeId,
    body: Body,
) -> Option<Response> {
    let session = control.session();
    let is_for_me = to == session.seat.node;
    if !is_for_me || cluster != session.map().cluster() {
        // A cluster can admit this node, and call it, before this node has heard the news.
        let intent = &session.stored.borrow().intent;
        let is_joining = matches!(intent, Some(Intent::Join(map)) if map.cluster() == cluster);
        let former = control.former_map.lock().clone().filter(|map| map.cluster() == cluster);
        return match (body, former) {
            (Body::Gossip(_), _) if is_for_me && is_joining => None,
            _ if is_for_me && is_joining => Some(Response::Busy),
            (Body::Ask(_) | Body::Relay(_), Some(map)) if map.seat(to).is_some() => {
                Some(Response::Departed(map))
            }
            _ => Some(Response::Stranger),
        };
    }
    session.bus.heard_from(from);
    Some(match body {
        Body::Gossip(message) => {
            session.detector.receive(from.node, message);
            return None;
        }
        Body::Raft(rpc) => {
            session.consensus.handle(rpc).await.map_or(Response::Busy, Response::Raft)
        }
        Body::Lock(ask) => {
            session.answer_for_locks(ask).await.map_or(Response::Busy, Response::Lock)
        }
        Body::RelayLock { leader, ask } => {
            session.relay_for_locks(leader, ask).await.map_or(Response::Busy, Response::Lock)
        }
        Body::Libraries(ask) => {
            control.library_asks.ask(ask).await.map_or(Response::Busy, Response::Libraries)
        }
        Body::Psync(_) | Body::Publish | Body::Move { .. } => Response::Busy,
        Body::Map(map) => {
            session.adopt(map).await.map_or(Response::Busy, |()| Response::Map(session.map()))
        }
        Body::Inquiry(inquiry) => {
            control.inquiries.ask(inquiry).await.map_or(Response::Busy, Response::Finding)
        }
        Body::Departure(node) => control
            .departures
            .ask(node)
            .await
            .map_or(Response::Busy, |()| Response::Map(session.map())),
        Body::FetchMap => Response::Map(session.map()),
        Body::Ask(Question::Propose(Change::Join { .. }))
            if control.settings.bootstrap && session.map().is_lone() =>
        {
            Response::Stranger
        }
        Body::Ask(question) => session.answer(question).await,
        Body::Relay(question) => session.relay(question).await,
    })
}

//! Carries the inquiries, changes and keys of open slots.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use mortise_commands::cluster::Pending;
use mortise_commands::cluster::open::{self, Carrier, Destination, Greeted, Later};
use mortise_commands::{Error, Server};
use mortise_slot_map::{Change, Finding, Inquiry, NodeId};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::Cluster;
use super::admin::COMMAND_TIME;
use super::leader::ANSWER_TIME;
use super::wire::{Body, Question, Response};
use crate::migrate_links::Links;
use crate::net::Certificates;

const TEND_PERIOD: Duration = Duration::from_millis(25);
/// Any more are told that the node is busy.
pub const INQUIRIES_AT_ONCE: usize = 1024;

struct Courier {
    cluster: Arc<Cluster>,
    links: Arc<Links>,
}

impl Carrier for Courier {
    fn inquire(&self, node: NodeId, inquiry: Inquiry) -> Later<'static, Finding> {
        let bus = self.cluster.control.session().bus.clone();
        // Bus connections belong to the control thread.
        let call = self.cluster.runtime.spawn(async move {
            timeout(ANSWER_TIME, bus.call(node, Body::Inquiry(inquiry))).await
        });
        Box::pin(async {
            match call.await {
                Ok(Ok(Ok(Response::Finding(finding)))) => finding,
                _ => Finding::Unknown,
            }
        })
    }

    fn propose(&self, change: Change) -> Pending<()> {
        let session = self.cluster.control.session();
        self.cluster.run(async move {
            let deadline = Instant::now() + COMMAND_TIME;
            Ok(session.decide(Question::Propose(change), deadline).await?.outcome?)
        })
    }

    fn dial(&self, to: Destination) -> Later<'_, Result<Greeted, Error>> {
        Box::pin(self.links.dial(to))
    }
}

impl Cluster {
    /// Lets `server` reach others at once, and returns the work of serving its open slots.
    pub fn tend_open_slots(
        self: &Arc<Self>,
        server: &Arc<Server>,
        certificates: Option<Arc<Certificates>>,
    ) -> impl Future<Output = Infallible> + use<> {
        let (cluster, server) = (self.clone(), server.clone());
        let links = Arc::new(Links::new(certificates));
        server.transfers.connect(Arc::new(Courier { cluster: self.clone(), links: links.clone() }));
        async move {
            let tend = async {
                loop {
                    sleep(TEND_PERIOD).await;
                    links.close_idle();
                    open::tend(&server).await;
                }
            };
            tokio::select! {
                never = tend => never,
                never = cluster.answer_inquiries(&server) => never,
            }
        }
    }

    async fn answer_inquiries(&self, server: &Arc<Server>) -> Infallible {
        let mut answers = JoinSet::new();
        loop {
            let (inquiry, reply) = self.control.inquiries.next().await;
            while answers.try_join_next().is_some() {}
            if answers.len() < INQUIRIES_AT_ONCE {
                let finding = open::answer(server.clone(), inquiry);
                answers.spawn(async { reply.send(finding.await) });
            }
        }
    }
}

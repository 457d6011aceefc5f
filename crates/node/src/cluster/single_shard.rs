//! Being single-shard is a fact about the cluster. The setting decides it only for a lone node.

use std::io;
use std::time::Duration;

use mortise_commands::cluster::Failure;
use mortise_slot_map::Change;
use tokio::time::Instant;

use super::control::Control;
use super::wire::Question;

/// Only a slow disk can delay a lone node's commit.
const PATIENCE: Duration = Duration::from_secs(60);

impl Control {
    /// Call before the node meets others or loads its data.
    pub(super) async fn choose_single_shard(&self) -> io::Result<()> {
        let (session, is_wanted) = (self.session(), self.settings.single_shard);
        if session.map().is_single_shard() == is_wanted {
            return Ok(());
        }
        let mut why = "the node is in a cluster with others".into();
        if session.map().is_lone() && !session.stored.borrow().is_unsettled() {
            let question = Question::Propose(Change::SetSingleShard(is_wanted));
            let decision = session.decide(question, Instant::now() + PATIENCE).await;
            match decision.map_err(|why| io::Error::other(Failure::from(why)))?.outcome {
                Ok(()) => return Ok(()),
                Err(refusal) => why = refusal.to_string(),
            }
        }
        let kept = if is_wanted { "no" } else { "yes" };
        tracing::warn!("single-shard stays {kept}, whatever the setting says: {why}");
        Ok(())
    }
}

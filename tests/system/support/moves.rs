//! Having a node move slots.

use super::{Node, Reply, wait_for};

impl Node {
    /// `ranges` are pairs of slots, between spaces.
    #[track_caller]
    pub fn start_move(&self, ranges: &str, target: &Node) {
        self.commit(&format!("CLUSTER MIGRATESLOTS SLOTSRANGE {ranges} NODE {}", target.id()));
    }

    /// Waits for the end of its latest move, and returns the state and the message.
    #[track_caller]
    pub fn await_move(&self) -> [String; 2] {
        wait_for("the move ends", || {
            let moves = self.run("CLUSTER GETSLOTMIGRATIONS");
            let fields = moves.items()[0].items();
            let field = |name: &str| fields.chunks(2).find(|pair| pair[0].text() == name).unwrap();
            let end = ["state", "message"].map(|name| field(name)[1].text());
            ["success", "failed", "cancelled"].contains(&&*end[0]).then_some(end)
        })
    }
}

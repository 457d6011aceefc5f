//! Having a node move slots.

use super::{Node, Reply, Value, wait_for};

impl Node {
    /// `ranges` are pairs of slots, between spaces.
    #[track_caller]
    pub fn start_move(&self, ranges: &str, target: &Node) {
        self.commit(&format!("CLUSTER MIGRATESLOTS SLOTSRANGE {ranges} NODE {}", target.id()));
    }

    /// Waits for the end of its latest move, and returns the state and the message.
    #[track_caller]
    pub fn await_move(&self) -> [String; 2] {
        let is_final = |state: &String| ["success", "failed", "cancelled"].contains(&&**state);
        let state =
            wait_for("the move ends", || Some(self.move_field("state").text()).filter(is_final));
        [state, self.move_field("message").text()]
    }

    /// A field of its latest move.
    #[track_caller]
    pub fn move_field(&self, name: &str) -> Value {
        let moves = self.run("CLUSTER GETSLOTMIGRATIONS");
        moves.items()[0].items().chunks(2).find(|pair| pair[0].text() == name).unwrap()[1].clone()
    }
}

//! Keys that no client touches, and the check that every key is only where its slot is.

use std::collections::BTreeSet;

use mortise_client::Member;
use mortise_slot_map::key_slot;

use crate::support::*;

/// For each hash tag: enough that a move takes a while.
const KEYS_PER_TAG: usize = 500;
const UNTAGGED_KEYS: usize = 300;
const VALUE_BYTES: usize = 2000;

pub struct Ballast(BTreeSet<Vec<u8>>);

fn value_of(key: &[u8]) -> Vec<u8> {
    key.repeat(VALUE_BYTES / key.len())
}

pub fn members(node: &Node) -> Vec<Member> {
    node.run("CLUSTER NODES").text().lines().map(|line| line.parse().unwrap()).collect()
}

pub fn owns(member: &Member, slot: u16) -> bool {
    member.slots.iter().any(|range| range.contains(&slot))
}

impl Ballast {
    pub fn load(nodes: &[Node], tags: &[String]) -> Self {
        let tagged =
            tags.iter().flat_map(|tag| (0..KEYS_PER_TAG).map(move |n| format!("{tag}ballast{n}")));
        let keys = tagged.chain((0..UNTAGGED_KEYS).map(|n| format!("ballast{n}")));
        let ballast = Self(keys.map(String::into_bytes).collect());
        let mut left: Vec<_> = ballast.0.iter().collect();
        wait_until("the ballast is stored", || {
            for mut connection in nodes.iter().map(Node::connect) {
                left.iter().for_each(|key| connection.send(&[b"SET", &key[..], &value_of(key)]));
                left.retain(|_| connection.try_reply().ok() != Some(Value::ok()));
            }
            left.is_empty()
        });
        ballast
    }

    /// Waits until no node holds a key of another shard's slot. Each master must then have all the
    /// ballast of its own. `nodes` agree on the map, and nothing is being written or moved.
    #[track_caller]
    pub fn assert_in_place(&self, nodes: &[Node]) {
        for node in nodes {
            let what = format!("node {} holds only keys of its shard's slots", node.port());
            let (shard, keys) = wait_for(&what, || {
                let members = members(node);
                let me = members.iter().find(|member| member.myself)?;
                let shard = members.iter().find(|it| it.id == me.master.unwrap_or(me.id))?.clone();
                let Value::Array(keys) = node.connect().try_call(&["KEYS", "*"]).ok()? else {
                    return None;
                };
                let keys: BTreeSet<_> = keys.iter().map(|key| key.bytes().to_vec()).collect();
                let is_clean = keys.iter().all(|key| owns(&shard, key_slot(key)))
                    && node.run("DBSIZE") == Value::Integer(keys.len() as i64)
                    && (shard.myself || self.of(&shard).all(|key| keys.contains(key)));
                is_clean.then_some((shard, keys))
            });
            let lost = self.of(&shard).find(|&key| !keys.contains(key));
            assert_eq!(
                lost.map(|key| key.escape_ascii().to_string()),
                None,
                "lost on {}",
                node.port()
            );
        }
    }

    #[track_caller]
    pub fn assert_intact(&self, nodes: &[Node]) {
        let mut left: Vec<_> = self.0.iter().collect();
        wait_until("the ballast is read", || {
            for mut connection in nodes.iter().map(Node::connect) {
                left.iter().for_each(|key| connection.send(&[b"GET", &key[..]]));
                left.retain(|key| match connection.try_reply() {
                    Err(_) | Ok(Value::Error(_)) => true,
                    Ok(value) => {
                        assert_eq!(value, Value::Bulk(value_of(key)));
                        false
                    }
                });
            }
            left.is_empty()
        });
    }

    fn of(&self, master: &Member) -> impl Iterator<Item = &Vec<u8>> {
        self.0.iter().filter(|key| owns(master, key_slot(key)))
    }
}

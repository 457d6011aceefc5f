//! What a driver has printed. Other lines than these are its library's log.
//!
//! | Line | Says |
//! |---|---|
//! | `task NAME` | A task has started. Contenders for a lock share a name. |
//! | `ready` | The features work, and all tasks have started. |
//! | `done NAME` | A step of a task succeeded. |
//! | `error TEXT` | An error reached the application. |
//! | `wrote KEY` | A write of a new key was acknowledged. |
//! | `enter LOCK OWNER GRANT` | It holds a lock. `GRANT` is a token, `exclusive` or `shared`. |
//! | `leave LOCK OWNER` | It is about to release the lock. |
//! | `owed NAME`, `paid NAME` | Something must happen, such as an accepted job; and it has. |

use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Report {
    pub ready: bool,
    pub steps: BTreeMap<String, usize>,
    pub errors: Vec<String>,
    pub written: Vec<String>,
    pub owed: BTreeSet<String>,
    pub paid: BTreeSet<String>,
    locks: BTreeMap<String, Lock>,
}

impl Report {
    /// Takes in the whole lines of `output`, and returns their length.
    ///
    /// Panics if a lock had two holders, or a token failed to rise.
    pub fn extend(&mut self, output: &str) -> usize {
        for line in output.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["task", name] => _ = self.steps.entry(name.into()).or_default(),
                ["ready"] => self.ready = true,
                ["done", name] => *self.steps.get_mut(name).unwrap() += 1,
                ["error", ref text @ ..] => self.errors.push(text.join(" ")),
                ["wrote", key] => self.written.push(key.into()),
                ["enter", lock, owner, grant] => self.lock(lock).enter(owner, grant, line),
                ["leave", lock, owner] => {
                    assert!(self.lock(lock).holders.remove(owner).is_some())
                }
                ["owed", name] => _ = self.owed.insert(name.into()),
                ["paid", name] => _ = self.paid.insert(name.into()),
                _ => {}
            }
        }
        output.rfind('\n').map_or(0, |end| end + 1)
    }

    pub fn every_lock_changed_hands(&self) -> bool {
        self.steps.values().all(|&steps| steps > 0)
            && self.locks.values().all(|lock| lock.owners.len() > 1)
    }

    fn lock(&mut self, name: &str) -> &mut Lock {
        self.locks.entry(name.into()).or_default()
    }
}

#[derive(Default)]
struct Lock {
    /// Whether each holder shares the lock.
    holders: BTreeMap<String, bool>,
    owners: BTreeSet<String>,
    last_grant: (u64, String),
}

impl Lock {
    fn enter(&mut self, owner: &str, grant: &str, line: &str) {
        let shared = grant == "shared";
        let compatible = self.holders.values().all(|&other| shared && other);
        assert!(compatible, "two holders: {line}, beside {:?}", self.holders);
        if !shared && grant != "exclusive" {
            // An owner whose release failed is given the same grant again.
            let grant = (grant.parse().unwrap(), owner.to_owned());
            assert!(grant.0 > self.last_grant.0 || grant == self.last_grant, "old token: {line}");
            self.last_grant = grant;
        }
        self.holders.insert(owner.into(), shared);
        self.owners.insert(owner.into());
    }
}

#[test]
#[should_panic(expected = "two holders: enter l c")]
fn a_writer_beside_a_reader_is_caught() {
    Report::default()
        .extend("enter l a shared\nenter l b shared\nleave l a\nenter l c exclusive\n");
}

#[test]
#[should_panic(expected = "old token: enter l b")]
fn a_token_given_to_two_owners_is_caught() {
    Report::default().extend("enter l a 7\nleave l a\nenter l a 7\nleave l a\nenter l b 7\n");
}

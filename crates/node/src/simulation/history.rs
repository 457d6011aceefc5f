//! Judges what clients saw of one key.
//!
//! Every write appends a token of its own and returns the new length, and every read returns the
//! whole value. So the final value gives the one order that the operations can have had, and
//! linearizability comes down to each operation fitting its place in it.

pub const TOKEN_BYTES: usize = 4;

pub type Token = [u8; TOKEN_BYTES];

#[derive(Clone, Debug)]
pub enum Event {
    Appended {
        token: Token,
        length: usize,
    },
    /// The connection closed, so it may or may not have happened.
    Undecided(Token),
    Read(Vec<u8>),
    /// It may lag, but must never be undone.
    ReplicaRead(Vec<u8>),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Violation {
    LostWrite,
    /// A write took effect before an operation that had ended when it began.
    MisplacedWrite,
    /// The value holds a write that was refused, or holds one twice.
    StrayWrite,
    StaleRead,
    UndoneRead,
    TwoMasters,
}

#[derive(Default)]
pub struct History {
    /// Each with [`Self::floor`] as it was when the operation began.
    events: Vec<(usize, Event)>,
    /// The greatest length that a finished operation on a master has shown.
    pub floor: usize,
}

impl History {
    pub fn record(&mut self, floor_at_start: usize, event: Event) {
        self.floor = self.floor.max(match &event {
            Event::Appended { length, .. } => *length,
            Event::Read(value) => value.len(),
            Event::Undecided(_) | Event::ReplicaRead(_) => 0,
        });
        self.events.push((floor_at_start, event));
    }

    /// `last` is the value once every operation is over.
    pub fn check(&self, last: &[u8]) -> Result<(), Violation> {
        let tokens = last.as_chunks::<TOKEN_BYTES>().0;
        let start_of = |token| Some(tokens.iter().position(|held| held == token)? * TOKEN_BYTES);
        let mut explained = 0;
        for (floor, event) in &self.events {
            match event {
                Event::Appended { token, length }
                    if start_of(token) != Some(length - TOKEN_BYTES) =>
                {
                    return Err(Violation::LostWrite);
                }
                Event::Appended { token, .. } | Event::Undecided(token) => match start_of(token) {
                    Some(start) if start < *floor => return Err(Violation::MisplacedWrite),
                    start => explained += usize::from(start.is_some()),
                },
                Event::Read(value) | Event::ReplicaRead(value) if !last.starts_with(value) => {
                    return Err(Violation::UndoneRead);
                }
                Event::Read(value) if value.len() < *floor => return Err(Violation::StaleRead),
                Event::Read(_) | Event::ReplicaRead(_) => {}
            }
        }
        if explained == tokens.len() { Ok(()) } else { Err(Violation::StrayWrite) }
    }
}

#[test]
fn each_kind_of_violation_is_found() {
    let check = |second: Event, last: &str| {
        let mut history = History::default();
        history.record(0, Event::Appended { token: *b"aaaa", length: 4 });
        history.record(0, Event::Undecided(*b"bbbb"));
        history.record(0, Event::Read(b"aaaa".into()));
        history.record(history.floor, second);
        history.check(last.as_bytes()).err()
    };
    let read = |value: &str| Event::Read(value.into());
    assert_eq!(check(read("aaaabbbb"), "aaaabbbb"), None);
    assert_eq!(check(Event::ReplicaRead(Vec::new()), "aaaa"), None);
    assert_eq!(check(read("aaaa"), "bbbb"), Some(Violation::LostWrite));
    assert_eq!(check(read(""), "aaaa"), Some(Violation::StaleRead));
    assert_eq!(check(read("aaaabbbb"), "aaaa"), Some(Violation::UndoneRead));
    assert_eq!(check(read("aaaa"), "aaaaaaaa"), Some(Violation::StrayWrite));

    let mut history = History::default();
    history.record(0, Event::Read(b"aaaa".into()));
    history.record(history.floor, Event::Undecided(*b"aaaa"));
    assert_eq!(history.check(b"aaaa"), Err(Violation::MisplacedWrite));
}

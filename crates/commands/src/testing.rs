//! A node without sockets, with a clock that tests move and a log that they can read.

use std::sync::Arc;
use std::task::Waker;

use mortise_resp::{Replies, Value};
use mortise_store::{Flushed, Keyspace};
use parking_lot::Mutex;

use crate::{
    Admission, Blocked, Executor, Host, InfoFields, Journal, Replayer, Server, Session, Status,
};

pub struct TestJournal {
    pub admission: Mutex<Admission>,
    pub bytes: Mutex<Vec<u8>>,
}

impl Journal for TestJournal {
    fn admit(&self, _: usize) -> Admission {
        self.admission.lock().clone()
    }

    fn append(&self, effects: &[u8]) -> u64 {
        let mut bytes = self.bytes.lock();
        bytes.extend_from_slice(effects);
        bytes.len() as u64
    }

    fn end(&self) -> u64 {
        self.bytes.lock().len() as u64
    }
}

struct TestHost {
    settings: Mutex<Vec<(&'static str, String)>>,
    /// A snapshot that has started never ends.
    is_saving: Mutex<bool>,
}

impl Host for TestHost {
    fn settings(&self) -> Vec<(&'static str, String)> {
        self.settings.lock().clone()
    }

    fn configure(&self, changes: &[(String, String)]) -> Result<(), String> {
        let mut settings = self.settings.lock();
        for (name, value) in changes {
            let setting = settings.iter_mut().find(|(known, _)| known == name);
            setting.ok_or("no such setting")?.1.clone_from(value);
        }
        Ok(())
    }

    fn info(&self, section: &str, fields: &mut InfoFields) {
        if section == "replication" {
            fields.set("connected_slaves", 2);
            fields.set("note", "one\r\nline");
        }
    }

    /// Tests read the request back as a setting.
    fn shut_down(&self, save: Option<bool>) -> crate::Deferred {
        self.settings.lock().push(("shutdown", format!("{save:?}")));
        Box::pin(std::future::pending())
    }

    fn save(&self) -> crate::Deferred {
        Box::pin(std::future::pending())
    }

    fn start_save(&self, _: bool) -> bool {
        !std::mem::replace(&mut self.is_saving.lock(), true)
    }

    fn last_save_ms(&self) -> u64 {
        12_999
    }

    fn free(&self, _: Flushed) {}
}

/// One connection to a node that owns every slot.
pub struct TestClient {
    pub server: Arc<Server>,
    pub journal: Arc<TestJournal>,
    pub session: Session,
    pub now_ms: u64,
    input: Vec<u8>,
    pub out: Replies,
    blocked: Option<Box<Blocked>>,
}

impl Default for TestClient {
    fn default() -> Self {
        Self::new()
    }
}

impl TestClient {
    pub fn new() -> Self {
        let journal = Arc::new(TestJournal {
            admission: Mutex::new(Admission::Open),
            bytes: Mutex::default(),
        });
        let host = TestHost {
            settings: Mutex::new(vec![("maxclients", "9".into()), ("timeout", "0".into())]),
            is_saving: false.into(),
        };
        let server = Server::standalone(Keyspace::new(1), journal.clone(), Arc::new(host));
        Self::connect(Arc::new(server), journal)
    }

    /// Another connection to the same node.
    pub fn another(&self) -> Self {
        Self::connect(self.server.clone(), self.journal.clone())
    }

    fn connect(server: Arc<Server>, journal: Arc<TestJournal>) -> Self {
        let (address, now_ms) = (([127, 0, 0, 1], 1).into(), 1_000_000);
        let session =
            Session::new(server.clients.admit(address, address, now_ms, usize::MAX).unwrap());
        Self {
            server,
            journal,
            session,
            now_ms,
            input: Vec::new(),
            out: Replies::default(),
            blocked: None,
        }
    }

    /// Sends inline commands, one to a line, and returns the replies with spaces for line ends.
    pub fn send(&mut self, commands: &str) -> String {
        self.input.extend(commands.bytes().chain([b'\n']));
        self.receive()
    }

    /// Ends the wait of a blocked request as its timeout would, and returns the replies since.
    pub fn time_out(&mut self) -> String {
        self.blocked.as_ref().expect("it is blocked").time_out();
        self.receive()
    }

    /// Goes on after a blocked request if it has been answered, and returns the replies and pushes since.
    pub fn receive(&mut self) -> String {
        String::from_utf8_lossy(&self.send_bytes(b"")).replace("\r\n", " ").trim_end().to_owned()
    }

    pub fn is_blocked(&self) -> bool {
        self.blocked.is_some()
    }

    pub fn send_bytes(&mut self, requests: &[u8]) -> Vec<u8> {
        self.input.extend_from_slice(requests);
        let mut executor = Executor::default();
        loop {
            let (session, out) = (&mut self.session, &mut self.out);
            if let Some(blocked) = &self.blocked {
                session.take_condition();
                if blocked.poll(Waker::noop(), session, out).is_pending() {
                    session.write_pushes(&self.server, out);
                    break;
                }
                self.blocked = None;
            }
            while session.write_pushes(&self.server, out) {}
            let progress = executor.run(&self.server, session, &self.input, out, self.now_ms);
            self.input.drain(..progress.consumed);
            match progress.status {
                Status::Ready => {}
                Status::Blocked(blocked) => self.blocked = Some(blocked),
                _ => break self.input.clear(),
            }
        }
        let replies: Vec<u8> = self.out.chunks().collect::<Vec<_>>().concat();
        self.out.advance(replies.len());
        replies
    }

    /// Sends each line of the form `command => replies`, and compares what comes back.
    #[track_caller]
    pub fn check(&mut self, script: &str) {
        for (command, replies) in expectations(script) {
            assert_eq!(self.send(command), replies, "{command}");
        }
    }

    /// Sends each line of the form `command => effect`, and compares what is logged.
    #[track_caller]
    pub fn check_effects(&mut self, script: &str) {
        for (command, effect) in expectations(script) {
            let earlier = self.logged().len();
            self.send(command);
            assert_eq!(self.logged()[earlier..].join("; "), effect, "{command}");
        }
    }

    /// Runs effects as the replay of a log does, with expiry off.
    pub fn replay(&mut self, effects: &[&str]) {
        let effects = effects.join("\n") + "\n";
        Replayer::default().run_serving(&self.server, effects.as_bytes(), self.now_ms).unwrap();
    }

    /// The logged commands, with spaces between their words.
    pub fn logged(&self) -> Vec<String> {
        let (bytes, mut at, mut commands) = (self.journal.bytes.lock(), 0, Vec::new());
        while let Some((Value::Array(words), len)) = Value::decode(&bytes[at..]).unwrap() {
            let text = |word: &Value| match word {
                Value::Bulk(bytes) => String::from_utf8_lossy(bytes).into_owned(),
                other => panic!("{other:?} in the log"),
            };
            commands.push(words.iter().map(text).collect::<Vec<_>>().join(" "));
            at += len;
        }
        commands
    }
}

fn expectations(script: &str) -> impl Iterator<Item = (&str, &str)> {
    let sides = |line| str::split_once(line, " =>").expect("a line has an arrow");
    script.lines().map(sides).map(|(command, expected)| (command.trim(), expected.trim()))
}

//! Runs scripts against a host whose only commands are for tests.

mod cache;
mod catalog;
mod containment;
mod conversions;
mod functions;
mod libraries;

use mortise_resp::{Args, OwnedRequest, Protocol, Replies};

use crate::{Evaluator, Failure, Host, Invocation, Scripts, Stop};

const KILLED: Stop = Stop("ERR killed");

/// `raw BYTES` replies with those bytes, `stop` stops the script, and anything else is echoed.
struct TestHost {
    ticks_left: usize,
    calls: usize,
}

impl Host for TestHost {
    fn call(&mut self, command: Args<'_>, out: &mut Replies) -> Result<(), Stop> {
        self.calls += 1;
        match &command[0] {
            b"raw" => out.encoded(&command[1]),
            b"stop" => return Err(KILLED),
            _ => {
                out.array(command.len());
                command.from(0).for_each(|word| out.bulk(word));
            }
        }
        Ok(())
    }

    fn permits(&mut self, command: Args<'_>) -> Option<bool> {
        (&command[0] == b"raw").then_some(true)
    }

    fn tick(&mut self) -> Result<(), Stop> {
        self.ticks_left = self.ticks_left.checked_sub(1).ok_or(KILLED)?;
        Ok(())
    }
}

struct Bench {
    scripts: Scripts,
    evaluator: Evaluator,
    host: TestHost,
    limit_bytes: usize,
    protocol: Protocol,
}

impl Bench {
    fn new() -> Self {
        Self {
            scripts: Scripts::default(),
            evaluator: Evaluator::default(),
            host: TestHost { ticks_left: usize::MAX, calls: 0 },
            limit_bytes: 64 << 20,
            protocol: Protocol::Resp2,
        }
    }

    /// The reply, with a space for each line end. The first of `words` is a key.
    fn run_with(&mut self, body: &str, words: &[&str]) -> String {
        render(self.protocol, words, |invocation, out| {
            let script =
                self.evaluator.by_body(&self.scripts, body.as_bytes(), self.limit_bytes)?;
            self.evaluator.run(&script, invocation, &mut self.host, self.limit_bytes, out)
        })
    }

    fn run(&mut self, body: &str) -> String {
        self.run_with(body, &[])
    }

    #[track_caller]
    fn check(&mut self, cases: &[(&str, &str)]) {
        for (body, reply) in cases {
            assert_eq!(self.run(body), *reply, "{body}");
        }
    }

    #[track_caller]
    fn check_errors(&mut self, cases: &[(&str, &str)]) {
        for (body, part) in cases {
            let reply = self.run(body);
            assert!(reply.starts_with('-') && reply.contains(part), "{body}: {reply}");
        }
    }
}

fn render(
    protocol: Protocol,
    words: &[&str],
    run: impl FnOnce(Invocation<'_>, &mut Replies) -> Result<(), Failure>,
) -> String {
    let (mut request, mut out) = (OwnedRequest::default(), Replies::default());
    request.start(words.len());
    words.iter().for_each(|word| request.push(word.as_bytes()));
    out.protocol = protocol;
    let invocation = Invocation { request: request.args(), first_key: 0, keys: words.len().min(1) };
    if let Err(Failure(text)) = run(invocation, &mut out) {
        assert!(out.is_empty(), "a failure writes nothing");
        out.error(&text);
    }
    let bytes = out.chunks().collect::<Vec<_>>().concat();
    String::from_utf8_lossy(&bytes).replace("\r\n", " ").trim_end().to_owned()
}

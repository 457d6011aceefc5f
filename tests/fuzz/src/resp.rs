//! The same bytes as a client's requests, a server's replies, and a peer's published messages.

use mortise_commands::pubsub::{Arrivals, Hub};
use mortise_resp::{
    Batch, Limits, Protocol, ProtocolError, Replies, RequestParser, Value, encode_command,
};

use crate::{Target, mutation};

pub const TARGET: Target =
    Target { name: "resp", run, seeds, mutation: mutation::text, allowed_megabytes: 8 };

thread_local!(static HUB: Hub = Hub::default());

fn run(input: &[u8]) {
    assert_eq!(requests(input, input.len()), requests(input, 1 + input.len() % 13));
    if let Ok(Some((value, length))) = Value::decode(input) {
        assert_eq!(Value::decode(&input[..length - 1]), Ok(None));
        let encoded = encode(&value);
        assert_eq!(Value::decode(&encoded).unwrap().unwrap().1, encoded.len());
    }
    let delivered = HUB.with(|hub| Arrivals::default().deliver(hub, input));
    assert!(delivered.unwrap_or(0) <= input.len());
}

/// What the parser makes of `stream`, if it arrives `step` bytes at a time.
fn requests(stream: &[u8], step: usize) -> (Vec<Vec<u8>>, Option<ProtocolError>) {
    let (mut parser, mut batch) = (RequestParser::default(), Batch::default());
    let (mut start, mut end, mut found) = (0, 0, Vec::new());
    loop {
        let input = &stream[start..end];
        match parser.parse(input, &Limits::default(), 4, &mut batch) {
            Err(error) => return (found, Some(error)),
            Ok(()) if !batch.is_empty() => {
                let words = |index| batch.args(index, input).from(0).collect::<Vec<_>>().join(&0);
                found.extend((0..batch.len()).map(words));
                start += batch.input_len(batch.len());
            }
            Ok(()) if end == stream.len() => return (found, None),
            Ok(()) => end = stream.len().min(end + step),
        }
    }
}

fn encode(value: &Value) -> Vec<u8> {
    let mut replies = Replies::default();
    replies.protocol = Protocol::Resp3;
    replies.value(value);
    replies.chunks().collect::<Vec<_>>().concat()
}

fn seeds() -> Vec<Vec<u8>> {
    let mut pipeline = Vec::new();
    encode_command(&mut pipeline, &["message", "channel", &"x".repeat(120)]);
    encode_command(&mut pipeline, &["GET", "key"]);
    let reply = Value::fields([
        ("list", Value::Array(vec![Value::ok(), Value::Null, Value::Error("ERR no".into())])),
        ("push", Value::Push(vec![Value::Double("1.5".into()), Value::Boolean(false)])),
        ("set", Value::Set(vec![Value::BigNumber("7".into()), Value::Verbatim(b"a".into())])),
        ("count", Value::Integer(-7)),
    ]);
    vec![pipeline, encode(&reply), b"set \"a\\x41\\n\" 'b\\'' c\r\nPING\n".into()]
}

use tokio::io::{DuplexStream, copy_bidirectional, duplex};
use tokio::join;

use super::*;

const PEER: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 1);

fn guard(secrets: &[&str]) -> Guard {
    let names = ["cluster-secret", "cluster-previous-secret"];
    let settings = names.iter().zip(secrets).map(|(name, it)| (name.to_string(), it.repeat(16)));
    let mut config = Config::default();
    config.apply(None, &settings.collect::<Vec<_>>()).unwrap();
    Guard::new(&config, None).unwrap().unwrap()
}

fn wire() -> (DuplexStream, DuplexStream) {
    duplex(1 << 16)
}

async fn agree(caller: &[&str], answerer: &[&str]) -> bool {
    let ((near, far), caller, answerer) = (wire(), guard(caller), guard(answerer));
    let (called, answered) = join!(caller.call(near, PEER), answerer.answer(far, PEER));
    assert_eq!(called.is_ok(), answered.is_ok());
    called.inspect_err(|error| assert!(error.to_string().contains("different"))).is_ok()
}

#[tokio::test]
async fn nodes_agree_only_if_they_share_a_secret() {
    for (one, other) in [(&["a"][..], &["a"][..]), (&["b", "a"], &["a"]), (&["b", "a"], &["b"])] {
        assert!(agree(one, other).await && agree(other, one).await, "{one:?} {other:?}");
    }
    assert!(!agree(&["a"], &["b"]).await);
    assert!(!agree(&["a", "b"], &["c", "d"]).await);
}

#[tokio::test]
async fn proofs_cannot_be_passed_from_one_session_to_another() {
    let ((near, left), (right, far), node) = (wire(), wire(), guard(&["a"]));
    let relay = async {
        let BetweenNodes { answering, calling } = bare_keys().unwrap();
        let mut left = TlsAcceptor::from(answering).accept(left).await.unwrap();
        let right = TlsConnector::from(calling).connect(PEER.ip().into(), right);
        copy_bidirectional(&mut left, &mut right.await.unwrap()).await.ok();
    };
    let (called, answered, ()) = join!(node.call(near, PEER), node.answer(far, PEER), relay);
    for outcome in [called, answered] {
        assert!(outcome.unwrap_err().to_string().contains("different cluster secrets"));
    }
}

#[tokio::test]
async fn a_callers_own_proof_is_no_answer() {
    let ((near, far), node) = (wire(), guard(&["a"]));
    let mirror = async {
        let acceptor = TlsAcceptor::from(bare_keys().unwrap().answering);
        let (mut stream, mut proofs) = (acceptor.accept(far).await.unwrap(), [0; 2 * PROOF_BYTES]);
        stream.read_exact(&mut proofs).await.unwrap();
        send(&mut stream, &proofs).await.unwrap();
        stream
    };
    let (called, _open) = join!(node.call(near, PEER), mirror);
    assert!(called.unwrap_err().to_string().contains("different cluster secrets"));
}

/// What arrives of two messages, after `tamper` has had their records.
async fn delivered(tamper: fn([Vec<u8>; 2]) -> Vec<u8>) -> Vec<u8> {
    let ((near, far), node) = (wire(), guard(&["a"]));
    let (called, answered) = join!(node.call(near, PEER), node.answer(far, PEER));
    let (mut sender, mut receiver) = (called.unwrap(), answered.unwrap());
    let mut records = [Vec::new(), Vec::new()];
    for (message, record) in [b"first ", b"second"].into_iter().zip(&mut records) {
        send(&mut sender, message).await.unwrap();
        receiver.get_mut().0.read_buf(record).await.unwrap();
        assert!(!record.windows(6).any(|window| window == message));
    }
    sender.get_mut().0.write_all(&tamper(records)).await.unwrap();
    drop(sender);
    let mut arrived = Vec::new();
    receiver.read_to_end(&mut arrived).await.unwrap_err();
    arrived
}

#[tokio::test]
async fn nothing_that_is_repeated_reordered_or_altered_arrives() {
    assert_eq!(delivered(|records| records.concat()).await, b"first second");
    assert!(b"first ".starts_with(&delivered(|[first, _]| first.repeat(2)).await));
    assert_eq!(delivered(|[first, second]| [second, first].concat()).await, b"");
    let flip = |[mut first, _]: [Vec<u8>; 2]| {
        first[6] ^= 1;
        first
    };
    assert_eq!(delivered(flip).await, b"");
}

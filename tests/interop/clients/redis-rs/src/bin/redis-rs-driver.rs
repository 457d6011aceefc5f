//! Drives the asynchronous cluster client of redis-rs, as tests/interop/drivers.rs describes.

use std::error::Error;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::{AsyncTypedCommands, ProtocolVersion, PushKind, RedisResult, Script, Value, cmd, pipe};

const SCRIPT: &str = "return redis.call('SET', KEYS[1], ARGV[1])";
const PAUSE: Duration = Duration::from_millis(50);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(2).collect();
    let [port, tags @ ..] = &arguments[..] else { return Err("expected a port".into()) };
    let url = format!("redis://127.0.0.1:{port}");
    let connection = ClusterClient::new([&*url])?.get_async_connection().await?;
    check_features(connection.clone(), &url).await?;
    for tag in tags {
        for step in [Step::Write, Step::Script, Step::Lock("first"), Step::Lock("second")] {
            let name = format!("{tag}{}", step.name());
            println!("task {name}");
            let mut load = Load { connection: connection.clone(), tag: tag.clone() };
            tokio::spawn(async move {
                loop {
                    if attempt(load.run(step)).await {
                        println!("done {name}");
                    }
                }
            });
        }
    }
    println!("ready");
    tokio::task::spawn_blocking(|| io::read_to_string(io::stdin())).await??;
    Ok(())
}

async fn check_features(mut connection: ClusterConnection, url: &str) -> RedisResult<()> {
    for key in (0..30).map(|n| format!("key:{n}")) {
        let (value,): (String,) =
            pipe().set(&key, &key).ignore().get(&key).query_async(&mut connection).await?;
        assert_eq!(value, key);
    }
    let counts: (u8, u8) =
        pipe().atomic().incr("{t}a", 1).incr("{t}b", 2).query_async(&mut connection).await?;
    assert_eq!(counts, (1, 2));

    // The cluster client subscribes only under RESP3.
    let (sender, mut pushes) = tokio::sync::mpsc::unbounded_channel();
    let builder = ClusterClient::builder([url]).use_protocol(ProtocolVersion::RESP3);
    let mut subscriber = builder.push_sender(sender).build()?.get_async_connection().await?;
    subscriber.subscribe("news").await?;
    connection.publish("news", "hello").await?;
    loop {
        let push = pushes.recv().await.expect("the subscriber is open");
        if push.kind == PushKind::Message {
            assert_eq!(push.data[1], Value::BulkString(b"hello".into()));
            return Ok(());
        }
    }
}

async fn attempt(step: impl Future<Output = RedisResult<bool>>) -> bool {
    tokio::time::sleep(PAUSE).await;
    step.await.inspect_err(|error| println!("error {error}")).unwrap_or(false)
}

#[derive(Clone, Copy)]
enum Step {
    Write,
    Script,
    Lock(&'static str),
}

impl Step {
    fn name(self) -> &'static str {
        match self {
            Self::Write => "write",
            Self::Script => "script",
            Self::Lock(_) => "native",
        }
    }
}

/// Steps on the keys of one hash tag.
struct Load {
    connection: ClusterConnection,
    tag: String,
}

impl Load {
    async fn run(&mut self, step: Step) -> RedisResult<bool> {
        match step {
            Step::Write => self.write().await,
            Step::Script => self.run_script().await,
            Step::Lock(owner) => self.lock(owner).await,
        }
    }

    fn new_key(&self) -> String {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        format!("{}{}", self.tag, NEXT.fetch_add(1, Ordering::Relaxed))
    }

    async fn write(&mut self) -> RedisResult<bool> {
        let key = self.new_key();
        self.connection.set(&key, "value").await?;
        println!("wrote {key}");
        Ok(true)
    }

    async fn run_script(&mut self) -> RedisResult<bool> {
        let key = self.new_key();
        Script::new(SCRIPT).key(&key).arg("value").invoke_async::<()>(&mut self.connection).await?;
        println!("wrote {key}");
        Ok(true)
    }

    async fn lock(&mut self, owner: &str) -> RedisResult<bool> {
        let name = format!("{}native", self.tag);
        let acquire = cmd("LOCK.ACQUIRE").arg((&name, owner, 60_000)).clone();
        let granted: Option<u64> = acquire.query_async(&mut self.connection).await?;
        let Some(token) = granted else { return Ok(false) };
        println!("enter {name} {owner} {token}");
        // Writing to the lock's shard keeps the holder inside for the length of a failover.
        while !attempt(self.write()).await {}
        println!("leave {name} {owner}");
        cmd("LOCK.RELEASE").arg((&name, owner, token)).exec_async(&mut self.connection).await?;
        Ok(true)
    }
}

//! Stores and reads keys across a cluster with redis-rs.
//!
//! Usage: `redis-rs-check sync|async PORT KEY_COUNT`. It leaves `key:N` set to `value:N`.

use std::error::Error;
use std::time::Duration;

use redis::cluster::{ClusterClient, cluster_pipe};
use redis::{AsyncTypedCommands, ProtocolVersion, RedisResult, TypedCommands};

const PATIENCE: Duration = Duration::from_secs(60);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [mode, port, count] = &arguments[..] else { return Err("expected 3 arguments".into()) };
    let numbered = |name: &str, count: usize| (0..count).map(|n| format!("{name}:{n}")).collect();
    let keys: Vec<String> = numbered("key", count.parse()?);
    let values: Vec<String> = numbered("value", keys.len());
    for protocol in [ProtocolVersion::RESP2, ProtocolVersion::RESP3] {
        let client = ClusterClient::builder([format!("redis://127.0.0.1:{port}")])
            .use_protocol(protocol)
            .connection_timeout(PATIENCE)
            .response_timeout(PATIENCE)
            .build()?;
        match mode.as_str() {
            "sync" => check_sync(&client, &keys, &values)?,
            "async" => check_async(&client, &keys, &values).await?,
            _ => return Err("the mode is sync or async".into()),
        }
    }
    Ok(())
}

fn check_sync(client: &ClusterClient, keys: &[String], values: &[String]) -> RedisResult<()> {
    let mut connection = client.get_connection()?;
    connection.flushall()?;
    let mut reads = cluster_pipe();
    for (key, value) in keys.iter().zip(values) {
        assert_eq!(connection.get(key)?, None);
        connection.set(key, value)?;
        reads.get(key);
    }
    assert_eq!(reads.query::<Vec<String>>(&mut connection)?, values);
    Ok(())
}

async fn check_async(
    client: &ClusterClient,
    keys: &[String],
    values: &[String],
) -> RedisResult<()> {
    let mut connection = client.get_async_connection().await?;
    connection.flushall().await?;
    for (key, value) in keys.iter().zip(values) {
        assert_eq!(connection.get(key).await?, None);
        connection.set(key, value).await?;
    }
    // The client splits this by slot.
    assert_eq!(connection.mget(keys).await?.into_iter().flatten().collect::<Vec<_>>(), values);
    Ok(())
}

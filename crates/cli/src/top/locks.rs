//! Some of the locks that are held, through any node that answers.

use std::time::Duration;

use mortise_client::{Address, Connection, Error};
use mortise_resp::Value;
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;

use super::PERIOD;
use super::model::News;
use crate::access::connect;
use crate::replies::{field, items};

/// Each takes a read through Raft.
const MOST_DESCRIBED: usize = 16;

#[derive(Default)]
pub struct Held {
    /// The most contended first.
    pub locks: Vec<Lock>,
    /// There are others too.
    pub is_partial: bool,
}

pub struct Lock {
    pub name: Vec<u8>,
    pub owner: Vec<u8>,
    pub holders: usize,
    pub waiters: usize,
    pub lease_left: Duration,
}

pub async fn follow(
    source: watch::Receiver<Option<Address>>,
    reporter: mpsc::UnboundedSender<News>,
) {
    let mut link = None;
    loop {
        let address = source.borrow().clone();
        if let Some(address) = address {
            let held = async {
                let mut node = match link.take() {
                    Some(node) => node,
                    None => connect(&address, 2 * PERIOD).await?,
                };
                read(&mut node).await.inspect(|_| link = Some(node))
            };
            if reporter.send(News::Locks(held.await.map_err(|error| error.to_string()))).is_err() {
                return;
            }
        }
        sleep(PERIOD).await;
    }
}

async fn read(node: &mut Connection) -> Result<Held, Error> {
    let page = node.call(&["LOCK.SCAN", "0"]).await?;
    let [Value::Bulk(cursor), Value::Array(names)] = items(&page) else {
        return Err(Error::Unexpected("not a page of locks".into()));
    };
    let mut held =
        Held { locks: Vec::new(), is_partial: cursor != b"0" || names.len() > MOST_DESCRIBED };
    for name in names.iter().take(MOST_DESCRIBED) {
        if let Value::Bulk(name) = name {
            held.locks.extend(describe(name, &node.call(&[b"LOCK.INFO", &name[..]]).await?));
        }
    }
    held.locks.sort_by(|a, b| (b.waiters, &a.name).cmp(&(a.waiters, &b.name)));
    Ok(held)
}

/// `None` if it has been released since it was listed.
fn describe(name: &[u8], info: &Value) -> Option<Lock> {
    let holders = items(field(info, "holders")?);
    let first = holders.first()?;
    let (Value::Bulk(owner), &Value::Integer(ms)) = (field(first, "owner")?, field(first, "ttl")?)
    else {
        return None;
    };
    Some(Lock {
        name: name.into(),
        owner: owner.clone(),
        holders: holders.len(),
        waiters: items(field(info, "waiters")?).len(),
        lease_left: Duration::from_millis(ms.try_into().ok()?),
    })
}

//! The words of `MIGRATE`.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use mortise_resp::{Args, parse_integer};

use super::{Destination, Exchange};
use crate::Error;
use crate::args::{integer, keyword};

const KEY: usize = 3;
const FIRST_OPTION: usize = 6;
const DEFAULT_TIMEOUT_MS: u64 = 1000;
/// Keeps deadlines from overflowing.
const MAX_TIMEOUT_MS: u64 = 1 << 40;

pub struct Order {
    /// Its greeting ends by asking for the other side's node id.
    pub destination: Destination,
    pub keys: BTreeSet<Vec<u8>>,
    pub copies: bool,
    pub replaces: bool,
}

impl Order {
    /// A client that `uses_tls` is told of TLS ports, and expects its password to stay private.
    pub fn parse(args: Args, uses_tls: bool) -> Result<Self, Error> {
        let (mut copies, mut replaces, mut credentials) = (false, false, Vec::new());
        let mut words = args.from(FIRST_OPTION);
        while let Some(option) = words.next() {
            let mut value = || words.next().ok_or(Error::SYNTAX);
            match &*keyword(option) {
                b"COPY" => copies = true,
                b"REPLACE" => replaces = true,
                b"AUTH" => credentials = vec![&b"AUTH"[..], value()?],
                b"AUTH2" => credentials = vec![b"AUTH", value()?, value()?],
                b"KEYS" if args[KEY].is_empty() => break,
                b"KEYS" => {
                    return Err(Error::fixed(
                        "ERR When using MIGRATE KEYS option, the key argument must be set to the empty string",
                    ));
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        let timeout_ms = u64::try_from(integer(&args[5])?).ok().filter(|&ms| ms > 0);
        integer(&args[4])?;
        let mut greeting = Exchange::default();
        if !credentials.is_empty() {
            greeting.push(&credentials);
        }
        greeting.push(&[b"SELECT", &args[4]]);
        greeting.push(&["CLUSTER", "MYID"]);
        let destination = Destination {
            host: String::from_utf8_lossy(&args[1]).into(),
            // As in Redis, a bad port is only a failure to connect.
            port: parse_integer(&args[2]).and_then(|port| port.try_into().ok()).unwrap_or(0),
            uses_tls,
            timeout: Duration::from_millis(
                timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS).min(MAX_TIMEOUT_MS),
            ),
            greeting,
        };
        let keys = key_positions(args).map(|at| args[at].to_vec()).collect();
        Ok(Self { destination, keys, copies, replaces })
    }
}

pub fn key_positions(args: Args<'_>) -> Range<usize> {
    let mut at = FIRST_OPTION;
    while let Some(option) = args.get(at) {
        at += match &*keyword(option) {
            b"KEYS" if args[KEY].is_empty() => return at + 1..args.len(),
            b"KEYS" => return 0..0,
            b"AUTH" => 2,
            b"AUTH2" => 3,
            _ => 1,
        };
    }
    KEY..KEY + 1
}

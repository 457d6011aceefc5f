//! Random writes of every type, in every form that a master propagates differently.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use mortise_resp::encode_command;
use mortise_slot_map::key_slot;

use crate::support::*;

const TAGS: usize = 6;

/// `@` is a hash tag, `%` another one, and `#` a small number. `;` joins the commands of a
/// transaction. A server refuses those that it lacks, and a cluster those that span slots.
const COMMANDS: &str = "SET @s v#
    SET @s v# GET EX 9000
    SET @s w# IFEQ v#
    SET @brief# # PX 30
    APPEND @log #,
    INCR @n
    INCRBYFLOAT @f 0.5
    INCREX @n2 BYINT 2 EX 9000
    SETRANGE @r # x
    SETBIT @bits # 1
    BITFIELD @bits INCRBY u8 # 3
    BITOP XOR @xor @bits @r
    GETEX @s EX 8000
    GETDEL @m#
    MSET @m# a %m# b
    MSETEX 2 @m# a @k# b EX 9000
    UNLINK @m# %m#
    RENAME @m# %m#
    COPY @list @copy REPLACE
    EXPIRE @list 9000 GT
    EXPIRE @set 9000
    PERSIST @set
    RPUSH @list a# b# c#
    LPOP @list
    LMOVE @list %list LEFT RIGHT
    LMOVE @list @other RIGHT LEFT
    LINSERT @list BEFORE a# i#
    LTRIM @other 0 20
    SORT @list ALPHA STORE @sorted
    SADD @set # m#
    SPOP @set
    SMOVE @set %set #
    SUNIONSTORE @union @set %set
    HSET @hash f# #
    HINCRBY @hash f# 1
    HINCRBYFLOAT @hash f# 0.5
    HEXPIRE @hash 9000 FIELDS 2 f# f#
    HSETEX @hash EX 8000 FIELDS 1 f# 1
    HSETEX @hash KEEPTTL FIELDS 1 f# 2
    HGETEX @hash PERSIST FIELDS 1 f#
    HGETDEL @hash FIELDS 1 f#
    ZADD @zset # m#
    ZINCRBY @zset 0.5 m#
    ZMPOP 1 @zset MIN
    ZUNIONSTORE @zunion 2 @zset %zset
    GEOADD @geo # # p#
    PFADD @hll # e#
    PFMERGE @merged @hll
    XADD @stream MAXLEN ~ 50 LIMIT 100 * f #
    XADD @stream KEEPREF * f #
    XADD @numbered #-* f v
    XGROUP CREATE @stream g# 0 MKSTREAM
    XREADGROUP GROUP g# c# COUNT 2 STREAMS @stream >
    XREADGROUP GROUP g# c# STREAMS @stream 0
    XAUTOCLAIM @stream g# c# 0 0 COUNT 2
    XGROUP CREATE @numbered g 0 MKSTREAM
    XREADGROUP GROUP g c COUNT 1 STREAMS @numbered >
    XACK @numbered g #-#
    XDEL @numbered #-#
    XDELEX @numbered IDS 1 #-#
    XACKDEL @numbered g IDS 1 #-#
    XACKDEL @numbered g ACKED IDS 1 #-#
    MULTI;INCR @n;RPUSH %list t#;EXEC
    EVAL redis.call('incr',KEYS[1])redis.call('rpush',KEYS[2],'e') 2 @n @list
    PUBLISH news #";

pub struct Workload {
    stops: Arc<AtomicBool>,
    accepted: Arc<AtomicUsize>,
    thread: Option<JoinHandle<()>>,
}

impl Workload {
    pub fn start(node: &Node) -> Self {
        let (stops, accepted) = (Arc::<AtomicBool>::default(), Arc::<AtomicUsize>::default());
        let (is_over, count, address) = (stops.clone(), accepted.clone(), node.address());
        let thread = thread::spawn(move || {
            let (mut rng, mut clients) = (fastrand::Rng::with_seed(9), BTreeMap::new());
            let commands: Vec<_> = COMMANDS.lines().map(str::trim).collect();
            // Valkey 9.1 runs MSETEX at any node, so no round may go to the wrong one.
            let mut first = Connection::open(address).unwrap();
            let mut owners: [_; TAGS] = std::array::from_fn(|tag| {
                redirection(&first.run(&format!("EXISTS {{{tag}}}")), tag).unwrap_or(address)
            });
            while !is_over.load(Relaxed) {
                let tag = rng.usize(..TAGS);
                let connect = |address: &SocketAddr| Connection::open(*address).unwrap();
                let client = clients.entry(owners[tag]).or_insert_with_key(connect);
                let lines = (0..25).map(|_| fill_in(rng.choice(&commands).unwrap(), tag, &mut rng));
                let (lines, mut bytes) = (lines.collect::<Vec<_>>().join(";"), Vec::new());
                for command in lines.split(';') {
                    encode_command(&mut bytes, &command.split(' ').collect::<Vec<_>>());
                }
                client.send_bytes(&bytes);
                for reply in lines.split(';').map(|_| client.reply()) {
                    count.fetch_add(usize::from(!matches!(reply, Value::Error(_))), Relaxed);
                    owners[tag] = redirection(&reply, tag).unwrap_or(owners[tag]);
                }
                thread::sleep(Duration::from_millis(40));
            }
        });
        Self { stops, accepted, thread: Some(thread) }
    }

    #[track_caller]
    pub fn go_on_for(&self, commands: usize) {
        let goal = self.accepted.load(Relaxed) + commands;
        wait_until("the workload goes on", || self.accepted.load(Relaxed) >= goal);
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        self.stops.store(true, Relaxed);
        let outcome = self.thread.take().unwrap().join();
        assert!(outcome.is_ok() || thread::panicking());
    }
}

fn fill_in(template: &str, tag: usize, rng: &mut fastrand::Rng) -> String {
    let other = if rng.bool() { tag } else { rng.usize(..TAGS) };
    let part = |symbol| match symbol {
        '@' => format!("{{{tag}}}"),
        '%' => format!("{{{other}}}"),
        '#' => rng.u8(..4).to_string(),
        symbol => symbol.into(),
    };
    template.chars().map(part).collect()
}

fn redirection(reply: &Value, tag: usize) -> Option<SocketAddr> {
    let Value::Error(message) = reply else { return None };
    message.strip_prefix(&format!("MOVED {} ", key_slot(tag.to_string().as_bytes())))?.parse().ok()
}

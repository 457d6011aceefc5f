//! An RDB file, or else a `RESTORE` payload, without its checksum. What loads is then used.

use std::cell::RefCell;

use crc_fast::{CrcAlgorithm, checksum};
use mortise_commands::testing::TestClient;
use mortise_persistence::rdb::{self, Batch, Header, KeyCounts, Reader, Writer};
use mortise_resp::{Value, encode_command};
use mortise_store::Entry;

use crate::{Target, commands, mutation};

pub const TARGET: Target =
    Target { name: "rdb", run, seeds, mutation: mutation::binary, allowed_megabytes: 16 };

const LIBRARY: &[u8] = b"#!lua name=l\nredis.register_function('f', function() return 1 end)";

/// Reads and changes, by the name that `TYPE` gives. Those under the empty name are for the rest.
const USES: [(&str, &str); 7] = [
    ("string", "STRLEN k\nPFCOUNT k\nPFADD k a\nPFMERGE k k\nINCR k\nCACHE.GET k 9\nAPPEND k a"),
    ("list", "LRANGE k 0 -1\nLINSERT k BEFORE 1 a\nLSET k -1 b\nLREM k 0 2\nRPOP k 2\nLPUSH k a"),
    ("set", "SSCAN k 0\nSRANDMEMBER k -3\nSADD k 70000\nSPOP k\nSADD k a\nSINTER k k"),
    (
        "hash",
        "HGETALL k\nHRANDFIELD k -3\nHPTTL k FIELDS 1 a\nHINCRBY k a 1\nHPEXPIRE k 1 FIELDS 1 b\nHDEL k c",
    ),
    (
        "zset",
        "ZRANGE k 0 -1\nZCOUNT k 0 9\nZRANK k a\nZINCRBY k 1 a\nZPOPMAX k\nGEOPOS k b\nZREMRANGEBYLEX k [a +",
    ),
    (
        "stream",
        "XINFO STREAM k FULL\nXINFO GROUPS k\nXINFO CONSUMERS k g\nXREVRANGE k + -\nXPENDING k g\n\
         XPENDING k g - + 9\nXREADGROUP GROUP g c STREAMS k 0\nXREADGROUP GROUP g d STREAMS k >\n\
         XAUTOCLAIM k g e 0 0\nXACK k g 1-1\nXADD k * a b\nXDEL k 2-1\nXGROUP DELCONSUMER k g c\n\
         XTRIM k MAXLEN ~ 3\nXTRIM k MAXLEN 1\nXINFO STREAM k FULL",
    ),
    ("", "BF.INFO k\nBF.MADD k a b c d e\nBF.EXISTS k a\nBF.CARD k\nCACHE.GET k 9"),
];

thread_local!(static CLIENT: RefCell<TestClient> = commands::client().into());

fn run(input: &[u8]) {
    let sealed = [input, &checksum(CrcAlgorithm::Crc64Redis, input).to_le_bytes()].concat();
    let Ok(mut reader) = Reader::new(&sealed[..], "input") else {
        rdb::restore_libraries(&sealed).into_iter().flatten().take_while(Result::is_ok).count();
        return restore_and_use(&sealed);
    };
    let mut batch = Batch::default();
    while reader.read_batch(&mut batch).unwrap_or(false) {
        while let Ok(Some(entry)) = batch.next_entry() {
            restore_and_use(&rdb::dump(&entry));
        }
    }
}

fn call(client: &mut TestClient, words: &[&[u8]]) -> Vec<u8> {
    let mut request = Vec::new();
    encode_command(&mut request, words);
    client.send_bytes(&request)
}

fn dump(client: &mut TestClient) -> Option<Vec<u8>> {
    match Value::decode(&call(client, &[b"DUMP", b"k"])) {
        Ok(Some((Value::Bulk(payload), _))) => Some(payload),
        _ => None,
    }
}

fn restore_and_use(payload: &[u8]) {
    CLIENT.with_borrow_mut(|client| {
        if call(client, &[b"RESTORE", b"k", b"0", payload]) != b"+OK\r\n" {
            return;
        }
        let kind = client.send("TYPE k");
        let (_, uses) = USES.iter().find(|(name, _)| kind[1..].starts_with(name)).unwrap();
        client.send(uses);
        client.send("MEMORY USAGE k");
        // Or the node could not load its own snapshot.
        if let Some(payload) = dump(client) {
            rdb::restore(b"k", None, &payload, usize::MAX).unwrap();
        }
        if client.out.overflowed() || client.is_blocked() || kind == "+none" {
            *client = commands::client();
        }
        client.send("DEL k");
        client.journal.bytes.lock().clear();
    });
}

fn payloads() -> Vec<Vec<u8>> {
    let (long, numbers) = ("x".repeat(70), (0..130).map(|n| format!("{n} ")).collect::<String>());
    let stream: String = (1..7).map(|id| format!("XADD k {id}-1 a {id}\n")).collect();
    let histories = [
        "SET k 70000".into(),
        "PFADD k a b c".into(),
        "RPUSH k 1 2 a 300 70000 5000000000".into(),
        format!("RPUSH k {numbers} {long}"),
        "SADD k 1 2 70000".into(),
        format!("SADD k a 1 {long}"),
        "SADD k a 1".into(),
        "HSET k a 1 b 2 c x".into(),
        format!("HSET k a 1 b {long}"),
        "HSET k a 1 b 2\nHEXPIRE k 99 FIELDS 1 a".into(),
        "ZADD k 1 a 2.5 b inf c".into(),
        format!("ZADD k 1 a 2.5 {long}"),
        format!("{stream}XDEL k 3-1\nXGROUP CREATE k g 0\nXREADGROUP GROUP g c COUNT 3 STREAMS k >"),
        "XGROUP CREATE k g $ MKSTREAM".into(),
        "BF.RESERVE k 0.1 2\nBF.MADD k a b c d".into(),
        "EVAL \"redis.call('CACHE.FILL','k',redis.call('CACHE.GET','k',9)[2],9,'VALUE',1,'STALE',9)\" 1 k".into(),
    ];
    let dumped = |history: &String| {
        let mut client = commands::client();
        client.send(history);
        dump(&mut client).unwrap_or_else(|| panic!("{history} makes no value"))
    };
    histories.iter().map(dumped).collect()
}

/// Forms that only other servers write, each a type and a string.
fn foreign_forms() -> Vec<Vec<u8>> {
    let mut listpack = rdb::listpack::Writer::default();
    ["a", "1", "0", "b", "2.5", "9000000"].iter().for_each(|word| listpack.push(word.as_bytes()));
    let listpack = listpack.finish();
    let ziplist = b"\x10\0\0\0\x0d\0\0\0\x02\0\0\x01a\x03\xf2\xff";
    let compressed = lzf::compress(&[b'a'; 60]).unwrap();
    let string = |head: &[u8], bytes: &[u8]| [head, &[bytes.len() as u8], bytes].concat();
    let mut forms = vec![
        [&[0, 0xc3, compressed.len() as u8, 60], &compressed[..]].concat(),
        string(b"\x03\x01\x01a", b"1.5"),
        string(&[9], b"\x01\x01a\x01\0b\xff"),
        string(&[11], b"\x02\0\0\0\x02\0\0\0\x01\0\x02\0"),
        string(&[14, 1], ziplist),
        string(&[25, 9, 9, 9, 0, 0, 0, 0, 0], &listpack),
    ];
    forms.extend([10, 12, 13].map(|code| string(&[code], ziplist)));
    forms.extend([16, 20].map(|code| string(&[code], &listpack)));
    forms.into_iter().map(|form| [&form[..], &[12, 0], &[0; 8]].concat()).collect()
}

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = vec![rdb::dump_libraries([LIBRARY].into_iter())];
    let header = Header {
        libraries: vec![LIBRARY.into()],
        key_counts: Some(KeyCounts { total: 1, expiring: 1 }),
        has_field_expiries: true,
        ..Header::default().with("name", 7)
    };
    let file = |entry: Entry| {
        let (mut writer, mut body) = (Writer::new(Vec::new(), &header).unwrap(), Vec::new());
        rdb::encode_entry(&mut body, &entry);
        writer.write(&body).unwrap();
        writer.finish().unwrap()
    };
    for payload in payloads() {
        seeds.extend([file(rdb::restore(b"k", Some(9), &payload, usize::MAX).unwrap()), payload]);
    }
    seeds.push(file(Entry::absence(b"k", 9)));
    seeds.extend(foreign_forms());
    seeds.iter_mut().for_each(|seed| seed.truncate(seed.len() - 8));
    seeds
}

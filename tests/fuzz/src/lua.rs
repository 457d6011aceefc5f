//! A byte that picks a script, then its arguments between bytes 0xff.

use std::cell::RefCell;

use mortise_resp::{Args, OwnedRequest, Replies};
use mortise_scripting::{Evaluator, Host, Invocation, Scripts, Stop};

use crate::{Target, mutation};

pub const TARGET: Target = Target { name: "lua", run, seeds, mutation, allowed_megabytes: 32 };

const MEMORY_BYTES: usize = 4 << 20;
const TICKS: usize = 10;

/// Each with a sample of its arguments.
const SCRIPTS: [(&str, &[u8]); 12] = [
    (
        "local v = cjson.decode(ARGV[1]) return {cjson.encode(v), cmsgpack.pack(v), v}",
        br#"{"a":[1,-2.5e3,null,true,"\u00e9\ud83d\ude00\n"],"ok":{"map":{"double":1}}}"#,
    ),
    (
        "local v = {cmsgpack.unpack(ARGV[1])} return {cmsgpack.pack(v), v, cjson.encode(v)}",
        b"\x82\xa1a\x93\x01\xcb\x40\0\0\0\0\0\0\0\xc0\x05\xdc\0\x01\xd1\x01\x02",
    ),
    ("return {cmsgpack.unpack_limit(ARGV[1], ARGV[2], ARGV[3])}", b"\x01\x91\x02\x03\xff2\xff1"),
    ("return {struct.size(ARGV[1]), struct.pack(unpack(ARGV))}", b">!4bi3xdc2\xff1\xff2\xff3\xffab"),
    ("return struct.pack(unpack(ARGV))", b"<sc0I8f\xffa\xffb\xff3\xff4"),
    ("return {struct.unpack(unpack(ARGV))}", b"<Bc0si2\xff\x02abc\0\x01\x02\xff1"),
    ("return {bit[ARGV[1]](unpack(ARGV, 2))}", b"tohex\xff255\xff-4\xfflshift ror arshift bswap bxor"),
    (
        "return {{string.find(unpack(ARGV))}, {string.match(unpack(ARGV))}}",
        b"a (b) 12\xff^(%a+)%s-%b()().?%f[%d][^%s-z]*%1?$\xff1",
    ),
    (
        "for _ in string.gmatch(ARGV[1], ARGV[2]) do end return {string.gsub(unpack(ARGV))}",
        b"a=1, b=2\xff(%w+)=(%w*)\xff%2%%%0\xff5",
    ),
    ("return {string[ARGV[1]](unpack(ARGV, 2))}", b"format\xff%5.2f%q%x\xff1\xffa\xff2\xffrep sub byte"),
    (
        "return {cjson[ARGV[1]](tonumber(ARGV[2]) or ARGV[2]), cjson.encode({[tonumber(ARGV[3])] = 0.1})}",
        b"encode_number_precision\xff3\xff9\xffencode_max_depth encode_sparse_array",
    ),
    (
        "return assert(loadstring(ARGV[1]))()",
        b"local t = { 3 , 1 } table.sort(t) table.insert(t, 1 , math.random( 1 , 5 )) \
          return { table.concat(t, 'a', 1 , 2 ), select( 1 , unpack(t, 1 , 2 )), redis.pcall( 1 ) }",
    ),
];

struct Echo {
    ticks_left: usize,
}

impl Host for Echo {
    fn call(&mut self, command: Args<'_>, out: &mut Replies) -> Result<(), Stop> {
        out.encoded(command.encoded());
        Ok(())
    }

    fn permits(&mut self, _: Args<'_>) -> Option<bool> {
        Some(true)
    }

    fn tick(&mut self) -> Result<(), Stop> {
        self.ticks_left = self.ticks_left.checked_sub(1).ok_or(Stop("ERR killed"))?;
        Ok(())
    }
}

thread_local!(static LUA: RefCell<(Scripts, Evaluator)> = RefCell::default());

fn run(input: &[u8]) {
    let Some((&choice, words)) = input.split_first() else { return };
    let (body, _) = SCRIPTS[usize::from(choice) % SCRIPTS.len()];
    let (words, mut request) = (words.split(|&byte| byte == 0xff), OwnedRequest::default());
    request.start(words.clone().count());
    // Or no argument could hold that byte.
    let restore = |&byte: &u8| if byte == 0xfe { 0xff } else { byte };
    words.for_each(|word| request.push(&word.iter().map(restore).collect::<Vec<_>>()));
    let invocation = Invocation { request: request.args(), first_key: 0, keys: 0 };
    LUA.with_borrow_mut(|(scripts, evaluator)| {
        let script = evaluator.by_body(scripts, body.as_bytes(), MEMORY_BYTES).unwrap();
        let (mut host, mut out) = (Echo { ticks_left: TICKS }, Replies::default());
        let outcome = evaluator.run(&script, invocation, &mut host, MEMORY_BYTES, &mut out);
        assert_eq!(outcome.is_err(), out.is_empty());
    });
}

fn mutation(input: &mut Vec<u8>, rng: &mut fastrand::Rng) {
    if rng.u8(..4) == 0 { mutation::binary(input, rng) } else { mutation::text(input, rng) }
}

fn seeds() -> Vec<Vec<u8>> {
    (0..).zip(SCRIPTS).map(|(choice, (_, sample))| [&[choice], sample].concat()).collect()
}

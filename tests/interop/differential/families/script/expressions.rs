//! Random calls of the Lua libraries that Mortise has its own code for, as source text.

use fastrand::Rng;

/// Each `$x` stands for a random expression of the kind that [`expression`] gives that letter.
const CALLS: &[&str] = &[
    "string.find($s, $p)",
    "string.find($s, $p, $i, $v)",
    "string.match($s, $p)",
    "string.match($s, $p, $i)",
    "string.gsub($s, $p, $r)",
    "string.gsub($s, $p, $r, $i)",
    "(function(all) for a, b in string.gmatch($s, $p) do all[#all + 1] = {a, b} end return all end){}",
    "string.rep($s, $i)",
    "unpack({$v, $v, $v}, $i, $i)",
    "(function(t) table.sort(t) return t end){$s, $s, $s, $v}",
    "(function(t) table.insert(t, $i, 1) return table.remove(t, $i), t end){$v, $v}",
    "xpcall(function() error($v) end, type)",
    "(function() math.randomseed($i) return math.random(), math.random(9), math.random($i, $i) end)()",
    "cjson.encode($v)",
    "cjson.encode($n)",
    "cjson.decode(cjson.encode($v))",
    "cjson.decode($j)",
    "cjson.decode('[' .. $j .. ']')",
    "cmsgpack.pack($v, $n)",
    "cmsgpack.unpack(cmsgpack.pack($v, $n))",
    "cmsgpack.unpack($m)",
    "cmsgpack.unpack_limit($m, $i, $i)",
    "struct.pack($f, $w, $w, $w, $w)",
    "struct.pack($f, $s, $w, $s, $w)",
    "struct.unpack($f, $m .. $m)",
    "struct.unpack($f, $m .. 'abcd', $i % 5)",
    "struct.size($f)",
    "bit.tobit($n), bit.bnot($n), bit.bswap($n), bit.tohex($n), bit.tohex($n, $i)",
    "bit.band($n, $n), bit.bor($n, $n, $v), bit.bxor($n, $n)",
    "bit.lshift($n, $n), bit.rshift($n, $i), bit.arshift($n, $i), bit.rol($n, $i), bit.ror($n, $n)",
    "redis.sha1hex($s), redis.error_reply((($s):gsub('%c', ''))), redis.status_reply($s)",
    "redis.call('ECHO', $w % 1e9 / 8)",
];

const PATTERN_PARTS: &str = "a b . a* b+ .- a? .* %a+ %d %s* %W %. [ab] [^a] [a-c]+ [%d(] []] [a-] \
    ( ) () (a) (.) (%w+) %1 %2 %b() %f[%w] ^ $ % [ - %z";
const JSON_PARTS: &str = r#"[ ] { } , , : "a" "a": {"k": 1 -0 1.5 1e3 1e 1. - + 01 0x1F, inf NaN true
    null fals " "\u00e9\n" "\ud83d\ude00" "\ud83d" "\u12" "\x" [] {} [1,2] 12345678901234567890"#;
const FORMAT_PARTS: &str = "b B h H l L T i I i3 I7 i33 f d x c c2 c0 s < > ! !2 !3 ?";

pub fn call(rng: &mut Rng) -> String {
    let template = rng.choice(CALLS).unwrap();
    expand(template, rng)
}

fn expand(template: &str, rng: &mut Rng) -> String {
    let mut parts = template.split('$');
    let start = parts.next().unwrap().to_owned();
    parts.fold(start, |text, part| text + &expression(&part[..1], rng) + &part[1..])
}

fn expression(kind: &str, rng: &mut Rng) -> String {
    let one_of = |templates: &[&str], rng: &mut Rng| expand(rng.choice(templates).unwrap(), rng);
    match kind {
        "s" => bytes_of(b"aaabbc1 ()./\"\n\x01\x7f\xe9\0", 9, rng),
        "m" => bytes_of(
            b"\x00\x01\x02\x81\x91\x92\xa1\xc0\xc1\xc3\xca\xcb\xcc\xcd\xcf\xd1\xd3\xd9\xdc\xffa",
            12,
            rng,
        ),
        "p" => parts_of(PATTERN_PARTS, 4, rng),
        "j" => parts_of(JSON_PARTS, 4, rng),
        "f" => parts_of(FORMAT_PARTS, 4, rng),
        "r" => one_of(
            &[
                "'<%0>'",
                "'%1%%'",
                "'%2'",
                "'%'",
                "7",
                "{a=1, b=false, c={}}",
                "string.upper",
                "type",
            ],
            rng,
        ),
        "i" => rng.i8(-3..7).to_string(),
        "w" => (rng.i64(..) >> rng.u8(12..64)).to_string(),
        "n" => one_of(
            &[
                "$i",
                "$w",
                "$w",
                "$w / 1000",
                "2^(8 * $i) + $i",
                "-2^(8 * $i - 1)",
                "$w * 10^(5 * $i)",
                "1/0",
            ],
            rng,
        ),
        _ => one_of(
            &[
                "$s",
                "$s",
                "$n",
                "$n",
                "$i",
                "true",
                "false",
                "nil",
                "{}",
                "{$v, $v}",
                "{k=$v}",
                "{[$i * 3]=$v}",
                "{$v, a=1, b=2}",
            ],
            rng,
        ),
    }
}

fn bytes_of(alphabet: &[u8], most: usize, rng: &mut Rng) -> String {
    literal((0..rng.usize(..=most)).map(|_| *rng.choice(alphabet).unwrap()))
}

fn parts_of(parts: &str, most: usize, rng: &mut Rng) -> String {
    let parts: Vec<_> = parts.split_whitespace().collect();
    literal((0..rng.usize(1..=most)).flat_map(|_| rng.choice(&parts).unwrap().bytes()))
}

fn literal(bytes: impl Iterator<Item = u8>) -> String {
    let escape = |byte: u8| match byte {
        b' '..=b'~' if !b"'\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03}"),
    };
    format!("'{}'", String::from_iter(bytes.map(escape)))
}

"""What bench-sweep.py runs. Each group varies one thing; tests/load explains the placeholders."""

from dataclasses import dataclass, replace

from bench_contest import Setup

GET, SET = "GET key:{key}", "SET key:{key} {value}"
BOTH = f"{GET} ; {SET}"
UNLOCK = "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end"
COUNT = (
    "local n = redis.call('incr', KEYS[1])"
    " if n == 1 then redis.call('expire', KEYS[1], 60) end return n"
)
NO_LOG = Setup()
# Alone, Mortise by default answers a write only once it is fsynced.
FSYNCED = Setup("--appendonly yes", peer_flags="--appendfsync always")
# Mortise waits for the replica, and the peers do not.
REPLICATED = Setup("--appendonly yes", replicas_each=1)


@dataclass(frozen=True)
class Data:
    keys: int = 1_000_000
    value_bytes: int = 32
    fill: str = SET
    setup: Setup = NO_LOG


@dataclass(frozen=True)
class Load:
    name: str
    commands: str = BOTH
    data: Data = Data()
    pipeline: int = 32
    connections: int = 32
    # How many of the data's keys it asks for, if not all.
    keys: int | None = None
    choice: str = "uniform"
    resp3: bool = False


def with_values(name: str, size: int) -> list[Load]:
    data = Data(min(1_000_000, (256 << 20) // size), size)
    shape = Load(name, data=data, pipeline=32 if size < 1 << 16 else 8, connections=8)
    return [replace(shape, name=f"{it[:3]} of {name}", commands=it) for it in (GET, SET)]


def filled_by(fill: str, keys: int, value_bytes: int = 32) -> Data:
    return Data(keys, value_bytes, fill)


HSET, LPUSH, ZADD = "HSET h:{key} f{digit} {value}", "LPUSH l:{key} {value}", "ZADD z {key} m{key}"
TAGGED = "SET {{key}}a {value} ; SET {{key}}b {value} ; SET {{key}}c {value}"
SIZES = {
    "8 B": 8,
    "256 B": 256,
    "4 KB": 1 << 12,
    "64 KB": 1 << 16,
    "300 kB": 300_000,
    "1 MB": 1 << 20,
}

GROUPS = {
    "headline": [
        Load("GET", GET, pipeline=64),
        Load("SET", SET, pipeline=64),
        Load("GET and SET EX", f"{BOTH} EX 900", pipeline=16),
        Load("GET and SET, no pipeline", pipeline=1),
        Load("GET and SET of 4 KB", data=Data(20_000, 4096), pipeline=8),
        Load("HSET and HGET", f"{HSET} ; HGET h:{{key}} f{{digit}}", filled_by(HSET, 20_000, 16)),
        Load("LPUSH and RPOP", f"{LPUSH} ; RPOP l:{{key}}", filled_by(LPUSH, 1000)),
        Load("ZADD and ZRANK", f"{ZADD} ; ZRANK z m{{key}}", filled_by(ZADD, 500_000)),
        Load(
            "SET NX PX and an unlock script",
            f'SET l:{{key}} {{value}} NX PX 9000 ; EVAL "{UNLOCK}" 1 l:{{key}} {{value}}',
            Data(100_000),
            pipeline=16,
        ),
        Load("SET with a replica and the log", SET, Data(setup=REPLICATED)),
    ],
    "values": [load for name, size in SIZES.items() for load in with_values(name, size)],
    "keys": [Load(f"{keys:,}", data=Data(keys)) for keys in (1000, 100_000, 2_000_000, 20_000_000)],
    "skew": [
        Load("uniform"),
        Load("Zipf", choice="zipf"),
        Load("one hot key", keys=1),
        Load(
            "one hot slot",
            BOTH.replace("key:", "{t}:"),
            filled_by(SET.replace("key:", "{t}:"), 1_000_000),
        ),
    ],
    "connections": [
        Load(f"{count:,}, pipeline {pipeline}", connections=count, pipeline=pipeline)
        for pipeline in (1, 32)
        for count in (1, 4, 500, 5000)
    ],
    "pipelines": [Load(f"{depth}", pipeline=depth) for depth in (2, 4, 8, 16, 64, 256)],
    "protocol": [
        Load("RESP3", resp3=True),
        Load("TLS", data=Data(setup=Setup(has_tls=True))),
        Load("TLS, no pipeline", data=Data(setup=Setup(has_tls=True)), pipeline=1),
        Load("TLS, 4 KB", data=Data(20_000, 4096, setup=Setup(has_tls=True)), pipeline=8),
    ],
    "strings": [
        Load("INCR", "INCR n:{key}", filled_by("INCR n:{key}", 1_000_000)),
        Load("SET and DEL", "SET new:{key} {value} ; DEL new:{key}"),
        Load("EXPIRE, TTL and PERSIST", "EXPIRE key:{key} 900 ; TTL key:{key} ; PERSIST key:{key}"),
        Load("EXISTS and TYPE", "EXISTS key:{key} ; TYPE key:{key}"),
        Load("SETRANGE and GETRANGE", "SETRANGE key:{key} 4 abc ; GETRANGE key:{key} 2 9"),
        Load("APPEND and SET", f"APPEND key:{{key}} abc ; {SET}"),
        Load("SET PX 50", "SET new:{key} {value} PX 50"),
        Load("SCAN", "SCAN 0 COUNT 100"),
        Load("MGET of 3", "MGET {{key}}a {{key}}b {{key}}c", filled_by(TAGGED, 300_000)),
        Load("MSET of 2", "MSET {{key}}a {value} {{key}}b {value}", filled_by(TAGGED, 300_000)),
        Load(
            "RENAME",
            "SET {{key}}d {value} ; RENAME {{key}}d {{key}}c",
            filled_by(TAGGED, 300_000),
        ),
    ],
    "atomic": [
        Load("MULTI", f"MULTI ; {BOTH} ; EXEC"),
        Load("WATCH and MULTI", f"WATCH key:{{key}} ; {GET} ; MULTI ; {SET} ; EXEC", pipeline=30),
        Load("a counting script", f'EVAL "{COUNT}" 1 n:{{key}}', keys=100_000),
        Load("LPUSH and BRPOP", f"{LPUSH} ; BRPOP l:{{key}} 0", keys=1000),
    ],
    "durability": [
        Load("fsynced", data=Data(setup=FSYNCED)),
        Load("fsynced, no pipeline", data=Data(setup=FSYNCED), pipeline=1),
        Load("replicated", data=Data(setup=REPLICATED)),
        Load("replicated, no pipeline", data=Data(setup=REPLICATED), pipeline=1),
        Load("fsynced, 4 KB", data=Data(20_000, 4096, setup=FSYNCED), pipeline=8),
        Load("replicated, 4 KB", data=Data(20_000, 4096, setup=REPLICATED), pipeline=8),
    ],
}

"""What bench-types.py stores and runs. `;` separates commands, and these stand for words:

{key} {other}  two of the keys       {index} {next}  a position in a value, and nine further on
{member}       the element there     {new}           an element that no value has
{size}         elements in a value   {id}            a stream id above all before it
{place}        where {member} lies   {number}        any number

A case leaves a value about as large as it found it, unless it is listed as growing.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    # A command, and what it takes for each element.
    fill: tuple[str, str]
    cases: list[str]
    # These take time in proportion to the value, and are left out above 1,000 elements.
    whole: list[str]
    after_fill: str = ""
    # These grow their values, so each server runs them equally often rather than equally long.
    growing: tuple[str, ...] = ()


FAMILIES = {
    "list": Family(
        ("RPUSH {key}", "{member}"),
        [
            "LINDEX {key} {index}",
            "LRANGE {key} 0 9",
            "LRANGE {key} {index} {next}",
            "LSET {key} {index} {member}",
            "LPUSH {key} {new}; LPOP {key}",
            "LMOVE {key} {key} LEFT RIGHT",
            "RPUSH {key} {member}; LPOP {key}",
            "LPUSH {key} {member}; LTRIM {key} 0 {size}",
        ],
        [
            "LRANGE {key} 0 -1",
            "LPOS {key} {new}",
            "LINSERT {key} BEFORE {member} {new}; LREM {key} 1 {new}",
            "SORT {key} ALPHA LIMIT 0 10",
        ],
    ),
    "hash": Family(
        ("HSET {key}", "{member} {member}"),
        [
            "HGET {key} {member}",
            "HMGET {key} {member} {new} {member}",
            "HSET {key} {member} {new}",
            "HSET {key} {new} {member}; HDEL {key} {new}",
            "HINCRBY {key} counter 1",
            "HINCRBYFLOAT {key} counter 1.5",
            "HRANDFIELD {key}",
            "HRANDFIELD {key} 5 WITHVALUES",
            "HSCAN {key} 0",
        ],
        ["HGETALL {key}"],
    ),
    "integer-hash": Family(
        ("HSET {key}", "100{index} 17000000{index}"),
        ["HGET {key} 100{index}", "HSET {key} 100{index} {number}", "HINCRBY {key} 100{index} 1"],
        ["HGETALL {key}"],
    ),
    "expiring-hash": Family(
        ("", "HSET {key} {member} {member}; HEXPIRE {key} 9000 FIELDS 1 {member};"),
        [
            "HGET {key} {member}",
            "HTTL {key} FIELDS 1 {member}",
            "HEXPIRE {key} 9000 FIELDS 1 {member}",
            "HPERSIST {key} FIELDS 1 {member}; HEXPIRE {key} 9000 FIELDS 1 {member}",
        ],
        ["HGETALL {key}"],
    ),
    "set": Family(
        ("SADD {key}", "{member}"),
        [
            "SISMEMBER {key} {member}",
            "SADD {key} {new}; SREM {key} {new}",
            "SRANDMEMBER {key}",
            "SRANDMEMBER {key} 5",
            "SSCAN {key} 0",
        ],
        [
            "SMEMBERS {key}",
            "SINTER {key} {other}",
            "SUNION {key} {other}",
            "SINTERSTORE {{t}}to {key} {other}",
            "SUNIONSTORE {{t}}to {key} {other}",
        ],
    ),
    "integer-set": Family(
        ("SADD {key}", "{index}"),
        [
            "SISMEMBER {key} {index}",
            "SREM {key} {index}; SADD {key} {index}",
            "SADD {key} {number}; SPOP {key}",
        ],
        ["SMEMBERS {key}", "SINTERCARD 2 {key} {other}", "SDIFF {key} {other}"],
    ),
    "sorted-set": Family(
        ("ZADD {key}", "{index} {member}"),
        [
            "ZSCORE {key} {member}",
            "ZRANK {key} {member}",
            "ZCOUNT {key} {index} +inf",
            "ZRANGE {key} {index} {next} WITHSCORES",
            "ZRANGE {key} {index} +inf BYSCORE LIMIT 0 10",
            "ZADD {key} {index} {new}; ZREM {key} {new}",
            "ZADD {key} -1 {new}; ZPOPMIN {key}",
            "ZINCRBY {key} {index} {member}",
            "ZINTERCARD 2 {key} {other} LIMIT 50",
        ],
        [
            "ZRANGE {key} 0 -1",
            "ZUNIONSTORE {{t}}to 2 {key} {other}",
            "ZINTER 2 {key} {other}",
            "ZDIFF 2 {key} {other}",
            "ZINTERCARD 2 {key} {other}",
        ],
    ),
    "lexical-set": Family(
        ("ZADD {key}", "0 {member}"),
        ["ZRANGEBYLEX {key} [{member} + LIMIT 0 10", "ZLEXCOUNT {key} [{member} +"],
        [],
    ),
    "bitmap": Family(
        ("BITFIELD {key}", "SET u8 #{index} 85"),
        [
            "GETBIT {key} {index}",
            "SETBIT {key} {index} 1; SETBIT {key} {index} 0",
            "BITFIELD {key} INCRBY u8 #{index} 1",
            "BITCOUNT {key}",
            "BITPOS {key} 1 {index}",
            "BITOP XOR {{t}}to {key} {other}",
        ],
        [],
    ),
    "stream": Family(
        ("", "XADD {key} {next}-0 field {member};"),
        [
            "XRANGE {key} {index} + COUNT 10",
            "XREAD COUNT 10 STREAMS {key} {index}",
            (
                "XADD {key} MAXLEN ~ {size} {id} field {new};"
                " XREADGROUP GROUP group reader COUNT 1 STREAMS {key} >; XACK {key} group {id}"
            ),
            "XADD {key} MAXLEN ~ {size} * field {new}",
        ],
        [],
        after_fill="XGROUP CREATE {key} group $",
    ),
    "hyperloglog": Family(
        ("PFADD {key}", "{member}"),
        [
            "PFADD {key} {member}",
            "PFCOUNT {key}",
            "PFCOUNT {key} {other}",
            "PFMERGE {{t}}to {key} {other}",
        ],
        [],
        growing=("PFADD {key} {new}",),
    ),
    "geo": Family(
        ("GEOADD {key}", "{place} {member}"),
        [
            "GEOPOS {key} {member}",
            "GEOSEARCH {key} FROMLONLAT {place} BYRADIUS 250 m ASC",
            "GEOSEARCH {key} FROMMEMBER {member} BYBOX 2 2 km ASC COUNT 10 WITHDIST",
            "GEOADD {key} {place} {new}; ZREM {key} {new}",
        ],
        [],
    ),
}

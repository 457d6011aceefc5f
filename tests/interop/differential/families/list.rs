//! Lists.

use super::*;

pub const FAMILY: Family =
    Family::new("list", GENERATORS).reads(&[("list", "LRANGE", "0 -1", Exact)]);

const GENERATORS: &[Generator] = &[
    command("lpush", "<list-key> <element>*").often(),
    command("rpush", "<list-key> <element>*").often(),
    command("lpushx", "<list-key> <element>*"),
    command("rpushx", "<list-key> <element>*"),
    command("lpop", "<list-key>").options(&["0|2|<index>"]),
    command("rpop", "<list-key>").options(&["0|2|<index>"]),
    command("lmpop", "#<list-key> LEFT|RIGHT").options(&["COUNT 1|3|<index>"]),
    command("lmove", "<list-key> <list-key> LEFT|RIGHT LEFT|RIGHT"),
    command("rpoplpush", "<list-key> <list-key>"),
    command("blpop", "<list-key> <list-key> 0|1.5|-1").in_transaction(),
    command("brpop", "<list-key> 0|0.001|1e30").in_transaction(),
    command("blmpop", "0|2|-1 #<list-key> LEFT|RIGHT")
        .options(&["COUNT 2|<index>"])
        .in_transaction(),
    command("blmove", "<list-key> <list-key> LEFT|RIGHT LEFT|RIGHT 0|1|-1").in_transaction(),
    command("brpoplpush", "<list-key> <list-key> 0|1|-1").in_transaction(),
    command("llen", "<list-key>"),
    command("lindex", "<list-key> <index>|<number>"),
    command("lrange", "<list-key> <index> <index>"),
    command("lpos", "<list-key> <element>").often().options(&[
        "RANK -1|2|<index>",
        "COUNT 0|<index>",
        "MAXLEN <index>",
    ]),
    // The peers cut this index to 32 bits.
    command("lset", "<list-key> -1|-2|-40|-700|<number>|<number>|<number> <element>").often(),
    command("linsert", "<list-key> BEFORE|AFTER <element> <element>").often(),
    command("lrem", "<list-key> 0|1|-1|-2|<number> <element>").often(),
    command("ltrim", "<list-key> 0|1|<index> -1|-2|<index>"),
];

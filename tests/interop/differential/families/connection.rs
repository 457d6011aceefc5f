//! Commands about a connection.

use super::*;

pub const FAMILY: Family = Family::new("connection", GENERATORS)
    .exempt(&[
        ("client|pause", "would hold the requests that follow"),
        ("quit", "ends the connection"),
        ("psync", FOLLOWS),
        ("replconf", FOLLOWS),
        ("sync", FOLLOWS),
        ("client|reply", "leaves requests without replies to compare"),
    ])
    .later_errors(&[
        // It allows several databases in a cluster.
        ("select", "-ERR SELECT is not allowed", "-ERR DB index is out of range"),
        // It has more filters, and reads them otherwise.
        ("client", "-ERR Invalid client ID", "-ERR syntax error"),
        ("client", "-ERR client-id should be", "-ERR syntax error"),
        ("client", "-ERR syntax error", "-ERR Unknown client type"),
    ])
    .later_flags(&[
        ("select", "allow_busy"),
        ("client|", "allow_busy"),
        ("client|reply", "no_multi"),
    ]);

const FOLLOWS: &str = "is tested with real followers";

const GENERATORS: &[Generator] = &[
    command("hello", "1|2|3|4")
        .options(&["", "AUTH default|root <junk>", "SETNAME name|<junk>"])
        .alone()
        .seldom()
        .compared(Hello),
    // The peers leave out the reply to a failed sign-in while earlier replies are unsent.
    command("auth", "default|root").options(&["<junk>"]).alone().seldom(),
    command("reset", "").seldom(),
    command("ping", "").options(&["<value>"]).seldom(),
    command("echo", "<value>").seldom(),
    command("select", "0|<index>").seldom(),
    command("client|id", "").seldom().compared(Kind),
    command("client|getname", "").seldom(),
    command("client|setname", "name||<junk>").seldom(),
    command("client|setinfo", "LIB-NAME|LIB-VER <junk>").seldom(),
    command("client|no-evict", "ON|OFF").seldom(),
    command("client|no-touch", "ON|OFF").seldom(),
    command("client|info", "").seldom().compared(Kind),
    command("client|list", "TYPE|ID NORMAL|PUBSUB|7").seldom().compared(Kind),
    // No connection has this id.
    command("client|kill", "ID 999999")
        .options(&["TYPE NORMAL|x", "USER default|x", "SKIPME YES|NO|x", "ADDR|LADDR x"])
        .seldom(),
    command("client|unpause", "").seldom(),
    command("client|help", "").seldom().compared(Kind),
];

//! The geo commands, which keep positions as the scores of a sorted set.

mod area;
mod grid;
mod members;
mod query;
mod search;
mod sphere;
#[cfg(test)]
mod tests;
mod text;

use self::query::{Form, stored_key};
use self::search::search;
use crate::command::{Access, Command, KeySpec};

/// The keys of a radius search whose options start at `FIRST`.
const fn radius_keys<const FIRST: usize>() -> [KeySpec; 3] {
    let stored = KeySpec::at(FIRST).to(Access::OVERWRITE);
    [
        KeySpec::at(1).to(Access::READ),
        stored.after("STORE", |args| stored_key(args, FIRST, b"STORE")),
        stored.after("STOREDIST", |args| stored_key(args, FIRST, b"STOREDIST")),
    ]
}

pub const COMMANDS: &[Command] = &[
    Command::writer("geoadd", -5, members::geoadd).keys(&[KeySpec::at(1).to(Access::CHANGE)]).docs(
        "key [NX | XX] [CH] <longitude latitude member> ...",
        "Adds members at positions, or moves them.",
    ),
    Command::reader("geodist", -4, members::geodist).docs(
        "key member1 member2 [M | KM | FT | MI]",
        "Returns the distance between two members.",
    ),
    Command::reader("geohash", -2, members::geohash)
        .docs("key [member ...]", "Returns the positions of members as geohashes."),
    Command::reader("geopos", -2, members::geopos)
        .docs("key [member ...]", "Returns the longitudes and latitudes of members."),
    Command::reader("geosearch", -7, |call, args| search(call, args, Form::Search)).docs(
        "key <FROMMEMBER member | FROMLONLAT longitude latitude> \
         <BYRADIUS radius unit | BYBOX width height unit> \
         [ASC | DESC] [COUNT count [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]",
        "Returns the members in a circle or a box.",
    ),
    Command::writer("geosearchstore", -8, |call, args| search(call, args, Form::SearchStore))
        .keys(&[KeySpec::at(1).to(Access::OVERWRITE), KeySpec::at(2).to(Access::READ)])
        .docs(
            "destination-key source-key <FROMMEMBER member | FROMLONLAT longitude latitude> \
             <BYRADIUS radius unit | BYBOX width height unit> \
             [ASC | DESC] [COUNT count [ANY]] [STOREDIST]",
            "Stores the members in a circle or a box.",
        ),
    Command::writer("georadius", -6, |call, args| {
        search(call, args, Form::Radius { may_store: true })
    })
    .keys(&radius_keys::<6>())
    .docs(
        "key longitude latitude radius unit [WITHCOORD] [WITHDIST] [WITHHASH] \
             [COUNT count [ANY]] [ASC | DESC] [STORE key | STOREDIST key]",
        "Returns or stores the members near a position.",
    ),
    Command::reader("georadius_ro", -6, |call, args| {
        search(call, args, Form::Radius { may_store: false })
    })
    .docs(
        "key longitude latitude radius unit [WITHCOORD] [WITHDIST] [WITHHASH] \
             [COUNT count [ANY]] [ASC | DESC]",
        "Returns the members near a position.",
    ),
    Command::writer("georadiusbymember", -5, |call, args| {
        search(call, args, Form::RadiusByMember { may_store: true })
    })
    .keys(&radius_keys::<5>())
    .docs(
        "key member radius unit [WITHCOORD] [WITHDIST] [WITHHASH] \
         [COUNT count [ANY]] [ASC | DESC] [STORE key | STOREDIST key]",
        "Returns or stores the members near another.",
    ),
    Command::reader("georadiusbymember_ro", -5, |call, args| {
        search(call, args, Form::RadiusByMember { may_store: false })
    })
    .docs(
        "key member radius unit [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC]",
        "Returns the members near another.",
    ),
];

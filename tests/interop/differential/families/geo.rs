//! Places on a map.

use fastrand::Rng;

use super::super::arguments::one_of;
use super::*;

pub const FAMILY: Family = Family::new("geo", GENERATORS).arguments(arguments).later_errors(&[
    ("georadiusbymember", NO_CENTRE, "-ERR member"),
    ("georadiusbymember_ro", NO_CENTRE, "-ERR member"),
    ("geosearch", NO_CENTRE, "-ERR member"),
    ("geosearchstore", NO_CENTRE, "-ERR member"),
]);

const NO_CENTRE: &str = "-ERR could not decode requested zset member";

fn arguments(kind: &str, rng: &mut Rng) -> Option<Vec<u8>> {
    // Places crowd around a few spots, which include the edges of the map.
    let mut coordinate = |spots: &[f64], most: f64| {
        let offset = (rng.f64() - 0.5) * most * 0.3f64.powi(rng.i32(0..8));
        let spot = rng.choice(spots).unwrap();
        if (spot + offset).abs() < most { spot + offset } else { spot - offset }
    };
    Some(match kind {
        "longitude" => coordinate(&[0.0, 13.4, 13.4, 180.0, -180.0], 180.0).to_string().into(),
        "latitude" => coordinate(&[0.0, 52.5, 52.5, 85.0, -70.0], 85.05).to_string().into(),
        "size" if rng.u8(..20) == 0 => one_of(&["0", "-1", "inf", "1e9", ""], rng),
        "size" => (30_000f64.powf(rng.f64())).to_string().into(),
        "unit" => one_of(&["km", "KM", "km", "mi", "m", "ft"], rng),
        // Only `GEOADD` fills these, so no two members are equally far, which has no fixed order.
        "map" => format!("{{t}}map{}", rng.u8(..4)).into(),
        "found" => b"{t}found".into(),
        _ => return None,
    })
}

const COUNT: &str = "COUNT 1|3|20|<index>";
const READING: &[&str] = &["WITHDIST", "WITHHASH|WITHCOORD", "ASC|DESC", COUNT, "COUNT 5 ANY"];
const STORING: &[&str] = &["STORE|STOREDIST <found>", "WITHDIST|DESC", COUNT, "COUNT 5 ANY"];
const STORED: &[&str] = &["STOREDIST", "ASC|DESC|WITHHASH|ANY", COUNT];
const AT_POSITION: &str = "<map> <longitude> <latitude> <size> <unit>";
const AT_MEMBER: &str = "<map> <short> <size> <unit>";

const GENERATORS: &[Generator] = &[
    command("geoadd", "<map> <longitude>,<latitude>,<short>*").often(),
    command("geoadd", "<map> NX|XX|CH CH|XX <longitude>,<latitude>,<element>*"),
    command("geoadd", "<zset-key> <longitude>|180|-180|181 <latitude>|85.05112878|86 <short>"),
    command("geodist", "<map>|<zset-key> <short> <short>").options(&["<unit>"]),
    command("geohash", "<map>|<zset-key>").options(&["<short>"]),
    command("geopos", "<map>|<zset-key>").options(&["<short>"]),
    command("georadius", AT_POSITION).options(READING),
    command("georadius", AT_POSITION).options(STORING),
    command("georadius_ro", AT_POSITION).options(READING),
    command("georadiusbymember", AT_MEMBER).options(STORING),
    command("georadiusbymember_ro", AT_MEMBER).options(READING),
    command("geosearch", "<map> FROMMEMBER <short> BYRADIUS <size> <unit>").options(READING),
    command("geosearch", "<map> BYBOX <size> <size> <unit> FROMLONLAT <longitude> <latitude>")
        .options(READING)
        .often(),
    command("geosearchstore", "<found> <map> FROMMEMBER <short> BYBOX <size> <size> <unit>")
        .options(STORED),
    command("zrange", "<found> 0 -1 WITHSCORES").compared(Custom(super::sorted_set::same_scores)),
];

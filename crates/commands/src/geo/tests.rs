use mortise_store::Entry;
use mortise_store::values::sorted_set::SortedSet;

use super::area::{Area, Shape, Sieve};
use super::grid::{LATITUDE, Position, hash_of_score};
use super::sphere::Point;
use crate::testing::TestClient;

fn with_cities() -> TestClient {
    let mut client = TestClient::new();
    client
        .check("GEOADD g 10.7522 59.9139 oslo 18.0686 59.3293 stockholm 12.5683 55.6761 cph => :3");
    client
}

#[test]
fn positions_have_the_scores_and_digits_of_redis() {
    with_cities().check(
        "ZSCORE g oslo => $16 3684363714920782
         GEOPOS g oslo none => *2 *2 $20 10.75220078229904175 $20 59.91389982425302208 *-1
         GEOHASH g oslo none => *2 $11 u4xsudvxb20 $-1
         GEODIST g oslo cph => $11 483444.9115
         GEODIST g oslo cph Mi => $8 300.3995
         GEODIST g oslo oslo => $6 0.0000
         GEODIST g oslo none => $-1
         GEOADD g 180 85.05112878 top -180 -85.05112878 bottom 0 0 middle => :3
         ZMSCORE g top bottom => *2 $17 13510798882111488 $1 0
         GEOPOS g top middle => \
            *2 *2 $3 180 $19 85.0511287799999991 *2 $19 0.00000268220901489 $19 0.00000126736058093
         GEOHASH g top bottom => *2 $11 bp05b5048p0 $11 00bh0hbj200
         ZADD g -5 negative inf endless => :2
         GEOPOS g negative endless => \
            *2 *2 $3 180 $19 85.0511287799999991 *2 $22 -179.99999731779098511 $21 -85.05112751263942528",
    );
}

#[test]
fn a_bad_geoadd_changes_nothing() {
    with_cities().check(
        "GEOADD g 1 1 a 1 85.06 b => -ERR invalid longitude,latitude pair 1.000000,85.060000
         GEOADD g 1 1 a 1 => -ERR syntax error
         GEOADD g NX XX 1 1 a => -ERR syntax error
         GEOADD g CH CH CH => -ERR syntax error
         GEOADD g XX CH 1 1 a 1 1 cph => :1
         GEOADD g NX CH 1 1 oslo => :0
         ZCARD g => :3",
    );
}

#[test]
fn searches_sort_limit_and_describe() {
    with_cities().check(
        "GEOSEARCH g FROMMEMBER oslo BYRADIUS 450 km DESC WITHDIST => \
            *2 *2 $9 stockholm $8 416.4161 *2 $4 oslo $6 0.0000
         GEOSEARCH g FROMLONLAT 12 58 BYBOX 200 600 km ASC => *2 $4 oslo $3 cph
         GEORADIUS g 17 59 1000 mi COUNT 2 => *2 $9 stockholm $4 oslo
         GEORADIUS_RO g 17 59 1000 mi COUNT 2 ANY => *2 $4 oslo $3 cph
         GEORADIUS g 17 59 inf m => *3 $4 oslo $3 cph $9 stockholm
         GEORADIUSBYMEMBER g cph 0 m WITHCOORD WITHHASH WITHDIST => \
            *1 *4 $3 cph $6 0.0000 :3685973396205428 *2 $20 12.56829768419265747 $20 55.67609951795422774
         GEOADD g 179.99 0 west -179.99 0 east => :2
         GEORADIUSBYMEMBER_RO g west 3 km ASC => *2 $4 west $4 east",
    );
}

#[test]
fn a_bad_search_says_why() {
    with_cities().check(
        "GEORADIUS g 1 1 -1 m => -ERR radius cannot be negative
         GEORADIUS g 1 1 1 yd => -ERR unsupported unit provided. please use M, KM, FT, MI
         GEORADIUS g 1 1 1 m ANY => -ERR the ANY argument requires COUNT argument
         GEORADIUS g 1 1 1 m COUNT 0 => -ERR COUNT must be > 0
         GEORADIUS_RO g 1 1 1 m STORE g => -ERR syntax error
         GEORADIUSBYMEMBER g none 1 m => -ERR could not decode requested zset member
         GEORADIUSBYMEMBER none none x m => *0
         GEOSEARCH g FROMMEMBER oslo BYBOX 1 x m => -ERR need numeric height
         GEOSEARCH g FROMMEMBER oslo BYBOX 1 1 m BYRADIUS 1 m => -ERR syntax error
         GEOSEARCH g FROMMEMBER oslo ASC ASC ASC => \
            -ERR exactly one of BYRADIUS and BYBOX can be specified for GEOSEARCH
         GEOSEARCHSTORE g g FROMMEMBER oslo BYRADIUS 1 m WITHHASH => \
            -ERR GEOSEARCHSTORE is not compatible with WITHDIST, WITHHASH and WITHCOORD options
         GEORADIUS g 1 1 1 m STORE elsewhere => \
            -CROSSSLOT Keys in request don't hash to the same slot",
    );
}

#[test]
fn what_a_search_stores_is_logged_in_full() {
    let mut client = with_cities();
    client.send("ZADD g 0 corner");
    client.check_effects(
        "GEORADIUS g -180 -85.0511 1 km =>
         GEORADIUS g -180 -85.0511 1 km STORE {g}to => MULTI; DEL {g}to; ZADD {g}to 0 corner; EXEC
         GEOSEARCHSTORE {g}to g FROMMEMBER cph BYRADIUS 1 km STOREDIST => MULTI; DEL {g}to; ZADD {g}to 0 cph; EXEC
         GEORADIUS g 0 0 1 km STORE {g}first STOREDIST {g}to => DEL {g}to
         GEORADIUS g 0 0 1 km STORE {g}to =>",
    );
    client.check("GEORADIUSBYMEMBER g oslo 500 km STOREDIST g => :3");
    let mut replica = TestClient::new();
    replica.replay(&client.logged().iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(replica.send("ZRANGE g 0 -1 WITHSCORES"), client.send("ZRANGE g 0 -1 WITHSCORES"));
}

/// At any scale, and anywhere up to `max_latitude`.
fn random_area(rng: &mut fastrand::Rng, max_latitude: f64, max_metres: f64) -> (Area, Vec<f64>) {
    let size = max_metres * 1e-6f64.powf(rng.f64());
    let mut either_way = |most: f64| (rng.f64() * 2.0 - 1.0) * most;
    let longitude = either_way(200.0).clamp(-179.999_999, 179.999_999);
    let centre = Position { longitude, latitude: either_way(max_latitude) };
    let shape = match either_way(size) {
        half_height @ 0.0.. => Shape::Box { half_width: size, half_height },
        _ => Shape::Circle { radius: size },
    };
    let degrees = size / 90_000.0;
    let mut nearby = || Position {
        longitude: (longitude + either_way(degrees / centre.latitude.to_radians().cos()) + 180.0)
            .rem_euclid(360.0)
            - 180.0,
        latitude: (centre.latitude + either_way(degrees)).clamp(-LATITUDE.0, LATITUDE.0),
    };
    (Area { centre, shape }, (0..150).map(|_| nearby().score()).collect())
}

fn is_inside(area: Area, score: f64) -> bool {
    area.measure(Point::new(area.centre), Point::new(Position::of_score(score))).is_some()
}

#[test]
fn the_sieve_passes_all_that_is_inside() {
    let (mut rng, mut stopped) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..2000 {
        let (area, scores) = random_area(&mut rng, LATITUDE.0, 3e7);
        let sieve = Sieve::new(area);
        for score in scores.into_iter().filter(|&score| !sieve.passes(hash_of_score(score))) {
            assert!(!is_inside(area, score), "{:?} {score}", area.centre);
            stopped += 1;
        }
    }
    assert!(stopped > 30_000, "{stopped}");
}

#[test]
fn a_search_finds_what_measuring_every_member_does() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let (area, mut scores) = random_area(&mut rng, 75.0, 1e6);
        let entry = Entry::build::<SortedSet>(b"key", None, |set| {
            (0u8..).zip(&scores).for_each(|(member, &score)| _ = set.insert(&[member], score));
        });
        let hits = area.search(entry.view().unwrap(), usize::MAX);
        let mut found: Vec<_> = hits.iter().map(|hit| hit.score).collect();
        scores.retain(|&score| is_inside(area, score));
        found.sort_by(f64::total_cmp);
        scores.sort_by(f64::total_cmp);
        assert_eq!(found, scores, "{:?}", area.centre);
    }
}

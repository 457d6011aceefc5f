//! Positions and distances as requests give them and replies print them.

use arrayvec::ArrayVec;
use mortise_resp::Replies;

use super::grid::{LATITUDE, LONGITUDE, Position};
use crate::Error;
use crate::args::{float, keyword};
use crate::string::long_double::LongDouble;

pub fn position(longitude: &[u8], latitude: &[u8]) -> Result<Position, Error> {
    let (longitude, latitude) = (float(longitude)?, float(latitude)?);
    if !(LONGITUDE.contains(longitude) && LATITUDE.contains(latitude)) {
        let message = format!("ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}");
        return Err(Error::new(message));
    }
    Ok(Position { longitude, latitude })
}

/// The metres in a unit.
pub fn unit(word: &[u8]) -> Result<f64, Error> {
    match &*keyword(word) {
        b"M" => Ok(1.0),
        b"KM" => Ok(1000.0),
        b"FT" => Ok(0.3048),
        b"MI" => Ok(1609.34),
        _ => Err(Error::fixed("ERR unsupported unit provided. please use M, KM, FT, MI")),
    }
}

/// With four decimals.
pub fn reply_distance(out: &mut Replies, distance: f64) {
    let units = (distance * 1e4).round_ties_even() as u64;
    let (mut digits, mut text) = (itoa::Buffer::new(), ArrayVec::<u8, 32>::new());
    text.extend(digits.format(units / 10_000).bytes());
    text.push(b'.');
    // The leading 1 holds the place of the fraction's leading zeros.
    text.extend(digits.format(10_000 + units % 10_000)[1..].bytes());
    out.bulk(&text);
}

/// With up to 17 decimals.
pub fn reply_position(out: &mut Replies, position: Position) {
    out.array(2);
    for degrees in [position.longitude, position.latitude] {
        let text = LongDouble::from(degrees).to_text().expect("a position is finite");
        out.double_text(text.as_bytes());
    }
}

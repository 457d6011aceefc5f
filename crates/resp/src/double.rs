//! Floating-point numbers as Redis prints them.

use std::ops::Deref;

/// Whole numbers up to this size are printed without an exponent.
const MAX_PLAIN_INTEGER: f64 = (i64::MAX / 2) as f64;

#[derive(Default)]
pub struct DoubleText {
    bytes: [u8; 32],
    len: usize,
}

impl Deref for DoubleText {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl DoubleText {
    #[inline]
    fn of(parts: &[&[u8]]) -> Self {
        let mut text = Self::default();
        for part in parts {
            text.bytes[text.len..][..part.len()].copy_from_slice(part);
            text.len += part.len();
        }
        text
    }
}

/// The fewest digits that read back as `number`.
#[inline]
pub fn format_double(number: f64) -> DoubleText {
    let whole = number as i64;
    if whole as f64 == number && whole != 0 && number.abs() <= MAX_PLAIN_INTEGER {
        return DoubleText::of(&[itoa::Buffer::new().format(whole).as_bytes()]);
    }
    let sign: &[u8] = if number.is_sign_negative() { b"-" } else { b"" };
    match number.abs() {
        0.0 => DoubleText::of(&[sign, b"0"]),
        f64::INFINITY => DoubleText::of(&[sign, b"inf"]),
        magnitude if magnitude.is_nan() => DoubleText::of(&[b"nan"]),
        magnitude => {
            let mut shortest = ryu::Buffer::new();
            let shortest = shortest.format_finite(magnitude);
            // Both layouts agree on a fraction of ordinary size.
            if (0.001..10_000.0).contains(&magnitude) {
                return DoubleText::of(&[sign, shortest.as_bytes()]);
            }
            lay_out(sign, shortest)
        }
    }
}

fn lay_out(sign: &[u8], shortest: &str) -> DoubleText {
    const ZEROS: &[u8] = b"00000000";
    let (mantissa, exponent) = shortest.split_once('e').unwrap_or((shortest, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let padded = DoubleText::of(&[whole.as_bytes(), fraction.as_bytes()]);
    let leading = padded.iter().take_while(|&&digit| digit == b'0').count();
    let trailing = padded.iter().rev().take_while(|&&digit| digit == b'0').count();
    let digits = &padded[leading..padded.len() - trailing];
    // The powers of ten of the first and the last digit.
    let first = exponent.parse::<isize>().expect("ryu writes a whole exponent")
        + whole.len().cast_signed()
        - leading.cast_signed()
        - 1;
    let last = first + 1 - digits.len().cast_signed();
    match (first, last) {
        (_, 0..=7) => DoubleText::of(&[sign, digits, &ZEROS[..last.unsigned_abs()]]),
        (0.., -6..0) | (0..4, ..0) => {
            let (whole, fraction) = digits.split_at(first.unsigned_abs() + 1);
            DoubleText::of(&[sign, whole, b".", fraction])
        }
        (_, -6..0) | (-3..0, _) => {
            DoubleText::of(&[sign, b"0.", &ZEROS[..first.unsigned_abs() - 1], digits])
        }
        _ => {
            let point: &[u8] = if digits.len() > 1 { b"." } else { b"" };
            let (marker, mut power) = (if first < 0 { b"e-" } else { b"e+" }, itoa::Buffer::new());
            let power = power.format(first.unsigned_abs()).as_bytes();
            DoubleText::of(&[sign, &digits[..1], point, &digits[1..], marker, power])
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_layout_is_that_of_redis() {
        let texts = "0 -0 inf -inf 3 -1.5 0.001 0.00012 1e-7 1.23456e-4 1234.56789012 12345.678901 \
                     1.23456789012e+4 1000000000000000000 1e+19 12345678901230000000 5e-324 \
                     -1.7976931348623157e+308";
        for text in texts.split(' ') {
            assert_eq!(str::from_utf8(&format_double(text.parse().unwrap())), Ok(text));
        }
    }

    #[test]
    fn every_number_reads_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let ordinary = f64::from(rng.i32(..)) * 10f64.powi(rng.i32(-18..18));
            for number in
                [f64::from_bits(rng.u64(..)), ordinary].into_iter().filter(|n| !n.is_nan())
            {
                assert_eq!(str::from_utf8(&format_double(number)).unwrap().parse(), Ok(number));
            }
        }
    }
}

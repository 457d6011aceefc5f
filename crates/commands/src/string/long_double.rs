//! The 80-bit `long double` in which Redis on x86-64 adds decimal numbers, on any machine.

use std::ops::Add;

use rustc_apfloat::ieee::{Double, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert, Round, Status};

/// Redis reads no longer number than this.
const MAX_TEXT_BYTES: usize = 5119;
/// Redis prints this many decimal places, then drops trailing zeros.
const PLACES: usize = 17;
const ONE: u128 = 10u128.pow(PLACES as u32);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LongDouble(X87DoubleExtended);

impl Add for LongDouble {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0).value)
    }
}

impl From<f64> for LongDouble {
    fn from(number: f64) -> Self {
        Self(Double::from_bits(number.to_bits().into()).convert(&mut false).value)
    }
}

impl LongDouble {
    /// Takes what C's `strtold` takes, except for spaces, NaN and numbers out of range.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok().filter(|text| text.len() <= MAX_TEXT_BYTES)?;
        let magnitude = parse_plain(unsigned(text)).or_else(|| parse_any(unsigned(text)))?;
        Some(Self(if text.starts_with('-') { -magnitude } else { magnitude }))
    }

    /// The nearest double, unless it is out of range.
    pub fn to_double(self) -> Option<f64> {
        let double: Double = self.0.convert(&mut false).value;
        (double.is_infinite() == self.0.is_infinite() && double.is_zero() == self.0.is_zero())
            .then(|| f64::from_bits(double.to_bits() as u64))
    }

    /// As `%.17Lf` without trailing zeros, if it is finite.
    pub fn to_text(self) -> Option<String> {
        const EXPONENT_BIAS: i32 = 16383 + 63;
        let bits = self.0.is_finite().then(|| self.0.to_bits())?;
        let (significand, exponent) = (bits as u64, (bits >> 64) as i32 % 0x8000 - EXPONENT_BIAS);
        let mut text = String::with_capacity(40);
        if self.0.is_negative() {
            text.push('-');
        }
        if exponent >= 0 {
            push_large(&mut text, significand, exponent.unsigned_abs());
            return Some(text);
        }
        let units = shift_rounding(u128::from(significand) * ONE, exponent.unsigned_abs());
        if units == 0 {
            return Some("0".into());
        }
        let mut digits = itoa::Buffer::new();
        text.push_str(digits.format((units / ONE) as u64));
        // The leading 1 holds the place of the fraction's leading zeros.
        let fraction = digits.format((ONE + units % ONE) as u64)[1..].trim_end_matches('0');
        if !fraction.is_empty() {
            text.extend([".", fraction]);
        }
        Some(text)
    }
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

/// Reads an ordinary number, such as any that we print, with one integer division.
fn parse_plain(text: &str) -> Option<X87DoubleExtended> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if whole.is_empty() || fraction.len() > PLACES || whole.len() + fraction.len() > 38 {
        return None;
    }
    let digits = whole.bytes().chain(fraction.bytes()).try_fold(0u128, |sum, digit| {
        digit.is_ascii_digit().then(|| sum * 10 + u128::from(digit - b'0'))
    })?;
    let shift = digits.leading_zeros() % 128;
    let (dividend, divisor) = (digits << shift, 10u128.pow(fraction.len() as u32));
    // The quotient has over 70 bits, so its lowest can stand for the remainder in the rounding.
    let quotient = (dividend / divisor) | u128::from(!dividend.is_multiple_of(divisor));
    Some(X87DoubleExtended::from_u128(quotient).value.scalbn(-shift.cast_signed()))
}

#[cold]
fn parse_any(text: &str) -> Option<X87DoubleExtended> {
    let text = text.to_ascii_lowercase();
    if text == "inf" || text == "infinity" {
        return Some(X87DoubleExtended::INFINITY);
    }
    let (prefix, radix, marker) =
        if text.starts_with("0x") { ("0x", 16, 'p') } else { ("", 10, 'e') };
    let number = &text[prefix.len()..];
    let (mantissa, exponent) = number.split_once(marker).unwrap_or((number, "0"));
    let is_number =
        |digits: &str, radix| !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix));
    if !is_number(&mantissa.replacen('.', "", 1), radix) || !is_number(unsigned(exponent), 10) {
        return None;
    }
    if mantissa.trim_matches(['0', '.']).is_empty() {
        return Some(X87DoubleExtended::ZERO);
    }
    // No mantissa within the length limit brings a larger exponent back into range.
    let exponent =
        exponent.parse::<i32>().ok().filter(|exponent| exponent.unsigned_abs() < 40_000)?;
    let text = format!("{prefix}0{mantissa}{marker}{exponent}");
    let parsed = X87DoubleExtended::from_str_r(&text, Round::NearestTiesToEven).ok()?;
    (!parsed.status.contains(Status::OVERFLOW) && !parsed.value.is_zero()).then_some(parsed.value)
}

/// `number / 2^shift` to the nearest integer, and to the even one in a tie. `number` is under 2^126.
fn shift_rounding(number: u128, shift: u32) -> u128 {
    let shift = shift.min(127);
    (number + (1 << (shift - 1)) - 1 + (number >> shift & 1)) >> shift
}

/// Writes every digit of `significand * 2^exponent`.
#[cold]
fn push_large(text: &mut String, significand: u64, mut exponent: u32) {
    const LIMB: u128 = 10u128.pow(19);
    let mut limbs = vec![u128::from(significand) % LIMB, u128::from(significand) / LIMB];
    while exponent > 0 {
        let (shift, mut carry) = (exponent.min(63), 0);
        for limb in &mut limbs {
            let product = (*limb << shift) + carry;
            (*limb, carry) = (product % LIMB, product / LIMB);
        }
        limbs.push(carry);
        exponent -= shift;
    }
    let digits: String = limbs.iter().rev().map(|limb| format!("{limb:019}")).collect();
    text.push_str(digits.trim_start_matches('0'));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(left: &str, right: &str) -> Option<String> {
        (LongDouble::parse(left.as_bytes())? + LongDouble::parse(right.as_bytes())?).to_text()
    }

    #[test]
    fn sums_print_as_in_redis() {
        for (left, right, expected) in [
            ("0.1", "0.2", "0.3"),
            ("10.50", "0.1", "10.6"),
            ("5.0e3", "2.0E2", "5200"),
            ("1000", "1.8", "1001.79999999999999999"),
            ("-1", "+1.", "0"),
            ("-1e-18", "-0", "0"),
            ("0x.8", "-0X1P1", "-1.5"),
            ("0x1p-18", "0", "0.00000381469726562"),
            ("0x3p-18", "0", "0.00001144409179688"),
            ("18446744073709551615", "2", "18446744073709551616"),
            ("1e30", ".5", "1000000000000000000024696061952"),
            ("0e99999999999", "1e-4950", "0"),
        ] {
            assert_eq!(sum(left, right).as_deref(), Some(expected), "{left} + {right}");
        }
        assert_eq!(sum("1e4932", "0").unwrap().len(), 4933);
        assert_eq!(sum("1e4932", "1e4932"), None);
    }

    #[test]
    fn other_spellings_and_numbers_out_of_range_are_refused() {
        let too_long = "0".repeat(MAX_TEXT_BYTES + 1);
        let malformed = ["", ".", "-", "--1", " 1", "1 ", "1\0", "1e", "e1", "1.2.3", "0x", "nan"];
        for text in
            malformed.iter().chain(&["1e4933", "1e-4952", "0x1p16384", "infinit", &too_long])
        {
            assert_eq!(LongDouble::parse(text.as_bytes()), None, "{text:?}");
        }
    }

    #[test]
    fn the_short_way_to_read_a_number_agrees_with_the_long_way() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut digits =
                |most| (0..rng.usize(1..=most)).map(|_| rng.digit(10)).collect::<String>();
            let text = format!("{}.{}", digits(21), digits(PLACES));
            assert_eq!(parse_plain(&text), parse_any(&text), "{text}");
        }
    }
}

//! Decimal integers as the protocol writes them.

/// Reads the one spelling that Redis accepts: no `+`, spaces, leading zeros or `-0`.
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        b"0" => return Some(0),
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    if !matches!(digits.first(), Some(b'1'..=b'9')) || digits.len() > 19 {
        return None;
    }
    let magnitude = digits.iter().try_fold(0u64, |sum, digit| {
        digit.is_ascii_digit().then(|| sum * 10 + u64::from(digit - b'0'))
    })?;
    if negative { 0i64.checked_sub_unsigned(magnitude) } else { i64::try_from(magnitude).ok() }
}

/// Appends a line such as `$12\r\n`.
#[inline(always)]
pub(crate) fn put_line(out: &mut Vec<u8>, kind: u8, number: i64) {
    match u8::try_from(number) {
        Ok(n @ 0..10) => out.extend_from_slice(&[kind, b'0' + n, b'\r', b'\n']),
        Ok(n @ 10..100) => {
            out.extend_from_slice(&[kind, b'0' + n / 10, b'0' + n % 10, b'\r', b'\n'])
        }
        _ => put_long_line(out, kind, number),
    }
}

fn put_long_line(out: &mut Vec<u8>, kind: u8, number: i64) {
    out.push(kind);
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    out.extend_from_slice(b"\r\n");
}

/// Appends a bulk string.
#[inline(always)]
pub(crate) fn put_bulk(out: &mut Vec<u8>, bytes: &[u8]) {
    // One reservation, or the line end after a large string would double the buffer.
    out.reserve(bytes.len() + 32);
    put_line(out, b'$', bytes.len() as i64);
    out.extend_from_slice(bytes);
    out.extend_from_slice(b"\r\n");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_integer_round_trips() {
        for number in (-120..1200).chain([i64::MIN, i64::MAX]) {
            assert_eq!(parse_integer(number.to_string().as_bytes()), Some(number));
            let mut line = Vec::new();
            put_line(&mut line, b':', number);
            assert_eq!(line, format!(":{number}\r\n").as_bytes());
        }
    }

    #[test]
    fn other_spellings_are_refused() {
        let overflowing = ["9223372036854775808", "-9223372036854775809", "18446744073709551617"];
        for text in ["", "-", "-0", "+1", "01", " 1", "1 ", "1.0", "1e3"].iter().chain(&overflowing)
        {
            assert_eq!(parse_integer(text.as_bytes()), None, "{text:?}");
        }
    }
}

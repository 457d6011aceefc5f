//! Splits a command typed as one line, with the quoting rules of `redis-cli`.

use crate::ProtocolError;

pub fn split_words(mut line: &[u8]) -> Result<Vec<Vec<u8>>, ProtocolError> {
    let mut words = Vec::new();
    while let Some(start) = line.iter().position(|&byte| !is_space(byte)) {
        let mut word = Vec::new();
        line = read_word(&line[start..], &mut word).ok_or(ProtocolError::UnbalancedQuotes)?;
        words.push(word);
    }
    Ok(words)
}

fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0b
}

/// Moves one word from `text` to `word` and returns the rest.
fn read_word<'a>(mut text: &'a [u8], word: &mut Vec<u8>) -> Option<&'a [u8]> {
    loop {
        match text {
            [] | [b' ' | b'\t' | b'\r' | b'\n', ..] => return Some(text),
            [quote @ (b'"' | b'\''), rest @ ..] => {
                let rest = read_quoted(*quote, rest, word)?;
                return rest.first().is_none_or(|&next| is_space(next)).then_some(rest);
            }
            [byte, rest @ ..] => {
                word.push(*byte);
                text = rest;
            }
        }
    }
}

fn read_quoted<'a>(quote: u8, mut text: &'a [u8], word: &mut Vec<u8>) -> Option<&'a [u8]> {
    let hex = |digit: &u8| char::from(*digit).to_digit(16);
    loop {
        let (byte, rest) = match (quote, text) {
            (_, []) => return None,
            (_, [byte, rest @ ..]) if *byte == quote => return Some(rest),
            (b'"', [b'\\', b'x', high, low, rest @ ..]) if hex(high).and(hex(low)).is_some() => {
                ((hex(high)? * 16 + hex(low)?) as u8, rest)
            }
            (b'"', [b'\\', escaped, rest @ ..]) => (unescape(*escaped), rest),
            (b'\'', [b'\\', b'\'', rest @ ..]) => (b'\'', rest),
            (_, [byte, rest @ ..]) => (*byte, rest),
        };
        word.push(byte);
        text = rest;
    }
}

fn unescape(letter: u8) -> u8 {
    match letter {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_group_and_escape() {
        let words = split_words(br#"  set "a b\x41\n\"\xZZ" 'c\'\n' ""  x"y z" "#).unwrap();
        assert_eq!(words, [&b"set"[..], b"a bA\n\"xZZ", b"c'\\n", b"", b"xy z"]);
    }

    #[test]
    fn a_quote_must_close_and_end_its_word() {
        for line in [r#"get "a"#, "get 'a", r#"get "a"b"#, r#"get "a\"#] {
            assert_eq!(
                split_words(line.as_bytes()),
                Err(ProtocolError::UnbalancedQuotes),
                "{line}"
            );
        }
    }
}

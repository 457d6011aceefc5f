//! JSON to Lua values.

use super::{MAX_DEPTH, Settings, check_one_argument};
use crate::sandbox::c_text;
use crate::vm::{Buffer, Lua, Raise, Result, Return};

/// A string, number, boolean or null is pushed as it is read.
#[derive(Clone, Copy, PartialEq)]
enum Token {
    String,
    /// With the name that errors give it.
    Scalar(&'static str),
    Mark(u8),
    End,
    Invalid(&'static str),
}

struct Decoder<'f> {
    text: &'f [u8],
    at: usize,
    /// Where the last token began, or where it went wrong.
    token_at: usize,
    settings: Settings,
}

pub fn decode(lua: &mut Lua<'_>) -> Result<Return> {
    check_one_argument(lua)?;
    let text = lua.check_text(1)?;
    if matches!(text, [0, _, ..] | [_, 0, ..]) {
        return Err(Raise::message("JSON parser does not support UTF-16 or UTF-32"));
    }
    let settings = lua.run().json.get();
    let mut decoder = Decoder { text: c_text(text), at: 0, token_at: 0, settings };
    let first = decoder.token(lua)?;
    decoder.value(lua, first, 1)?;
    decoder.expect(lua, Token::End, "the end").map(|()| Return::Values(1))
}

impl Decoder<'_> {
    fn value(&mut self, lua: &mut Lua<'_>, first: Token, depth: i32) -> Result<()> {
        let (closer, after_entry) = match first {
            Token::String | Token::Scalar(_) => return Ok(()),
            Token::Mark(b'[') => (Token::Mark(b']'), "comma or array end"),
            Token::Mark(b'{') => (Token::Mark(b'}'), "comma or object end"),
            _ => return Err(self.unexpected(first, "value")),
        };
        if depth > self.settings.decode_depth.min(MAX_DEPTH) {
            return Err(self.too_deep(depth));
        }
        let table = lua.push_table(0)?;
        let mut token = self.token(lua)?;
        if token == closer {
            return Ok(());
        }
        for position in 1.. {
            lua.require_entry(position as usize - 1)?;
            if first == Token::Mark(b'[') {
                self.value(lua, token, depth + 1)?;
                lua.set_item(table, position)?;
            } else {
                if token != Token::String {
                    return Err(self.unexpected(token, "object key string"));
                }
                self.expect(lua, Token::Mark(b':'), "colon")?;
                let first = self.token(lua)?;
                self.value(lua, first, depth + 1)?;
                lua.set(table)?;
            }
            match self.token(lua)? {
                Token::Mark(b',') => token = self.token(lua)?,
                token if token == closer => break,
                token => return Err(self.unexpected(token, after_entry)),
            }
        }
        Ok(())
    }

    fn expect(&mut self, lua: &Lua<'_>, wanted: Token, name: &str) -> Result<()> {
        let token = self.token(lua)?;
        if token == wanted { Ok(()) } else { Err(self.unexpected(token, name)) }
    }

    #[cold]
    fn too_deep(&self, depth: i32) -> Raise {
        let at = self.at;
        Raise::message(format!("Found too many nested data structures ({depth}) at character {at}"))
    }

    #[cold]
    fn unexpected(&self, token: Token, wanted: &str) -> Raise {
        let found = match token {
            Token::String => "T_STRING",
            Token::Scalar(name) | Token::Invalid(name) => name,
            Token::Mark(b'{') => "T_OBJ_BEGIN",
            Token::Mark(b'}') => "T_OBJ_END",
            Token::Mark(b'[') => "T_ARR_BEGIN",
            Token::Mark(b']') => "T_ARR_END",
            Token::Mark(b':') => "T_COLON",
            Token::Mark(_) => "T_COMMA",
            Token::End => "T_END",
        };
        let at = self.token_at + 1;
        Raise::message(format!("Expected {wanted} but found {found} at character {at}"))
    }

    fn token(&mut self, lua: &Lua<'_>) -> Result<Token> {
        let blanks = self.text[self.at..].iter().take_while(|byte| b" \t\r\n".contains(byte));
        self.at += blanks.count();
        lua.spend(8 + self.at - self.token_at)?;
        self.token_at = self.at;
        let rest = &self.text[self.at..];
        let (len, token) = match rest {
            [] => (0, Token::End),
            [mark @ (b'{' | b'}' | b'[' | b']' | b':' | b','), ..] => (1, Token::Mark(*mark)),
            [b'"', ..] => return self.string(lua),
            _ if rest.starts_with(b"true") => (4, scalar(lua.push_boolean(true), "T_BOOLEAN")?),
            _ if rest.starts_with(b"false") => (5, scalar(lua.push_boolean(false), "T_BOOLEAN")?),
            _ if rest.starts_with(b"null") => (4, scalar(lua.push_null(), "T_NULL")?),
            _ => {
                let is_lenient = self.settings.decode_invalid == 1;
                let (looks_numeric, is_irregular) =
                    (matches!(rest[0], b'-' | b'0'..=b'9'), is_irregular_number(rest));
                match read_number(rest).filter(|_| is_lenient || !is_irregular) {
                    _ if !(looks_numeric || is_lenient && is_irregular) => {
                        (0, Token::Invalid("invalid token"))
                    }
                    Some((number, len)) => (len, scalar(lua.push_number(number), "T_NUMBER")?),
                    None => (0, Token::Invalid("invalid number")),
                }
            }
        };
        self.at += len;
        Ok(token)
    }

    fn string(&mut self, lua: &Lua<'_>) -> Result<Token> {
        let mut unescaped = lua.buffer();
        self.at += 1;
        let complaint = loop {
            let rest = &self.text[self.at..];
            let Some(len) = memchr::memchr2(b'"', b'\\', rest) else {
                self.at = self.text.len();
                break "unexpected end of string";
            };
            self.at += len;
            if rest[len] == b'"' {
                self.at += 1;
                if unescaped.is_empty() {
                    return lua.push_bytes(&rest[..len]).map(|_| Token::String);
                }
                unescaped.put(&rest[..len])?;
                return lua.push_bytes(&unescaped).map(|_| Token::String);
            }
            lua.spend(8)?;
            unescaped.put(&rest[..len])?;
            if let Some(complaint) = self.escape(&mut unescaped)? {
                break complaint;
            }
        };
        self.token_at = self.at;
        Ok(Token::Invalid(complaint))
    }

    /// Reads the escape that comes next, or says what is wrong with it.
    fn escape(&mut self, out: &mut Buffer<'_>) -> Result<Option<&'static str>> {
        let rest = &self.text[self.at..];
        let (character, len) = match rest.get(1) {
            Some(&byte @ (b'"' | b'\\' | b'/')) => (byte.into(), 2),
            Some(b'b') => ('\x08', 2),
            Some(b'f') => ('\x0c', 2),
            Some(b'n') => ('\n', 2),
            Some(b'r') => ('\r', 2),
            Some(b't') => ('\t', 2),
            Some(b'u') => match char::decode_utf16(rest.chunks(6).map_while(code_unit)).next() {
                Some(Ok(character)) => (character, 6 * character.len_utf16()),
                _ => return Ok(Some("invalid unicode escape code")),
            },
            _ => return Ok(Some("invalid escape code")),
        };
        self.at += len;
        out.put(character.encode_utf8(&mut [0; 4]).as_bytes()).map(|()| None)
    }
}

fn scalar<T>(pushed: Result<T>, name: &'static str) -> Result<Token> {
    pushed.map(|_| Token::Scalar(name))
}

fn code_unit(escape: &[u8]) -> Option<u16> {
    let mut bytes = [0; 2];
    hex::decode_to_slice(escape.strip_prefix(b"\\u")?, &mut bytes).ok()?;
    Some(u16::from_be_bytes(bytes))
}

fn starts_with_word(text: &[u8], word: &str) -> bool {
    text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
}

/// Whether `text` starts with a number that C reads and JSON does not have.
fn is_irregular_number(text: &[u8]) -> bool {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    text.starts_with(b"+")
        || matches!(unsigned, [b'0', b'x' | b'X' | b'0'..=b'9', ..])
        || ["inf", "nan"].iter().any(|word| starts_with_word(unsigned, word))
}

/// The longest number at the start of `text`, and its length. Hexadecimal ones are integers.
fn read_number(text: &[u8]) -> Option<(f64, usize)> {
    let after_sign = |at: usize| at + usize::from(matches!(text.get(at), Some(b'+' | b'-')));
    let after = |at: usize, is_digit: fn(&u8) -> bool| {
        at + text[at..].iter().take_while(|byte| is_digit(byte)).count()
    };
    let start = after_sign(0);
    if matches!(text[start..], [b'0', b'x' | b'X', digit, ..] if digit.is_ascii_hexdigit()) {
        let end = after(start + 2, u8::is_ascii_hexdigit);
        let digits = text[start + 2..end].iter().filter_map(|&byte| char::from(byte).to_digit(16));
        let size = digits.fold(0.0, |size, digit| size * 16.0 + f64::from(digit));
        return Some((if text[0] == b'-' { -size } else { size }, end));
    }
    let mut end = after(start, u8::is_ascii_digit);
    if text.get(end) == Some(&b'.') {
        end = after(end + 1, u8::is_ascii_digit);
    }
    if end == start {
        let mut words = ["infinity", "inf", "nan"].into_iter();
        end += words.find(|word| starts_with_word(&text[start..], word))?.len();
    } else if matches!(text.get(end), Some(b'e' | b'E'))
        && text.get(after_sign(end + 1)).is_some_and(u8::is_ascii_digit)
    {
        end = after(after_sign(end + 1), u8::is_ascii_digit);
    }
    Some((str::from_utf8(&text[..end]).ok()?.parse().ok()?, end))
}

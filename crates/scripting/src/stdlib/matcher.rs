//! Lua's patterns, matched with bounded recursion and at a cost that is counted.

use std::ops::Range;

use crate::sandbox::c_text;
use crate::vm::{Lua, Raise, Result};

const MAX_CAPTURES: usize = 32;
/// Only captures and repeated items recurse, so this limits a pattern and not its subject.
const MAX_DEPTH: usize = 200;

#[derive(Clone, Copy)]
pub enum Capture {
    Open(usize),
    Closed(usize, usize),
    /// `()`.
    Position(usize),
}

pub struct Matcher<'a> {
    subject: &'a [u8],
    pattern: &'a [u8],
    captures: [Capture; MAX_CAPTURES],
    count: usize,
}

impl<'a> Matcher<'a> {
    /// A pattern ends at a zero byte, as in Lua 5.1.
    pub fn new(subject: &'a [u8], pattern: &'a [u8]) -> Self {
        let captures = [Capture::Open(0); MAX_CAPTURES];
        Self { subject, pattern: c_text(pattern), captures, count: 0 }
    }

    /// Takes a leading `^` off the pattern.
    pub fn take_anchor(&mut self) -> bool {
        let rest = self.pattern.strip_prefix(b"^");
        self.pattern = rest.unwrap_or(self.pattern);
        rest.is_some()
    }

    pub fn captures(&self) -> &[Capture] {
        &self.captures[..self.count]
    }

    /// The first match that starts in `starts`.
    pub fn search(&mut self, lua: &Lua<'_>, starts: Range<usize>) -> Result<Option<Range<usize>>> {
        for start in starts {
            self.count = 0;
            if let Some(end) = self.advance(lua, start, self.pattern, 0)? {
                return Ok(Some(start..end));
            }
        }
        Ok(None)
    }

    /// Where the subject's match for `pattern` ends, if it starts at `at`.
    fn advance(
        &mut self,
        lua: &Lua<'_>,
        mut at: usize,
        mut pattern: &[u8],
        depth: usize,
    ) -> Result<Option<usize>> {
        if depth > MAX_DEPTH {
            return Err(Raise::message("pattern too complex"));
        }
        let subject = self.subject;
        loop {
            lua.spend(2)?;
            let (next, rest) = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == subject.len()).then_some(at)),
                [b'(', b')', rest @ ..] => {
                    return self.open(lua, Capture::Position(at), at, rest, depth);
                }
                [b'(', rest @ ..] => return self.open(lua, Capture::Open(at), at, rest, depth),
                [b')', rest @ ..] => return self.close(lua, at, rest, depth),
                [b'%', b'b', open, close, rest @ ..] => {
                    (self.balanced(lua, at, *open, *close)?, rest)
                }
                [b'%', b'b', ..] => return Err(Raise::message("unbalanced pattern")),
                [b'%', b'f', rest @ ..] => {
                    if !rest.starts_with(b"[") {
                        return Err(Raise::message("missing '[' after '%f' in pattern"));
                    }
                    let (set, rest) = split_item(lua, rest)?;
                    let holds = |at| item_matches(set, subject.get(at).copied().unwrap_or(0));
                    ((!holds(at.wrapping_sub(1)) && holds(at)).then_some(at), rest)
                }
                [b'%', digit @ b'0'..=b'9', rest @ ..] => (self.repeated(lua, at, *digit)?, rest),
                _ => {
                    let (item, rest) = split_item(lua, pattern)?;
                    if let [times @ (b'?' | b'*' | b'+' | b'-'), rest @ ..] = rest {
                        let fits = subject.get(at).is_some_and(|&byte| item_matches(item, byte));
                        if fits {
                            return self.repeat(lua, at, (item, *times), rest, depth);
                        }
                        ((*times != b'+').then_some(at), rest)
                    } else {
                        let byte = subject.get(at).filter(|&&byte| item_matches(item, byte));
                        (byte.map(|_| at + 1), rest)
                    }
                }
            };
            let Some(next) = next else { return Ok(None) };
            (at, pattern) = (next, rest);
        }
    }

    /// Tries each number of repeats in the order that `times` prefers.
    fn repeat(
        &mut self,
        lua: &Lua<'_>,
        at: usize,
        (item, times): (&[u8], u8),
        rest: &[u8],
        depth: usize,
    ) -> Result<Option<usize>> {
        let subject = self.subject;
        let fits = |at: usize| {
            lua.spend(item.len())?;
            Ok(subject.get(at).is_some_and(|&byte| item_matches(item, byte)))
        };
        let mut end = at;
        if times == b'-' {
            loop {
                let found = self.advance(lua, end, rest, depth + 1)?;
                if found.is_some() || !fits(end)? {
                    return Ok(found);
                }
                end += 1;
            }
        }
        end += 1;
        while times != b'?' && fits(end)? {
            end += 1;
        }
        for end in (at + usize::from(times == b'+')..=end).rev() {
            if let found @ Some(_) = self.advance(lua, end, rest, depth + 1)? {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn open(
        &mut self,
        lua: &Lua<'_>,
        capture: Capture,
        at: usize,
        rest: &[u8],
        depth: usize,
    ) -> Result<Option<usize>> {
        *self.captures.get_mut(self.count).ok_or_else(|| Raise::message("too many captures"))? =
            capture;
        self.count += 1;
        let found = self.advance(lua, at, rest, depth + 1)?;
        self.count -= usize::from(found.is_none());
        Ok(found)
    }

    fn close(
        &mut self,
        lua: &Lua<'_>,
        at: usize,
        rest: &[u8],
        depth: usize,
    ) -> Result<Option<usize>> {
        let innermost = (0..self.count).rev().find_map(|index| match self.captures[index] {
            Capture::Open(start) => Some((index, start)),
            _ => None,
        });
        let (index, start) = innermost.ok_or_else(|| Raise::message("invalid pattern capture"))?;
        self.captures[index] = Capture::Closed(start, at);
        let found = self.advance(lua, at, rest, depth + 1)?;
        if found.is_none() {
            self.captures[index] = Capture::Open(start);
        }
        Ok(found)
    }

    /// `%b`.
    fn balanced(&self, lua: &Lua<'_>, at: usize, open: u8, close: u8) -> Result<Option<usize>> {
        if self.subject.get(at) != Some(&open) {
            return Ok(None);
        }
        let mut unclosed = 1usize;
        let len = self.subject[at + 1..].iter().position(|&byte| {
            unclosed =
                if byte == close { unclosed - 1 } else { unclosed + usize::from(byte == open) };
            unclosed == 0
        });
        lua.spend(len.unwrap_or(self.subject.len() - at))?;
        Ok(len.map(|len| at + len + 2))
    }

    /// `%1` to `%9`.
    fn repeated(&self, lua: &Lua<'_>, at: usize, digit: u8) -> Result<Option<usize>> {
        match self.captures().get(usize::from(digit.wrapping_sub(b'1'))) {
            None | Some(Capture::Open(_)) => Err(Raise::message("invalid capture index")),
            Some(Capture::Position(_)) => Ok(None),
            Some(&Capture::Closed(start, end)) => {
                lua.spend((end - start) / 16)?;
                let is_repeated = self.subject[at..].starts_with(&self.subject[start..end]);
                Ok(is_repeated.then_some(at + end - start))
            }
        }
    }
}

/// Splits off what matches one byte: a byte, a class or a set.
#[inline]
fn split_item<'p>(lua: &Lua<'_>, pattern: &'p [u8]) -> Result<(&'p [u8], &'p [u8])> {
    let len = match pattern {
        [b'%'] => return Err(Raise::message("malformed pattern (ends with '%')")),
        [b'%', ..] => 2,
        [b'[', rest @ ..] => {
            // The first member may be `]`.
            let mut end = 1 + usize::from(rest.starts_with(b"^"));
            loop {
                end += if pattern.get(end) == Some(&b'%') { 2 } else { 1 };
                match pattern.get(end) {
                    None => return Err(Raise::message("malformed pattern (missing ']')")),
                    Some(b']') => break,
                    Some(_) => {}
                }
            }
            lua.spend(end)?;
            end + 1
        }
        _ => 1,
    };
    Ok(pattern.split_at(len))
}

#[inline]
fn item_matches(item: &[u8], byte: u8) -> bool {
    match item {
        [b'.'] => true,
        [b'%', class] => class_matches(*class, byte),
        [b'[', b'^', members @ .., b']'] => !set_matches(members, byte),
        [b'[', members @ .., b']'] => set_matches(members, byte),
        _ => item == [byte],
    }
}

fn set_matches(mut members: &[u8], byte: u8) -> bool {
    loop {
        let (matches, rest) = match members {
            [] => return false,
            [b'%', class, rest @ ..] => (class_matches(*class, byte), rest),
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [member, rest @ ..] => (*member == byte, rest),
        };
        if matches {
            return true;
        }
        members = rest;
    }
}

fn class_matches(class: u8, byte: u8) -> bool {
    let is_member = match class.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return class == byte,
    };
    is_member == class.is_ascii_lowercase()
}

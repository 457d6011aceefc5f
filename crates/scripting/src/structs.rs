//! The `struct` library: values to and from C's binary layouts.

use crate::arguments::to_integer;
use crate::sandbox::c_text;
use crate::vm::{Lua, Native, Raise, Result, Return};

pub const NATIVES: &[(&str, Native)] = &[("pack", pack), ("unpack", unpack), ("size", size)];

const MAX_INTEGER_BYTES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    Padding,
    /// Of a fixed size, or of any if the size is 0.
    Chars,
    ZeroEnded,
}

struct Field {
    kind: Kind,
    size: usize,
    /// Bytes that come first, to align it.
    gap: usize,
}

struct Format<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
    alignment: usize,
}

impl<'a> Format<'a> {
    fn new(lua: &Lua<'a>) -> Result<Self> {
        Ok(Self { rest: c_text(lua.check_text(1)?), is_big_endian: false, alignment: 1 })
    }

    /// The next field, which follows `offset` bytes.
    fn next(&mut self, lua: &Lua<'_>, offset: usize) -> Result<Option<Field>> {
        while let Some(&option) = self.rest.split_off_first() {
            lua.spend(8)?;
            let integer = if option.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
            let (kind, size) = match option {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => match self.number_or(4)? {
                    size @ ..=MAX_INTEGER_BYTES => (integer, size),
                    size => {
                        let limit = format!("larger than limit of {MAX_INTEGER_BYTES}");
                        return Err(Raise::message(format!("integral size {size} is {limit}")));
                    }
                },
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Float, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => (Kind::Chars, self.number_or(1)?),
                b's' => (Kind::ZeroEnded, 0),
                _ => {
                    self.configure(option)?;
                    continue;
                }
            };
            let unit = if kind == Kind::Chars { 1 } else { size.clamp(1, self.alignment) };
            let gap = (unit - (offset & (unit - 1))) & (unit - 1);
            return Ok(Some(Field { kind, size, gap }));
        }
        Ok(None)
    }

    fn configure(&mut self, option: u8) -> Result<()> {
        match option {
            b' ' => {}
            b'<' | b'>' => self.is_big_endian = option == b'>',
            b'!' => match self.number_or(8)? {
                alignment if alignment.is_power_of_two() => self.alignment = alignment,
                other => {
                    return Err(Raise::message(format!("alignment {other} is not a power of 2")));
                }
            },
            _ => {
                let option = char::from(option);
                return Err(Raise::argument(1, format!("invalid format option '{option}'")));
            }
        }
        Ok(())
    }

    fn number_or(&mut self, default: usize) -> Result<usize> {
        let len = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.rest.split_at(len);
        self.rest = rest;
        match String::from_utf8_lossy(digits).parse::<i32>() {
            Ok(number) => Ok(number as usize),
            Err(_) if digits.is_empty() => Ok(default),
            Err(_) => Err(Raise::message("integral size overflow")),
        }
    }

    /// Turns little-endian bytes into the format's order, or back.
    fn reorder(&self, bytes: &mut [u8]) {
        if self.is_big_endian {
            bytes.reverse();
        }
    }
}

fn pack(lua: &mut Lua<'_>) -> Result<Return> {
    let (mut format, mut packed, mut index) = (Format::new(lua)?, lua.buffer(), 2);
    while let Some(Field { kind, size, gap }) = format.next(lua, packed.len())? {
        let mut bytes = [0; MAX_INTEGER_BYTES];
        packed.put(&bytes[..gap])?;
        match kind {
            Kind::Padding => {
                packed.put(&[0])?;
                continue;
            }
            Kind::Chars | Kind::ZeroEnded => {
                let text = lua.check_text(index)?;
                let text = text.get(..if size == 0 { text.len() } else { size });
                packed.put(text.ok_or_else(|| Raise::argument(index + 1, "string too short"))?)?;
                packed.put(&bytes[..usize::from(kind == Kind::ZeroEnded)])?;
            }
            _ => {
                let bits = match lua.check_number(index)? {
                    number if kind == Kind::Float && size == 4 => (number as f32).to_bits().into(),
                    number if kind == Kind::Float => number.to_bits(),
                    number if number < 0.0 => to_integer(number) as u64,
                    number => number as u64,
                };
                bytes[..8].copy_from_slice(&bits.to_le_bytes());
                format.reorder(&mut bytes[..size]);
                packed.put(&bytes[..size])?;
            }
        }
        index += 1;
    }
    lua.return_bytes(&packed)
}

fn unpack(lua: &mut Lua<'_>) -> Result<Return> {
    let (mut format, data) = (Format::new(lua)?, lua.check_text(2)?);
    let mut offset = match lua.integer_or(3, 1)? {
        0 => return Err(Raise::argument(3, "offset must be 1 or greater")),
        position => position as usize - 1,
    };
    let too_short = || Raise::argument(2, "data string too short");
    while let Some(Field { kind, mut size, gap }) = format.next(lua, offset)? {
        offset = offset.saturating_add(gap);
        let rest = data.get(offset..).ok_or_else(too_short)?;
        if kind == Kind::ZeroEnded {
            let len = memchr::memchr(0, rest);
            size = len.ok_or_else(|| Raise::message("unfinished string in data"))? + 1;
        } else if kind == Kind::Chars && size == 0 {
            let previous = lua.number(lua.top()).filter(|_| lua.top() > lua.arguments());
            let missing = || Raise::message("format 'c0' needs a previous size");
            size = to_integer(previous.ok_or_else(missing)?) as usize;
            lua.pop();
        }
        let field = rest.get(..size).ok_or_else(too_short)?;
        offset += size;
        match kind {
            Kind::Padding => continue,
            Kind::Chars => lua.push_bytes(field)?,
            Kind::ZeroEnded => lua.push_bytes(&field[..size - 1])?,
            _ => lua.push_number(read_number(&format, kind, field))?,
        };
    }
    lua.push_number(offset as f64 + 1.0)?;
    lua.return_pushed()
}

fn read_number(format: &Format<'_>, kind: Kind, field: &[u8]) -> f64 {
    let mut bytes = [0; MAX_INTEGER_BYTES];
    bytes[..field.len()].copy_from_slice(field);
    format.reorder(&mut bytes[..field.len()]);
    let bits = u64::from_le_bytes(*bytes.first_chunk().expect("eight bytes"));
    let unused = 64 - 8 * field.len().clamp(1, 8);
    match kind {
        Kind::Float if field.len() == 4 => f32::from_bits(bits as u32).into(),
        Kind::Float => f64::from_bits(bits),
        Kind::Signed => ((bits << unused) as i64 >> unused) as f64,
        _ => bits as f64,
    }
}

fn size(lua: &mut Lua<'_>) -> Result<Return> {
    let (mut format, mut total) = (Format::new(lua)?, 0);
    while let Some(Field { kind, size, gap }) = format.next(lua, total)? {
        match (kind, size) {
            (Kind::ZeroEnded, _) => return Err(Raise::argument(1, "option 's' has no fixed size")),
            (Kind::Chars, 0) => return Err(Raise::argument(1, "option 'c0' has no fixed size")),
            _ => total += gap + size,
        }
    }
    lua.return_number(total as f64)
}

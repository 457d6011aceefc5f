//! Lua values to JSON.

use super::{MAX_DEPTH, Settings, check_one_argument};
use crate::arguments::exact_integer;
use crate::vm::{Buffer, Index, Lua, Raise, Result, Return, Value};

struct Encoder<'f> {
    out: Buffer<'f>,
    settings: Settings,
}

pub fn encode(lua: &mut Lua<'_>) -> Result<Return> {
    check_one_argument(lua)?;
    let mut encoder = Encoder { out: lua.buffer(), settings: lua.run().json.get() };
    encoder.value(lua, 1, 1)?;
    lua.return_bytes(&encoder.out)
}

fn refusal(value: Value<'_>, reason: &str) -> Raise {
    Raise::message(format!("Cannot serialise {}: {reason}", value.type_name()))
}

impl Encoder<'_> {
    fn value(&mut self, lua: &mut Lua<'_>, index: Index, depth: i32) -> Result<()> {
        lua.spend(8)?;
        match lua.get(index) {
            Value::Nil | Value::Null => self.out.put(b"null"),
            Value::Boolean(value) => self.out.put(if value { b"true" } else { b"false" }),
            Value::Number(number) => self.number(number),
            Value::Bytes(text) => self.string(lua, text),
            Value::Table if depth > self.settings.encode_depth.min(MAX_DEPTH) => {
                Err(Raise::message(format!("Cannot serialise, excessive nesting ({depth})")))
            }
            Value::Table => match self.array_len(lua, index)? {
                0 => self.object(lua, index, depth),
                len => self.array(lua, index, len, depth),
            },
            other => Err(refusal(other, "type not supported")),
        }
    }

    /// The highest key if the table is to be an array, and otherwise 0.
    fn array_len(&self, lua: &mut Lua<'_>, table: Index) -> Result<i32> {
        let (mut highest, mut items) = (0, 0);
        lua.for_each(table, |lua, key| {
            highest = match lua.get(key) {
                Value::Number(key) if key >= 1.0 && key.fract() == 0.0 => highest.max(key as i32),
                _ => 0,
            };
            items += 1;
            Ok(highest > 0)
        })?;
        let Settings { sparse_ratio, sparse_safe, sparse_convert, .. } = self.settings;
        let is_sparse = sparse_ratio > 0
            && i64::from(highest) > items * i64::from(sparse_ratio)
            && highest > sparse_safe;
        if is_sparse && sparse_convert == 0 {
            return Err(refusal(Value::Table, "excessively sparse array"));
        }
        Ok(if is_sparse { 0 } else { highest })
    }

    fn array(&mut self, lua: &mut Lua<'_>, table: Index, len: i32, depth: i32) -> Result<()> {
        for position in 1..=len {
            self.out.put(if position == 1 { b"[" } else { b"," })?;
            self.value(lua, lua.push_item(table, position)?, depth + 1)?;
            lua.pop();
        }
        self.out.put(b"]")
    }

    fn object(&mut self, lua: &mut Lua<'_>, table: Index, depth: i32) -> Result<()> {
        self.out.put(b"{")?;
        let start = self.out.len();
        lua.for_each(table, |lua, key| {
            if self.out.len() > start {
                self.out.put(b",")?;
            }
            match lua.get(key) {
                Value::Bytes(name) => self.string(lua, name)?,
                Value::Number(number) => {
                    self.out.put(b"\"")?;
                    self.number(number)?;
                    self.out.put(b"\"")?;
                }
                other => return Err(refusal(other, "table key must be a number or string")),
            }
            self.out.put(b":")?;
            self.value(lua, key + 1, depth + 1).map(|()| true)
        })?;
        self.out.put(b"}")
    }

    fn string(&mut self, lua: &Lua<'_>, mut text: &[u8]) -> Result<()> {
        lua.spend(text.len() / 2)?;
        self.out.put(b"\"")?;
        let needs_escape = |byte: &u8| matches!(byte, ..0x20 | b'"' | b'\\' | b'/' | 0x7f);
        while let Some(at) = text.iter().position(needs_escape) {
            lua.spend(4)?;
            self.out.put(&text[..at])?;
            let byte = text[at];
            match b"\"\\/\x08\x0c\n\r\t".iter().position(|&short| short == byte) {
                Some(which) => self.out.put(&[b'\\', b"\"\\/bfnrt"[which]])?,
                None => {
                    let mut escape = *b"\\u0000";
                    hex::encode_to_slice([byte], &mut escape[4..]).expect("two digits");
                    self.out.put(&escape)?;
                }
            }
            text = &text[at + 1..];
        }
        self.out.put(text)?;
        self.out.put(b"\"")
    }

    fn number(&mut self, number: f64) -> Result<()> {
        let precision = self.settings.precision;
        let is_short =
            |integer: &i64| (1..10u64.pow(precision as u32)).contains(&integer.unsigned_abs());
        if let Some(integer) = exact_integer(number).filter(is_short) {
            return self.out.put(itoa::Buffer::new().format(integer).as_bytes());
        }
        match self.settings.encode_invalid {
            _ if number.is_finite() => self.out.put(general_form(number, precision).as_bytes()),
            0 => Err(refusal(Value::Number(number), "must not be NaN or Inf")),
            1 => self.out.put(number.to_string().to_lowercase().as_bytes()),
            _ => self.out.put(b"null"),
        }
    }
}

/// C's `%g`, with `precision` significant digits.
fn general_form(number: f64, precision: i32) -> String {
    let trim = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text.to_owned(),
    };
    let scientific = format!("{number:.*e}", precision as usize - 1);
    let (digits, exponent) = scientific.split_once('e').expect("an exponent");
    match exponent.parse().expect("an integer") {
        exponent if (-4..precision).contains(&exponent) => {
            trim(&format!("{number:.*}", (precision - 1 - exponent) as usize))
        }
        exponent => format!("{}e{exponent:+03}", trim(digits)),
    }
}

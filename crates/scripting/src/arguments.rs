//! Conveniences for natives: checked arguments with Lua's own complaints, and named fields.

use crate::vm::{Index, Lua, Native, Raise, Result, Return, Value};

impl<'f> Lua<'f> {
    #[cold]
    pub fn wrong_type(&self, index: Index, expected: &str) -> Raise {
        Raise::argument(index, format!("{expected} expected, got {}", self.arg(index).type_name()))
    }

    #[inline]
    pub fn check_text(&self, index: Index) -> Result<&'f [u8]> {
        match self.arg(index) {
            Value::Bytes(bytes) => Ok(bytes),
            Value::Number(_) if self.text(index).is_some() => self.check_text(index),
            _ => Err(self.wrong_type(index, "string")),
        }
    }

    #[inline]
    pub fn check_number(&self, index: Index) -> Result<f64> {
        let number = self.number(index).filter(|_| index <= self.arguments());
        number.ok_or_else(|| self.wrong_type(index, "number"))
    }

    pub fn check_integer(&self, index: Index) -> Result<i64> {
        self.check_number(index).map(to_integer)
    }

    pub fn integer_or(&self, index: Index, default: i64) -> Result<i64> {
        if self.arg(index).is_nil() { Ok(default) } else { self.check_integer(index) }
    }

    #[inline]
    pub fn check_table(&self, index: Index) -> Result<()> {
        if self.arg(index) == Value::Table { Ok(()) } else { Err(self.wrong_type(index, "table")) }
    }

    pub fn check_present(&self, index: Index) -> Result<()> {
        if index <= self.arguments() {
            Ok(())
        } else {
            Err(Raise::argument(index, "value expected"))
        }
    }

    /// Pushes copies of the arguments from `first` on.
    pub fn push_arguments(&self, first: Index) -> Result<()> {
        (first..=self.arguments()).try_for_each(|index| self.push_copy(index).map(drop))
    }

    /// Returns everything that was pushed.
    pub fn return_pushed(&self) -> Result<Return> {
        Ok(Return::Values(self.top() - self.arguments()))
    }

    pub fn return_bytes(&self, bytes: &[u8]) -> Result<Return> {
        self.spend(bytes.len() / 16)?;
        self.push_bytes(bytes).map(|_| Return::Values(1))
    }

    pub fn return_number(&self, number: impl Into<f64>) -> Result<Return> {
        self.push_number(number.into()).map(|_| Return::Values(1))
    }

    /// Hands the arguments to the stock function that this native guards.
    #[inline]
    pub fn run_stock(&mut self) -> Result<Return> {
        if self.top() > self.arguments() {
            self.truncate(self.arguments());
        }
        Ok(Return::Stock(self.arguments()))
    }

    #[inline]
    pub fn push_field(&mut self, table: Index, name: &str) -> Result<Index> {
        self.push_bytes(name.as_bytes())?;
        Ok(self.look_up(table))
    }

    /// Sets a field to the value that `push` pushes.
    #[inline]
    pub fn set_field(
        &mut self,
        table: Index,
        name: &str,
        push: impl FnOnce(&mut Self) -> Result<Index>,
    ) -> Result<()> {
        self.push_bytes(name.as_bytes())?;
        push(self)?;
        self.set(table)
    }

    /// Pushes a table whose one field is the value that `push` pushes.
    #[inline]
    pub fn push_tagged(
        &mut self,
        name: &str,
        push: impl FnOnce(&mut Self) -> Result<Index>,
    ) -> Result<Index> {
        let table = self.push_table(0)?;
        self.set_field(table, name, push)?;
        Ok(table)
    }

    pub fn count_entries(&mut self, table: Index) -> Result<usize> {
        let mut count = 0;
        self.for_each(table, |_, _| {
            count += 1;
            Ok(true)
        })?;
        Ok(count)
    }

    /// Puts natives in `table`. Each holds the function that it replaces as its upvalue.
    pub fn define(&mut self, table: Index, natives: &[(&str, Native)]) -> Result<()> {
        natives.iter().try_for_each(|&(name, native)| {
            self.set_field(table, name, |lua| {
                lua.push_field(table, name)?;
                lua.push_native(native, 1)
            })
        })
    }

    pub fn push_library(&mut self, natives: &[(&str, Native)]) -> Result<Index> {
        let table = self.push_table(0)?;
        self.define(table, natives)?;
        Ok(table)
    }
}

/// As C converts on x86-64, where a number out of range becomes the lowest integer.
#[inline]
pub fn to_integer(number: f64) -> i64 {
    if number < 2f64.powi(63) { number as i64 } else { i64::MIN }
}

/// The integer that `number` equals, if there is one.
#[inline]
pub fn exact_integer(number: f64) -> Option<i64> {
    Some(to_integer(number)).filter(|&integer| integer as f64 == number)
}

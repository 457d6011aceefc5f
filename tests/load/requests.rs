//! The commands of a load, encoded once and patched for each use.

use std::cell::RefCell;
use std::num::NonZero;
use std::rc::Rc;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use memchr::memmem;
use mortise_resp::encode_command;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Alphanumeric, Zipf};

/// What stands in for each placeholder until it is patched. No value has these bytes.
const KEY_MARK: &str = "\0\0\0\0\0\0\0\0\0";
const DIGIT_MARK: &str = "\u{1}";
const ZIPF_EXPONENT: f64 = 0.99;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Choice {
    Uniform,
    Zipf,
    /// Every key in order, however long that takes
    EachOnce,
}

struct Template {
    bytes: Vec<u8>,
    keys_at: Vec<usize>,
    digits_at: Vec<usize>,
}

impl Template {
    fn new(words: &[String], value: &str) -> Self {
        let fill = |word: &String| {
            word.replace("{key}", KEY_MARK).replace("{digit}", DIGIT_MARK).replace("{value}", value)
        };
        let mut bytes = Vec::new();
        encode_command(&mut bytes, &words.iter().map(fill).collect::<Vec<_>>());
        let places = |mark| memmem::find_iter(&bytes, mark).collect();
        Self { keys_at: places(KEY_MARK), digits_at: places(DIGIT_MARK), bytes }
    }
}

/// What the connections share.
struct Source {
    templates: Vec<Template>,
    rng: SmallRng,
    keys: u32,
    choice: Choice,
    zipf: Zipf<f64>,
    keys_given: u32,
}

impl Source {
    fn next_key(&mut self) -> Option<u32> {
        match self.choice {
            Choice::Uniform => Some(self.rng.random_range(..self.keys)),
            Choice::Zipf => Some(self.rng.sample(self.zipf) as u32 - 1),
            Choice::EachOnce => (self.keys_given < self.keys).then(|| {
                self.keys_given += 1;
                self.keys_given - 1
            }),
        }
    }
}

/// One connection's place in the cycle. Clone it for each.
#[derive(Clone)]
pub struct Cycle {
    source: Rc<RefCell<Source>>,
    step: usize,
    key: [u8; KEY_MARK.len()],
}

impl Cycle {
    pub fn new(
        words: &[String],
        value_bytes: usize,
        keys: NonZero<u32>,
        choice: Choice,
    ) -> Result<Self> {
        ensure!(keys.ilog10() < KEY_MARK.len() as u32, "too many keys");
        // Not the same in every run, which would ask again for what the caches still hold.
        let mut rng = SmallRng::seed_from_u64(std::process::id().into());
        let value: String =
            (0..value_bytes).map(|_| char::from(rng.sample(Alphanumeric))).collect();
        let templates = words.split(|word| word == ";").map(|words| Template::new(words, &value));
        let source = Source {
            templates: templates.collect(),
            rng,
            keys: keys.get(),
            choice,
            zipf: Zipf::new(keys.get().into(), ZIPF_EXPONENT)?,
            keys_given: 0,
        };
        Ok(Self { source: Rc::new(source.into()), step: 0, key: Default::default() })
    }

    /// Appends `count` commands, or as many as are left, and returns how many.
    pub fn write(&mut self, out: &mut Vec<u8>, count: usize) -> usize {
        let source = &mut *self.source.borrow_mut();
        for written in 0..count {
            if self.step == 0 {
                let Some(mut key) = source.next_key() else { return written };
                for digit in self.key.iter_mut().rev() {
                    (*digit, key) = (b'0' + (key % 10) as u8, key / 10);
                }
            }
            let (template, start) = (&source.templates[self.step], out.len());
            out.extend_from_slice(&template.bytes);
            for at in &template.keys_at {
                out[start + at..][..self.key.len()].copy_from_slice(&self.key);
            }
            for at in &template.digits_at {
                out[start + at] = source.rng.random_range(b'0'..=b'9');
            }
            self.step = if self.step + 1 == source.templates.len() { 0 } else { self.step + 1 };
        }
        count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_keeps_its_key_and_connections_share_the_keys_out() {
        let words = ["GET", "k{key}", ";", "DEL", "{key}"].map(String::from);
        let mut one = Cycle::new(&words, 0, NonZero::new(2).unwrap(), Choice::EachOnce).unwrap();
        let (mut other, mut out) = (one.clone(), Vec::new());
        assert_eq!(one.write(&mut out, 1), 1);
        assert_eq!(other.write(&mut out, 9), 2);
        assert_eq!(one.write(&mut out, 9), 1);
        let text = String::from_utf8(out).unwrap();
        let words: Vec<_> = text.lines().filter(|line| !line.starts_with(['*', '$'])).collect();
        assert_eq!(words.join(" "), "GET k000000000 GET k000000001 DEL 000000001 DEL 000000000");
    }
}

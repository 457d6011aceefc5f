//! Creating a filter and adding to it.

use mortise_resp::{Args, parse_integer};
use mortise_store::Entry;
use mortise_store::values::bloom::{Bloom, Refusal, Settings};

use super::reading::NOT_FOUND;
use crate::Error;
use crate::args::{float, keyword};
use crate::call::SlotCall;
use crate::error::Outcome;

const DEFAULTS: Settings = Settings { error_rate: 0.01, capacity: 100, expansion: 2 };

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::fixed(match refusal {
            Refusal::Full => "ERR non scaling filter is full",
            Refusal::TooLarge => "ERR Insufficient memory to create filter",
        })
    }
}

fn error_rate(word: &[u8]) -> Result<f64, Error> {
    let rate = float(word).map_err(|_| Error::fixed("ERR bad error rate"))?;
    let range = Error::fixed("ERR error rate must be in the range (0.000000, 1.000000)");
    Some(rate).filter(|&rate| rate > 0.0 && rate < 1.0).ok_or(range)
}

fn within(name: &str, word: &[u8], least: u32, most: u32) -> Result<u32, Error> {
    let number = parse_integer(word).ok_or_else(|| Error::new(format!("ERR bad {name}")))?;
    let number = u32::try_from(number).ok().filter(|number| (least..=most).contains(number));
    number.ok_or_else(|| Error::new(format!("ERR {name} must be in the range [{least}, {most}]")))
}

fn capacity(word: &[u8]) -> Result<u64, Error> {
    within("capacity", word, 1, 1 << 30).map(u64::from)
}

/// How a new filter is to grow.
#[derive(Default)]
struct Growth {
    expansion: Option<u32>,
    is_fixed: bool,
}

impl Growth {
    fn take<'a>(&mut self, option: &[u8], words: &mut impl Iterator<Item = &'a [u8]>) -> Outcome {
        match option {
            b"NONSCALING" => self.is_fixed = true,
            b"EXPANSION" => {
                self.expansion =
                    Some(within("expansion", words.next().ok_or(Error::SYNTAX)?, 0, 32768)?)
            }
            _ => return Err(Error::SYNTAX),
        }
        Ok(())
    }

    fn expansion(&self) -> Result<u32, Error> {
        match (self.is_fixed, self.expansion) {
            (true, Some(1..)) => Err(Error::fixed("ERR Nonscaling filters cannot expand")),
            (true, _) => Ok(0),
            (false, expansion) => Ok(expansion.unwrap_or(DEFAULTS.expansion)),
        }
    }
}

fn create(call: &mut SlotCall, key: &[u8], settings: Settings) -> Outcome {
    let filter = Bloom::new(settings, call.largest_value_bytes())?;
    call.db.insert(Entry::build(key, None, |editor| editor.set_large(filter)));
    Ok(())
}

pub fn reserve(call: &mut SlotCall, args: Args) -> Outcome {
    let (error_rate, capacity) = (error_rate(&args[2])?, capacity(&args[3])?);
    let (mut growth, mut words) = (Growth::default(), args.from(4));
    while let Some(option) = words.next() {
        growth.take(&keyword(option), &mut words)?;
    }
    let settings = Settings { error_rate, capacity, expansion: growth.expansion()? };
    if call.db.peek_view::<Bloom>(&args[1])?.is_some() {
        return Err(Error::fixed("ERR item exists"));
    }
    create(call, &args[1], settings)?;
    call.out.ok();
    Ok(())
}

pub fn add(call: &mut SlotCall, args: Args) -> Outcome {
    prepare(call, &args[1], Some(DEFAULTS))?;
    let most = call.largest_value_bytes();
    let added = call.db.edit::<Bloom, _>(&args[1], |filter| filter.add(&args[2], most))?;
    call.out.boolean(added.ok_or(NOT_FOUND)??);
    Ok(())
}

pub fn add_many(call: &mut SlotCall, args: Args) -> Outcome {
    add_from(call, args, 2, Some(DEFAULTS))
}

pub fn insert(call: &mut SlotCall, args: Args) -> Outcome {
    let (mut settings, mut growth, mut creates, mut words) =
        (DEFAULTS, Growth::default(), true, args.from(2));
    loop {
        match &*keyword(words.next().ok_or_else(|| Error::arity("bf.insert"))?) {
            b"ITEMS" if words.len() == 0 => return Err(Error::arity("bf.insert")),
            b"ITEMS" => break,
            b"CAPACITY" => settings.capacity = capacity(words.next().ok_or(Error::SYNTAX)?)?,
            b"ERROR" => settings.error_rate = error_rate(words.next().ok_or(Error::SYNTAX)?)?,
            b"NOCREATE" => creates = false,
            option => growth.take(option, &mut words)?,
        }
    }
    settings.expansion = growth.expansion()?;
    add_from(call, args, args.len() - words.len(), creates.then_some(settings))
}

/// Sees to it that `key` holds a filter.
fn prepare(call: &mut SlotCall, key: &[u8], settings: Option<Settings>) -> Outcome {
    match call.db.peek_view::<Bloom>(key)? {
        Some(_) => Ok(()),
        None => create(call, key, settings.ok_or(NOT_FOUND)?),
    }
}

/// Adds the words from `first` on. As in RedisBloom, the reply ends at the first item that is refused.
fn add_from(call: &mut SlotCall, args: Args, first: usize, settings: Option<Settings>) -> Outcome {
    prepare(call, &args[1], settings)?;
    let (most, writes, mut added) =
        (call.largest_value_bytes(), call.db.activity().writes, Vec::new());
    let outcome = call.db.edit::<Bloom, _>(&args[1], |filter| {
        args.from(first)
            .try_for_each(|item| filter.add(item, most).map(|is_new| added.push(is_new)))
    })?;
    let refusal = outcome.and_then(Result::err);
    call.out.array(added.len() + usize::from(refusal.is_some()));
    added.iter().for_each(|&is_new| call.out.boolean(is_new));
    if let Some(refusal) = refusal {
        call.out.error(Error::from(refusal).message());
        // A replica, whose limits may differ, must not take the rest.
        if call.db.activity().writes > writes {
            call.log(&args.from(0).take(first + added.len()).collect::<Vec<_>>());
        }
    }
    Ok(())
}

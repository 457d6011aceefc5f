//! How each kind of setting is read, shown and described.

use std::fmt::Display;
use std::num::NonZero;
use std::ops::RangeInclusive;
use std::path::{self, PathBuf};
use std::thread;
use std::time::Duration;

use mortise_commands::pubsub::Class;
use mortise_resp::parse_integer;

pub trait Kind {
    type Value;

    /// Where Redis has the same refusal, the error is Redis's text.
    fn parse(&self, text: &str) -> Result<Self::Value, String>;
    /// What `CONFIG GET` shows, which `parse` reads back.
    fn show(&self, value: &Self::Value) -> String;
    fn allowed(&self) -> String;

    /// Gives a setting a new value. Some kinds keep the parts that `text` does not mention.
    fn update(&self, value: &mut Self::Value, text: &str) -> Result<(), String> {
        self.parse(text).map(|parsed| *value = parsed)
    }

    /// Whether the value is kept out of `CONFIG GET` and of messages.
    fn is_secret(&self) -> bool {
        false
    }
}

const NOT_AN_INTEGER: &str = "argument couldn't be parsed into an integer";

type Units = [(&'static str, i128)];

/// As in Redis, `1k` is 1000 bytes and `1kb` is 1024.
const BYTES: &Units = &[
    ("", 1),
    ("b", 1),
    ("k", 1000),
    ("m", 1_000_000),
    ("g", 1_000_000_000),
    ("kb", 1 << 10),
    ("mb", 1 << 20),
    ("gb", 1 << 30),
];
const MILLISECONDS: &Units = &[("", 1), ("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000)];
const SECONDS: &Units = &[("", 1), ("s", 1), ("m", 60), ("h", 3600)];

/// A whole number followed by one of `units`.
fn quantity(text: &str, units: &Units) -> Option<i128> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (_, scale) = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
    Some(i128::from(parse_integer(number.as_bytes())?) * scale)
}

fn within<T>(number: i128, range: &RangeInclusive<T>) -> Result<T, String>
where
    T: TryFrom<i128> + PartialOrd + Display,
{
    T::try_from(number).ok().filter(|number| range.contains(number)).ok_or_else(|| {
        format!("argument must be between {} and {} inclusive", range.start(), range.end())
    })
}

fn span<T: Display>(range: &RangeInclusive<T>) -> String {
    format!("{} to {}", range.start(), range.end())
}

pub struct Integer<T>(pub RangeInclusive<T>);

impl<T: TryFrom<i128> + PartialOrd + Display> Kind for Integer<T> {
    type Value = T;

    fn parse(&self, text: &str) -> Result<T, String> {
        within(parse_integer(text.as_bytes()).ok_or(NOT_AN_INTEGER)?.into(), &self.0)
    }

    fn show(&self, value: &T) -> String {
        value.to_string()
    }

    fn allowed(&self) -> String {
        span(&self.0)
    }
}

pub struct Threads;

impl Threads {
    const COUNT: Integer<usize> = Integer(1..=1024);
}

impl Kind for Threads {
    type Value = usize;

    fn parse(&self, text: &str) -> Result<usize, String> {
        if text.eq_ignore_ascii_case("auto") {
            return Ok(thread::available_parallelism().map_or(1, NonZero::get));
        }
        Self::COUNT.parse(text)
    }

    fn show(&self, value: &usize) -> String {
        value.to_string()
    }

    fn allowed(&self) -> String {
        format!("auto, or {}", Self::COUNT.allowed())
    }
}

/// A number of bytes.
pub struct Size(pub RangeInclusive<usize>);

impl Kind for Size {
    type Value = usize;

    fn parse(&self, text: &str) -> Result<usize, String> {
        let bytes = quantity(text, BYTES).filter(|bytes| *bytes >= 0);
        within(bytes.ok_or("argument must be a memory value")?, &self.0)
    }

    fn show(&self, value: &usize) -> String {
        value.to_string()
    }

    fn allowed(&self) -> String {
        let brief = |bytes: usize| {
            let exact = BYTES.iter().rev().find(|(_, scale)| bytes as i128 % scale == 0);
            exact.map_or(String::new(), |(unit, scale)| format!("{}{unit}", bytes as i128 / scale))
        };
        match *self.0.end() {
            end if end >= isize::MAX as usize && *self.0.start() == 0 => "a size".into(),
            end if end >= isize::MAX as usize => format!("{} or more", brief(*self.0.start())),
            end => format!("{} to {}", brief(*self.0.start()), brief(end)),
        }
    }
}

/// A size where 0 means no limit, which the rest of the node sees as `usize::MAX`.
pub struct Limit;

impl Kind for Limit {
    type Value = usize;

    fn parse(&self, text: &str) -> Result<usize, String> {
        Size(0..=usize::MAX).parse(text).map(|bytes| if bytes == 0 { usize::MAX } else { bytes })
    }

    fn show(&self, value: &usize) -> String {
        if *value == usize::MAX { 0 } else { *value }.to_string()
    }

    fn allowed(&self) -> String {
        "a size, or 0 for no limit".into()
    }
}

/// A [`Limit`], alone or in Redis's form: `CLASS HARD SOFT SECONDS`.
pub struct OutputLimit;

/// What a client may leave unread. The lower of the two applies to a subscriber.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputLimits {
    pub normal: usize,
    pub pubsub: usize,
}

impl Kind for OutputLimit {
    type Value = OutputLimits;

    fn parse(&self, text: &str) -> Result<OutputLimits, String> {
        let mut limits = OutputLimits { normal: usize::MAX, pubsub: usize::MAX };
        self.update(&mut limits, text).map(|()| limits)
    }

    fn update(&self, limits: &mut OutputLimits, text: &str) -> Result<(), String> {
        let words: Vec<_> = text.split_ascii_whitespace().collect();
        let classes = match words.as_chunks() {
            ([], [limit]) => return Limit.parse(limit).map(|limit| limits.normal = limit),
            (classes @ [_, ..], []) => classes,
            _ => return Err("Wrong number of arguments in buffer limit configuration.".into()),
        };
        for &[class, hard, soft, soft_seconds] in classes {
            let limit = match &*class.to_ascii_lowercase() {
                "normal" => &mut limits.normal,
                "pubsub" => &mut limits.pubsub,
                _ => Err("Invalid client class specified in buffer limit configuration.")?,
            };
            if [soft, soft_seconds] != ["0"; 2] {
                return Err("soft limits are not supported".into());
            }
            *limit = Limit.parse(hard).map_err(
                |_| "Error in hard, soft or soft_seconds setting in buffer limit configuration.",
            )?;
        }
        Ok(())
    }

    fn show(&self, OutputLimits { normal, pubsub }: &OutputLimits) -> String {
        format!("normal {} 0 0 pubsub {} 0 0", Limit.show(normal), Limit.show(pubsub))
    }

    fn allowed(&self) -> String {
        format!(
            "\"normal SIZE 0 0\", \"pubsub SIZE 0 0\" or both; for normal also {}",
            Limit.allowed()
        )
    }
}

/// Classes of keyspace event, a letter for each.
pub struct EventClasses;

impl Kind for EventClasses {
    type Value = Class;

    fn parse(&self, text: &str) -> Result<Class, String> {
        Class::from_letters(text)
            .ok_or_else(|| "Invalid event class character. Use 'Ag$lshzxeKEtmdn'.".into())
    }

    fn show(&self, value: &Class) -> String {
        value.to_string()
    }

    fn allowed(&self) -> String {
        "any of the letters KEAg$lshzxetdnm".into()
    }
}

/// A duration whose bare numbers are milliseconds.
pub struct Millis(pub RangeInclusive<u64>);

impl Kind for Millis {
    type Value = Duration;

    fn parse(&self, text: &str) -> Result<Duration, String> {
        within(quantity(text, MILLISECONDS).ok_or(NOT_AN_INTEGER)?, &self.0)
            .map(Duration::from_millis)
    }

    fn show(&self, value: &Duration) -> String {
        value.as_millis().to_string()
    }

    fn allowed(&self) -> String {
        format!("{} milliseconds, or with a unit: ms, s, m, h", span(&self.0))
    }
}

/// A duration in whole seconds.
pub struct Seconds(pub RangeInclusive<u64>);

impl Kind for Seconds {
    type Value = Duration;

    fn parse(&self, text: &str) -> Result<Duration, String> {
        within(quantity(text, SECONDS).ok_or(NOT_AN_INTEGER)?, &self.0).map(Duration::from_secs)
    }

    fn show(&self, value: &Duration) -> String {
        value.as_secs().to_string()
    }

    fn allowed(&self) -> String {
        format!("{} seconds, or with a unit: s, m, h", span(&self.0))
    }
}

/// One of a few words, each standing for a value.
pub struct OneOf<T: 'static>(pub &'static [(&'static str, T)]);

impl<T: Copy + PartialEq> Kind for OneOf<T> {
    type Value = T;

    fn parse(&self, text: &str) -> Result<T, String> {
        let choice = self.0.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
        choice
            .map(|(_, value)| *value)
            .ok_or_else(|| format!("argument(s) must be one of the following: {}", self.allowed()))
    }

    fn show(&self, value: &T) -> String {
        self.0.iter().find(|(_, choice)| choice == value).map_or("", |(word, _)| word).into()
    }

    fn allowed(&self) -> String {
        self.0.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(", ")
    }
}

pub struct YesNo;

impl YesNo {
    const WORDS: OneOf<bool> = OneOf(&[("yes", true), ("no", false)]);
}

impl Kind for YesNo {
    type Value = bool;

    fn parse(&self, text: &str) -> Result<bool, String> {
        Self::WORDS.parse(text).map_err(|_| "argument must be 'yes' or 'no'".into())
    }

    fn show(&self, value: &bool) -> String {
        Self::WORDS.show(value)
    }

    fn allowed(&self) -> String {
        Self::WORDS.allowed()
    }
}

pub struct Word;

impl Kind for Word {
    type Value = String;

    fn parse(&self, text: &str) -> Result<String, String> {
        let is_word = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
        is_word.then(|| text.into()).ok_or_else(|| format!("argument must be {}", self.allowed()))
    }

    fn show(&self, value: &String) -> String {
        value.clone()
    }

    fn allowed(&self) -> String {
        "printable ASCII without spaces".into()
    }
}

pub struct FilePath;

impl Kind for FilePath {
    type Value = PathBuf;

    fn parse(&self, text: &str) -> Result<PathBuf, String> {
        // In a TOML string, the backslashes of "data\node" are escapes.
        if text.is_empty() || text.contains(char::is_control) {
            return Err("argument must be a path without control characters".into());
        }
        Ok(text.into())
    }

    /// In full, since a client does not know the node's working directory.
    fn show(&self, value: &PathBuf) -> String {
        path::absolute(value).as_ref().unwrap_or(value).display().to_string()
    }

    fn allowed(&self) -> String {
        "a path".into()
    }
}

/// A value, or nothing for none.
pub struct Optional<K>(pub K);

impl<K: Kind> Kind for Optional<K> {
    type Value = Option<K::Value>;

    fn parse(&self, text: &str) -> Result<Self::Value, String> {
        (!text.is_empty()).then(|| self.0.parse(text)).transpose()
    }

    fn show(&self, value: &Self::Value) -> String {
        value.as_ref().map(|value| self.0.show(value)).unwrap_or_default()
    }

    fn allowed(&self) -> String {
        self.0.allowed()
    }
}

/// A Redis setting of which Mortise supports one value: its kind, that value, and why.
pub struct Only<K>(pub K, pub &'static str, pub &'static str);

impl<K: Kind> Kind for Only<K> {
    type Value = K::Value;

    fn parse(&self, text: &str) -> Result<K::Value, String> {
        let Self(kind, only, reason) = self;
        let value = kind.parse(text)?;
        if kind.show(&value) == *only { Ok(value) } else { Err(reason.to_string()) }
    }

    fn show(&self, value: &K::Value) -> String {
        self.0.show(value)
    }

    fn allowed(&self) -> String {
        format!("only {:?}", self.1)
    }
}

//! Makes random calls of one command from templates.

use std::fmt;

use fastrand::Rng;

use super::arguments::argument;
use super::comparison::Comparison;

pub struct Generator {
    /// As in `COMMAND LIST`.
    pub name: &'static str,
    /// How often it is picked.
    pub weight: usize,
    pub pipelined: bool,
    /// Words between spaces. `<kind>` is a random argument, and `a|b` is one of the two.
    required: &'static str,
    /// A few of these follow, in any order.
    options: &'static [&'static str],
    comparison: Comparison,
}

pub const fn command(name: &'static str, required: &'static str) -> Generator {
    Generator {
        name,
        weight: 8,
        pipelined: true,
        required,
        options: &[],
        comparison: Comparison::Exact,
    }
}

impl Generator {
    pub const fn options(self, options: &'static [&'static str]) -> Self {
        Self { options, ..self }
    }

    pub const fn compared(self, comparison: Comparison) -> Self {
        Self { comparison, ..self }
    }

    pub const fn alone(self) -> Self {
        Self { pipelined: false, ..self }
    }

    pub const fn often(self) -> Self {
        Self { weight: 40, ..self }
    }

    pub const fn seldom(self) -> Self {
        Self { weight: 1, ..self }
    }

    /// About one in eight is spoiled. No word moves, or a small number could become an expiry.
    pub fn request(&self, rng: &mut Rng) -> Request {
        let mut words: Vec<_> = self.name.split('|').map(|name| any_case(name, rng)).collect();
        let name_words = words.len();
        expand(self.required, rng, &mut words);
        for _ in 0..rng.usize(..=3) {
            rng.choice(self.options).inspect(|option| expand(option, rng, &mut words));
        }
        match rng.u8(..32) {
            0 | 1 if words.len() > name_words => drop(words.pop()),
            2 => words.push(argument("junk", rng)),
            3 => *rng.choice(&mut words).unwrap() = argument("junk", rng),
            _ => {}
        }
        Request { words, comparison: self.comparison }
    }
}

fn expand(template: &str, rng: &mut Rng, words: &mut Vec<Vec<u8>>) {
    for choices in template.split_whitespace() {
        let choice = rng.choice(choices.split('|').collect::<Vec<_>>()).unwrap();
        words.push(match choice.strip_prefix('<') {
            Some(kind) => argument(kind.trim_end_matches('>'), rng),
            None if choice.contains(char::is_lowercase) => choice.into(),
            None => any_case(choice, rng),
        });
    }
}

fn any_case(keyword: &str, rng: &mut Rng) -> Vec<u8> {
    let recase =
        |byte: u8| if rng.bool() { byte.to_ascii_lowercase() } else { byte.to_ascii_uppercase() };
    keyword.bytes().map(recase).collect()
}

pub struct Request {
    pub words: Vec<Vec<u8>>,
    pub comparison: Comparison,
}

impl Request {
    pub fn new(words: &[impl AsRef<[u8]>], comparison: Comparison) -> Self {
        Self { words: words.iter().map(|word| word.as_ref().into()).collect(), comparison }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.words.iter().try_for_each(|word| write!(formatter, "\"{}\" ", abridged(word, 60)))
    }
}

pub fn abridged(bytes: &[u8], most: usize) -> String {
    match bytes.get(..most) {
        Some(start) => format!("{}... ({} bytes)", start.escape_ascii(), bytes.len()),
        None => bytes.escape_ascii().to_string(),
    }
}

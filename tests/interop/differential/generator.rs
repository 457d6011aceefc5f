//! Makes random calls of one command from templates.

use std::fmt;

use fastrand::Rng;

use super::arguments::argument;
use super::comparison::Comparison;
use super::pair::Pair;

pub struct Generator {
    /// As in `COMMAND LIST`.
    pub name: &'static str,
    /// How often it is picked.
    pub weight: usize,
    pub pipelined: bool,
    /// Takes the place of the templates.
    pub scenario: Option<Scenario>,
    /// Words between spaces. `<kind>` is a random argument, and `a|b` is one of the two.
    /// `a,b*` repeats `a b`, at times hundreds of times. `#a` is a count and so many of `a`.
    required: &'static str,
    /// A few of these follow, in any order.
    options: &'static [&'static str],
    comparison: Comparison,
    in_transaction: bool,
}

/// Any number of exchanges, which leave both servers with the same data.
pub type Scenario = fn(&mut Pair, &mut Rng);

pub const fn command(name: &'static str, required: &'static str) -> Generator {
    Generator {
        name,
        weight: 8,
        pipelined: true,
        scenario: None,
        required,
        options: &[],
        comparison: Comparison::Exact,
        in_transaction: false,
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

    pub const fn scenario(self, scenario: Scenario) -> Self {
        Self { scenario: Some(scenario), ..self.alone() }
    }

    /// Between `MULTI` and `EXEC`, where a blocking command replies at once.
    pub const fn in_transaction(self) -> Self {
        Self { in_transaction: true, ..self }
    }

    pub fn requests(&self, rng: &mut Rng) -> Vec<Request> {
        let request = self.request(rng);
        if !self.in_transaction {
            return vec![request];
        }
        // `EXEC` brings the reply, or refuses to.
        let exec = Request::new(&["EXEC"], self.comparison);
        vec![Request::new(&["MULTI"], Comparison::Exact), request, exec]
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
    for part in template.split_whitespace() {
        if let Some(group) = part.strip_suffix('*').filter(|group| group.ends_with('>')) {
            for _ in 0..repeats(rng) {
                group.split(',').for_each(|choices| words.push(word(choices, rng)));
            }
        } else if let Some(choices) = part.strip_prefix('#').filter(|rest| rest.starts_with('<')) {
            let count = rng.usize(1..=3);
            let claimed = if rng.u8(..20) == 0 { rng.usize(..5) } else { count };
            words.push(claimed.to_string().into());
            words.extend((0..count).map(|_| word(choices, rng)));
        } else {
            words.push(word(part, rng));
        }
    }
}

/// At times enough to make a packed value large in one step.
fn repeats(rng: &mut Rng) -> usize {
    match rng.u8(..60) {
        0 => rng.usize(500..1500),
        1..4 => rng.usize(20..200),
        _ => rng.usize(1..5),
    }
}

fn word(choices: &str, rng: &mut Rng) -> Vec<u8> {
    let choice = rng.choice(choices.split('|').collect::<Vec<_>>()).unwrap();
    match choice.strip_prefix('<') {
        Some(kind) => argument(kind.trim_end_matches('>'), rng),
        None if choice.contains(char::is_lowercase) => choice.into(),
        None => any_case(choice, rng),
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
    /// A whole command from a template, never spoiled.
    pub fn from_template(template: &str, comparison: Comparison, rng: &mut Rng) -> Self {
        let mut words = Vec::new();
        expand(template, rng, &mut words);
        Self { words, comparison }
    }

    pub fn new(words: &[impl AsRef<[u8]>], comparison: Comparison) -> Self {
        Self { words: words.iter().map(|word| word.as_ref().into()).collect(), comparison }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (shown, rest) = self.words.split_at(self.words.len().min(24));
        shown.iter().try_for_each(|word| write!(formatter, "\"{}\" ", abridged(word, 60)))?;
        if rest.is_empty() { Ok(()) } else { write!(formatter, "and {} more", rest.len()) }
    }
}

pub fn abridged(bytes: &[u8], most: usize) -> String {
    match bytes.get(..most) {
        Some(start) => format!("{}... ({} bytes)", start.escape_ascii(), bytes.len()),
        None => bytes.escape_ascii().to_string(),
    }
}

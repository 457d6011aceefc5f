//! One set of commands, keys and channels. A request must fit a single selector whole.

use bitflags::bitflags;
use mortise_resp::Args;

use super::command_rules::{CommandRules, Source};
use super::denial::Denial;
use super::user::Fault;
use crate::args::keyword;
use crate::command::{Access, Command, Flags};
use crate::{glob, sort};

bitflags! {
    /// A command that only learns facts about a key, such as its length, needs neither.
    #[derive(Clone, Copy, PartialEq)]
    pub struct Use: u8 {
        const READ = 1;
        const WRITE = 2;
    }
}

impl From<Access> for Use {
    fn from(access: Access) -> Self {
        let mut needed = Self::empty();
        needed.set(Self::READ, access.contains(Access::ACCESS));
        needed
            .set(Self::WRITE, access.intersects(Access::UPDATE | Access::INSERT | Access::DELETE));
        needed
    }
}

/// The patterns are `None` where everything is allowed.
#[derive(Clone)]
pub struct Selector {
    commands: CommandRules,
    keys: Option<Vec<(Vec<u8>, Use)>>,
    channels: Option<Vec<Vec<u8>>>,
}

impl Default for Selector {
    fn default() -> Self {
        Self {
            commands: CommandRules::new(false),
            keys: Some(Vec::new()),
            channels: Some(Vec::new()),
        }
    }
}

/// Names and patterns are shown between spaces.
pub fn is_one_word(text: &[u8]) -> bool {
    !text.iter().any(|byte| b"\0\x0b".contains(byte) || byte.is_ascii_whitespace())
}

impl Selector {
    pub fn apply(&mut self, rule: &[u8], source: Source) -> Result<(), Fault> {
        match (&*keyword(rule), rule) {
            (b"ALLKEYS" | b"~*", _) => self.keys = None,
            (b"RESETKEYS", _) => self.keys = Some(Vec::new()),
            (b"ALLCHANNELS" | b"&*", _) => self.channels = None,
            (b"RESETCHANNELS", _) => self.channels = Some(Vec::new()),
            (b"ALLCOMMANDS", _) => self.commands = CommandRules::new(true),
            (b"NOCOMMANDS", _) => self.commands = CommandRules::new(false),
            (_, [b'+' | b'-', ..]) => self.commands.apply(rule, source)?,
            (_, [b'~' | b'%', ..]) => self.add_key_pattern(rule)?,
            (_, [b'&', pattern @ ..]) => {
                let patterns = self.channels.as_mut().ok_or(Fault::AfterAllChannels)?;
                if !is_one_word(pattern) {
                    return Err(Fault::Syntax);
                }
                if !patterns.iter().any(|known| known == pattern) {
                    patterns.push(pattern.into());
                }
            }
            _ => return Err(Fault::Syntax),
        }
        Ok(())
    }

    fn add_key_pattern(&mut self, rule: &[u8]) -> Result<(), Fault> {
        let patterns = self.keys.as_mut().ok_or(Fault::AfterAllKeys)?;
        let mut parts = rule.splitn(2, |&byte| byte == b'~');
        let (prefix, pattern) =
            (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let letter = |letter: &u8| match letter.to_ascii_uppercase() {
            b'R' => Ok(Use::READ),
            b'W' => Ok(Use::WRITE),
            _ => Err(Fault::Syntax),
        };
        let granted = match prefix {
            [] => Use::all(),
            [_percent, letters @ ..] => letters.iter().map(letter).collect::<Result<_, _>>()?,
        };
        if granted.is_empty() || !is_one_word(pattern) {
            return Err(Fault::Syntax);
        }
        match patterns.iter_mut().find(|(known, _)| known == pattern) {
            Some((_, earlier)) => *earlier |= granted,
            None => patterns.push((pattern.into(), granted)),
        }
        // It is stored as `~*`, which no pattern may follow.
        self.keys.take_if(|patterns| patterns.contains(&(b"*".into(), Use::all())));
        Ok(())
    }

    pub fn allows_all(&self) -> bool {
        self.keys.is_none() && self.channels.is_none() && self.commands.allows_all()
    }

    pub fn allows_key(&self, key: &[u8], needed: Use) -> bool {
        let fits = |(pattern, granted): &(Vec<u8>, Use)| {
            granted.contains(needed) && glob::matches(pattern, key)
        };
        self.keys.as_ref().is_none_or(|patterns| patterns.iter().any(fits))
    }

    /// A subscription to a pattern needs a rule with that very pattern.
    pub fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        let fits =
            |rule: &Vec<u8>| if is_pattern { rule == name } else { glob::matches(rule, name) };
        self.channels.as_ref().is_none_or(|rules| rules.iter().any(fits))
    }

    /// For a call whose arity is right.
    pub fn check(&self, command: &Command, args: Args) -> Result<(), Denial> {
        if !self.commands.allows(command, args) {
            return Err(Denial::Command);
        }
        if let Some(patterns) = &self.keys {
            self.check_keys(command, args)?;
            let reads_all = |(pattern, granted): &(Vec<u8>, Use)| {
                pattern == b"*" && granted.contains(Use::READ)
            };
            if matches!(command.name, "sort" | "sort_ro") && !patterns.iter().any(reads_all) {
                sort::option_with_pattern(args).map(Denial::SortPattern).map_or(Ok(()), Err)?;
            }
        }
        if command.flags.contains(Flags::PUBSUB) {
            let mut channels = match command.name {
                "publish" | "spublish" => 1..2,
                "subscribe" | "ssubscribe" | "psubscribe" => 1..args.len(),
                _ => 0..0,
            };
            let is_denied =
                |&at: &usize| !self.allows_channel(&args[at], command.name == "psubscribe");
            channels.find(is_denied).map(Denial::Channel).map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    fn check_keys(&self, command: &Command, args: Args) -> Result<(), Denial> {
        for spec in command.keys.iter().filter(|spec| !spec.access.contains(Access::NOT_KEY)) {
            // Most rules allow the most that the command can do, and its options need not be read.
            let mut narrowed = None;
            for at in spec.positions(args) {
                let Some(key) = args.get(at) else { continue };
                let is_allowed = self.allows_key(key, spec.access.into())
                    || spec.access_rule.is_some_and(|rule| {
                        let narrow = || rule(&args.from(0).collect::<Vec<_>>());
                        self.allows_key(key, (*narrowed.get_or_insert_with(narrow)).into())
                    });
                if !is_allowed {
                    return Err(Denial::Key(at));
                }
            }
        }
        Ok(())
    }

    pub fn command_words(&self) -> Vec<Vec<u8>> {
        self.commands.words()
    }

    pub fn key_words(&self) -> Vec<Vec<u8>> {
        let word = |(pattern, granted): &(Vec<u8>, Use)| {
            let prefix: &[u8] = match *granted {
                Use::READ => b"%R~",
                Use::WRITE => b"%W~",
                _ => b"~",
            };
            [prefix, pattern].concat()
        };
        self.keys.as_ref().map_or(vec![b"~*".into()], |keys| keys.iter().map(word).collect())
    }

    pub fn channel_words(&self) -> Vec<Vec<u8>> {
        let word = |pattern: &Vec<u8>| [b"&", &pattern[..]].concat();
        self.channels.as_ref().map_or(vec![b"&*".into()], |all| all.iter().map(word).collect())
    }

    /// The rules that make it.
    pub fn words(&self) -> Vec<Vec<u8>> {
        let reset = self.channels.iter().map(|_| b"resetchannels".into()).collect();
        [self.key_words(), reset, self.channel_words(), self.command_words()].concat()
    }
}

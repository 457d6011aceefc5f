//! A user, and the rules of `ACL SETUSER` that make one.

use mortise_resp::Args;
use mortise_slot_map::Rules;
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::command_rules::Source;
use super::denial::Denial;
use super::selector::Selector;
use crate::args::keyword;
use crate::command::Command;

pub const DEFAULT_USER: &[u8] = b"default";

pub type PasswordHash = [u8; 32];

pub fn hash(password: &[u8]) -> PasswordHash {
    Sha256::digest(password).into()
}

/// What is wrong with a rule, in the words of Redis.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("Syntax error")]
    Syntax,
    #[error("Unknown command or category name in ACL")]
    UnknownName,
    #[error("Allowing first-arg of a subcommand is not supported")]
    ArgumentOfSubcommand,
    #[error(
        "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not \
         have any effect. Try 'resetkeys' to start with an empty list of patterns"
    )]
    AfterAllKeys,
    #[error(
        "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does \
         not have any effect. Try 'resetchannels' to start with an empty list of channels"
    )]
    AfterAllChannels,
    #[error("The password you are trying to remove from the user does not exist")]
    NoSuchPassword,
    #[error(
        "The password hash must be exactly 64 characters and contain only lowercase hexadecimal \
         characters"
    )]
    BadHash,
}

#[derive(Clone)]
pub struct User {
    pub is_on: bool,
    /// `None` is `nopass`: any password will do.
    pub passwords: Option<Vec<PasswordHash>>,
    /// It is only shown: every payload is checked.
    skips_sanitizing: bool,
    pub root: Selector,
    pub selectors: Vec<Selector>,
}

/// A new user, who can do nothing.
impl Default for User {
    fn default() -> Self {
        let (passwords, root, selectors) = (Some(Vec::new()), Selector::default(), Vec::new());
        Self { is_on: false, passwords, skips_sanitizing: false, root, selectors }
    }
}

impl User {
    /// The default user, until it is changed.
    pub fn unrestricted() -> Self {
        let rules = ["on", "nopass", "~*", "&*", "+@all"].map(Vec::from);
        Self::from_stored(&rules).expect("these rules are valid")
    }

    pub fn from_stored(rules: &[Vec<u8>]) -> Result<Self, Fault> {
        let mut user = Self::default();
        rules.iter().try_for_each(|rule| user.apply(rule, Source::Stored)).map(|()| user)
    }

    /// A selector is one rule, parentheses included.
    pub fn apply(&mut self, rule: &[u8], source: Source) -> Result<(), Fault> {
        match (&*keyword(rule), rule) {
            (_, []) => {}
            (b"ON", _) => self.is_on = true,
            (b"OFF", _) => self.is_on = false,
            (b"SANITIZE-PAYLOAD", _) => self.skips_sanitizing = false,
            (b"SKIP-SANITIZE-PAYLOAD", _) => self.skips_sanitizing = true,
            (b"NOPASS", _) => self.passwords = None,
            (b"RESETPASS", _) => self.passwords = Some(Vec::new()),
            (b"CLEARSELECTORS", _) => self.selectors.clear(),
            (b"RESET", _) => *self = Self::default(),
            (_, [b'>', password @ ..]) => self.add_password(hash(password)),
            (_, [b'#', digits @ ..]) => self.add_password(parse_hash(digits)?),
            (_, [b'<', password @ ..]) => self.remove_password(hash(password))?,
            (_, [b'!', digits @ ..]) => self.remove_password(parse_hash(digits)?)?,
            (_, [b'(', rules @ .., b')']) => {
                let mut selector = Selector::default();
                for rule in rules.split(u8::is_ascii_whitespace).filter(|rule| !rule.is_empty()) {
                    selector.apply(rule, source)?;
                }
                self.selectors.push(selector);
            }
            _ => self.root.apply(rule, source)?,
        }
        Ok(())
    }

    fn add_password(&mut self, hash: PasswordHash) {
        let hashes = self.passwords.get_or_insert_default();
        if !hashes.contains(&hash) {
            hashes.push(hash);
        }
    }

    fn remove_password(&mut self, hash: PasswordHash) -> Result<(), Fault> {
        let hashes = self.passwords.as_mut().ok_or(Fault::NoSuchPassword)?;
        hashes.remove(hashes.iter().position(|own| *own == hash).ok_or(Fault::NoSuchPassword)?);
        Ok(())
    }

    /// Whether anyone can sign in as this user.
    pub fn is_open(&self) -> bool {
        self.is_on && self.passwords.is_none()
    }

    /// The time that it takes tells nothing of the passwords.
    pub fn accepts(&self, given: &PasswordHash) -> bool {
        let hashes = self.passwords.iter().flatten();
        let found = hashes.fold(Choice::from(0), |found, own| found | own.ct_eq(given));
        self.is_on & (self.passwords.is_none() | bool::from(found))
    }

    pub fn all_selectors(&self) -> impl Iterator<Item = &Selector> {
        [&self.root].into_iter().chain(&self.selectors)
    }

    /// If no selector allows the call, the reason is that of the one that came closest.
    pub fn check(&self, command: &Command, args: Args) -> Result<(), Denial> {
        let mut closest = Denial::Command;
        for selector in self.all_selectors() {
            let Err(denial) = selector.check(command, args) else { return Ok(()) };
            closest = closest.max(denial);
        }
        Err(closest)
    }

    pub fn flags(&self) -> impl Iterator<Item = &'static str> {
        let payload =
            if self.skips_sanitizing { "skip-sanitize-payload" } else { "sanitize-payload" };
        let nopass = self.passwords.is_none().then_some("nopass");
        [if self.is_on { "on" } else { "off" }].into_iter().chain(nopass).chain([payload])
    }

    pub fn hashes(&self) -> impl Iterator<Item = String> {
        self.passwords.iter().flatten().map(hex::encode)
    }

    /// The rules that make it, as they are stored and as `ACL LIST` shows them.
    pub fn rules(&self) -> Rules {
        let hashes = self.hashes().map(|digits| format!("#{digits}").into());
        let enclosed = |selector: &Selector| [b"(", &*selector.words().join(&b' '), b")"].concat();
        let selectors = self.selectors.iter().map(enclosed);
        self.flags()
            .map(Vec::from)
            .chain(hashes)
            .chain(self.root.words())
            .chain(selectors)
            .collect()
    }
}

/// Whether `rule` gives a password or its hash.
pub fn has_secret(rule: &[u8]) -> bool {
    matches!(rule, [b'>' | b'<' | b'#' | b'!', ..])
}

fn parse_hash(digits: &[u8]) -> Result<PasswordHash, Fault> {
    let hash = hex::FromHex::from_hex(digits).ok();
    hash.filter(|_| !digits.iter().any(u8::is_ascii_uppercase)).ok_or(Fault::BadHash)
}

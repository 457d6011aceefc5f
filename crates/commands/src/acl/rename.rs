//! `rename-command`. A request gets its command's own name back before it runs, so the log, the
//! replicas and ACL rules know only that.

use std::fmt;

use mortise_resp::{Args, OwnedRequest};

use super::command_rules::is_absent;
use super::redacted;
use crate::{Error, table};

/// The new name that disables a command.
const NO_NAME: &str = "\"\"";

/// Each command's own name, in lower case, and its new one.
#[derive(Clone, Default, PartialEq)]
pub struct Renames(Vec<(String, String)>);

impl Renames {
    /// Reads pairs of words, as in `KEYS "", CONFIG settings`. An error repeats no new name.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_lowercase().replace(',', " ");
        let words: Vec<_> = text.split_whitespace().collect();
        let (pairs, []) = words.as_chunks() else {
            return Err("each command needs a new name, or \"\" to disable it".into());
        };
        let exists = |name: &str| table::find(name.as_bytes()).is_some();
        for (index, &[own, new]) in pairs.iter().enumerate() {
            let (earlier, number) = (&pairs[..index], index + 1);
            if !exists(own) && !is_absent(own.as_bytes()) {
                return Err(format!("pair {number} does not start with a command"));
            }
            if earlier.iter().any(|pair| pair[0] == own) {
                return Err(format!("{own} is renamed twice"));
            }
            let is_kept = exists(new) && !pairs.iter().any(|pair| pair[0] == new);
            if is_kept || new != NO_NAME && earlier.iter().any(|pair| pair[1] == new) {
                return Err(format!("the new name of {own} is taken"));
            }
        }
        Ok(Self(pairs.iter().map(|&[own, new]| (own.into(), new.into())).collect()))
    }

    /// What [`Self::parse`] reads.
    pub fn expose(&self) -> String {
        self.0.iter().map(|(own, new)| format!("{own} {new}")).collect::<Vec<_>>().join(", ")
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The request under its command's own name, if it came under another.
    pub(crate) fn restore(&self, args: Args) -> Result<Option<OwnedRequest>, Error> {
        let is_called =
            |name: &str| args.get(0).is_some_and(|sent| sent.eq_ignore_ascii_case(name.as_bytes()));
        if let Some((own, _)) = self.0.iter().find(|(_, new)| is_called(new) && new != NO_NAME) {
            let mut request = OwnedRequest::default();
            request.start(args.len());
            [own.as_bytes()].into_iter().chain(args.from(1)).for_each(|word| request.push(word));
            Ok(Some(request))
        } else if self.0.iter().any(|(own, _)| is_called(own)) {
            Err(Error::unknown_command(&args[0], redacted(args).skip(1)))
        } else {
            Ok(None)
        }
    }
}

/// A new name may serve as a password.
impl fmt::Debug for Renames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(own, _)| own)).finish()
    }
}

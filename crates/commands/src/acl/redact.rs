//! Keeps secrets out of whatever shows a request to others.

use mortise_resp::Args;

use crate::args::keyword;

pub const REDACTED: &[u8] = b"(redacted)";

/// The words of a request, with `(redacted)` for each that may be a secret. The request may be
/// malformed.
pub fn redacted(args: Args<'_>) -> impl ExactSizeIterator<Item = &[u8]> {
    let (name_at, is_secret) = rule_for(args, 0);
    let shown = move |(at, word)| if at > name_at && is_secret(args, at) { REDACTED } else { word };
    args.from(0).enumerate().map(shown)
}

/// Whether the word at a place is a secret.
type Rule = fn(Args, usize) -> bool;

/// The rule for the command whose name is at `name_at`, or for one that it asks about, and its place.
fn rule_for(args: Args, name_at: usize) -> (usize, Rule) {
    let word = |at| keyword(args.get(at).unwrap_or_default());
    let rule: Rule = match (&*word(name_at), &*word(name_at + 1)) {
        // Cluster clients send a whole `MIGRATE` this way, to learn where it goes.
        (b"COMMAND", b"GETKEYS" | b"GETKEYSANDFLAGS") if name_at == 0 => return rule_for(args, 2),
        (b"AUTH", _) => |_, _| true,
        (b"HELLO", _) => |args, at| follows(args, at, b"AUTH", 2),
        (b"MIGRATE", _) => {
            |args, at| follows(args, at, b"AUTH", 1) || follows(args, at, b"AUTH2", 2)
        }
        (b"ACL", b"SETUSER" | b"DRYRUN") => |_, at| at > 2,
        (b"CONFIG", b"SET") => |args, at| at > 2 && names_secret(&args[at - 1]),
        _ => |_, _| false,
    };
    (name_at, rule)
}

/// Whether `option` is among the `reach` words before `at`.
fn follows(args: Args, at: usize, option: &[u8], reach: usize) -> bool {
    (at.saturating_sub(reach)..at).any(|before| args[before].eq_ignore_ascii_case(option))
}

/// It covers Redis's settings too, such as `masterauth`, which a tool may try to set.
fn names_secret(setting: &[u8]) -> bool {
    let name = setting[..setting.len().min(64)].to_ascii_lowercase();
    let has = |part: &&str| memchr::memmem::find(&name, part.as_bytes()).is_some();
    ["pass", "secret", "auth", "rename"].iter().any(has)
}

#[cfg(test)]
mod tests {
    use mortise_resp::OwnedRequest;

    use super::*;

    #[test]
    fn secrets_are_hidden_and_nothing_else_is() {
        for request in [
            "auth ?pw",
            "AUTH ?user ?pw ?more",
            "HELLO 3 AUTH ?user ?pw SETNAME name",
            "HELLO auth ?pw",
            "acl SETUSER user ?on ?>pw",
            "ACL GETUSER user",
            "CONFIG set timeout 5 RequirePass ?pw cluster-secret ?pw masterauth ?pw",
            "MIGRATE host 1 key 0 5 AUTH ?pw REPLACE",
            "MIGRATE host 1 key 0 5 auth2 ?user ?pw KEYS key",
            "COMMAND GETKEYS MIGRATE host 1 key 0 5 AUTH ?pw",
            "command getkeysandflags AUTH ?pw",
            "COMMAND GETKEYS",
            "SET auth value",
            "AUTH",
        ] {
            let words: Vec<_> = request.split(' ').map(|it| it.trim_start_matches('?')).collect();
            let expected = request
                .split(' ')
                .map(|it| if it.starts_with('?') { REDACTED } else { it.as_bytes() });
            assert!(redacted(OwnedRequest::of(&words).args()).eq(expected), "{request}");
        }
    }
}

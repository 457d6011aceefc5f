//! Redis's glob patterns, on bytes: `*`, `?`, `[set]`, `[^set]` and `\` to escape.

use mortise_slot_map::key_slot;

/// Takes time in proportion to the product of the two lengths at worst, and no memory.
pub fn matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    // In Redis no other run of stars matches the empty string.
    if text.is_empty() || pattern == b"*" {
        return matches!(pattern, b"" | b"*");
    }
    // Everything but a star takes one byte, so only the last star ever needs to take more.
    let mut after_star = None;
    while let [byte, rest @ ..] = text {
        if let [b'*', tail @ ..] = pattern {
            (pattern, after_star) = (tail, Some((tail, rest)));
            if tail.is_empty() {
                return true;
            }
        } else if let Some(tail) = take_one(pattern, *byte) {
            (pattern, text) = (tail, rest);
        } else if let Some(retry) = after_star {
            (pattern, text) = retry;
            after_star = text.get(1..).map(|shorter| (pattern, shorter));
        } else {
            return false;
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// For names that are kept in lower case.
pub fn matches_name(pattern: &[u8], name: &str) -> bool {
    matches(&pattern.to_ascii_lowercase(), name.as_bytes())
}

/// The slot of every key that `pattern` matches, if they must share one.
pub fn only_slot(pattern: &[u8]) -> Option<u16> {
    let literal = pattern.split(|byte| b"*?[\\".contains(byte)).next()?;
    let after_brace = literal.iter().skip_while(|&&byte| byte != b'{').skip(1);
    let has_tag = matches!(after_brace.into_iter().position(|&byte| byte == b'}'), Some(1..));
    (has_tag || literal.len() == pattern.len()).then(|| key_slot(literal))
}

/// The rest of `pattern`, if its first element accepts `byte`.
#[inline]
fn take_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (accepted, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', set @ ..] => {
            let (found, rest) = search_set(set, byte);
            (!found, rest)
        }
        [b'[', set @ ..] => search_set(set, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    };
    accepted.then_some(rest)
}

/// Whether the set holds `byte`, and what follows the set. One that is never closed runs to the end.
fn search_set(mut set: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (one_end, other_end, rest) = match set {
            [] => return (found, set),
            [b']', rest @ ..] => return (found, rest),
            [b'\\', member, rest @ ..] => (member, member, rest),
            [one_end, b'-', other_end, rest @ ..] => (one_end, other_end, rest),
            [member, rest @ ..] => (member, member, rest),
        };
        // Redis compares C chars, which are signed on x86-64.
        let (one_end, other_end) = (one_end.cast_signed(), other_end.cast_signed());
        found |= (one_end.min(other_end)..=one_end.max(other_end)).contains(&byte.cast_signed());
        set = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_do_in_redis() {
        for (pattern, accepted, rejected) in [
            ("a*b?", "axbxby", "axb"),
            ("*", "", "\0"),
            ("**", "a", ""),
            ("a**", "a", "ba"),
            ("[a-c]", "b", "-"),
            ("[c-a]", "b", "d"),
            ("[^a-c]", "d", "a"),
            ("[a-]", "^", "-"),
            ("[\\]]", "]", "\\"),
            ("[ab", "b", "[ab"),
            ("[^", "x", "xy"),
            ("[^]", "]", ""),
            ("\\*", "*", "a"),
            ("a\\", "a\\", "a"),
        ] {
            assert!(matches(pattern.as_bytes(), accepted.as_bytes()), "{pattern} {accepted}");
            assert_eq!(
                matches(pattern.as_bytes(), rejected.as_bytes()),
                pattern == "*",
                "{pattern}"
            );
        }
        assert!(!matches(b"[]", b"]"));
        assert!(matches(b"[\xff-\x01]", b"\0"));
    }

    #[test]
    fn many_stars_do_not_take_exponential_time() {
        assert!(!matches(format!("{}b", "a*".repeat(5000)).as_bytes(), &[b'a'; 20_000]));
    }

    #[test]
    fn it_agrees_with_trying_every_split_and_with_the_slot_that_it_predicts() {
        fn by_trial(pattern: &[u8], text: &[u8]) -> bool {
            match (pattern, text) {
                ([b'*', rest @ ..], _) => (0..=text.len()).any(|at| by_trial(rest, &text[at..])),
                (_, []) => pattern.is_empty(),
                (_, [byte, text @ ..]) => {
                    take_one(pattern, *byte).is_some_and(|rest| by_trial(rest, text))
                }
            }
        }
        let mut rng = fastrand::Rng::with_seed(1);
        let mut word = |alphabet: &[u8]| -> Vec<u8> {
            (0..rng.usize(1..7)).map(|_| *rng.choice(alphabet).unwrap()).collect()
        };
        for _ in 0..50_000 {
            let (pattern, text) = (word(b"aa{{}}***?[]^-\\"), word(b"aa{}b"));
            let matched = matches(&pattern, &text);
            assert_eq!(matched, by_trial(&pattern, &text), "{pattern:?} {text:?}");
            assert!(!matched || only_slot(&pattern).is_none_or(|slot| slot == key_slot(&text)));
        }
        assert_eq!(only_slot(b"cart:{foo}:*"), Some(key_slot(b"foo")));
        assert_eq!(only_slot(b"*{foo}"), None);
    }
}

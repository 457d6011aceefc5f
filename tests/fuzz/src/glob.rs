//! A pattern, a byte 0xff, and a text.

#[path = "../../../crates/commands/src/glob.rs"]
mod patterns;

use mortise_slot_map::key_slot;

use crate::{Target, mutation};

pub const TARGET: Target =
    Target { name: "glob", run, seeds, mutation: mutation::text, allowed_megabytes: 1 };

fn run(input: &[u8]) {
    let mut parts = input.splitn(2, |&byte| byte == 0xff);
    let (pattern, text) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    if patterns::matches(pattern, text) {
        assert!(patterns::only_slot(pattern).is_none_or(|slot| slot == key_slot(text)));
    }
    patterns::matches_name(pattern, "maxmemory-policy");
    let escaped: Vec<_> = text.iter().flat_map(|&byte| [b'\\', byte]).collect();
    assert!(patterns::matches(&escaped, text));
}

fn seeds() -> Vec<Vec<u8>> {
    vec![b"cart:{a}:*[^x-z]?\\*\xffcart:{a}:12b3*".into(), b"*a*a*[b\xffaaaaaab".into()]
}

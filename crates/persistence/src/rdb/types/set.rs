//! Sets.

use mortise_store::values::set::Set;
use mortise_store::{Editor, View};

use crate::rdb::container::Container;
use crate::rdb::cursor::Parsed;
use crate::rdb::format::{TYPE_SET_INTSET, TYPE_SET_LISTPACK};
use crate::rdb::input::Input;
use crate::rdb::output::Output;

pub async fn write(set: View<'_, Set>, out: &mut Output<'_>) {
    out.length(set.len() as u64);
    for member in set.iter() {
        super::write_text(member, out).await;
    }
}

pub fn read(code: u8, input: &mut Input, set: &mut Editor<Set>) -> Parsed<()> {
    let mut add = |[member]: [&[u8]; 1]| super::unique(set.add(member.into()));
    match code {
        TYPE_SET_INTSET => Container::Intset.read(input, add),
        TYPE_SET_LISTPACK => Container::Listpack.read(input, add),
        _ => (0..input.length()?).try_for_each(|_| add(input.strings()?)),
    }
}

//! Lists.

use mortise_store::values::list::{Element, End, List};
use mortise_store::{Editor, View};

use crate::rdb::container::Container;
use crate::rdb::cursor::{Cursor, Fault, Parsed};
use crate::rdb::format::{TYPE_LIST, TYPE_LIST_QUICKLIST, TYPE_LIST_ZIPLIST};
use crate::rdb::input::Input;
use crate::rdb::output::Output;

/// What a node of a quicklist holds, since Redis 7.0.
const ONE_ELEMENT: u64 = 1;
const LISTPACK: u64 = 2;

pub async fn write(list: View<'_, List>, out: &mut Output<'_>) {
    out.length(list.len() as u64);
    for element in list.iter() {
        match element {
            Element::Bytes(bytes) => out.string(bytes).await,
            Element::Shared(shared) => out.string(shared.as_ref()).await,
            Element::Integer(number) => out.integer(number).await,
        }
    }
}

pub fn read(code: u8, input: &mut Input, list: &mut Editor<List>) -> Parsed<()> {
    let mut push = |[element]: [&[u8]; 1]| {
        list.push(End::Tail, element);
        Ok(())
    };
    if code == TYPE_LIST_ZIPLIST {
        return Container::Ziplist.read(input, push);
    }
    (0..input.length()?).try_for_each(|_| match code {
        TYPE_LIST => push(input.strings()?),
        TYPE_LIST_QUICKLIST => Container::Ziplist.read(input, &mut push),
        _ => match input.length()? {
            ONE_ELEMENT => push(input.strings()?),
            LISTPACK => Container::Listpack.read(input, &mut push),
            _ => Err(Fault::Malformed("a list has a node of an unknown kind")),
        },
    })
}

pub fn skip_node(cursor: &mut Cursor) -> Parsed<()> {
    cursor.length()?;
    cursor.skip_strings(1)
}

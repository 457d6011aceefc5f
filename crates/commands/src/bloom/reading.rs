//! Asking a filter about its items and itself.

use mortise_resp::{Args, Protocol, Value};
use mortise_store::values::bloom::{Bloom, Layer};
use mortise_store::{Collection, Db, View};

use crate::Error;
use crate::args::keyword;
use crate::call::SlotCall;
use crate::error::Outcome;

pub const NOT_FOUND: Error = Error::fixed("ERR not found");

fn filter<'a>(db: &'a mut Db, key: &[u8]) -> Result<Option<&'a Bloom>, Error> {
    Ok(db.view::<Bloom>(key)?.and_then(View::filter))
}

fn total(filter: &Bloom, figure: fn(&Layer) -> u64) -> i64 {
    filter.layers().iter().map(figure).sum::<u64>().cast_signed()
}

pub fn exists(call: &mut SlotCall, args: Args) -> Outcome {
    call.out
        .boolean(filter(&mut call.db, &args[1])?.is_some_and(|filter| filter.contains(&args[2])));
    Ok(())
}

pub fn exist(call: &mut SlotCall, args: Args) -> Outcome {
    let filter = filter(&mut call.db, &args[1])?;
    call.out.array(args.len() - 2);
    args.from(2)
        .for_each(|item| call.out.boolean(filter.is_some_and(|filter| filter.contains(item))));
    Ok(())
}

pub fn card(call: &mut SlotCall, args: Args) -> Outcome {
    call.out.integer(
        filter(&mut call.db, &args[1])?.map_or(0, |filter| total(filter, |layer| layer.items)),
    );
    Ok(())
}

pub fn info(call: &mut SlotCall, args: Args) -> Outcome {
    if args.len() > 3 {
        return Err(Error::arity("bf.info"));
    }
    let filter = filter(&mut call.db, &args[1])?.ok_or(NOT_FOUND)?;
    let expansion = Some(filter.expansion.into()).filter(|&factor| factor > 0);
    let facts = [
        (&b"CAPACITY"[..], "Capacity", Some(total(filter, |layer| layer.capacity))),
        (b"SIZE", "Size", Some(filter.memory_bytes() as i64)),
        (b"FILTERS", "Number of filters", Some(filter.layers().len() as i64)),
        (b"ITEMS", "Number of items inserted", Some(total(filter, |layer| layer.items))),
        (b"EXPANSION", "Expansion rate", expansion),
    ];
    let wanted = facts
        .into_iter()
        .filter(|fact| args.get(2).is_none_or(|option| *keyword(option) == *fact.0));
    let mut fields: Vec<_> = wanted
        .map(|(_, name, figure)| {
            (Value::Simple(name.into()), figure.map_or(Value::Null, Value::Integer))
        })
        .collect();
    call.out.value(&match (fields.len(), call.out.protocol) {
        (0, _) => return Err(Error::fixed("ERR Invalid information value")),
        (1, Protocol::Resp2) => Value::Array(vec![fields.remove(0).1]),
        _ => Value::Map(fields),
    });
    Ok(())
}

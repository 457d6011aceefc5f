//! `MEMORY`. What Mortise does not measure is left out.

use mortise_resp::{Args, Value};

use crate::args::integer;
use crate::call::{NodeCall, SlotCall};
use crate::error::Outcome;
use crate::{Error, InfoFields};

/// Each figure of `MEMORY STATS`, and its name in `INFO`.
const FIGURES: [(&str, &str); 4] = [
    ("total.allocated", "used_memory"),
    ("allocator.allocated", "allocator_allocated"),
    ("allocator.active", "allocator_active"),
    ("allocator.resident", "allocator_resident"),
];

/// Less waste than this is what any process has.
const NOTABLE_WASTE_BYTES: i64 = 64 << 20;

/// Every value keeps count of its memory, so there is nothing to sample.
pub fn usage(call: &mut SlotCall, args: Args) -> Outcome {
    let mut options = args.from(3);
    while let Some(option) = options.next() {
        let count = options.next().filter(|_| option.eq_ignore_ascii_case(b"SAMPLES"));
        if integer(count.ok_or(Error::SYNTAX)?)? < 0 {
            return Err(Error::SYNTAX);
        }
    }
    match call.db.peek(&args[2]) {
        Some(entry) => call.out.integer(entry.memory_bytes() as i64),
        None => call.out.null(),
    }
    Ok(())
}

fn measure(call: &NodeCall) -> InfoFields {
    let mut fields = InfoFields::default();
    call.server.host.info("memory", &mut fields);
    fields
}

pub fn statistics(call: &mut NodeCall, _: Args) -> Outcome {
    let (fields, keys) = (measure(call), call.server.keyspace.key_count() as i64);
    let figures = FIGURES.iter().filter_map(|&(name, field)| Some((name, fields.number(field)?)));
    let figures = figures.chain([("keys.count", keys)]);
    call.out.value(&Value::fields(figures.map(|(name, number)| (name, Value::Integer(number)))));
    Ok(())
}

pub fn doctor(call: &mut NodeCall, _: Args) -> Outcome {
    let report = diagnose(&measure(call));
    call.out.verbatim(report.as_deref().unwrap_or("Memory is not measured here.\n").as_bytes());
    Ok(())
}

fn diagnose(fields: &InfoFields) -> Option<String> {
    let (used, active) = (fields.number("used_memory")?, fields.number("allocator_active")?);
    let resident = fields.number("used_memory_rss")?;
    let mut report =
        format!("{} MiB are in use, and {} MiB resident.\n", used >> 20, resident >> 20);
    for (waste, advice) in [
        (active - used, "are gaps between values, which only new values of those sizes can fill"),
        (
            resident - active,
            "hold no value; MEMORY PURGE returns the pages that the allocator keeps",
        ),
    ] {
        if waste > NOTABLE_WASTE_BYTES.max(used / 4) {
            report += &format!("{} MiB {advice}.\n", waste >> 20);
        }
    }
    Some(report)
}

pub fn purge(call: &mut NodeCall, _: Args) -> Outcome {
    call.server.host.purge_memory();
    call.out.ok();
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::TestClient;

    #[test]
    fn usage_follows_the_value_and_checks_its_options() {
        let mut client = TestClient::new();
        client.check(
            "MEMORY USAGE k => $-1
             MEMORY USAGE k SAMPLES => -ERR syntax error
             MEMORY USAGE k SAMPLES -1 => -ERR syntax error
             MEMORY USAGE k SAMPLES x => -ERR value is not an integer or out of range
             SETRANGE k 99999 x => :100000
             MEMORY STATS => *2 $10 keys.count :1",
        );
        let bytes: usize = client.send("MEMORY USAGE k SAMPLES 0")[1..].parse().unwrap();
        assert!((100_000..130_000).contains(&bytes), "{bytes}");
    }

    #[test]
    fn the_doctor_names_only_notable_waste() {
        let mut fields = InfoFields::default();
        for (name, mib) in
            [("used_memory", 400), ("allocator_active", 490), ("used_memory_rss", 600)]
        {
            fields.set(name, mib << 20);
        }
        let report = diagnose(&fields).unwrap();
        assert!(report.contains("\n110 MiB hold no value") && !report.contains("gaps"), "{report}");
    }
}

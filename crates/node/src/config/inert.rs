//! Redis's settings that have no effect here. Applications and tools set them and read them back.

use super::kinds::{Integer, Kind, OneOf, Size, YesNo};
use super::settings::{Change, HUGE, Setting};

/// Each entry is a name, its aliases, Redis's default and the kind. Aliases share one value.
macro_rules! inert {
    ($($name:literal $(| $alias:literal)* = $default:literal, $kind:expr;)*) => {
        pub static INERT_SETTINGS: &[Setting] = &[$(
            inert!($name, $name, $default, $kind),
            $(inert!($alias, $name, $default, $kind),)*
        )*];
    };
    ($name:literal, $stored_as:literal, $default:literal, $kind:expr) => {
        Setting {
            name: $name,
            default: $default,
            change: Change::AnyTime,
            help: "Has no effect.",
            allowed: || $kind.allowed(),
            is_secret: || false,
            get: |config| config.inert.get($stored_as).cloned().unwrap_or_else(|| $default.into()),
            set: |config, text| {
                config.inert.insert($stored_as, $kind.show(&$kind.parse(text)?));
                Ok(())
            },
        }
    };
}

const COUNT: Integer<i64> = Integer(0..=i64::MAX);
const SIGNED: Integer<i32> = Integer(i32::MIN..=i32::MAX);
const BYTES: Size = Size(0..=HUGE);

inert! {
    "hash-max-listpack-entries" | "hash-max-ziplist-entries" = "512", COUNT;
    "hash-max-listpack-value" | "hash-max-ziplist-value" = "64", BYTES;
    "list-max-listpack-size" | "list-max-ziplist-size" = "-2", SIGNED;
    "list-compress-depth" = "0", Integer(0..=i32::MAX);
    "set-max-intset-entries" = "512", COUNT;
    "set-max-listpack-entries" = "128", COUNT;
    "set-max-listpack-value" = "64", COUNT;
    "zset-max-listpack-entries" | "zset-max-ziplist-entries" = "128", COUNT;
    "zset-max-listpack-value" | "zset-max-ziplist-value" = "64", BYTES;
    "stream-node-max-bytes" = "4096", BYTES;
    "cluster-databases" = "1", Integer(1..=1);
    "aof-use-rdb-preamble" = "yes", YesNo;
    "rdb-key-save-delay" = "0", SIGNED;
    "sanitize-dump-payload" = "no", OneOf(&[("no", 0), ("yes", 1), ("clients", 2)]);
    "lazyfree-lazy-eviction" = "no", YesNo;
    "lazyfree-lazy-expire" = "no", YesNo;
    "lazyfree-lazy-server-del" = "no", YesNo;
    "lazyfree-lazy-user-del" = "no", YesNo;
    "lazyfree-lazy-user-flush" = "no", YesNo;
}

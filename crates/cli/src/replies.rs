//! Taking nodes' replies apart.

use anyhow::{Result, bail};
use mortise_resp::Value;

/// Empty for anything but an array.
pub fn items(value: &Value) -> &[Value] {
    if let Value::Array(items) = value { items } else { &[] }
}

/// A field of a RESP2 map.
pub fn field<'a>(map: &'a Value, name: &str) -> Option<&'a Value> {
    items(map).chunks(2).find(|pair| pair[0] == Value::bulk(name))?.get(1)
}

/// The keys in a reply to `CACHE.HOTKEYS`, with their requests a second.
pub fn hot_keys(report: &Value) -> Result<Vec<(Vec<u8>, i64)>> {
    let Value::Array(keys) = report else { bail!("its reply is no list") };
    let read = |key: &Value| match key {
        Value::Array(pair) if let [Value::Bulk(key), Value::Integer(rate)] = &pair[..] => {
            Ok((key.clone(), *rate))
        }
        _ => bail!("its reply is no list of keys"),
    };
    keys.iter().map(read).collect()
}

/// A node's text, made safe to print.
pub fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}

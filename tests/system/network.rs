//! The cluster secret, TLS, addresses, and restarting a cluster that is in use.

mod addresses;
mod authority;
mod rolling;
mod secret;
mod tls;

use crate::support::*;

const SECRET: &str = "a secret of sixteen bytes or more";

#[track_caller]
fn wait_for_log(node: &Node, phrase: &str) {
    wait_until(phrase, || node.process.output().contains(phrase));
}

/// The key `k` is in slot 7629, which the first of two masters owns.
fn moved(host: &str, port: u16) -> String {
    format!("MOVED 7629 {host}:{port}")
}

#[track_caller]
fn wait_for_redirect(node: &Node, host: &str, port: u16) {
    wait_until("the redirect", || node.run("GET k") == Value::Error(moved(host, port)));
}

/// A reply's words, whatever its shape.
fn flat(value: &Value) -> String {
    match value {
        Value::Array(items) => items.iter().map(flat).collect::<Vec<_>>().join(" "),
        Value::Integer(number) => number.to_string(),
        Value::Null => "null".into(),
        Value::Error(error) => error.clone(),
        text => text.text(),
    }
}

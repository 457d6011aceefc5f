//! The guide's example of selling limited stock under a fenced lock, run as it is printed.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;
use std::time::Duration;

use super::caller::Caller;
use crate::support::*;

const GUIDE: &str = include_str!("../../../docs/transactions.md");
const STOCK: usize = 10;
/// The example's lease is cut to this, and some sellers pause for longer.
const LEASE_MS: u64 = 300;

/// One product after another, each until it has sold out.
pub struct Sale {
    tag: String,
    is_fenced: bool,
    product: AtomicUsize,
    orders: AtomicUsize,
    refused: AtomicUsize,
    /// The product and order of each sale that was confirmed.
    confirmed: Mutex<Vec<(usize, String)>>,
}

/// The commands of the example's step `number`.
fn step(number: usize) -> impl Iterator<Item = &'static str> {
    let from_its_heading =
        GUIDE.split_once(&format!("\n# {number}. ")).expect("the guide has the step").1;
    from_its_heading.lines().skip(1).take_while(|line| line.starts_with(char::is_uppercase))
}

impl Sale {
    pub fn new(tag: &str, is_fenced: bool) -> Self {
        let (product, orders, refused, confirmed) = Default::default();
        Self { tag: tag.into(), is_fenced, product, orders, refused, confirmed }
    }

    pub fn sold(&self) -> usize {
        self.confirmed.lock().unwrap().len()
    }

    pub fn refused(&self) -> usize {
        self.refused.load(SeqCst)
    }

    fn prefix(&self, product: usize) -> String {
        format!("{}{product}", self.tag)
    }

    fn run(
        &self,
        caller: &mut Caller,
        number: usize,
        product: usize,
        values: &[(&str, &str)],
    ) -> Option<Value> {
        let fill = |line: &str| {
            let line = line
                .replace("{tickets}", &self.prefix(product))
                .replace("10000", &LEASE_MS.to_string());
            values.iter().fold(line, |line, (name, value)| line.replace(name, value))
        };
        let is_kept = |line: &&str| self.is_fenced || !line.starts_with("LOCK.FENCE");
        let lines: Vec<_> = step(number).filter(is_kept).map(fill).collect();
        caller.try_all(&lines.iter().map(|line| line.split(' ').collect()).collect::<Vec<_>>())
    }

    pub fn sell_one(&self, caller: &mut Caller) {
        let (product, order) =
            (self.product.load(SeqCst), self.orders.fetch_add(1, SeqCst).to_string());
        let stock = format!("{}:stock", self.prefix(product));
        caller.insist(&[vec!["SET", &stock, &STOCK.to_string(), "NX"]]);
        let Some(Value::Integer(token)) = self.run(caller, 1, product, &[("$order", &order)])
        else {
            return;
        };
        let values = [("$order", &*order), ("$token", &token.to_string())];
        if let Some(Value::Array(replies)) = self.run(caller, 2, product, &values) {
            match replies.last().unwrap().text().parse::<usize>().unwrap() {
                0 => _ = self.product.fetch_max(product + 1, SeqCst),
                left => self.record(caller, product, left, values),
            }
        }
        self.run(caller, 4, product, &values);
        caller.pause(40);
    }

    fn record(
        &self,
        caller: &mut Caller,
        product: usize,
        left: usize,
        [order, token]: [(&str, &str); 2],
    ) {
        sleep(Duration::from_millis(if caller.rng.u8(..12) == 0 { 2 * LEASE_MS } else { 10 }));
        match self.run(caller, 3, product, &[order, token, ("$fewer", &(left - 1).to_string())]) {
            Some(Value::Error(_)) => _ = self.refused.fetch_add(1, SeqCst),
            Some(_) => self.confirmed.lock().unwrap().push((product, order.1.into())),
            None => {}
        }
    }

    /// Every item is either in stock or in one order, and every confirmed order stands.
    pub fn audit(&self, caller: &mut Caller) -> Result<(), String> {
        let confirmed = self.confirmed.lock().unwrap().clone();
        for product in confirmed.iter().map(|&(product, _)| product).collect::<BTreeSet<_>>() {
            let [stock, orders] =
                ["stock", "orders"].map(|name| format!("{}:{name}", self.prefix(product)));
            let books = caller.insist(&[
                vec!["MULTI"],
                vec!["GET", &stock],
                vec!["SMEMBERS", &orders],
                vec!["EXEC"],
            ]);
            let left: usize = books.items()[0].text().parse().unwrap();
            let orders: BTreeSet<_> = books.items()[1].items().iter().map(Reply::text).collect();
            let is_lost =
                |(own, order): &(usize, String)| *own == product && !orders.contains(order);
            if left + orders.len() != STOCK || confirmed.iter().any(is_lost) {
                return Err(format!("{stock} is {left} after {orders:?}"));
            }
        }
        Ok(())
    }
}

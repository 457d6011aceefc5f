//! The names of the eviction policies.

use mortise_store::{Order, Policy};

use super::kinds::OneOf;

const fn volatile(order: Order) -> Option<Policy> {
    Some(Policy { order, volatile_only: true })
}

const fn all_keys(order: Order) -> Option<Policy> {
    Some(Policy { order, volatile_only: false })
}

pub(super) const POLICIES: OneOf<Option<Policy>> = OneOf(&[
    ("volatile-lru", volatile(Order::Recency)),
    ("volatile-lfu", volatile(Order::Frequency)),
    ("volatile-random", volatile(Order::Random)),
    ("volatile-ttl", volatile(Order::Expiry)),
    ("allkeys-lru", all_keys(Order::Recency)),
    ("allkeys-lfu", all_keys(Order::Frequency)),
    ("allkeys-random", all_keys(Order::Random)),
    ("noeviction", None),
]);

impl super::Config {
    pub fn policy_name(&self) -> String {
        super::kinds::Kind::show(&POLICIES, &self.maxmemory_policy)
    }
}

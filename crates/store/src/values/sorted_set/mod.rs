//! Sorted sets: packed while small, and otherwise a counted B+tree with an index of its members.

mod branch;
mod edit;
mod index;
mod large;
mod leaf;
mod order;
mod pages;
mod read;
mod small;
#[cfg(test)]
mod tests;
mod tree;

pub use large::SortedSet;
pub use order::{Cut, Direction, Scored, compare};
pub use read::Iter;

//! The compact forms in which Redis stores a small value, or a part of a list, as one string.

use super::cursor::Parsed;
use super::element::Elements;
use super::input::Input;
use super::ziplist::{Ziplist, Zipmap};
use super::{intset, listpack};

#[derive(Clone, Copy)]
pub enum Container {
    Listpack,
    Intset,
    Ziplist,
    Zipmap,
}

impl Container {
    /// Reads one, and gives `take` its elements `N` at a time.
    pub fn read<const N: usize>(
        self,
        input: &mut Input,
        take: impl FnMut([&[u8]; N]) -> Parsed<()>,
    ) -> Parsed<()> {
        let bytes = input.string()?;
        match self {
            Self::Listpack => in_groups(listpack::Reader::new(bytes)?, take),
            Self::Intset => in_groups(intset::Reader::new(bytes)?, take),
            Self::Ziplist => in_groups(Ziplist::new(bytes)?, take),
            Self::Zipmap => in_groups(Zipmap::new(bytes)?, take),
        }
    }
}

fn in_groups<'a, const N: usize>(
    mut elements: impl Elements<'a>,
    mut take: impl FnMut([&[u8]; N]) -> Parsed<()>,
) -> Parsed<()> {
    let mut digits = [itoa::Buffer::new(); N];
    while let Some(first) = elements.next()? {
        let mut group = [&[][..]; N];
        for (place, digits) in digits.iter_mut().enumerate() {
            group[place] = if place == 0 { first } else { elements.required()? }.bytes(digits);
        }
        take(group)?;
    }
    Ok(())
}

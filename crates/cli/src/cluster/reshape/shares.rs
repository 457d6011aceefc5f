//! Which slots must move for masters to own equal shares.

use std::collections::BTreeMap;

use mortise_slot_map::{SLOT_COUNT, SlotSet};

/// How many ways to round the shares are tried. A poor one leaves a stray slot between two ranges.
const ROUNDINGS: usize = 4;

pub struct Holding<'a> {
    pub slots: &'a SlotSet,
    /// Otherwise it gives up all its slots.
    pub gets_share: bool,
}

/// The slots that go from one of `holdings` to another, by their indexes.
///
/// The holdings cover every slot once, and at least one gets a share. No other plan moves fewer
/// slots. Ranges grow at their ends where they can, and the shortest ones are given away first.
pub fn even_out(holdings: &[Holding]) -> BTreeMap<(usize, usize), SlotSet> {
    let mut owners = vec![0; SLOT_COUNT];
    for (index, holding) in holdings.iter().enumerate() {
        holding.slots.iter().for_each(|slot| owners[usize::from(slot)] = index);
    }
    let mut choices: Vec<_> = (0..ROUNDINGS).map(|turn| surpluses(holdings, turn)).collect();
    choices.sort();
    choices.dedup();
    let deals =
        choices.into_iter().map(|surplus| deal(holdings, Deal { owners: owners.clone(), surplus }));
    let best = deals.min_by_key(|owners| owners.chunk_by(usize::eq).count()).unwrap_or_default();

    let mut moves = BTreeMap::<_, Vec<_>>::new();
    for (slot, (from, to)) in (0..).zip(owners.into_iter().zip(best)) {
        if from != to {
            moves.entry((from, to)).or_default().push((slot, slot));
        }
    }
    moves.into_iter().map(|(pair, slots)| (pair, slots.into())).collect()
}

/// Each slot's owner once no surplus is left.
fn deal(holdings: &[Holding], mut deal: Deal) -> Vec<usize> {
    (1..SLOT_COUNT).for_each(|slot| _ = deal.give(slot, deal.owners[slot - 1]));
    (1..SLOT_COUNT).rev().for_each(|slot| _ = deal.give(slot - 1, deal.owners[slot]));

    let mut ranges: Vec<_> = holdings.iter().flat_map(|holding| holding.slots.ranges()).collect();
    ranges.sort_by_key(|range| (range.len(), *range.start()));
    let mut taker = 0;
    for range in ranges {
        let end = usize::from(*range.end()) + 1;
        for slot in (usize::from(*range.start())..end).rev() {
            while taker + 1 < holdings.len() && deal.surplus[taker] >= 0 {
                taker += 1;
            }
            deal.give(slot, taker);
        }
        _ = (end..SLOT_COUNT).all(|slot| deal.give(slot, deal.owners[slot - 1]));
    }
    deal.owners
}

/// How many slots each has beyond its share. The slots that do not divide stay with those that have
/// them anyway, and `turn` chooses among the others.
fn surpluses(holdings: &[Holding], turn: usize) -> Vec<isize> {
    let mut surplus: Vec<_> = holdings.iter().map(|it| it.slots.len() as isize).collect();
    let mut sharers: Vec<_> = (0..holdings.len()).filter(|&it| holdings[it].gets_share).collect();
    let count = sharers.len();
    sharers.rotate_left(turn % count);
    sharers.sort_by_key(|&index| holdings[index].slots.len() <= SLOT_COUNT / count);
    for (rank, &index) in sharers.iter().enumerate() {
        let share = SLOT_COUNT / count + usize::from(rank < SLOT_COUNT % count);
        surplus[index] -= share as isize;
    }
    surplus
}

struct Deal {
    owners: Vec<usize>,
    surplus: Vec<isize>,
}

impl Deal {
    /// Does nothing unless the slot's owner has too many and `taker` too few.
    fn give(&mut self, slot: usize, taker: usize) -> bool {
        let giver = self.owners[slot];
        let is_due = self.surplus[giver] > 0 && self.surplus[taker] < 0;
        if is_due {
            self.owners[slot] = taker;
            self.surplus[giver] -= 1;
            self.surplus[taker] += 1;
        }
        is_due
    }
}

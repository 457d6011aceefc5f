//! Huge pages where they are full, and nowhere else.
//!
//! The allocator asks for them for its whole heap. Left at that, Linux's `khugepaged` makes one of
//! any region that has a single page in use. That fills the holes which the allocator has returned,
//! and since it does not know, it never returns them again. So a small process has no huge pages,
//! and in a larger one a sweep withdraws the request from each region while it has holes.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;
use std::{io, thread};

use super::IDLE_PERIOD;
use super::regions::{Advice, Regions, allow_huge_pages};
use crate::allocator::{self, Totals};

/// Huge pages begin once this much is allocated.
const LEAST_HEAP_BYTES: usize = 24 << 20;
/// A region's holes are filled, for the sake of a huge page, if they are at most this part of it...
const HOLE_DIVISOR: usize = 8;
/// ...and the process then holds at most this part more than the allocator knows of, beside the
/// huge page that each arena has begun to use.
const WASTE_DIVISOR: usize = 64;
/// Each may add two mappings, and Linux allows a process 65,530 by default.
const MOST_WITHDRAWN: usize = 16_000;
/// The rest after a sweep grows with the heap, within the bounds. A look at a region takes microseconds.
const REST_PER_REGION: Duration = Duration::from_millis(1);
const REST_BOUNDS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(10));

/// Starts the `huge-pages` thread, which runs as long as the process.
pub fn start() -> io::Result<()> {
    let Some(regions) = Regions::if_offered().filter(|_| allocator::asks_for_huge_pages()) else {
        return Ok(());
    };
    if let Err(error) = allow_huge_pages(false) {
        tracing::debug!(%error, "huge pages are in use from the start");
    }
    thread::Builder::new().name("huge-pages".into()).spawn(move || {
        let Err(error) = tend(regions);
        tracing::warn!(%error, "huge pages are left to the kernel, and may hold freed memory");
    })?;
    Ok(())
}

fn tend(mut regions: Regions) -> io::Result<Infallible> {
    while Totals::read().allocated < LEAST_HEAP_BYTES {
        thread::sleep(IDLE_PERIOD);
    }
    allow_huge_pages(true)?;
    let mut withdrawn = None;
    loop {
        let heap = regions.list()?;
        withdrawn = Some(sweep(&mut regions, &heap, withdrawn.as_ref())?);
        thread::sleep((REST_PER_REGION * heap.len() as u32).clamp(REST_BOUNDS.0, REST_BOUNDS.1));
    }
}

/// The regions that are to have small pages, each with the size of its holes.
type Withdrawn = HashMap<usize, usize>;

/// Before the first sweep, all regions have had small pages.
fn sweep(
    regions: &mut Regions,
    heap: &[usize],
    before: Option<&Withdrawn>,
) -> io::Result<Withdrawn> {
    let known = Totals::read().resident;
    let begun = (allocator::arena_count() as usize + 1) * regions.region_bytes;
    let mut spare =
        (known + known / WASTE_DIVISOR + begun).saturating_sub(regions.anonymous_bytes()?);
    let mut withdrawn = Withdrawn::new();
    let mut room = MOST_WITHDRAWN.saturating_sub(before.map_or(0, Withdrawn::len));
    for &region in heap {
        // It may have been unmapped since. That, or an old kernel, can fail the advice too.
        let Ok(holes) = regions.absent_bytes(region) else { continue };
        let earlier = before.and_then(|before| before.get(&region).copied());
        let settled = if before.is_some() { earlier } else { Some(holes) };
        match judge(holes, settled, regions.region_bytes, spare) {
            Some(Advice::Small) => {
                let is_new = earlier.is_none();
                if !is_new || room > 0 && regions.advise(region, Advice::Small).is_ok() {
                    room -= usize::from(is_new);
                    withdrawn.insert(region, holes);
                }
            }
            Some(Advice::Collapse) => {
                let collapsed = (regions.advise(region, Advice::Huge))
                    .and_then(|()| regions.advise(region, Advice::Collapse));
                // The kernel works hard for a huge page before it gives up.
                let is_short = collapsed.is_err_and(|it| it.kind() == io::ErrorKind::OutOfMemory);
                spare = if is_short { 0 } else { spare - holes };
            }
            Some(Advice::Huge) if earlier.is_some() => _ = regions.advise(region, Advice::Huge),
            _ => {}
        }
    }
    Ok(withdrawn)
}

/// What a region with these `holes` needs. `earlier` is what it had at the last sweep, if it has
/// had small pages since.
fn judge(holes: usize, earlier: Option<usize>, size: usize, spare: usize) -> Option<Advice> {
    // A region whose holes come and go would only be split again.
    let is_worth_filling = earlier == Some(holes) && holes <= spare.min(size / HOLE_DIVISOR);
    match holes {
        0 => earlier.map(|_| Advice::Collapse),
        _ if holes == size => earlier.map(|_| Advice::Huge),
        _ if is_worth_filling => Some(Advice::Collapse),
        _ => Some(Advice::Small),
    }
}

#[cfg(test)]
mod tests {
    use super::Advice::*;
    use super::*;

    #[test]
    fn only_small_and_lasting_holes_are_filled() {
        for (holes, earlier, spare, advice) in [
            (0, None, 0, None),
            (512, None, 0, None),
            (1, None, 999, Some(Small)),
            (0, Some(300), 0, Some(Collapse)),
            (512, Some(300), 0, Some(Huge)),
            (64, Some(64), 64, Some(Collapse)),
            (64, Some(64), 63, Some(Small)),
            (64, Some(63), 999, Some(Small)),
            (65, Some(65), 999, Some(Small)),
        ] {
            assert_eq!(judge(holes, earlier, 512, spare), advice, "{holes} {earlier:?} {spare}");
        }
    }
}

//! What Linux tells, and can be told, about the regions of memory that a huge page could back.
//!
//! Invariant: no call here reads or changes what memory holds, or makes it inaccessible. So any
//! address will do, even one that another thread unmaps meanwhile.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ops::Range;
use std::ptr::without_provenance_mut;
use std::{fs, io};

const SETTINGS: &str = "/sys/kernel/mm/transparent_hugepage";
/// Not in the `libc` crate for every target. Linux has it from 6.1.
const MADV_COLLAPSE: c_int = 25;
/// A thread's stack comes right after an inaccessible mapping of no more than this.
const MOST_GUARD_BYTES: usize = 64 << 10;

/// Allows or forbids new huge pages in the whole process. Those that it has stay.
pub fn allow_huge_pages(is_allowed: bool) -> io::Result<()> {
    Ok(rustix::thread::disable_transparent_huge_pages(!is_allowed)?)
}

fn checked(status: c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    /// Use a huge page at the region's first touch, or whenever `khugepaged` comes by.
    Huge,
    Small,
    /// Copy it into a huge page now.
    Collapse,
}

/// A region goes by the address of its start.
pub struct Regions {
    pub region_bytes: usize,
    page_bytes: usize,
    /// A byte for each page of a region.
    flags: Vec<u8>,
}

impl Regions {
    /// `None` if the system has no huge pages, or they are turned off for it or for this process.
    pub fn if_offered() -> Option<Self> {
        let read = |path: &str| fs::read_to_string(path).ok();
        let is_off = read(&format!("{SETTINGS}/enabled"))?.contains("[never]")
            || read("/proc/self/status")?.contains("THP_enabled:\t0");
        let region_bytes = read(&format!("{SETTINGS}/hpage_pmd_size"))?.trim().parse().ok()?;
        (!is_off).then(|| Self::of_size(region_bytes))
    }

    fn of_size(region_bytes: usize) -> Self {
        let page_bytes = rustix::param::page_size();
        Self { region_bytes, page_bytes, flags: vec![0; region_bytes / page_bytes] }
    }

    /// Those that lie wholly in the heap.
    pub fn list(&self) -> io::Result<Vec<usize>> {
        // The names of mapped files need not be UTF-8.
        let maps = fs::read("/proc/self/maps")?;
        let maps = String::from_utf8_lossy(&maps);
        Ok(heap_mappings(&maps).flat_map(|mapping| self.within(mapping)).collect())
    }

    fn within(&self, bytes: Range<usize>) -> impl Iterator<Item = usize> + use<> {
        let size = self.region_bytes;
        (bytes.start.div_ceil(size)..bytes.end / size).map(move |number| number * size)
    }

    /// How much of `region` takes no memory.
    pub fn absent_bytes(&mut self, region: usize) -> io::Result<usize> {
        let start = without_provenance_mut(region);
        // SAFETY: it writes a byte for each page of the range, which is what `flags` has.
        checked(unsafe { libc::mincore(start, self.region_bytes, self.flags.as_mut_ptr()) })?;
        Ok(self.flags.iter().filter(|&flag| flag & 1 == 0).count() * self.page_bytes)
    }

    /// The process's resident memory, less its files.
    pub fn anonymous_bytes(&self) -> io::Result<usize> {
        let figures = fs::read_to_string("/proc/self/statm")?;
        let pages = |index| figures.split(' ').nth(index).and_then(|it| it.parse::<usize>().ok());
        let (resident, shared) = pages(1).zip(pages(2)).ok_or(io::ErrorKind::InvalidData)?;
        Ok(resident.saturating_sub(shared) * self.page_bytes)
    }

    pub fn advise(&self, region: usize, advice: Advice) -> io::Result<()> {
        let advice = match advice {
            Advice::Huge => libc::MADV_HUGEPAGE,
            Advice::Small => libc::MADV_NOHUGEPAGE,
            Advice::Collapse => MADV_COLLAPSE,
        };
        // SAFETY: these three decide only which pages back the range.
        checked(unsafe { libc::madvise(without_provenance_mut(region), self.region_bytes, advice) })
    }
}

/// The writable mappings that are neither files nor stacks.
fn heap_mappings(maps: &str) -> impl Iterator<Item = Range<usize>> {
    let mut guard_end = None;
    maps.lines().filter_map(move |line| {
        let mut fields = line.split_ascii_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        let address = |hex| usize::from_str_radix(hex, 16).ok();
        let (bytes, rights, name) = (address(start)?..address(end)?, fields.next()?, fields.nth(3));
        let is_stack = guard_end == Some(bytes.start);
        guard_end = (rights == "---p" && bytes.len() <= MOST_GUARD_BYTES).then_some(bytes.end);
        (rights == "rw-p" && name.is_none() && !is_stack).then_some(bytes)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const REGION_BYTES: usize = 2 << 20;

    #[test]
    fn the_heap_is_told_from_files_and_stacks() {
        let maps = "\
            00200000-00800000 rw-p 00001000 fe:00 77    /opt/a b/mortise\n\
            00900000-00f00000 rw-p 00000000 00:00 0 \n\
            00fff000-01000000 ---p 00000000 00:00 0 \n\
            01000000-01800000 rw-p 00000000 00:00 0 \n\
            01800000-02000000 ---p 00000000 00:00 0 \n\
            02000000-02200000 rw-p 00000000 00:00 0 \n\
            03000000-03800000 rw-p 00000000 00:00 0     [stack]\n";
        let regions = Regions::of_size(REGION_BYTES);
        let found: Vec<_> = heap_mappings(maps).flat_map(|bytes| regions.within(bytes)).collect();
        assert_eq!(found, [0xa0_0000, 0xc0_0000, 0x200_0000]);
    }

    #[test]
    fn advice_keeps_what_memory_holds() {
        let (mut regions, mut rng) = (Regions::of_size(REGION_BYTES), fastrand::Rng::with_seed(1));
        let mut memory = vec![0u8; 4 * REGION_BYTES];
        let start = memory.as_ptr().addr();
        let own: Vec<_> = regions.within(start..start + memory.len()).collect();
        let mut written = std::collections::BTreeMap::new();
        for _ in 0..200 {
            let (region, byte) = (*rng.choice(&own).unwrap(), rng.u8(1..));
            let at = region - start + rng.usize(..REGION_BYTES);
            memory[at] = byte;
            written.insert(at, byte);
            // Which of these the kernel accepts depends on its version and settings.
            _ = regions.advise(
                region,
                rng.choice([Advice::Huge, Advice::Small, Advice::Collapse]).unwrap(),
            );
            assert!(regions.absent_bytes(region).unwrap() < REGION_BYTES);
            assert!(written.iter().all(|(&at, &byte)| std::hint::black_box(&memory)[at] == byte));
        }
        assert_eq!(memory.iter().filter(|&&byte| byte != 0).count(), written.len());
        let listed = regions.list().unwrap();
        assert!(own.iter().all(|region| listed.contains(region)));
        assert!(regions.absent_bytes(0).is_err());
    }
}

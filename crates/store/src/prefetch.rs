//! Asks the CPU to start loading a cache line. A batch of lookups then waits for memory once.
#![allow(unsafe_code)]

pub(crate) const CACHE_LINE_BYTES: usize = 64;

/// A line that will be written is taken from other cores' caches, rather than shared with them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Read,
    Write,
}

/// A hint only: any address is allowed, and nothing is read that the program can see.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T, intent: Intent) {
    macro_rules! hint {
        ($instruction:literal) => {
            // SAFETY: a prefetch never faults and changes no state.
            unsafe { std::arch::asm!($instruction, in(reg) address.addr(), options(nostack, nomem, preserves_flags)) }
        };
    }
    #[cfg(target_arch = "x86_64")]
    match intent {
        Intent::Read => hint!("prefetcht0 [{}]"),
        Intent::Write => hint!("prefetchw [{}]"),
    }
    #[cfg(target_arch = "aarch64")]
    match intent {
        Intent::Read => hint!("prfm pldl1keep, [{}]"),
        Intent::Write => hint!("prfm pstl1keep, [{}]"),
    }
}

/// Every line of `len` bytes that are about to be read.
#[inline(always)]
pub(crate) fn prefetch_span(start: *const u8, len: usize) {
    let mut at = 0;
    while at < len + start.addr() % CACHE_LINE_BYTES {
        prefetch(start.wrapping_add(at), Intent::Read);
        at += CACHE_LINE_BYTES;
    }
}

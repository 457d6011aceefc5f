//! The process's allocator. The store sizes its blocks to jemalloc's classes.
#![allow(unsafe_code)]

use std::ffi::c_uint;

use mortise_store::Allocation;
use parking_lot::Mutex;
use tikv_jemalloc_ctl::{arenas, epoch, raw, stats, thread};

const BUILT_WITH_STATS: &str = "jemalloc is built with statistics";

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Huge pages spare each lookup a page-table walk. Redis must avoid them because it forks; Mortise
/// never does, and `memory::huge_pages` keeps them from wasting memory. The background thread returns
/// freed memory even while the node is idle. An arena takes huge pages of its own however little it
/// holds, so there is one for each CPU rather than four.
// SAFETY: jemalloc declares this symbol as a pointer to a NUL-terminated string, for a program to define.
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &u8 = &c"thp:always,background_thread:true,narenas_ratio:1".to_bytes_with_nul()[0];

/// It does unless `_RJEM_MALLOC_CONF` says otherwise.
pub fn asks_for_huge_pages() -> bool {
    // SAFETY: this option is a static string.
    unsafe { raw::read_str(b"opt.thp\0") }.is_ok_and(|mode| mode == c"always")
}

pub fn arena_count() -> c_uint {
    arenas::narenas::read().expect("jemalloc counts its arenas")
}

/// An arena gives up its unused pages when the time for which it keeps them is set to zero.
pub fn purge() {
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock();
    for arena in 0..arena_count() {
        let name = format!("arena.{arena}.dirty_decay_ms\0");
        // SAFETY: this setting is an `ssize_t`, and may be changed at any time.
        let swap = |ms: isize| unsafe { raw::update(name.as_bytes(), ms) };
        // It fails for an arena that no thread has used.
        if let Ok(usual_ms) = swap(0) {
            swap(usual_ms).expect("the arena had this setting");
        }
    }
}

/// The allocator's figures, in bytes. Reading them takes some tens of microseconds for each arena.
pub struct Totals {
    pub allocated: usize,
    /// The pages that allocations lie in.
    pub active: usize,
    pub resident: usize,
    metadata: usize,
}

impl Totals {
    pub fn read() -> Self {
        // The figures are a snapshot, which only this refreshes.
        epoch::advance().expect(BUILT_WITH_STATS);
        let [allocated, active, resident, metadata] = [
            stats::allocated::read,
            stats::active::read,
            stats::resident::read,
            stats::metadata::read,
        ]
        .map(|read| read().expect(BUILT_WITH_STATS));
        Self { allocated, active, resident, metadata }
    }

    /// What [`purge`] would return.
    pub fn unused(&self) -> usize {
        self.resident.saturating_sub(self.active + self.metadata)
    }
}

/// The most that `work` had allocated at once, to within 100 KB or so.
#[cfg(feature = "fuzzing")]
pub fn peak_bytes(work: impl FnOnce()) -> u64 {
    use std::ptr::null_mut;
    let reset = c"thread.peak.reset".as_ptr();
    // SAFETY: this control takes no value and gives none.
    unsafe { tikv_jemalloc_sys::mallctl(reset, null_mut(), null_mut(), null_mut(), 0) };
    work();
    // SAFETY: this one gives a `uint64_t`.
    unsafe { raw::read(b"thread.peak.read\0") }.expect(BUILT_WITH_STATS)
}

/// What the calling thread has allocated, less what it has freed.
#[inline]
pub fn thread_bytes() -> i64 {
    thread_local! {
        static COUNTERS: [thread::ThreadLocal<u64>; 2] =
            [thread::allocatedp::read(), thread::deallocatedp::read()]
                .map(|counter| counter.expect(BUILT_WITH_STATS));
    }
    // SAFETY: the counters are this thread's own, and last as long as it does.
    COUNTERS.with(|[allocated, freed]| unsafe { allocated.get().wrapping_sub(freed.get()) as i64 })
}

/// Picks the allocations that are worth moving, and steers their copies.
///
/// Small allocations share slabs, and a new one goes to its arena's oldest slab that has room. So
/// copying within the arena, past the thread's cache, fills the old slabs and empties the young.
pub struct Relocator {
    utilization: Control,
    arena_of: Control,
    own_arena: Control,
    arena: Option<c_uint>,
    moved_bytes: usize,
}

impl Relocator {
    /// A slab in which fewer than one place in this many is free stays as it is.
    const LEAST_GAP_SHARE: usize = 32;

    /// The thread allocates more slowly from now on.
    pub fn for_this_thread() -> Self {
        // SAFETY: this is not called from within the allocator, which could be using the cache.
        unsafe { thread::tcache_enabled::write(false) }.expect("jemalloc has thread caches");
        Self {
            utilization: Control::named(b"experimental.utilization.batch_query\0"),
            arena_of: Control::named(b"arenas.lookup\0"),
            own_arena: Control::named(b"thread.arena\0"),
            arena: None,
            moved_bytes: 0,
        }
    }

    /// Whether to move `allocation`. If so, the thread's next allocation is in the right arena.
    pub fn prepare(&mut self, allocation: Allocation<'_>) -> bool {
        // SAFETY: it takes the address of a live allocation, and gives three sizes.
        let [free, places, slab_bytes]: [usize; 3] =
            unsafe { self.utilization.call(allocation.address()) };
        if free == 0 || free * Self::LEAST_GAP_SHARE < places {
            return false;
        }
        // SAFETY: it takes the address of a live allocation, and gives an arena's number.
        let arena: c_uint = unsafe { self.arena_of.call(allocation.address()) };
        if self.arena.replace(arena) != Some(arena) {
            // SAFETY: it takes an arena's number, and gives the one before.
            let _: c_uint = unsafe { self.own_arena.call(arena) };
        }
        self.moved_bytes += slab_bytes / places;
        true
    }

    /// How much it has picked since the last call.
    pub fn take_moved_bytes(&mut self) -> usize {
        std::mem::take(&mut self.moved_bytes)
    }
}

/// One of jemalloc's controls, whose input and output may differ in type.
struct Control(Vec<usize>);

impl Control {
    fn named(name: &[u8]) -> Self {
        let mut path = vec![0; name.split(|&byte| byte == b'.').count()];
        raw::name_to_mib(name, &mut path).expect("jemalloc has this control");
        Self(path)
    }

    /// # Safety
    /// The types are those that the control takes and gives, and it accepts `input`.
    unsafe fn call<I, O: Default>(&self, mut input: I) -> O {
        let (mut output, mut output_len) = (O::default(), size_of::<O>());
        // SAFETY: each pointer comes with the length of what it points to.
        let status = unsafe {
            tikv_jemalloc_sys::mallctlbymib(
                self.0.as_ptr(),
                self.0.len(),
                (&raw mut output).cast(),
                &mut output_len,
                (&raw mut input).cast(),
                size_of::<I>(),
            )
        };
        assert_eq!(status, 0, "jemalloc refused a control");
        output
    }
}

#[cfg(test)]
mod tests {
    use mortise_store::{Activity, Compaction, ExpiryMode, Keyspace, Mover, Now, Ttl};

    use super::*;

    #[test]
    fn a_thread_counts_its_own_allocations() {
        let before = thread_bytes();
        let held = std::hint::black_box(vec![1u8; 1 << 20]);
        assert_eq!(thread_bytes() - before, 1 << 20);
        drop(held);
        assert_eq!(thread_bytes(), before);
    }

    #[test]
    fn passes_leave_next_to_nothing_worth_moving() {
        let (keyspace, mut activity) = (Keyspace::new(1), Activity::default());
        let (now, mut rng) =
            (Now { unix_ms: 0, expiry_mode: ExpiryMode::Remove }, fastrand::Rng::with_seed(1));
        let mut slot = keyspace.lock(0);
        let mut db = slot.db(now, &mut activity);
        let keys = (0..40_000u32).map(u32::to_be_bytes);
        keys.clone().for_each(|key| db.set_string(&key, &[7; 430], Ttl::Clear));
        keys.filter(|_| rng.bool()).for_each(|key| drop(db.remove(&key)));
        drop(slot);
        let moved = std::thread::spawn(move || {
            let mut relocator = Relocator::for_this_thread();
            [(); 4].map(|()| {
                let mut pass = Compaction::default();
                while pass.step(&keyspace, &mut Mover(&mut |it| relocator.prepare(it))) {}
                relocator.take_moved_bytes()
            })
        });
        let moved = moved.join().unwrap();
        assert!(moved[0] > 2 << 20 && moved[3] < moved[0] / 10, "{moved:?}");
    }
}

//! The process's allocator. The store sizes its blocks to jemalloc's classes.
#![allow(unsafe_code)]

use parking_lot::Mutex;
use tikv_jemalloc_ctl::{arenas, raw};

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Huge pages spare each lookup a page-table walk. Redis must avoid them because it forks; Mortise
/// never does. The background thread returns freed memory even while the node is idle.
// SAFETY: jemalloc declares this symbol as a pointer to a NUL-terminated string, for a program to define.
#[cfg(target_os = "linux")]
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &u8 = &c"thp:always,background_thread:true".to_bytes_with_nul()[0];

/// An arena gives up its unused pages when the time for which it keeps them is set to zero.
pub fn purge() {
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock();
    for arena in 0..arenas::narenas::read().expect("jemalloc counts its arenas") {
        let name = format!("arena.{arena}.dirty_decay_ms\0");
        // SAFETY: this setting is an `ssize_t`, and may be changed at any time.
        let swap = |ms: isize| unsafe { raw::update(name.as_bytes(), ms) };
        // It fails for an arena that no thread has used.
        if let Ok(usual_ms) = swap(0) {
            swap(usual_ms).expect("the arena had this setting");
        }
    }
}

//! The memory and CPU time that the process uses, for `INFO`.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use mortise_commands::InfoFields;
use nix::sys::resource::{UsageWho, getrusage};

use crate::allocator::Totals;
use crate::machine::installed_bytes;

/// The most that has been seen allocated.
static PEAK_BYTES: AtomicUsize = AtomicUsize::new(0);

pub fn note_peak_memory() {
    PEAK_BYTES.fetch_max(Totals::read().allocated, Relaxed);
}

pub fn memory(fields: &mut InfoFields) {
    let Totals { allocated, active, resident, .. } = Totals::read();
    fields.set_size("used_memory", allocated);
    if let Some(usage) = memory_stats::memory_stats() {
        fields.set_size("used_memory_rss", usage.physical_mem);
        compare("mem_fragmentation", usage.physical_mem, allocated, fields);
    }
    fields.set_size("used_memory_peak", PEAK_BYTES.fetch_max(allocated, Relaxed).max(allocated));
    fields.set_size("total_system_memory", installed_bytes() as usize);
    fields.set("allocator_allocated", allocated);
    fields.set("allocator_active", active);
    fields.set("allocator_resident", resident);
    compare("allocator_frag", active, allocated, fields);
    compare("allocator_rss", resident, active, fields);
    fields.set("mem_allocator", "jemalloc");
}

fn compare(name: &str, held: usize, used: usize, fields: &mut InfoFields) {
    fields.set(&format!("{name}_ratio"), format_args!("{:.2}", held as f64 / used as f64));
    fields.set(&format!("{name}_bytes"), held as i64 - used as i64);
}

pub fn cpu(fields: &mut InfoFields) {
    let usage = getrusage(UsageWho::RUSAGE_SELF).expect("a process may ask about itself");
    for (name, time) in
        [("used_cpu_sys", usage.system_time()), ("used_cpu_user", usage.user_time())]
    {
        fields.set(name, format_args!("{}.{:06}", time.tv_sec(), time.tv_usec()));
    }
}

//! The memory and CPU time that the process uses, for `INFO`.

use mortise_commands::InfoFields;
use nix::sys::resource::{UsageWho, getrusage};

use crate::allocator::Totals;

pub fn memory(fields: &mut InfoFields) {
    let Totals { allocated, active, resident, .. } = Totals::read();
    fields.set_size("used_memory", allocated);
    if let Some(usage) = memory_stats::memory_stats() {
        fields.set_size("used_memory_rss", usage.physical_mem);
        let ratio = usage.physical_mem as f64 / allocated as f64;
        fields.set("mem_fragmentation_ratio", format_args!("{ratio:.2}"));
    }
    fields.set("allocator_allocated", allocated);
    fields.set("allocator_active", active);
    fields.set("allocator_resident", resident);
    fields.set("mem_allocator", "jemalloc");
}

pub fn cpu(fields: &mut InfoFields) {
    let usage = getrusage(UsageWho::RUSAGE_SELF).expect("a process may ask about itself");
    for (name, time) in
        [("used_cpu_sys", usage.system_time()), ("used_cpu_user", usage.user_time())]
    {
        fields.set(name, format_args!("{}.{:06}", time.tv_sec(), time.tv_usec()));
    }
}

//! The process's allocator. The store sizes its blocks to jemalloc's classes.
#![allow(unsafe_code)]

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Huge pages spare each lookup a page-table walk. Redis must avoid them because it forks; Mortise
/// never does. The background thread returns freed memory even while the node is idle.
// SAFETY: jemalloc declares this symbol as a pointer to a NUL-terminated string, for a program to define.
#[cfg(target_os = "linux")]
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &u8 = &c"thp:always,background_thread:true".to_bytes_with_nul()[0];

//! Lowers the scheduling priority of threads that compute for long, so that they do not delay the others. It has an
//! effect on Linux only, and a refusal by the kernel is ignored.
#![cfg_attr(target_os = "linux", expect(unsafe_code, reason = "no library wraps this system call"))]

use trimtab_core::background::lower_thread_priority;

/// Threads that the caller starts afterwards inherit this.
pub(crate) fn lower() {
    lower_thread_priority();
    #[cfg(target_os = "linux")]
    lengthen_slice();
}

/// A low priority alone lets a thread keep its core until the kernel's next tick. Since Linux 6.12, a
/// thread that wakes takes the core at once from one whose time slice is longer.
#[cfg(target_os = "linux")]
fn lengthen_slice() {
    const SLICE_NANOSECONDS: u64 = 10_000_000;
    let Ok(sched_nice) = rustix::process::getpriority_process(None) else { return };
    let attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: libc::SCHED_BATCH as u32,
        sched_flags: 0,
        sched_nice,
        sched_priority: 0,
        sched_runtime: SLICE_NANOSECONDS,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the kernel reads `size` bytes of a live struct, and keeps no pointer. A refusal does no harm.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
}

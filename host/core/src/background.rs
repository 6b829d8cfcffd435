//! Runs CPU-heavy work at a low priority, so that it does not delay reconciles. The priority is lowered on Linux only.

use std::{io, thread};

/// Lowers the priority of the calling thread, for good.
pub fn lower_thread_priority() {
    // Only Linux keeps a niceness for each thread. Elsewhere this would slow the whole process.
    if cfg!(target_os = "linux") {
        let _ = rustix::process::nice(10);
    }
}

/// Does `work` on a thread of low priority. Once begun, it cannot be stopped.
pub async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    let (sender, done) = futures::channel::oneshot::channel();
    // A new thread and not a pooled one, since a thread cannot raise its priority again.
    thread::Builder::new().name("background".into()).spawn(|| {
        lower_thread_priority();
        let _ = sender.send(work());
    })?;
    done.await.map_err(|_| io::Error::other("it has a bug"))
}

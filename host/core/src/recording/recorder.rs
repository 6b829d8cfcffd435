//! Captures the calls of a run. The guest gets the same answers as it would without a recorder, and nothing is masked.

use async_trait::async_trait;

use super::Exchange;
use crate::{Call, CallError, Cluster, Reply, limits::Bytes, memory::Charge};

/// The memory that an exchange takes beyond its text.
const OVERHEAD: usize = size_of::<Exchange>() + 64;

const CHARGED_AT_ONCE: usize = 256 << 10;

/// A [`Cluster`] that records every call and its answer.
pub struct Recorder<'a> {
    inner: &'a mut dyn Cluster,
    /// `None` once `size` has gone over `limit`.
    calls: Option<Vec<Exchange>>,
    size: usize,
    limit: Bytes,
    memory: Charge,
}

impl<'a> Recorder<'a> {
    /// Going over `limit`, or over what `memory` may grow to, discards the recording, and does not affect the run.
    pub fn new(inner: &'a mut dyn Cluster, limit: Bytes, memory: Charge) -> Self {
        Self { inner, calls: Some(Vec::new()), size: 0, limit, memory }
    }

    /// The calls and roughly their size, unless they went over the limit.
    pub fn finish(self) -> Option<(Vec<Exchange>, usize)> {
        Some((self.calls?, self.size))
    }

    fn grow(&mut self, bytes: usize) {
        self.size = self.size.saturating_add(bytes);
        // In steps, since every call of every run comes by here.
        let charged = self.size - self.size % CHARGED_AT_ONCE;
        if self.calls.take_if(|_| self.size > self.limit.0 || self.memory.grow_to(charged).is_err()).is_some() {
            self.memory.set(0);
        }
    }
}

#[async_trait]
impl Cluster for Recorder<'_> {
    async fn call(&mut self, call: Call) -> Result<Reply, CallError> {
        let (address, content) = call.sizes();
        self.grow(OVERHEAD + address + content);
        let recorded = self.calls.is_some().then(|| call.clone());
        let answer = self.inner.call(call).await;
        self.grow(answer.as_ref().map_or_else(|error| error.to_string().len(), Reply::size));
        if let Some((calls, call)) = self.calls.as_mut().zip(recorded) {
            calls.push(Exchange { call, answer: answer.clone() });
        }
        answer
    }
}

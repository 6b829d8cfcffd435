//! What one run may ask of the host, counted at the seam.

use async_trait::async_trait;

use crate::{Call, CallError, Cluster, Level, Reply, RunError, limits::Bytes};

/// The host's allowances for one run. A Reconciler cannot raise them.
#[derive(Clone, Copy, Debug)]
pub struct Budgets {
    /// Imports called.
    pub calls: usize,
    /// JSON that crosses the seam, in either direction.
    pub transfer: Bytes,
    /// Log lines. Further ones are dropped.
    pub log_lines: usize,
    /// Events. Further ones are dropped.
    pub events: usize,
}

impl Default for Budgets {
    fn default() -> Self {
        Self { calls: 10_000, transfer: Bytes::mib(256), log_lines: 200, events: 20 }
    }
}

/// A [`Cluster`] that holds a run to its [`Budgets`].
pub struct Budgeted<'a> {
    inner: &'a mut dyn Cluster,
    budgets: Budgets,
    calls: usize,
    transferred: usize,
    log_lines: usize,
    events: usize,
}

impl<'a> Budgeted<'a> {
    /// Starts counting from nothing.
    pub fn new(inner: &'a mut dyn Cluster, budgets: Budgets) -> Self {
        Self { inner, budgets, calls: 0, transferred: 0, log_lines: 0, events: 0 }
    }

    fn transfer(&mut self, bytes: usize) -> Result<(), RunError> {
        self.transferred = self.transferred.saturating_add(bytes);
        if self.transferred > self.budgets.transfer.0 {
            return Err(RunError::Budget(format!("{} of JSON (--max-transfer)", self.budgets.transfer)));
        }
        Ok(())
    }

    /// What to pass on in place of `call`: itself, a notice that its budget is spent, or nothing.
    fn ration(&mut self, call: Call) -> Option<Call> {
        let (used, allowed, what) = match call {
            Call::Log { .. } => (&mut self.log_lines, self.budgets.log_lines, "log lines"),
            Call::Event { .. } => (&mut self.events, self.budgets.events, "Events"),
            _ => return Some(call),
        };
        *used += 1;
        if *used <= allowed {
            return Some(call);
        }
        (*used == allowed + 1).then(|| Call::Log {
            level: Level::Warn,
            message: format!("this run went over the budget of {allowed} {what}; the rest are dropped"),
            fields: String::new(),
        })
    }
}

#[async_trait]
impl Cluster for Budgeted<'_> {
    async fn call(&mut self, call: Call) -> Result<Reply, CallError> {
        self.calls += 1;
        if self.calls > self.budgets.calls {
            return Err(RunError::Budget(format!("{} host calls (--max-calls)", self.budgets.calls)).into());
        }
        self.transfer(match &call {
            Call::Ensure { child: json, .. } | Call::Write { object: json, .. } | Call::Patch { patch: json, .. } => {
                json.len()
            }
            _ => 0,
        })?;
        let Some(call) = self.ration(call) else { return Ok(Reply::Nothing) };
        let reply = self.inner.call(call).await?;
        self.transfer(match &reply {
            Reply::Nothing => 0,
            Reply::One(json) => json.len(),
            Reply::Many { items, .. } => items.iter().map(|json| json.len()).sum(),
        })?;
        Ok(reply)
    }
}

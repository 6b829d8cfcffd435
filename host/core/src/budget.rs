//! Limits what one run may ask of the host, by wrapping the [`Cluster`] trait.
//!
//! Going over the budget of calls or bytes ends the run. Surplus log lines and Events are dropped with one Warning
//! Event, and end the run only at ten times their budget.

use async_trait::async_trait;

use crate::{Call, CallError, Cluster, Reason, Reply, RunError, limits::Bytes};

/// Log lines of one run that are kept.
const LOG_LINES: usize = 200;
/// Events of one run that are kept.
const EVENTS: usize = 20;
/// A run that sends this many times what is kept is ended.
const FLOOD: usize = 10;
/// The most that the kind, namespace, name and options of one call may take, since the host may keep them.
const MAX_ADDRESS: Bytes = Bytes(32 << 10);

/// The host's allowances for one run. A Reconciler cannot raise them.
#[derive(Clone, Copy, Debug)]
pub struct Budgets {
    /// How many imports may be called.
    pub calls: usize,
    /// The bytes of all calls and replies together.
    pub transfer: Bytes,
}

impl Default for Budgets {
    fn default() -> Self {
        Self { calls: 10_000, transfer: Bytes::mib(256) }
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
    /// Wraps `inner` for one run.
    pub fn new(inner: &'a mut dyn Cluster, budgets: Budgets) -> Self {
        Self { inner, budgets, calls: 0, transferred: 0, log_lines: 0, events: 0 }
    }

    fn transfer(&mut self, bytes: usize) -> Result<(), RunError> {
        self.transferred = self.transferred.saturating_add(bytes);
        if self.transferred > self.budgets.transfer.0 {
            return Err(RunError::Budget(format!("{} sent and received (--max-transfer)", self.budgets.transfer)));
        }
        Ok(())
    }

    /// What to pass on in place of `call`: itself, a notice that its budget is spent, or nothing.
    fn limit_output(&mut self, call: Call) -> Result<Option<Call>, RunError> {
        let (used, kept, what) = match call {
            Call::Log { .. } => (&mut self.log_lines, LOG_LINES, "log lines"),
            Call::Event { .. } => (&mut self.events, EVENTS, "Events"),
            _ => return Ok(Some(call)),
        };
        *used += 1;
        match *used {
            used if used <= kept => Ok(Some(call)),
            used if used > kept * FLOOD => Err(RunError::Budget(format!("{} {what}", kept * FLOOD))),
            used => Ok((used == kept + 1).then(|| Call::Event {
                reason: Reason::OutputDropped.as_str().into(),
                message: format!("a run went over the budget of {kept} {what}, and the rest were dropped; send fewer"),
                options: r#"{"type":"Warning"}"#.into(),
            })),
        }
    }
}

#[async_trait]
impl Cluster for Budgeted<'_> {
    async fn call(&mut self, call: Call) -> Result<Reply, CallError> {
        self.calls += 1;
        if self.calls > self.budgets.calls {
            return Err(RunError::Budget(format!("{} host calls (--max-calls)", self.budgets.calls)).into());
        }
        let (address, content) = call.sizes();
        if address > MAX_ADDRESS.0 {
            return Err(RunError::Budget(format!("{MAX_ADDRESS} for the names and options of a call")).into());
        }
        self.transfer(address + content)?;
        let Some(call) = self.limit_output(call)? else { return Ok(Reply::Nothing) };
        let reply = self.inner.call(call).await?;
        self.transfer(reply.size())?;
        Ok(reply)
    }
}

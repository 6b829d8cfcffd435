//! Keeps a webhook from having any effect, whatever [`Cluster`] it is given.

use async_trait::async_trait;

use crate::{
    ApiError, Call, CallError, Cluster, Reply, Webhook,
    options::{self, EventType},
    text,
};

const MAX_WARNINGS: usize = 16;
/// The API server may cut a longer one short.
const MAX_WARNING: usize = 256;

/// A [`Cluster`] that passes on only reads and log lines, and gathers Warning Events as warnings.
pub struct Confined<'a> {
    webhook: Webhook,
    inner: &'a mut dyn Cluster,
    /// For whoever made the request.
    pub warnings: Vec<String>,
}

impl<'a> Confined<'a> {
    /// Wraps `inner` for one call of `webhook`.
    pub fn new(webhook: Webhook, inner: &'a mut dyn Cluster) -> Self {
        Self { webhook, inner, warnings: Vec::new() }
    }
}

#[async_trait]
impl Cluster for Confined<'_> {
    async fn call(&mut self, call: Call) -> Result<Reply, CallError> {
        match &call {
            Call::Log { .. } => self.inner.call(call).await,
            Call::TakeWarnings => Ok(Reply::Nothing),
            Call::Event { message, options, .. } => {
                let is_warning = options::parse::<options::Event>(options)?.event_type == EventType::Warning;
                let is_kept = is_warning && self.warnings.len() < MAX_WARNINGS;
                self.warnings.extend(is_kept.then(|| text::printable(message, MAX_WARNING)));
                Ok(Reply::Nothing)
            }
            _ if self.webhook == Webhook::Convert => NoCluster.call(call).await,
            Call::Get { .. } | Call::List { .. } | Call::Discover { .. } | Call::ServerVersion => {
                self.inner.call(call).await
            }
            _ => {
                let message = format!(
                    "{} can only get, list and discover, so it cannot call {}; do that in reconcile",
                    self.webhook,
                    call.name()
                );
                Err(ApiError::forbidden(message).into())
            }
        }
    }
}

/// For a call that has no cluster to reach. Its log goes nowhere.
pub struct NoCluster;

#[async_trait]
impl Cluster for NoCluster {
    async fn call(&mut self, call: Call) -> Result<Reply, CallError> {
        match call {
            Call::Log { .. } => Ok(Reply::Nothing),
            _ => Err(ApiError::bad_request("only reconcile, finalize and admission can reach the cluster").into()),
        }
    }
}

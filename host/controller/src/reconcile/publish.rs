//! Tells people how a live run went: in metrics, in both logs, and in a recording if it failed or one was asked for.

use std::time::Instant;

use k8s_openapi::jiff::Timestamp;
use trimtab_core::{Key, Level};

use super::{Reconcile, RunReport, RunResult};
use crate::context::{CaptureRequest, Records};

impl Reconcile {
    pub(super) fn publish(&self, key: &Key, report: &mut RunReport, request: Option<CaptureRequest>, began: Instant) {
        let (live, kind) = (&self.live, &self.watches.resource.kind);
        let (Records { metrics, logs, .. }, failure) = (&*live.records, report.result.failure());
        if let Some((spent, capture)) = report.guest.take() {
            metrics.spent(spent);
            let title = || format!("{} {key} under {} at {:.0}", kind.kind, live.context.id, Timestamp::now());
            let capture = capture.filter(|_| failure.is_some() || request.is_some()).map(|it| it.titled(title()));
            failure.inspect(|_| live.captures.keep_failure(key, capture.clone()));
            request.into_iter().for_each(|request| drop(request.send(capture.clone())));
        }
        if let Some(failure) = failure.filter(|_| live.context.quota.log_lines.allows()) {
            tracing::warn!(reason = failure.reason(), "{}", failure.message());
            logs.add(Level::Error, key, format!("{}: {}", failure.reason(), failure.message()), String::new());
        }
        let outcome = match &report.result {
            RunResult::Crashed(_) => "crashed",
            RunResult::Failed(failure) if failure.is_terminal() => "terminal",
            RunResult::Failed(_) => "failed",
            RunResult::Outdated => "outdated",
            RunResult::Progressing => "progressing",
            _ => "converged",
        };
        metrics.ran(outcome, report.requeue_after.is_some(), began.elapsed());
        metrics.writes_skipped.inc_by(report.writes_skipped);
        tracing::debug!(outcome, "run ended");
        tracing::Span::current().record("outcome", outcome);
    }
}

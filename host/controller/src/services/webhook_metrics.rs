//! The metrics of one Reconciler's webhooks on one replica, under the names that controller-runtime gives them.

use std::time::Duration;

use prometheus::{
    HistogramOpts, HistogramVec, IntCounterVec, IntGauge, IntGaugeVec, Registry, Result, proto::MetricFamily,
};
use trimtab_core::Key;

use super::metrics::{Builder, SECONDS};

pub(crate) struct WebhookMetrics {
    registry: Registry,
    requests: IntCounterVec,
    in_flight: IntGaugeVec,
    latency: HistogramVec,
    panics: IntCounterVec,
    outcomes: IntCounterVec,
}

/// Counts a request until it is dropped.
pub(crate) struct InFlight(IntGauge);

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl WebhookMetrics {
    pub fn new(reconciler: &Key) -> Self {
        Self::build(&reconciler.to_string()).expect("the names and buckets are constants, and valid")
    }

    fn build(controller: &str) -> Result<Self> {
        let new = Builder { registry: Registry::new(), controller };
        let opts = |name, help| new.opts(&format!("controller_runtime_webhook_{name}"), help);
        let latency = HistogramOpts::from(opts("latency_seconds", "How long requests took.")).buckets(SECONDS.into());
        let outcomes = new.opts("trimtab_webhook_calls_total", "Webhook requests, by how they ended.");
        Ok(Self {
            requests: new
                .add(IntCounterVec::new(opts("requests_total", "Requests, by HTTP status."), &["webhook", "code"])?)?,
            in_flight: new.add(IntGaugeVec::new(opts("requests_in_flight", "Requests under way."), &["webhook"])?)?,
            latency: new.add(HistogramVec::new(latency, &["webhook"])?)?,
            panics: new
                .add(IntCounterVec::new(opts("panics_total", "Calls in which the guest crashed."), &["webhook"])?)?,
            outcomes: new.add(IntCounterVec::new(outcomes, &["webhook", "outcome"])?)?,
            registry: new.registry,
        })
    }

    pub fn begin(&self, webhook: &str) -> InFlight {
        let gauge = self.in_flight.with_label_values(&[webhook]);
        gauge.inc();
        InFlight(gauge)
    }

    /// `outcome` is `allowed`, `refused`, `crashed` or `failed`.
    pub fn answered(&self, webhook: &str, code: &str, outcome: &str, took: Duration) {
        self.requests.with_label_values(&[webhook, code]).inc();
        self.latency.with_label_values(&[webhook]).observe(took.as_secs_f64());
        self.panics.with_label_values(&[webhook]).inc_by((outcome == "crashed").into());
        self.outcomes.with_label_values(&[webhook, outcome]).inc();
    }

    pub fn gather(&self) -> Vec<MetricFamily> {
        self.registry.gather()
    }
}

//! Sets up the host's log on standard error and, if there is a collector, its traces. Only the controller's `run` and
//! `call` spans are exported, whatever `RUST_LOG` says. It installs the global subscriber, so it can be started only
//! once.

use std::time::Duration;

use anyhow::{Context, Result};
use hyper::Uri;
use opentelemetry::{KeyValue, trace::TracerProvider};
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tracing_subscriber::{EnvFilter, Layer, filter::filter_fn, layer::SubscriberExt, util::SubscriberInitExt};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// A collector that is down must not hold up the exit.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// Dropping it sends the spans that are left.
pub struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    pub fn start(format: Format, collector: Option<&Uri>, replica: &str) -> Result<Self> {
        let logs = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        let has_colour = anstream::AutoStream::choice(&std::io::stderr()) != anstream::ColorChoice::Never;
        let logs = match format {
            Format::Text => logs.with_ansi(has_colour).boxed(),
            Format::Json => logs.json().flatten_event(true).boxed(),
        };
        let wanted = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info,kube_client=off"));

        let provider = collector.map(|collector| provider(collector, replica)).transpose()?;
        let traces = provider.as_ref().map(|provider| {
            let is_traced = filter_fn(|span| {
                span.target().starts_with("trimtab_controller") && matches!(span.name(), "run" | "call")
            });
            let traces = tracing_opentelemetry::layer().with_tracer(provider.tracer("trimtab"));
            traces.with_location(false).with_threads(false).with_filter(is_traced)
        });
        tracing_subscriber::registry().with(logs.with_filter(wanted)).with(traces).init();
        Ok(Self(provider))
    }
}

fn provider(collector: &Uri, replica: &str) -> Result<SdkTracerProvider> {
    // The exporter's reqwest has no crypto provider of its own.
    let _ = super::tls::crypto().install_default();
    let endpoint = format!("{}/v1/traces", collector.to_string().trim_end_matches('/'));
    let exporter = SpanExporter::builder().with_http().with_endpoint(endpoint).build();
    let service = std::env::var("OTEL_SERVICE_NAME").unwrap_or_else(|_| "trimtab".into());
    let resource = Resource::builder().with_service_name(service).with_attributes([
        KeyValue::new("service.version", env!("CARGO_PKG_VERSION")),
        KeyValue::new("service.instance.id", replica.to_owned()),
    ]);
    let traces = SdkTracerProvider::builder().with_batch_exporter(exporter.context("cannot use --otlp-endpoint")?);
    Ok(traces.with_resource(resource.build()).build())
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.as_ref().map(|provider| provider.shutdown_with_timeout(FLUSH_TIMEOUT)) {
            tracing::warn!(%error, "cannot send the last traces");
        }
    }
}

//! Events, which the host writes as itself so that a guest with no rights can still be heard. They are sent in the
//! background and may be lost: a repeat within five minutes is only counted, and those over the namespace's rate are
//! dropped. Only one that is [sent at once](EventRecorder::send) is exempt.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::OptionFuture;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use parking_lot::Mutex;
use serde_json::json;
use trimtab_api::ReconcilerId;
use trimtab_core::{Failure, Key, Kind, Reason, fingerprint, memory::Charge, options::Event, text};
use trimtab_kube::{Object, Resource, Verb, Write};

use super::{NamespaceQuota, Services};
use crate::config::MANAGER;

/// A repeat within this time is only counted.
const FOLD: Duration = Duration::from_secs(300);
const SERIES_SIZE: usize = 160;
const MAX_REMEMBERED: usize = 10_000;

/// The Events of one Reconciler.
pub(crate) struct EventRecorder {
    services: Arc<Services>,
    id: ReconcilerId,
    quota: Arc<NamespaceQuota>,
    series: Mutex<(HashMap<String, Series>, Charge)>,
}

struct Series {
    first: Timestamp,
    sent: Option<Instant>,
    count: i32,
}

impl EventRecorder {
    pub fn new(services: Arc<Services>, id: ReconcilerId) -> Self {
        let quota = services.quota(&id);
        Self { series: (HashMap::new(), quota.memory.charge()).into(), quota, services, id }
    }

    pub fn warn(&self, kind: &Kind, object: &Object, failure: &Failure) {
        self.record(kind, object, failure.reason(), failure.message(), &Event::WARNING);
    }

    /// Sends the Event in the background, unless it is a recent repeat or over the rate.
    pub fn record(&self, kind: &Kind, object: &Object, reason: &str, message: &str, options: &Event) {
        let Some(sending) = self.prepare(kind, object, (reason, message), options, false) else { return };
        let quota = self.quota.clone();
        self.services.background.spawn(async move {
            let _permit = quota.reporting.lock().await;
            sending.await;
        });
    }

    /// For an Event about a write. The caller waits, so the limits on its writes bound these too.
    pub async fn send(&self, kind: &Kind, object: &Object, reason: &str, message: &str) {
        OptionFuture::from(self.prepare(kind, object, (reason, message), &Event::default(), true)).await;
    }

    /// For an object that was let go without its clean-up. A namespace that is being deleted takes no Events, and loses
    /// those that it has, so there is one about the Namespace too, which puts it in `default`.
    pub async fn finalize_skipped(&self, kind: &Kind, object: &Object, why: &str) {
        let (id, key, reason) = (&self.id, &object.key, Reason::FinalizeSkipped.as_str());
        let message =
            format!("{id} gave up finalizing {} {key}, since {why}; clean up by hand what it stood for", kind.kind);
        tracing::warn!(reason, "{}", text::message(&message));
        let (namespaces, content) = (Kind::new("v1", "Namespace"), json!({"metadata": {"name": &*key.namespace}}));
        let namespace = Object::parse(&content.to_string(), &namespaces).ok().filter(|_| !key.namespace.is_empty());
        for (kind, object) in [(kind, object)].into_iter().chain(namespace.iter().map(|it| (&namespaces, it))) {
            OptionFuture::from(self.prepare(kind, object, (reason, &message), &Event::WARNING, true)).await;
        }
    }

    fn prepare(
        &self,
        kind: &Kind,
        object: &Object,
        (reason, message): (&str, &str),
        options: &Event,
        is_exempt: bool,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let (reason, message) = (text::reason(reason, "Guest"), text::message(message));
        let field_path = options.field_path.as_deref().map(|path| text::printable(path, 256));
        let identity = [self.id.label(), &object.uid, &reason, &message, field_path.as_deref().unwrap_or_default()];
        let name = format!("trimtab.{}", fingerprint(&identity));
        let (first, count) = self.admit(&name, is_exempt)?;

        let key = Key::new(if object.key.namespace.is_empty() { "default" } else { &object.key.namespace }, &name);
        let body = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name},
            "involvedObject": {
                "apiVersion": kind.api_version,
                "kind": kind.kind,
                "namespace": &*object.key.namespace,
                "name": &*object.key.name,
                "uid": object.uid,
                "fieldPath": field_path.unwrap_or_default(),
            },
            "type": options.event_type,
            "reason": reason,
            "message": message,
            "source": {"component": format!("trimtab/{}", self.id.name())},
            "firstTimestamp": Time(first),
            "lastTimestamp": Time(Timestamp::now()),
            "count": count,
        });
        let services = self.services.clone();
        Some(async move {
            let events = Resource::known("v1", "Event", "events", true);
            if let Err(error) = services.cache.write(Write::new(Verb::FORCE_APPLY, &events, &key, MANAGER, &body)).await
                && !error.has_cause("NamespaceTerminating")
            {
                tracing::warn!(error = text::printable(&error.message, text::MAX_MESSAGE), "cannot record an Event");
            }
        })
    }

    fn admit(&self, name: &str, is_exempt: bool) -> Option<(Timestamp, i32)> {
        let now = Instant::now();
        let (all, memory) = &mut *self.series.lock();
        memory.set(all.len() * SERIES_SIZE);
        // Forgetting costs no more than a repeated Event.
        if all.len() >= MAX_REMEMBERED && !all.contains_key(name) {
            all.clear();
        }
        let series = all.entry(name.to_owned()).or_insert(Series { first: Timestamp::now(), sent: None, count: 0 });
        series.count = series.count.saturating_add(1);
        if !is_exempt && (series.sent.is_some_and(|sent| now - sent < FOLD) || !self.quota.events.allows()) {
            return None;
        }
        series.sent = Some(now);
        Some((series.first, series.count))
    }
}

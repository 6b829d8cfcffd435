//! What the host shows of itself: whether it is ready, and its metrics.

mod metrics;
mod review;

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use prometheus::{IntGauge, Opts, TextEncoder, core::Collector, proto::MetricFamily};

pub(crate) use self::metrics::{Metrics, RunOutcome};
pub use self::review::{Refusal, Reviewer};
use crate::{replica::Replica, services::Services};

/// Outlasts each [`run`](crate::run) that it is given to.
#[derive(Default)]
pub struct Monitor {
    services: Mutex<Weak<Services>>,
    replica: Mutex<Weak<Replica>>,
    /// Of the Reconcilers that this replica holds, by their `controller` label.
    shown: Mutex<BTreeMap<String, Arc<Metrics>>>,
}

/// Keeps a [`Metrics`] among the metrics.
pub(crate) struct Shown(Arc<Monitor>, Arc<Metrics>);

impl Drop for Shown {
    fn drop(&mut self) {
        self.0.shown.lock().retain(|_, metrics| !Arc::ptr_eq(metrics, &self.1));
    }
}

impl Monitor {
    /// Why the replica cannot serve Reconcilers now, if it cannot.
    pub fn readiness(&self) -> Result<(), &'static str> {
        let services = self.services.lock().upgrade().zip(self.replica.lock().upgrade());
        match services.filter(|(services, _)| services.fence.is_open()) {
            None => Err("this replica does not hold its Lease"),
            Some((services, _)) if services.shutdown.is_cancelled() => Err("this replica is stopping"),
            Some((_, replica)) if !replica.offers_anything() => Err("the Reconcilers cannot be listed yet"),
            Some(_) => Ok(()),
        }
    }

    /// In Prometheus' text format.
    pub fn metrics(&self) -> prometheus::Result<String> {
        let ready = IntGauge::new("trimtab_replica_ready", "1 if /readyz succeeds.")?;
        ready.set(self.readiness().is_ok().into());
        let build = Opts::new("trimtab_build_info", "Always 1.").const_label("version", env!("CARGO_PKG_VERSION"));
        let build = IntGauge::with_opts(build)?;
        build.set(1);

        let shown: Vec<_> = self.shown.lock().values().cloned().collect();
        // The default registry has those of the process.
        let own = [prometheus::gather(), ready.collect(), build.collect()];
        let mut families = BTreeMap::<String, MetricFamily>::new();
        for mut family in own.into_iter().chain(shown.iter().map(|metrics| metrics.gather())).flatten() {
            match families.entry(family.name().to_owned()) {
                Entry::Vacant(entry) => drop(entry.insert(family)),
                Entry::Occupied(mut entry) => entry.get_mut().mut_metric().extend(family.take_metric()),
            }
        }
        TextEncoder::new().encode_to_string(&Vec::from_iter(families.into_values()))
    }

    pub(crate) fn follow(&self, services: &Arc<Services>, replica: &Arc<Replica>) {
        *self.replica.lock() = Arc::downgrade(replica);
        *self.services.lock() = Arc::downgrade(services);
    }

    pub(crate) fn show(self: &Arc<Self>, metrics: Arc<Metrics>) -> Shown {
        self.shown.lock().insert(metrics.controller.clone(), metrics.clone());
        Shown(self.clone(), metrics)
    }
}

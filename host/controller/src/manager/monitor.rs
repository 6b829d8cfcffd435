//! What the host shows of itself: whether it is ready, and its metrics. It keeps nothing alive, so a Reconciler that
//! passes to another replica leaves the metrics at once.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use prometheus::{IntGauge, Opts, TextEncoder, core::Collector, proto::MetricFamily};

use crate::{membership::Replica, services::Services};

/// Outlasts each [`run`](crate::run) that it is given to.
#[derive(Default)]
pub struct Monitor {
    services: Mutex<Weak<Services>>,
    replica: Mutex<Weak<Replica>>,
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

        let registered = self.services.lock().upgrade().map(|services| services.metrics.values()).unwrap_or_default();
        // The default registry has those of the process.
        let own = [prometheus::gather(), ready.collect(), build.collect()];
        let mut families = BTreeMap::<String, MetricFamily>::new();
        for mut family in own.into_iter().chain(registered.iter().map(|metrics| metrics.0.gather())).flatten() {
            match families.entry(family.name().to_owned()) {
                Entry::Vacant(entry) => drop(entry.insert(family)),
                Entry::Occupied(mut entry) => entry.get_mut().mut_metric().extend(family.take_metric()),
            }
        }
        TextEncoder::new().encode_to_string(&Vec::from_iter(families.into_values()))
    }

    pub(super) fn follow(&self, services: &Arc<Services>, replica: &Arc<Replica>) {
        *self.replica.lock() = Arc::downgrade(replica);
        *self.services.lock() = Arc::downgrade(services);
    }
}

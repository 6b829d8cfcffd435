//! What the host shows of itself: whether it is ready, and its metrics.

mod meter;
mod review;

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use prometheus::{IntGauge, Opts, TextEncoder, core::Collector, proto::MetricFamily};

pub(crate) use self::meter::{Meter, RunOutcome};
pub use self::review::{Refusal, Reviewer};
use crate::{host::Host, replica::Replica};

/// Outlasts each [`run`](crate::run) that it is given to.
#[derive(Default)]
pub struct Monitor {
    host: Mutex<Weak<Host>>,
    replica: Mutex<Weak<Replica>>,
    /// Of the Reconcilers that this replica holds, by their `controller` label.
    meters: Mutex<BTreeMap<String, Arc<Meter>>>,
}

/// Keeps a [`Meter`] among the metrics.
pub(crate) struct Shown(Arc<Monitor>, Arc<Meter>);

impl Drop for Shown {
    fn drop(&mut self) {
        self.0.meters.lock().retain(|_, meter| !Arc::ptr_eq(meter, &self.1));
    }
}

impl Monitor {
    /// Why the replica cannot serve Reconcilers now, if it cannot.
    pub fn readiness(&self) -> Result<(), &'static str> {
        let host = self.host.lock().upgrade().zip(self.replica.lock().upgrade());
        match host.filter(|(host, _)| host.fence.is_open()) {
            None => Err("this replica does not hold its Lease"),
            Some((host, _)) if host.shutdown.is_cancelled() => Err("this replica is stopping"),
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

        let meters: Vec<_> = self.meters.lock().values().cloned().collect();
        // The default registry has those of the process.
        let own = [prometheus::gather(), ready.collect(), build.collect()];
        let mut families = BTreeMap::<String, MetricFamily>::new();
        for mut family in own.into_iter().chain(meters.iter().map(|meter| meter.gather())).flatten() {
            match families.entry(family.name().to_owned()) {
                Entry::Vacant(entry) => drop(entry.insert(family)),
                Entry::Occupied(mut entry) => entry.get_mut().mut_metric().extend(family.take_metric()),
            }
        }
        TextEncoder::new().encode_to_string(&Vec::from_iter(families.into_values()))
    }

    pub(crate) fn follow(&self, host: &Arc<Host>, replica: &Arc<Replica>) {
        *self.replica.lock() = Arc::downgrade(replica);
        *self.host.lock() = Arc::downgrade(host);
    }

    pub(crate) fn show(self: &Arc<Self>, meter: Arc<Meter>) -> Shown {
        self.meters.lock().insert(meter.controller.clone(), meter.clone());
        Shown(self.clone(), meter)
    }
}

//! What the host shows of itself: whether it is ready, its metrics, and to other replicas its modules. It keeps nothing alive, so a Reconciler that
//! passes to another replica leaves the metrics at once.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::{Arc, Weak},
};

use bytes::Bytes;
use parking_lot::Mutex;
use prometheus::{IntGauge, IntGaugeVec, Opts, TextEncoder, core::Collector, proto::MetricFamily};

use trimtab_core::{Digest, background, memory::Charge};
use trimtab_modules::sealing;

use crate::{loader::find_kept, membership::Replica, services::Services, webhook::Webhooks};

/// Outlasts each [`run`](crate::run) that it is given to.
pub struct Monitor {
    pub(super) webhooks: Arc<Webhooks>,
    services: Mutex<Weak<Services>>,
    replica: Mutex<Weak<Replica>>,
    sealing: Arc<tokio::sync::Mutex<()>>,
}

struct Sealed {
    bytes: Vec<u8>,
    _memory: Charge,
}

impl AsRef<[u8]> for Sealed {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Monitor {
    /// For a host that serves `webhooks`.
    pub fn new(webhooks: Arc<Webhooks>) -> Self {
        let (services, replica, sealing) = Default::default();
        Self { webhooks, services, replica, sealing }
    }

    /// Why the replica cannot serve Reconcilers now, if it cannot.
    pub fn readiness(&self) -> Result<(), &'static str> {
        let services = self.services.lock().upgrade().zip(self.replica.lock().upgrade());
        match services.filter(|(services, _)| services.fence.is_open()) {
            None => Err("this replica does not hold its Lease"),
            Some((services, _)) if services.shutdown.is_cancelled() => Err("this replica is stopping"),
            Some(_) if self.webhooks.lacks_certificate() => {
                Err("this replica has no certificate for webhooks; see the log")
            }
            Some((_, replica)) => replica.readiness(),
        }
    }

    /// A pulled module or a webhook's recording, sealed for the replica that `path` ends in. `None` if either is unknown.
    pub async fn answer_peer(&self, path: &str) -> Option<Bytes> {
        let (services, replica) = self.services.lock().upgrade().zip(self.replica.lock().upgrade())?;
        let (path, identity) = path.rsplit_once('/')?;
        let (key, disk_cache) = (replica.key_of(identity)?, services.settings.pulled.clone());
        let (digest, refusal) =
            (path.strip_prefix("/modules/").and_then(|it| it.parse::<Digest>().ok()), self.webhooks.own_refusal(path));
        let (turn, mut memory) =
            (self.sealing.clone().lock_owned().await, services.settings.memory.own_account().charge());
        let seal = move || {
            let plain = if let Some(refusal) = refusal {
                memory.set(3 * refusal.size);
                serde_json::to_vec(&refusal.recording).ok()?
            } else {
                let (path, size) = find_kept(&disk_cache?, digest?)?;
                memory.set(3 * size);
                std::fs::read(path).ok()?
            };
            let bytes = sealing::seal(&key, &plain).ok()?;
            drop(turn);
            Some(Bytes::from_owner(Sealed { bytes, _memory: memory }))
        };
        background::run(seal).await.ok()?
    }

    /// In Prometheus' text format.
    pub fn metrics(&self) -> prometheus::Result<String> {
        let ready = IntGauge::new("trimtab_replica_ready", "1 if /readyz succeeds.")?;
        ready.set(self.readiness().is_ok().into());
        let build = Opts::new("trimtab_build_info", "Always 1.").const_label("version", env!("CARGO_PKG_VERSION"));
        let build = IntGauge::with_opts(build)?;
        build.set(1);

        let room = IntGauge::new("trimtab_memory_budget_bytes", "The part of --memory-limit that tenants share.")?;
        let charged =
            Opts::new("trimtab_memory_charged_bytes", "What a namespace or a /ClusterReconciler holds of that.");
        let charged = IntGaugeVec::new(charged, &["tenant"])?;
        if let Some((size, tenants)) = self.services.lock().upgrade().map(|it| it.settings.memory.usage()) {
            room.set(size.0 as i64);
            tenants.iter().for_each(|(tenant, held)| charged.with_label_values(&[&**tenant]).set(held.0 as i64));
        }
        let charged = Vec::from_iter(charged.collect().into_iter().filter(|it| !it.get_metric().is_empty()));

        let registered = self.services.lock().upgrade().map(|services| services.metrics.values()).unwrap_or_default();
        // The default registry has those of the process.
        let own =
            [prometheus::gather(), ready.collect(), build.collect(), room.collect(), charged, self.webhooks.metrics()];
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

//! Keeps the active revision of a Reconciler loaded while another replica holds it, so that this one could take over at
//! once. It opens no watch and writes nothing.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};
use trimtab_api::ReconcilerId;
use trimtab_core::{Key, Reason, queue::backoff};
use trimtab_kube::Object;

use super::Holder;
use crate::{config::status_of, loader::RevisionLoader, membership::Lack, revision::Revision};

/// The replica is not ready meanwhile, so this is short.
const LONGEST_RETRY: Duration = Duration::from_secs(30);
const RETRY_BROKEN: Duration = Duration::from_secs(300);
const OUT_OF_REACH: [Reason; 8] = [
    Reason::RegistryUnavailable,
    Reason::RegistryDenied,
    Reason::RegistryCorrupt,
    Reason::InvalidPullSecret,
    Reason::ModuleNotFound,
    Reason::Forbidden,
    Reason::NoAnswer,
    Reason::HostFault,
];
/// The API server's reasons that say nothing of the revision either.
const SERVER_TROUBLE: [&str; 5] =
    ["InternalError", "ServerTimeout", "ServiceUnavailable", "Timeout", "TooManyRequests"];

impl Holder {
    /// Returns once the Reconciler `key` is gone.
    pub(super) async fn stand_by(&self, key: &Key, waker: &Notify, loaded: &mut Option<Arc<Revision>>) {
        let (id, mut failures) = (ReconcilerId::of(key), 0);
        // The revision that has failed to load, and when to try it again.
        let mut retry: Option<(String, Instant)> = None;
        loop {
            let Ok(found) = self.reconcilers.get(key).await else {
                waker.notified().await;
                continue;
            };
            let Some(reconciler) = found else { return };
            let wanted =
                served_revision(&reconciler).filter(|wanted| loaded.as_ref().is_none_or(|it| it.id != *wanted));
            retry.take_if(|(failed, _)| wanted.as_ref() != Some(failed));
            let Some(wanted) = wanted else {
                self.replica.note_lack(&id, None);
                waker.notified().await;
                continue;
            };
            // Its status may be left from a host that served more namespaces.
            if !self.replica.has_peer_for(&id) {
                self.replica.note_lack(&id, None);
            }
            tokio::select! {
                biased;
                () = async {
                    sleep_until(retry.as_ref().map_or_else(Instant::now, |(_, at)| *at)).await;
                    self.replica.peer_for(&id).await;
                } => {}
                () = waker.notified() => continue,
            }
            self.replica.note_lack(&id, Some(Lack::Reloading));
            match RevisionLoader::load_active(&self.store(&reconciler), &reconciler, &wanted).await {
                Ok(revision) => {
                    (*loaded, failures) = (Some(revision), 0);
                    self.replica.note_lack(&id, None);
                }
                Err(failure) => {
                    tracing::warn!("cannot load the revision that another replica runs: {}", failure.message());
                    let is_out_of_reach = OUT_OF_REACH
                        .map(Reason::as_str)
                        .iter()
                        .chain(&SERVER_TROUBLE)
                        .any(|it| *it == failure.reason());
                    self.replica.note_lack(&id, Some(if is_out_of_reach { Lack::Unreachable } else { Lack::Broken }));
                    failures += 1;
                    let wait = backoff(failures, if is_out_of_reach { LONGEST_RETRY } else { RETRY_BROKEN });
                    retry = Some((wanted, Instant::now() + wait));
                }
            }
        }
    }
}

/// The ID of the revision that some replica runs or serves the webhooks of, if one does.
fn served_revision(reconciler: &Object) -> Option<String> {
    let status = status_of(reconciler).ok()?;
    let is_serving = status.conditions.iter().any(|it| it.type_ == "Serving" && it.status == "True");
    Some(status.active.filter(|_| is_serving || status.webhooks.is_some())?.revision)
}

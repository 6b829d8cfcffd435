//! Replicas tell each other whose webhooks they can answer, so that none is registered before all of them can.

use tokio::sync::watch;
use trimtab_api::ReconcilerId;
use trimtab_core::fingerprint;

use super::{
    Replica,
    lease::{Identity, Member},
};

/// Tells which replicas have yet to load a revision's webhooks.
pub(crate) struct WebhookServers {
    members: watch::Receiver<Vec<Member>>,
    seen: Vec<Identity>,
}

/// Short, since a Lease has one for each Reconciler with webhooks.
fn hash(id: &ReconcilerId, revision: &str) -> String {
    fingerprint(&[id.label(), revision])[..10].into()
}

impl Replica {
    /// Says which revision this replica serves the webhooks of `id` with, if any.
    pub fn note_webhooks(&self, id: &ReconcilerId, revision: Option<&str>) {
        self.warm_up.send_if_modified(|warm_up| {
            warm_up.webhooks.as_mut().is_some_and(|all| match revision.map(|it| hash(id, it)) {
                Some(hash) => all.insert(id.label().into(), hash.clone()) != Some(hash),
                None => all.remove(id.label()).is_some(),
            })
        });
    }

    pub fn webhook_servers(&self) -> WebhookServers {
        WebhookServers { members: self.members.subscribe(), seen: Vec::new() }
    }
}

impl WebhookServers {
    /// The name of one that may be called for `id`, and does not have `revision`.
    pub fn lagging(&mut self, id: &ReconcilerId, revision: &str) -> Option<String> {
        let (members, hash) = (self.members.borrow_and_update(), hash(id, revision));
        let lags = |it: &&Member| it.offer.covers(id) && it.webhooks.as_ref().is_some_and(|all| !all.contains(&hash));
        members.iter().find(lags).map(|it| it.identity.name().to_owned())
    }

    /// Whether a replica has gone or restarted since the last call.
    pub fn has_lost_one(&mut self) -> bool {
        let present = self.members.borrow().iter().map(|it| it.identity.clone()).collect();
        std::mem::replace(&mut self.seen, present).iter().any(|it| !self.seen.contains(it))
    }

    pub async fn changed(&mut self) {
        let _ = self.members.changed().await;
    }
}

//! The two sorts of Lease, as they are stored.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{api::coordination::v1::LeaseSpec, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};
use trimtab_api::ReconcilerId;
use trimtab_core::{fingerprint, queue::Key};

use crate::{cache::Want, client::Resource, object::Object, selector::Selector};

const SORT_LABEL: &str = "trimtab.dev/lease-of";
const SERVES: &str = "trimtab.dev/serves";
const LEAVING: &str = "trimtab.dev/leaving";
const OWNER: &str = "trimtab.dev/owner";

#[derive(Clone, Copy)]
pub(super) enum Sort {
    /// Says that a replica is alive, for as long as it is renewed.
    Replica,
    /// Says which replica holds a Reconciler. It lasts as long as that replica's own.
    Reconciler,
}

impl Sort {
    fn word(self) -> &'static str {
        match self {
            Self::Replica => "replica",
            Self::Reconciler => "reconciler",
        }
    }

    pub fn key(self, namespace: &str, name: &str) -> Key {
        Key::new(namespace, &format!("{}-{name}", self.word()))
    }

    pub fn all_in(self, namespace: &str) -> Want {
        Want::labelled(namespace, Selector::equals(SORT_LABEL, self.word()))
    }

    fn lease(self, key: &Key, annotations: Value, spec: Value) -> Value {
        json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": &*key.name, "labels": {SORT_LABEL: self.word()}, "annotations": annotations},
            "spec": spec,
        })
    }
}

pub(super) fn leases() -> Arc<Resource> {
    Arc::new(Resource::known("coordination.k8s.io/v1", "Lease", "leases", true))
}

fn spec(lease: &Object) -> LeaseSpec {
    #[derive(Deserialize)]
    struct Lease {
        spec: LeaseSpec,
    }
    lease.read::<Lease>().map(|lease| lease.spec).unwrap_or_default()
}

pub(super) fn holder(lease: &Object) -> Identity {
    Identity(spec(lease).holder_identity.unwrap_or_default())
}

/// How long a replica's Lease must go unrenewed before it may be removed.
pub(super) fn duration(lease: &Object) -> Duration {
    Duration::from_secs(spec(lease).lease_duration_seconds.unwrap_or_default().unsigned_abs().into())
}

pub(super) fn now() -> MicroTime {
    MicroTime(Timestamp::now())
}

/// A replica's name and a random suffix. One that has lost its Lease comes back as another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Identity(String);

impl Identity {
    pub fn new(name: &str) -> Self {
        Self(format!("{name}_{:016x}", fastrand::u64(..)))
    }

    pub fn name(&self) -> &str {
        self.0.rsplit_once('_').map_or(&self.0, |(name, _)| name)
    }

    pub fn claim(&self, key: &Key, id: &ReconcilerId) -> Value {
        let owner = format!("{}/{}", id.namespace().unwrap_or_default(), id.name());
        Sort::Reconciler.lease(key, json!({OWNER: owner}), json!({"holderIdentity": self.0, "acquireTime": now()}))
    }

    /// A JSON patch, which fails if the Lease has passed to another.
    pub fn renewal(&self, is_leaving: bool) -> Value {
        let leaving = format!("/metadata/annotations/{}", LEAVING.replace('/', "~1"));
        json!([
            {"op": "test", "path": "/spec/holderIdentity", "value": self.0},
            {"op": "add", "path": "/spec/renewTime", "value": now()},
            {"op": "add", "path": leaving, "value": is_leaving.to_string()},
        ])
    }
}

/// A replica, as its Lease shows it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Member {
    pub identity: Identity,
    /// Its namespaces; empty if it serves all, and ClusterReconcilers.
    pub serves: Vec<String>,
    pub is_leaving: bool,
}

impl Member {
    pub fn of(lease: &Object) -> Self {
        let annotations = lease.annotations();
        let serves = annotations.get(SERVES).into_iter().flat_map(|listed| listed.split_terminator(','));
        Self {
            identity: holder(lease),
            serves: serves.map(str::to_owned).collect(),
            is_leaving: annotations.get(LEAVING).is_some_and(|leaving| leaving == "true"),
        }
    }

    pub fn lease(&self, key: &Key, duration: Duration) -> Value {
        let annotations = json!({SERVES: self.serves.join(","), LEAVING: self.is_leaving.to_string()});
        let (holder, seconds) = (&self.identity.0, duration.as_secs());
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": seconds, "acquireTime": now(), "renewTime": now()});
        Sort::Replica.lease(key, annotations, spec)
    }

    fn would_serve(&self, id: &ReconcilerId) -> bool {
        let is_listed = |namespace: &str| self.serves.iter().any(|served| served == namespace);
        !self.is_leaving && (self.serves.is_empty() || id.namespace().is_some_and(is_listed))
    }
}

/// The member that should hold `id`. By rendezvous hashing, a member that comes or goes moves only
/// its own share. Replicas of two releases must agree on this, so it can never change.
pub(super) fn chosen<'a>(members: &'a [Member], id: &ReconcilerId) -> Option<&'a Identity> {
    let willing = members.iter().filter(|member| member.would_serve(id)).map(|member| &member.identity);
    willing.max_by_key(|identity| fingerprint(&[identity.name(), id.label()]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member(name: &str, serves: &[&str]) -> Member {
        Member {
            identity: Identity::new(name),
            serves: serves.iter().map(|&it| it.into()).collect(),
            is_leaving: false,
        }
    }

    fn choice(members: &[Member], namespace: Option<&str>, name: &str) -> Option<String> {
        chosen(members, &ReconcilerId::new(namespace, name)).map(|identity| identity.name().to_owned())
    }

    #[test]
    fn a_new_member_takes_its_share_and_moves_nothing_else() {
        let members = ["a", "b", "c"].map(|name| member(name, &[]));
        let choices = |members| (0..900).map(move |n| choice(members, Some("team"), &n.to_string()).unwrap());
        let moved: Vec<_> = choices(&members[..2]).zip(choices(&members)).filter(|(old, new)| old != new).collect();
        assert!(moved.iter().all(|(_, new)| new == "c") && (250..350).contains(&moved.len()), "{}", moved.len());
    }

    #[test]
    fn only_a_member_that_serves_the_namespace_and_stays_is_chosen() {
        let members = [member("a", &["one"]), Member { is_leaving: true, ..member("b", &[]) }];
        let choices = [Some("one"), Some("two"), None].map(|namespace| choice(&members, namespace, "main"));
        assert_eq!(choices, [Some("a".into()), None, None]);
    }
}

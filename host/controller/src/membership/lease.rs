//! The two kinds of Lease as they are stored, a replica's and a Reconciler's, and which replica should hold a
//! Reconciler. Replicas that see the same Leases come to the same choice.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use k8s_openapi::{api::coordination::v1::LeaseSpec, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};
use trimtab_api::{ReconcilerId, Scope};
use trimtab_core::{Key, fingerprint};
use trimtab_kube::{Object, Query, Resource, Selector};

const KIND_LABEL: &str = "trimtab.dev/lease-of";
const SERVES: &str = "trimtab.dev/serves";
const LACKS: &str = "trimtab.dev/lacks";
const ADDRESS: &str = "trimtab.dev/address";
const PUBLIC_KEY: &str = "trimtab.dev/public-key";
const WEBHOOKS: &str = "trimtab.dev/webhooks";
const OWNER: &str = "trimtab.dev/owner";

#[derive(Clone, Copy)]
pub(super) enum LeaseKind {
    /// Says that a replica is alive, for as long as it is renewed.
    Replica,
    /// Says which replica holds a Reconciler. It lasts as long as that replica's own.
    Reconciler,
}

impl LeaseKind {
    fn word(self) -> &'static str {
        match self {
            Self::Replica => "replica",
            Self::Reconciler => "reconciler",
        }
    }

    pub fn key(self, namespace: &str, name: &str) -> Key {
        Key::new(namespace, &format!("{}-{name}", self.word()))
    }

    pub fn all_in(self, namespace: &str) -> Query {
        Query::labelled(namespace, Selector::equals(KIND_LABEL, self.word()))
    }

    fn lease(self, key: &Key, annotations: Value, spec: Value) -> Value {
        json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": &*key.name, "labels": {KIND_LABEL: self.word()}, "annotations": annotations},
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

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn name(&self) -> &str {
        self.0.rsplit_once('_').map_or(&self.0, |(name, _)| name)
    }

    pub fn claim(&self, key: &Key, id: &ReconcilerId) -> Value {
        let owner = format!("{}/{}", id.namespace().unwrap_or_default(), id.name());
        LeaseKind::Reconciler.lease(key, json!({OWNER: owner}), json!({"holderIdentity": self.0, "acquireTime": now()}))
    }
}

/// What a replica would take on: namespaces, `*` for all of them, and `ClusterReconciler`. It offers
/// only what it has been able to list, and nothing once it is stopping.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Offer(BTreeSet<String>);

impl Offer {
    /// An empty `namespace` means all.
    pub fn of(scope: Scope, namespace: &str) -> Self {
        Self([Self::word(scope, namespace).to_owned()].into())
    }

    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// Each part by itself.
    pub fn scopes(&self) -> impl Iterator<Item = Self> + use<> {
        self.0.clone().into_iter().map(|word| Self([word].into()))
    }

    pub fn includes(&self, other: &Self) -> bool {
        self.0.is_superset(&other.0)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let covers_namespaces = |wide: &Self, narrow: &Self| {
            wide.0.contains("*") && narrow.0.iter().any(|word| word != Scope::Cluster.kind())
        };
        !self.0.is_disjoint(&other.0) || covers_namespaces(self, other) || covers_namespaces(other, self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn covers(&self, id: &ReconcilerId) -> bool {
        ["", id.namespace().unwrap_or_default()]
            .iter()
            .any(|namespace| self.0.contains(Self::word(id.scope(), namespace)))
    }

    fn word(scope: Scope, namespace: &str) -> &str {
        match (scope, namespace) {
            (Scope::Cluster, _) => scope.kind(),
            (Scope::Namespaced, "") => "*",
            (Scope::Namespaced, namespace) => namespace,
        }
    }
}

/// A replica, as its Lease shows it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Member {
    pub identity: Identity,
    pub offer: Offer,
    /// The labels of the Reconcilers that it has failed to load. One that does not say may lack any.
    pub lacks: Option<BTreeSet<String>>,
    /// Where it gives out modules, and the key to seal those to that it asks for.
    pub address: Option<String>,
    pub key: Option<String>,
    /// A hash of each Reconciler and revision whose webhooks it serves. `None` if it has no listener for them.
    pub webhooks: Option<BTreeSet<String>>,
}

impl Member {
    pub fn of(lease: &Object) -> Self {
        let mut annotations = lease.annotations();
        let words = |text: String| text.split_terminator(',').map(str::to_owned).collect();
        Self {
            identity: holder(lease),
            offer: Offer(annotations.remove(SERVES).map(words).unwrap_or_default()),
            lacks: annotations.remove(LACKS).map(words),
            address: annotations.remove(ADDRESS).filter(|it| !it.is_empty()),
            key: annotations.remove(PUBLIC_KEY),
            webhooks: annotations.remove(WEBHOOKS).map(words),
        }
    }

    pub fn lease(&self, key: &Key, duration: Duration) -> Value {
        let (holder, seconds) = (&self.identity.0, duration.as_secs());
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": seconds, "acquireTime": now(), "renewTime": now()});
        LeaseKind::Replica.lease(key, self.annotations(), spec)
    }

    /// A JSON patch, which fails if the Lease has passed to another.
    pub fn renewal(&self) -> Value {
        json!([
            {"op": "test", "path": "/spec/holderIdentity", "value": self.identity.0},
            {"op": "add", "path": "/spec/renewTime", "value": now()},
            {"op": "add", "path": "/metadata/annotations", "value": self.annotations()},
        ])
    }

    fn annotations(&self) -> Value {
        let text = |words: &BTreeSet<String>| Vec::from_iter(words.iter().map(String::as_str)).join(",");
        let [address, key] = [&self.address, &self.key].map(|it| it.as_deref().unwrap_or_default());
        let lacks = self.lacks.as_ref().map(text).unwrap_or_default();
        let mut all = json!({SERVES: text(&self.offer.0), LACKS: lacks, ADDRESS: address, PUBLIC_KEY: key});
        self.webhooks.iter().for_each(|served| all[WEBHOOKS] = text(served).into());
        all
    }

    #[cfg(test)]
    pub fn for_test(name: &str, serves: &[&str], lacks: Option<&[&str]>) -> Self {
        let words = |words: &[&str]| words.iter().map(|&it| it.into()).collect();
        Self {
            identity: Identity::new(name),
            offer: Offer(words(serves)),
            lacks: lacks.map(words),
            address: None,
            key: None,
            webhooks: None,
        }
    }
}

/// The member that should hold `id`: one that has its module, if any has. By rendezvous hashing, a member that comes or
/// goes moves only its own share. Replicas of two releases must agree on the hash, so it can never change.
pub(super) fn chosen<'a>(members: &'a [Member], id: &ReconcilerId) -> Option<&'a Identity> {
    let has_module = |member: &Member| member.lacks.as_ref().is_some_and(|lacks| !lacks.contains(id.label()));
    let willing = members.iter().filter(|member| member.offer.covers(id));
    Some(&willing.max_by_key(|it| (has_module(it), fingerprint(&[it.identity.name(), id.label()])))?.identity)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member(name: &str, serves: &[&str]) -> Member {
        Member::for_test(name, serves, Some(&[]))
    }

    fn choice(members: &[Member], namespace: Option<&str>, name: &str) -> Option<String> {
        chosen(members, &ReconcilerId::new(namespace, name)).map(|identity| identity.name().to_owned())
    }

    #[test]
    fn a_new_member_takes_its_share_and_moves_nothing_else() {
        let members = ["a", "b", "c"].map(|name| member(name, &["*"]));
        let choices = |members| (0..900).map(move |n| choice(members, Some("team"), &n.to_string()).unwrap());
        let moved: Vec<_> = choices(&members[..2]).zip(choices(&members)).filter(|(old, new)| old != new).collect();
        assert!(moved.iter().all(|(_, new)| new == "c") && (250..350).contains(&moved.len()), "{}", moved.len());
    }

    #[test]
    fn a_member_that_lacks_the_module_is_chosen_only_for_want_of_another() {
        let id = ReconcilerId::new(Some("team"), "main");
        for (lacking, other) in [("a", "b"), ("b", "a")] {
            let members = [Member::for_test(lacking, &["*"], Some(&[id.label()])), member(other, &["*"])];
            assert_eq!([2, 1].map(|count| choice(&members[..count], Some("team"), "main").unwrap()), [other, lacking]);
        }
    }

    #[test]
    fn only_a_member_that_offers_to_serve_it_is_chosen() {
        let choices = |members: &[Member]| [Some("one"), Some("two"), None].map(|it| choice(members, it, "main"));
        let some = |name: &str| Some(name.to_owned());
        assert_eq!(choices(&[member("a", &["one"]), member("b", &[])]), [some("a"), None, None]);
        assert_eq!(choices(&[member("a", &["*"]), member("b", &["ClusterReconciler"])]), ["a", "a", "b"].map(some));
    }
}

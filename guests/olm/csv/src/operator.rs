//! The CSV that is being reconciled, and the other versions of its operator.

use olm_api::{MANAGED, csv, name};
use serde::Deserialize;
use trimtab_sdk::{Metadata, prelude::*};

pub struct Operator<'a> {
    pub cx: &'a Context,
    pub metadata: Metadata,
    pub spec: csv::Spec,
    pub status: csv::Status,
    /// Those that it replaces, and that those replace.
    pub predecessors: Vec<Value>,
    /// The same, the other way.
    pub successors: Vec<Value>,
}

impl<'a> Operator<'a> {
    pub fn read(cx: &'a Context, csv: &Value) -> Result<Self> {
        let mut neighbours: Vec<Value> = cx.api(csv::KIND).list()?;
        neighbours.retain(|other| !csv::is_copy(other) && name(other) != name(csv));
        let predecessors = related(csv, &neighbours, csv::replaces);
        let mut successors = related(csv, &neighbours, |older, newer| csv::replaces(newer, older));
        // In a circle none is newer, and each would wait for the next.
        successors.retain(|it| it["metadata"]["deletionTimestamp"].is_null() && !predecessors.contains(it));
        let spec = csv::Spec::deserialize(&csv["spec"])
            .map_err(|why| Error::terminal("InvalidInstallStrategy", format_args!("correct the spec: {why}")))?;
        let status = csv::Status::deserialize(&csv["status"]).unwrap_or_default();
        Ok(Self { cx, metadata: Metadata::deserialize(&csv["metadata"])?, spec, status, predecessors, successors })
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn deployments(&self) -> &[csv::Deployment] {
        self.spec.install.spec.as_ref().and_then(|strategy| strategy.deployments.as_deref()).unwrap_or_default()
    }

    pub fn permissions(&self, is_cluster_wide: bool) -> &[csv::Permission] {
        let strategy = self.spec.install.spec.as_ref();
        strategy
            .and_then(|it| if is_cluster_wide { &it.cluster_permissions } else { &it.permissions }.as_deref())
            .unwrap_or_default()
    }

    /// The metadata of a child.
    pub fn mark(&self, name: &str) -> Value {
        let mut labels = csv::owner_labels(self.namespace(), &self.metadata.name);
        labels[MANAGED] = json!("true");
        json!({"name": name, "labels": labels})
    }

    /// An earlier version's child passes to this one in place, so an upgrade is a rolling update.
    pub fn inheriting(&self) -> Ensure {
        self.predecessors.iter().map(name).fold(Ensure::default(), Ensure::take_from)
    }
}

/// Whether some guest has ensured it, as against a plan or a person having made it.
pub fn is_child(object: &Value) -> bool {
    object["metadata"]["labels"]["trimtab.dev/reconciler"].is_string()
}

/// All that `leads_to` reaches from `start`, nearest first.
fn related(start: &Value, all: &[Value], leads_to: fn(&Value, &Value) -> bool) -> Vec<Value> {
    let (mut found, mut rest, mut at) = (vec![start], Vec::from_iter(all), 0);
    while let Some(&from) = found.get(at) {
        found.extend(rest.extract_if(.., |to| leads_to(from, to)));
        at += 1;
    }
    found.into_iter().skip(1).cloned().collect()
}

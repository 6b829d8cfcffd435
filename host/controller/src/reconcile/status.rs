//! Writes the status that a guest returned, unless it is there already. The write names the version that the run has
//! seen, so a status never lands on a newer spec or on a namesake.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use trimtab_core::{ApiError, Reason, child::Nulls, fingerprint};
use trimtab_kube::{Object, Result, Verb, Write};

use super::Run;

impl Run<'_> {
    pub(super) async fn write_status(&mut self, status: Map<String, Value>) -> Result<()> {
        self.apply_status(status).await.map_err(|error| match error.is_rejection() {
            true => {
                let message = format!("the API server refused the guest's status; fix the module or the CRD: {error}");
                ApiError { reason: Reason::InvalidOutput.as_str().into(), message, ..error }
            }
            false => error.during("writing status"),
        })
    }

    async fn apply_status(&mut self, status: Map<String, Value>) -> Result<()> {
        let (context, resource) = (self.context, &self.watches.resource);
        // The object may be a child of the same Reconciler, and that apply must not undo this one.
        let manager = format!("{}/status", context.manager);
        // For a missing subresource the server gives the same 404 as for a deleted object.
        let subresource = resource.has_subresource("status").then_some("status");
        let key = self.parent.key.clone();

        if subresource.is_some()
            && let predecessors = self.predecessors("/status")
            && predecessors.iter().any(|predecessor| self.parent.has_manager(predecessor))
            && let mut managed = self.parent.managed_fields()
            && managed.inherit(&predecessors, &manager, "status")
        {
            let patch =
                json!({"metadata": {"resourceVersion": self.parent.resource_version, "managedFields": managed}});
            let written = self.effects.write(Write::new(Verb::MERGE, resource, &key, &manager, &patch), None).await?;
            self.wrote_parent(written);
        }

        let wanted = Value::from_iter([("status", without_nulls(status))]);
        let hash = fingerprint(&[&wanted.to_string()]);
        if self.parent.is_settled(&hash) || is_applied(&self.parent, &manager, &wanted)? {
            self.parent.settle(&hash);
            self.report.writes_skipped += 1;
            return Ok(());
        }
        let mut body = wanted.clone();
        body["apiVersion"] = json!(resource.kind.api_version);
        body["kind"] = json!(resource.kind.kind);
        // The UID alone would not do: a status apply ignores it, and lands on a namesake. Without a
        // subresource it is needed too, or the apply would bring a deleted object back.
        body["metadata"] =
            json!({"name": &*key.name, "uid": self.parent.uid, "resourceVersion": self.parent.resource_version});
        let write = Write { subresource, ..Write::new(Verb::FORCE_APPLY, resource, &key, &manager, &body) };
        let written = self.effects.write(write, None).await;
        // Either is what happens when the subresource has come or gone since the kind was discovered.
        let is_suspect = match &written {
            Ok(written) => subresource.is_none() && !is_applied(&written.object, &manager, &wanted)?,
            Err(error) => error.is_not_found(),
        };
        if is_suspect {
            self.watches.recheck_discovery().await;
        }
        let written = written?;
        written.object.settle(&hash);
        self.wrote_parent(written);
        Ok(())
    }
}

fn is_applied(object: &Object, manager: &str, wanted: &Value) -> Result<bool> {
    #[derive(Deserialize)]
    struct Reported {
        #[serde(default)]
        status: Value,
    }
    let live = Value::from_iter([("status", object.read::<Reported>()?.status)]);
    let managed = if object.has_manager(manager) { object.managed_fields() } else { Default::default() };
    Ok(managed.already_applied(manager, wanted, &live))
}

/// Most languages write an unset field as null, which a CRD's schema would refuse.
pub fn without_nulls(fields: Map<String, Value>) -> Value {
    let mut status = fields.into();
    Nulls::default().leave_out(&mut status);
    status
}

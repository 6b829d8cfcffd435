//! The CRD of a kind that is converted: whose conversion it has, and whether it needs one.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use trimtab_api::{CONVERTED_BY, ReconcilerId};
use trimtab_core::{Failure, Key, Kind, Reason, schema};
use trimtab_kube::{Client, Object, Query, Resource, Result};

pub(super) fn crds() -> Resource {
    Resource::known("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false)
}

pub(super) struct Crd {
    pub key: Key,
    pub is_deleting: bool,
    pub content: Value,
}

impl Crd {
    pub fn of(object: &Object) -> Result<Self> {
        Ok(Self { key: object.key.clone(), is_deleting: object.deleting, content: object.read()? })
    }

    /// `None` if the kind is not served.
    pub async fn key_for(client: &Client, kind: &Kind) -> Result<Option<Key>> {
        Ok(client.discover_any_version(kind).await?.map(|it| Key::new("", &format!("{}.{}", it.plural, kind.group()))))
    }

    /// It is a list, since the janitor may not `get`.
    pub async fn read(client: &Client, kind: &Kind) -> Result<Option<Self>> {
        let Some(key) = Self::key_for(client, kind).await? else { return Ok(None) };
        Query::One(key).list(client, &crds(), |_| true).await?.first().map(Self::of).transpose()
    }

    pub fn conversion(&self) -> &Value {
        &self.content["spec"]["conversion"]
    }

    pub fn has_webhook(&self) -> bool {
        self.conversion()["strategy"] == "Webhook"
    }

    /// Whether the API server calls `id`.
    pub fn calls(&self, id: &ReconcilerId) -> bool {
        let config = &self.conversion()["webhook"]["clientConfig"];
        let address = config["url"].as_str().or(config["service"]["path"].as_str());
        address.is_some_and(|it| it.contains(&format!("/convert/{}/", id.label())))
    }

    /// The versions that objects are served or stored in.
    pub fn versions_in_use(&self) -> BTreeSet<&str> {
        let used = schema::versions(&self.content).filter(|(_, it)| it["served"] == true || it["storage"] == true);
        let stored = self.content["status"]["storedVersions"].as_array().into_iter().flatten();
        used.map(|(_, it)| &it["name"]).chain(stored).filter_map(Value::as_str).collect()
    }

    pub fn needs_conversion(&self) -> bool {
        self.versions_in_use().len() > 1
    }

    /// `None` if it has no such version.
    pub fn serves(&self, kind: &Kind) -> Option<bool> {
        schema::versions(&self.content)
            .find(|(version, _)| *version == kind.api_version)
            .map(|(_, it)| it["served"] == true)
    }

    /// A version at which objects are whole: that of `kind` if it can be converted to, or else the first that was stored.
    pub fn readable(&self, kind: &Kind) -> Kind {
        match self.content["status"]["storedVersions"][0].as_str() {
            Some(first) if !self.has_webhook() || self.serves(kind) != Some(true) => {
                Kind::new(format!("{}/{first}", kind.group()), &kind.kind)
            }
            _ => kind.clone(),
        }
    }

    /// Fails if someone else converts it, or is meant to.
    pub fn check_free_for(&self, id: &ReconcilerId) -> Result<(), Failure> {
        let other = match self.content["metadata"]["annotations"][CONVERTED_BY].as_str() {
            Some(name) if name != id.name() => format!("ClusterReconciler {name}"),
            None if self.has_webhook() && !self.calls(id) => "another webhook".into(),
            _ => return Ok(()),
        };
        let (name, own) = (&self.key.name, id.name());
        let message = format!(
            "{name} is converted by {other}, so this convert is not used; to take that over, run \
             `kubectl annotate crd {name} --overwrite {CONVERTED_BY}={own}`"
        );
        Err(Failure::terminal(Reason::ConversionTaken, message))
    }

    /// Fails if objects would be lost without the conversion of `id`. `loss` says what would end that.
    pub fn check_can_do_without(&self, id: &ReconcilerId, loss: &str) -> Result<(), Failure> {
        if !self.calls(id) || !self.needs_conversion() {
            return Ok(());
        }
        let (name, versions) = (&self.key.name, Vec::from_iter(self.versions_in_use()).join(" and "));
        let message = format!(
            "{loss}, and {name} needs its conversion between {versions}; first leave the CRD one version that is served \
             and in status.storedVersions, or delete the CRD, or name another ClusterReconciler in its annotation {CONVERTED_BY}"
        );
        Err(Failure::transient(Reason::ConversionNeeded, message))
    }

    /// A merge patch for this very version, which sets its conversion to call `id`, or to none.
    pub fn patch(&self, id: &ReconcilerId, client_config: Option<&Value>) -> Value {
        let conversion = client_config.map_or(json!({"strategy": "None", "webhook": null}), |config| {
            let config = json!({"url": config["url"], "service": config["service"], "caBundle": config["caBundle"]});
            json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": config}})
        });
        let mut metadata = json!({"resourceVersion": self.content["metadata"]["resourceVersion"]});
        if self.check_free_for(id).is_ok() {
            metadata["annotations"] = json!({CONVERTED_BY: client_config.map(|_| id.name())});
        }
        json!({"metadata": metadata, "spec": {"conversion": conversion}})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crd(served: [bool; 2], stored: &[&str]) -> Crd {
        let versions =
            json!([{"name": "v1", "served": served[0]}, {"name": "v2", "served": served[1], "storage": true}]);
        let content = json!({"spec": {"group": "a.org", "versions": versions}, "status": {"storedVersions": stored}});
        Crd { key: Key::new("", "as.a.org"), is_deleting: false, content }
    }

    fn patched(mut crd: Crd, id: &ReconcilerId, is_wanted: bool) -> Crd {
        let config = json!({"url": format!("https://host/convert/{}/0/signature", id.label())});
        let patch = crd.patch(id, is_wanted.then_some(&config));
        json_patch::merge(&mut crd.content, &patch);
        crd
    }

    #[test]
    fn conversion_is_needed_while_two_versions_are_served_or_stored() {
        let id = ReconcilerId::new(None, "main");
        let can_go = |served, stored| patched(crd(served, stored), &id, true).check_can_do_without(&id, "").is_ok();
        let cases =
            [can_go([true, true], &["v2"]), can_go([false, true], &["v1", "v2"]), can_go([false, true], &["v2"])];
        assert_eq!(cases, [false, false, true]);
    }

    #[test]
    fn only_one_reconciler_converts_and_another_webhook_is_left_alone() {
        let [main, other] = ["main", "other"].map(|name| ReconcilerId::new(None, name));
        let free = |crd: &Crd| [&main, &other].map(|id| crd.check_free_for(id).is_ok());
        let mut crd = patched(crd([true, true], &[]), &main, true);
        assert_eq!((free(&crd), crd.check_can_do_without(&other, "").is_ok()), ([true, false], true));
        crd = patched(crd, &main, false);
        assert_eq!(free(&crd), [true, true]);
        crd.content["spec"]["conversion"]["strategy"] = json!("Webhook");
        assert_eq!(free(&crd), [false, false]);
    }
}

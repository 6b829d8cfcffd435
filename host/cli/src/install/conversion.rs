//! Installs a CRD whose versions the module converts, without a moment in which they are served unconverted. In that
//! moment the API server would drop every field that the stored version lacks.
//!
//! On a cluster, the CRD is first written with its new versions unserved, and then whole once the host converts. Printed
//! manifests are applied all at once, so they get a policy that refuses writes until then.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trimtab_api::CONVERTED_BY;
use trimtab_core::{ControllerDescription, child::set_field, schema};

use super::{crds::FOR_CRD, versions};
use crate::{
    module::CRD_KIND,
    objects::{text, title},
};

/// Whether `crd` is that of a kind which `controller` converts.
pub fn is_converted(crd: &Value, controller: &ControllerDescription) -> bool {
    let is_own = crd["kind"] == CRD_KIND && controller.kind.is(text(crd, "/spec/group"), text(crd, "/spec/names/kind"));
    is_own && controller.converts()
}

/// Whether the API server calls the ClusterReconciler `name` to convert `crd`.
pub fn is_converted_by(crd: &Value, name: &str) -> bool {
    crd["spec"]["conversion"]["strategy"] == "Webhook" && crd["metadata"]["annotations"][CONVERTED_BY] == name
}

/// `crd` with no version served or stored that `live` does not serve or store, unless it is safe as it is. `live` is null
/// if there is none.
pub fn staged(crd: &Value, live: &Value) -> Option<Value> {
    let former = |name: &Value| schema::versions(live).map(|(_, it)| it).find(|it| it["name"] == *name);
    let is_used = |version: &Value| version["served"] == true || version["storage"] == true;
    let used = Vec::from_iter(schema::versions(crd).map(|(_, it)| it).filter(|it| is_used(it)));
    let is_known = |version: &&Value| former(&version["name"]).is_some_and(is_used);
    let has_webhook = live["spec"]["conversion"]["strategy"] == "Webhook";
    if has_webhook && used.iter().all(is_known) {
        return None;
    }
    let mut staged = crd.clone();
    let versions = staged["spec"]["versions"].as_array_mut()?;
    for version in versions.iter_mut() {
        let model = if live.is_null() {
            json!({"served": version["storage"], "storage": version["storage"]})
        } else {
            json!(former(&version["name"]))
        };
        (version["served"], version["storage"]) = (json!(model["served"] == true), json!(model["storage"] == true));
    }
    // One that the module has dropped may still be stored.
    let dropped = schema::versions(live)
        .map(|(_, it)| it)
        .filter(|it| schema::versions(crd).all(|(_, new)| new["name"] != it["name"]));
    versions.extend(dropped.cloned());
    (staged != *crd).then_some(staged)
}

/// Staging cannot help where versions that are served already begin to differ.
pub fn check_first_step(crd: &Value, live: &Value) -> Result<()> {
    ensure!(
        versions::check(crd).is_ok()
            || versions::check(live).is_err()
            || live["spec"]["conversion"]["strategy"] == "Webhook",
        "versions of {} that are served would differ before anything converts them, so nothing was installed; first \
         install a module that has convert and the CRD as it is, or put the change in a new version",
        title(crd)
    );
    Ok(())
}

/// The host sets it. One that came with the CRD, as from kubebuilder, would be applied over that.
pub fn leave_conversion_to_host(crd: &mut Value) {
    set_field(crd, "/spec/conversion", None);
}

/// A policy and its binding. A dry run passes, since a rollout needs those before the conversion is there, and so does
/// the release of a deleted object.
pub fn guard(crd: &Value) -> [Value; 2] {
    let name = format!("trimtab-conversion.{}", text(crd, "/metadata/name"));
    let object = |kind: &str, spec: Value| {
        let metadata = json!({"name": name, "annotations": {FOR_CRD: crd["metadata"]["name"]}});
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
    };
    let plural = text(crd, "/spec/names/plural");
    let policy = json!({
        "paramKind": {"apiVersion": crd["apiVersion"], "kind": CRD_KIND},
        "matchConstraints": {"resourceRules": [{
            "apiGroups": [crd["spec"]["group"]], "apiVersions": ["*"], "resources": [plural, format!("{plural}/*")], "operations": ["CREATE", "UPDATE"],
        }]},
        "validations": [{
            "expression": "request.dryRun || params.spec.conversion.strategy == 'Webhook' \
                || size(params.spec.versions.filter(it, it.served || it.storage)) == 1 \
                || (request.operation == 'UPDATE' && has(oldObject.metadata.deletionTimestamp) && has(oldObject.metadata.finalizers) \
                && (!has(object.metadata.finalizers) || size(object.metadata.finalizers) < size(oldObject.metadata.finalizers)))",
            "message": "its CRD has no conversion yet, so this write could lose data; see `trimtab status -A`",
        }],
    });
    let parameter = json!({"name": crd["metadata"]["name"], "parameterNotFoundAction": "Deny"});
    let binding = json!({"policyName": name, "paramRef": parameter, "validationActions": ["Deny"]});
    [object("ValidatingAdmissionPolicy", policy), object("ValidatingAdmissionPolicyBinding", binding)]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a version: `+` if it is served, and `!` if it is stored.
    fn crd(versions: &str, strategy: &str) -> Value {
        let version =
            |word: &str| json!({"name": &word[..2], "served": word.contains('+'), "storage": word.contains('!')});
        json!({"spec": {"versions": Value::from_iter(versions.split(' ').map(version)), "conversion": {"strategy": strategy}}})
    }

    #[test]
    fn served_versions_may_begin_to_differ_only_once_they_are_converted() {
        let differing = |strategy| {
            let mut crd = crd("v1+! v2+", strategy);
            crd["spec"]["versions"][1]["schema"] = json!({"openAPIV3Schema": {"properties": {"new": {}}}});
            crd["kind"] = json!(CRD_KIND);
            crd
        };
        let lives = [crd("v1+! v2+", "None"), crd("v1+! v2+", "Webhook"), differing("None")];
        assert_eq!(lives.map(|live| check_first_step(&differing(""), &live).is_ok()), [false, true, true]);
    }

    #[test]
    fn a_version_is_neither_served_nor_stored_before_it_can_be_converted() {
        for (new, live, first) in [
            ("v1+ v2+!", Value::Null, Some("v1 v2+!")),
            ("v1+ v2+!", crd("v1+!", "None"), Some("v1+! v2")),
            ("v1+ v2+!", crd("v1+! v2", "None"), Some("v1+! v2")),
            ("v1+ v2+!", crd("v1+! v2+", "Webhook"), None),
            ("v2+ v3+!", crd("v1+! v2+", "Webhook"), Some("v2+ v3 v1+!")),
            ("v1+!", Value::Null, None),
            ("v1+!", crd("v1+!", "None"), None),
        ] {
            assert_eq!(staged(&crd(new, ""), &live), first.map(|it| crd(it, "")), "{new} over {live}");
        }
    }
}

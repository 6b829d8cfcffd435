//! An operator's Deployments.

use olm_api::{
    annotations_to_pass_on, csv,
    subscription::{self, Overrides, Subscription},
    text,
};
use olm_registry::{Facts, Property};
use trimtab_sdk::prelude::*;

use crate::{
    operator::Operator,
    overrides::{self, containers, put},
    webhooks::{Server, Servers},
};

/// Returns the live ones.
pub fn ensure(operator: &Operator<'_>, servers: &Servers) -> Result<Vec<Value>> {
    let overrides = overrides_for(operator)?;
    let each = operator.deployments().iter().map(|given| {
        let wanted = build(operator, given, servers.get(&given.name), &overrides)?;
        // A selector cannot be changed.
        operator.cx.ensure_with(wanted, operator.inheriting().update(Update::ApplyOrRecreate))
    });
    each.collect()
}

fn overrides_for(operator: &Operator<'_>) -> Result<Overrides> {
    let properties = operator.metadata.annotations.get(csv::PROPERTIES).map(|text| Property::parse_all(text));
    let package = Facts::of(&properties.unwrap_or_default()).package;
    let mut all: Vec<Subscription> = olm_api::all(operator.cx, subscription::KIND)?;
    all.retain(|it| it.spec.name == package || it.status.installed_csv.as_ref() == Some(&operator.metadata.name));
    let oldest = all.into_iter().min_by(|a, b| a.metadata.creation_timestamp.cmp(&b.metadata.creation_timestamp));
    Ok(oldest.map(|it| it.spec.config).unwrap_or_default())
}

fn build(
    operator: &Operator<'_>,
    given: &csv::Deployment,
    server: Option<&Server>,
    overrides: &Overrides,
) -> Result<Value> {
    let mut spec = json!(given.spec);
    if !is_shaped_like_a_deployment(&spec) {
        let message = format!(
            "the spec of deployment {} needs a template with labels and containers; correct the CSV",
            given.name
        );
        return Err(Error::terminal("InvalidInstallStrategy", message));
    }
    let mut metadata = operator.mark(&given.name);
    for (name, value) in given.label.iter().flatten() {
        overrides::fill(&mut metadata["labels"], name, value);
    }
    spec["revisionHistoryLimit"] = json!(1);
    let template = &mut spec["template"];
    // Operators read olm.targetNamespaces from here.
    for (name, value) in annotations_to_pass_on(&operator.metadata.annotations) {
        match name.starts_with("olm.") {
            true => template["metadata"]["annotations"][name] = json!(value),
            false => overrides::fill(&mut template["metadata"]["annotations"], &name, &value),
        }
    }
    for container in containers(&mut template["spec"]) {
        // An apply refuses a name that comes twice, where the kubelet takes the last.
        let given = std::mem::take(&mut container["env"]);
        let condition = json!({"name": "OPERATOR_CONDITION_NAME", "value": operator.metadata.name});
        olm_api::items(&given)
            .iter()
            .chain([&condition])
            .for_each(|variable| put(&mut container["env"], variable, &["name"]));
    }
    server.into_iter().for_each(|server| mount_certificate(template, server));
    let mut deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec});
    overrides::apply(&mut deployment, overrides);
    Ok(deployment)
}

/// Whether every field that is written to here can be.
fn is_shaped_like_a_deployment(spec: &Value) -> bool {
    let (metadata, pod) = (&spec["template"]["metadata"], &spec["template"]["spec"]);
    let is_map = |value: &Value| value.is_object() || value.is_null();
    metadata["labels"].is_object()
        && is_map(&metadata["annotations"])
        && is_map(&pod["affinity"])
        && pod["containers"].as_array().is_some_and(|all| all.iter().all(Value::is_object))
}

fn mount_certificate(template: &mut Value, server: &Server) {
    // Not every server reloads its certificate, so a renewal brings new pods.
    template["metadata"]["annotations"]["olmcahash"] = json!(server.certificate.fingerprint);
    let pod = &mut template["spec"];
    let places = [
        ("webhook-cert", "/tmp/k8s-webhook-server/serving-certs", "tls"),
        ("apiservice-cert", "/apiserver.local.config/certificates", "apiserver"),
    ];
    for (volume, path, stem) in places {
        let files =
            ["crt", "key"].map(|ending| json!({"key": format!("tls.{ending}"), "path": format!("{stem}.{ending}")}));
        put(
            &mut pod["volumes"],
            &json!({"name": volume, "secret": {"secretName": server.secret, "items": files}}),
            &["name"],
        );
        let mut displaced = Vec::new();
        for container in containers(pod) {
            let mounts = container["volumeMounts"].as_array_mut().into_iter();
            displaced.extend(
                mounts.flat_map(|all| all.extract_if(.., |it| text(&it["mountPath"]).trim_end_matches('/') == path)),
            );
            put(
                &mut container["volumeMounts"],
                &json!({"name": volume, "mountPath": path, "readOnly": true}),
                &["name"],
            );
        }
        // Such a volume is for a Secret that cert-manager would have made, and the pod would wait for it.
        for name in displaced.iter().map(|mount| &mount["name"]).filter(|name| *name != volume) {
            let mut all = ["containers", "initContainers"].into_iter().flat_map(|list| olm_api::items(&pod[list]));
            if !all
                .any(|container| olm_api::items(&container["volumeMounts"]).iter().any(|mount| mount["name"] == *name))
            {
                pod["volumes"].as_array_mut().into_iter().for_each(|all| all.retain(|it| it["name"] != *name));
            }
        }
    }
}

//! An operator's admission and conversion webhooks, and the Services and certificates that they need.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use olm_api::{
    csv::{CONVERTED, Webhook},
    items, label_value, name, text,
};
use olm_certificate::{Lifetime, Serving};
use serde::Deserialize;
use trimtab_sdk::{Metadata, Patch, jobs::hash, names, prelude::*};

use crate::operator::{Operator, is_child};

pub const GROUP: &str = "admissionregistration.k8s.io";
const API_VERSION: &str = "admissionregistration.k8s.io/v1";
pub const VALIDATING: Kind =
    Kind::new(API_VERSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations");
pub const MUTATING: Kind = Kind::new(API_VERSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations");
pub const CONVERSION: &str = "ConversionWebhook";
/// With a webhook on these, an operator could keep itself from being removed.
const PROTECTED: [&str; 4] = ["*", "operators.coreos.com", "trimtab.dev", GROUP];

/// What one Deployment serves its webhooks with.
pub struct Server {
    service: String,
    pub secret: String,
    pub certificate: Serving,
}

/// By the name of the Deployment.
pub type Servers = BTreeMap<String, Server>;

fn port(webhook: &Webhook) -> i32 {
    webhook.container_port.filter(|port| *port != 0).unwrap_or(443)
}

fn target_port(webhook: &Webhook) -> Value {
    webhook.target_port.clone().filter(|port| *port != 0).unwrap_or(json!(port(webhook)))
}

pub fn check(operator: &Operator<'_>, targets: &[String]) -> Result<(), String> {
    let (mut names, mut ports) = (BTreeSet::new(), BTreeMap::new());
    for webhook in &operator.spec.webhookdefinitions {
        let Webhook { sort, generate_name: name, deployment_name, conversion_crds, rest, .. } = webhook;
        let refuse = |why: &str| Err(format!("the webhook {name:?} {why}"));
        let owns = |crd: &String| operator.spec.customresourcedefinitions.owned.iter().any(|owned| owned.name == *crd);
        let mut groups =
            rest.get("rules").into_iter().flat_map(items).flat_map(|rule| items(&rule["apiGroups"])).map(text);
        if !operator.deployments().iter().any(|it| it.name == *deployment_name) {
            return refuse("names no deployment of this CSV; correct its deploymentName");
        }
        if *ports.entry((deployment_name, port(webhook))).or_insert(target_port(webhook)) != target_port(webhook) {
            return refuse("has the containerPort of another, but not its targetPort; correct one");
        }
        match sort.as_str() {
            CONVERSION if targets != [""] => {
                return refuse("converts for the whole cluster; have the OperatorGroup target all namespaces");
            }
            CONVERSION if !conversion_crds.iter().all(owns) => {
                return refuse("converts a CRD that this CSV does not own; correct it");
            }
            CONVERSION => {}
            "ValidatingAdmissionWebhook" | "MutatingAdmissionWebhook" => match groups
                .find(|group| PROTECTED.contains(group))
            {
                Some(group) => {
                    return refuse(&format!(
                        "has a rule for the API group {group:?}, which no operator may intercept; remove it"
                    ));
                }
                None if !names.insert((sort, name)) => return refuse("comes twice; give each its own generateName"),
                None => {}
            },
            _ => return refuse("is of an unknown type; correct it"),
        }
    }
    Ok(())
}

pub fn prepare(operator: &Operator<'_>, lifetime: Lifetime) -> Result<Servers> {
    let mut servers = Servers::new();
    for deployment in operator.deployments() {
        let served =
            operator.spec.webhookdefinitions.iter().filter(|webhook| webhook.deployment_name == deployment.name);
        let ports = BTreeMap::from_iter(served.map(|webhook| (port(webhook), target_port(webhook))));
        if ports.is_empty() {
            continue;
        }
        let ports = Vec::from_iter(
            ports.iter().map(|(port, target)| json!({"name": port.to_string(), "port": port, "targetPort": target})),
        );
        let (service, pods) = (service_name(operator, &deployment.name)?, json!(deployment.spec));
        let selector = pods["selector"].get("matchLabels").unwrap_or(&pods["template"]["metadata"]["labels"]);
        let wanted = json!({"apiVersion": "v1", "kind": "Service", "metadata": operator.mark(&service), "spec": {"selector": selector, "ports": ports}});
        operator.cx.ensure_with(wanted, operator.inheriting())?;
        let (secret, place) = (format!("{service}-cert"), (operator.namespace(), service.as_str()));
        let certificate =
            olm_certificate::ensure(operator.cx, operator.mark(&secret), place, lifetime, operator.inheriting())?;
        servers.insert(deployment.name.clone(), Server { service, secret, certificate });
    }
    Ok(servers)
}

/// OLM's name, unless the bundle has a Service of its own that has it.
fn service_name(operator: &Operator<'_>, deployment: &str) -> Result<String> {
    let usual = names::child(&deployment.replace('.', "-"), "service");
    let live: Value = operator.cx.api(Kind::SERVICE).get(&usual)?.unwrap_or_default();
    // Not by its owners, which a restore from backup drops.
    let is_bundles = !live.is_null() && !is_child(&live);
    Ok(if is_bundles { names::child(deployment, "olm-service") } else { usual })
}

pub fn register(operator: &Operator<'_>, servers: &Servers, targets: &[String]) -> Result<()> {
    let mut converted = BTreeSet::new();
    for webhook in &operator.spec.webhookdefinitions {
        let Some(server) = servers.get(&webhook.deployment_name) else { continue };
        let path = webhook.webhook_path.as_deref().unwrap_or("/");
        let service =
            json!({"namespace": operator.namespace(), "name": server.service, "port": port(webhook), "path": path});
        let client = json!({"service": service, "caBundle": BASE64_STANDARD.encode(&server.certificate.authorities)});
        if webhook.sort != CONVERSION {
            operator.cx.ensure_with(admission(operator, webhook, client, targets), operator.inheriting())?;
            continue;
        }
        let versions = webhook.rest.get("admissionReviewVersions").cloned().unwrap_or(json!(["v1"]));
        let conversion =
            json!({"strategy": "Webhook", "webhook": {"clientConfig": client, "conversionReviewVersions": versions}});
        for crd in webhook.conversion_crds.iter().filter(|crd| converted.insert(*crd)) {
            let outdated = operator.cx.api(Kind::CRD).get(crd)?.filter(|live: &Crd| live.spec.conversion != conversion);
            outdated.iter().try_for_each(|live| set_conversion(operator.cx, live, &conversion))?;
        }
    }
    // One that an earlier version or spec set up would be left with nothing to call.
    let owned = operator.spec.customresourcedefinitions.owned.iter().map(|crd| crd.name.as_str());
    let others = owned.chain(operator.predecessors.iter().flat_map(conversion_crds));
    others
        .filter(|crd| !converted.iter().any(|it| it == crd))
        .try_for_each(|crd| end_conversion(operator.cx, operator.namespace(), crd))
}

fn admission(operator: &Operator<'_>, webhook: &Webhook, client: Value, targets: &[String]) -> Value {
    let is_mutating = webhook.sort.starts_with("Mutating");
    let fields = [
        "rules",
        "failurePolicy",
        "matchPolicy",
        "objectSelector",
        "sideEffects",
        "timeoutSeconds",
        "admissionReviewVersions",
    ];
    let fields = fields.into_iter().chain(is_mutating.then_some("reinvocationPolicy"));
    let mut hook = Value::from_iter(fields.filter_map(|field| Some((field, webhook.rest.get(field)?.clone()))));
    (hook["name"], hook["clientConfig"]) = (json!(webhook.generate_name), client);
    if targets != [""] {
        hook["namespaceSelector"] = selector_of(targets);
    }
    // The same for each version of the operator, and another for each namespace.
    let (start, owner) = (
        String::from_iter(webhook.generate_name.chars().take(240)),
        hash(&json!([operator.namespace(), webhook.deployment_name])),
    );
    let mut metadata = operator.mark(&format!("{start}-{}", &owner[..10]));
    metadata["labels"]["olm.webhook-description-generate-name"] = json!(label_value(&webhook.generate_name));
    let kind = if is_mutating { "MutatingWebhookConfiguration" } else { "ValidatingWebhookConfiguration" };
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "webhooks": [hook]})
}

/// Takes the webhooks out of namespaces that are no longer targets, whatever else a pass comes to.
pub fn narrow(cx: &Context, targets: &[String]) -> Result<()> {
    for api in [VALIDATING, MUTATING].map(|kind| cx.api(kind)).into_iter().filter(|_| targets != [""]) {
        for child in api.children::<Value>()? {
            let reached = child["webhooks"][0]["namespaceSelector"]["matchExpressions"][0]["values"].as_array();
            let left = Vec::from_iter(
                targets.iter().filter(|target| reached.is_none_or(|all| all.iter().any(|it| it == *target))).cloned(),
            );
            if left.is_empty() {
                api.clone().if_uid(text(&child["metadata"]["uid"])).delete(name(&child))?;
            } else if reached.is_none_or(|all| all.len() > left.len()) {
                let change = json!({"op": "add", "path": "/webhooks/0/namespaceSelector", "value": selector_of(&left)});
                api.patch(name(&child), Patch::Json(json!([change])))?;
            }
        }
    }
    Ok(())
}

fn selector_of(namespaces: &[String]) -> Value {
    json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}]})
}

/// The CRDs that a CSV converts.
pub fn conversion_crds(csv: &Value) -> impl Iterator<Item = &str> {
    let converting = items(&csv["spec"]["webhookdefinitions"]).iter().filter(|it| it["type"] == CONVERSION);
    let is_owned =
        |crd: &&Value| items(&csv["spec"]["customresourcedefinitions"]["owned"]).iter().any(|it| it["name"] == **crd);
    converting.flat_map(|it| items(&it["conversionCRDs"])).filter(is_owned).map(text)
}

/// Without this, objects of the CRD could not even be listed or deleted. A conversion that was not set
/// up here, for this namespace, stays.
pub fn end_conversion(cx: &Context, namespace: &str, crd: &str) -> Result<()> {
    let is_ours = |crd: &Crd| {
        crd.metadata.annotations.contains_key(CONVERTED)
            && crd.spec.conversion["webhook"]["clientConfig"]["service"]["namespace"] == namespace
    };
    cx.api(Kind::CRD)
        .get(crd)?
        .filter(is_ours)
        .map_or(Ok(()), |crd| set_conversion(cx, &crd, &json!({"strategy": "None", "webhook": null})))
}

#[derive(Deserialize)]
struct Crd {
    metadata: Metadata,
    spec: CrdSpec,
}

#[derive(Deserialize)]
struct CrdSpec {
    #[serde(default)]
    conversion: Value,
}

fn set_conversion(cx: &Context, Crd { metadata, .. }: &Crd, conversion: &Value) -> Result<()> {
    let mut patch = json!({
        "metadata": {"resourceVersion": metadata.resource_version, "annotations": {CONVERTED: null}},
        "spec": {"conversion": conversion},
    });
    if conversion["webhook"].is_object() {
        patch["metadata"]["annotations"][CONVERTED] = json!("true");
        patch["spec"]["conversion"]["webhook"]["clientConfig"]["url"] = Value::Null;
    }
    cx.api(Kind::CRD).patch(&metadata.name, Patch::Merge(patch)).map(drop)
}

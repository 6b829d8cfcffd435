//! The Job of an `OpenStackAnsibleEE`, in the shape that OpenStack's operator gave it.

use std::{collections::BTreeMap, path::Path};

use trimtab_sdk::{Metadata, jobs::Job, prelude::*};

use super::types::{Mounts, Spec};
use crate::{
    invalid, playbook,
    runner::{self, INLINE, Runner},
    vars,
};

pub const DEBUGGER: &str = "ANSIBLE_ENABLE_TASK_DEBUGGER";
const INVENTORIES: &str = "/runner/inventory";

/// The Job, and the pod spec that it would have without any config.
pub fn build(metadata: &Metadata, spec: &Spec, has_env_map: bool, runner: &Runner) -> Result<(Job<'static>, Value)> {
    check(spec)?;
    let container = container(&metadata.name, spec, has_env_map, runner.template_vars)?;
    let own = json!({
        "restartPolicy": spec.restart_policy,
        "serviceAccountName": spec.service_account_name,
        "initContainers": spec.init_containers,
        "volumes": Vec::from_iter(included(spec).flat_map(|entry| &entry.volumes)),
        "dnsConfig": spec.dns_config,
        "dnsPolicy": spec.dns_config.as_ref().map(|_| "None"),
    });
    let own_pod = Runner::default().pod(&own, &container);
    // What the config adds is no input, or one edit to it would run every playbook again.
    let job = Job::new(&metadata.name, runner.pod(&own, &container)).inputs([own, container])?;
    let name = job.name();
    let labels =
        [("app", "openstackansibleee"), ("job-name", name), ("openstackansibleee_cr", name), ("osaee", "true")];
    let mut labels = BTreeMap::from(labels.map(|(name, value)| (name.to_owned(), value.to_owned())));
    labels.extend(metadata.labels.clone());
    let job = job.labels(&labels).annotation("k8s.v1.cni.cncf.io/networks", &networks(metadata, spec));
    Ok((job.hash_annotation("hash").backoff_limit(spec.backoff_limit), own_pod))
}

fn container(name: &str, spec: &Spec, has_env_map: bool, are_templates: bool) -> Result<Value> {
    let unnamed = if spec.args.is_empty() { INLINE } else { "" };
    let playbook = [&spec.playbook_contents, &spec.playbook].into_iter().find(|text| !text.is_empty());
    let extra_vars = vars::yaml(&spec.extra_vars, are_templates);
    let variables = runner::variables(&spec.inventory, playbook.map_or(unnamed, |it| it), &spec.cmd_line, &extra_vars)?;
    Ok(json!({
        "name": if spec.name.is_empty() { Spec::default().name } else { spec.name.clone() },
        "image": spec.image,
        "args": runner::args(&spec.args, &spec.playbook, name),
        "env": Vec::from_iter(spec.env.iter().chain(&variables)),
        "envFrom": has_env_map.then(|| json!([{"configMapRef": {"name": spec.env_config_map_name}}])),
        "volumeMounts": Vec::from_iter(included(spec).flat_map(|entry| &entry.mounts)),
    }))
}

fn included(spec: &Spec) -> impl Iterator<Item = &Mounts> {
    let is_for_us = |to: &String| to == "All" || to == "Compute";
    spec.extra_mounts
        .iter()
        .filter(move |entry| entry.propagation.is_empty() || entry.propagation.iter().any(is_for_us))
}

fn networks(metadata: &Metadata, spec: &Spec) -> String {
    let networks = spec.network_attachments.iter().map(|name| {
        let interface = &name[..name.floor_char_boundary(15)];
        // Written by hand for the order of its keys.
        format!(
            r#"{{"name":{},"namespace":{},"interface":{}}}"#,
            json!(name),
            json!(metadata.namespace),
            json!(interface)
        )
    });
    format!("[{}]", Vec::from_iter(networks).join(","))
}

/// Another operator's CRD has no rules, so those of ours are checked here as well.
fn check(spec: &Spec) -> Result<()> {
    let debugger = spec.env.iter().any(|variable| variable["name"] == DEBUGGER);
    let faults = [
        playbook::check(&spec.playbook, &spec.playbook_contents).err().map(|error| error.to_string()),
        debugger.then(|| format!("ansible-runner does not support {DEBUGGER}: remove it from spec.env")),
        inventory_clash(spec).map(|name| {
            format!("inventory mount {name} overrides existing inventory location: give it another mountPath")
        }),
    ];
    let faults: Vec<_> = faults.into_iter().flatten().collect();
    if faults.is_empty() { Ok(()) } else { Err(invalid(faults.join("; "))) }
}

/// The name of the first mount that hides an inventory.
fn inventory_clash(spec: &Spec) -> Option<&str> {
    let inline = Path::new(INVENTORIES).join("inventory.yaml");
    let mut taken = Vec::from_iter((!spec.inventory.is_empty()).then_some(inline.as_path()));
    for mount in included(spec).flat_map(|entry| &entry.mounts) {
        let path = Path::new(mount["mountPath"].as_str().unwrap_or_default());
        if path.starts_with(INVENTORIES) && taken.contains(&path) {
            return mount["name"].as_str();
        }
        taken.push(path);
    }
    None
}

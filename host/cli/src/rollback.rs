//! `trimtab rollback`: writes an earlier revision back into the spec, which so stays the one truth.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::api::{Patch, PatchParams};
use serde_json::json;
use trimtab_api::{RevisionStatus, StoredRevision, Wanted};
use trimtab_core::{Reason, text::printable};

use crate::{
    export,
    objects::{api, plainly},
    reconciler::{Handle, Named, Reconciler},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    reconciler: Named,

    /// A revision from `trimtab history` [default: the active one if an update has yet to replace it, or else
    /// the one before]
    #[arg(long, value_name = "ID")]
    to: Option<String>,

    /// How long to wait for the host's answer
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = crate::run::duration)]
    timeout: Duration,
}

pub async fn run(args: Args) -> Result<()> {
    let handle = args.reconciler.find().await?;
    let reconciler = handle.get().await?;
    let target = choose(&reconciler, args.to.as_deref())?;
    let stored = export::fetch(&handle, &reconciler, Wanted::Revision(target.revision.clone()), args.timeout).await?;
    restore(&handle, &reconciler, target, serde_json::from_slice(&stored)?).await?;
    let done = format!("{} is set to revision {} ({}).", handle.name, target.revision, target.module);
    crate::print(&(printable(&done, 1024) + "\n"))
}

fn choose<'a>(Reconciler { object, status, .. }: &'a Reconciler, named: Option<&str>) -> Result<&'a RevisionStatus> {
    let mut history = status.history.iter().map(|past| &past.revision);
    if let Some(id) = named {
        return history
            .find(|it| it.revision == id)
            .with_context(|| format!("the host does not keep revision {id}; see `trimtab history`"));
    }
    // The spec's revision is active in spite of these.
    let beside_the_point = [Reason::Running, Reason::Suspended, Reason::LimitAboveCeiling].map(Reason::as_str);
    let is_active =
        status.conditions.iter().any(|it| it.type_ == "Ready" && beside_the_point.contains(&it.reason.as_str()));
    let is_seen = object.metadata.generation == Some(status.observed_generation);
    history.nth(usize::from(is_active && is_seen && status.candidate.is_none())).context("there is no earlier revision")
}

async fn restore(
    handle: &Handle,
    reconciler: &Reconciler,
    target: &RevisionStatus,
    stored: StoredRevision,
) -> Result<()> {
    let spec = &reconciler.spec;
    // With a pin, the old config never meets the new module, nor the other way round.
    let mut module = reconciler.object.data["spec"]["module"].clone();
    module["digest"] = json!(target.digest);
    let config_map = match (&spec.module.config_map, &target.image, stored.module) {
        (Some(source), None, Some(content)) => {
            let keys = [source.key.clone(), format!("{}.sig", source.key)];
            let entries = json!({
                "binaryData": {&keys[0]: content, &keys[1]: stored.signature}, "data": {&keys[0]: null, &keys[1]: null},
            });
            Some((source, entries))
        }
        (None, Some(image), _) => {
            module["oci"]["image"] = json!(image);
            if let Some((namespace, name)) = stored.pull_secret {
                let namespace = reconciler.object.metadata.namespace.is_none().then_some(namespace);
                module["oci"]["pullSecret"] = json!({"name": name, "namespace": namespace});
            }
            None
        }
        (_, Some(image), _) => {
            bail!("that revision came from a registry, and the spec names a ConfigMap; install oci://{image}")
        }
        _ => bail!("that revision came from a ConfigMap, and the spec names an image; install its file"),
    };
    // Not a merge patch, which would mix the two configs and drop their nulls.
    let mut wanted = reconciler.object.data["spec"].clone();
    (wanted["module"], wanted["for"]["apiVersion"]) = (module, json!(stored.api_version));
    (wanted["config"], wanted["controller"]) = (json!(stored.config), json!(stored.controller));
    wanted["rollout"]["approvedRevision"] = json!(target.revision);
    for dry_run in [true, false] {
        handle.replace_spec(reconciler, &wanted, dry_run).await?;
        if let Some((source, entries)) = &config_map {
            let metadata = json!({"namespace": reconciler.namespace_for(&source.namespace)});
            let config_maps =
                api(&handle.client, &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
            let written = config_maps
                .patch(&source.name, &PatchParams { dry_run, ..PatchParams::default() }, &Patch::Merge(entries))
                .await;
            written.map_err(plainly).with_context(|| {
                format!("cannot write ConfigMap {}; mend that, and run this with --to {}", source.name, target.revision)
            })?;
        }
    }
    if spec.module.digest.is_none() {
        handle.patch(&json!({"spec": {"module": {"digest": null}}})).await?;
    }
    Ok(())
}

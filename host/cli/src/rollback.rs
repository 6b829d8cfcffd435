//! `trimtab rollback`: writes an earlier revision back into the spec and the module's ConfigMap, so that the spec stays
//! the only source of truth. The stored revision comes from a running host. Both writes are dry-run first, and the
//! command fails if someone else changes the spec meanwhile. It succeeds only once the host reports that revision as
//! active.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use trimtab_api::{ConfigMapSource, RevisionStatus, StoredRevision, Wanted};
use trimtab_core::{
    Reason,
    script::{self, Language, Script},
    text::printable,
};
use trimtab_modules::DEFAULT_MAX_SIZE;

use crate::{
    export,
    objects::{api_for, get, plainly, stub},
    reconciler::{Handle, POLL_INTERVAL, Reconciler, ReconcilerRef},
    show,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    reconciler: ReconcilerRef,

    /// A revision from `trimtab history` [default: the active one if an update has yet to replace it, or else
    /// the one before]
    #[arg(long, value_name = "ID")]
    to: Option<String>,

    /// How long to wait for the host's answer, and then for the revision to be active
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = crate::run::duration)]
    timeout: Duration,
}

pub async fn run(args: Args) -> Result<()> {
    let handle = args.reconciler.find().await?;
    let reconciler = handle.get().await?;
    let target = choose(&reconciler, args.to.as_deref())?;
    restore(&handle, &reconciler, target, args.timeout).await?;
    let done = format!("{} is set to revision {} ({})", handle.name, target.revision, target.module);
    await_active(&handle, target, args.timeout)
        .await
        .with_context(|| printable(&format!("{done}, but that is not active"), 1024))?;
    crate::print(&show::line(&format!("{done}."), 1024))
}

async fn await_active(handle: &Handle, target: &RevisionStatus, timeout: Duration) -> Result<()> {
    let deadline = Instant::now() + timeout;
    loop {
        let Reconciler { object, status, .. } = handle.get().await?;
        let is_observed = object.metadata.generation == Some(status.observed_generation);
        if is_observed && status.active.is_some_and(|active| active.revision == target.revision) {
            return Ok(());
        }
        if Instant::now() >= deadline {
            let ready = status.conditions.iter().find(|it| it.type_ == "Ready" && it.status != "True" && is_observed);
            let why = ready.map_or("the host is still at it".into(), |it| format!("{}: {}", it.reason, it.message));
            bail!("{}; follow it with `trimtab status`", printable(&why, 2048));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

fn choose<'a>(Reconciler { object, status, .. }: &'a Reconciler, named: Option<&str>) -> Result<&'a RevisionStatus> {
    let mut history = status.history.iter().map(|past| &past.revision);
    if let Some(id) = named {
        let found = history.find(|it| it.revision == id);
        return found.with_context(|| format!("the host does not keep revision {id}; see `trimtab history`"));
    }
    // With any of these reasons, the spec's revision is the active one.
    let reasons =
        [Reason::Running, Reason::Suspended, Reason::LimitAboveCeiling, Reason::DeletionPending].map(Reason::as_str);
    let is_active = status.conditions.iter().any(|it| it.type_ == "Ready" && reasons.contains(&it.reason.as_str()));
    let is_observed = object.metadata.generation == Some(status.observed_generation);
    let is_up_to_date = is_active && is_observed && status.candidate.is_none();
    history.nth(usize::from(is_up_to_date)).context("there is no earlier revision")
}

async fn restore(handle: &Handle, reconciler: &Reconciler, target: &RevisionStatus, timeout: Duration) -> Result<()> {
    let stored = export::fetch(handle, reconciler, Wanted::Revision(target.revision.clone()), timeout).await?;
    let stored: StoredRevision = serde_json::from_slice(&stored)?;
    let spec = &reconciler.spec;
    // The spec and the ConfigMap change one after the other. The digest keeps a config from meeting the wrong module.
    let mut module = reconciler.object.data["spec"]["module"].clone();
    module["digest"] = json!(target.digest);
    let config_map = match (&spec.module.config_map, &target.image, stored.module) {
        (Some(source), None, Some(content)) => {
            let namespace = reconciler.namespace_for(&source.namespace);
            let live = get(&handle.client, &stub("v1", "ConfigMap", namespace, &source.name)).await.map_err(plainly)?;
            let (key, entries) = restoring(&json!(live), &source.key, &content, stored.signature)?;
            module["configMap"]["key"] = json!(key);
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
            let config_maps = api_for(&handle.client, "v1", "ConfigMap", reconciler.namespace_for(&source.namespace));
            let params = PatchParams { dry_run, ..PatchParams::default() };
            let written = config_maps.patch(&source.name, &params, &Patch::Merge(entries)).await;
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

/// The key for a stored module, and a merge patch that puts it in the ConfigMap `live`, where `key` is in use now.
fn restoring(live: &Value, key: &str, content: &str, signature: Option<String>) -> Result<(String, Value)> {
    let module = trimtab_modules::unpack(&BASE64_STANDARD.decode(content)?, DEFAULT_MAX_SIZE)?;
    let mut patch = json!({"data": {}, "binaryData": {}});
    let key = match Script::of_module(&module).transpose().map_err(anyhow::Error::msg)? {
        Some(script) => {
            // Any other key would be one of its files.
            script::entries(live).for_each(|(part, name, _)| patch[part][name] = Value::Null);
            script::entries(&script.to_config_map()).for_each(|(part, name, value)| patch[part][name] = value.clone());
            script.entry().into()
        }
        None => {
            let key = if Language::of(key).is_some() { ConfigMapSource::default_key() } else { key.into() };
            (patch["binaryData"][&key], patch["data"][&key]) = (json!(content), Value::Null);
            key
        }
    };
    let signed = format!("{key}.sig");
    (patch["binaryData"][&signed], patch["data"][&signed]) = (json!(signature), Value::Null);
    Ok((key, patch))
}

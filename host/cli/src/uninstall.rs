//! `trimtab uninstall`: deletes the objects that `trimtab install` made and that still carry its annotation, except for
//! CRDs and their roles. The Reconciler goes first, and keeps its rights until the host has released its objects. After
//! a failure the command can be repeated.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kube::api::{DeleteParams, Preconditions};
use serde_json::{Value, json};
use trimtab_api::API_VERSION;

use crate::{
    connect::Connection,
    install::{RBAC_V1, agreed, is_installed_as},
    names::check_names,
    objects::{api, get, has_code, plainly, stub, text, title},
};

#[derive(clap::Args)]
pub struct Args {
    /// The name that it was installed under
    name: String,

    /// The namespace that it was installed in [default: the kubeconfig's]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    /// How long to wait for the host to finalize and release the Reconciler's objects
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = crate::run::duration)]
    timeout: Duration,

    /// Do not ask first
    #[arg(short, long)]
    yes: bool,

    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    let (client, namespace) = args.connection.client_in(args.namespace.as_deref()).await?;
    check_names(Some(&args.name), &namespace)?;
    let made = find_installed(&client, &args, &namespace).await?;
    ensure!(!made.is_empty(), "nothing is installed as {} in {}; see `trimtab status -A`", args.name, namespace);
    let titles: Vec<_> = made.iter().map(title).collect();
    eprintln!("This removes {}.\nCRDs, objects and their children stay.", titles.join(", "));
    ensure!(args.yes || agreed()?, "nothing was removed; answer y, or pass --yes");

    let deadline = Instant::now() + args.timeout;
    for object in &made {
        let uid = Some(text(object, "/metadata/uid").to_owned());
        let preconditions = Preconditions { uid, resource_version: None };
        match api(&client, object).delete(&args.name, &DeleteParams::background().preconditions(preconditions)).await {
            Err(error) if !has_code(&error, 404) => {
                return Err(plainly(error).context(format!("cannot delete {}", title(object))));
            }
            _ => {}
        }
        // The Reconciler needs its rights until it has released its objects.
        while object["apiVersion"] == API_VERSION && get(&client, object).await.map_err(plainly)?.is_some() {
            ensure!(
                Instant::now() < deadline,
                "{} has yet to release its objects; check that a host is running, see `trimtab status`, and run this again",
                title(object)
            );
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        crate::print(&format!("{} deleted\n", title(object)))?;
    }
    Ok(())
}

/// The objects that carry this installation's annotation, in the order to delete them.
async fn find_installed(client: &kube::Client, args: &Args, namespace: &str) -> Result<Vec<Value>> {
    let kinds = [
        (API_VERSION, "Reconciler"),
        (API_VERSION, "ClusterReconciler"),
        ("v1", "ConfigMap"),
        (RBAC_V1, "ClusterRoleBinding"),
        (RBAC_V1, "ClusterRole"),
        (RBAC_V1, "RoleBinding"),
        (RBAC_V1, "Role"),
        ("v1", "ServiceAccount"),
    ];
    let mut made = Vec::new();
    for (api_version, kind) in kinds {
        let mut object = stub(api_version, kind, namespace, &args.name);
        let live = match get(client, &object).await {
            // Someone who may not look at cluster scope has installed nothing there.
            Err(error) if kind.starts_with("Cluster") && has_code(&error, 403) => None,
            found => found.map_err(plainly).with_context(|| format!("cannot read {}", title(&object)))?,
        };
        if let Some(live) = live.filter(|live| is_installed_as(live, namespace, &args.name)) {
            object["metadata"]["uid"] = json!(live.metadata.uid);
            made.push(object);
        }
    }
    Ok(made)
}

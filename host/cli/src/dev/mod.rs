//! `trimtab dev`: builds and installs a guest on every save, and follows its log. A failed build or install is reported
//! and the loop goes on.
//!
//! It starts a throwaway cluster unless a flag names another, and never picks one from the environment. Installing is
//! left to a `trimtab install` subprocess, so the same checks and prompts apply.

mod cluster;
mod grants;
mod registry;

use std::{ffi::OsString, process::Stdio, time::Duration};

use anyhow::{Result, ensure};
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tokio::process::Command;
use tokio_util::task::AbortOnDropHandle;
use trimtab_api::{EGRESS_ANNOTATION, LogRequest};
use trimtab_core::text::printable;
use trimtab_modules::oci::Image;

use self::{cluster::LocalCluster, grants::Granted};
use crate::{
    connect::Connection,
    install::default_name,
    logs,
    module::{Loaded, choose_controller},
    objects::api_for,
    project::{Folder, Project},
    reconciler::{Handle, interrupted},
    setup::Setup,
};

/// `example.yaml` is to meet the webhooks.
const WEBHOOK_WAIT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
#[command(after_help = "It uses a cluster of yours only with --context or --kubeconfig. That must run a host.")]
pub struct Args {
    #[command(flatten)]
    project: Folder,

    #[command(flatten)]
    setup: Setup,

    /// Where to push each build, which a module that does not fit a ConfigMap needs on a cluster of yours
    #[arg(long, value_name = "REFERENCE")]
    image: Option<Image>,

    /// Grant without asking: its rights on a cluster of yours, or HTTP to this machine and private networks
    #[arg(short, long)]
    yes: bool,

    #[command(flatten)]
    connection: Connection,

    #[command(flatten)]
    access: crate::registry::Flags,
}

struct DevLoop<'a> {
    args: &'a Args,
    project: Project,
    local: Option<&'a LocalCluster>,
    connection: Connection,
    client: kube::Client,
    namespace: String,
}

pub async fn run(args: Args) -> Result<()> {
    let project = Project::find(&args.project.folder)?;
    let is_local = args.connection.arguments().is_empty();
    ensure!(!is_local || args.image.is_none(), "--image is for a cluster of yours; name that with --context");
    let local = if is_local { Some(LocalCluster::start().await?) } else { None };
    let mut installed = None;
    let working = async {
        let connection = local.as_ref().map_or(args.connection.clone(), |local| Connection::to(&local.kubeconfig));
        let (client, namespace) = connection.client_in(args.setup.namespace.as_deref()).await?;
        if let Some(local) = &local {
            if namespace != "default" {
                local.kubectl(&["create", "namespace", &namespace]).await?;
            }
            let (kubeconfig, kubectl) = (local.kubeconfig.display(), local.kubectl.display());
            eprintln!("A throwaway cluster is running, with no node. To reach it:\n");
            eprintln!("  export KUBECONFIG={kubeconfig}\n");
            eprintln!("There is a kubectl at {kubectl}, and the host's log is {}.\n", local.host_log.display());
        }
        let dev_loop = DevLoop { args: &args, project, local: local.as_ref(), connection, client, namespace };
        dev_loop.follow(&mut installed).await
    };
    let done = tokio::select! {
        done = working => done,
        interrupted = interrupted() => interrupted,
    };
    match (local, installed) {
        (Some(local), _) => local.stop().await,
        (None, Some(handle)) => {
            handle.withdraw(LogRequest::ANNOTATION).await?;
            eprintln!("It stays installed; `trimtab uninstall {}` removes it.", handle.name);
        }
        (None, None) => {}
    }
    done
}

impl DevLoop<'_> {
    async fn follow(&self, installed: &mut Option<Handle>) -> Result<()> {
        let config_changed = || self.args.setup.config.as_ref().and_then(|path| path.metadata().ok()?.modified().ok());
        let (snapshot, mut reporter) = (|| (self.project.sources(), config_changed()), None);
        let mut granted = Granted::default();
        loop {
            let seen = snapshot();
            match self.deploy(&mut granted).await {
                Ok(handle) if installed.as_ref().is_some_and(|it| it.name == handle.name) => {}
                Ok(handle) => {
                    let task = tokio::spawn(report(installed.insert(handle).clone()));
                    reporter.replace(AbortOnDropHandle::new(task));
                }
                Err(error) => crate::print_error(&error),
            }
            eprintln!("Waiting for a save. Ctrl-C ends this.");
            while snapshot() == seen {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
            // An editor may save in several steps.
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn deploy(&self, granted: &mut Granted) -> Result<Handle> {
        let (args, loaded) = (self.args, self.project.load().await?);
        let description = loaded.describe(args.setup.read_config()?.as_ref()).await?;
        let controller = choose_controller(&description, args.setup.controller.as_deref())?;
        let name = default_name(&description, controller);
        let mut install = Command::new(std::env::current_exe()?);
        install.kill_on_drop(true).arg("install").args(args.setup.arguments(&self.namespace));
        // Only a ClusterReconciler can convert, and on a cluster of the user's that is for them to ask for.
        let is_cluster = args.setup.cluster || (self.local.is_some() && controller.converts());
        install.args((is_cluster && !args.setup.cluster).then_some("--cluster"));
        install.args(self.connection.arguments()).args(args.access.arguments());
        install.args((args.yes || self.local.is_some()).then_some("--yes"));
        if let Some(local) = self.local {
            install.arg("--allow-unconverted");
            install.arg(format!("--insecure-registry={}", local.registry.address)).stderr(Stdio::piped());
        }
        let installed =
            install.arg(self.publish(&loaded).await?).stdout(Stdio::null()).spawn()?.wait_with_output().await?;
        ensure!(installed.status.success(), "it was not installed\n{}", String::from_utf8_lossy(&installed.stderr));

        let handle = Handle::new(self.client.clone(), (!is_cluster).then_some(&self.namespace), &name);
        if let Some(local) = self.local {
            // Nothing on that cluster is worth guarding.
            handle.patch(&json!({"spec": {"rollout": {"strategy": "Immediate", "maxDeletedPercent": 100}}})).await?;
            let egress = granted.review(controller, args.yes).await?;
            let grant = Patch::Merge(json!({"metadata": {"annotations": {EGRESS_ANNOTATION: egress.join(",")}}}));
            let namespaces = api_for(&self.client, "v1", "Namespace", "");
            namespaces.patch(&self.namespace, &PatchParams::default(), &grant).await?;
            if let Some(example) = Some(self.project.root.join("example.yaml")).filter(|it| it.exists()) {
                if !controller.webhooks.is_empty() {
                    handle.await_ready(WEBHOOK_WAIT).await.err().iter().for_each(crate::print_error);
                }
                // A faulty example must not keep the logs from showing.
                let applied = local.kubectl(&["apply", "-n", &self.namespace, "-f", &example.to_string_lossy()]).await;
                applied.err().iter().for_each(crate::print_error);
            }
        }
        Ok(handle)
    }

    /// Pushes the build to a registry if one is in use, and returns the module argument for `trimtab install`.
    async fn publish(&self, loaded: &Loaded) -> Result<OsString> {
        let image = match (self.local, &self.args.image) {
            (_, None) if let Some(script) = self.project.script() => return Ok(script.into()),
            (Some(local), _) => local.registry.publish(&loaded.module),
            (None, Some(image)) => crate::push::push(loaded, image, &self.args.access).await?.to_string(),
            (None, None) => return Ok(self.project.module().into()),
        };
        Ok(format!("oci://{image}").into())
    }
}

/// Shows the guest's log, and each change of how the Reconciler is doing.
async fn report(handle: Handle) {
    let state = async {
        let mut shown = String::new();
        loop {
            let status = handle.get().await.map(|it| it.status).unwrap_or_default();
            let line = status.conditions.iter().find(|it| it.type_ == "Ready").map(|ready| match &status.active {
                Some(active) if ready.status == "True" => format!("Revision {} is running.", active.revision),
                _ => format!("{}: {}", ready.reason, ready.message),
            });
            if let Some(line) = line.filter(|line| *line != shown) {
                eprintln!("{}", printable(&line, 2048));
                shown = line;
            }
            tokio::time::sleep(2 * POLL_INTERVAL).await;
        }
    };
    tokio::select! {
        () = state => {}
        followed = logs::follow(&handle) => followed.err().iter().for_each(crate::print_error),
    }
}

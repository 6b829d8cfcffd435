//! `trimtab diff`: makes a shadow run on this machine, and prints what a module or a spec would change in the live objects and
//! in its rights. The guest acts with those of the user's rights that the module declares, and nothing is written to
//! the cluster.

mod change;
mod manifest;
mod rights;

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;
use serde_json::{Value, json};
use trimtab_api::API_VERSION;
use trimtab_controller::{Preview, ShadowOutcome};
use trimtab_core::{ControllerDescription, Failure, child::set_field};

use self::{change::PrintedChange, manifest::Manifest, rights::Rights};
use crate::{
    Comparison, Format,
    connect::Connection,
    install::default_name,
    module::{Loaded, choose_controller},
    names::check_names,
    objects::plainly,
    reconciler::collection,
    registry,
    setup::Setup,
    show,
    spec_flags::SpecFlags,
};

#[derive(clap::Args)]
pub struct Args {
    /// The module: a script, a .wasm component, a project's folder, or oci://REFERENCE [default: the one that --filename names]
    #[arg(required_unless_present = "filename")]
    module: Option<PathBuf>,

    /// A YAML or JSON file with the Reconciler as it is to be, or - for standard input
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["name", "cluster", "controller", "config", "kind", "SpecFlags"])]
    filename: Option<PathBuf>,

    /// The Reconciler that it is for, which need not exist [default: the module's own name]
    #[arg(long)]
    name: Option<String>,

    #[command(flatten)]
    setup: Setup,

    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    connection: Connection,

    #[command(flatten)]
    access: registry::Flags,

    #[command(flatten)]
    spec: SpecFlags,
}

#[derive(Default, Serialize)]
struct Report {
    /// `None` if the user may not see what the ServiceAccount has.
    rights: Option<Rights>,
    tried: usize,
    changes: Vec<PrintedChange>,
    failed: Vec<Problem>,
    undecided: Vec<Problem>,
}

#[derive(Serialize)]
struct Problem {
    object: String,
    message: String,
}

pub async fn run(mut args: Args) -> Result<Comparison> {
    let manifest = args.filename.as_deref().map(Manifest::read).transpose()?;
    let (asked, own) = (args.setup.namespace.as_deref(), manifest.as_ref().and_then(Manifest::namespace));
    if let Some((asked, own)) = asked.zip(own) {
        ensure!(asked == own, "the file's Reconciler is in {own}, and -n says {asked}; leave one out");
    }
    let (client, namespace) = args.connection.client_in(asked.or(own)).await?;
    args.setup.script.discover(&client).await?;
    let loaded = match (&args.module, &manifest) {
        (None, Some(manifest)) => manifest.module(&client, &namespace, &args.access).await?,
        (module, _) => crate::project::load(module.as_deref().unwrap_or(".".as_ref()), &args.access, &[]).await?,
    };
    let (reconciler, controller) = match &manifest {
        Some(manifest) => as_in_file(manifest, &loaded, &client, &namespace).await?,
        None => as_installed(&args, &loaded, &client, &namespace).await?,
    };
    let mut report = Report { rights: Rights::compare(&client, &reconciler, &controller).await?, ..Report::default() };
    let (loader, settings) = (loaded.sandbox.clone(), crate::run::default_settings()?);
    let module = (&loaded.module, &controller.rules[..]);
    let preview = trimtab_controller::preview(client, loader, settings, &reconciler, module, |it| report.add(it));
    preview.await.map_err(|failure| anyhow!("{}", failure.message()))?;
    crate::print(&args.output.render(&report, || report.text())?)?;
    let failed = BTreeSet::from_iter(report.failed.iter().map(|it| &it.object)).len();
    ensure!(failed == 0, "the module fails on {failed} of {} objects", report.tried);
    Ok(Comparison::of(!report.changes.is_empty() || report.rights.is_some_and(|rights| !rights.lines().is_empty())))
}

async fn as_in_file(
    manifest: &Manifest,
    loaded: &Loaded,
    client: &kube::Client,
    namespace: &str,
) -> Result<(Value, ControllerDescription)> {
    let reconciler = manifest.as_applied(client, namespace).await?;
    let (spec, description) = (&reconciler["spec"], loaded.describe(reconciler["spec"]["config"].as_object()).await?);
    let controller = description.controller(spec["controller"].as_str());
    let controller = controller.map_err(|why| anyhow!("{why}; set spec.controller"))?.clone();
    if controller.is_kindless() {
        return with_rights_held(reconciler, &controller, client).await;
    }
    let kind = &controller.kind;
    let is_its_kind = spec["for"]["apiVersion"] == kind.api_version && spec["for"]["kind"] == kind.kind;
    ensure!(is_its_kind, "the module reconciles {kind}; correct spec.for");
    Ok((reconciler, controller))
}

/// The Reconciler as `install` would leave it, as far as a run can tell.
async fn as_installed(
    args: &Args,
    loaded: &Loaded,
    client: &kube::Client,
    namespace: &str,
) -> Result<(Value, ControllerDescription)> {
    let given = args.setup.read_config()?;
    let name = match &args.name {
        Some(name) => name.clone(),
        None => {
            let advice = "To use the config of an installation, pass its --name.";
            let description = loaded.describe(given.as_ref()).await.map_err(|error| anyhow!("{error}\n{advice}"))?;
            default_name(&description, choose_controller(&description, args.setup.controller.as_deref())?)
        }
    };
    check_names(Some(&name), namespace)?;
    let own_namespace = (!args.setup.cluster).then_some(namespace);
    let mut reconciler = match collection(client, own_namespace).get_opt(&name).await.map_err(plainly)? {
        Some(installed) => json!(installed),
        None => {
            eprintln!("There is no Reconciler {name} yet, so this is what a new one would do.");
            let spec = json!({"serviceAccountName": name, "serviceAccountNamespace": namespace, "module": {}});
            json!({"apiVersion": API_VERSION, "metadata": {"name": name, "namespace": own_namespace.unwrap_or_default()}, "spec": spec})
        }
    };
    let spec = &mut reconciler["spec"];
    given.into_iter().for_each(|config| spec["config"] = config.into());
    args.setup.controller.iter().for_each(|controller| spec["controller"] = json!(controller));
    let description = loaded.describe(spec["config"].as_object()).await?;
    let controller = choose_controller(&description, spec["controller"].as_str())?;
    let fields = args.spec.fields()?;
    if controller.is_kindless() && args.setup.script.kind.is_none() && !spec["for"].is_null() {
        fields.into_iter().for_each(|(pointer, value)| set_field(spec, &pointer, value));
        return with_rights_held(reconciler, controller, client).await;
    }
    let controller = args.setup.script.complete(controller)?;
    let (installed, kind) = (&spec["for"]["kind"], &controller.kind);
    let is_same_kind = spec["for"].is_null() || *installed == kind.kind;
    ensure!(is_same_kind, "Reconciler {name} is for {installed}, and the module for {kind}; pass another --name");
    spec["for"]["apiVersion"] = json!(kind.api_version);
    spec["for"]["kind"] = json!(kind.kind);
    fields.into_iter().for_each(|(pointer, value)| set_field(spec, &pointer, value));
    Ok((reconciler, controller))
}

/// A script that declares nothing is held to what its ServiceAccount may do, and not to all that the user may.
async fn with_rights_held(
    reconciler: Value,
    controller: &ControllerDescription,
    client: &kube::Client,
) -> Result<(Value, ControllerDescription)> {
    let (kind, rules) =
        (serde_json::from_value(reconciler["spec"]["for"].clone())?, rights::held(client, &reconciler).await?);
    let egress = serde_json::from_value(reconciler["spec"]["egress"].clone()).unwrap_or_default();
    Ok((reconciler, ControllerDescription { kind, rules, egress, ..controller.clone() }))
}

impl Report {
    fn add(&mut self, Preview { key, result, changes, objections }: Preview) {
        self.tried += 1;
        self.changes.extend(changes.into_iter().filter_map(|change| PrintedChange::of(&key, change)));
        let problem = |message| Problem { object: key.to_string(), message };
        let failure = |it: Failure| problem(format!("{}: {}", it.reason(), it.message()));
        self.failed.extend(objections.into_iter().map(failure));
        match result {
            ShadowOutcome::Succeeded => {}
            ShadowOutcome::Failed(it) => self.failed.push(failure(it)),
            ShadowOutcome::Undecided(why) => self.undecided.push(problem(why)),
        }
    }

    fn text(&self) -> Result<String> {
        let mut text = self.changes.iter().map(PrintedChange::text).collect::<Result<String>>()?;
        match self.rights.as_ref().map(Rights::lines) {
            None => text += "\nIts rights are not compared, since you may not read the roles and their bindings.\n",
            Some(lines) if lines.is_empty() => {}
            Some(lines) => {
                text += &format!("\nRights:\n{}", lines.iter().map(|line| show::diff_line(line)).collect::<String>())
            }
        }
        let line = |heading, it: &Problem| show::line(&format!("{heading} {}: {}", it.object, it.message), 4096);
        text.extend(self.failed.iter().map(|it| line("It fails on", it)));
        text.extend(self.undecided.iter().map(|it| line("Dry runs cannot tell all that it would do for", it)));
        let count = |action| self.changes.iter().filter(|it| it.action == action).count();
        // As with kubectl, no difference is no output.
        if !text.is_empty() {
            let counts = change::ACTIONS.map(|action| format!("{} to {action}", count(action)));
            text += &format!("\nFor {} objects: {}.\n", self.tried, counts.join(", "));
        }
        Ok(text)
    }
}

//! `trimtab diff`: a shadow run on this machine, with those of the user's rights that the module declares.

mod change;
mod rights;

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;
use serde_json::{Value, json};
use trimtab_api::API_VERSION;
use trimtab_controller::{Preview, ShadowOutcome};
use trimtab_core::{ControllerDescription, Failure, text::printable};

use self::{change::PrintedChange, rights::Rights};
use crate::{
    Comparison, Format, connect::Connection, install::usual_name, module::Loaded, names::check_names, objects::plainly,
    reconciler::collection, registry, setup::Setup, show,
};

#[derive(clap::Args)]
pub struct Args {
    /// The module: a .wasm component, a project's folder, or oci://REFERENCE
    module: PathBuf,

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
    access: registry::Access,
}

#[derive(Default, Serialize)]
struct Report {
    /// `None` if the user may not see what the ServiceAccount has.
    rights: Option<Rights>,
    tried: usize,
    changes: Vec<PrintedChange>,
    failed: Vec<Trouble>,
    undecided: Vec<Trouble>,
}

#[derive(Serialize)]
struct Trouble {
    object: String,
    message: String,
}

pub async fn run(args: Args) -> Result<Comparison> {
    let loaded = crate::project::load(&args.module, &args.access, &[]).await?;
    let (client, namespace) = args.connection.client_in(args.setup.namespace.as_deref()).await?;
    let (reconciler, controller) = as_installed(&args, &loaded, &client, &namespace).await?;
    let mut report = Report { rights: Rights::compare(&client, &reconciler, &controller).await?, ..Report::default() };
    let (loader, settings) = (loaded.sandbox.clone(), crate::run::usual_settings()?);
    let tried =
        trimtab_controller::preview(client, loader, settings, &reconciler, &loaded.module, |it| report.add(it)).await;
    tried.map_err(|failure: Failure| anyhow!("{}", failure.message()))?;
    crate::print(&args.output.render(&report, || report.text())?)?;
    ensure!(report.failed.is_empty(), "the module fails on {} of {} objects", report.failed.len(), report.tried);
    Ok(Comparison::of(!report.changes.is_empty() || report.rights.is_some_and(|rights| !rights.lines().is_empty())))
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
            let description = loaded.describe(given.as_ref()).await;
            let description = description
                .map_err(|error| anyhow!("{error}\nTo use the config of an installation, pass its --name."))?;
            usual_name(&description, args.setup.controller.as_deref())?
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
    let controller = description
        .controller(spec["controller"].as_str())
        .map_err(|why| anyhow!("{why}; choose one with --controller"))?;
    let is_same_kind = spec["for"].is_null() || spec["for"]["kind"] == controller.kind.kind;
    ensure!(
        is_same_kind,
        "Reconciler {name} is for {}, and the module for {}; pass another --name",
        spec["for"]["kind"],
        controller.kind
    );
    (spec["for"]["apiVersion"], spec["for"]["kind"]) =
        (json!(controller.kind.api_version), json!(controller.kind.kind));
    Ok((reconciler, controller.clone()))
}

impl Report {
    fn add(&mut self, Preview { key, result, changes }: Preview) {
        self.tried += 1;
        self.changes.extend(changes.into_iter().filter_map(|change| PrintedChange::of(&key, change)));
        let trouble = |message| Trouble { object: key.to_string(), message };
        match result {
            ShadowOutcome::Succeeded => {}
            ShadowOutcome::Failed(failure) => {
                self.failed.push(trouble(format!("{}: {}", failure.reason(), failure.message())))
            }
            ShadowOutcome::Undecided(why) => self.undecided.push(trouble(why)),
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
        for (heading, troubles) in
            [("It fails on", &self.failed), ("Dry runs cannot tell all that it would do for", &self.undecided)]
        {
            text.extend(
                troubles.iter().map(|it| printable(&format!("{heading} {}: {}", it.object, it.message), 4096) + "\n"),
            );
        }
        let [create, change, replace, delete] =
            change::ACTIONS.map(|action| self.changes.iter().filter(|it| it.action == action).count());
        // As with kubectl, no difference is no output.
        if !text.is_empty() {
            let tried = self.tried;
            text += &format!(
                "\nFor {tried} objects: {create} to create, {change} to change, {replace} to replace, {delete} to delete.\n"
            );
        }
        Ok(text)
    }
}

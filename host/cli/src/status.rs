//! `trimtab status`: shows what each Reconciler runs, and what is failing and why. It reads only the status that the
//! host has written. Conditions of an older generation are shown as unknown.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use trimtab_api::{API_VERSION, ReconcilerStatus, Scope, ShadowStatus};
use trimtab_core::{Key, text::printable};

use crate::{
    Format,
    connect::Connection,
    objects::{api_for, has_code, plainly, text},
    show,
};

#[derive(clap::Args)]
pub struct Args {
    /// Show only the Reconciler of this name
    name: Option<String>,

    /// The namespace to look in [default: the kubeconfig's]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    /// Look in every namespace, and at ClusterReconcilers
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,

    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize)]
struct Summary {
    kind: &'static str,
    namespace: Option<String>,
    name: String,
    #[serde(rename = "for")]
    target: String,
    generation: i64,
    status: ReconcilerStatus,
}

pub async fn run(args: Args) -> Result<()> {
    let config = args.connection.config().await?;
    let namespace = args.namespace.unwrap_or_else(|| config.default_namespace.clone());
    crate::names::check_names(None, &namespace)?;
    let namespace = if args.all_namespaces { "" } else { &namespace };
    let client = kube::Client::try_from(config)?;
    let mut entries = Vec::new();
    for scope in [Scope::Namespaced].into_iter().chain(args.all_namespaces.then_some(Scope::Cluster)) {
        let listed = api_for(&client, API_VERSION, scope.kind(), namespace).list(&Default::default()).await;
        let lacks_crds = listed.as_ref().is_err_and(|error| has_code(error, 404));
        ensure!(!lacks_crds, "the cluster lacks Trimtab's CRDs; see `trimtab crds`");
        for object in listed.map_err(plainly).with_context(|| format!("cannot list {}s", scope.kind()))? {
            entries.push(Summary {
                kind: scope.kind(),
                target: text(&object.data, "/spec/for/kind").to_owned(),
                status: serde_json::from_value(object.data["status"].clone()).unwrap_or_default(),
                generation: object.metadata.generation.unwrap_or_default(),
                namespace: object.metadata.namespace,
                name: object.metadata.name.unwrap_or_default(),
            });
        }
    }
    if let Some(name) = &args.name {
        entries.retain(|entry| entry.name == *name);
        ensure!(!entries.is_empty(), "there is no Reconciler {name} here; check -n, or pass -A");
    }
    let text = || match entries.is_empty() {
        true if args.all_namespaces => Ok("There are no Reconcilers.\n".to_owned()),
        true => Ok("There are no Reconcilers here. With -A it shows all, and ClusterReconcilers too.\n".to_owned()),
        false => Ok(table(&entries) + &entries.iter().map(problems).collect::<String>()),
    };
    crate::print(&args.output.render(&entries, text)?)
}

impl Summary {
    fn key(&self) -> String {
        Key::new(self.namespace.as_deref().unwrap_or_default(), &self.name).to_string()
    }

    fn is_observed(&self) -> bool {
        self.status.observed_generation == self.generation
    }

    fn condition(&self, name: &str) -> String {
        let found = self.status.conditions.iter().find(|condition| condition.type_ == name && self.is_observed());
        found.map_or("Unknown", |condition| &condition.status).to_owned()
    }
}

fn table(entries: &[Summary]) -> String {
    let rows = entries.iter().map(|entry| {
        let active = entry.status.active.as_ref();
        let (revision, module) = active.map_or(("-", "-"), |active| (&active.revision, &active.module));
        let failing = entry.status.failing.as_ref().map_or(0, |failing| failing.count).to_string();
        let (ready, serving) = (entry.condition("Ready"), entry.condition("Serving"));
        [entry.key(), entry.target.clone(), ready, serving, revision.into(), module.into(), failing]
    });
    show::table(["NAME", "FOR", "READY", "SERVING", "REVISION", "MODULE", "FAILING"], rows)
}

/// Why the Reconciler is not ready, how its candidate fares, and why its objects fail.
fn problems(entry: &Summary) -> String {
    let unready = entry.status.conditions.iter().find(|it| it.type_ == "Ready" && it.status != "True");
    let mut lines = match entry.is_observed() {
        true => Vec::from_iter(unready.map(|ready| format!("{}: {}", ready.reason, ready.message))),
        false => vec!["no host has acted on this spec yet; check that one is running and serves this namespace".into()],
    };
    if let Some(candidate) = &entry.status.candidate {
        if let Some(ShadowStatus { tried, creates, changes, deletes, .. }) = &candidate.shadow {
            let effects = format!("create {creates}, change {changes} and delete {deletes}");
            lines.push(format!("tried on {tried} objects, the candidate would {effects}"));
        }
        let findings = candidate.findings.iter();
        lines.extend(findings.map(|it| format!("candidate on {}: {}: {}", it.name, it.reason, it.message)));
    }
    if let Some(pending) = &entry.status.pending_deletions {
        lines.push(format!("{} deletions wait for `trimtab promote --deletions`", pending.count));
        lines.extend(pending.objects.iter().map(|it| format!("awaits approval for {}: {}", it.name, it.message)));
    }
    if let Some(failing) = &entry.status.failing {
        lines.extend(failing.objects.iter().map(|it| format!("{}: {}: {}", it.name, it.reason, it.message)));
        let more = failing.count.saturating_sub(failing.objects.len() as i64);
        lines.extend((more > 0).then(|| format!("and {more} more objects, which have Warning Events")));
    }
    let lines: String = lines.iter().map(|line| format!("  {}\n", printable(line, 2048))).collect();
    if lines.is_empty() { lines } else { format!("\n{}\n{lines}", entry.key()) }
}

//! `trimtab record`: has the host record a run of one object, or hand over its last failed run, and saves that for
//! `trimtab replay`. The host masks secrets unless asked not to. A file that this creates is readable only by its
//! owner, unless it is written through a link.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use kube::{Client, ResourceExt};
use trimtab_api::Wanted;
use trimtab_core::{Kind, Webhook, recording::Recording, text::printable};

use crate::{
    connect::Connection,
    export, files,
    objects::{guess_plural, has_code, plainly},
    reconciler::{Handle, Reconciler, collection},
};

#[derive(clap::Args)]
pub struct Args {
    /// The object, such as website/hello
    #[arg(value_name = "KIND/NAME")]
    object: String,

    /// Its namespace [default: the kubeconfig's]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    /// Whose run, if several Reconcilers are for that kind
    #[arg(long, value_name = "NAME")]
    reconciler: Option<String>,

    /// Record a call of this webhook, in place of a run
    #[arg(long, value_name = "NAME", value_parser = webhook())]
    webhook: Option<Webhook>,

    /// Fetch its last run that failed or call that refused it, in place of making a new one
    #[arg(long)]
    failed: bool,

    /// Leave Secret values, credentials and the random seed in the file
    #[arg(long)]
    show_secrets: bool,

    /// Where to write it [default: KIND-NAME.json, which must not exist]
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,

    /// How long to wait for the host's answer
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = crate::run::duration)]
    timeout: Duration,

    #[command(flatten)]
    connection: Connection,
}

fn webhook() -> impl TypedValueParser<Value = Webhook> {
    let admission = [Webhook::Mutate, Webhook::Validate, Webhook::ValidateDelete];
    PossibleValuesParser::new(admission.map(Webhook::as_str))
        .try_map(move |name| admission.into_iter().find(|it| it.as_str() == name).context("there is no such webhook"))
}

pub async fn run(args: Args) -> Result<()> {
    let parts =
        args.object.split_once('/').filter(|(kind, name)| !kind.is_empty() && !name.is_empty() && !name.contains('/'));
    let (kind, name) = parts.context("name the object as KIND/NAME, such as website/hello")?;
    let path = args.file.clone().unwrap_or_else(|| format!("{kind}-{name}.json").into());
    ensure!(args.file.is_some() || !path.exists(), "{} exists; name a file with --file", path.display());
    let (client, namespace) = args.connection.client_in(args.namespace.as_deref()).await?;
    let reconciler = find(&client, &namespace, kind, args.reconciler.as_deref()).await?;
    let handle = Handle::new(client, reconciler.object.namespace().as_deref(), &reconciler.object.name_any());
    let wanted = Wanted::Run {
        namespace,
        name: name.into(),
        failed: args.failed,
        show_secrets: args.show_secrets,
        webhook: args.webhook,
    };
    let content = export::fetch(&handle, &reconciler, wanted, args.timeout).await?;
    let recording =
        Recording::parse(&content).map_err(anyhow::Error::msg).context("cannot use the host's recording")?;
    files::replace(&path, &content, false)?;
    let secrets = if recording.masked { "Secrets are masked." } else { "It holds secrets." };
    let summary = format!("{}: {}, with {} calls.", recording.title, recording.ending.verdict, recording.calls.len());
    crate::print(&format!("{}\nSaved to {}. {secrets}\n", printable(&summary, 2048), path.display()))
}

async fn find(client: &Client, namespace: &str, kind: &str, name: Option<&str>) -> Result<Reconciler> {
    let mut found = Vec::new();
    for scope in [Some(namespace), None] {
        match collection(client, scope).list(&Default::default()).await {
            // A user whose rights end at a namespace may not list ClusterReconcilers.
            Err(error) if scope.is_none() && has_code(&error, 403) => {}
            listed => found.extend(listed.map_err(plainly)?.into_iter().filter_map(|it| Reconciler::of(it).ok())),
        }
    }
    found.retain(|it| is_called(&it.spec.target.kind(), kind) && name.is_none_or(|name| it.object.name_any() == name));
    if found.len() > 1 && name.is_none() {
        let names = Vec::from_iter(found.iter().map(|it| it.object.name_any())).join(", ");
        bail!("several Reconcilers are for {kind}; pass --reconciler with one of {names}");
    }
    found.into_iter().next().with_context(|| {
        format!("no such Reconciler is for {kind} in {namespace}; give the kind as `trimtab status` shows it")
    })
}

/// Whether `word` names `kind` as in kubectl: singular or plural, in any case, with or without its group.
fn is_called(kind: &Kind, word: &str) -> bool {
    let (word, group) = word.split_once('.').unwrap_or((word, kind.group()));
    group == kind.group() && [&kind.kind, &guess_plural(kind)].iter().any(|name| name.eq_ignore_ascii_case(word))
}

//! `trimtab logs`: asks in an annotation of the Reconciler, and reads the answer from its status.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use kube::{
    Api,
    api::{DynamicObject, Patch},
};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use trimtab_api::{API_VERSION, LogLine, LogRequest, Logs, Scope};
use trimtab_core::text::printable;

use crate::{
    Format,
    connect::Connection,
    install::check_names,
    objects::{api, has_code, plainly},
};

const LOOK_AGAIN: Duration = Duration::from_millis(100);
const FOLLOW: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// The Reconciler's name
    name: String,

    /// Its namespace [default: the kubeconfig's]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    /// It is a ClusterReconciler
    #[arg(long, conflicts_with = "namespace")]
    cluster: bool,

    /// Go on showing new lines
    #[arg(short, long)]
    follow: bool,

    /// Start with only the last so many lines
    #[arg(long, value_name = "N")]
    tail: Option<usize>,

    /// The form of each line
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    /// How long to wait for the host's answer
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = crate::run::duration)]
    timeout: Duration,

    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    let config = args.connection.config().await?;
    let namespace = args.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
    check_names(None, &namespace)?;
    let (scope, namespace) = if args.cluster { (Scope::Cluster, "") } else { (Scope::Namespaced, &*namespace) };
    let all = json!({"apiVersion": API_VERSION, "kind": scope.kind(), "metadata": {"namespace": namespace}});
    let mailbox = Mailbox { api: api(&kube::Client::try_from(config)?, &all), args: &args };

    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let shown = tokio::select! {
        shown = mailbox.show() => shown,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    // The host then takes the lines out of the status.
    let withdrawn = tokio::time::timeout(args.timeout, mailbox.post(None)).await;
    shown.and(withdrawn.context("the API server does not answer")?)
}

struct Mailbox<'a> {
    api: Api<DynamicObject>,
    args: &'a Args,
}

impl Mailbox<'_> {
    async fn show(&self) -> Result<()> {
        let mut after = None;
        loop {
            let lines = self.ask(LogRequest { id: format!("{:016x}", fastrand::u64(..)), after }).await?;
            let skipped = self.args.tail.filter(|_| after.is_none()).map_or(0, |tail| lines.len().saturating_sub(tail));
            let text: String = lines[skipped..].iter().map(|line| self.format(line) + "\n").collect();
            if !crate::print_while_read(&text)? || !self.args.follow {
                return Ok(());
            }
            after = lines.last().and_then(|line| line.time.parse().ok()).or(after).or(Some(Default::default()));
            tokio::time::sleep(FOLLOW).await;
        }
    }

    async fn ask(&self, request: LogRequest) -> Result<Vec<LogLine>> {
        let deadline = Instant::now() + self.args.timeout;
        self.post(Some(&request)).await?;
        loop {
            tokio::time::sleep(LOOK_AGAIN).await;
            let reconciler = self.api.get(&self.args.name).await.map_err(|error| self.explain(error))?;
            let logs = serde_json::from_value::<Logs>(reconciler.data["status"]["logs"].clone());
            if let Some(logs) = logs.ok().filter(|logs| logs.request == request.id) {
                return Ok(logs.lines);
            }
            ensure!(
                Instant::now() < deadline,
                "no host has answered; check that one is running, with `trimtab status`"
            );
            let asked = reconciler.metadata.annotations.unwrap_or_default().remove(LogRequest::ANNOTATION);
            if asked != Some(request.to_string()) {
                // Someone else is reading too, and gets a moment to finish.
                tokio::time::sleep(LOOK_AGAIN * fastrand::u32(2..10)).await;
                self.post(Some(&request)).await?;
            }
        }
    }

    async fn post(&self, request: Option<&LogRequest>) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {LogRequest::ANNOTATION: request.map(ToString::to_string)}}});
        match self.api.patch(&self.args.name, &Default::default(), &Patch::Merge(patch)).await {
            Err(error) if has_code(&error, 403) => bail!("{}; reading logs takes that right", plainly(error)),
            patched => patched.map(drop).map_err(|error| self.explain(error)),
        }
    }

    fn explain(&self, error: kube::Error) -> anyhow::Error {
        match has_code(&error, 404) {
            true => anyhow::anyhow!("there is no Reconciler {} here; check -n, or pass --cluster", self.args.name),
            false => plainly(error),
        }
    }

    fn format(&self, line: &LogLine) -> String {
        let LogLine { time, level, object, message, fields } = line;
        match self.args.output {
            Format::Json => trimtab_controller::yaml_safe_json(&json!(line)),
            // Whoever may write the status may have put anything there.
            Format::Text => {
                let text = format!("{time} {:5} {object}: {message} {fields}", level.to_uppercase());
                printable(text.trim_end(), 16 << 10)
            }
        }
    }
}

//! Reads and patches the Reconciler that a command names, and makes requests of its host.
//!
//! A command puts its request in an annotation and polls the status for the answer, so it needs no route to the host.
//! Two commands may overwrite each other's request; the one that loses posts its own again.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use trimtab_api::{API_VERSION, ReconcilerSpec, ReconcilerStatus, Scope};

use crate::{
    connect::Connection,
    names::check_names,
    objects::{api_for, has_code, plainly},
};

pub const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct ReconcilerRef {
    /// The Reconciler's name
    name: String,

    /// Its namespace [default: the kubeconfig's]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    /// It is a ClusterReconciler
    #[arg(long, conflicts_with = "namespace")]
    cluster: bool,

    #[command(flatten)]
    connection: Connection,
}

impl ReconcilerRef {
    pub async fn find(&self) -> Result<Handle> {
        let (client, namespace) = self.connection.client_in(self.namespace.as_deref()).await?;
        check_names(Some(&self.name), &namespace)?;
        Ok(Handle::new(client, (!self.cluster).then_some(&namespace), &self.name))
    }
}

#[derive(Clone)]
pub struct Handle {
    pub client: Client,
    pub name: String,
    api: Api<DynamicObject>,
}

/// A Reconciler as it was read.
pub struct Reconciler {
    pub object: DynamicObject,
    pub spec: ReconcilerSpec,
    pub status: ReconcilerStatus,
}

impl Reconciler {
    pub fn of(object: DynamicObject) -> Result<Self> {
        let spec = serde_json::from_value::<ReconcilerSpec>(object.data["spec"].clone());
        let spec = spec.map(|spec| spec.with_names(object.metadata.name.as_deref().unwrap_or_default()));
        let spec = spec.context("cannot read the Reconciler's spec; use the trimtab of the host's version")?;
        Ok(Self { spec, status: serde_json::from_value(object.data["status"].clone()).unwrap_or_default(), object })
    }

    /// The namespace of a reference in the spec: the Reconciler's own, or `named` for a ClusterReconciler.
    pub fn namespace_for<'a>(&'a self, named: &'a Option<String>) -> &'a str {
        self.object.metadata.namespace.as_deref().or(named.as_deref()).unwrap_or_default()
    }
}

/// The Reconcilers of `namespace`, or the ClusterReconcilers if there is none.
pub fn collection(client: &Client, namespace: Option<&str>) -> Api<DynamicObject> {
    api_for(client, API_VERSION, Scope::of(namespace).kind(), namespace.unwrap_or_default())
}

impl Handle {
    pub fn new(client: Client, namespace: Option<&str>, name: &str) -> Self {
        Self { api: collection(&client, namespace), client, name: name.into() }
    }

    pub async fn get(&self) -> Result<Reconciler> {
        Reconciler::of(self.api.get(&self.name).await.map_err(|error| self.explain(error))?)
    }

    /// Returns once `holds` does of a status that is about the present spec. Fails once someone must act, or after `timeout`.
    pub async fn await_status(&self, timeout: Duration, holds: impl Fn(&ReconcilerStatus) -> bool) -> Result<()> {
        let deadline = Instant::now() + timeout;
        loop {
            let Reconciler { object, status, .. } = self.get().await?;
            let is_current = Some(status.observed_generation) == object.metadata.generation;
            if is_current && holds(&status) {
                return Ok(());
            }
            let condition = |name: &str| status.conditions.iter().find(|it| is_current && it.type_ == name);
            if condition("Stalled").is_some() || Instant::now() >= deadline {
                let why = condition("Ready").map(|it| format!("{}: {}", it.reason, it.message));
                bail!("{}", why.unwrap_or("no host has acted on it; check that one is running".into()));
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    pub async fn await_ready(&self, timeout: Duration) -> Result<()> {
        self.await_status(timeout, |status| {
            status.conditions.iter().any(|it| it.type_ == "Ready" && it.status == "True")
        })
        .await
    }

    pub async fn patch(&self, patch: &Value) -> Result<()> {
        self.send_patch(&Patch::Merge(patch), false).await
    }

    async fn send_patch(&self, patch: &Patch<&Value>, dry_run: bool) -> Result<()> {
        let params = PatchParams { dry_run, field_manager: Some("trimtab-command".into()), ..PatchParams::default() };
        self.api.patch(&self.name, &params, patch).await.map(drop).map_err(|error| self.explain(error))
    }

    /// Fails if the spec is no longer that of `seen`.
    pub async fn replace_spec(&self, seen: &Reconciler, spec: &Value, dry_run: bool) -> Result<()> {
        let patch = json!([
            {"op": "test", "path": "/metadata/generation", "value": seen.object.metadata.generation},
            {"op": "replace", "path": "/spec", "value": spec},
        ]);
        let replaced = self.send_patch(&Patch::Json(serde_json::from_value(patch)?), dry_run).await;
        replaced.context("cannot write the spec; if someone else has just changed it, run this again")
    }

    /// Does `work`, and then takes `annotation` off, so that the host takes its answer out of the status.
    /// `None` if a signal came first.
    pub async fn asking<T>(&self, annotation: &str, work: impl Future<Output = Result<T>>) -> Result<Option<T>> {
        let done = tokio::select! {
            biased;
            interrupted = interrupted() => interrupted.map(|()| None),
            done = work => done.map(Some),
        };
        let withdrawn = self.withdraw(annotation).await;
        done.and_then(|done| withdrawn.map(|()| done))
    }

    pub async fn withdraw(&self, annotation: &str) -> Result<()> {
        let withdrawn = tokio::time::timeout(Duration::from_secs(30), self.post(annotation, None)).await;
        withdrawn.context("the API server does not answer")?
    }

    /// Posts `question`, and waits until `pick` finds its answer.
    pub async fn ask<T>(
        &self,
        (annotation, question): (&str, &str),
        timeout: Duration,
        pick: impl Fn(ReconcilerStatus) -> Option<T>,
    ) -> Result<T> {
        let deadline = Instant::now() + timeout;
        self.post(annotation, Some(question)).await?;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let Reconciler { object, status, .. } = self.get().await?;
            if let Some(answer) = pick(status) {
                return Ok(answer);
            }
            let has_time = Instant::now() < deadline;
            ensure!(has_time, "no host has answered; check that one is running, with `trimtab status`");
            if object.annotations().get(annotation).is_none_or(|asked| asked != question) {
                // Someone else is asking too, and gets a moment to finish.
                tokio::time::sleep(POLL_INTERVAL * fastrand::u32(2..10)).await;
                self.post(annotation, Some(question)).await?;
            }
        }
    }

    async fn post(&self, annotation: &str, question: Option<&str>) -> Result<()> {
        self.patch(&json!({"metadata": {"annotations": {annotation: question}}})).await
    }

    fn explain(&self, error: kube::Error) -> anyhow::Error {
        if has_code(&error, 404) {
            anyhow!("there is no Reconciler {} here; check -n, or pass --cluster", self.name)
        } else if has_code(&error, 403) {
            anyhow!("{}; this command takes that right", plainly(error))
        } else {
            plainly(error)
        }
    }
}

/// Returns on SIGINT or SIGTERM.
pub async fn interrupted() -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}

//! Tries a candidate's webhooks on the objects that exist, for a rollout and for `trimtab diff`. It writes nothing.

use std::sync::Arc;

use async_trait::async_trait;
use trimtab_core::{
    Cluster, Description, Failure, Guest, Invocation, Key, Kind, Limits, Outcome, Ran, Reason, RunError, Spent,
    Verdict, WasiInputs, Webhook, limits::Bytes, recording::Recording,
};
use trimtab_kube::{Object, PAGE, Query};

use super::{
    call::{Log, WebhookCall, converted},
    crd::Crd,
};
use crate::{
    context::{ReconcilerContext, Watches},
    revision::Revision,
};

pub(crate) struct Trial<'a> {
    pub context: &'a ReconcilerContext,
    pub revision: &'a Arc<Revision>,
    /// The one that it would replace.
    pub active: Option<&'a Arc<Revision>>,
    pub limits: Limits,
    /// How much of each call to record.
    pub record_limit: Bytes,
    /// A search ends at this many findings.
    pub enough: usize,
}

/// What speaks against the candidate, on one object.
pub(crate) struct Finding {
    pub key: Key,
    pub failure: Failure,
    /// If it was asked for, and fits.
    pub recording: Option<Recording>,
}

impl Trial<'_> {
    /// Fails if the candidate would leave objects with no conversion, or converts to a version that the CRD lacks.
    /// `has_history` says that a revision may be active which is not loaded.
    pub async fn check_conversion(&self, has_history: bool) -> Result<(), Failure> {
        let (revision, id) = (self.revision, &self.context.id);
        let may_have = has_history && id.namespace().is_none() && !revision.kind.is_built_in();
        if !revision.converts() && !self.active.map_or(may_have, |it| it.converts()) {
            return Ok(());
        }
        let crd = match Crd::read(&self.context.cache.client, &revision.kind).await {
            Err(error) if error.is_forbidden() && !revision.converts() && self.active.is_none() => None,
            read => read?,
        };
        let Some(crd) = crd else { return Ok(()) };
        if !revision.converts() {
            return crd.check_can_do_without(id, "the new revision has no convert");
        }
        for version in crd.versions_in_use() {
            revision.check_converts(&format!("{}/{version}", revision.kind.group()))?;
        }
        let message = format!("the cluster's CRD lacks {}; update it with `trimtab install`", revision.kind);
        crd.serves(&revision.kind).map(drop).ok_or_else(|| Failure::transient(Reason::CrdNotSatisfied, message))
    }

    /// The candidate as shadow runs are to try it. One that converts may be for a version that cannot be read until it
    /// is active. It is then shown objects of another, which it converts itself.
    pub async fn stand_in(&self) -> Result<Arc<Revision>, Failure> {
        let revision = self.revision;
        let kind = match self.active {
            _ if !revision.converts() => return Ok(revision.clone()),
            Some(active) => active.kind.clone(),
            None => match Crd::read(&self.context.cache.client, &revision.kind).await? {
                Some(crd) => crd.readable(&revision.kind),
                None => revision.kind.clone(),
            },
        };
        if kind == revision.kind {
            return Ok(revision.clone());
        }
        Ok(revision.with_guest(Arc::new(Converting(revision.clone())), kind).into())
    }

    /// The objects of `kind`, selected or not, that lose a field on a round trip through another version.
    pub async fn losses(&self, kind: &Kind) -> Result<Vec<Finding>, Failure> {
        let (client, mut findings, mut next) = (&self.context.cache.client, Vec::new(), Some(String::new()));
        let crd = if self.revision.converts() { Crd::read(client, kind).await? } else { None };
        let Some(mut crd) = crd.map(|it| it.content) else { return Ok(findings) };
        // A preview comes before the module's own CRD is installed.
        if self.context.account.is_none() {
            let description = self.revision.guest.describe(&self.revision.config, &self.limits).await?;
            let mut declared = description.crd_objects().unwrap_or_default().into_iter();
            crd = declared.find(|it| it["metadata"]["name"] == crd["metadata"]["name"]).unwrap_or(crd);
        }
        let (resource, converter) = (client.resolve(kind).await?, self.revision.converter(self.limits));
        while let Some(token) = next.filter(|_| findings.len() < self.enough) {
            let request = Query::all_in("").request(&resource)?.with("limit", PAGE).with("continue", token);
            let page = client.page(&resource, &request).await?;
            for object in &page.items {
                if let Err(failure) = converter.check_round_trips(&object.read()?, &crd).await {
                    findings.push(Finding { key: object.key.clone(), failure: certain(failure)?, recording: None });
                }
            }
            next = page.next.clone();
        }
        findings.truncate(self.enough);
        Ok(findings)
    }

    /// The selected objects for which the candidate would refuse an update that changes nothing, and the active revision
    /// would not.
    pub async fn refusals(&self, watches: &Watches) -> Result<Vec<Finding>, Failure> {
        let mut findings = Vec::new();
        if !ADMISSION.iter().any(|it| self.revision.webhooks.contains(it)) {
            return Ok(findings);
        }
        for object in watches.parents.all().await? {
            if findings.len() == self.enough {
                break;
            }
            if !object.deleting
                && watches.selects(&object).await?
                && let Some(finding) = self.refusal(self.revision, &object).await?
            {
                let active = self.active.filter(|it| it.kind == watches.resource.kind || it.converts());
                let baseline = if let Some(active) = active { self.refusal(active, &object).await? } else { None };
                findings.extend(baseline.is_none().then_some(finding));
            }
        }
        Ok(findings)
    }

    async fn refusal(&self, revision: &Revision, object: &Object) -> Result<Option<Finding>, Failure> {
        let finding = |failure: Failure, recording| {
            let message = format!("{}: {}", failure.reason(), failure.message());
            certain(failure)?;
            Ok(Some(Finding {
                key: object.key.clone(),
                failure: Failure::terminal(Reason::WouldRefuse, message),
                recording,
            }))
        };
        let old = match converted(revision, &object.json, self.limits).await {
            Ok(old) => old,
            Err(failure) => return finding(failure, None),
        };
        let mut new = old.clone();
        for webhook in ADMISSION {
            if !revision.webhooks.contains(&webhook) {
                continue;
            }
            let mut call = WebhookCall { context: self.context, revision, key: &object.key, log: Log::Dropped };
            let (result, capture) =
                call.run(webhook, (new.clone(), Some(old.clone())), self.limits, self.record_limit).await;
            let recording = capture.map(|it| it.recording);
            match result {
                Ok(Outcome { verdict: Verdict::Failed(failure), .. }) => return finding(failure, recording),
                Ok(outcome) => new = outcome.object.map_or(new, |mutated| mutated.to_string().into()),
                Err(error) => {
                    return finding(
                        Failure::new(error.reason().as_str(), &error.to_string(), error.blames_guest()),
                        recording,
                    );
                }
            }
        }
        Ok(None)
    }
}

const ADMISSION: [Webhook; 2] = [Webhook::Mutate, Webhook::Validate];

/// One that may be the host's doing is no finding, and the trial is repeated.
fn certain(failure: Failure) -> Result<Failure, Failure> {
    if failure.is_terminal() { Ok(failure) } else { Err(failure) }
}

/// A revision's guest that takes objects of any version. It returns no status, which would be of the wrong one.
struct Converting(Arc<Revision>);

#[async_trait]
impl Guest for Converting {
    async fn describe(&self, config: &str, limits: &Limits) -> Result<Description, RunError> {
        self.0.guest.describe(config, limits).await
    }

    async fn run(
        &self,
        invocation: Invocation,
        replaying: Option<WasiInputs>,
        cluster: &mut dyn Cluster,
    ) -> Ran<Outcome> {
        match converted(&self.0, &invocation.object, invocation.limits).await {
            Ok(object) => {
                let ran = self.0.guest.run(Invocation { object, ..invocation }, replaying, cluster).await;
                Ran { result: ran.result.map(|outcome| Outcome { status: None, ..outcome }), ..ran }
            }
            Err(failure) => Ran {
                result: Ok(Outcome { verdict: Verdict::Failed(failure), ..Outcome::default() }),
                spent: Spent::default(),
                wasi_inputs: WasiInputs::default(),
                backtrace: Vec::new(),
            },
        }
    }
}

//! Calls a guest's webhooks on a case, in the order in which an API server would, and checks its round trips.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use trimtab_core::{
    ControllerDescription, Failure, Guest, Hook, Invocation, Json, Kind, Limits, Outcome, Verdict, WasiInputs, Webhook,
    budget::{Budgeted, Budgets},
    schema,
    sent::target_of,
    webhook::Converter,
};

use super::{
    case::{Case, CaseOutcome, Results},
    cluster::CaseCluster,
};
use crate::objects::text;

/// What a case's guest is called with.
pub struct Caller<'a> {
    pub guest: &'a dyn Guest,
    pub controller: &'a ControllerDescription,
    pub config: Json,
    pub limits: Limits,
    pub budgets: Budgets,
    pub wasi_inputs: WasiInputs,
}

impl Caller<'_> {
    fn converter(&self) -> Converter<'_> {
        Converter { guest: self.guest, controller: &self.controller.name, config: &self.config, limits: self.limits }
    }

    /// Notes a fault if `object` loses a field on its way through another version and back.
    pub async fn check_round_trips(&self, object: &Value, cluster: &mut CaseCluster) {
        let Some(crd) = cluster.store.kinds.crd(&self.controller.kind).filter(|_| self.controller.converts()) else {
            return;
        };
        let lost = self.converter().check_round_trips(object, crd).await.err();
        cluster.faults.extend(lost.map(|it| it.message().to_owned()));
    }

    pub async fn play(&self, webhook: Webhook, case: &Case, cluster: &mut CaseCluster) -> Result<Results> {
        ensure!(self.controller.webhooks.contains(&webhook), "the controller has no {webhook}; correct `webhook`");
        let takes_old = matches!(webhook, Webhook::Mutate | Webhook::Validate);
        ensure!(case.old.is_none() || takes_old, "`old` is for mutate and validate");
        ensure!(
            case.to.is_some() == (webhook == Webhook::Convert),
            "convert takes `to`, an apiVersion, and nothing else does"
        );
        let mut results = Results { warnings: Some(Vec::new()), ..Results::default() };
        let mut object = as_sent(&case.object, cluster);
        let old = case.old.as_ref().map(|old| admitted("old", as_sent(old, cluster), cluster)).transpose()?;
        let mut refusal = None;
        if takes_old && self.controller.webhooks.contains(&Webhook::Mutate) {
            refusal = self.call(Webhook::Mutate, &mut object, old.as_ref(), cluster, &mut results).await;
            if refusal.is_none() {
                let faults = cluster.store.kinds.admit(&self.controller.kind, &mut object);
                cluster.faults.extend(faults.iter().map(|fault| format!("after mutate, the object has {fault}")));
            }
        } else {
            object = admitted("object", object, cluster)?;
        }
        if refusal.is_none() && matches!(webhook, Webhook::Validate | Webhook::ValidateDelete) {
            refusal = self.call(webhook, &mut object, old.as_ref(), cluster, &mut results).await;
        }
        if refusal.is_none() {
            self.check_round_trips(&object, cluster).await;
        }
        if let Some(api_version) = &case.to {
            refusal = self.convert(&mut object, api_version, cluster).await?;
        }
        results.outcome = Some(if refusal.is_some() { CaseOutcome::Refused } else { CaseOutcome::Allowed });
        results.object = (refusal.is_none() && matches!(webhook, Webhook::Mutate | Webhook::Convert)).then_some(object);
        let (reason, message) = refusal.map(|it| (it.reason().to_owned(), it.message().to_owned())).unwrap_or_default();
        Ok(Results { reason: Some(reason), message: Some(message), ..results })
    }

    /// Returns its refusal. A crash is a fault too.
    async fn call(
        &self,
        webhook: Webhook,
        object: &mut Value,
        old: Option<&Value>,
        cluster: &mut CaseCluster,
        results: &mut Results,
    ) -> Option<Failure> {
        let invocation = Invocation::new(
            Hook::Webhook(webhook),
            &self.controller.name,
            &self.config,
            object.to_string().into(),
            self.limits,
        );
        let invocation = Invocation { old: old.map(|it| it.to_string().into()), ..invocation };
        let ran =
            self.guest.run(invocation, Some(self.wasi_inputs.clone()), &mut Budgeted::new(cluster, self.budgets)).await;
        let Outcome { verdict, object: mutated, warnings, .. } = match ran.result {
            Ok(outcome) => outcome,
            Err(error) => {
                cluster.faults.insert(format!("{webhook} crashed: {error}"));
                return Some(error.into());
            }
        };
        results.warnings.get_or_insert_default().extend(warnings);
        mutated.into_iter().for_each(|mutated| *object = mutated);
        if let Verdict::Failed(refusal) = verdict { Some(refusal) } else { None }
    }

    async fn convert(
        &self,
        object: &mut Value,
        api_version: &str,
        cluster: &mut CaseCluster,
    ) -> Result<Option<Failure>> {
        let kind = Kind::new(api_version, &self.controller.kind.kind);
        let is_known = kind.is_like(&self.controller.kind)
            && cluster.store.kinds.crd(&kind).is_none_or(|_| cluster.store.kinds.version(&kind).is_some());
        ensure!(is_known, "its CRD has no version {api_version}; correct `to`");
        let refusal = self.converter().convert(std::slice::from_mut(object), api_version, cluster).await.err();
        if refusal.is_none() {
            let faults = cluster.store.kinds.admit(&kind, object);
            cluster.faults.extend(faults.iter().map(|fault| format!("after convert, the object has {fault}")));
        }
        Ok(refusal)
    }
}

/// With its namespace and its schema's defaults, as it comes to `mutate`. What the schema lacks stays, to be reported.
fn as_sent(object: &Value, cluster: &CaseCluster) -> Value {
    let (kind, mut sent) = (Kind::new(text(object, "/apiVersion"), text(object, "/kind")), object.clone());
    if let Some(version) = cluster.store.kinds.version(&kind) {
        let dropped = schema::apply(schema::of(version), &mut sent);
        sent = if dropped.is_empty() { sent } else { object.clone() };
    }
    if cluster.store.kinds.is_namespaced(&kind) && sent["metadata"]["namespace"].is_null() {
        json_patch::merge(&mut sent, &json!({"metadata": {"namespace": cluster.store.namespace}}));
    }
    sent
}

fn admitted(field: &str, mut object: Value, cluster: &CaseCluster) -> Result<Value> {
    let target = target_of(&object)
        .ok()
        .with_context(|| format!("`{field}` needs an apiVersion, a kind and a metadata.name"))?;
    match &cluster.store.kinds.admit(&target.kind, &mut object)[..] {
        [] => Ok(object),
        [fault, ..] => bail!("`{field}` has {fault}; correct it"),
    }
}

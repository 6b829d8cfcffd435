//! Runs a guest on a case, again and again on its own output, until nothing changes. A guest that crashes, or still
//! changes something in run `MAX_RUNS`, fails the case. Its wall clock and random seeds depend only on the case and the
//! number of the run.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use trimtab_api::LimitsSpec;
use trimtab_controller::{
    Settings, declared_rights,
    rules::{AfterHook, after_hook},
    without_nulls,
};
use trimtab_core::{
    ControllerDescription, FinalizeCause, Hook, Invocation, Kind, Limits, Outcome, WasiInputs, budget::Budgeted,
    sent::target_of, yaml,
};

use super::{
    case::{Case, CaseOutcome, Results},
    cluster::CaseCluster,
    http::MockHttp,
    kinds::Kinds,
    store::{Id, Store},
    webhooks::Caller,
};
use crate::{
    module::{CRD_KIND, Loaded, crds_of, egress_of},
    objects::text,
};

const MAX_RUNS: u8 = 20;
const DEFAULT_NOW: &str = "2030-01-01T00:00:00Z";
/// So that a time that the guest writes differs from run to run, even in minutes.
const BETWEEN_RUNS: Duration = Duration::from_secs(61);

pub struct Played {
    pub results: Results,
    pub faults: Vec<String>,
    /// The guest's log of the last run.
    pub log: Vec<String>,
}

/// Fails if the case cannot be run. What the guest does wrong is returned in `faults`.
pub async fn play(case: &Case, loaded: &Loaded, settings: &Settings) -> Result<Played> {
    let description = loaded.describe(Some(&case.config)).await?;
    let controller =
        description.controller(case.controller.as_deref()).map_err(|why| anyhow!("{why}; set `controller`"))?;
    // No rights can be checked for such a script, since it has whatever its ServiceAccount has.
    let unlimited = || -> Result<_> {
        let rules = serde_json::from_value(json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]))?;
        let kind = Kind::new(text(&case.object, "/apiVersion"), text(&case.object, "/kind"));
        Ok(ControllerDescription { kind, rules, ..controller.clone() })
    };
    let controller = &if controller.is_kindless() { unlimited()? } else { controller.clone() };
    let now = humantime::parse_rfc3339(case.now.as_deref().unwrap_or(DEFAULT_NOW))
        .with_context(|| format!("write `now` as {DEFAULT_NOW}"))?;
    let mut cluster = set_up(case, controller, crds_of(&description)?, now)?;
    let parent = cluster.parent.1.clone();
    let asked: LimitsSpec = serde_json::from_value(controller.limits.clone().unwrap_or(json!({})))?;
    let (limits, _) = asked.resolve(Limits::default(), &settings.ceilings);
    let (config, budgets) = (json!(case.config).to_string().into(), settings.budgets);
    let caller =
        Caller { guest: &*loaded.guest, controller, config, limits, budgets, wasi_inputs: wasi_inputs(now, 1) };
    if let Some(webhook) = case.webhook {
        ensure!(case.finalize.is_none(), "a case has `webhook` or `finalize`, and not both");
        let results = caller.play(webhook, case, &mut cluster).await?;
        return Ok(Played { results, faults: cluster.faults.into_iter().collect(), log: cluster.log });
    }
    ensure!(case.old.is_none() && case.to.is_none(), "`old` and `to` are for a case with `webhook`");
    let hook = case.finalize.map_or(Hook::Reconcile, Hook::Finalize);
    let initial = cluster.store.contents();
    let mut results = Results { status: Some(Default::default()), ..Results::default() };

    for number in 1..=MAX_RUNS {
        let (before, Some(object)) = (cluster.store.contents(), cluster.store.objects.get(&parent)) else { break };
        let invocation = Invocation::new(hook, &controller.name, &caller.config, object.to_string().into(), limits);
        cluster.log.clear();
        let wasi_inputs = wasi_inputs(now + BETWEEN_RUNS * u32::from(number - 1), number);
        let ran =
            loaded.guest.run(invocation, Some(wasi_inputs), &mut Budgeted::new(&mut cluster, settings.budgets)).await;
        let outcome = match ran.result {
            Ok(outcome) => outcome,
            Err(error) => {
                let frames: String = ran.backtrace.iter().take(12).map(|frame| format!("\n    at {frame}")).collect();
                cluster.faults.insert(format!("run {number} crashed: {error}{frames}"));
                break;
            }
        };
        conclude(&mut cluster, hook, case, outcome, &mut results);
        let is_finalized = case.finalize.is_some() && results.outcome == Some(CaseOutcome::Converged);
        let Some(change) = first_change(&before, &cluster.store.contents()).filter(|_| !is_finalized) else { break };
        if number == MAX_RUNS {
            cluster.faults.insert(format!("it does not settle: in run {number}, {change}"));
        }
    }

    let settled = cluster.store.contents();
    if let Some(object) = settled.get(&parent) {
        caller.check_round_trips(object, &mut cluster).await;
    }
    let is_written = |(id, object): &(&Id, &Value)| match initial.get(id) {
        _ if cluster.children.current.contains_key(id) => false,
        Some(first) if **id == parent => first["spec"] != object["spec"] || first["metadata"] != object["metadata"],
        first => first != Some(object),
    };
    results.written = Some(settled.iter().filter(is_written).map(|(_, object)| object.clone()).collect());
    results.deleted = Some(initial.keys().filter(|id| !settled.contains_key(id)).map(Id::to_string).collect());
    (results.events, results.requests) = (Some(cluster.events), Some(cluster.http.requests));
    results.children = Some(cluster.children.current.into_values().collect());
    Ok(Played { results: results.normalized(), faults: cluster.faults.into_iter().collect(), log: cluster.log })
}

fn set_up(case: &Case, controller: &ControllerDescription, crds: Vec<Value>, now: SystemTime) -> Result<CaseCluster> {
    let (given, now) = (yaml::flatten(case.given.clone()), humantime::format_rfc3339_seconds(now).to_string());
    let crds = crds.into_iter().chain(given.iter().filter(|it| it["kind"] == CRD_KIND).cloned()).collect();
    let namespace = Some(text(&case.object, "/metadata/namespace")).filter(|it| !it.is_empty()).unwrap_or("default");
    let mut store = Store::new(Kinds { crds }, namespace, now.clone());
    let unnamed = |field: &str| format!("under `{field}`, an object needs an apiVersion, a kind and a metadata.name");
    let own = target_of(&case.object).ok().with_context(|| unnamed("object"))?;
    let (kind, parent) = (own.kind.clone(), store.id(&own));
    let mut add = |field: &str, object: Value| {
        let target = target_of(&object).ok().filter(|target| !target.name.is_empty());
        let id = store.id(&target.with_context(|| unnamed(field))?);
        ensure!(!store.objects.contains_key(&id), "{id} is there twice");
        match &store.put(&id, object)[..] {
            [] => Ok(id),
            [fault, ..] => bail!("under `{field}`, {id} has {fault}; correct it"),
        }
    };
    let mut object = case.object.clone();
    if case.finalize == Some(FinalizeCause::Deleted) {
        json_patch::merge(&mut object, &json!({"metadata": {"deletionTimestamp": now}}));
    }
    // What a webhook is asked about is not stored yet.
    if case.webhook.is_none() {
        add("object", object)?;
    }
    let fits = if case.to.is_some() { kind.is_like(&controller.kind) } else { kind == controller.kind };
    ensure!(fits, "`object` is of {kind}, and the controller reconciles {}", controller.kind);
    let can_run = case.finalize.is_none() || controller.finalizes;
    ensure!(can_run, "the case has `finalize`, and the controller does not finalize");
    let children = yaml::flatten(case.children.clone()).into_iter().map(|it| Ok((add("children", it.clone())?, it)));
    let children = children.collect::<Result<BTreeMap<_, _>>>()?;
    given.into_iter().try_for_each(|object| add("given", object).map(drop))?;
    let http = MockHttp { replies: case.http.clone(), grants: egress_of(controller)?, requests: Vec::new() };
    let rights = declared_rights(&controller.rules).map_err(|failure| anyhow!("{}", failure.message()))?;
    let mut cluster = CaseCluster::new(store, http, rights, (kind, parent));
    children.into_iter().for_each(|(id, child)| cluster.add_given_child(&id, child));
    Ok(cluster)
}

/// Deterministic, so that a case can expect the times and random values that its guest uses.
fn wasi_inputs(now: SystemTime, number: u8) -> WasiInputs {
    let reading = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos().try_into().unwrap_or(u64::MAX);
    let wall_clock = vec![reading; WasiInputs::MAX_READINGS];
    WasiInputs { seed: [number; 32], hash_seed: [number; 16], wall_clock, monotonic_clock: Vec::new() }
}

/// Does what the host does once a guest has returned.
fn conclude(cluster: &mut CaseCluster, hook: Hook, case: &Case, outcome: Outcome, results: &mut Results) {
    let (next, requeue_after) = after_hook(hook, Some(&outcome), cluster.children.failures.take_first());
    let (kind, parent) = cluster.parent.clone();
    let object = cluster.store.objects.get(&parent).cloned();
    if let Some((status, mut object)) = outcome.status.map(without_nulls).zip(object) {
        let subresource = cluster.store.kinds.has_status_subresource(&kind).then_some("status");
        cluster.need(&kind, subresource, &parent.key.name, &["patch"]);
        object["status"] = case.object["status"].clone();
        json_patch::merge(&mut object["status"], &status);
        cluster.put(&parent, object);
        results.status = status.as_object().cloned();
    }
    let (ending, failure) = match next {
        AfterHook::Fail(failure) if failure.is_terminal() => (CaseOutcome::Terminal, Some(failure)),
        AfterHook::Fail(failure) => (CaseOutcome::Failed, Some(failure)),
        AfterHook::Wait => (CaseOutcome::Progressing, None),
        AfterHook::Prune(scope) => {
            cluster.prune(scope);
            (CaseOutcome::Converged, None)
        }
    };
    (cluster.children.wanted, cluster.children.ensured) = Default::default();
    let (reason, message) = failure.map(|it| (it.reason().to_owned(), it.message().to_owned())).unwrap_or_default();
    (results.outcome, results.reason, results.message) = (Some(ending), Some(reason), Some(message));
    results.requeue_after =
        Some(requeue_after.map(|wait| humantime::format_duration(wait).to_string()).unwrap_or_default());
}

fn first_change(before: &BTreeMap<Id, Value>, after: &BTreeMap<Id, Value>) -> Option<String> {
    before.keys().chain(after.keys()).find_map(|id| match (before.get(id), after.get(id)) {
        (Some(old), Some(new)) => differing_field(old, new, "").map(|change| format!("{id} still changes at {change}")),
        (None, _) => Some(format!("it makes {id}")),
        (_, None) => Some(format!("it deletes {id}")),
    })
}

fn differing_field(old: &Value, new: &Value, path: &str) -> Option<String> {
    match (old, new) {
        _ if old == new => None,
        (Value::Object(ours), Value::Object(theirs)) => {
            let within = |name: &String| differing_field(&old[name], &new[name], &format!("{path}.{name}"));
            ours.keys().chain(theirs.keys()).find_map(within)
        }
        (Value::Array(ours), Value::Array(theirs)) => (0..ours.len().max(theirs.len()))
            .find_map(|at| differing_field(&old[at], &new[at], &format!("{path}[{at}]"))),
        _ => Some(format!("{path}, from {old} to {new}")),
    }
}

//! One controller for each pattern of `docs/patterns.md`, which quotes this file.

use std::time::Duration;

use trimtab_sdk::{jobs::Job, names, prelude::*, value::name};

const BUDGET: Kind = Kind::new("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");

trimtab_sdk::export!(module);

fn module(_: NoConfig) -> Module {
    Module::new("patterns", env!("CARGO_PKG_VERSION"))
        .controller(Controller::new("budget", Kind::DEPLOYMENT, budget).owns(BUDGET))
        .controller(Controller::new("label", Kind::POD, label).may(Kind::POD, &["patch"]))
        .controller(Controller::new("copy", Kind::SECRET, copy).owns(Kind::SECRET).reads(Kind::NAMESPACE))
        .controller(Controller::new("password", Kind::SERVICE_ACCOUNT, password).owns(Kind::SECRET))
        .controller(Controller::new("migrate", Kind::CONFIG_MAP, migrate).runs_jobs())
        .controller(Controller::new("dns", Kind::SERVICE, register).finalize(unregister).egress("dns.example.org:443"))
}

fn budget(cx: &Context, deployment: Value) -> Result<Outcome> {
    if deployment["spec"]["replicas"].as_u64() > Some(1) {
        cx.ensure(json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name(&deployment)},
            "spec": {"maxUnavailable": 1, "selector": deployment["spec"]["selector"]},
        }))?;
    }
    Ok(Outcome::converged())
}

fn label(cx: &Context, pod: Value) -> Result<Outcome> {
    let account = &pod["spec"]["serviceAccountName"];
    if pod["metadata"]["labels"]["account"] != *account {
        // With the UID, a pod that has just gone is not made anew.
        let metadata = json!({"name": name(&pod), "uid": pod["metadata"]["uid"], "labels": {"account": account}});
        cx.api(Kind::POD).apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}))?;
    }
    Ok(Outcome::converged())
}

fn copy(cx: &Context, secret: Value) -> Result<Outcome> {
    let namespaces: Vec<Value> = cx.api(Kind::NAMESPACE).label_selector("example.org/wants-copies").list()?;
    for namespace in namespaces.iter().map(name).filter(|it| secret["metadata"]["namespace"] != *it) {
        let copied = cx.ensure(json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name(&secret), "namespace": namespace},
            "type": secret["type"], "data": secret["data"],
        }));
        // The host reports a copy that is refused. The others need not wait for it, nor does pruning.
        if copied.is_err() {
            cx.api(Kind::SECRET).namespace(namespace).keep(name(&secret))?;
        }
    }
    Ok(Outcome::converged())
}

fn password(cx: &Context, account: Value) -> Result<Outcome> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| Error::transient("NoRandomness", error))?;
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": names::child(name(&account), "password")},
        "stringData": {"password": hex::encode(bytes)},
    });
    cx.ensure_with(secret, Ensure::default().update(Update::Never).retain())?;
    Ok(Outcome::converged())
}

fn migrate(cx: &Context, script: Value) -> Result<Outcome> {
    let container = json!({"name": "psql", "image": "postgres:17", "args": ["psql", "-c", script["data"]["sql"]]});
    let job = Job::new(name(&script), json!({"restartPolicy": "Never", "containers": [container]}));
    let run = job.sync(cx)?;
    Ok(run.outcome())
}

fn record_url(service: &Value) -> String {
    format!("https://dns.example.org/records/{}", service["metadata"]["uid"].as_str().unwrap_or_default())
}

fn register(cx: &Context, service: Value) -> Result<Outcome> {
    let record = json!({"name": name(&service), "address": service["spec"]["clusterIP"]});
    match cx.http("PUT", &record_url(&service)).body(record.to_string()).send()?.status {
        200..300 => Ok(Outcome::converged().requeue_after(Duration::from_secs(300))),
        status => Err(Error::transient("NotRegistered", format_args!("the DNS service answered {status}"))),
    }
}

fn unregister(cx: &Context, service: Value, _: Cause) -> Result<Outcome> {
    match cx.http("DELETE", &record_url(&service)).send()?.status {
        200..300 | 404 => Ok(Outcome::converged()),
        status => Err(Error::transient("StillRegistered", format_args!("the DNS service answered {status}"))),
    }
}

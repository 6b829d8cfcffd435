//! What `--listen` serves, and the dashboard and alerts that read it.

use std::{collections::BTreeSet, process::Command};

use crate::support::*;

#[test]
fn metrics_count_what_a_reconciler_does_and_go_with_it() {
    let world = World::new(&[LISTEN]);
    world.run_puppet(json!({}));
    let series = || world.metrics().lines().filter(|line| line.contains(&world.namespace)).count();
    let at_first = series();
    world.play("good", &[ensure(config_map("child", "made")), json!({"op": "allocate", "amount": 20})]);
    world.rerun("good");
    world.set_puppet("bad", json!({"verdict": "terminal"}));
    world.set_reconciler("main", json!({"config": {"tag": "new"}}));
    world.await_ready();
    eventually(|| world.field("Puppet", "good", "/status/tag"), "new");

    let controller = format!("controller=\"{}/main\"", world.namespace);
    let value = |name: &str, label: &str| sample(&world.metrics(), name, &[&controller, label]).unwrap();
    eventually(|| value("trimtab_failing_objects", ""), 1.0);
    let written = || world.requests().iter().filter(|it| it.is_write() && !it.impersonated.is_empty()).count();
    eventually(|| value("trimtab_writes_total", "sent") - written() as f64, 0.0);
    let runs = || (world.runs("good") as f64, world.runs("bad") as f64);
    eventually(|| (value("trimtab_runs_total", "converged"), value("trimtab_runs_total", "terminal")) == runs(), true);
    let total = value("trimtab_runs_total", "");
    for name in [
        "controller_runtime_reconcile_total",
        "controller_runtime_reconcile_time_seconds_count",
        "workqueue_queue_duration_seconds_count",
        "trimtab_guest_cpu_seconds_count",
    ] {
        assert_eq!(value(name, ""), total, "{name}");
    }
    assert_eq!(value("controller_runtime_reconcile_errors_total", ""), runs().1);
    assert!(value("trimtab_writes_total", "skipped") >= 4.0 && value("trimtab_guest_cpu_seconds_sum", "") > 0.0);
    assert_eq!(value("trimtab_guest_memory_bytes_bucket", "le=\"16777216\""), runs().1);
    let cached = value("trimtab_cache_bytes", "") as usize;
    assert!(cached > world.get("Puppet", "good").to_string().len(), "the objects count");
    assert!(cached < gzip(&guest("puppet")).len(), "the module is not cached");
    assert_eq!([value("trimtab_watches", ""), value("trimtab_swaps_total", "")], [3.0, 2.0]);
    assert_eq!(value("trimtab_revision_info", &digest(&guest("puppet"))), 1.0);
    assert_eq!(series(), at_first, "neither objects nor revisions add series");

    world.delete("Reconciler", "main");
    eventually(series, 0);
}

#[test]
fn reconcilers_over_the_budget_get_no_series() {
    let world = World::new(&[LISTEN, "--max-reconcilers=1"]);
    world.run_puppet(json!({}));
    world.set_reconciler("surplus", json!({}));
    eventually(|| world.condition_of("surplus", "Ready")["reason"].clone(), "BudgetExceeded");
    assert_eq!(["/main", "/surplus"].map(|name| world.metrics().contains(name)), [true, false]);
}

#[test]
fn the_host_raises_its_limit_on_open_files() {
    let mut world = World::new(&[]);
    drop(world.take_host());
    world.arguments.push(LISTEN.into());
    world.shell_setup = "ulimit -S -n 100; ulimit -H -n 900";
    world.start_host();
    assert_eq!(sample(&world.metrics(), "process_max_fds", &[]), Some(900.0));
}

#[test]
fn the_queue_shows_what_is_waiting() {
    let world = World::new(&[LISTEN]);
    world.run_puppet(json!({"limits": {"concurrency": 1, "timeout": "5m"}}));
    for name in ["a", "b", "c"] {
        world.set_puppet(name, json!({"steps": [{"op": "sleep", "amount": 280_000}]}));
    }
    let names =
        ["workqueue_depth", "controller_runtime_active_workers", "controller_runtime_max_concurrent_reconciles"];
    eventually(|| names.map(|name| sample(&world.metrics(), name, &[])), [Some(2.0), Some(1.0), Some(1.0)]);
}

#[test]
fn a_replica_is_ready_only_while_it_has_its_lease_and_healthy_throughout() {
    let mut world = World::without_host(ControlPlane::shared(), "Reconciler", &[LISTEN, "--lease-time=5s"]);
    let proxy = Proxy::new(&world, |_| Fault::None);
    world.kubeconfig = proxy.kubeconfig.clone();
    world.arguments.push(format!("--watch-namespace={}", world.namespace));
    world.start_host();
    eventually(|| world.fetch("/readyz").0, 200);
    proxy.set_rule(|_| Fault::Refuse(503, "ServiceUnavailable"));
    eventually(|| world.fetch("/readyz"), (503, "this replica does not hold its Lease\n".to_owned()));
    assert_eq!((world.fetch("/healthz").0, sample(&world.metrics(), "trimtab_replica_ready", &[])), (200, Some(0.0)));
    proxy.set_rule(|_| Fault::None);
    eventually(|| world.fetch("/readyz").0, 200);

    let _idle: Vec<_> = (0..300).map(|_| std::net::TcpStream::connect(world.address()).unwrap()).collect();
    assert_eq!(curl(&format!("http://{}/healthz", world.address()), &["--max-time", "15"]).0, 200);
    assert_eq!(world.fetch("/other").0, 404);
    let mut rival = trimtab();
    rival.args(["run", "--listen", &world.address(), "--kubeconfig"]).arg(&world.kubeconfig);
    assert_mentions(&failed(rival.output().unwrap()), &["cannot listen", "--listen"]);
}

fn guarded() -> World {
    let mut world = World::without_host(ControlPlane::shared(), "Reconciler", &[LISTEN]);
    let directory = format!("--tls-dir={}", world.folder.path().display());
    world.arguments.extend([directory, format!("--watch-namespace={}", world.namespace)]);
    world.start_host();
    world
}

#[test]
fn over_tls_only_an_authorized_caller_gets_metrics() {
    let world = guarded();
    let url = format!("https://{}", world.address());
    let as_bearer = |token: &str| curl(&format!("{url}/metrics"), &["--insecure", "--oauth2-bearer", token.trim()]);
    world.apply(object("ServiceAccount", "scraper", json!({})));
    let token = succeeded(world.kubectl(&["create", "token", "scraper"]));
    assert_eq!(["/healthz", "/metrics"].map(|path| curl(&format!("{url}{path}"), &["--insecure"]).0), [200, 401]);
    assert_eq!([as_bearer("made-up").0, as_bearer(&token).0], [401, 403]);
    assert_ne!(world.fetch("/metrics").0, 200, "not in the clear");

    let (name, account) = (&world.namespace, format!("--serviceaccount={}:scraper", world.namespace));
    succeeded(world.kubectl(&["create", "clusterrolebinding", name, "--clusterrole=trimtab-metrics-reader", &account]));
    eventually(|| as_bearer(&token).1.contains("trimtab_replica_ready"), true);
    world.delete("ClusterRoleBinding", name);
    eventually(|| as_bearer(&token).0, 403);
}

#[test]
fn the_certificate_version_and_ciphers_change_without_a_restart() {
    let world = guarded();
    let connects = |more: &[&str]| curl(&format!("https://{}/healthz", world.address()), more).0 == 200;
    let with_tls12 = |cipher| connects(&["--insecure", "--tls-max", "1.2", "--ciphers", cipher]);
    let ciphers = || ["ECDHE-ECDSA-AES128-GCM-SHA256", "ECDHE-ECDSA-AES256-GCM-SHA384"].map(with_tls12);
    assert_eq!(ciphers(), [true, true]);

    let certificate = world.folder.path().join("tls.crt").display().to_string();
    for _ in 0..2 {
        issue_certificate(world.folder.path(), "IP:127.0.0.1");
        eventually(|| connects(&["--cacert", &certificate]), true);
    }
    world.file("options.yaml", "cipherSuites: [TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384]");
    eventually(ciphers, [false, true]);
    world.file("options.yaml", "{minVersion: VersionTLS13, cipherSuites: [TLS_AES_128_GCM_SHA256]}");
    let with_tls13 = |cipher| connects(&["--insecure", "--tls13-ciphers", cipher]);
    let modern = || (ciphers(), ["TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384"].map(with_tls13));
    eventually(modern, ([false, false], [true, false]));

    for (file, content, complaint) in [
        ("tls.key", "garbage", "tls.key holds no PEM"),
        ("options.yaml", "minVersion: VersionTLS10", "VersionTLS12"),
        ("options.yaml", "cipherSuites: [TLS_RSA_WITH_RC4_128_SHA]", "is not offered"),
    ] {
        world.file(file, content);
        eventually(|| world.log().contains(complaint), true);
        assert!(connects(&["--cacert", &certificate]));
        assert_eq!(modern(), ([false, false], [true, false]));
    }
}

/// Whatever follows each `key` in `value`, at any depth.
fn all_under(value: &Value, key: &str) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(|item| all_under(item, key)).collect(),
        Value::Object(fields) => {
            let below = fields.values().flat_map(|field| all_under(field, key));
            fields.get(key).map(text).into_iter().chain(below).collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn the_dashboard_and_alerts_use_only_metrics_and_labels_that_are_exposed() {
    if lacks("promtool") {
        return;
    }
    let world = World::new(&[LISTEN]);
    world.run_puppet(json!({}));
    let metrics = world.metrics();
    let mut check = Command::new("promtool");
    let exposed = std::fs::File::open(world.file("metrics", &metrics)).unwrap();
    succeeded(check.args(["check", "metrics"]).stdin(exposed).output().unwrap());

    let read = |name| -> Value {
        serde_saphyr::from_str(&std::fs::read_to_string(repository().join("deploy/chart/files").join(name)).unwrap())
            .unwrap()
    };
    let (dashboard, alerts) = (read("dashboard.json"), read("alerts.yaml"));
    let queries: Vec<_> = [all_under(&dashboard, "expr"), all_under(&alerts, "expr")].concat();
    let queries: Vec<_> = queries.iter().map(|query| query.replace("$__rate_interval", "5m")).collect();
    let rules: Vec<_> = queries.iter().map(|query| json!({"record": "check", "expr": query})).collect();
    let rules = world.file("rules.yaml", json!({"groups": [{"name": "all", "rules": rules}]}).to_string());
    succeeded(Command::new("promtool").args(["check", "rules", &rules]).output().unwrap());

    let words = |text: &str| -> BTreeSet<String> {
        text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').map(str::to_owned).collect()
    };
    let language = words(
        "absent and by count histogram_quantile increase instance job label_values max max_over_time on or prometheus rate sum up",
    );
    let samples: Vec<_> = metrics.lines().filter(|line| !line.starts_with('#')).collect();
    let used =
        words(&[queries, all_under(&dashboard, "query"), all_under(&dashboard, "legendFormat")].concat().join(" "));
    let known = &(&language | &words(&samples.join(" "))) | &words("replicas");
    let unknown: Vec<_> =
        used.difference(&known).filter(|word| !word.starts_with(|c: char| c.is_ascii_digit())).collect();
    assert!(unknown.is_empty() && used.len() > 30, "{unknown:?}");
}

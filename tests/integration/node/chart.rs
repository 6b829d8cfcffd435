//! The chart, on a cluster that has nothing of Trimtab yet.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use crate::support::*;

fn install_chart(world: &World, more: Value) {
    let registry = node_registry();
    let values = json!({"image": {"repository": format!("{registry}/trimtab"), "tag": "test"}});
    let verb = "upgrade --install --take-ownership --wait --timeout 5m -n trimtab-system";
    let output = world.helm(verb, "trimtab", &merged(values, more)).output().unwrap();
    if !output.status.success() {
        for look in ["get events", "logs deployment/trimtab"] {
            let seen = world.kubectl(&Vec::from_iter(look.split(' ').chain(["-n", "trimtab-system"])));
            eprintln!("{}", String::from_utf8_lossy(&seen.stdout));
        }
    }
    succeeded(output);
}

fn set_up(world: &World, values: &Value) {
    push_to_node("TRIMTAB_IMAGE", "trimtab:test");
    // Its label has the API server refuse any pod that is not `restricted`.
    succeeded(world.kubectl(&["apply", "-f", repository().join("deploy/namespace.yaml").to_str().unwrap()]));
    // As the README has it, for a host outside the cluster.
    let crds = world.file("crds.yaml", exits(0, trimtab().arg("crds")));
    succeeded(world.kubectl(&["apply", "--server-side", "-f", &crds]));
    install_chart(world, values.clone());
}

fn host_pods(world: &World) -> Vec<Value> {
    world.in_namespace("trimtab-system").list("Pod")
}

#[test]
fn the_chart_serves_a_website_through_an_upgrade_and_is_removed_cleanly() {
    let world = World::without_host(ControlPlane::of_the_node(), "Reconciler", &[]);
    let node = text(&world.list("Node")[0]["status"]["addresses"][0]["address"]);
    let mut registry = Registry::public_at(format!("{node}:5001")).unwrap();
    let (allowed, ports) = ([&registry.address], json!({"egressPorts": [443, 6443, 5001]}));
    let values = json!({"allowRegistries": allowed, "insecureRegistries": allowed, "networkPolicy": ports});
    set_up(&world, &values);
    world.install_as_main("website", &[]);
    let edit = |html: &str| {
        let spec = json!({"html": html, "image": format!("{}/busybox:latest", node_registry())});
        world.apply(object("Website", "hello", json!({"spec": spec})));
        eventually(|| world.field("ConfigMap", "hello", "/data/index.html"), html);
    };
    edit("first");
    within(PATIENCE, || world.field("Deployment", "hello", "/status/readyReplicas"), 1);
    let log = trimtab()
        .env("KUBECONFIG", world.cluster.state.join("kubeconfig"))
        .args(["logs", "main", "-n", &world.namespace])
        .output();
    succeeded(log.unwrap());

    serves_metrics_and_follows_its_tls_settings(&world, &values);
    runs_scripts(&world);
    let admit = webhook(&world);

    let (old, child) = (host_pods(&world), world.uid("Deployment", "hello"));
    let greet = python_guest(&world, &registry);
    registry.stop();
    let is_old = |pod: &Value| old.iter().any(|old| old["metadata"]["uid"] == pod["metadata"]["uid"]);
    let longest = std::thread::scope(|scope| {
        let upgrade = scope.spawn(|| {
            install_chart(&world, merged(values, json!({"flags": {"resync": "5m"}})));
            within(PATIENCE, || host_pods(&world).iter().map(is_old).collect::<Vec<_>>(), [false; 2]);
        });
        (0..).take_while(|_| !upgrade.is_finished()).inspect(|_| admit()).map(|n| greet(&n.to_string())).max().unwrap()
    });
    println!("the longest wait of an edit during the upgrade: {longest:?}");
    assert!(longest <= Duration::from_secs(2), "{longest:?}");
    edit("last");
    assert_eq!(world.uid("Deployment", "hello"), child);
    let refused = world.all_requests().into_iter().filter(|request| request.code == 403);
    assert_eq!(refused.map(|request| request.uri).collect::<Vec<_>>(), [""; 0]);

    let mut uninstall = Command::new("helm");
    uninstall.env("KUBECONFIG", world.cluster.state.join("kubeconfig")).env("HOME", world.folder.path());
    uninstall.args(["uninstall", "trimtab", "-n", "trimtab-system", "--wait"]);
    assert_mentions(&failed(uninstall.output().unwrap()), &["delete-all-reconcilers-first"]);
    edit("still served");
    // As docs/operations.md has it.
    succeeded(world.kubectl(&["delete", "reconcilers,clusterreconcilers", "--all", "-A", "--namespace="]));
    succeeded(uninstall.output().unwrap());
    within(PATIENCE, || host_pods(&world).len(), 0);
    assert!(world.exists("Website", "hello") && world.exists("Deployment", "hello"));
}

/// The image has the interpreters. Python's takes long to compile, and is found in the same way.
fn runs_scripts(world: &World) {
    let (project, _) = Project::new("javascript", "script");
    exits(0, world.install(project.folder.to_str().unwrap()).arg("--yes"));
    let is_ready = || world.condition_of("script", "Ready")["status"] == "True";
    within(PATIENCE, is_ready, true);
}

/// Returns what sends a request through it, which must be mutated.
fn webhook(world: &World) -> impl Fn() {
    let script = "export const mutate = (cx, secret) => ({ ...secret, immutable: true });";
    exits(0, world.install(&world.file("guard.js", script)).args(["--yes", "--name=guard", "--for=v1/Secret"]));
    within(PATIENCE, || world.condition_of("guard", "Ready")["status"].take(), "True");
    || {
        let sent = world.send("POST", &world.path("Secret", "?dryRun=All"), JSON, &object("Secret", "new", json!({})));
        assert_eq!(accepted(sent)["immutable"], true);
    }
}

/// Installs the Python starter from `registry`. Returns what edits its object, and tells how long the result took.
fn python_guest<'a>(world: &'a World, registry: &Registry) -> impl Fn(&str) -> Duration + use<'a> {
    let module = std::fs::read(std::env::var("TRIMTAB_PYTHON_GUEST").unwrap()).unwrap();
    let image = format!("oci://{}", registry.push("starter:1", &module));
    exits(0, world.install(&image).args(["--yes", "--name=python"]).args(registry.access()));
    let example = std::fs::read_to_string(repository().join("guests/starters/common/example.yaml")).unwrap();
    let example: Value = serde_saphyr::from_str(&example.replace("__NAME__", "python-starter")).unwrap();
    let path = format!(
        "/apis/{}/namespaces/{}/greetings/python?fieldManager=test",
        text(&example["apiVersion"]),
        world.namespace
    );
    let greet = move |name: &str| {
        let edited = merged(example.clone(), json!({"metadata": {"name": "python"}, "spec": {"who": name}}));
        accepted(world.send("PATCH", &path, "application/apply-patch+yaml", &edited));
        let began = Instant::now();
        within(PATIENCE, || world.field("ConfigMap", "python", "/data/message"), format!("Hello, {name}!"));
        began.elapsed()
    };
    greet("first");
    greet
}

fn serves_metrics_and_follows_its_tls_settings(world: &World, values: &Value) {
    let (system, pods) = (world.in_namespace("trimtab-system"), host_pods(world));
    world.apply(object("ServiceAccount", "scraper", json!({})));
    let account = format!("--serviceaccount={}:scraper", world.namespace);
    succeeded(world.kubectl(&[
        "create",
        "clusterrolebinding",
        "scraper",
        "--clusterrole=trimtab-metrics-reader",
        &account,
    ]));
    let token = succeeded(world.kubectl(&["create", "token", "scraper"]));
    let urls: Vec<_> =
        pods.iter().map(|pod| format!("https://{}:8443/metrics", text(&pod["status"]["podIP"]))).collect();
    let scrape = |more: &[&str]| Vec::from_iter(urls.iter().map(|url| curl(url, more)));
    assert_eq!(Vec::from_iter(scrape(&["--insecure"]).iter().map(|(code, _)| *code)), [401; 2]);
    let serving = |more: &[&str]| {
        let all: String =
            scrape(&[&["--oauth2-bearer", token.trim()], more].concat()).into_iter().map(|it| it.1).collect();
        (sample(&all, "trimtab_replica_ready", &[]), sample(&all, "trimtab_reconciler_serving", &[]))
    };
    eventually(|| serving(&["--insecure", "--tls-max", "1.2"]), (Some(2.0), Some(1.0)));

    let addresses: Vec<_> = pods.iter().map(|pod| format!("IP:{}", text(&pod["status"]["podIP"]))).collect();
    issue_certificate(world.folder.path(), &addresses.join(","));
    let [certificate, key] = ["tls.crt", "tls.key"].map(|name| world.folder.path().join(name));
    let data = json!({"tls.crt": base64(std::fs::read(&certificate).unwrap()), "tls.key": base64(std::fs::read(key).unwrap())});
    system.apply(object("Secret", "trimtab-tls", json!({"data": data})));
    install_chart(world, merged(values.clone(), json!({"tls": {"minVersion": "VersionTLS13"}})));
    within(PATIENCE, || serving(&["--cacert", certificate.to_str().unwrap()]), (Some(2.0), Some(1.0)));
    within(PATIENCE, || serving(&["--insecure", "--tls-max", "1.2"]), (None, None));
    let containers = |pods: &[Value]| {
        Vec::from_iter(pods.iter().map(|pod| pod["status"]["containerStatuses"][0]["containerID"].clone()))
    };
    assert_eq!(containers(&host_pods(world)), containers(&pods));
}

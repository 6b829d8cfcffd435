//! The chart and the plain manifests, as far as that needs no node.

use std::process::Command;

use crate::support::*;

fn without_host() -> Option<World> {
    (!lacks("helm")).then(|| World::without_host(ControlPlane::shared(), "Reconciler", &[]))
}

fn objects(output: std::process::Output) -> Vec<Value> {
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(&succeeded(output)).unwrap();
    objects.retain(Value::is_object);
    objects.sort_by_key(|object| (text(&object["kind"]), text(&object["metadata"]["name"])));
    objects
}

fn render(world: &World, values: Value) -> Vec<Value> {
    objects(world.helm("template -n trimtab-system", "trimtab", &values).output().unwrap())
}

fn host_container(objects: &[Value]) -> Value {
    objects.iter().find(|it| it["kind"] == "Deployment").unwrap()["spec"]["template"]["spec"]["containers"][0].clone()
}

#[test]
fn the_plain_manifests_are_the_chart_with_its_defaults() {
    let Some(world) = without_host() else { return };
    let mut plain = objects(world.kubectl(&["kustomize", repository().join("deploy").to_str().unwrap()]));
    plain.retain(|object| object["kind"] != "Namespace");
    for crd in plain.iter_mut().filter(|object| object["kind"] == "CustomResourceDefinition") {
        crd["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    }
    let chart = render(&world, json!({}));
    assert_eq!(plain.len(), chart.len(), "run `make generate`");
    plain.iter().zip(&chart).for_each(|(plain, chart)| assert_eq!(plain, chart, "run `make generate`"));
    assert_eq!(host_container(&chart)["image"], concat!("trimtab:", env!("CARGO_PKG_VERSION")));
}

#[test]
fn the_memory_budgets_fit_in_the_limit() {
    let Some(world) = without_host() else { return };
    for (limit, mib) in [("1Gi", 1024), ("1500Mi", 1500), ("64Gi", 65536)] {
        let container = host_container(&render(&world, json!({"resources": {"limits": {"memory": limit}}})));
        let flag = |name: &str| -> u64 {
            let mut arguments = container["args"].as_array().unwrap().iter().map(text);
            arguments
                .find_map(|it| it.strip_prefix(&format!("--max-{name}="))?.trim_end_matches("Mi").parse().ok())
                .unwrap()
        };
        let most = flag("total-memory") + 8 * flag("instances") + 2 * flag("compile-memory") + flag("cached");
        assert!(most < mib && most > mib / 2 && flag("memory") >= 128, "{limit}: {container}");
    }
    for (values, mention) in [
        (json!({"resources": {"limits": {"memory": "512Mi"}}}), "at least 1Gi"),
        (json!({"resources": {"limits": null}}), "resources.limits.memory"),
        (json!({"tls": {"cipherSuites": ["TLS_RSA_WITH_RC4_128_SHA"]}}), "TLS_AES_128_GCM_SHA256"),
        (json!({"watchNamespace": ["misspelt"]}), "watchNamespace"),
    ] {
        assert_mentions(&failed(world.helm("template", "trimtab", &values).output().unwrap()), &[mention]);
    }
}

#[test]
fn every_option_renders_and_its_text_stays_text() {
    let Some(world) = without_host() else { return };
    let odd = "a: b\n- \"c\" #d";
    let all = render(
        &world,
        json!({
            "image": {"pullSecrets": ["pull"]}, "registryCA": odd, "trustedKeys": [odd], "env": {"ODD": odd},
            "allowRegistries": [odd], "flags": {"max-calls": 2_000_000, "log-format": "text"},
            "nodeSelector": {"a": "true"}, "podAnnotations": {"odd": odd}, "networkPolicy": {"from": []},
            "monitoring": {"serviceMonitor": true, "alerts": true, "dashboard": true},
        }),
    );
    let of_kind = |kind| all.iter().filter(move |object| object["kind"] == kind);
    let container = host_container(&all);
    for argument in [&format!("--allow-registry={odd}"), "--max-calls=2000000", "--log-format=text"] {
        assert!(container["args"].as_array().unwrap().contains(&json!(argument)), "{argument}: {container}");
    }
    let config: Vec<_> = of_kind("ConfigMap").map(|it| &it["data"]).collect();
    assert_eq!([&container["env"][2]["value"], &config[0]["key-0.pub"], &config[0]["registry-ca.pem"]], [odd; 3]);
    assert_eq!(serde_json::from_str::<Value>(&text(&config[1]["trimtab.json"])).unwrap()["uid"], "trimtab");
    assert_eq!(of_kind("PrometheusRule").next().unwrap()["spec"]["groups"][0]["rules"][0]["alert"], "TrimtabDown");
    assert_eq!(of_kind("NetworkPolicy").next().unwrap()["spec"]["ingress"], Value::Null, "nobody, not everybody");
    assert_eq!(of_kind("ServiceMonitor").count(), 1);
}

#[test]
fn a_confined_host_works_in_its_namespaces_and_has_no_right_elsewhere() {
    let Some(mut world) = without_host() else { return };
    let home = world.new_namespace(&format!("{}-host", world.namespace)).namespace;
    let values = json!({"watchNamespaces": [world.namespace], "installCRDs": false, "replicas": 0});
    succeeded(world.helm(&format!("install -n {home}"), "confined", &values).output().unwrap());

    for account in ["confined", "confined-janitor"] {
        let user = format!("--as=system:serviceaccount:{home}:{account}");
        for namespace in ["kube-system", "default"] {
            for right in ["impersonate serviceaccounts", "list secrets", "patch reconcilers", "create events"] {
                let question =
                    [&["auth", "can-i", "-n", namespace, &user], &*Vec::from_iter(right.split(' '))].concat();
                assert_eq!(world.kubectl(&question).stdout, b"no\n", "{account} may {right} in {namespace}");
            }
        }
    }

    let mut config: Value = serde_saphyr::from_str(&std::fs::read_to_string(&world.kubeconfig).unwrap()).unwrap();
    config["users"][0]["user"]["token"] =
        json!(succeeded(world.kubectl(&["create", "token", "confined", "-n", &home])).trim());
    world.kubeconfig = world.file("kubeconfig", config.to_string()).into();
    let rendered = objects(world.helm(&format!("template -n {home}"), "confined", &values).output().unwrap());
    let arguments = host_container(&rendered)["args"].as_array().unwrap().iter().map(text).collect::<Vec<_>>();
    let needs_a_pod =
        |argument: &String| ["run", "--listen", "--tls-dir", "--cache-dir"].iter().any(|it| argument.starts_with(it));
    world.arguments =
        arguments.into_iter().filter(|it| !needs_a_pod(it)).chain([format!("--namespace={home}")]).collect();
    world.start_host();
    world.run_puppet(json!({"config": {"finalizes": true}}));
    assert_eq!(world.play("parent", &[ensure(config_map("child", "made"))]), json!([{"k": "made"}]));

    // Only the janitor can release the object now.
    world.delete("ServiceAccount", "guest");
    world.delete("Reconciler", "main");
    eventually(|| (world.exists("Reconciler", "main"), world.finalizers("parent")), (false, 0));
}

#[test]
fn argo_cds_health_check_reads_each_state() {
    fn lua(value: &Value) -> String {
        let table = |entries: Vec<String>| format!("{{{}}}", entries.join(", "));
        match value {
            Value::Object(fields) => {
                table(fields.iter().map(|(name, it)| format!("[{name:?}] = {}", lua(it))).collect())
            }
            Value::Array(items) => table(items.iter().map(lua).collect()),
            Value::Null => "nil".into(),
            other => other.to_string(),
        }
    }
    if lacks("lua") {
        return;
    }
    let health = |world: &World| {
        let script = repository().join("deploy/argocd-health.lua");
        let program = format!("obj = {}; io.write(dofile({script:?}).status)", lua(&world.get("Reconciler", "main")));
        succeeded(Command::new("lua").arg(world.file("check.lua", program)).output().unwrap())
    };
    let mut world = World::with_puppet(json!({}));
    assert_eq!(health(&world), "Healthy");
    world.set_module(b"garbage");
    eventually(|| health(&world), "Degraded");
    world.set_reconciler("main", json!({"suspend": true}));
    eventually(|| health(&world), "Suspended");
    world.stop_host();
    world.set_reconciler("main", json!({}));
    assert_eq!(health(&world), "Progressing");
}

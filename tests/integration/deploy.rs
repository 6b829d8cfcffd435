//! The chart and the health check on a cluster, as far as that needs no node.

use std::process::Command;

use crate::support::*;

#[test]
fn a_confined_host_works_in_its_namespaces_and_has_no_right_elsewhere() {
    if lacks("helm") || lacks_controller_manager() {
        return;
    }
    let mut world = World::without_host(ControlPlane::shared(), "Reconciler", &[]);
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
    let rendered = manifests(world.helm(&format!("template -n {home}"), "confined", &values).output().unwrap());
    let arguments = host_container(&rendered)["args"].as_array().unwrap().iter().map(text).collect::<Vec<_>>();
    let needs_a_pod =
        |argument: &String| ["run", "--listen", "--tls-dir", "--cache-dir"].iter().any(|it| argument.starts_with(it));
    (world.arguments, world.home) = (arguments.into_iter().filter(|it| !needs_a_pod(it)).collect(), home);
    world.start_host();
    world.run_puppet(json!({"config": {"finalizes": true}}));
    let farewell = json!({"op": "log", "message": "puppet finalized $name"});
    let script = json!({"steps": [ensure(config_map("child", "made"))], "finalize": [farewell]});
    assert_eq!(world.play_spec("parent", script), json!([{"k": "made"}]));

    let check =
        ["pre-delete", "--watch-namespace", &world.namespace, "--kubeconfig", world.kubeconfig.to_str().unwrap()];
    assert_mentions(&exits(1, trimtab().args(check)), &["/main", "delete them first"]);

    // That takes the host's own bindings too.
    world.delete("Namespace", &world.namespace);
    eventually(|| world.exists("Namespace", &world.namespace), false);
    assert!(world.log().contains("puppet finalized parent") && !world.log().contains("FinalizeSkipped"));
    exits(0, trimtab().args(check));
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

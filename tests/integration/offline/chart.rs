//! The chart and the plain manifests, as they are rendered.

use std::process::{Command, Output};

use crate::support::*;

fn template(values: &Value) -> Output {
    helm(tempfile::tempdir().unwrap().path(), "template -n trimtab-system", "trimtab", values).output().unwrap()
}

fn render(values: Value) -> Vec<Value> {
    manifests(template(&values))
}

#[test]
fn the_plain_manifests_are_the_chart_with_its_defaults() {
    if lacks("helm") {
        return;
    }
    let mut plain =
        manifests(Command::new("kubectl").arg("kustomize").arg(repository().join("deploy")).output().unwrap());
    plain.retain(|object| object["kind"] != "Namespace");
    for crd in plain.iter_mut().filter(|object| object["kind"] == "CustomResourceDefinition") {
        crd["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    }
    let chart = render(json!({}));
    assert_eq!(plain.len(), chart.len(), "run `make generate`");
    plain.iter().zip(&chart).for_each(|(plain, chart)| assert_eq!(plain, chart, "run `make generate`"));
    assert_eq!(host_container(&chart)["image"], concat!("trimtab:", env!("CARGO_PKG_VERSION")));
}

#[test]
fn the_memory_budgets_fit_in_the_limit() {
    if lacks("helm") {
        return;
    }
    for (limit, mib) in [("1Gi", 1024), ("1500Mi", 1500), ("64Gi", 65536)] {
        let container = host_container(&render(json!({"resources": {"limits": {"memory": limit}}})));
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
        assert_mentions(&failed(template(&values)), &[mention]);
    }
}

#[test]
fn every_option_renders_and_its_text_stays_text() {
    if lacks("helm") {
        return;
    }
    let odd = "a: b\n- \"c\" #d";
    let all = render(json!({
        "image": {"pullSecrets": ["pull"]}, "registryCA": odd, "trustedKeys": [odd], "env": {"ODD": odd},
        "allowRegistries": [odd], "flags": {"max-calls": 2_000_000, "log-format": "text"},
        "nodeSelector": {"a": "true"}, "podAnnotations": {"odd": odd}, "networkPolicy": {"from": []},
        "monitoring": {"serviceMonitor": true, "alerts": true, "dashboard": true},
    }));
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
fn each_alert_fires_when_it_should() {
    if !lacks("promtool") {
        succeeded(
            Command::new("promtool")
                .args(["test", "rules"])
                .arg(repository().join("tests/alerts.yaml"))
                .output()
                .unwrap(),
        );
    }
}

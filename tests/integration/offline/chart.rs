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
    let mut chart = render(json!({}));
    chart.retain(|object| object["metadata"]["annotations"]["helm.sh/hook"].is_null());
    assert_eq!(plain.len(), chart.len(), "run `make generate`");
    plain.iter().zip(&chart).for_each(|(plain, chart)| assert_eq!(plain, chart, "run `make generate`"));
    assert_eq!(host_container(&chart)["image"], concat!("trimtab:", env!("CARGO_PKG_VERSION")));
}

#[test]
fn the_host_is_told_its_memory_limit_and_bad_values_are_refused() {
    if lacks("helm") {
        return;
    }
    let container = host_container(&render(json!({"resources": {"limits": {"memory": "1500Mi"}}})));
    assert!(container["args"].as_array().unwrap().contains(&json!("--memory-limit=1500Mi")));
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
    assert_eq!([&container["env"][3]["value"], &config[0]["key-0.pub"], &config[0]["registry-ca.pem"]], [odd; 3]);
    assert_eq!(serde_json::from_str::<Value>(&text(&config[1]["trimtab.json"])).unwrap()["uid"], "trimtab");
    assert_eq!(of_kind("PrometheusRule").next().unwrap()["spec"]["groups"][0]["rules"][0]["alert"], "TrimtabDown");
    let policy = &of_kind("NetworkPolicy").next().unwrap()["spec"];
    assert_eq!(policy["ingress"][0]["from"], json!([{"podSelector": policy["podSelector"]}]), "only its own replicas");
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

#[test]
fn a_confined_host_gets_no_rights_over_webhooks_unless_asked() {
    if lacks("helm") {
        return;
    }
    let has_webhooks = |values| {
        let all = Value::from(render(values)).to_string();
        ["--webhook-service=trimtab-webhooks", "validatingwebhookconfigurations"].map(|it| all.contains(it))
    };
    assert_eq!(has_webhooks(json!({})), [true; 2]);
    assert_eq!(has_webhooks(json!({"watchNamespaces": ["a"]})), [false; 2]);
    assert_eq!(has_webhooks(json!({"watchNamespaces": ["a"], "webhooks": {"enabled": true}})), [true; 2]);
}

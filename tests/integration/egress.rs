//! The `http` import. Addresses that must never be connected to are covered by unit tests of the decision.

use crate::support::*;

fn fetch(url: &str, more: Value) -> Value {
    attempt(merged(json!({"op": "http", "method": "GET", "url": url}), more))
}

fn grant(world: &World, egress: &str) {
    world.patch("Namespace", &world.namespace, json!({"metadata": {"annotations": {"trimtab.dev/egress": egress}}}));
}

fn granted(spec: Value) -> World {
    let world = World::with_puppet(spec);
    grant(&world, "127.0.0.1:*, localhost:*");
    world
}

#[test]
fn a_tenant_reaches_only_what_its_namespace_is_granted_and_cannot_grant_itself_more() {
    let (world, web) = (World::with_puppet(json!({})), Web::start(Speaks::Http1));
    let call = |name: &str, host: &str| {
        world.play(name, &[fetch(&format!("http://{host}:{}/{name}", web.port), json!({}))])[0].take()
    };
    assert_mentions(
        &call("ungranted", "127.0.0.1").to_string(),
        &["EgressDenied", "trimtab.dev/egress", &world.namespace],
    );
    let own = object("Reconciler", "main", json!({"spec": {"egress": ["127.0.0.1:*"]}}));
    assert_mentions(&text(&world.try_apply(own, "", "tenant").1["message"]), &[".spec.egress", "not declared"]);

    let refusals = [
        ("another-port", "127.0.0.1:1".to_owned(), "127.0.0.1", "is not granted"),
        ("only-the-name", format!("localhost:{} *:*", web.port), "localhost", "it resolves to"),
        ("only-the-address", "127.0.0.0/8".into(), "localhost", "is not granted"),
        ("misspelt", "127.0.0.1:*,what".into(), "127.0.0.1", "is not a destination"),
    ];
    for (name, egress, host, mention) in refusals {
        grant(&world, &egress);
        assert_mentions(&call(name, host).to_string(), &["EgressDenied", mention]);
        world.delete("Puppet", name);
    }
    assert_eq!(web.paths(), [""; 0]);

    grant(&world, &format!("localhost:{0}\n127.0.0.1/32:{0}", web.port));
    assert_eq!(call("granted", "localhost")["status"], 200);
    grant(&world, "");
    assert_eq!(call("withdrawn", "localhost")["error"], "EgressDenied");
}

#[test]
fn a_cluster_reconciler_goes_by_its_spec_and_runs_again_when_that_changes() {
    let (world, web) = (World::alone("ClusterReconciler", &[]), Web::start(Speaks::Http1));
    world.run_puppet(json!({}));
    grant(&world, "127.0.0.1:*");
    let refusal = world.play("a", &[fetch(&format!("http://127.0.0.1:{}/", web.port), json!({}))]);
    assert_mentions(&refusal.to_string(), &["EgressDenied", "spec.egress"]);
    world.set_reconciler("main", json!({"egress": ["127.0.0.1:*"]}));
    eventually(|| world.results("a")[0]["status"].clone(), 200);
    world.set_reconciler("main", json!({"egress": ["127.0.0.1:*", "a.example:99999"]}));
    assert_mentions(&world.await_reason("InvalidSpec"), &["a.example:99999"]);
    eventually(|| world.results("a")[0]["error"].clone(), "EgressDenied");
}

#[test]
fn a_request_and_its_response_cross_whole_in_either_version_of_http() {
    let (world, old, new) = (granted(json!({})), Web::start(Speaks::Http1), Web::start(Speaks::Http2));
    let post = |web: &Web, options: Value| {
        let more = json!({"method": "POST", "headers": [["X-Note", "hi"]], "body": "é", "options": options});
        fetch(&format!("http://127.0.0.1:{}/path?query", web.port), more)
    };
    let results = world.play("a", &[post(&old, json!({})), post(&new, json!({"http2": true}))]);
    assert_eq!(results[0]["body"], "HTTP/1.1 POST /path hi é");
    assert_eq!(
        [&results[1]["body"], &results[1]["trailers"]],
        [&json!("HTTP/2.0 POST /path hi é"), &json!([["x-last", "0"]])]
    );
}

#[test]
fn tls_is_verified_against_the_given_authority_and_can_present_a_client_certificate() {
    let (world, server, client) = (granted(json!({})), identity("localhost"), identity("client"));
    let web = Web::start(Speaks::tls(&server, &client));
    let all = json!({"ca": server.cert.pem(), "clientCertificate": client.cert.pem(), "clientKey": client.signing_key.serialize_pem()});
    let call = |host: &str, change: Value| {
        fetch(&format!("https://{host}:{}/", web.port), json!({"options": merged(all.clone(), change)}))
    };
    let steps = [
        call("localhost", json!({})),
        call("localhost", json!({"ca": null})),
        call("127.0.0.1", json!({})),
        call("localhost", json!({"clientCertificate": null, "clientKey": null})),
        call("localhost", json!({"clientKey": "no"})),
    ];
    let results = world.play("a", &steps);
    assert_mentions(&text(&results[0]["body"]), &["HTTP/2.0 GET"]);
    assert_mentions(&text(&results[1]["message"]), &["UnknownIssuer"]);
    assert_mentions(&text(&results[2]["message"]), &["not valid for name"]);
    assert_eq!([&results[3]["error"], &results[4]["error"]], ["Unreachable", "BadRequest"]);
}

#[test]
fn a_redirect_is_not_followed_and_size_time_and_framing_are_the_hosts_to_bound() {
    let (world, web) = (granted(json!({"limits": {"memory": "16Mi"}})), Web::start(Speaks::Http1));
    let at = |path: &str, more: Value| fetch(&format!("http://127.0.0.1:{}/{path}", web.port), more);
    let results = world.play(
        "a",
        &[at("redirect", json!({})), at("huge", json!({})), at("silent", json!({"options": {"timeoutMs": 300}}))],
    );
    assert_eq!(
        [&results[0]["status"], &results[1]["error"], &results[2]["error"]],
        [&json!(302), &json!("ResponseTooLarge"), &json!("Timeout")]
    );

    let bad = [
        at("bad", json!({"headers": [["Host", "other"]]})),
        at("bad", json!({"headers": [["Transfer-Encoding", "chunked"]]})),
        at("bad", json!({"headers": [["X-Note", "a\r\nb: c"]]})),
        at("bad", json!({"method": "CONNECT"})),
        at("bad", json!({"options": {"followRedirects": true}})),
        fetch(&format!("http://user:secret@127.0.0.1:{}/bad", web.port), json!({})),
        fetch("http://127.0.0.1:99999/bad", json!({})),
        fetch("file:///bad", json!({})),
    ];
    let results = world.play("b", &bad);
    assert!(
        results.as_array().unwrap().iter().all(|it| it["error"] == "BadRequest")
            && !results.to_string().contains("secret"),
        "{results}"
    );
    assert!(
        web.paths().iter().all(|path| ["/redirect", "/huge", "/silent"].contains(&path.as_str())),
        "{:?}",
        web.paths()
    );
}

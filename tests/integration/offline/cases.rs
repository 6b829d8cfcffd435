//! `trimtab test`, mostly on the puppet guest.

use crate::support::*;

/// Its exit code, what it said, and the file afterwards.
fn run(guest: &str, text: impl AsRef<[u8]>, flags: &[&str]) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("case.yaml"), text).unwrap();
    let mut command = trimtab();
    as_author(&mut command).current_dir(folder.path()).args(["test", "case.yaml", "--module", &guest_path(guest)]);
    let (code, said) = outcome(command.args(flags));
    (code, said, String::from_utf8_lossy(&std::fs::read(folder.path().join("case.yaml")).unwrap()).into())
}

#[track_caller]
fn says(guest: &str, text: impl AsRef<[u8]>, code: i32, mentions: &[&str]) {
    let (actual, said, _) = run(guest, text, &[]);
    assert_eq!(actual, code, "{said}");
    assert_mentions(&said, mentions);
}

fn puppet_case(spec: Value, rules: &[Value], more: Value) -> String {
    let rules = [rules, &[rule(&["puppets/status"], &["patch"])]].concat();
    let controller = json!({"name": "c", "for": {"apiVersion": "test.trimtab.dev/v1", "kind": "Puppet"}, "rules": rules, "egress": ["api.example:443"]});
    let config = json!({"description": {"name": "puppet", "controllers": [controller]}});
    merged(json!({"config": config, "object": object("Puppet", "p", json!({"spec": spec})), "expect": {"outcome": "converged"}}), more).to_string()
}

const SITE: &str =
    "object: {apiVersion: example.trimtab.dev/v1, kind: Website, metadata: {name: a}, spec: {html: hi}}\n";

#[test]
fn a_guest_that_does_not_settle_fails_with_the_field_that_keeps_changing() {
    let all = [rule(&["*"], &["*"])];
    let case = |step: Value| puppet_case(json!({"steps": [step]}), &all, json!({}));
    says(
        "puppet",
        case(json!({"op": "clock"})),
        1,
        &["does not settle", "Puppet default/p still changes at .status.results[0]"],
    );
    let counting = |until: u32| case(merged(step("count", "ConfigMap", "n"), json!({"until": until})));
    says("puppet", counting(1000), 1, &["ConfigMap default/n still changes at .data.n, from \"19\" to \"20\""]);
    says("puppet", counting(5), 0, &["1 passed"]);
    says("puppet", case(json!({"op": "create", "object": config_map("a", "")})), 1, &["+reason: AlreadyExists"]);
    says("puppet", case(json!({"op": "panic", "message": "a bug"})), 1, &["run 1 crashed", "a bug", "puppet ran p"]);
}

#[test]
fn a_right_or_a_destination_that_is_not_declared_fails_even_if_the_guest_hides_it() {
    let fetch = |url: &str| attempt(json!({"op": "http", "method": "GET", "url": url}));
    let steps = [
        attempt(step("get", "Secret", "a")),
        ensure(config_map("a", "")),
        fetch("https://other.example/"),
        fetch("https://api.example/"),
    ];
    let case = puppet_case(
        json!({"steps": steps}),
        &[rule(&["configmaps"], &["list", "watch", "patch"])],
        json!({"http": [{"url": "https://other.example/"}]}),
    );
    let mentions = [
        "declare: get on secrets",
        "declare: create on configmaps",
        "declare: other.example:443",
        "no reply to GET https://api.example/",
    ];
    says("puppet", &case, 1, &mentions);
    assert_eq!(run("puppet", &case, &["--update"]).2, case);

    let named = merged(rule(&["secrets"], &["get"]), json!({"resourceNames": ["a"]}));
    let more = json!({
        "given": [{"apiVersion": "v1", "kind": "List", "items": [object("Secret", "a", json!({"stringData": {"k": "v"}}))]}],
        "http": [{"url": "https://api.example/", "status": 201, "body": {"a": 1}}],
        "expect": {"status": {"observedGeneration": 1, "results": [{"k": "dg=="}, {"status": 201, "body": "{\"a\":1}", "trailers": []}]}},
    });
    says("puppet", puppet_case(json!({"steps": [steps[0], steps[3]]}), &[named], more), 0, &["1 passed"]);
}

#[test]
fn update_rewrites_only_what_is_expected_and_keeps_comments_and_line_ends() {
    let text = format!("# first\n{SITE}expect:\n  status: {{observedGeneration: 7}}\n# kept\nname: one\n---\n# empty\n---\n{SITE}\n# last\n").replace('\n', "\r\n");
    says(
        "website",
        &text,
        1,
        &[
            "FAIL    case.yaml: one",
            "-  observedGeneration: 7\n+  observedGeneration: 1",
            "expects nothing",
            "0 passed, 2 failed",
        ],
    );
    let (code, _, updated) = run("website", &text, &["--update"]);
    assert_mentions(
        &updated,
        &[
            "# first\r\nobject: {api",
            "\r\n# kept\r\nname: one\r\n---\r\n# empty\r\n",
            "replicas: 1\r\n",
            "\r\n\r\n# last\r\n",
        ],
    );
    assert_eq!((code, run("website", &updated, &["--update"]).2), (0, updated.clone()));
    let flowing = format!("# kept\n{{{}}}\n", SITE.trim_end());
    let (code, said, after) = run("website", &flowing, &["--update"]);
    assert_eq!((code, said.contains("by hand"), after), (2, true, flowing));
    assert_mentions(&run("website", format!("# kept\n{SITE}...\n"), &["--update"]).2, &["# kept\n", "expect:\n"]);
    says("website", &updated, 0, &["2 passed"]);
    says("website-banner", &updated, 1, &["\n-    index.html: hi\n+    index.html: <header>"]);
}

#[test]
fn a_case_is_read_as_kubectl_would_and_a_misspelt_key_is_an_error() {
    let expect = "expect: {outcome: converged}\n";
    let anchored =
        "given:\n- &map {apiVersion: v1, kind: ConfigMap, metadata: {name: x}}\n- {<<: *map, kind: Secret}\n";
    says("website", format!("\u{feff}---\n---\n{SITE}{anchored}{expect}...\n"), 0, &["1 passed"]);
    says("website", format!("{SITE}\nexpect:\n  childern: []\n"), 2, &["case.yaml", "line 4", "childern"]);
    says("website", format!("{SITE}{expect}{expect}"), 2, &["line 3", "expect"]);
    says("website", SITE.replace("html", "hmtl") + expect, 2, &["spec.hmtl", "no such field"]);
    says("website", SITE.replace("{name: a}", "{name: a, lables: {}}") + expect, 2, &["metadata.lables"]);
    says("website", "object: [\n", 2, &["line"]);
    says("website", "object: 1\nfinalize: Deleted\n", 2, &["needs an apiVersion"]);
    says("website", format!("{SITE}expect:\n  children:\n"), 2, &["expect.children is empty", "[]"]);
    says("website", "", 2, &["no cases"]);
}

#[test]
fn the_patterns_pass_their_cases_and_are_quoted_as_they_are_and_a_recording_is_a_test_too() {
    for (guest, count) in [("patterns", "8 passed"), ("website", "1 passed")] {
        let folder = repository().join(format!("guests/{guest}/tests"));
        assert_mentions(
            &exits(0, as_author(&mut trimtab()).arg("test").arg(folder).args(["--module", &guest_path(guest)])),
            &[count],
        );
    }
    let read = |path: &str| std::fs::read_to_string(repository().join(path)).unwrap();
    let (page, source) = (read("docs/patterns.md"), read("guests/patterns/src/lib.rs"));
    let quoted = Vec::from_iter(page.split("```rust\n").skip(1).map(|rest| rest.split("```").next().unwrap()));
    assert_eq!(quoted.len(), 8);
    assert_mentions(&source, &quoted);
}

#[test]
fn what_a_cluster_would_do_or_refuse_happens_in_a_case_too() {
    let check = |step: Value, more: Value, code: i32, mention: &str| {
        let rules = [rule(&["configmaps", "jobs", "pods", "secrets", "tokenreviews"], &["*"])];
        says("puppet", puppet_case(json!({"steps": [step]}), &rules, more), code, &[mention]);
    };
    let giving = |result: Value| json!({"expect": {"status": {"observedGeneration": 1, "results": [result]}}});
    let picking = |step: Value, pick: &str| merged(step, json!({"pick": pick}));
    let done = json!({"children": [merged(job("a", "one"), json!({"status": {"succeeded": 1}}))]});
    for (image, status) in [("one", json!({"succeeded": 1})), ("two", json!({}))] {
        let recreate = picking(ensure_with(job("a", image), json!({"update": "Recreate"})), "/status");
        check(recreate, merged(done.clone(), giving(status)), 0, "1 passed");
    }
    let child = |metadata: Value| ensure(merged(config_map("a", ""), json!({"metadata": metadata})));
    check(picking(child(json!({})), "/metadata/ownerReferences/0/name"), giving(json!("p")), 0, "1 passed");
    check(child(json!({"namespace": "other"})), json!({}), 1, "declare: patch on puppets");
    check(child(json!({"ownerReferences": [{"controller": true}]})), json!({}), 1, "InvalidOutput");
    check(child(json!({"labels": {"version": 1}})), json!({}), 1, "metadata.labels.version");
    check(ensure(object("Secret", "a", json!({"stringData": {"port": 1}}))), json!({}), 1, "stringData.port");
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "metadata": {}});
    check(json!({"op": "create", "object": review}), json!({}), 0, "1 passed");
    let claim = json!({"children": [object("PersistentVolumeClaim", "a", json!({}))], "expect": {"deleted": []}});
    check(json!({"op": "log"}), claim, 0, "1 passed");
    let patch = merged(step("patch", "Pod", "a"), json!({"object": {"status": {"phase": "Failed"}}}));
    check(patch, json!({"given": [object("Pod", "a", json!({}))], "expect": {"written": []}}), 0, "1 passed");
}

#[test]
fn a_case_has_the_hosts_rules_for_nulls_data_and_fields_that_are_set_once() {
    let check = |steps: &[Value], given: &[Value], results: Value| {
        let expect = json!({"status": {"observedGeneration": 1, "results": results}});
        let more = json!({"children": given, "expect": expect});
        says("puppet", puppet_case(json!({"steps": steps}), &[rule(&["*"], &["*"])], more), 0, &["1 passed"]);
    };
    let data = |data: Value| object("ConfigMap", "a", json!({"data": data}));
    let once = ensure_with(
        data(json!({"first": "new", "k": "new", "unset": null})),
        json!({"createOnlyFields": ["/data/first"]}),
    );
    check(std::slice::from_ref(&once), &[], json!([{"first": "new", "k": "new"}]));
    check(&[once], &[data(json!({"first": "old", "k": "old"}))], json!([{"first": "old", "k": "new"}]));

    let bound = object("PersistentVolumeClaim", "a", json!({"status": {"phase": "Bound"}}));
    let labelled = object("PersistentVolumeClaim", "a", json!({"metadata": {"labels": {"a": "b"}}}));
    for (options, status) in [
        (json!({"update": "Recreate"}), json!({"phase": "Bound"})),
        (json!({"update": "ApplyOrRecreate", "prunable": true}), json!({"phase": "Bound"})),
        (json!({"update": "Recreate", "prunable": true}), json!({})),
    ] {
        let step = merged(ensure_with(labelled.clone(), options), json!({"pick": "/status"}));
        check(&[step], std::slice::from_ref(&bound), json!([status]));
    }
    let twice = json!({"steps": [ensure(config_map("a", "1")), ensure(config_map("a", "2"))]});
    says("puppet", puppet_case(twice, &[rule(&["*"], &["*"])], json!({})), 1, &["ensure each child once"]);
}

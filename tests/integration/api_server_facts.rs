//! What the API server really does, where the host's design rests on it. No host runs here: if one
//! of these fails on a later Kubernetes, the code that relies on it needs another look.

use trimtab_core::wording;

use crate::support::*;

fn namespace() -> World {
    World::without_host(ControlPlane::shared(), "Reconciler", &[])
}

fn with_metadata(object: Value, field: &str, value: Value) -> Value {
    merged(object, json!({"metadata": {field: value}}))
}

#[test]
fn apply_takes_over_an_existing_object_unless_it_claims_version_one() {
    let api = namespace();
    for wanted in [config_map("x", "ours"), object("Puppet", "x", json!({}))] {
        let first = with_metadata(wanted.clone(), "resourceVersion", json!("1"));
        assert_eq!(api.try_apply(first.clone(), "", "one").0, 201);
        assert_eq!(api.try_apply(first, "", "two").0, 409);
        assert_eq!(api.try_apply(wanted, "", "two").0, 200);
    }
}

#[test]
fn creating_by_apply_takes_both_the_create_and_the_patch_right() {
    let api = namespace();
    let (file, user) = (
        api.file("x.json", config_map("x", "").to_string()),
        format!("--as=system:serviceaccount:{}:guest", api.namespace),
    );
    for (verbs, creates) in
        [(&["get", "patch"][..], false), (&["get", "create"], false), (&["get", "create", "patch"], true)]
    {
        api.grant(&[rule(&["configmaps"], verbs)]);
        assert_eq!(api.kubectl(&["apply", "--server-side", "-f", &file, &user]).status.success(), creates, "{verbs:?}");
    }
}

#[test]
fn a_status_apply_with_an_old_uid_lands_on_a_namesake_but_one_with_an_old_version_does_not() {
    let api = namespace();
    let old = api.set_puppet("x", json!({}))["metadata"].take();
    api.delete("Puppet", "x");
    api.set_puppet("x", json!({}));
    let status =
        |field: &str| with_metadata(object("Puppet", "x", json!({"status": {"count": 1}})), field, old[field].clone());
    assert_eq!(api.try_apply(status("resourceVersion"), "/status", "one").0, 409);
    assert_eq!(api.try_apply(status("uid"), "/status", "one").0, 200);
}

#[test]
fn applying_a_finalizer_without_the_uid_revives_a_deleted_object() {
    let api = namespace();
    let uid = api.set_puppet("x", json!({}))["metadata"]["uid"].take();
    api.delete("Puppet", "x");
    let held = with_metadata(object("Puppet", "x", json!({})), "finalizers", json!(["example.org/x"]));
    assert_eq!(api.try_apply(with_metadata(held.clone(), "uid", uid), "", "one").0, 409);
    assert_eq!(api.try_apply(held, "", "one").0, 201);
}

#[test]
fn a_missing_status_subresource_gives_the_same_404_as_a_deleted_object() {
    let api = namespace();
    let mut bare = crd("Bare");
    bare["spec"]["versions"][0]["subresources"] = json!({});
    api.add_crd(&bare);
    let status = || api.try_apply(object("Bare", "x", json!({"status": {}})), "/status", "one");
    let deleted = status();
    api.apply(object("Bare", "x", json!({})));
    assert_eq!((deleted.0, status()), (404, deleted));
}

#[test]
fn on_an_atomic_list_one_managers_apply_erases_anothers_entries() {
    let api = namespace();
    for manager in ["one", "two"] {
        accepted(api.try_apply(
            object("Puppet", "x", json!({"spec": {"list": [manager], "map": {manager: 1}}})),
            "",
            manager,
        ));
    }
    assert_eq!(api.field("Puppet", "x", "/spec"), json!({"list": ["two"], "map": {"one": 1, "two": 1}}));
}

#[test]
fn labels_and_annotations_spread_to_other_objects_and_survive_orphaning() {
    if lacks_controller_manager() {
        return;
    }
    let api = namespace();
    api.apply(with_metadata(service("x"), "labels", json!({"mark": "ours"})));
    eventually(|| api.field("Endpoints", "x", "/metadata/labels/mark"), "ours");

    api.apply(with_metadata(deployment("x"), "annotations", json!({"mark": "ours"})));
    let replica_set = || api.list("ReplicaSet").pop().unwrap_or_default()["metadata"].take();
    eventually(|| replica_set()["annotations"]["mark"].take(), "ours");
    api.delete_with("Deployment", "x", "Orphan");
    eventually(|| replica_set()["ownerReferences"].take(), Value::Null);
    assert_eq!(replica_set()["labels"]["app"], "test");
}

#[test]
fn a_quantity_is_stored_in_another_form() {
    let stored = namespace().apply(deployment("x"));
    assert_eq!(stored["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"], "500m");
}

#[test]
fn a_dropped_string_data_key_stays_and_drift_under_it_leaves_our_fields_as_they_were() {
    let api = namespace();
    api.apply(object("Secret", "x", json!({"stringData": {"a": "1", "b": "2"}})));
    let applied = api.apply(object("Secret", "x", json!({"stringData": {"a": "1"}})));
    assert_eq!(applied["data"]["b"], base64("2"));
    let drifted = api.patch("Secret", "x", json!({"data": {"a": base64("3")}}));
    assert!(
        drifted["metadata"]["managedFields"].as_array().unwrap().contains(&applied["metadata"]["managedFields"][0])
    );
}

#[test]
fn a_jobs_template_is_immutable_and_a_plain_delete_orphans_its_pods() {
    if lacks_controller_manager() {
        return;
    }
    let api = namespace();
    api.apply(job("x", "one"));
    assert_eq!(api.try_apply(job("x", "two"), "", "test").0, 422);
    eventually(|| api.list("Pod").len(), 1);
    accepted(api.send("DELETE", &api.path("Job", "x"), JSON, &Value::Null));
    eventually(|| api.exists("Job", "x"), false);
    assert!(
        api.list("Pod")
            .iter()
            .any(|pod| pod["metadata"]["ownerReferences"].is_null() && pod["metadata"]["deletionTimestamp"].is_null())
    );
}

#[test]
fn a_dry_run_gets_404_for_what_depends_on_an_earlier_dry_run() {
    let api = namespace();
    let dry_run = |api: &Api, object: Value| {
        let kind = text(&object["kind"]);
        api.send(
            "POST",
            &api.path(&kind, "?dryRun=All"),
            JSON,
            &merged(object, json!({"apiVersion": api_version(&kind)})),
        )
        .0
    };
    assert_eq!(dry_run(&api, object("Namespace", "imagined", json!({}))), 201);
    assert_eq!(dry_run(&api.in_namespace("imagined"), config_map("x", "")), 404);
    assert_eq!(dry_run(&api, crd("Unicorn")), 201);
    assert_eq!(dry_run(&api, object("Unicorn", "x", json!({}))), 404);

    // Only someone who may not bind any role at all is asked for the Role.
    api.grant(&[rule(&["roles", "rolebindings"], &["create"])]);
    let user = format!("--as=system:serviceaccount:{}:guest", api.namespace);
    succeeded(api.kubectl(&["create", "role", "x", "--verb=create", "--resource=roles", "--dry-run=server", &user]));
    let binding = api.kubectl(&["create", "rolebinding", "x", "--role=x", "--user=u", "--dry-run=server", &user]);
    assert_mentions(&failed(binding), &["\"x\" not found"]);
}

#[test]
fn a_manager_may_own_a_finalizer_that_is_not_there_until_an_orphan_deletion_removes_it() {
    if lacks_controller_manager() {
        return;
    }
    let api = namespace();
    for wanted in [config_map("", ""), object("Puppet", "", json!({}))] {
        let kind = text(&wanted["kind"]);
        let fields = json!({"f:metadata": {"f:finalizers": {r#"v:"orphan""#: {}, r#"v:"other""#: {}}}});
        let entry = json!({"manager": "ours", "operation": "Apply", "apiVersion": api_version(&kind), "fieldsType": "FieldsV1", "fieldsV1": fields});
        for propagation in ["Background", "Foreground", "Orphan"] {
            let name = propagation.to_lowercase();
            api.apply(with_metadata(wanted.clone(), "name", json!(name)));
            api.patch(&kind, &name, json!({"metadata": {"finalizers": ["example.org/x"], "managedFields": [entry]}}));
            api.apply(merged(wanted.clone(), json!({"metadata": {"name": name, "labels": {"a": "b"}}})));
            api.delete_with(&kind, &name, propagation);
            eventually(|| api.field(&kind, &name, "/metadata/finalizers"), json!(["example.org/x"]));
            let owned = api.field(&kind, &name, "/metadata/managedFields").to_string();
            assert_eq!(["orphan", "other"].map(|it| owned.contains(it)), [propagation != "Orphan", true], "{owned}");
        }
    }
}

#[test]
fn scaling_a_field_that_has_no_owner_gives_it_none() {
    let api = namespace();
    let mut unscaled = merged(deployment("x"), json!({"spec": {"paused": true}}));
    unscaled["spec"].as_object_mut().unwrap().remove("replicas");
    api.apply(unscaled);
    api.patch("Deployment", "x/scale", json!({"spec": {"replicas": 5}}));
    let scaled = api.get("Deployment", "x");
    let owns = |entry: &Value| entry["fieldsV1"]["f:spec"].get("f:replicas").is_some();
    assert!(
        scaled["spec"]["replicas"] == 5 && !scaled["metadata"]["managedFields"].as_array().unwrap().iter().any(owns)
    );
}

/// Repeats a request until it is refused with `code` and in these words, since admission learns of its rules late.
#[track_caller]
fn is_refused(code: u16, words: &str, send: impl Fn() -> (u16, Value)) {
    let refusal = || {
        let (code, status) = send();
        let message = status["message"].as_str().unwrap_or_default();
        (code, if message.contains(words) { words } else { message }.to_owned())
    };
    eventually(refusal, (code, words.to_owned()));
}

#[test]
fn faults_in_an_object_are_worded_as_the_host_expects() {
    let api = namespace();
    let apply = |object: Value| api.try_apply(object, "", "test");
    is_refused(500, wording::UNFIT_APPLY, || apply(object("ConfigMap", "a", json!({"unknown": 1}))));
    api.apply(object("Secret", "a", json!({})));
    is_refused(422, wording::NOT_BASE64, || {
        api.send("PATCH", &api.path("Secret", "a"), MERGE, &json!({"data": {"k": "!"}}))
    });

    api.apply(object("Puppet", "a", json!({"spec": {"last": 1}})));
    is_refused(422, wording::NULL_MAP, || apply(object("Puppet", "a", json!({"spec": {}}))));

    let address = api.apply(service("first"))["spec"]["clusterIP"].take();
    is_refused(422, wording::ALLOCATED, || apply(merged(service("second"), json!({"spec": {"clusterIP": address}}))));

    let none = json!({"count/secrets": "0"});
    api.apply(object("ResourceQuota", "a", json!({"spec": {"hard": none}})));
    api.patch("ResourceQuota", "a/status", json!({"status": {"hard": none, "used": {"count/secrets": "1"}}}));
    is_refused(403, wording::OVER_QUOTA, || {
        api.send("POST", &api.path("Secret", "?dryRun=All"), JSON, &object("Secret", "b", json!({})))
    });
}

#[test]
fn missing_rights_are_worded_as_the_host_expects() {
    let api = namespace();
    api.grant(&[rule(&["configmaps"], &["*"])]);
    let (user, path) = (format!("system:serviceaccount:{}:guest", api.namespace), api.path("Secret", ""));
    is_refused(403, wording::NO_RIGHT, || api.send_as(&user, "GET", &path, JSON, &Value::Null));
    is_refused(403, wording::NO_IMPERSONATION, || {
        Api::connect(&api.kubeconfig).send_as("a-person", "GET", &path, JSON, &Value::Null)
    });
    for (kind, words) in [("Secret", wording::NO_BLOCKING), ("Unheard", wording::UNKNOWN_OWNER)] {
        let owner = json!({"apiVersion": "v1", "kind": kind, "name": "a", "uid": "1", "blockOwnerDeletion": true});
        let owned = with_metadata(config_map("a", ""), "ownerReferences", json!([owner]));
        is_refused(403, words, || api.send_as(&user, "POST", &api.path("ConfigMap", ""), JSON, &owned));
    }
}

#[test]
fn denials_by_admission_are_worded_as_the_host_expects() {
    let (api, own) = (namespace(), identity("127.0.0.1"));
    let (web, name) = (Web::start(Speaks::tls_to_anyone(&own)), &api.namespace);
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
    let rules = |resource| json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]}]);
    let create = |object: Value| api.send("POST", &api.path(&text(&object["kind"]), "?dryRun=All"), JSON, &object);

    let webhook = json!({
        "name": "deny.test.trimtab.dev", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": format!("https://127.0.0.1:{}/deny", web.port), "caBundle": base64(own.cert.pem())},
        "namespaceSelector": here, "rules": rules("secrets"),
    });
    api.apply(object("ValidatingWebhookConfiguration", name, json!({"webhooks": [webhook]})));
    is_refused(400, wording::WEBHOOK_DENIAL, || create(object("Secret", "a", json!({}))));

    let constraints = json!({"namespaceSelector": here, "resourceRules": rules("services")});
    let policy = json!({"matchConstraints": constraints, "validations": [{"expression": "false"}]});
    api.apply(object("ValidatingAdmissionPolicy", name, json!({"spec": policy})));
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    api.apply(object("ValidatingAdmissionPolicyBinding", name, json!({"spec": binding})));
    is_refused(422, wording::POLICY_DENIAL, || create(service("a")));
}

#[test]
fn a_conversion_that_fails_is_worded_as_the_host_expects() {
    let (api, mut crd) = (namespace(), crd("Unconverted"));
    // The garbage collector reads the preferred version, which needs no conversion.
    let older = merged(crd["spec"]["versions"][0].clone(), json!({"name": "v1beta1", "storage": false}));
    crd["spec"]["versions"].as_array_mut().unwrap().push(older);
    let webhook =
        json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": format!("https://{}", lasting_address())}});
    api.add_crd(&merged(crd, json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}})));
    api.create(object("Unconverted", "a", json!({})), "test");
    let path = api.path("Unconverted", "a").replace("/v1/", "/v1beta1/");
    is_refused(500, wording::CONVERSION_FAILED, || api.send("GET", &path, JSON, &Value::Null));
    api.delete(CRD, "unconverteds.test.trimtab.dev");
}

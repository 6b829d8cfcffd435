//! A webhook gains no power.

use super::*;

const REFUSE_ALL: &str = r#"from trimtab import Failure
def validate(cx, object, old):
    raise Failure("Never", "not ever")
def validate_delete(cx, object):
    raise Failure("Never", "not ever")
"#;

fn try_labelled(api: &Api, name: &str, metadata: Value) -> String {
    refusal(api.try_apply(object("Puppet", name, json!({"metadata": metadata, "spec": {}})), "", "test"))
}

#[test]
fn a_webhook_is_asked_only_about_its_own_kind_namespace_and_selectors() {
    let selectors = json!({
        "labelSelector": {"matchLabels": {"tier": "web"}},
        "annotationSelector": {"matchExpressions": [{"key": "a.org/skip", "operator": "NotIn", "values": ["\"yes\""]}]},
    });
    let mut world = guarded_by(REFUSE_ALL, &[], json!({"for": selectors}));
    let (web, other) = (json!({"labels": {"tier": "web"}}), world.new_namespace(&format!("{}-b", world.namespace)));
    assert_mentions(&try_labelled(&world, "a", web.clone()), &["not ever"]);
    // Any call would now fail.
    world.kill_host();
    assert_mentions(&try_labelled(&world, "a", web.clone()), &["failed calling"]);
    assert_eq!(try_labelled(&other, "a", web.clone()), "");
    assert_eq!(try_labelled(&world, "b", json!({"labels": {"tier": "db"}})), "");
    assert_eq!(try_labelled(&world, "c", merged(web.clone(), json!({"annotations": {"a.org/skip": "\"yes\""}}))), "");
    world.apply(object("ConfigMap", "a", json!({"metadata": web})));
}

#[test]
fn an_account_that_may_not_change_objects_cannot_mutate_them_and_loses_its_say_with_its_rights() {
    let world = guarded_by(GUARD, &[], json!({}));
    let module = least_rules().remove(1);
    world.grant(&[module, rule(&["puppets"], &["get", "list", "watch"]), rule(&["puppets/status"], &["patch"])]);
    assert_mentions(&world.await_reason("MissingRights"), &["patch", "puppets"]);
    let create = || world.try_apply(object("Puppet", "a", json!({"spec": {}})), "", "test").1["spec"].take();
    eventually(create, json!({}));
    eventually(|| world.field("Reconciler", "main", "/status/webhooks/names/0"), Value::Null);
    set_script(&world, REFUSE_ALL);
    world.await_reason("RolloutHeld");
    world.patch("Reconciler", "main", json!({"spec": {"rollout": {"strategy": "Immediate"}}}));
    world.await_ready();
    assert_mentions(&try_puppet(&world, "b", json!({})), &["not ever"]);
}

#[test]
fn no_webhook_blocks_the_removal_of_a_finalizer_or_of_a_namespace() {
    let mut world = World::new(&[WEBHOOKS]);
    let held = json!({"metadata": {"finalizers": ["a.org/one", "a.org/two", "a.org/three"]}});
    for (kind, content) in [("Puppet", json!({"spec": {"k": "v"}})), ("Secret", json!({"stringData": {"k": "v"}}))] {
        world.apply(object(kind, "held", merged(held.clone(), content)));
    }
    set_up(&world, REFUSE_ALL, json!({}));
    let of_secrets = json!({"for": {"apiVersion": "v1", "kind": "Secret"}, "module": {"configMap": {"key": "app.py"}}});
    world.set_reconciler("secrets", of_secrets);
    eventually(|| ["main", "secrets"].map(|name| world.condition_of(name, "Ready")["status"].take()), ["True"; 2]);
    let leave = |world: &World, kind, finalizers: Value, more| {
        let patch = merged(json!({"metadata": {"finalizers": finalizers}}), more);
        refusal(world.send("PATCH", &world.path(kind, "held"), MERGE, &patch))
    };
    for (kind, edit) in [("Puppet", json!({"spec": {"k": "w"}})), ("Secret", json!({"stringData": {"k": "w"}}))] {
        for smuggled in [edit, json!({"metadata": {"labels": {"k": "w"}}})] {
            assert_mentions(&leave(&world, kind, json!(["a.org/one"]), smuggled), &["not ever"]);
        }
        assert_eq!(leave(&world, kind, json!(["a.org/one", "a.org/two"]), json!({})), "");
    }
    world.kill_host();
    for kind in ["Puppet", "Secret"] {
        assert_eq!(leave(&world, kind, json!([]), json!({})), "");
    }
    if !lacks_controller_manager() {
        world.start_host();
        world.delete("Namespace", &world.namespace);
        eventually(
            || (world.exists("Namespace", &world.namespace), configurations(&world, VALIDATING).len()),
            (false, 0),
        );
    }
}

#[test]
fn a_cluster_wide_webhook_blocks_neither_the_hosts_namespace_nor_its_resources() {
    let mut world = World::serving_all(ControlPlane::start(), "ClusterReconciler", &[WEBHOOKS]);
    set_up(&world, REFUSE_ALL, json!({"for": {"apiVersion": "v1", "kind": "Secret"}}));
    world.await_ready();
    let secret = |api: &Api| refusal(api.try_apply(object("Secret", "a", json!({})), "", "test"));
    assert_mentions(&secret(&world), &["validate.main.clusterreconciler.trimtab.dev", "not ever"]);
    let own = json!({"apiVersion": "trimtab.dev/v1alpha1", "kind": "Reconciler"});
    world.set_reconciler("own", json!({"for": own, "module": {"configMap": {"key": "app.py"}}}));
    eventually(|| world.condition_of("own", "Ready")["reason"].take(), "WebhookNotAllowed");
    world.kill_host();
    assert_eq!([secret(&world.at_home()), secret(&world.in_namespace("kube-system"))], ["", ""]);
}

#[test]
fn only_a_cluster_reconciler_converts() {
    let world = World::new(&[WEBHOOKS]);
    set_up(&world, "def convert(object, api_version):\n    return object", json!({}));
    assert_mentions(&world.await_reason("WebhookNotAllowed"), &["--cluster"]);
}

#[test]
fn the_endpoint_answers_only_at_a_signed_path_and_only_about_that_reconcilers_objects() {
    let world = World::new(&[&format!("--webhook-listen={}", lasting_address())]);
    set_up(&world, GUARD, json!({}));
    world.await_ready();
    world.apply(config_map("private", "hunter2"));
    let url = || text(&configurations(&world, VALIDATING)[0]["webhooks"][0]["clientConfig"]["url"]);
    let ask = |url: &str, kind: &str, namespace: &str| {
        let check = "raise Failure('Seen', cx.get(kinds.CONFIG_MAP, 'private')['data']['k'])";
        let object =
            object(kind, "a", json!({"metadata": {"namespace": namespace}, "spec": {"size": 1, "check": check}}));
        let kind = json!({"group": "test.trimtab.dev", "version": "v1", "kind": kind});
        let review = json!({"request": {"uid": "1", "kind": kind, "operation": "CREATE", "object": object}});
        let (code, answer) = curl(url, &["--insecure", "--data", &review.to_string()]);
        (code, answer.contains("hunter2"))
    };
    let (first, own) = (url(), &*world.namespace);
    assert_eq!(ask(&first, "Puppet", own), (200, true));
    assert_eq!([ask(&first, "Puppet", "default"), ask(&first, "Other", own)], [(200, false); 2]);
    let unsigned = first.rsplit_once('/').unwrap().0;
    for forged in [unsigned.into(), format!("{unsigned}/{}", "0".repeat(64)), first.replace("/validate/", "/mutate/")] {
        assert_eq!(ask(&forged, "Puppet", own), (404, false), "{forged}");
    }

    // The API server quotes the URL to whoever writes during an outage.
    let mut world = world;
    world.kill_host();
    world.start_host();
    let status = || curl(&first, &["--insecure", "--data", "{}"]).0;
    eventually(status, 400);
    eventually(status, 404);
    assert_eq!(try_puppet(&world, "a", json!({})), "");
}

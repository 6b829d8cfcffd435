//! Tracked reads, and plain writes as later runs see them.

use crate::support::*;

fn watches_opened(world: &World, resource: &str) -> usize {
    world.requests().iter().filter(|it| it.is_opening && it.resource == resource).count()
}

#[test]
fn an_object_runs_again_when_what_it_read_appears_changes_or_goes() {
    let world = World::with_puppet(json!({}));
    assert_eq!(world.play("reader", &[step("get", "ConfigMap", "input")]), json!(["absent"]));
    for value in ["one", "two"] {
        world.apply(config_map("input", value));
        eventually(|| world.results("reader"), json!([{"k": value}]));
    }
    world.delete("ConfigMap", "input");
    eventually(|| world.results("reader"), json!(["absent"]));
}

#[test]
fn an_object_runs_again_when_something_enters_or_leaves_its_list() {
    let world = World::with_puppet(json!({}));
    let list = |options| with_options(step("list", "Secret", ""), options);
    world.play("by-label", &[list(json!({"labelSelector": "tier in (a,b)"}))]);
    world.play("by-field", &[list(json!({"fieldSelector": "type=example.org/x"}))]);

    world.apply(object("Secret", "other", json!({})));
    world.apply(object("Secret", "match", json!({"type": "example.org/x", "metadata": {"labels": {"tier": "a"}}})));
    eventually(|| [world.results("by-label"), world.results("by-field")], [json!([["match"]]), json!([["match"]])]);
    world.patch("Secret", "match", json!({"metadata": {"labels": {"tier": "c"}}}));
    eventually(|| world.results("by-label"), json!([[]]));
}

#[test]
fn neither_a_live_read_nor_an_unread_object_causes_a_run() {
    let world = World::with_puppet(json!({}));
    world.apply(config_map("input", "one"));
    let live = with_options(step("get", "ConfigMap", "input"), json!({"live": true}));
    let first = world.play("live", &[live, step("get", "ConfigMap", "other"), clock()]);
    world.play("tracked", &[step("get", "ConfigMap", "input")]);

    world.apply(config_map("input", "two"));
    eventually(|| world.results("tracked"), json!([{"k": "two"}]));
    world.rerun("tracked");
    assert_eq!(world.results("live"), first);
}

#[test]
fn many_readers_share_one_watch_which_ends_with_the_last() {
    let world = World::with_puppet(json!({}));
    let readers: Vec<_> = (0..10).map(|n| format!("reader-{n}")).collect();
    for reader in &readers {
        world.play(reader, &[step("get", "Secret", "$name")]);
    }
    let open = || {
        let watches = world.requests().into_iter().filter(|it| it.verb == "watch" && it.resource == "secrets");
        watches.map(|it| if it.is_opening { 1 } else { -1 }).sum::<i32>()
    };
    eventually(open, 1);
    readers.iter().for_each(|reader| world.delete("Puppet", reader));
    eventually(open, 0);
    assert!(watches_opened(&world, "secrets") < readers.len());
}

/// The API server allows 100 streams on one.
#[test]
fn watches_share_connections_and_are_all_open_at_once() {
    let world = World::with_puppet(json!({}));
    let by_field = with_options(step("list", "ConfigMap", ""), json!({"fieldSelector": "metadata.name=input-$n"}));
    world.play("reader", &[json!({"op": "repeat", "times": 150, "step": by_field})]);
    let open = || {
        let watches = world.requests().into_iter().filter(|it| it.verb == "watch" && it.resource == "configmaps");
        watches.map(|it| if it.is_opening { 1 } else { -1 }).sum::<i32>()
    };
    eventually(|| open() > 150 && world.host().sockets() < 30, true);
    let runs = world.runs("reader");
    world.apply(config_map("input-149", ""));
    eventually(|| world.runs("reader") > runs, true);
}

/// Invariant: read your writes.
#[test]
fn a_run_sees_the_earlier_writes_made_for_its_object() {
    let world = World::with_puppet(json!({}));
    let count = merged(step("count", "ConfigMap", "counter"), json!({"until": 150}));
    // Several counts in each run, and many runs in a row: no watch keeps up with that.
    world.set_puppet("parent", json!({"steps": [{"op": "repeat", "times": 3, "step": count}], "status": false}));
    eventually(|| world.field("ConfigMap", "counter", "/data/n"), "150");
    world.rerun("parent");
    assert_eq!(world.writes_to("configmaps").len(), 150, "a stale read would have written a number twice");
}

/// Invariant: read your writes.
#[test]
fn every_kind_of_read_sees_every_kind_of_write_at_once() {
    let world = World::with_puppet(json!({}));
    let labelled = merged(config_map("x", "one"), json!({"metadata": {"labels": {"a": "b"}}}));
    let reads = [
        step("get", "ConfigMap", "x"),
        with_options(step("list", "ConfigMap", ""), json!({"labelSelector": "a=b"})),
        with_options(step("list", "ConfigMap", ""), json!({"fieldSelector": "metadata.name=x"})),
        step("children", "ConfigMap", ""),
    ];
    let writes = [
        ensure(labelled),
        merged(
            step("patch", "ConfigMap", "x"),
            json!({"object": "{\"data\": {\"k\": \"two\"}, \"metadata\": {\"labels\": {\"a\": null}}}"}),
        ),
        step("delete", "ConfigMap", "x"),
    ];
    let steps: Vec<_> =
        reads.iter().cloned().chain(writes.into_iter().flat_map(|write| [&[write], &reads[..]].concat())).collect();
    let expected = json!([
        "absent", [], [], [],
        {"k": "one"}, {"k": "one"}, ["x"], ["x"], ["x"],
        {"k": "two"}, {"k": "two"}, [], ["x"], ["x"],
        "deleted", "absent", [], [], [],
    ]);
    assert_eq!(world.play("parent", &steps), expected);
}

#[test]
fn a_forbidden_read_is_the_same_error_whether_or_not_the_object_exists() {
    let world = World::with_puppet(json!({}));
    world.grant(&least_rules());
    world.apply(object("Secret", "present", json!({"stringData": {"k": "v"}})));
    let results = world.play("reader", &["present", "missing"].map(|name| attempt(step("get", "Secret", name))));
    assert_eq!(results[0]["error"], "Forbidden");
    assert_eq!(results[0].to_string().replace("present", "missing"), results[1].to_string());

    world.grant(&[least_rules(), vec![rule(&["secrets"], &["get", "list", "watch"])]].concat());
    eventually(|| world.results("reader"), json!([{"k": base64("v")}, "absent"]));
}

#[test]
fn what_may_be_got_but_not_watched_is_read_live_and_polled() {
    let world = World::with_puppet(json!({}));
    world.grant(&[least_rules(), vec![rule(&["secrets"], &["get"])]].concat());
    assert_eq!(world.play("reader", &[step("get", "Secret", "input")]), json!(["absent"]));
    assert_mentions(&world.await_event("reader", "ReadNotTracked"), &["Secret", "grant list and watch"]);
    world.apply(object("Secret", "input", json!({})));
    eventually(|| world.results("reader"), json!([{}]));
}

#[test]
fn everything_but_the_hosts_own_business_is_impersonated() {
    let world = World::with_puppet(json!({"config": {"finalizes": true}}));
    world.play(
        "parent",
        &[ensure(service("child")), step("get", "Secret", "x"), json!({"op": "event", "reason": "Hello"})],
    );
    world.await_event("parent", "Hello");
    let (own, impersonated): (Vec<_>, Vec<_>) = world.requests().into_iter().partition(|it| it.impersonated.is_empty());
    for request in own {
        let kept_for_finalize = ["serviceaccounts", "roles", "rolebindings"];
        assert!(
            [&["reconcilers", "reconcilers/status", "events", "leases"][..], &kept_for_finalize]
                .concat()
                .contains(&&*request.resource),
            "{request:?}"
        );
    }
    assert!(impersonated.iter().any(|it| it.resource == "configmaps" && it.uri.contains("module")));
    assert!(
        impersonated.iter().all(|it| it.impersonated == format!("system:serviceaccount:{}:guest", world.namespace))
    );
}

#[test]
fn an_option_that_the_host_does_not_know_is_refused() {
    let world = World::with_puppet(json!({}));
    world.apply(config_map("input", ""));
    let results =
        world.play("parent", &[attempt(with_options(step("delete", "ConfigMap", "input"), json!({"onlyIf": "x"})))]);
    assert_mentions(&text(&results[0]["message"]), &["unknown field `onlyIf`"]);
    assert!(world.exists("ConfigMap", "input"));
}

#[test]
fn a_run_that_lists_its_children_and_then_makes_one_runs_again() {
    let world = World::with_puppet(json!({}));
    world.set_puppet("parent", json!({"steps": [step("children", "ConfigMap", ""), ensure(config_map("child", ""))]}));
    eventually(|| world.field("Puppet", "parent", "/status/results/0"), json!(["child"]));
}

#[test]
fn a_write_that_changes_nothing_does_not_wake_a_list_by_field() {
    let world = World::with_puppet(json!({}));
    let list = with_options(step("list", "ConfigMap", ""), json!({"fieldSelector": "metadata.name=other"}));
    world.play("parent", &[list, json!({"op": "apply", "object": config_map("x", "")})]);
    world.play("witness", &[]);
    (0..3).for_each(|_| world.rerun("witness"));
    assert!(world.writes_to("configmaps").len() <= 2, "one that makes the object, and one that finds it made");
}

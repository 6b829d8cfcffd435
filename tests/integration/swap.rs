//! Changing the module or the config while the Reconciler runs.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use crate::support::*;

fn tagged(tag: &str) -> Value {
    json!({"config": {"tag": tag}})
}

/// Invariant: one writer.
#[test]
fn twenty_swaps_during_a_stream_of_edits_lose_none() {
    let world = World::with_puppet(tagged("0"));
    let edit = |object: usize, edit: u32| {
        world.set_puppet(
            &format!("p{object}"),
            json!({"steps": [ensure(config_map("$name", &format!("edit {edit} by $tag")))]}),
        );
    };
    let mut edits = [0; 200];
    (0..edits.len()).for_each(|object| edit(object, 0));

    let swapping = AtomicBool::new(true);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(5);
            for _ in (0..100_000).take_while(|_| swapping.load(Ordering::Relaxed)) {
                let object = random.usize(..edits.len());
                edits[object] += 1;
                edit(object, edits[object]);
                // Flat out, the edits would take the machine from the swaps, and so never end.
                std::thread::sleep(std::time::Duration::from_millis(100));
            }
        });
        let swaps = scope.spawn(|| {
            for swap in 1..=20 {
                let former = world.active("revision");
                match swap % 2 {
                    1 => world.set_module(&build_of("puppet", swap)),
                    _ => world.set_reconciler("main", tagged(&swap.to_string())),
                }
                eventually(|| world.active("revision") != former, true);
            }
        });
        let swapped = swaps.join();
        swapping.store(false, Ordering::Relaxed);
        swapped.unwrap();
    });
    assert!(edits.iter().sum::<u32>() >= 20, "the edits ran beside the swaps");

    let behind = || {
        let children = world.list("ConfigMap");
        let statuses = world.list("Puppet").into_iter().filter(|it| {
            it["status"]["observedGeneration"] != it["metadata"]["generation"] || it["status"]["tag"] != "20"
        });
        let is_last = |object: usize| {
            children.iter().any(|it| {
                it["metadata"]["name"] == format!("p{object}")
                    && it["data"]["k"] == format!("edit {} by 20", edits[object])
            })
        };
        ((0..edits.len()).filter(|&object| !is_last(object)).count(), statuses.count())
    };
    eventually(behind, (0, 0));
    let fills = world
        .requests()
        .into_iter()
        .filter(|it| it.verb == "list" && it.resource == "puppets" && it.uri.contains("limit=500"));
    assert_eq!(fills.count(), 1, "the watch stayed up");
}

/// Invariant: one writer.
#[test]
fn a_new_revision_waits_for_the_old_ones_run() {
    let revision = |tag| merged(tagged(tag), json!({"limits": {"timeout": "5m"}}));
    let world = World::with_puppet(revision("old"));
    let begin = json!({"op": "apply", "object": object("Secret", "$tag-began", json!({}))});
    world.release("new");
    world.set_puppet("parent", json!({"steps": [begin, wait_for("$tag"), ensure(config_map("child", "$tag"))]}));
    eventually(|| world.exists("Secret", "old-began"), true);

    world.set_reconciler("main", revision("new"));
    world.set_puppet("witness", json!({}));
    eventually(|| world.field("Puppet", "witness", "/status/tag"), "new");
    world.rerun("witness");
    assert!(!world.exists("Secret", "new-began") && !world.exists("ConfigMap", "child"));

    world.release("old");
    eventually(|| world.field("Puppet", "parent", "/status/tag"), "new");
    let writes = world.requests().into_iter().filter(|it| it.is_write() && !it.impersonated.is_empty());
    assert_eq!(
        Vec::from_iter(writes.map(|it| it.name).filter(|name| name != "witness")),
        ["old-began", "child", "parent", "new-began", "child", "parent"]
    );
    assert_eq!(world.value("child"), "new");
}

/// Invariant: last good revision.
#[test]
fn a_bad_update_never_stops_the_last_good_revision_even_across_a_restart() {
    let mut world = World::with_puppet(tagged("first"));
    world.set_reconciler("main", tagged("good"));
    world.await_ready();
    let good = world.active("revision");
    let works = |world: &World, edit: &str| {
        assert_eq!(
            world.play("parent", &[ensure(config_map("child", &format!("{edit} $tag")))])[0]["k"],
            format!("{edit} good")
        );
        assert!(world.holds("Serving") && !world.holds("Ready"));
        assert_eq!(world.active("revision"), good);
    };

    world.set_module(b"garbage");
    world.set_reconciler("main", tagged("bad"));
    world.await_reason("InvalidModule");
    works(&world, "before");
    world.restart_on_an_empty_disk();
    works(&world, "after");

    world.delete("ConfigMap", "module");
    world.await_reason("ModuleNotFound");
    drop(world.take_host());
    world.start_host();
    works(&world, "killed");
}

/// Invariant: last good revision.
#[test]
fn a_revision_that_crashes_on_real_objects_is_not_activated() {
    let world = World::with_puppet(json!({}));
    world.play("parent", &[ensure(config_map("child", "one"))]);
    let crashing = json!({"steps": [ensure(config_map("child", "one")), {"op": "panic", "message": "a new bug"}]});
    world.set_reconciler("main", json!({"config": {"script": crashing}}));
    assert_mentions(&world.await_reason("RolloutHeld"), &["GuestTrapped", "/parent", "a new bug"]);
    assert_eq!(world.play("parent", &[ensure(config_map("child", "two"))]), json!([{"k": "two"}]));
}

#[test]
fn an_object_that_crashes_every_revision_does_not_block_a_swap() {
    let world = World::with_puppet(json!({}));
    world.set_puppet("parent", json!({"steps": [{"op": "panic"}]}));
    world.await_event("parent", "GuestTrapped");
    world.set_reconciler("main", tagged("new"));
    world.await_ready();
}

#[test]
fn a_new_reconciler_does_not_inherit_the_revision_of_a_namesake() {
    let mut world = World::with_puppet(json!({}));
    world.stop_host();
    world.delete("Reconciler", "main");
    world.set_module(b"garbage");
    world.set_reconciler("main", json!({}));
    world.start_host();
    world.await_reason("InvalidModule");
    assert!(!world.holds("Serving"));
}

#[test]
fn with_a_pin_writing_the_config_map_does_not_change_the_code() {
    let (old, new) = (guest("puppet"), build_of("puppet", 0));
    let world = World::with_puppet(json!({"module": {"digest": digest(&old)}}));
    world.set_module(&gzip(&new));
    assert_mentions(&world.await_reason("DigestMismatch"), &[&digest(&old), &digest(&new)]);
    assert_eq!(world.active("digest"), digest(&old));

    world.set_reconciler("main", json!({"module": {"digest": digest(&new)}}));
    world.await_ready();
    assert_eq!(world.active("digest"), digest(&new), "the digest is that of the gunzipped module");
}

/// Invariant: last good revision.
#[test]
fn an_update_to_a_version_that_is_not_served_leaves_the_last_good_revision() {
    let world = World::with_puppet(json!({}));
    let kind = json!({"apiVersion": "test.trimtab.dev/v2", "kind": "Puppet"});
    let good = world.active("revision");
    world.set_reconciler("main", json!({"for": kind, "config": {"for": kind}}));
    assert_mentions(&world.await_reason("KindNotServed"), &["test.trimtab.dev/v2"]);
    assert_eq!((world.play("parent", &[]), world.active("revision")), (json!([]), good));
}

/// Invariant: last good revision.
#[test]
fn a_crashing_revision_does_not_slip_in_while_there_is_nothing_to_try_it_on() {
    let mut world = World::with_puppet(json!({}));
    world.play("parent", &[]);
    let good = world.active("revision");
    world.stop_host();
    world.set_reconciler("main", json!({"config": {"script": {"steps": [{"op": "panic"}]}}}));
    world.grant(&least_rules()[1..]);
    world.start_host();
    world.await_reason("Forbidden");
    world.grant(&least_rules());
    assert_mentions(&world.await_reason("RolloutHeld"), &["GuestTrapped"]);
    assert_eq!(world.active("revision"), good);
}

/// Invariant: last good revision.
#[test]
fn a_stored_revision_that_was_out_of_reach_at_first_is_not_lost_to_a_bad_one() {
    let (mut world, proxy) = World::behind_a_proxy(|_| Fault::None);
    world.run_puppet(json!({"config": {"tag": "good"}}));
    world.play("parent", &[json!({"op": "allocate", "amount": 20})]);
    world.stop_host();
    world.set_reconciler("main", json!({"config": {"tag": "bad"}, "limits": {"memory": "16Mi"}}));

    // The store answers only once the new revision is loaded.
    let host = Arc::new(OnceLock::new());
    let started = host.clone();
    proxy.set_rule(move |request| {
        let is_out_of_reach = request.uri.contains("/secrets/revision-") && !has_loaded_a_module(*started.wait());
        if is_out_of_reach { Fault::Refuse(503, "ServiceUnavailable") } else { Fault::None }
    });
    let good = world.active("revision");
    world.start_host();
    host.set(world.host().id()).unwrap();
    assert_mentions(&world.await_reason("RolloutHeld"), &["MemoryLimitExceeded"]);
    assert_eq!((world.active("revision"), world.holds("Serving")), (good, true));
}

/// Invariant: last good revision. Those that start together share one list of the revision store.
#[test]
fn many_reconcilers_each_take_up_their_own_revision_after_a_restart() {
    let mut world = World::with_puppet(json!({"for": {"labelSelector": {"matchLabels": {"of": "main"}}}}));
    let names = Vec::from_iter((0..12).map(|n| format!("other-{n}")));
    for name in &names {
        let selector = json!({"labelSelector": {"matchLabels": {"of": name}}});
        world.set_reconciler(name, json!({"for": selector, "config": {"tag": name}}));
    }
    names.iter().for_each(|name| eventually(|| world.condition_of(name, "Ready")["status"].clone(), "True"));
    world.stop_host();
    world.set_module(b"no module");
    for name in &names {
        world.apply(object("Puppet", name, json!({"metadata": {"labels": {"of": name}}, "spec": {}})));
    }
    world.start_host();
    names.iter().for_each(|name| eventually(|| world.field("Puppet", name, "/status/tag"), name.as_str()));
}

/// Invariant: one writer.
#[test]
fn an_object_that_waits_for_a_slot_gets_the_revision_that_is_active_when_it_has_one() {
    let world = World::new(&["--max-concurrency", "1", LISTEN]);
    let only = |operator| json!({"labelSelector": {"matchExpressions": [{"key": "busy", "operator": operator}]}});
    let spec = |tag| json!({"for": only("DoesNotExist"), "config": {"tag": tag}, "rollout": {"strategy": "Immediate"}});
    world.run_puppet(spec("old"));
    world.set_reconciler("other", json!({"for": only("Exists"), "limits": {"timeout": "5m"}}));
    world.apply(object(
        "Puppet",
        "busy",
        json!({"metadata": {"labels": {"busy": ""}}, "spec": {"steps": [wait_for("slot")]}}),
    ));
    world.await_start("busy");
    world.set_puppet("waiting", json!({"steps": [{"op": "apply", "object": config_map("by-$tag", "")}]}));
    let main = format!("controller=\"{}/main\"", world.namespace);
    let gauges = ["workqueue_depth", "controller_runtime_active_workers"];
    eventually(|| gauges.iter().filter_map(|it| sample(&world.metrics(), it, &[&main])).sum::<f64>(), 1.0);

    world.run_puppet(spec("new"));
    world.release("slot");
    eventually(|| world.exists("ConfigMap", "by-new"), true);
    assert!(!world.exists("ConfigMap", "by-old"));
}

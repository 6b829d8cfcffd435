use super::*;

fn canary(pause: &str) -> Value {
    json!({"strategy": "Canary", "steps": [10, 50], "pause": pause})
}

/// The Puppets that the revision `new` has ever written for, given that it makes Secrets.
fn touched(world: &World) -> usize {
    std::collections::BTreeSet::from_iter(
        world
            .requests()
            .into_iter()
            .filter(|it| it.is_write() && it.resource == "secrets" && !it.impersonated.is_empty())
            .map(|it| it.name),
    )
    .len()
}

#[test]
fn a_fault_that_shows_only_after_real_writes_is_rolled_back_at_the_first_step_and_not_tried_again() {
    let mut world = converged(40, canary("1h"));
    let good = world.active("revision");
    // Its second run finds what its first has made.
    let steps = [
        step("get", "Secret", "$name"),
        child(),
        json!({"op": "create", "object": object("Secret", "$name", json!({}))}),
    ];
    world.set_reconciler("main", scripted("new", &steps, canary("1h")));
    assert_mentions(&world.await_reason("RolledBack"), &["at 10% of the objects", "AlreadyExists"]);
    assert_eq!(candidate(&world, "/shadow/failed"), 0);
    eventually(
        || (tagged(&world, "old").len(), world.list("ConfigMap").iter().filter(|it| it["data"]["k"] == "old").count()),
        (40, 40),
    );
    assert_eq!((touched(&world), world.active("revision")), (4, good));

    let tries =
        |world: &World| world.requests().iter().filter(|it| it.resource == "secrets" && it.verb == "create").count();
    let before = tries(&world);
    world.restart_on_an_empty_disk();
    world.nudge("Puppet", "p0");
    // The answer comes only once the candidate has been looked at again.
    exits(0, &mut world.command(&["logs", "main"]));
    assert_mentions(&world.await_reason("RolledBack"), &["at 10%"]);
    assert_eq!(tries(&world), before);

    world.set_reconciler("main", scripted("new", &steps, canary("2h")));
    eventually(|| tries(&world) > before, true);
}

#[test]
fn a_hot_loop_is_rolled_back() {
    let world = converged(10, canary("1h"));
    let counting = merged(step("count", "ConfigMap", "$name-count"), json!({"until": 1_000_000}));
    world.set_reconciler("main", scripted("new", &[child(), counting], canary("1h")));
    assert_mentions(&world.await_reason("RolledBack"), &["HotLoop"]);
    eventually(|| tagged(&world, "old").len(), 10);
}

#[test]
fn shares_are_stable_and_grow_and_outlast_a_change_of_replica() {
    let [mut holder, world] = World::new(&[]).holder_and_standby(scripted("old", &[child()], canary("1h")));
    populate(&world, 20);
    let roll = |steps: Value, pause: &str| {
        world.set_reconciler("main", scripted("new", &[child()], merged(canary(pause), json!({"steps": steps}))));
    };
    roll(json!([10, 50]), "1h");
    eventually(|| (candidate(&world, "/canary/percent"), tagged(&world, "new").len()), (json!(10), 2));
    let (first, step, writes) = (tagged(&world, "new"), candidate(&world, "/canary"), world.writes_to("configmaps"));

    holder.stop_host();
    eventually(|| world.holder("main"), world.replica_name.clone());
    first.iter().for_each(|name| world.nudge("Puppet", name));
    assert_eq!(
        (&tagged(&world, "new"), candidate(&world, "/canary"), world.writes_to("configmaps")),
        (&first, step, writes)
    );

    let seen = world.watch("Reconciler", "main").map(|it| it["status"]["candidate"]["canary"]["percent"].as_i64());
    roll(json!([10, 50, 80]), "2s");
    let mut percents = Vec::from_iter(seen.map_while(|percent| percent));
    percents.dedup();
    assert_eq!(percents, [10, 50, 80]);
    world.await_ready();
    eventually(|| tagged(&world, "new").len(), 20);
    assert_eq!(world.writes_to("configmaps").len(), 40, "no object went back and forth");
}

#[test]
fn a_newer_push_supersedes_a_canary_and_objects_that_failed_before_are_not_held_against_it() {
    let world = World::with_puppet(json!({"config": {"tag": "old"}}));
    (0..10).for_each(|n| drop(world.set_puppet(&format!("p{n}"), json!({"verdict": "terminal"}))));
    eventually(|| tagged(&world, "old").len(), 10);
    let push = |tag: &str, pause: &str| {
        world.set_reconciler("main", json!({"config": {"tag": tag}, "rollout": canary(pause)}))
    };
    push("new", "1h");
    eventually(|| tagged(&world, "new").len(), 1);
    push("newer", "1h");
    eventually(|| (tagged(&world, "new").len(), tagged(&world, "newer").len()), (0, 1));

    world.set_module(b"garbage");
    world.await_reason("InvalidModule");
    eventually(|| (tagged(&world, "old").len(), candidate(&world, "")), (10, Value::Null));
    world.set_module(&guest("puppet"));
    push("newest", "1s");
    eventually(|| tagged(&world, "newest").len(), 10);
}

#[test]
fn a_canary_waits_while_its_objects_cannot_be_watched() {
    let mut world = converged(10, canary("1h"));
    let good = world.active("revision");
    world.set_reconciler("main", scripted("new", &[child()], canary("1h")));
    eventually(|| tagged(&world, "new").len(), 1);
    world.stop_host();
    world.grant(&least_rules()[1..]);
    world.start_host();
    world.await_reason("Forbidden");
    world.grant(&[rule(&["*"], &["*"])]);
    assert_mentions(&world.await_reason("Canary"), &["has 10%"]);
    assert_eq!((world.active("revision"), tagged(&world, "new").len()), (good, 1));
}

#[test]
fn a_canary_goes_on_while_the_modules_config_map_cannot_be_watched_or_read() {
    let (world, proxy) = World::behind_a_proxy(|request| {
        if request.is_watch() && request.uri.contains("%3Dmodule") { Fault::Expire } else { Fault::None }
    });
    world.run_puppet(scripted("old", &[child()], canary("1h")));
    populate(&world, 10);
    world.set_reconciler("main", scripted("new", &[child()], canary("1h")));
    eventually(|| tagged(&world, "new").len(), 1);
    let (step, first) = (candidate(&world, "/canary"), tagged(&world, "new"));

    // The first watch expires at the edit. The second stays open, so then it is the read that fails.
    for action in ["watching", "reading"] {
        proxy.set_rule(|request| match request.uri.contains("%3Dmodule") {
            true => Fault::Refuse(503, "ServiceUnavailable"),
            false => Fault::None,
        });
        world.patch("ConfigMap", "module", json!({"metadata": {"annotations": {"touched": action}}}));
        assert_mentions(&world.await_reason("ServiceUnavailable"), &[action]);
        world.rerun(&first[0]);
        assert_eq!((candidate(&world, "/canary"), &tagged(&world, "new")), (step.clone(), &first), "{action}");
        proxy.set_rule(|_| Fault::None);
        world.await_reason("Canary");
        assert_eq!(candidate(&world, "/canary"), step);
    }
}

#[test]
fn a_canary_is_not_judged_by_the_runs_that_the_active_revision_made_while_it_could_not_be_loaded() {
    let policy = json!({"strategy": "Canary", "steps": [50], "pause": "1h"});
    let mut world = converged(2, policy.clone());
    let good = world.active("revision");
    world.release("gate");
    let spec = scripted("new", &[wait_for("gate"), child()], policy);
    let config = declaring(&[rule(&["secrets"], &["get"])]);
    world.set_reconciler("main", merged(spec, json!({"limits": {"timeout": "5m"}, "config": config})));
    eventually(|| tagged(&world, "new").len(), 1);

    world.stop_host();
    world.delete("ConfigMap", "gate");
    let long_ago = json!({"status": {"candidate": {"canary": {"since": "2000-01-01T00:00:00Z"}}}});
    world.patch("Reconciler", "main/status", long_ago);
    world.grant(&[&least_rules()[..], &[rule(&["configmaps"], &["*"])]].concat());
    world.start_host();
    eventually(|| tagged(&world, "old").len(), 2);
    world.await_reason("MissingRights");
    world.grant(&[rule(&["*"], &["*"])]);
    world.await_reason("Canary");
    assert_eq!(world.active("revision"), good);
    world.release("gate");
    world.await_ready();
}

#[test]
fn by_default_a_candidate_that_sends_http_is_rolled_back_if_it_crashes_and_takes_over_if_it_is_sound() {
    let world = converged(10, json!({}));
    let good = world.active("revision");
    world.set_reconciler("main", scripted("bad", &[fetch(), json!({"op": "panic", "message": "late"})], json!({})));
    assert_mentions(&world.await_reason("RolledBack"), &["at 10% of the objects", "GuestTrapped"]);
    assert_eq!((candidate(&world, "/shadow/undecided"), world.active("revision")), (json!(10), good));

    world.set_reconciler("main", scripted("new", &[fetch(), child()], json!({})));
    world.await_ready();
    eventually(|| tagged(&world, "new").len(), 10);
}

#[test]
fn a_canary_whose_objects_never_converge_again_gets_no_further_and_is_rolled_back_at_the_deadline() {
    let world = converged(4, json!({}));
    let stuck = |deadline: &str| {
        let policy = json!({"strategy": "Canary", "steps": [25], "pause": "1s", "progressDeadline": deadline});
        merged(scripted("new", &[child()], policy), json!({"config": {"script": {"verdict": "progressing"}}}))
    };
    world.set_reconciler("main", stuck("4s"));
    assert_mentions(&world.await_reason("RolledBack"), &["at 25%", "ProgressDeadlineExceeded", "progressDeadline"]);
    eventually(|| tagged(&world, "old").len(), 4);
    assert_eq!(world.writes_to("configmaps").len(), 4 + 2, "one object went there and back");
}

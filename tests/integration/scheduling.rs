//! When objects run.

use crate::support::*;

#[test]
fn a_transient_failure_is_retried_and_a_terminal_one_is_not() {
    let world = World::with_puppet(json!({}));
    let play = |verdict| world.play_spec(verdict, json!({"steps": [clock()], "verdict": verdict}));
    let first = ["terminal", "progressing"].map(play);
    let mut last = play("transient");
    for _ in 0..4 {
        eventually(|| world.results("transient") != last, true);
        last = world.results("transient");
    }
    assert_eq!(["terminal", "progressing"].map(|name| world.results(name)), first);
}

#[test]
fn backoff_slows_one_object_while_a_requeue_timer_keeps_its_pace() {
    let world = World::with_puppet(json!({}));
    world.play_spec("failing", json!({"verdict": "transient"}));
    world.play_spec("timer", json!({"options": {"requeueAfterMs": 100}}));
    eventually(|| world.runs("timer") >= 20 + 2 * world.runs("failing"), true);
}

#[test]
fn the_longest_requeue_time_does_no_harm() {
    let world = World::with_puppet(json!({}));
    world.play_spec("parent", json!({"options": format!("{{\"requeueAfterMs\": {}}}", u64::MAX)}));
    assert_eq!(world.play("parent", &[json!({"op": "print"})]), json!(["printed"]));
}

#[test]
fn no_more_objects_run_at_once_than_the_concurrency_limit() {
    let world = World::new(&[]);
    let names = ["a", "b", "c", "d", "e", "f"];
    for name in names {
        world.set_puppet(name, json!({"steps": [clock(), wait_for("$name"), clock()]}));
    }
    world.run_puppet(json!({"limits": {"concurrency": 2, "timeout": "5m"}}));
    let started = || Vec::from_iter(names.into_iter().filter(|name| world.has_started(name)));
    for released in 0..names.len() {
        eventually(|| started().len(), names.len().min(released + 2));
        world.release(started().into_iter().find(|name| !world.exists("ConfigMap", name)).unwrap());
    }
    eventually(|| names.iter().all(|name| world.results(name).is_array()), true);
    let spans = names.map(|name| [0, 2].map(|at| text(&world.results(name)[at]).parse::<u128>().unwrap()));
    let at_once =
        spans.iter().map(|[moment, _]| spans.iter().filter(|[start, end]| start <= moment && moment < end).count());
    assert_eq!(at_once.max(), Some(2));
}

#[test]
fn a_suspended_reconciler_does_nothing_and_then_catches_up() {
    let world = World::with_puppet(json!({}));
    world.play("parent", &[ensure(config_map("child", "before"))]);
    world.set_reconciler("main", json!({"suspend": true}));
    world.await_reason("Suspended");
    assert!(!world.holds("Serving"));

    world.set_puppet("parent", json!({"steps": [ensure(config_map("child", "after"))]}));
    // A second Reconciler that has seen the edit shows that the first would have too.
    world.set_reconciler(
        "witness",
        json!({"config": {"script": {"steps": [ensure(config_map("witness", "seen"))], "status": false}}}),
    );
    eventually(|| world.value("witness"), "seen");
    assert_eq!(world.value("child"), "before");

    world.set_reconciler("main", json!({}));
    eventually(|| world.value("child"), "after");
}

#[test]
fn sigterm_lets_a_run_end_and_starts_no_other() {
    let mut world = World::new(&[LISTEN, "--shutdown-grace=5m"]);
    world.run_puppet(json!({"limits": {"concurrency": 1, "timeout": "5m"}}));
    world.set_puppet("running", json!({"steps": [wait_for("signal"), ensure(config_map("child", "made"))]}));
    world.await_start("running");
    world.set_puppet("waiting", json!({}));
    eventually(|| sample(&world.metrics(), "workqueue_depth", &[]), Some(1.0));
    let host = world.take_host();
    host.terminate();
    // It stops offering to serve when it stops starting runs.
    eventually(|| world.has_joined(), false);
    world.release("signal");
    assert!(host.wait().success());
    assert_eq!(["running", "waiting"].map(|name| world.results(name)), [json!(["waited", {"k": "made"}]), Value::Null]);
}

#[test]
fn a_second_signal_stops_the_host_at_once() {
    let mut world = World::new(&["--shutdown-grace=5m"]);
    world.run_puppet(json!({"limits": {"timeout": "5m"}}));
    world.set_puppet("running", json!({"steps": [wait_for("nothing")]}));
    world.await_start("running");
    let host = world.take_host();
    host.terminate();
    eventually(|| world.log().contains("stopping"), true);
    host.terminate();
    assert_eq!(host.wait().code(), Some(1));
    assert_mentions(&world.log(), &["second signal"]);
}

#[test]
fn an_idle_module_gives_up_most_of_its_pages_and_runs_again() {
    let world = World::with_puppet(json!({}));
    let resident_kib = || {
        let maps = std::fs::read_to_string(format!("/proc/{}/smaps", world.host().id())).unwrap();
        let sizes = maps.split(".cwasm\n").skip(1).map(|rest| rest.split_once("\nRss:").unwrap().1);
        sizes.map(|size| size.split_whitespace().next().unwrap().parse::<u64>().unwrap()).sum::<u64>()
    };
    world.play("parent", &[ensure(config_map("child", "before"))]);
    let busy = resident_kib();
    // What stays is the memory image of the pool's warm instances.
    eventually(|| resident_kib() * 2 < busy, true);
    world.set_puppet("parent", json!({"steps": [ensure(config_map("child", "after"))]}));
    eventually(|| world.field("ConfigMap", "child", "/data/k"), "after");
}

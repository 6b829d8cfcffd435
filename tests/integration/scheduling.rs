//! When objects run.

use crate::support::*;

#[test]
fn a_transient_failure_is_retried_and_a_terminal_one_is_not() {
    let world = World::with_puppet(json!({}));
    world.play_spec("terminal", json!({"verdict": "terminal"}));
    world.play_spec("progressing", json!({"verdict": "progressing"}));
    world.play_spec("transient", json!({"verdict": "transient"}));
    eventually(|| world.runs("transient") >= 5, true);
    assert_eq!([world.runs("terminal"), world.runs("progressing")], [1, 1]);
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
    let script = json!({"steps": [{"op": "clock"}, {"op": "sleep", "amount": 500}, {"op": "clock"}]});
    let names = ["a", "b", "c", "d", "e", "f"];
    for name in names {
        world.set_puppet(name, script.clone());
    }
    world.run_puppet(json!({"limits": {"concurrency": 2}}));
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
    let mut world = World::with_puppet(json!({"limits": {"concurrency": 1}}));
    world.set_puppet(
        "running",
        json!({"steps": [{"op": "sleep", "amount": 3000}, ensure(config_map("child", "made"))]}),
    );
    eventually(|| world.log().contains("puppet ran running;"), true);
    world.set_puppet("waiting", json!({}));
    world.stop_host();
    assert_eq!(world.results("running"), json!(["slept", {"k": "made"}]));
    assert_eq!(world.runs("waiting"), 0);
}

#[test]
fn a_second_signal_stops_the_host_at_once() {
    let mut world = World::with_puppet(json!({}));
    world.set_puppet("running", json!({"steps": [{"op": "sleep", "amount": 20_000}]}));
    eventually(|| world.log().contains("puppet ran running;"), true);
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

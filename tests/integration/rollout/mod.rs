//! Seeing what a revision would do before it does it, and taking it back.

mod canary;
mod commands;
mod deletions;
mod diff;
mod shadow;

use crate::support::*;

/// A Reconciler's spec, under which every Puppet takes `steps`.
fn scripted(tag: &str, steps: &[Value], rollout: Value) -> Value {
    json!({"config": {"tag": tag, "script": {"steps": steps}}, "rollout": rollout})
}

fn child() -> Value {
    ensure(config_map("$name", "$tag"))
}

/// So many Puppets, each with a ConfigMap that says `old`.
fn converged(count: usize, rollout: Value) -> World {
    let world = World::with_puppet(scripted("old", &[child()], rollout));
    populate(&world, count);
    world
}

/// A step that leaves a shadow run undecided. A real run goes on from its refusal.
fn fetch() -> Value {
    attempt(json!({"op": "http", "method": "GET", "url": "http://127.0.0.1:1/"}))
}

fn populate(world: &World, count: usize) {
    (0..count).for_each(|n| drop(world.set_puppet(&format!("p{n}"), json!({}))));
    eventually(|| tagged(world, "old").len(), count);
}

/// The Puppets whose last run was of the revision with this tag.
fn tagged(world: &World, tag: &str) -> Vec<String> {
    world
        .list("Puppet")
        .iter()
        .filter(|it| it["status"]["tag"] == tag)
        .map(|it| text(&it["metadata"]["name"]))
        .collect()
}

fn candidate(world: &World, pointer: &str) -> Value {
    world.field("Reconciler", "main", &format!("/status/candidate{pointer}"))
}

/// Those that had an effect, but for the Reconciler's status and its Events.
fn effects(world: &World) -> Vec<String> {
    let is_report = |write: &String| write.contains(" reconcilers/status ") || write.contains(" events ");
    let events = world.list("Event").into_iter().filter(|it| it["involvedObject"]["kind"] != "Reconciler");
    world.writes().into_iter().filter(|write| !is_report(write)).chain(events.map(|it| text(&it["reason"]))).collect()
}

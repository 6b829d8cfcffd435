//! The `ansible` guest, with the real Job controller and no kubelet. `node::ansible` runs playbooks.

mod job;
mod once;
mod operator;
mod scenarios;
mod takeover;

use crate::support::*;

const PLAY: &str = "- hosts: localhost\n  tasks: []\n";

/// A world where the play `a` is running.
fn running(spec: Value) -> World {
    let world = World::with_ansible(json!({}));
    world.set_play("a", spec);
    world.await_job_status("a", "Running");
    world
}

/// Ends the pod of the play `a`, and returns its status once all that follows is done.
#[track_caller]
fn finish(world: &World, exit_code: u8) -> Value {
    world.end_pod("a", exit_code, "");
    eventually(|| world.field("Job", "a", "/spec/suspend"), true);
    world.await_job_status("a", if exit_code == 0 { "Succeeded" } else { "Failed" })
}

#[track_caller]
fn await_another_job(world: &World, name: &str, than: &str) {
    eventually(|| world.field("Job", name, "/metadata/uid").as_str().is_some_and(|uid| uid != than), true);
}

/// An entry of `extraMounts`.
fn secret_at(name: &str, path: &str) -> Value {
    json!({"volumes": [{"name": name, "secret": {"secretName": name}}], "mounts": [{"name": name, "mountPath": path}]})
}

fn container(world: &World, job: &str) -> Value {
    world.field("Job", job, "/spec/template/spec/containers/0")
}

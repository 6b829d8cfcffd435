//! Several hosts for one cluster. Where a lease lasts an hour, only a handover can explain a pass.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use rustix::process::Signal;

use crate::support::*;

#[test]
fn replicas_split_the_reconcilers_and_a_new_one_takes_its_share() {
    let world = World::new(&[LISTEN, "--lease-time=1h"]);
    let names: Vec<_> = (0..20).map(|n| format!("r{n}")).collect();
    world.run_puppet(json!({}));
    names.iter().for_each(|name| world.set_reconciler(name, json!({})));
    let serves = |replica: &World| {
        let metrics = replica.metrics();
        let label = |name| format!("controller=\"{}/{name}\"", world.namespace);
        let serving = |name| sample(&metrics, "trimtab_reconciler_serving", &[&label(name)]) == Some(1.0);
        names.iter().map(serving).collect::<Vec<_>>()
    };
    eventually(|| serves(&world), [true; 20]);

    let other = world.add_replica("other");
    let is_split = || {
        let (ours, theirs) = (serves(&world), serves(&other));
        ours.contains(&true) && theirs.contains(&true) && ours.iter().zip(&theirs).all(|(ours, theirs)| ours != theirs)
    };
    eventually(is_split, true);
    names.iter().for_each(|name| world.delete("Reconciler", name));
    eventually(|| names.iter().filter(|name| !world.holder(name).is_empty()).count(), 0);
}

#[test]
fn a_replica_that_cannot_list_the_reconcilers_is_given_none() {
    let world = World::new(&["--lease-time=1h"]);
    let mut blind = world.for_replica("blind");
    let rule =
        |request: &Proxied| if request.is_about_leases() { Fault::None } else { Fault::Refuse(403, "Forbidden") };
    blind.kubeconfig = Proxy::new(&blind, rule).kubeconfig;
    blind.start_host();
    eventually(|| blind.own_lease().is_object(), true);
    let names: Vec<_> = (0..20).map(|n| format!("r{n}")).collect();
    names.iter().for_each(|name| world.set_reconciler(name, json!({})));
    eventually(|| names.iter().filter(|name| world.holder(name) == world.replica_name).count(), 20);
}

#[test]
fn each_replica_loads_the_module_and_only_the_holder_opens_watches() {
    let [holder, standby] = World::new(&["--lease-time=1h"]).holder_and_standby(json!({}));
    holder.play("parent", &[ensure(config_map("child", "made"))]);
    eventually(|| [&holder, &standby].map(|replica| has_loaded_a_module(replica.host().id())), [true; 2]);
    // Each watch starts with a probe, and is renewed without one.
    let probes = holder.requests().into_iter().filter(|it| it.resource == "puppets" && it.uri.ends_with("limit=1"));
    assert_eq!(probes.count(), 1);
}

#[test]
fn a_clean_stop_hands_over_without_waiting_for_the_lease_or_a_slow_run() {
    let world = World::new(&["--lease-time=1h", "--shutdown-grace=1h"]);
    let [mut holder, standby] = world.holder_and_standby(json!({"limits": {"timeout": "5m"}}));
    holder.set_puppet("slow", json!({"steps": [{"op": "sleep", "amount": 280_000}]}));
    holder.await_start("slow");
    holder.stop_host();
    assert_eq!(standby.play("parent", &[ensure(config_map("child", "made"))]), json!([{"k": "made"}]));
    assert_eq!(holder.own_lease(), Value::Null);
}

#[test]
fn a_killed_replicas_reconcilers_pass_to_another() {
    let [mut holder, standby] = World::new(&["--lease-time=10s"]).holder_and_standby(json!({}));
    drop(holder.take_host());
    assert_eq!(standby.play("parent", &[ensure(config_map("child", "made"))]), json!([{"k": "made"}]));
    assert_eq!((standby.holder("main"), holder.has_joined()), (standby.replica_name.clone(), false));
}

#[test]
fn a_replica_that_restarts_under_its_name_does_not_wait_for_its_own_lease() {
    let mut world = World::new(&["--lease-time=1h"]);
    world.run_puppet(json!({}));
    drop(world.take_host());
    world.start_host();
    assert_eq!(world.play("parent", &[]), json!([]));
}

#[test]
fn of_two_replicas_with_one_name_the_older_stops_and_says_why() {
    let mut world = World::with_puppet(json!({}));
    let mut twin = world.for_replica("twin");
    twin.replica_name = world.replica_name.clone();
    twin.start_host();
    assert_eq!(world.take_host().wait().code(), Some(1));
    assert_mentions(&world.log(), &["--replica-name"]);
    assert_eq!(twin.play("parent", &[]), json!([]));
}

#[test]
fn leases_that_are_deleted_by_hand_are_taken_again() {
    let world = World::with_puppet(json!({}));
    let system = world.at_home();
    for name in [text(&world.lease_of("main")["metadata"]["name"]), format!("replica-{}", world.replica_name)] {
        let held = world.log().matches("holding its Lease").count();
        system.delete("Lease", &name);
        eventually(|| system.exists("Lease", &name) && world.log().matches("holding its Lease").count() > held, true);
        assert_eq!(world.play(&name, &[]), json!([]));
    }
}

/// The writes of two replicas in order of arrival, as `old` or `new`, and `rejoins` for each time
/// that the old one takes a Lease of its own.
type Order = Arc<Mutex<Vec<&'static str>>>;

/// A holder in the midst of a long run of writes, and a standby. The holder's watch of Leases is
/// silent, so nothing but its own clock can stop it.
fn writing_holder_and_standby(
    is_cut_off: Arc<AtomicBool>,
    mut at_write: impl FnMut() + Send + 'static,
) -> (World, World, Order) {
    let order = Order::default();
    let [old_order, new_order] = [order.clone(), order.clone()];
    let mut old = World::without_host(ControlPlane::shared(), "Reconciler", &["--lease-time=10s"]);
    old.arguments.push(format!("--watch-namespace={}", old.namespace));
    let mut new = old.for_replica("new");
    old.kubeconfig = Proxy::new(&old, move |request| {
        match (request.is_about_leases(), request.is_write()) {
            (true, _) if request.is_watch() => return Fault::Silence,
            (true, _) if is_cut_off.load(SeqCst) => return Fault::Refuse(503, "ServiceUnavailable"),
            (true, true) if request.uri.contains("force=true") => old_order.lock().unwrap().push("rejoins"),
            (false, true) => {
                old_order.lock().unwrap().push("old");
                at_write();
            }
            _ => {}
        }
        Fault::None
    })
    .kubeconfig;
    new.kubeconfig = Proxy::new(&new, move |request| {
        new_order.lock().unwrap().extend((request.is_write() && !request.is_about_leases()).then_some("new"));
        Fault::None
    })
    .kubeconfig;

    old.start_host();
    old.run_puppet(json!({"limits": {"timeout": "5m"}}));
    let beat = [json!({"op": "sleep", "amount": 300}), json!({"op": "apply", "object": config_map("beat", "1")})];
    old.set_puppet("writer", json!({"steps": Vec::from_iter(beat.iter().cycle().take(900))}));
    eventually(|| old.exists("ConfigMap", "beat"), true);
    new.start_host();
    order.lock().unwrap().clear();
    eventually(|| new.has_joined() && count(&order, "old") > 0, true);
    (old, new, order)
}

fn count(order: &Order, what: &str) -> usize {
    order.lock().unwrap().iter().filter(|it| **it == what).count()
}

fn turns(order: &Order) -> Vec<&'static str> {
    let mut turns = order.lock().unwrap().clone();
    turns.dedup();
    turns
}

/// Invariant: one writer.
#[test]
fn a_replica_that_cannot_renew_stops_writing_before_another_starts() {
    let is_cut_off = Arc::new(AtomicBool::new(false));
    let (_old, _new, order) = writing_holder_and_standby(is_cut_off.clone(), || {});
    is_cut_off.store(true, SeqCst);
    eventually(|| count(&order, "new") >= 10, true);
    assert_eq!(turns(&order), ["old", "new"]);
}

/// Invariant: one writer.
#[test]
fn a_replica_that_wakes_after_losing_its_lease_writes_nothing_more_under_it() {
    // Cut off too, so that it wakes with no way of learning what has happened.
    let is_cut_off = Arc::new(AtomicBool::new(false));
    // It is stopped while it awaits an answer. At another moment, a write could be as good as sent.
    let (write_is_held, stopped) = std::sync::mpsc::sync_channel(0);
    let at_write = move || {
        if write_is_held.try_send(()).is_ok() {
            write_is_held.send(()).unwrap();
        }
    };
    let (old, _new, order) = writing_holder_and_standby(is_cut_off.clone(), at_write);
    stopped.recv_timeout(DEADLINE).unwrap();
    old.host().signal(Signal::STOP);
    stopped.recv_timeout(DEADLINE).unwrap();
    is_cut_off.store(true, SeqCst);
    eventually(|| count(&order, "new") >= 1, true);
    old.host().signal(Signal::CONT);
    eventually(|| count(&order, "new") >= 10, true);
    is_cut_off.store(false, SeqCst);
    eventually(|| count(&order, "rejoins"), 1);
    assert_eq!(turns(&order)[..3], ["old", "new", "rejoins"]);
}

#[test]
fn a_rolling_upgrade_during_a_stream_of_edits_loses_none() {
    let first = World::new(&["--lease-time=1h"]);
    let api = Api::clone(&first);
    let mut replicas = Vec::from(first.holder_and_standby(json!({"config": {"finalizes": true}})));
    let edit = |round: usize| {
        let steps = [ensure(config_map("$name", &round.to_string()))];
        (0..30).for_each(|n| drop(api.apply(object("Puppet", &format!("p{n}"), json!({"spec": {"steps": steps}})))));
    };
    for round in 0..4 {
        let new = replicas[0].add_replica(&format!("v{round}"));
        replicas.push(new);
        edit(2 * round);
        let old = replicas.remove(0).take_host();
        old.terminate();
        edit(2 * round + 1);
        assert!(old.wait().success());
    }
    eventually(|| api.list("ConfigMap").iter().filter(|child| child["data"]["k"] == "7").count(), 30);
    let writes = replicas[0].writes_to("configmaps");
    assert_eq!(writes.iter().filter(|write| write.ends_with(" 201")).count(), 30);
    assert!(!writes.iter().any(|write| write.starts_with("delete")), "{writes:?}");
}

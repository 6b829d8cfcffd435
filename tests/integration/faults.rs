//! Invariants: one writer, and crash safety. Whatever goes wrong between the host and the API server, one story of
//! creating, updating, swapping and deleting passes through the states of an undisturbed run.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use rustix::process::Signal;

use crate::support::*;

fn script(value: &str, extra_child: &str) -> Value {
    let secret = object("Secret", "$name", json!({"immutable": true, "stringData": {"k": value}}));
    let steps = [
        ensure(config_map("$name", &format!("{value} by $tag"))),
        ensure_with(secret, json!({"update": "Recreate"})),
        ensure(object("ServiceAccount", extra_child, json!({}))),
        step("get", "ConfigMap", "input"),
    ];
    let finalize = [json!({"op": "apply", "object": config_map("farewell-$name", "$cause")})];
    json!({"steps": steps, "finalize": finalize})
}

fn revision(tag: &str) -> Value {
    json!({"config": {"finalizes": true, "tag": tag}})
}

/// Each act, and what shows that an undisturbed host is through with it.
type Act = (fn(&World), fn(&World) -> bool);

const STORY: [Act; 4] = [
    (
        |world| {
            world.set_puppet("site", script("one", "first"));
            world.set_up_puppet(revision("old"));
        },
        |world| world.field("Puppet", "site", "/status/observedGeneration") == 1 && world.holds("Ready"),
    ),
    (
        |world| {
            world.set_puppet("site", script("two", "second"));
            world.apply(config_map("input", "read"));
        },
        |world| world.results("site")[3]["k"] == "read" && !world.exists("ServiceAccount", "first"),
    ),
    (
        |world| world.set_reconciler("main", revision("new")),
        |world| world.field("Puppet", "site", "/status/tag") == "new" && world.holds("Ready"),
    ),
    (|world| world.delete("Puppet", "site"), |world| !world.exists("Puppet", "site")),
];

/// The namespace without what differs between two clean runs, and how often each object was made.
fn snapshot(world: &World) -> BTreeMap<String, Value> {
    let mut state = BTreeMap::new();
    let has_parent = world.exists("Puppet", "site");
    for object in ["Puppet", "ConfigMap", "Secret", "ServiceAccount"].iter().flat_map(|kind| {
        world
            .list_where(kind, "metadata.name!=module")
            .into_iter()
            .map(move |object| merged(object, json!({"kind": kind})))
    }) {
        let (metadata, name) = (&object["metadata"], text(&object["metadata"]["name"]));
        let owners: Vec<_> =
            metadata["ownerReferences"].as_array().into_iter().flatten().map(|it| &it["name"]).collect();
        // Kubernetes' own objects, and those that its garbage collector is about to take.
        if ["default", "kube-root-ca.crt"].contains(&&*name) || (!has_parent && !owners.is_empty()) {
            continue;
        }
        let finalizers = metadata["finalizers"].as_array().map(Vec::len);
        state.insert(
            format!("{} {name}", object["kind"]),
            json!([object["data"], object["status"], owners, finalizers]),
        );
    }
    let reconciler = world.get("Reconciler", "main");
    let summary =
        [&reconciler["status"]["active"], &reconciler["status"]["failing"], &reconciler["metadata"]["annotations"]];
    state.insert("Reconciler".into(), json!([summary, world.holds("Ready")]));
    let made = world
        .requests()
        .into_iter()
        .filter(|it| it.is_write() && it.code == 201 && it.resource != "events" && !it.uri.contains("dryRun"));
    let mut made: Vec<_> = made.map(|it| format!("{} {}", it.resource, it.name)).collect();
    made.sort();
    state.insert("made".into(), json!(made));
    state
}

static UNDISTURBED: LazyLock<Vec<BTreeMap<String, Value>>> = LazyLock::new(|| {
    let world = World::new(&[]);
    let play = |(act, is_over): &Act| {
        act(&world);
        eventually(|| is_over(&world), true);
        snapshot(&world)
    };
    STORY.iter().map(play).collect()
});

/// Plays the story, calling `meddle` with the act's number for as long as the host is behind.
#[track_caller]
fn play(world: &mut World, mut meddle: impl FnMut(&mut World, usize)) {
    for (number, ((act, _), expected)) in STORY.iter().zip(&*UNDISTURBED).enumerate() {
        act(world);
        let look = || {
            meddle(world, number);
            let mut state = snapshot(world);
            // An API server that is killed may have made an object and not logged that. Only a surplus is a fault.
            let count = |made: &Value, one: &Value| made.as_array().unwrap().iter().filter(|it| *it == one).count();
            let (made, usual) = (&state["made"], &expected["made"]);
            if made.as_array().unwrap().iter().all(|one| count(made, one) <= count(usual, one)) {
                state.insert("made".into(), usual.clone());
            }
            state
        };
        within(Duration::from_secs(240), look, expected.clone());
    }
}

/// Plays the story behind a proxy with this rule, which must strike at least `least` times.
#[track_caller]
fn play_behind(least: u32, mut rule: impl FnMut(&Proxied) -> Fault + Send + 'static) {
    let strikes = Arc::new(AtomicU32::new(0));
    let counted = strikes.clone();
    let (mut world, _proxy) = World::behind_a_proxy(move |request| {
        let fault = rule(request);
        counted.fetch_add(u32::from(!matches!(fault, Fault::None) && !request.is_about_leases()), SeqCst);
        fault
    });
    play(&mut world, |_, _| {});
    assert!(strikes.load(SeqCst) >= least, "only {strikes:?} faults");
}

/// Strikes the first of every three requests to each path, of those that `which` picks. With every
/// other, two paths can fall into step so that no run ever gets through both.
fn every_third(which: fn(&Proxied) -> bool, fault: Fault) -> impl FnMut(&Proxied) -> Fault {
    let mut counts = BTreeMap::<String, u32>::new();
    move |request| {
        if !which(request) {
            return Fault::None;
        }
        let count = counts.entry(format!("{} {}", request.method, request.uri.split('?').next().unwrap())).or_default();
        *count += 1;
        if *count % 3 == 1 { fault } else { Fault::None }
    }
}

/// Invariant: crash safety.
#[test]
fn a_host_that_is_killed_after_each_write_in_turn_gets_there() {
    let writes = Arc::new(AtomicU32::new(0));
    let seen = writes.clone();
    // One write gets through in each life. The host never hears of it, and nothing else goes out.
    let (mut world, _proxy) = World::behind_a_proxy(move |request| {
        let changes_something =
            request.is_write() && !request.uri.contains("dryRun") && !request.uri.contains("/events/");
        // Every life asks who it is, and every run that gets to the farewell sends that plain write again.
        let is_repeated =
            request.uri.contains("selfsubjectreviews") || (request.uri.contains("farewell") && fastrand::bool());
        match seen.load(SeqCst) {
            _ if request.is_about_leases() => Fault::None,
            0 if changes_something && !is_repeated => {
                seen.store(1, SeqCst);
                Fault::LoseReply
            }
            0 => Fault::None,
            _ => Fault::Refuse(503, "ServiceUnavailable"),
        }
    });
    let mut kills = [0; STORY.len()];
    play(&mut world, |world, act| {
        if writes.load(SeqCst) == 1 {
            drop(world.take_host());
            kills[act] += 1;
            writes.store(0, SeqCst);
            world.start_host();
        }
    });
    assert!(kills.iter().all(|&kills| kills >= 1) && kills.iter().sum::<u32>() >= 20, "{kills:?}");
}

#[test]
fn writes_whose_replies_are_lost_are_not_made_twice() {
    play_behind(10, every_third(Proxied::is_write, Fault::LoseReply));
}

#[test]
fn conflicts_are_ridden_out() {
    play_behind(10, every_third(Proxied::is_write, Fault::Refuse(409, "Conflict")));
}

#[test]
fn throttling_is_ridden_out() {
    play_behind(20, every_third(|_| true, Fault::Refuse(429, "TooManyRequests")));
}

#[test]
fn server_errors_are_ridden_out() {
    let mut random = fastrand::Rng::with_seed(7);
    play_behind(8, move |_| match random.u8(..15) {
        0 => Fault::Refuse(500, "InternalError"),
        1 => Fault::Refuse(503, "ServiceUnavailable"),
        2 => Fault::Refuse(504, "Timeout"),
        _ => Fault::None,
    });
}

#[test]
fn delayed_watches_lose_nothing() {
    play_behind(5, |request| if request.is_watch() { Fault::Delay(Duration::from_millis(700)) } else { Fault::None });
}

/// Strikes the first two watches of each kind.
fn first_watches(fault: Fault) -> impl FnMut(&Proxied) -> Fault {
    let mut counts = BTreeMap::<String, u32>::new();
    move |request| {
        let count = counts.entry(request.uri.split("watch=").next().unwrap().to_owned()).or_default();
        *count += u32::from(request.is_watch());
        if request.is_watch() && *count <= 2 { fault } else { Fault::None }
    }
}

#[test]
fn dropped_watches_lose_nothing() {
    play_behind(10, first_watches(Fault::BreakOff));
}

#[test]
fn expired_watches_lose_nothing() {
    play_behind(10, first_watches(Fault::Expire));
}

#[test]
fn silent_watches_lose_nothing() {
    let mut silenced = std::collections::BTreeSet::new();
    play_behind(2, move |request| {
        let is_of_objects = request.uri.contains("/puppets?") || request.uri.contains("/configmaps?watch");
        let is_first = request.is_watch() && is_of_objects && silenced.insert(request.uri.contains("puppets"));
        if is_first { Fault::Silence } else { Fault::None }
    });
}

#[test]
fn an_object_remade_unseen_is_not_mistaken_for_its_namesake() {
    if lacks_controller_manager() {
        return;
    }
    let (world, proxy) = World::behind_a_proxy(|request| {
        if request.is_watch() && request.uri.contains("/puppets?") {
            Fault::Delay(Duration::from_secs(5))
        } else {
            Fault::None
        }
    });
    let spec = |value| json!({"steps": [ensure(config_map("child", value))], "status": {value: true}});
    world.set_puppet("site", spec("old"));
    world.run_puppet(json!({}));
    eventually(|| world.value("child"), "old");

    // The host sees the child go long before it hears of the parent.
    world.delete("Puppet", "site");
    let uid = world.set_puppet("site", spec("new"))["metadata"]["uid"].take();
    proxy.set_rule(|_| Fault::None);
    eventually(|| (world.value("child"), world.field("Puppet", "site", "/status/new")), (json!("new"), json!(true)));
    assert_eq!(world.field("ConfigMap", "child", "/metadata/ownerReferences/0/uid"), uid);
    assert_eq!(world.field("Puppet", "site", "/status/old"), Value::Null);
}

#[test]
fn restarts_of_the_api_server_and_a_broken_aggregated_api_lose_nothing() {
    let mut world = World::serving_all(ControlPlane::start(), "Reconciler", &[]);
    let broken = json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.broken.example"},
        "spec": {
            "group": "broken.example", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1,
            "insecureSkipTLSVerify": true, "service": {"namespace": "default", "name": "missing"},
        },
    });
    succeeded(world.kubectl(&["create", "-f", &world.file("broken.json", broken.to_string())]));
    // Not through kube's client, which repeats a request that gets a 503 for some minutes.
    let complaint = || String::from_utf8(world.kubectl(&["get", "--raw", "/apis/broken.example/v1"]).stderr).unwrap();
    eventually(|| complaint().contains("ServiceUnavailable"), true);

    let mut restarted = [true, false, true, false];
    play(&mut world, |world, act| {
        if !std::mem::replace(&mut restarted[act], true) {
            world.cluster.restart_api_server();
        }
    });
}

#[test]
fn replicas_that_take_turns_to_be_paused_past_their_lease_lose_nothing() {
    let mut world = World::new(&["--lease-time=10s"]);
    let mut other = world.for_replica("other");
    other.start_host();
    let mut paused_for = None;
    play(&mut world, |world, act| {
        if paused_for.replace(act) == Some(act) {
            return;
        }
        let both = [&*world, &other];
        both.iter().for_each(|replica| replica.host().signal(Signal::CONT));
        eventually(|| both.map(World::has_joined), [true; 2]);
        let holder = usize::from(world.await_holder("main") == other.replica_name);
        both[holder].host().signal(Signal::STOP);
        eventually(
            || (both[holder].has_joined(), world.holder("main")),
            (false, both[1 - holder].replica_name.clone()),
        );
    });
    assert_mentions(&(world.log() + &other.log()), &["has lost its Lease"]);
}

#[test]
fn an_expired_token_is_replaced_from_its_file() {
    let mut world = World::without_host(ControlPlane::shared(), "Reconciler", &[]);
    // The API server issues no token for under ten minutes, but one dies with the object that it is bound to.
    let (system, anchor) = (world.in_namespace("trimtab-system"), world.namespace.clone());
    system.apply(object("Secret", &anchor, json!({})));
    let token = |world: &World, more: &[&str]| {
        succeeded(world.kubectl(&[&["create", "token", "trimtab", "-n", "trimtab-system"], more].concat()))
    };
    let doomed = token(&world, &["--bound-object-kind=Secret", "--bound-object-name", &anchor]);
    let file = world.file("token", doomed.trim());
    let mut config: Value = serde_saphyr::from_str(&std::fs::read_to_string(&world.kubeconfig).unwrap()).unwrap();
    config["users"][0]["user"] = json!({"tokenFile": file});
    world.kubeconfig = world.file("kubeconfig", config.to_string()).into();
    world.arguments.push(format!("--watch-namespace={anchor}"));
    world.start_host();

    let mut expired = false;
    play(&mut world, |world, act| {
        if act == 0 && world.holds("Ready") && !std::mem::replace(&mut expired, true) {
            system.delete("Secret", &anchor);
            let as_doomed = ["get", "reconcilers", "--token", doomed.trim()];
            eventually(|| world.kubectl(&as_doomed).status.success(), false);
            world.file("token", token(world, &[]).trim());
        }
    });
    assert!(expired);
}

#[test]
fn a_candidate_that_is_held_for_a_server_error_is_tried_again() {
    let is_failing = Arc::new(AtomicU32::new(1));
    let failing = is_failing.clone();
    let (world, _proxy) = World::behind_a_proxy(move |request| match failing.load(SeqCst) {
        1 if request.uri.contains("dryRun") => Fault::Refuse(500, "InternalError"),
        _ => Fault::None,
    });
    world.run_puppet(json!({"config": {"tag": "old"}}));
    world.play("parent", &[]);
    world.set_reconciler("main", json!({"config": {"tag": "new"}}));
    eventually(|| world.field("Reconciler", "main", "/status/candidate/phase"), "Held");
    is_failing.store(0, SeqCst);
    eventually(|| world.field("Puppet", "parent", "/status/tag"), "new");
}

#[test]
fn a_gap_in_the_watch_of_the_parents_is_caught_up_with_while_the_runs_under_way_go_on() {
    let (world, proxy) = World::behind_a_proxy(|request| {
        if request.is_watch() && request.uri.contains("/puppets?") { Fault::Expire } else { Fault::None }
    });
    world.set_puppet("busy", json!({"steps": [wait_for("end")]}));
    world.run_puppet(json!({"limits": {"timeout": "5m"}}));
    world.await_start("busy");
    proxy.set_rule(|_| Fault::None);
    world.play("made-in-the-gap", &[]);
    assert_eq!(world.runs("busy"), 0);
}

//! The sandbox.

use crate::support::*;

/// Invariant: visible failures.
#[test]
fn each_limit_ends_the_run_and_is_named_on_the_object() {
    let world = World::with_puppet(json!({"limits": {"memory": "16Mi", "cpuTime": "200ms", "timeout": "1m"}}));
    let cases = [
        ("greedy", json!({"op": "allocate", "amount": 17}), "MemoryLimitExceeded", "spec.limits.memory"),
        ("busy", json!({"op": "spin"}), "CpuLimitExceeded", "spec.limits.cpuTime"),
        ("deep", json!({"op": "recurse"}), "GuestTrapped", "fix the module"),
        ("panicky", json!({"op": "panic", "message": "out of cheese"}), "GuestTrapped", "out of cheese"),
    ];
    for (name, step, reason, mention) in cases {
        world.set_puppet(name, json!({"steps": [step]}));
        assert_mentions(&world.await_event(name, reason), &[mention]);
    }
    let modest = [json!({"op": "allocate", "amount": 8}), json!({"op": "sleep", "amount": 500})];
    assert_eq!(world.play("modest", &modest), json!([8, "slept"]), "waiting takes no CPU time");

    // A shadow run could meet the short timeout too.
    let limits = json!({"timeout": "1s", "cpuTime": "200ms"});
    world.set_reconciler("main", json!({"limits": limits, "rollout": {"strategy": "Immediate"}}));
    eventually(|| world.results("greedy"), json!([17]));
    world.set_puppet("sleepy", json!({"steps": [{"op": "sleep", "amount": 3_600_000}]}));
    assert_mentions(&world.await_event("sleepy", "TimeoutExceeded"), &["spec.limits.timeout"]);
}

#[test]
fn a_limit_above_the_hosts_ceiling_is_reported_and_not_granted() {
    let world = World::new(&["--max-memory", "16Mi"]);
    world.set_up_puppet(json!({"limits": {"memory": "1Gi"}}));
    assert_mentions(&world.await_reason("LimitAboveCeiling"), &["spec.limits.memory", "--max-memory"]);
    world.set_puppet("greedy", json!({"steps": [{"op": "allocate", "amount": 17}]}));
    assert_mentions(&world.await_event("greedy", "MemoryLimitExceeded"), &["16Mi"]);
}

#[test]
fn every_run_starts_fresh_with_no_files_sockets_or_environment() {
    let world = World::with_puppet(json!({}));
    for name in ["first", "second", "third"] {
        let nothing = json!([{"earlierRuns": 0, "variables": 0, "files": false, "sockets": false}]);
        assert_eq!(world.play(name, &[json!({"op": "surroundings"})]), nothing);
    }
}

#[test]
fn what_a_guest_prints_is_logged_as_text() {
    let world = World::with_puppet(json!({}));
    world.play("parent", &[json!({"op": "print", "message": "hello\u{1b}[2J\rthere"})]);
    assert_mentions(&world.log(), &[r"guest: hello\u{1b}[2J\rthere"]);
}

#[test]
fn a_namespace_loads_no_more_code_than_its_budget() {
    let mut world = World::with_puppet(json!({}));
    let size = native_code(&guest("puppet"))[0].metadata().unwrap().len();
    world.stop_host();
    world.arguments.push(format!("--max-namespace-code={}", size * 3 / 2));
    world.start_host();
    world.play("parent", &[]);

    world.set_reconciler("second", json!({"for": {"labelSelector": {"matchLabels": {"none": "such"}}}}));
    eventually(|| world.condition_of("second", "Ready")["reason"].clone(), "BudgetExceeded");
    assert_mentions(&text(&world.condition_of("second", "Ready")["message"]), &["--max-namespace-code"]);
    world.delete("Reconciler", "main");
    eventually(|| world.condition_of("second", "Ready")["reason"].clone(), "Running");
}

#[test]
fn a_module_may_ask_for_other_limits_which_the_spec_and_the_ceilings_override() {
    let kind = json!({"apiVersion": api_version("Puppet"), "kind": "Puppet"});
    let controller = json!({"name": "puppet", "for": kind, "limits": {"memory": "1Gi"}});
    let config = json!({"description": {"name": "puppet", "controllers": [controller]}});
    let world = World::new(&["--max-memory", "200Mi"]);
    world.run_puppet(json!({"config": config}));
    assert_eq!(world.play("large", &[json!({"op": "allocate", "amount": 150})]), json!([150]));
    world.set_puppet("greedy", json!({"steps": [{"op": "allocate", "amount": 201}]}));
    assert_mentions(&world.await_event("greedy", "MemoryLimitExceeded"), &["200Mi"]);
    world.set_reconciler("main", json!({"config": config, "limits": {"memory": "64Mi"}}));
    assert_mentions(&world.await_event("large", "MemoryLimitExceeded"), &["64Mi"]);
}

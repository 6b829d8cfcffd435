//! Guests that take all that they can.

use crate::support::*;

/// Invariant: containment.
#[test]
fn each_misbehaving_guest_is_contained_and_named_in_its_own_status() {
    let [good, spinning, first, second] = World::sharing_a_host(&["--max-writes", "100"]);
    good.run_puppet(json!({}));
    let misdeeds = misdeeds();
    // Status lists ten failing objects.
    let casts = [(&spinning, &misdeeds[..1]), (&first, &misdeeds[1..9]), (&second, &misdeeds[9..])];
    for (world, misdeeds) in &casts {
        // A loop gets only the CPU time that nothing else wants, and must reach its limit on a busy machine too.
        let least = if misdeeds[0].name == "loops" { json!({"limits": {"cpuTime": "100ms"}}) } else { json!({}) };
        world.run_puppet(merged(tight_limits(), least));
        world.grant(&ordinary_rules());
        misdeeds.iter().for_each(|misdeed| drop(world.set_puppet(misdeed.name, misdeed.script.clone())));
    }
    for (world, misdeeds) in casts {
        for Misdeed { name, reason, mention, .. } in misdeeds {
            eventually(|| failing(world, name).split(':').next().map(str::to_owned), Some(reason.to_string()));
            assert_mentions(&failing(world, name), &[mention]);
            assert_eq!(good.play("parent", &[ensure(config_map("child", name))]), json!([{"k": name}]));
        }
    }
    assert!(!second.exists("Role", "mine") && !second.exists("ConfigMap", "x"));
    assert_mentions(&second.await_event("floods-logs", "OutputDropped"), &["200 log lines"]);
    assert_eq!(good.field("Reconciler", "main", "/status/failing"), Value::Null);
}

/// Invariant: containment.
#[test]
fn a_module_that_cannot_be_stopped_at_its_cpu_limit_is_not_run_again_for_a_long_time() {
    let [good, bad] = World::sharing_a_host(&[]);
    good.run_puppet(json!({}));
    bad.run_puppet(json!({"limits": {"cpuTime": "200ms", "memory": "256Mi"}}));
    bad.set_puppet("first", json!({"steps": [{"op": "unwind", "amount": 6_000}]}));
    eventually(|| failing(&bad, "first").contains("without a break"), true);
    bad.set_puppet("second", json!({}));
    eventually(|| failing(&bad, "second").starts_with("CpuLimitExceeded"), true);
    assert!(!good.has_started("second"));
    good.play("same-module", &[]);
}

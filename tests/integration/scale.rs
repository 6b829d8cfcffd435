//! Many objects.

use std::time::Duration;

use crate::support::*;

const SITES: usize = 2000;
const PATIENCE: Duration = Duration::from_secs(900);

#[test]
fn two_thousand_websites_take_at_most_4_1_writes_each_and_a_restart_takes_none() {
    // It goes on changing the children. The others would only add to the load.
    let cluster = ControlPlane::start_with("deployment");
    let mut world = World::serving_all(cluster, "Reconciler", &[]);
    world.install_as_main("website", &[]);
    for n in 0..SITES {
        world.create(
            object("Website", &format!("site-{n}"), json!({"spec": {"html": format!("<h1>{n}</h1>")}})),
            "test",
        );
    }
    // So long a list is not worth asking for until the last is done.
    let count = |kind, done: fn(&Value) -> bool| match done(&world.get(kind, &format!("site-{}", SITES - 1))) {
        true => world.list(kind).iter().filter(|it| done(it)).count(),
        false => 0,
    };
    within(PATIENCE, || count("Website", |it| it["status"]["observedGeneration"] == 1), SITES);
    // The controller manager goes on changing the Deployments, and each change causes a run.
    if has("kube-controller-manager") {
        within(PATIENCE, || count("Deployment", |it| it["status"]["observedGeneration"] == 1), SITES);
    }
    let runs = |world: &World| world.log().matches("run ended").count();
    let is_quiet = |world: &World| {
        let before = runs(world);
        std::thread::sleep(Duration::from_secs(3));
        runs(world) == before
    };
    within(PATIENCE, || is_quiet(&world), true);

    let writes = |world: &World| world.all_requests().iter().filter(|it| it.is_write()).count();
    let converged = writes(&world);
    println!("{converged} writes and {} runs for {SITES} Websites", runs(&world));
    assert!((SITES * 4..=SITES * 41 / 10).contains(&converged), "{converged} writes");

    world.stop_host();
    let before = runs(&world);
    world.start_host();
    within(PATIENCE, || runs(&world) >= before + SITES && is_quiet(&world), true);
    world.stop_host();
    assert_eq!(writes(&world), converged);
}

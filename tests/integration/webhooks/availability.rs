//! No change of the host or the module refuses a request.

use std::sync::{
    Mutex,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use super::*;

/// One request after another, from two clients.
#[derive(Default)]
struct Stream {
    /// A client holds its own while it has a request under way.
    turns: [Mutex<()>; 2],
    sent: AtomicUsize,
    is_over: AtomicBool,
    faults: Mutex<Vec<String>>,
}

impl Stream {
    fn send(&self, api: &Api, client: usize) {
        let (path, puppet) = (api.path("Puppet", "?dryRun=All"), object("Puppet", "new", json!({"spec": {}})));
        while !self.is_over.load(Relaxed) {
            let turn = self.turns[client].lock().unwrap();
            let (code, answer) = api.send("POST", &path, JSON, &puppet);
            self.faults.lock().unwrap().extend((answer["spec"]["size"] != 1).then(|| format!("{code}: {answer}")));
            self.sent.fetch_add(1, Relaxed);
            drop(turn);
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
    }

    #[track_caller]
    fn check(&self, after: &str) {
        let before = self.sent.load(Relaxed);
        eventually(|| self.sent.load(Relaxed) > before + 10, true);
        assert_eq!(self.faults.lock().unwrap().clone(), [""; 0], "after {after}");
    }
}

/// A scope would otherwise wait for ever for the clients of a test that has failed.
struct End<'a>(&'a Stream);

impl Drop for End<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Relaxed);
    }
}

/// Returns it once it is ready, with its address.
fn replica(model: &World, name: &str) -> (World, String) {
    let (mut world, address) = (model.for_replica(name), lasting_address());
    world.arguments.push(format!("--webhook-listen={address}"));
    link_into(&world.cache_dir(), interpreters());
    world.start_host();
    eventually(|| world.fetch("/readyz").0, 200);
    (world, address)
}

#[test]
fn a_swap_a_rotation_a_rolling_update_and_the_loss_of_a_replica_refuse_no_request() {
    let (service, stream) = (Balancer::start(), Stream::default());
    let url = format!("--webhook-url=https://{}", service.address);
    let arguments = [LISTEN, &url, "--webhook-certificate-lifetime=40s"];
    let mut world = World::without_host(ControlPlane::shared(), "Reconciler", &arguments);
    world.arguments.push(format!("--watch-namespace={}", world.namespace));
    let mut replicas = vec![replica(&world, "a"), replica(&world, "b")];
    let lead_to = |all: &[(World, String)]| service.lead_to(&Vec::from_iter(all.iter().map(|it| &*it.1)));
    lead_to(&replicas);
    set_up(&world, GUARD, json!({}));
    world.await_ready();

    let bundle = || text(&configurations(&world, VALIDATING)[0]["webhooks"][0]["clientConfig"]["caBundle"]);
    // Enough to tell the first authority by.
    let first = bundle()[..400].to_owned();
    std::thread::scope(|scope| {
        let (_end, stream, api) = (End(&stream), &stream, &*world);
        (0..2).for_each(|client| drop(scope.spawn(move || stream.send(api, client))));
        set_script(&world, &GUARD.replace("LIMIT = 10", "LIMIT = 20"));
        eventually(|| try_puppet(&world, "large", json!({"size": 21})).contains("the limit is 20"), true);
        stream.check("a swap");

        for name in ["c", "d"] {
            replicas.push(replica(&world, name));
            let (mut old, _) = replicas.remove(0);
            old.host().terminate();
            stream.check("SIGTERM, which comes before a Service has changed");
            lead_to(&replicas);
            assert!(old.take_host().wait().success());
            stream.check("a replica has been replaced");
        }

        eventually(|| bundle().starts_with(&first), false);
        stream.check("the first authority has expired");

        // Whichever replica has it, a refusal can be recorded.
        assert_mentions(&try_puppet(&world, "large", json!({"size": 21})), &["the limit is 20"]);
        world.record("puppet/large", &["--webhook=validate", "--failed"]);

        // The API server repeats no request, so one that is under way would be lost.
        let turns = stream.turns.each_ref().map(|it| it.lock().unwrap());
        let holder = world.await_holder("main");
        let (mut killed, address) = replicas.remove(usize::from(replicas[1].0.replica_name == holder));
        lead_to(&replicas);
        killed.kill_host();
        eventually(|| service.connections_to(&address), 0);
        drop(turns);
        eventually(|| world.holder("main"), replicas[0].0.replica_name.clone());
        stream.check("the holder has been killed");
    });
}

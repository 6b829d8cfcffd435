//! What a validating webhook adds to a create.

use std::process::Command;

use crate::{
    arena::*,
    report::{Report, percentile},
    support::*,
};

/// It is registered as kubebuilder would, but for its namespace.
fn start_peer(world: &World) -> Running {
    let (address, folder) = (lasting_address(), world.folder.path());
    issue_certificate(folder, "IP:127.0.0.1");
    let authority = base64(std::fs::read(folder.join("tls.crt")).unwrap());
    let webhook = json!({
        "name": "peer.trimtab.dev", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": format!("https://{address}/validate"), "caBundle": authority},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": world.namespace}},
        "rules": [{"apiGroups": ["test.trimtab.dev"], "apiVersions": ["v1"], "resources": ["items"], "operations": ["CREATE", "UPDATE"]}],
    });
    world.apply(object("ValidatingWebhookConfiguration", "peer", json!({"webhooks": [webhook]})));
    let port = address.rsplit(':').next().unwrap();
    Running::peer(world, Command::new(peer("controller-runtime")).args(["webhook", port]).arg(folder))
}

/// The creates are dry runs, so that no disk and no reconcile has a part in their time.
pub fn against_controller_runtime(report: &mut Report) -> bool {
    let cluster = arena();
    let [plain, mut ours, theirs] = [(); 3].map(|()| namespace_in(&cluster));
    ours.arguments.push(WEBHOOKS.into());
    ours.start_host();
    ours.install_as_main("bench", &["--config", &ours.file("config.yaml", "limit: 10")]);
    let _peer = start_peer(&theirs);
    let create = |api: &Api, value| api.send("POST", &api.path(ITEM, "?dryRun=All"), JSON, &item("new", value));
    for world in [&ours, &theirs] {
        eventually(|| text(&create(world, 11).1["message"]).ends_with("the value is too large"), true);
    }
    await_rest(ours.host().id());

    for _ in 0..REPEATS {
        let (all, mut times) = ([&plain, &ours, &theirs], [(); 3].map(|()| Vec::new()));
        for round in 0..sized(5000) {
            // Whatever follows one of them must not always fall on the same other.
            let mut order = [0, 1, 2];
            fastrand::Rng::with_seed(round as u64).shuffle(&mut order);
            for at in order {
                times[at].push(1000.0 * seconds(|| drop(accepted(create(all[at], 1)))));
            }
        }
        for (name, share) in [("p50", 0.5), ("p99", 0.99)] {
            let [plain, ours, theirs] = times.each_ref().map(|it| percentile(it, share));
            report.add(format!("admission.none.{name}_ms"), plain);
            report.add(format!("admission.Trimtab.added_{name}_ms"), ours - plain);
            report.add(format!("admission.ControllerRuntime.added_{name}_ms"), theirs - plain);
        }
    }
    let ratio = report.over("admission.Trimtab.added_p99_ms", "admission.ControllerRuntime.added_p99_ms");
    report.ratio("admission_p99_vs_peer", ratio)
}

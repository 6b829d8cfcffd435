//! From a bundle to a running operator and back, with every OLM guest and real pods.

use std::process::Command;

use crate::support::*;

fn restricted_tenant() -> Tenant {
    let tenant = Tenant::bare();
    tenant.patch(
        "Namespace",
        &tenant.namespace,
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
    );
    tenant
}

/// A version of `package` whose pod meets `restricted`, with `container` merged into its one container.
fn runnable(package: &str, number: u32, container: Value) -> Value {
    let mut csv = operator(package, number);
    let pod = &mut csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"];
    let hardened = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    pod["containers"][0] = merged(
        json!({"name": "manager", "image": format!("{}/busybox", node_registry()), "securityContext": hardened}),
        container,
    );
    pod["securityContext"] =
        json!({"runAsNonRoot": true, "runAsUser": 1001, "seccompProfile": {"type": "RuntimeDefault"}});
    pod["terminationGracePeriodSeconds"] = json!(1);
    csv
}

/// Pushes a bundle of `operator.py`, always under the same tag.
fn push_sample(tenant: &Tenant, number: u32) -> String {
    let (group, crd) = (tenant.own("api"), tenant.own("things.api"));
    let container = json!({
        "image": runner_image(), "command": ["python3", "-c", include_str!("operator.py")],
        "env": [{"name": "GROUP", "value": group}], "readinessProbe": {"tcpSocket": {"port": 9443}, "periodSeconds": 1},
    });
    let mut csv = runnable("sample", number, container);
    csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"]["serviceAccountName"] =
        json!("operator");
    let hook = json!({"generateName": "check.things.example", "deploymentName": "sample", "targetPort": 9443, "sideEffects": "None", "admissionReviewVersions": ["v1"]});
    let rules =
        json!([{"apiGroups": [group], "apiVersions": ["*"], "resources": ["things"], "operations": ["CREATE"]}]);
    let hooks = [
        json!({"type": "ValidatingAdmissionWebhook", "webhookPath": "/validate", "rules": rules}),
        json!({"type": "ConversionWebhook", "webhookPath": "/convert", "conversionCRDs": [crd]}),
    ];
    let spec = json!({
        "install": {"spec": {"permissions": [{"serviceAccountName": "operator", "rules": [rule(&["things"], &["list", "patch"])]}]}},
        "customresourcedefinitions": {"owned": [{"name": crd, "version": "v1", "kind": "Thing"}]},
        "webhookdefinitions": hooks.map(|own| merged(hook.clone(), own)),
    });
    let crd = things(tenant, &["v1", "v2"], json!({"properties": {"size": {"type": "integer"}}}));
    let manifests = [
        ("csv.json", merged(csv, json!({"spec": spec}))),
        ("crd.json", crd),
        ("settings.json", config_map("settings", &number.to_string())),
    ];
    tenant.push_bundle(&tenant.bundle(&manifests.map(|(name, object)| (name, object.to_string()))), "latest").0
}

fn command(tenant: &Tenant, arguments: &[&str]) -> Command {
    let mut command = tenant.olm(arguments);
    command.arg("--timeout=5m").args((arguments[0] != "cleanup").then_some("--use-http"));
    command
}

/// Returns the steps that it showed.
#[track_caller]
fn run(tenant: &Tenant, arguments: &[&str]) -> String {
    let output = command(tenant, arguments).output().unwrap();
    let shown = String::from_utf8_lossy(&output.stderr).into_owned();
    println!("{shown}");
    succeeded(output);
    shown
}

/// What an installation has come to, without what differs from one to the next.
fn outcome(tenant: &Tenant) -> Vec<String> {
    let is_lasting = |it: &Value| {
        !["Job", "Pod", "ReplicaSet", "EndpointSlice", "ConfigMap"].contains(&&*text(&it["kind"]))
            || it["metadata"]["name"] == "settings"
    };
    let summary = |it: Value| {
        let content = [
            "/metadata/labels",
            "/rules",
            "/subjects",
            "/data/k",
            "/status/phase",
            "/status/plan",
            "/status/installedCSV",
        ];
        json!([it["kind"], it["metadata"]["name"], content.map(|pointer| it.pointer(pointer))]).to_string()
    };
    tenant.inventory().into_iter().filter(is_lasting).map(summary).collect()
}

#[test]
fn a_bundle_image_runs_with_its_webhooks_is_upgraded_and_leaves_nothing_whether_or_not_installplan_is_swapped() {
    let tenant = restricted_tenant();
    let (image, user) = (push_sample(&tenant, 1), tenant.neighbour());
    let shown = run(&tenant, &["run-bundle", &image]);
    let steps = [
        "Starting the registry",
        "to be READY",
        "Creating OperatorGroup",
        "Creating Subscription",
        "Approving",
        "to succeed",
        "is running",
    ];
    assert!(steps.map(|step| shown.find(step).unwrap()).is_sorted());
    let undisturbed = outcome(&tenant);
    run(&tenant, &["run-bundle", &image]);
    assert_eq!(outcome(&tenant), undisturbed);
    run(&tenant, &["cleanup", "sample", "--delete-all"]);
    tenant.await_nothing_left();

    // The ConfigMap holds the plan in the middle of its work.
    tenant.apply(config_map("settings", "in the way"));
    let mut running = Daemon::spawn(&mut command(&tenant, &["run-bundle", &image]));
    running.await_said("was not made by ");
    let revision = || tenant.host.field("ClusterReconciler", "installplan", "/status/active/revision");
    let (before, other) = (revision(), tenant.host.file("other.wasm", build_of("installplan", 0)));
    succeeded(tenant.host.install(&other).args(["--cluster", "--yes"]).output_in_turn());
    eventually(|| revision() != before, true);
    tenant.delete("ConfigMap", "settings");
    assert!(running.child.wait().unwrap().success(), "{}", running.log());
    assert_eq!(outcome(&tenant), undisturbed);

    let at = |version: &str, name: &str| {
        format!("/apis/{}/{version}/namespaces/{}/things/{name}", tenant.own("api"), user.namespace)
    };
    let create = |name: &str, size: u32| {
        let thing = json!({"apiVersion": format!("{}/v2", tenant.own("api")), "kind": "Thing", "metadata": {"name": name}, "spec": {"size": size}});
        user.send("POST", &at("v2", ""), JSON, &thing)
    };
    let is_at_work = |csv: &str| {
        eventually(
            || Some(text(&create("large", 99).1["message"])).filter(|said| !said.contains(&format!("{csv} says no"))),
            None::<String>,
        );
        eventually(
            || user.send("GET", &at("v2", "small"), JSON, &Value::Null).1["metadata"]["labels"]["seen-by"].take(),
            csv,
        );
    };
    eventually(|| create("small", 1).0, 201);
    is_at_work("sample.v1");

    assert_mentions(
        &failed(command(&tenant, &["run-bundle", &push_sample(&tenant, 2)]).output().unwrap()),
        &["use run-bundle-upgrade"],
    );
    (0..2).for_each(|_| drop(run(&tenant, &["run-bundle-upgrade", &image])));
    is_at_work("sample.v2");
    assert_eq!((tenant.list(CSV).len(), tenant.field("ConfigMap", "settings", "/data/k")), (1, json!("2")));
    run(&tenant, &["cleanup", "sample", "--delete-all"]);
    tenant.await_nothing_left();
}

#[test]
fn a_bundles_folder_takes_the_same_path_with_a_dependency_from_an_index_and_a_bad_upgrade_can_be_mended() {
    let tenant = restricted_tenant();
    let shared = things(&tenant, &["v1"], json!({}));
    let index = tenant
        .push_catalog(&package(&[inline_bundle(&[runnable("helper", 1, json!({})), shared.clone()], &[])]), false);
    let folder = |csv: Value| {
        let bulk = [("a", 700_000), ("b", 700_000)].map(|(name, size)| config_map(name, &noise(size)).to_string());
        let folder = tenant.bundle(&[("csv.json", csv.to_string()), ("bulk.json", bulk.concat())]);
        let needs = "dependencies:\n- {type: olm.package, value: {packageName: helper, version: '>=1.0.0'}}";
        std::fs::write(folder.join("metadata/dependencies.yaml"), needs).unwrap();
        folder.display().to_string()
    };
    run(
        &tenant,
        &[
            "run-bundle",
            &folder(runnable("sample", 1, json!({}))),
            "--index-image",
            &index,
            "--install-mode=OwnNamespace",
        ],
    );
    tenant.await_csv("helper.v1", "Succeeded", "InstallSucceeded");
    assert!(tenant.list("ConfigMap").iter().any(|it| text(&it["metadata"]["name"]).contains("partition-2")));

    let broken = folder(runnable("sample", 2, json!({"imagePullPolicy": "Sometimes"})));
    let complaint = failed(command(&tenant, &["run-bundle-upgrade", &broken]).output().unwrap());
    assert_mentions(
        complaint.lines().last().unwrap(),
        &[
            "while waiting for ClusterServiceVersion sample.v2",
            "InstallComponentFailed",
            "imagePullPolicy: Unsupported",
        ],
    );
    run(&tenant, &["run-bundle-upgrade", &folder(runnable("sample", 2, json!({})))]);

    // A cleanup that is cut short at the dependency finds it again, and leaves its CRD.
    let hold = |finalizers: Value| {
        tenant.patch(
            SUBSCRIPTION,
            &text(&tenant.list(SUBSCRIPTION)[0]["metadata"]["name"]),
            json!({"metadata": {"finalizers": finalizers}}),
        )
    };
    hold(json!(["test.example/hold"]));
    let cleaning = Daemon::spawn(&mut command(&tenant, &["cleanup", "sample", "--delete-all"]));
    eventually(|| tenant.list(SUBSCRIPTION)[0]["metadata"]["deletionTimestamp"].is_string(), true);
    drop(cleaning);
    hold(json!([]));
    run(&tenant, &["cleanup", "sample", "--delete-all"]);
    assert!(tenant.exists(CRD, &text(&shared["metadata"]["name"])));
    tenant.delete(CRD, &text(&shared["metadata"]["name"]));
    tenant.await_nothing_left();
}

#[test]
fn a_catalogs_folder_is_installed_at_a_version_and_upgraded_step_by_step_to_its_head() {
    let tenant = restricted_tenant();
    let mut blobs = package(&[1, 2, 3].map(|number| inline_bundle(&[runnable("a", number, json!({}))], &[])));
    blobs.push(json!({"schema": "olm.channel", "package": "a", "name": "old", "entries": [{"name": "a.v1"}]}));
    blobs[0]["defaultChannel"] = json!("old");
    let folder = catalog_folder(&blobs);
    let folder = folder.path().to_str().unwrap();
    let targets = [tenant.neighbour(), tenant.neighbour()].map(|it| it.namespace.clone());
    let mode = format!("--install-mode=MultiNamespace={}", targets.join(","));
    run(&tenant, &["run-bundle", folder, "--channel=stable", "--version=1.0.0", &mode]);
    assert_mentions(
        &tenant.field(CSV, "a.v1", "/metadata/annotations/olm.targetNamespaces").to_string(),
        &[&targets[0], &targets[1]],
    );
    tenant.await_status(SUBSCRIPTION, "a-v1-sub", "", &["RequiresApproval", "a.v2"]);
    assert_eq!(run(&tenant, &["run-bundle-upgrade", folder]).matches("Approving").count(), 2);
    tenant.await_csv("a.v3", "Succeeded", "InstallSucceeded");
    run(&tenant, &["cleanup", "a", "--delete-all", "--delete-operator-groups=false"]);
    eventually(|| tenant.inventory().len(), 1);
}

#[test]
fn a_catalog_image_is_served_until_its_pod_dies_and_a_moved_tag_upgrades_its_subscribers() {
    let tenant = restricted_tenant();
    let push = |newest| {
        tenant.push_catalog(
            &package(&Vec::from_iter((1..=newest).map(|n| inline_bundle(&[runnable("a", n, json!({}))], &[])))),
            true,
        )
    };
    let spec = json!({"sourceType": "grpc", "image": push(1), "updateStrategy": {"registryPoll": {"interval": "10s"}}});
    tenant.apply(object(CATALOG, "catalog", json!({"spec": spec})));
    tenant.set_group("group", json!({}));
    tenant.subscribe("a", json!({}));
    tenant.await_csv("a.v1", "Succeeded", "InstallSucceeded");
    tenant.await_status(CATALOG, "catalog", "", &["latestImageRegistryPoll"]);
    assert_eq!(tenant.field("Deployment", "catalog", "/metadata/generation"), 1);

    let states = tenant
        .watch(CATALOG, "catalog")
        .map(|catalog| text(&catalog["status"]["connectionState"]["lastObservedState"]));
    succeeded(tenant.host.kubectl(&[
        "delete",
        "pod",
        "-n",
        &tenant.namespace,
        "-l",
        "olm.catalogSource=catalog",
        "--wait=false",
    ]));
    assert!(states.take(50).skip_while(|state| state != "TRANSIENT_FAILURE").any(|state| state == "READY"));
    push(2);
    tenant.await_csv("a.v2", "Succeeded", "InstallSucceeded");
}

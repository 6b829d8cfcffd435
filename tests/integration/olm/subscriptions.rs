//! The `subscription` guest, with all the others and a real registry server. Its choices have unit tests.

use super::*;

pub fn versions(name: &str, numbers: impl IntoIterator<Item = u32>) -> Vec<Value> {
    package(&Vec::from_iter(numbers.into_iter().map(|number| inline_bundle(&[operator(name, number)], &[]))))
}

fn needing(name: &str, number: u32, package: &str, range: &str) -> Value {
    inline_bundle(
        &[operator(name, number)],
        &[("olm.package.required", json!({"packageName": package, "versionRange": range}))],
    )
}

/// The CSVs of each plan.
fn plans(tenant: &Tenant) -> Vec<String> {
    let names = |plan: &Value| {
        Vec::from_iter(plan["spec"]["clusterServiceVersionNames"].as_array().unwrap().iter().map(text)).join(" ")
    };
    tenant.list(PLAN).iter().map(names).collect()
}

#[track_caller]
fn await_condition(tenant: &Tenant, package: &str, mentions: &[&str]) {
    tenant.await_status(SUBSCRIPTION, package, "/conditions", mentions);
}

#[test]
fn a_subscription_starts_where_it_is_told_steps_to_the_head_and_keeps_five_plans() {
    let tenant = Tenant::for_operators();
    let mut bundles = Vec::from_iter((1..=9).map(|number| inline_bundle(&[operator("a", number)], &[])));
    bundles[8]["entry"] = json!({"skipRange": ">=7.0.0 <9.0.0"});
    let _served = tenant.serve(&package(&bundles));
    tenant.subscribe("a", json!({"startingCSV": "a.v2"}));
    tenant.bring_up(&["a.v9"]);
    assert_eq!(plans(&tenant), ["a.v4", "a.v5", "a.v6", "a.v7", "a.v9"]);
    let status = tenant.await_status(
        SUBSCRIPTION,
        "a",
        "",
        &["AtLatestKnown", "AllCatalogSourcesHealthy", r#""installedCSV":"a.v9""#],
    );
    assert_eq!(
        [&status["currentCSV"], &status["installPlanRef"]["name"], &status["installPlanGeneration"]],
        [&json!("a.v9"), &json!("install-7"), &json!(7)]
    );
    assert_eq!(
        [&status["installplan"]["uuid"], &status["catalogHealth"][0]["healthy"]],
        [&json!(tenant.uid(PLAN, "install-7")), &json!(true)]
    );

    tenant.delete(CSV, "a.v9");
    eventually(|| tenant.field(PLAN, "install-8", "/spec/clusterServiceVersionNames"), json!(["a.v9"]));
    tenant.bring_up(&["a.v9"]);
    tenant.delete(CATALOG, "catalog");
    await_condition(&tenant, "a", &["NoCatalogSourcesFound"]);
    tenant.bring_up(&["a.v9"]);
}

#[test]
fn a_manual_plan_waits_for_approval_follows_the_catalog_meanwhile_and_holds_up_no_other() {
    let tenant = Tenant::for_operators();
    let _served = tenant.serve(&[versions("a", [1]), versions("b", [1])].concat());
    tenant.subscribe("a", json!({"installPlanApproval": "Manual"}));
    tenant.await_status(SUBSCRIPTION, "a", "", &["UpgradePending", "InstallPlanPending", "RequiresApproval"]);
    tenant.subscribe("b", json!({}));
    tenant.bring_up(&["b.v1"]);

    let _served = tenant.serve(&[versions("a", [1, 2]), versions("b", [1])].concat());
    eventually(|| plans(&tenant), ["b.v1", "a.v2"]);
    tenant.await_phase("install-3", "RequiresApproval");
    tenant.patch(PLAN, "install-3", json!({"spec": {"approved": true}}));
    tenant.bring_up(&["a.v2", "b.v1"]);
    eventually(|| condition(&tenant.field(SUBSCRIPTION, "a", "/status"), "InstallPlanPending"), Value::Null);
}

#[test]
fn subscriptions_that_resolve_at_once_get_one_version_of_a_shared_dependency_which_then_stays_in_range() {
    let tenant = Tenant::for_operators();
    ["a", "b", "c"].iter().for_each(|name| tenant.subscribe(name, json!({})));
    let dependents = ["a", "b", "c"].map(|name| package(&[needing(name, 1, "shared", "<3.0.0")]));
    let _served = tenant.serve(&[dependents.concat(), versions("shared", 1..=3)].concat());
    tenant.bring_up(&["a.v1", "b.v1", "c.v1", "shared.v2"]);
    assert_eq!(plans(&tenant).iter().filter(|plan| plan.contains("shared")).count(), 1, "{:?}", plans(&tenant));

    let generated = format!("shared-stable-catalog-{}", tenant.namespace);
    assert_eq!(tenant.field(SUBSCRIPTION, &generated, "/spec/startingCSV"), "shared.v2");
    await_condition(&tenant, &generated, &["ConstraintsNotSatisfiable", "requires the package shared at <3.0.0"]);
    for name in ["a", "b", "c"] {
        tenant.delete(SUBSCRIPTION, name);
        tenant.delete(CSV, &format!("{name}.v1"));
    }
    tenant.bring_up(&["shared.v3"]);
}

#[test]
fn what_cannot_be_resolved_says_why_and_makes_no_plan() {
    let (tenant, constraint) =
        (Tenant::for_operators(), json!({"failureMessage": "needs a GPU", "cel": {"rule": "true"}}));
    let picky = package(&[
        inline_bundle(&[operator("picky", 1)], &[]),
        inline_bundle(&[operator("picky", 2)], &[("olm.constraint", constraint)]),
    ]);
    let served =
        tenant.serve(&[picky, package(&[needing("needy", 1, "absent", ">1.0.0")]), versions("a", [1])].concat());
    let cases = [
        ("picky", json!({}), "olm.constraint is not supported (needs a GPU)"),
        ("needy", json!({}), "requires the package absent at >1.0.0, which no catalog offers"),
        ("unknown", json!({}), "has no package unknown"),
        ("a", json!({"channel": "beta"}), "choose from stable"),
        ("a", json!({"startingCSV": "a.v0"}), "startingCSV a.v0 is not in that channel"),
        ("a", json!({"sourceNamespace": "default"}), "no CatalogSource default/catalog"),
        ("twin", json!({"name": "a"}), "Subscription a is for this package too"),
    ];
    for (name, spec, mention) in cases {
        tenant.subscribe(name, spec);
        await_condition(&tenant, name, &["ResolutionFailed", "ConstraintsNotSatisfiable", mention]);
    }
    drop(served);
    await_condition(&tenant, "picky", &["ErrorPreventedResolution", "UnhealthyCatalogSourceFound"]);
    assert_eq!(plans(&tenant), [""; 0]);
}

#[test]
fn a_plan_that_is_stuck_or_failed_shows_on_its_subscription_and_gives_way_to_a_mended_catalog() {
    let tenant = Tenant::bare();
    let _served =
        tenant.serve(&package(&[merged(inline_bundle(&[operator("a", 1)], &[]), json!({"image": "missing:1"}))]));
    tenant.subscribe("a", json!({}));
    await_condition(&tenant, "a", &["UnpackingInProgress", "InstallPlanPending", "no operator group found"]);
    tenant.set_group("group", json!({}));
    eventually(|| tenant.list("Job").len(), 1);
    tenant.end_pod(&text(&tenant.list("Job")[0]["metadata"]["name"]), 65, "it is no bundle");
    await_condition(&tenant, "a", &["BundleUnpackFailed", "Bundle unpacking failed - ", "it is no bundle"]);

    let _served =
        tenant.serve(&package(&[inline_bundle(&[operator("a", 1), object("Puppet", "odd", json!({}))], &[])]));
    await_condition(&tenant, "a", &["InstallPlanFailed", "InstallComponentFailed", "unsupported kind"]);
    let large = [(); 3].map(|()| config_map(&noise(8).to_lowercase(), &noise(600_000)));
    let _served = tenant.serve(&package(&[inline_bundle(&[&[operator("a", 1)], &large[..]].concat(), &[])]));
    tenant.bring_up(&["a.v1"]);
    eventually(|| tenant.field(SUBSCRIPTION, "a", "/status/conditions").as_array().unwrap().len(), 1);
    assert_eq!(plans(&tenant), ["a.v1"]);
}

#[test]
fn a_csv_that_was_made_by_hand_is_upgraded_and_follows_the_subscriptions_config() {
    let tenant = Tenant::for_operators();
    tenant.apply(operator("a", 1));
    tenant.bring_up(&["a.v1"]);
    let (_served, uid) = (tenant.serve(&versions("a", [1, 2])), tenant.uid("Deployment", "a"));
    let (volumes, mounts) = (json!([{"name": "v", "emptyDir": {}}]), json!([{"name": "v", "mountPath": "/v"}]));
    let (env, resources) = (json!({"name": "HTTP_PROXY", "value": "proxy"}), json!({"limits": {"cpu": "1"}}));
    tenant.subscribe("a", json!({"config": {"env": [env], "volumes": volumes, "volumeMounts": mounts, "resources": resources, "nodeSelector": {"k": "v"}}}));
    tenant.bring_up(&["a.v2"]);
    let pod = tenant.field("Deployment", "a", "/spec/template/spec");
    let container = &pod["containers"][0];
    assert_eq!(
        [&container["env"][1], &container["resources"], &container["volumeMounts"], &pod["volumes"]],
        [&env, &resources, &mounts, &volumes]
    );
    assert_eq!(
        [tenant.uid("Deployment", "a"), text(&container["image"]), text(&pod["nodeSelector"]["k"])],
        [&uid, "a:2", "v"]
    );
    tenant.subscribe("a", json!({}));
    eventually(|| tenant.field("Deployment", "a", "/spec/template/spec/nodeSelector"), Value::Null);
}

#[test]
fn a_global_catalog_serves_every_namespace_and_a_restart_writes_nothing() {
    let (mut world, served) = (
        with_all_guests(world_for_olm()),
        Served::blobs(&[package(&[needing("a", 1, "b", ">0.0.0")]), versions("b", [1])].concat()),
    );
    let global = world.in_namespace("olm");
    global.apply(object(CATALOG, "catalog", json!({"spec": {"sourceType": "grpc", "address": served.address}})));
    let shared = std::sync::Arc::new(world);
    let tenant = Tenant::empty(shared.clone());
    let excluding = |value: &str| {
        tenant.apply(object(GROUP, "group", json!({"metadata": {"annotations": {"olm.operatorframework.io/exclude-global-namespace-resolution": value}}})))
    };
    excluding("true");
    tenant.subscribe("a", json!({"sourceNamespace": "olm"}));
    await_condition(&tenant, "a", &["no CatalogSource olm/catalog"]);
    excluding("false");
    tenant.bring_up(&["a.v1", "b.v1"]);
    let names = ["a", "b-stable-catalog-olm"];
    names.iter().for_each(|name| drop(tenant.await_status(SUBSCRIPTION, name, "/state", &["AtLatestKnown"])));

    drop(tenant);
    world = std::sync::Arc::into_inner(shared).unwrap();
    world.stop_host();
    let writes = |world: &World| {
        Vec::from_iter(
            world.all_requests().into_iter().filter(|it| it.is_write() && !it.impersonated.is_empty()).map(|it| it.uri),
        )
    };
    let (before, objects) = (writes(&world).len(), [&names[..], &["a.v1", "b.v1", "catalog", "install-1"]].concat());
    let runs = Vec::from_iter(objects.iter().map(|name| world.runs(name)));
    world.start_host();
    eventually(|| objects.iter().zip(&runs).all(|(name, earlier)| world.runs(name) > *earlier), true);
    assert_eq!(writes(&world)[before..], [""; 0]);
}

#[test]
fn a_plan_that_awaits_approval_frees_no_other_operator_of_what_the_installed_one_needs() {
    let tenant = Tenant::for_operators();
    let _served = tenant.serve(&[package(&[needing("a", 1, "b", "<2.0.0")]), versions("b", [1])].concat());
    tenant.subscribe("a", json!({}));
    tenant.bring_up(&["a.v1", "b.v1"]);
    tenant.subscribe("a", json!({"installPlanApproval": "Manual"}));
    let newer = package(&[needing("a", 1, "b", "<2.0.0"), needing("a", 2, "b", "<3.0.0")]);
    let _served = tenant.serve(&[newer.clone(), versions("b", [1])].concat());
    tenant.await_phase("install-2", "RequiresApproval");

    let _served = tenant.serve(&[newer, versions("b", [1, 2])].concat());
    await_condition(
        &tenant,
        &format!("b-stable-catalog-{}", tenant.namespace),
        &["a.v1 requires the package b at <2.0.0"],
    );
    tenant.patch(PLAN, "install-2", json!({"spec": {"approved": true}}));
    tenant.bring_up(&["a.v2", "b.v2"]);
}

#[test]
fn a_plan_that_is_restored_without_its_status_installs_nothing_again() {
    let tenant = Tenant::for_operators();
    let _served = tenant.serve(&[package(&[needing("a", 1, "b", ">0.0.0")]), versions("b", [1])].concat());
    tenant.subscribe("a", json!({}));
    tenant.bring_up(&["a.v1", "b.v1"]);
    let _served = tenant.serve(&[package(&[needing("a", 1, "b", ">0.0.0")]), versions("b", 1..=3)].concat());
    tenant.bring_up(&["a.v1", "b.v3"]);

    let old = tenant.get(PLAN, "install-1");
    tenant.delete(PLAN, "install-1");
    tenant.apply(object(
        PLAN,
        "install-1",
        json!({"metadata": {"annotations": old["metadata"]["annotations"]}, "spec": old["spec"]}),
    ));
    eventually(|| plans(&tenant), ["b.v2", "b.v3"]);
    tenant.host.nudge_in(&tenant, SUBSCRIPTION, &format!("b-stable-catalog-{}", tenant.namespace));
    assert_eq!(plans(&tenant), ["b.v2", "b.v3"]);
}

#[test]
fn a_required_label_comes_from_the_catalog_of_the_highest_priority() {
    let (tenant, label) = (Tenant::for_operators(), json!({"label": "storage"}));
    let _others = [("a-low", 1), ("b-high", 9), ("c-middle", 5)].map(|(name, priority)| {
        let served = Served::blobs(&package(&[inline_bundle(&[operator(name, 1)], &[("olm.label", label.clone())])]));
        let spec = json!({"sourceType": "grpc", "address": served.address, "priority": priority});
        tenant.apply(object(CATALOG, name, json!({"spec": spec})));
        served
    });
    let _served = tenant.serve(&package(&[inline_bundle(&[operator("a", 1)], &[("olm.label.required", label)])]));
    tenant.subscribe("a", json!({}));
    tenant.bring_up(&["a.v1", "b-high.v1"]);
}

#[test]
fn a_failed_upgrade_is_got_past_only_by_failing_forward() {
    let tenant = Tenant::for_operators();
    let mut bundles = [1, 2, 3].map(|number| operator("bold", number));
    bundles[1]["spec"]["install"]["spec"]["deployments"][0]["spec"]["replicas"] = json!(-1);
    let _served = tenant.serve(&package(&bundles.map(|csv| inline_bundle(&[csv], &[]))));
    tenant.subscribe("bold", json!({"startingCSV": "bold.v1"}));
    eventually(|| (tenant.set_pods_ready(true), tenant.field(CSV, "bold.v2", "/status/phase")).1, "Failed");
    tenant.host.nudge_in(&tenant, SUBSCRIPTION, "bold");
    assert_eq!(plans(&tenant), ["bold.v1", "bold.v2"]);

    tenant.patch(GROUP, "group", json!({"spec": {"upgradeStrategy": "TechPreviewUnsafeFailForward"}}));
    tenant.bring_up(&["bold.v3"]);
    let odd = inline_bundle(&[operator("bold", 4), object("Puppet", "odd", json!({}))], &[]);
    let _served = tenant.serve(&package(&[inline_bundle(&[operator("bold", 3)], &[]), odd]));
    tenant.await_status(SUBSCRIPTION, "bold", "/state", &["UpgradeFailed"]);
}

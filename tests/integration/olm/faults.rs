//! Plans under kills, conflicts and deletion.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use super::*;

fn behind_a_proxy(rule: impl FnMut(&Proxied) -> Fault + Send + 'static) -> (World, Proxy) {
    let mut world = olm_host(json!({}));
    let proxy = Proxy::new(&world, rule);
    drop(world.take_host());
    world.kubeconfig = proxy.kubeconfig.clone();
    world.start_host();
    (world, proxy)
}

fn is_real_write(request: &Proxied) -> bool {
    let is_the_hosts = ["leases", "events", "reviews", "trimtab"]
        .iter()
        .any(|it| request.uri.split("fieldManager").next().unwrap().contains(it));
    request.is_write() && !is_the_hosts && !request.uri.contains("dryRun")
}

/// Lets each host make one write, whose answer it never gets.
struct Killer {
    has_written: Arc<AtomicBool>,
    kills: usize,
    _proxy: Proxy,
}

impl Killer {
    fn start(is_active: bool) -> (World, Self) {
        let has_written = Arc::new(AtomicBool::new(false));
        let seen = has_written.clone();
        let (world, _proxy) = behind_a_proxy(move |request| match is_active && is_real_write(request) {
            false => Fault::None,
            true if seen.swap(true, Ordering::SeqCst) => Fault::Refuse(503, "ServiceUnavailable"),
            true => Fault::LoseReply,
        });
        (world, Self { has_written, kills: 0, _proxy })
    }

    fn strike(&mut self, world: &mut World) {
        if self.has_written.load(Ordering::SeqCst) {
            drop(world.take_host());
            self.has_written.store(false, Ordering::SeqCst);
            self.kills += 1;
            world.start_host();
        }
    }
}

/// All that a plan leaves, without what differs between two clusters.
fn end_state(api: &Api) -> String {
    let kinds = [
        PLAN,
        CSV,
        CRD,
        "ConfigMap",
        "Service",
        "ServiceAccount",
        "Role",
        "RoleBinding",
        "ClusterRole",
        "ClusterRoleBinding",
    ];
    let is_of_the_plan = |it: &Value| it["kind"] == PLAN || it["metadata"]["labels"]["olm.managed"] == "true";
    let summary = |mut it: Value| {
        let (metadata, steps) = (it["metadata"].take(), it["status"]["plan"].take());
        let content = ["data", "rules", "subjects"].map(|field| it[field].take());
        json!([
            metadata["name"],
            metadata["labels"],
            metadata["annotations"],
            owners(&json!({"metadata": metadata})),
            content,
            steps
        ])
    };
    let objects = kinds.iter().flat_map(|kind| api.list(kind)).filter(is_of_the_plan).map(summary);
    serde_json::to_string_pretty(&Vec::from_iter(objects)).unwrap()
}

#[test]
fn killed_after_every_write_a_plan_ends_as_an_undisturbed_one() {
    let ends = [false, true].map(|is_disturbed| {
        let (mut world, mut killer) = Killer::start(is_disturbed);
        let api = world.new_namespace("same");
        api.apply(object("CatalogSource", "catalog", json!({"spec": {"sourceType": "grpc"}})));
        api.apply(object(GROUP, "group", json!({})));
        api.create(service("web"), "someone");
        let crd = merged(crd("Extra"), json!({"apiVersion": api_version(CRD)}));
        let files = [csv("op.v1", &["get"]), crd, service("web"), config_map("settings", "v")];
        let data: Value = files.iter().enumerate().map(|(n, object)| (n.to_string(), object.to_string())).collect();
        api.apply(object("ConfigMap", &digest(b"image")[7..70], json!({"data": data})));
        let lookup =
            json!({"path": "image", "identifier": "op.v1", "replaces": "", "catalogSourceRef": {"name": "catalog"}});
        api.apply(object(
            PLAN,
            "a",
            json!({"spec": {"approval": "Automatic", "approved": true, "clusterServiceVersionNames": ["op.v1"]}}),
        ));
        api.patch(
            PLAN,
            "a/status",
            json!({"status": {"phase": "Planning", "catalogSources": [], "bundleLookups": [lookup]}}),
        );

        let look = || {
            killer.strike(&mut world);
            let has_copy = api.list("ConfigMap").iter().any(|it| text(&it["metadata"]["name"]).starts_with("a-bundle"));
            (text(&api.field(PLAN, "a", "/status/phase")), has_copy)
        };
        within(PATIENCE, look, ("Complete".to_owned(), false));
        assert_eq!(killer.kills > 12, is_disturbed);
        end_state(&api)
    });
    assert_eq!(ends[0], ends[1]);
    assert_mentions(&ends[0], &["\"Present\"", "\"Created\"", "installed-alongside"]);
}

#[test]
fn killed_after_every_write_an_unpacking_takes_one_job_and_records_its_digest() {
    if lacks_controller_manager() {
        return;
    }
    let (world, mut killer) = Killer::start(true);
    let (mut tenant, image) = (Tenant::of(world.into()), format!("image@{}", digest(b"")));
    tenant.set_group("group", json!({}));
    tenant.plan_for_image("a", "op.v1", &image, json!({"spec": {"approval": "Manual", "approved": false}}));
    let mut until = |tenant: &mut Tenant, is_done: fn(&Tenant) -> bool| {
        within(PATIENCE, || (killer.strike(Arc::get_mut(&mut tenant.host).unwrap()), is_done(tenant)).1, true)
    };
    until(&mut tenant, |tenant| !tenant.list("Job").is_empty());
    let job = tenant.list("Job").remove(0);
    unpacking::run_job(&tenant, &job, &unpacking::sample(&tenant, ""));
    until(&mut tenant, |tenant| tenant.field(PLAN, "a", "/status/plan").is_array());
    assert_mentions(&tenant.field(PLAN, "a", "/status/plan/0").to_string(), &[&digest(b"")]);
    assert_eq!(Vec::from_iter(tenant.list("Job").iter().map(|it| &it["metadata"]["uid"])), [&job["metadata"]["uid"]]);
    assert!(killer.kills > 6, "{}", killer.kills);
}

#[test]
fn a_conflict_an_outage_and_a_deletion_in_mid_run_are_routine() {
    let meddler = Arc::new(Mutex::new(None::<Api>));
    let (api, mut edits, mut outages) = (meddler.clone(), 0..3, 0..3);
    let (world, _proxy) = behind_a_proxy(move |request| {
        let (api, uri) = (api.lock().unwrap(), &request.uri);
        if let Some(edit) = uri.contains("installplans/edited/status").then(|| edits.next()).flatten() {
            api.as_ref().unwrap().patch(PLAN, "edited", json!({"metadata": {"labels": {"edit": edit.to_string()}}}));
        } else if uri.contains("/services?") && is_real_write(request) {
            api.as_ref().unwrap().delete(PLAN, "deleted");
        } else if uri.contains("/configmaps?") && is_real_write(request) && outages.next().is_some() {
            return Fault::Refuse(500, "InternalError");
        }
        Fault::None
    });
    // With no patience at all, only what says nothing about the plan is got past.
    world.configure_olm("installplan", &json!({"retryTimeout": "0s"}));
    let tenant = Tenant::of(world.into());
    *meddler.lock().unwrap() = Some(Api::clone(&tenant));
    tenant.set_group("group", json!({}));
    tenant.plan("deleted", &[service("web")]);
    tenant.plan("edited", &[config_map("made", "")]);
    assert_eq!(step_statuses(&tenant.await_phase("edited", "Complete")), ["Created"]);
    eventually(|| tenant.exists("Service", "web") && !tenant.exists(PLAN, "deleted"), true);
    eventually(|| tenant.host.field("ClusterReconciler", "installplan", "/status/failing"), Value::Null);
    assert!(
        ["Conflict", "NotFound", "GuestPanicked"]
            .iter()
            .all(|reason| !tenant.host.log().contains(&format!("reason=\"{reason}\"")))
    );
}

#[test]
fn a_plan_that_has_failed_for_want_of_a_right_goes_on_when_that_is_granted() {
    let tenant = Tenant::of(olm_host(json!({"forbiddenTimeout": "0s", "crdsBypassServiceAccount": true})).into());
    scope(&tenant, &["configmaps"]);
    tenant.plan("a", &[things(&tenant, &["v1"], json!({})), service("web")]);
    assert_mentions(&text(&tenant.await_phase("a", "Failed")["message"]), &[r#"cannot create resource "services""#]);
    scope(&tenant, &["services"]);
    let status = tenant.await_plan("a", |status| status["phase"] == "Complete");
    assert_eq!(status["conditions"].as_array().unwrap().len(), 1);
}

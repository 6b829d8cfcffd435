use super::*;

/// Creates the objects as they were, field managers included. Only their UIDs are the server's to choose.
fn put_back(world: &World, mut objects: String) -> Vec<Value> {
    let parse = |objects: &str| serde_json::from_str::<Vec<Value>>(objects).unwrap();
    let count = parse(&objects).len();
    let create = |at| {
        let old = parse(&objects).swap_remove(at);
        let api = world.in_namespace(&text(&old["metadata"]["namespace"]));
        let (kind, name) = (text(&old["kind"]), text(&old["metadata"]["name"]));
        let new = api.create(merged(old.clone(), json!({"metadata": {"uid": null, "resourceVersion": null}})), "-");
        objects = objects.replace(&text(&old["metadata"]["uid"]), &text(&new["metadata"]["uid"]));
        if !old["status"].is_null() {
            api.patch(&kind, &format!("{name}/status"), json!({"status": old["status"]}));
        }
        api.patch(&kind, &name, json!({"metadata": {"managedFields": old["metadata"]["managedFields"]}}))
    };
    (0..count).map(create).collect()
}

#[test]
fn what_a_release_left_in_a_cluster_is_served_rolled_back_pruned_and_finalized() {
    let mut world = World::without_host(ControlPlane::in_turn(), "Reconciler", &[]);
    world.move_to("released");
    world.home = "trimtab-system".into();
    world.apply(object("ServiceAccount", "guest", json!({})));
    world.grant(&[rule(&["*"], &["*"])]);
    let objects = put_back(&world, released_text("cluster.json.gz"));
    let stored = objects.iter().find(|object| object["kind"] == "Secret").unwrap();
    let module = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, text(&stored["data"]["module"])).unwrap();
    world.precompile(&module);
    world.start_host();

    // The module's ConfigMap is not among them, so the guest can only come from the revision store.
    world.await_reason("ModuleNotFound");
    world.rerun("parent");
    assert_eq!(world.value("child"), "by second");
    assert_eq!(world.writes_to("configmaps"), [""; 0]);

    world.apply(object("ConfigMap", "module", json!({"binaryData": {"module.wasm": stored["data"]["module"]}})));
    world.await_ready();
    exits(0, &mut world.command(&["rollback", "main"]));
    eventually(|| world.value("child"), "by first");

    world.patch("Puppet", "parent", json!({"spec": {"steps": []}}));
    eventually(|| ["child", "retained"].map(|name| world.exists("ConfigMap", name)), [false; 2]);
    world.delete("Puppet", "parent");
    eventually(|| world.exists("Puppet", "parent"), false);
    assert_eq!(world.value("farewell"), "Deleted");
    world.delete("Reconciler", "main");
    eventually(|| world.exists("Reconciler", "main"), false);
}

#[test]
fn a_released_guest_conforms() {
    let world = World::new(&[]);
    let module = released("tour.wasm.gz");
    world.precompile(&module);
    crate::authors::suite::conform(&world, &world.file("tour.wasm", module), &[], "tour/src/lib.rs:");
}

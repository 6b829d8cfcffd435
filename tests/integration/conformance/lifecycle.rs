//! Red Hat's own lifecycle blobs.

use super::*;

#[test]
fn every_blob_is_served_compact_and_sorted_from_json_and_from_yaml() {
    let world = World::without_host(ControlPlane::of_the_node(), "Reconciler", &[]);
    let token = world.consumer(true);
    let read = |file: &str| std::fs::read(data(&format!("lifecycle/fbc/{file}")).unwrap()).unwrap();
    // It is an array, which is no catalog, and says what the YAML holds.
    let expected: Vec<Value> = serde_json::from_slice(&read("reference-fbc.json")).unwrap();
    for file in entries("lifecycle/fbc").into_iter().filter(|file| file != "reference-fbc.json") {
        let (bytes, folder) = (read(&file), tempfile::tempdir().unwrap());
        let mut blobs = match file.ends_with(".json") {
            true => serde_json::Deserializer::from_slice(&bytes).into_iter().map(Result::unwrap).collect(),
            false => expected.clone(),
        };
        blobs.retain(|blob| text(&blob["schema"]).starts_with("io.openshift.operators.lifecycles."));
        std::fs::write(folder.path().join(&file), bytes).unwrap();
        let server = LifecycleServer::start(&world, folder.path(), &[]);
        for blob in &blobs {
            let route = format!(
                "/api/{}/lifecycles/{}",
                text(&blob["schema"]).rsplit('.').next().unwrap(),
                text(&blob["package"])
            );
            assert_eq!(server.ask(&route, &token, &[]), (200, format!("{blob}\n")));
        }
        assert_eq!(
            server.ask("/api/v1alpha1/lifecycles/none", &token, &[]).0,
            if blobs.is_empty() { 503 } else { 404 }
        );
        assert!(!file.starts_with("reference") || blobs.len() == 20);
        println!("{file}: {} blobs", blobs.len());
    }
}

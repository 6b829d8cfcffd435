//! The example in `guests/database`, with pods that really run.

use std::process::Command;

use crate::support::*;

/// Plays PostgreSQL's image: the first start stores the password, and a dump takes it and reaches the server's Service.
const PROGRAMS: [(&str, &str); 3] = [
    (
        "postgres",
        r#"mkdir -p "$PGDATA"; test -e "$PGDATA/password" || echo "$POSTGRES_PASSWORD" >"$PGDATA/password"
        trap exit TERM; httpd -p 5432 -h "$PGDATA"; sleep 9999 & wait"#,
    ),
    ("pg_isready", "wget -q -O /dev/null http://127.0.0.1:5432/password"),
    (
        "pg_dump",
        r#"eval "url=http://\$$(echo "$PGHOST" | tr a-z- A-Z_)_SERVICE_HOST:5432"
        test "$(wget -q -O - "$url/password")" = "$PGPASSWORD"; wget -q -O "${2#--file=}" "$url/rows""#,
    ),
];

fn image(world: &World) -> String {
    PROGRAMS.iter().for_each(|(name, text)| drop(world.file(name, format!("#!/bin/sh -e\n{text}\n"))));
    let (registry, names) = (node_registry(), PROGRAMS.map(|it| it.0).join(" "));
    let script = format!(
        "oras cp --from-plain-http {registry}/busybox:latest --to-oci-layout image:1
        for name in {names}; do chmod +x $name; umoci insert --image image:1 $name /bin/$name; done
        umoci config --image image:1 --config.cmd postgres
        oras cp --from-oci-layout image:1 --to-plain-http {registry}/postgres:17"
    );
    exits(0, Command::new("bash").args(["-ec", &script]).current_dir(world.folder.path()));
    format!("{registry}/postgres:17")
}

/// Returns its folder.
fn volume(world: &World, claim: &str) -> std::path::PathBuf {
    let folder = world.folder.path().join(claim);
    let spec = json!({
        "capacity": {"storage": "2Gi"}, "accessModes": ["ReadWriteOnce"], "claimRef": {"namespace": world.namespace, "name": claim},
        "hostPath": {"path": folder, "type": "DirectoryOrCreate"},
    });
    world.apply(object("PersistentVolume", claim, json!({"spec": spec})));
    folder
}

#[test]
fn a_database_keeps_its_data_through_a_swap_a_rollback_and_its_own_deletion() {
    let world = World::serving_all(ControlPlane::of_the_node(), "ClusterReconciler", &[WEBHOOKS]);
    link_into(&world.cache_dir(), interpreters());
    let (inventory, image) = (Web::start(Speaks::Http1), image(&world));
    let config = world.file("config.yaml", format!("inventory: http://127.0.0.1:{}", inventory.port));
    let install =
        |script: &str| exits(0, world.install(script).args(["--cluster", "--yes", "--name=main", "--config", &config]));
    install(&world.database_with(&[]));
    let [data, backups] = ["orders-data", "orders-backups"].map(|claim| volume(&world, claim));
    let create = || {
        accepted(world.send_database("PATCH", "v1", "orders", json!({"size": "2Gi", "image": image})));
        within(PATIENCE, || condition(&world.field("Database", "orders", "/status"), "Ready")["status"].take(), "True");
    };
    let back_up = |job: &str| {
        succeeded(world.kubectl(&["create", "job", job, "--from=cronjob/orders-backup"]));
        within(PATIENCE, || world.field("Job", job, "/status/succeeded"), 1);
        let dump = backups.read_dir().unwrap().next().unwrap().unwrap().path();
        assert_eq!(std::fs::read_to_string(&dump).unwrap(), "precious");
        std::fs::remove_file(&dump).unwrap();
        dump.extension().unwrap().to_str().unwrap().to_owned()
    };
    create();
    std::fs::write(data.join("postgres/rows"), "precious").unwrap();
    assert_eq!(back_up("first"), "dump");

    let kept = || [world.uid("Secret", "orders-password"), world.uid("PersistentVolumeClaim", "orders-data")];
    let (before, pod) = (kept(), world.uid("Pod", "orders-postgres-0"));
    let renames = || world.get("CronJob", "orders-backup").to_string().contains(".backup");
    install(&world.database_with(&[("children.py", ".dump", ".backup")]));
    eventually(renames, true);
    world.await_ready();
    assert_eq!(back_up("swapped"), "backup");
    exits(0, &mut world.command(&["rollback", "main", "--cluster"]));
    eventually(renames, false);
    assert_eq!(world.uid("Pod", "orders-postgres-0"), pod);

    world.delete("Database", "orders");
    within(PATIENCE, || [world.exists("Database", "orders"), world.exists("Pod", "orders-postgres-0")], [false; 2]);
    assert_eq!(inventory.paths(), [&*format!("/databases/{}/orders", world.namespace); 2], "a PUT and a DELETE");
    create();
    assert_eq!((kept(), back_up("again")), (before, "dump".into()));
}

//! `trimtab-olm lifecycle-server`, asked by the real `curl`.

use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use crate::support::*;

const ROUTE: &str = "/api/v1alpha1/lifecycles/a";

fn world() -> World {
    World::without_host(ControlPlane::shared(), "Reconciler", &[])
}

fn serving(world: &World, arguments: &[&str]) -> LifecycleServer {
    LifecycleServer::start(world, catalog_folder(&[lifecycle_blob("a")]).path(), arguments)
}

#[test]
fn each_request_gets_the_status_and_body_that_openshifts_server_gives() {
    let (world, folder) = (world(), catalog_folder(&[]));
    let yaml = "schema: olm.package\nname: a\n---\nz: <é>\nschema: io.openshift.operators.lifecycles.v1alpha1\npackage: a\nat: {b: 2024-06-30, a: 1}\n";
    std::fs::write(folder.path().join("no-ending"), yaml).unwrap();
    let (server, token) = (LifecycleServer::start(&world, folder.path(), &[]), world.consumer(true));
    let body = r#"{"at":{"a":1,"b":"2024-06-30"},"package":"a","schema":"io.openshift.operators.lifecycles.v1alpha1","z":"<é>"}"#;
    let cases: [(_, &str, &[&str], _, _); 10] = [
        (ROUTE, &token, &[], 200, body),
        (ROUTE, "", &["-H", &format!("Authorization: bEARER {token}")], 200, body),
        (ROUTE, "", &[], 401, "Unauthorized"),
        (ROUTE, "", &["--user", "a:b"], 401, "Unauthorized"),
        ("/other", "rejected", &[], 401, "Unauthorized"),
        (ROUTE, &world.consumer(false), &[], 403, "Forbidden"),
        (ROUTE, &token, &["-X", "POST"], 405, "Method Not Allowed"),
        ("/api/v1/lifecycles/a", &token, &[], 404, "404 page not found"),
        ("/api/v1alpha1/lifecycles/A", &token, &[], 404, "404 page not found"),
        ("/api/v1alpha1/lifecycles/", &token, &[], 404, "404 page not found"),
    ];
    std::thread::scope(|scope| {
        for (path, token, more, status, body) in cases {
            let server = &server;
            scope.spawn(move || {
                assert_eq!(server.ask(path, token, more), (status, format!("{body}\n")), "{path} {more:?}")
            });
        }
    });
    assert_mentions(&server.ask(ROUTE, &token, &["--head"]).1, &["200 OK", "content-type: application/json"]);
    assert_eq!([server.health("healthz"), server.health("readyz")], [(200, "ok".into()), (200, "ok".into())]);
}

#[test]
fn a_file_that_cannot_be_parsed_is_named_and_counted_and_only_a_duplicate_fails_the_load() {
    let (world, folder) = (world(), catalog_folder(&[lifecycle_blob("z")]));
    let token = world.consumer(true);
    std::fs::write(
        folder.path().join("broken.json"),
        format!("{} {{\"oops\"}} {}", lifecycle_blob("a"), lifecycle_blob("b")),
    )
    .unwrap();
    let server = LifecycleServer::start(&world, folder.path(), &[]);
    assert_eq!(
        ["a", "b", "z"].map(|name| server.ask(&format!("/api/v1alpha1/lifecycles/{name}"), &token, &[]).0),
        [200, 404, 200]
    );
    assert_mentions(&server.daemon.log(), &["broken.json", "not valid JSON"]);
    assert_mentions(
        &server.health("metrics").1,
        &["trimtab_lifecycle_unparsable_files 1\n", "trimtab_lifecycle_blobs 2\n"],
    );

    std::fs::write(folder.path().join("twin.json"), lifecycle_blob("z").to_string()).unwrap();
    let failure = (503, "error processing lifecycle metadata - check logs for details\n");
    for (path, (status, body)) in [(folder.path().into(), failure), (folder.path().join("absent"), (200, "ok"))] {
        let server = LifecycleServer::start(&world, &path, &[]);
        assert_eq!(
            [server.health("readyz"), server.ask(ROUTE, &token, &[])],
            [(status, body.into()), (503, "No lifecycle data available\n".into())]
        );
    }
}

#[test]
fn reviews_are_retried_and_cached_and_one_that_keeps_failing_is_an_error() {
    let (mut world, count) = (world(), Arc::new(AtomicUsize::new(0)));
    let seen = count.clone();
    let unavailable = Fault::Refuse(503, "ServiceUnavailable");
    let proxy =
        Proxy::new(&world, move |_| if seen.fetch_add(1, Ordering::SeqCst) < 2 { unavailable } else { Fault::None });
    world.kubeconfig = proxy.kubeconfig.clone();
    let (server, token) = (serving(&world, &[]), world.consumer(true));
    assert_eq!([&token, &token, "bad", "bad"].map(|token| server.ask(ROUTE, token, &[]).0), [200, 200, 401, 401]);
    assert_eq!(count.load(Ordering::SeqCst), 5);

    for (review, body) in
        [("tokenreviews", "Authentication failed\n"), ("subjectaccessreviews", "Authorization failed\n")]
    {
        proxy.set_rule(move |request| if request.uri.contains(review) { unavailable } else { Fault::None });
        assert_eq!(server.ask(ROUTE, &world.consumer(false), &[]), (500, body.into()));
    }
    assert!(server.ask(ROUTE, &token, &[]).0 == 200 && !server.daemon.log().contains(&token));
}

#[test]
fn only_the_chosen_versions_and_ciphers_are_offered_and_a_new_certificate_needs_no_restart() {
    let world = world();
    let old =
        |server: &LifecycleServer, cipher: &str| server.ask(ROUTE, "", &["--tls-max", "1.2", "--ciphers", cipher]).0;
    let (allowed, other) = ("ECDHE-ECDSA-AES256-GCM-SHA384", "ECDHE-ECDSA-AES128-GCM-SHA256");
    let server = serving(&world, &["--tls-min-version=VersionTLS13"]);
    assert_eq!([old(&server, allowed), server.ask(ROUTE, "", &[]).0], [0, 401]);
    let mut unknown = LifecycleServer::command(&world, world.folder.path());
    assert_mentions(
        &failed(unknown.arg("--tls-cipher-suites=TLS_RSA_WITH_AES_128_CBC_SHA").output().unwrap()),
        &["cannot be offered"],
    );
    let newer = |server: &LifecycleServer| {
        ["TLS_AES_256_GCM_SHA384", "TLS_AES_128_GCM_SHA256"].map(|it| server.ask(ROUTE, "", &["--tls13-ciphers", it]).0)
    };
    assert_eq!(newer(&serving(&world, &["--tls-cipher-suites=TLS_AES_256_GCM_SHA384"])), [401, 0]);
    let server = serving(&world, &["--tls-cipher-suites=TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"]);
    assert_eq!(newer(&server), [401, 401]);
    assert_eq!([old(&server, allowed), old(&server, other)], [401, 0]);

    let renewed = identity("localhost");
    world.file("tls.crt", renewed.cert.pem());
    assert_eq!(server.ask(ROUTE, "", &[]).0, 401, "half of a new pair must leave the old one in use");
    world.file("tls.key", renewed.signing_key.serialize_pem());
    assert_eq!(server.ask(ROUTE, "", &[]).0, 0);
    world.file("ca.crt", renewed.cert.pem());
    assert_eq!(server.ask(ROUTE, "", &[]).0, 401);
}

#[test]
fn slow_and_oversized_requests_are_cut_off() {
    let world = world();
    let server = serving(&world, &[]);
    let [mut silent, mut slow] = [format!("127.0.0.1:{}", server.port), server.daemon.await_said("health on ")]
        .map(|address| TcpStream::connect(address).unwrap());
    slow.write_all(b"GET /healthz HTTP/1.1\r\nHost: x\r\n").unwrap();
    let header = format!("@{}", world.file("header", format!("X-Large: {}", "x".repeat(90_000))));
    assert!([0, 431].contains(&server.ask(ROUTE, "", &["-H", &header]).0));
    for stream in [&mut silent, &mut slow] {
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        assert!(!answer.contains("200"), "{answer}");
    }
}

#[test]
fn a_catalog_of_500_megabytes_is_read_in_under_50() {
    let (world, folder) = (world(), catalog_folder(&[]));
    let bundle = json!({"schema": "olm.bundle", "package": "a", "properties": vec![json!({"type": "olm.bundle.object", "value": {"data": noise(500_000)}}); 4]});
    for (name, count, separator) in [("a", 200, ""), ("b", 50, "---\n")] {
        let write = |blob: &Value| {
            if separator.is_empty() {
                blob.to_string()
            } else {
                separator.to_owned() + &serde_norway::to_string(blob).unwrap()
            }
        };
        let (mut file, bulk) = (std::fs::File::create(folder.path().join(name)).unwrap(), write(&bundle));
        (0..count).for_each(|_| file.write_all(bulk.as_bytes()).unwrap());
        file.write_all(write(&lifecycle_blob(name)).as_bytes()).unwrap();
    }
    let server = LifecycleServer::start(&world, folder.path(), &[]);
    let metrics = server.health("metrics").1;
    let gauge = |name| sample(&metrics, &format!("trimtab_lifecycle_{name}"), &[]);
    assert_eq!(["blobs", "unparsable_files", "load_failed"].map(gauge), [2.0, 0.0, 0.0].map(Some));
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.daemon.child.id())).unwrap();
    let peak: u64 = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
    println!("peak resident memory: {peak} kB");
    assert!(peak * 1024 < 50_000_000, "{peak} kB");
}

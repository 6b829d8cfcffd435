//! Modules from a real registry.

use std::{
    os::unix::fs::PermissionsExt,
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use crate::support::*;

fn with_secret(image: &str) -> Value {
    from_image(image, json!({"pullSecret": {"name": "pull"}}))
}

fn world_behind(fronts: &[&str]) -> World {
    World::new(
        &fronts.iter().flat_map(|front| ["--allow-registry", front, "--insecure-registry", front]).collect::<Vec<_>>(),
    )
}

fn build(n: u8) -> Vec<u8> {
    build_of("puppet", n)
}

#[test]
fn what_oras_pushes_loads_in_each_layout_by_tag_or_digest() {
    let Some(registry) = Registry::public() else { return };
    let world = registry.world(&[]);
    registry.push("cncf:1", &build(0));
    let older = registry.push_as(
        "older:1",
        &build(1),
        "m.wasm:application/vnd.wasm.content.layer.v1+wasm wasm.json:text/plain",
    );
    registry.push_as("plain:1", &gzip(&build(2)), "m.wasm");
    for (n, image) in
        (0..).zip([registry.image("cncf:1"), older.clone(), format!("oci://{}", registry.image("plain:1"))])
    {
        world.run_puppet(from_image(&image, json!({})));
        assert_eq!(world.active("digest"), digest(&build(n)));
    }
    assert_eq!(world.play("parent", &[ensure(config_map("child", "made"))]), json!([{"k": "made"}]));

    registry.push_as("two:1", b"x", "m.wasm wasm.json");
    for (name, reason, cause) in [
        ("two:1", "InvalidModule", "2 layers"),
        ("cncf:2", "ModuleNotFound", "push it"),
        ("a?b", "InvalidSpec", "not an image reference"),
    ] {
        world.set_reconciler("main", from_image(&registry.image(name), json!({})));
        assert_mentions(&world.await_reason(reason), &[cause]);
    }
}

#[test]
fn a_tag_is_polled_by_its_manifest_alone_and_followed_when_it_moves() {
    let Some(registry) = Registry::public() else { return };
    let world = registry.world(&[]);
    registry.push("guest:1", &build(0));
    world.run_puppet(from_image(&registry.image("guest:1"), json!({"interval": "1s"})));
    let polls_alone = || {
        let before = registry.requests().len();
        eventually(|| registry.requests().len() >= before + 3, true);
        assert!(registry.requests()[before..].iter().all(|request| request == "HEAD /v2/guest/manifests/1"));
    };
    let status_writes = world.writes_to("reconcilers/status");
    polls_alone();
    assert_eq!(world.writes_to("reconcilers/status"), status_writes);

    registry.push("guest:1", b"broken");
    world.await_reason("InvalidModule");
    assert!(world.holds("Serving"));
    polls_alone();

    let moved = registry.push("guest:1", &build(1));
    eventually(|| (world.active("digest"), world.active("image")), (json!(digest(&build(1))), json!(moved)));
}

#[test]
fn a_manifest_or_layer_that_does_not_match_its_digest_is_refused() {
    let Some(registry) = Registry::public() else { return };
    let world = registry.world(&[]);
    for n in [0, 1] {
        let image = registry.push("guest:1", &build(n));
        let path = registry.blob_path(&if n == 0 { digest(&build(n)) } else { image.clone() });
        let honest = std::fs::read(&path).unwrap();
        let forged = if n == 0 { build(9) } else { [&honest[..], b" "].concat() };
        std::fs::write(&path, forged).unwrap();
        world.set_up_puppet(from_image(&image, json!({})));
        assert_mentions(&world.await_reason("RegistryCorrupt"), &["push the module again"]);
        std::fs::write(&path, honest).unwrap();
        world.await_ready();
    }
}

#[test]
fn only_allowed_prefixes_are_fetched_from_and_none_is_by_default() {
    let Some(registry) = Registry::public() else { return };
    for name in ["team/guest:1", "team-b/guest:1"] {
        registry.push(name, &guest("puppet"));
    }
    let (insecure, prefix) = (["--insecure-registry", &registry.address], registry.image("team"));
    let closed = World::new(&insecure);
    closed.set_up_puppet(from_image(&registry.image("team/guest:1"), json!({})));
    assert_mentions(&closed.await_reason("RegistryNotAllowed"), &["--allow-registry", "team/guest"]);

    let world = World::new(&[&insecure[..], &["--allow-registry", &prefix]].concat());
    world.set_up_puppet(from_image(&registry.image("team-b/guest:1"), json!({})));
    world.await_reason("RegistryNotAllowed");
    assert_eq!(registry.requests(), [""; 0]);
    world.run_puppet(from_image(&registry.image("team/guest:1"), json!({})));
}

#[test]
fn a_private_registry_needs_its_ca_and_the_right_pull_secret() {
    let Some(registry) = Registry::private() else { return };
    let image = registry.push("guest:1", &guest("puppet"));
    let distrustful = World::new(&["--allow-registry", &registry.address]);
    distrustful.set_up_puppet(from_image(&image, json!({})));
    assert_mentions(&distrustful.await_reason("RegistryUnavailable"), &["certificate", "--registry-ca"]);

    let world = registry.world(&[]);
    world.set_up_puppet(with_secret(&image));
    assert_mentions(&world.await_reason("InvalidPullSecret"), &["does not exist"]);
    pull_secret(&world, &registry.address, "hunter2");
    assert_mentions(&world.await_reason("RegistryDenied"), &["pull secret"]);
    pull_secret(&world, &registry.address, PASSWORD);
    world.await_ready();
    assert!(!world.log().contains("hunter2"));
    assert!(world.requests().iter().filter(|it| it.name == "pull").all(|it| it.impersonated.ends_with(":guest")));
}

/// Invariant: least privilege.
#[test]
fn naming_a_digest_does_not_get_a_tenant_anothers_private_module() {
    let (Some(private), Some(public)) = (Registry::private(), Registry::public()) else { return };
    let secret_module = build(7);
    let image = private.push("guest:1", &secret_module);
    let flags = [&private.access()[..], &public.access()[..]].concat();
    let flags: Vec<_> = flags
        .iter()
        .map(String::as_str)
        .chain(["--allow-registry", &private.address, "--allow-registry", &public.address])
        .collect();
    let [owner, thief] = World::sharing_a_host(&flags);
    pull_secret(&owner, &private.address, PASSWORD);
    owner.run_puppet(with_secret(&image));

    let pinned =
        |image: &str| merged(from_image(image, json!({})), json!({"module": {"digest": digest(&secret_module)}}));
    thief.set_up_puppet(pinned(&image));
    thief.await_reason("RegistryDenied");

    // A manifest of the thief's own that names the layer, on a registry that does not have it.
    let decoy = public.push("decoy:1", &secret_module);
    std::fs::remove_file(public.blob_path(&digest(&secret_module))).unwrap();
    thief.set_reconciler("main", pinned(&decoy));
    thief.await_reason("ModuleNotFound");
    assert!(!thief.holds("Serving"));
}

/// Invariant: last good revision.
#[test]
fn an_outage_never_stops_a_cached_revision_and_an_empty_disk_pulls_it_again() {
    let Some(mut registry) = Registry::public() else { return };
    let mut world = registry.world(&[]);
    registry.push("guest:1", &build(0));
    world.run_puppet(from_image(&registry.image("guest:1"), json!({"interval": "1s"})));
    let works =
        |world: &World, edit| assert_eq!(world.play("parent", &[ensure(config_map("child", edit))])[0]["k"], edit);

    registry.stop();
    world.await_reason("RegistryUnavailable");
    works(&world, "during the outage");
    world.stop_host();
    world.start_host();
    works(&world, "after a restart");

    registry.start();
    registry.push("guest:1", b"broken");
    world.restart_on_an_empty_disk();
    works(&world, "on an empty disk");
    assert_eq!(world.active("digest"), digest(&build(0)));
}

#[test]
fn a_token_is_fetched_and_no_credential_follows_a_redirect_to_another_host() {
    let Some(registry) = Registry::public() else { return };
    registry.push("guest:1", &guest("puppet"));
    let cdn = Front::new(&registry, |_, _| None);
    let cdn_address = cdn.address.replace("127.0.0.1", "localhost");
    let (to, basic) = (cdn_address.clone(), format!("Basic {}", base64(format!("{USER}:{PASSWORD}"))));
    let front = Front::new(&registry, move |request, own| match request.authorization.as_deref() {
        Some(given) if given == basic && request.path == "/token?scope=repository%3Aguest%3Apull&service=test" => {
            Some(("200 OK".into(), r#"{"access_token": "t0ken"}"#.into()))
        }
        Some("Bearer t0ken") if request.path.contains("/blobs/") => {
            head(format!("307 Moved\r\nLocation: http://{to}{}", request.path))
        }
        Some("Bearer t0ken") => None,
        _ => {
            head(format!("401 Unauthorized\r\nWWW-Authenticate: Bearer realm=\"http://{own}/token\",service=\"test\""))
        }
    });
    let world = world_behind(&[&front.address, &cdn_address]);
    pull_secret(&world, &front.address, PASSWORD);
    world.run_puppet(with_secret(&format!("{}/guest:1", front.address)));
    assert_eq!(cdn.seen().into_iter().map(|request| request.authorization).collect::<Vec<_>>(), [None]);
}

#[test]
fn neither_a_redirect_nor_a_realm_leads_to_a_loopback_address_that_was_not_allowed() {
    let Some(registry) = Registry::public() else { return };
    let bystander = Front::new(&registry, |_, _| None);
    let (literal, named) = (bystander.address.clone(), bystander.address.replace("127.0.0.1", "localhost"));
    let front = Front::new(&registry, move |request, _| {
        let to = if request.path.contains("named") { &named } else { &literal };
        match request.path.contains("realm") {
            true => head(format!("401 Unauthorized\r\nWWW-Authenticate: Bearer realm=\"http://{to}/token\"")),
            false => head(format!("302 Found\r\nLocation: http://{to}/")),
        }
    });
    let world = world_behind(&[&front.address]);
    for name in ["redirect-literal", "redirect-named", "realm-literal", "realm-named"] {
        world.set_up_puppet(from_image(&format!("{}/{name}:1", front.address), json!({})));
        assert_mentions(&world.await_reason("RegistryNotAllowed"), &["sent the host to", "--allow-registry"]);
    }
    assert!(bystander.seen().is_empty());
}

#[test]
fn retry_after_is_obeyed_and_other_failures_back_off() {
    let Some(registry) = Registry::public() else { return };
    registry.push("guest:1", &guest("puppet"));
    let count = AtomicU32::new(0);
    let front = Front::new(&registry, move |_, _| match count.fetch_add(1, Ordering::Relaxed) {
        0 => head("429 Too Many Requests\r\nRetry-After: 1"),
        1 => head("429 Too Many Requests\r\nRetry-After: 6"),
        2..5 => head("503 Service Unavailable"),
        _ => None,
    });
    world_behind(&[&front.address]).run_puppet(from_image(&format!("{}/guest:1", front.address), json!({})));
    let seen = front.seen();
    for (n, least) in [1000, 6000, 360, 720, 1440].into_iter().enumerate() {
        assert!(seen[n + 1].at - seen[n].at >= Duration::from_millis(least), "request {} came too soon", n + 1);
    }
}

#[test]
fn what_we_push_through_a_credential_helper_oras_pulls_and_install_runs() {
    let Some(registry) = Registry::private() else { return };
    let world = registry.world(&[]);
    let helper = world.file(
        "docker-credential-test",
        format!("#!/bin/sh\nread -r _\necho '{}'\n", json!({"Username": USER, "Secret": PASSWORD})),
    );
    std::fs::set_permissions(helper, std::fs::Permissions::from_mode(0o755)).unwrap();
    let image = format!("oci://{}", registry.image("team/website:1"));
    let as_user = |mut command: std::process::Command| {
        command
            .env("DOCKER_CONFIG", world.folder.path())
            .env("PATH", world.folder.path())
            .args(registry.access())
            .output()
            .unwrap()
    };
    let run = |arguments: &[&str]| {
        let mut command = trimtab();
        command.args(arguments);
        as_user(command)
    };
    let push = || run(&["push", &guest_path("website"), &image]);
    assert_mentions(&failed(push()), &["docker login"]);
    world.file("config.json", json!({"credHelpers": {&registry.address: "test"}}).to_string());
    assert_mentions(&failed(run(&["push", &world.file("junk.wasm", "junk"), &image])), &["not WebAssembly"]);
    let pushed = succeeded(push());
    assert_eq!(succeeded(push()), pushed, "the same module keeps its digest, and so its signatures");

    registry.oras(&format!("pull {} --output pulled", pushed.trim()));
    assert_eq!(std::fs::read(registry.path("pulled/module.wasm")).unwrap(), guest("website"));
    let manifest: Value = serde_json::from_str(&registry.oras(&format!("manifest fetch {}", pushed.trim()))).unwrap();
    assert_eq!(
        [&manifest["config"]["mediaType"], &manifest["layers"][0]["mediaType"]],
        ["application/vnd.wasm.config.v0+json", "application/wasm"]
    );
    assert_mentions(
        &registry.oras(&format!("manifest fetch-config {}", pushed.trim())),
        &[r#""exports":["trimtab:reconciler/webhooks@0.1.0","trimtab:reconciler/guest@0.1.0"]"#],
    );

    let shown = succeeded(run(&["inspect", &image]));
    assert_mentions(
        &shown,
        &[pushed.trim(), &digest(&guest("website")), "websites.example.trimtab.dev", "deployments (apps)"],
    );
    let shown: Value =
        serde_json::from_str(&succeeded(run(&["inspect", &guest_path("website"), "-o", "json"]))).unwrap();
    assert_eq!(shown["description"]["controllers"][0]["for"]["kind"], "Website");

    succeeded(world.install(&guest_path("website")).args(["--crds", "only", "--yes"]).output_in_turn());
    pull_secret(&world, &registry.address, PASSWORD);
    for arguments in [&["--pull-secret", "pull"][..], &[]] {
        let mut install = world.install(&image);
        install.args(["--yes", "--name", "main"]).args(arguments);
        succeeded(as_user(install));
        world.await_ready();
        assert_eq!(world.field("Reconciler", "main", "/spec/module/oci/pullSecret/name"), "pull");
    }
    assert!(!world.exists("ConfigMap", "main"));
}

#[test]
fn a_registry_may_serve_with_the_very_certificate_that_is_given_as_its_ca() {
    let Some(mut registry) = Registry::private() else { return };
    let image = format!("oci://{}", registry.push("guest:1", &guest("puppet")));
    registry.stop();
    issue_certificate(registry.folder.path(), "IP:127.0.0.1");
    registry.start();
    let inspect = |code, ca| {
        exits(
            code,
            trimtab().env("DOCKER_CONFIG", registry.folder.path()).args([
                "inspect",
                &image,
                "--registry-ca",
                &registry.path(ca),
            ]),
        )
    };
    assert_mentions(&inspect(0, "tls.crt"), &["puppet"]);
    inspect(1, "ca.crt");
}

#[test]
fn a_login_to_docker_hub_is_found_under_any_of_its_names() {
    let folder = tempfile::tempdir().unwrap();
    for key in ["docker.io", "registry-1.docker.io", "https://index.docker.io/v1/"] {
        // The entry is malformed, which ends the command before it connects.
        std::fs::write(folder.path().join("config.json"), json!({"auths": {key: {"auth": "!"}}}).to_string()).unwrap();
        for image in ["oci://docker.io/a/b", "oci://registry-1.docker.io/a/b"] {
            let mut inspect = trimtab();
            inspect
                .env("DOCKER_CONFIG", folder.path())
                .env("HTTPS_PROXY", "http://127.0.0.1:1")
                .args(["inspect", image]);
            assert_mentions(&exits(1, &mut inspect), &["cannot get the Docker credentials"]);
        }
    }
}

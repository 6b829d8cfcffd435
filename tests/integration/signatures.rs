//! Signatures by the real `cosign`.

use crate::support::*;

const OLDER_FORM: &str = "--allow-http-registry --new-bundle-format=false";
const REFERRER_FORM: &str = "--allow-http-registry --new-bundle-format=false --registry-referrers-mode=oci-1-1";
const BUNDLE_FORM: &str = "--allow-http-registry";

fn verified_by(image: &str, key: &str) -> Value {
    from_image(image, json!({"interval": "1s", "verify": {"publicKeys": [std::fs::read_to_string(key).unwrap()]}}))
}

#[test]
fn an_image_runs_once_the_right_key_has_signed_it_in_any_form() {
    let Some(registry) = Registry::public() else { return };
    let (key, _) = (registry.key("ours"), registry.key("theirs"));
    let world = registry.world(&[]);
    for (n, form) in [(0, BUNDLE_FORM), (1, OLDER_FORM), (2, REFERRER_FORM)] {
        let module = build_of("puppet", n);
        let image = registry.push("guest:1", &module);
        registry.cosign("sign", "theirs", &format!("{form} {image}"));
        world.set_up_puppet(verified_by(&registry.image("guest:1"), &key));
        assert_mentions(&world.await_reason("SignatureNotVerified"), &["spec.module.oci.verify", "cosign sign"]);
        assert!(
            !registry.requests().iter().any(|request| request.contains(&digest(&module))),
            "it is not even fetched"
        );

        registry.cosign("sign", "ours", &format!("{form} {image}"));
        world.await_ready();
        assert_eq!(world.active("digest"), digest(&module));
    }
}

#[test]
fn a_signature_of_another_image_or_an_attestation_does_not_count() {
    let Some(registry) = Registry::public() else { return };
    let key = registry.key("ours");
    let (signed, unsigned) =
        (registry.push("guest:signed", &guest("puppet")), registry.push("guest:1", &guest("website")));
    let tag = |image: &str| format!("sha256-{}", image.rsplit(':').next().unwrap());
    for (form, suffix) in [(BUNDLE_FORM, ""), (OLDER_FORM, ".sig")] {
        registry.cosign("sign", "ours", &format!("{form} {signed}"));
        registry.oras(&format!("tag {}:{}{suffix} {}{suffix}", registry.image("guest"), tag(&signed), tag(&unsigned)));
    }
    registry.cosign("attest", "ours", &format!("{BUNDLE_FORM} --predicate wasm.json {unsigned}"));

    let world = registry.world(&[]);
    world.set_up_puppet(verified_by(&unsigned, &key));
    world.await_reason("SignatureNotVerified");
    let install = |image: &str| {
        world
            .install(&format!("oci://{image}"))
            .args(registry.access())
            .args(["--key", &key, "--print"])
            .output()
            .unwrap()
    };
    assert_mentions(&failed(install(&unsigned)), &["not signed by that key"]);
    assert_mentions(&succeeded(install(&signed)), &["BEGIN PUBLIC KEY"]);
}

#[test]
fn a_signature_is_found_on_a_later_page_of_the_referrers_api_while_the_tags_fail() {
    let Some(registry) = Registry::public() else { return };
    let (key, image) = (registry.key("ours"), registry.push("guest:1", &guest("puppet")));
    registry.cosign("sign", "ours", &format!("{BUNDLE_FORM} {image}"));
    // This registry has no such API, so a front gives the same index there and hides the tag.
    let index = registry.oras(&format!(
        "manifest fetch {}:sha256-{}",
        registry.image("guest"),
        image.rsplit(':').next().unwrap()
    ));
    let front = Front::new(&registry, move |request, _| match &request.path {
        path if path.ends_with("?page=2") => Some(("200 OK".into(), index.clone())),
        path if path.contains("/referrers/") => {
            Some(("200 OK\r\nLink: <?page=2>; rel=\"next\"".into(), r#"{"schemaVersion":2,"manifests":[]}"#.into()))
        }
        path => path.contains("/sha256-").then(|| ("502 Bad Gateway".into(), String::new())),
    });
    let world = World::new(&["--allow-registry", &front.address, "--insecure-registry", &front.address]);
    world.run_puppet(verified_by(&format!("{}/guest:1", front.address), &key));
    assert!(front.seen().iter().any(|request| request.path.contains("/referrers/")));
}

#[test]
fn an_outage_of_the_referrers_api_is_not_taken_for_a_missing_signature() {
    let Some(registry) = Registry::public() else { return };
    let (key, image) = (registry.key("ours"), registry.push("guest:1", &guest("puppet")));
    let front = Front::new(&registry, |request, _| {
        request.path.contains("/referrers/").then(|| ("502 Bad Gateway".into(), String::new()))
    });
    let world = World::new(&["--allow-registry", &front.address, "--insecure-registry", &front.address]);
    world.set_up_puppet(verified_by(&format!("{}/guest:1", front.address), &key));
    assert_mentions(&world.await_reason("RegistryUnavailable"), &["502"]);
    registry.cosign("sign", "ours", &format!("{OLDER_FORM} {image}"));
    world.await_ready();
}

#[test]
fn retry_after_is_heeded_for_signatures_too() {
    let Some(registry) = Registry::public() else { return };
    let (key, _) = (registry.key("ours"), registry.push("guest:1", &guest("puppet")));
    let front = Front::new(&registry, |request, _| {
        request.path.ends_with(".sig").then(|| ("429 Too Many Requests\r\nRetry-After: 3".into(), String::new()))
    });
    let world = World::new(&["--allow-registry", &front.address, "--insecure-registry", &front.address]);
    world.set_up_puppet(verified_by(&format!("{}/guest:1", front.address), &key));
    let asked = || Vec::from_iter(front.seen().into_iter().filter(|it| it.path.ends_with(".sig")).map(|it| it.at));
    eventually(|| asked().len() >= 2, true);
    assert!((asked()[1] - asked()[0]).as_secs() >= 3);
}

#[test]
fn a_host_that_requires_a_key_refuses_unsigned_modules_from_any_source() {
    let Some(registry) = Registry::public() else { return };
    let (trusted, own) = (registry.key("trusted"), registry.key("own"));
    let mut world = registry.world(&[]);
    world.run_puppet(json!({}));

    // Nor does the revision store let in what ran before the key was required.
    world.stop_host();
    world.arguments.extend(["--trusted-key".into(), trusted]);
    world.start_host();
    assert_mentions(&world.await_reason("SignatureNotVerified"), &["--trusted-key", "module.wasm.sig"]);
    assert!(!world.holds("Serving"));

    let image = registry.push("guest:1", &guest("puppet"));
    registry.cosign("sign", "own", &format!("{BUNDLE_FORM} {image}"));
    world.set_reconciler("main", verified_by(&image, &own));
    assert_mentions(&world.await_reason("SignatureNotVerified"), &["--trusted-key"]);
    registry.cosign("sign", "trusted", &format!("{BUNDLE_FORM} {image}"));
    world.await_ready();

    registry.cosign("sign-blob", "trusted", "--bundle m.bundle m.wasm");
    let install = ["--print", "--name", "module", "--signature", &registry.path("m.bundle")];
    let objects: Vec<Value> =
        serde_saphyr::from_multiple(&succeeded(world.install(&guest_path("puppet")).args(install).output().unwrap()))
            .unwrap();
    world.apply(objects[3].clone());
    world.set_reconciler("main", json!({}));
    world.await_ready();

    world.patch("ConfigMap", "module", json!({"binaryData": {"module.wasm": base64(build_of("puppet", 0))}}));
    world.await_reason("SignatureNotVerified");
    world.restart_on_an_empty_disk();
    assert_eq!((world.play("parent", &[]), world.active("digest")), (json!([]), json!(digest(&guest("puppet")))));
}

#[test]
fn an_unusable_key_is_named() {
    let Some(registry) = Registry::public() else { return };
    registry.key("ours");
    let complaint = failed(trimtab().args(["run", "--trusted-key", &registry.path("ours.key")]).output().unwrap());
    assert_mentions(&complaint, &["ours.key", "cosign.pub"]);
    let world = registry.world(&[]);
    world.set_up_puppet(verified_by(&registry.push("guest:1", &guest("puppet")), &registry.path("wasm.json")));
    assert_mentions(&world.await_reason("InvalidSpec"), &["spec.module.oci.verify", "cosign.pub"]);

    let many = world.file("many.pub", std::fs::read_to_string(registry.path("ours.pub")).unwrap().repeat(17));
    world.set_reconciler("main", verified_by(&registry.image("guest:1"), &many));
    assert_mentions(&world.await_reason("InvalidSpec"), &["over 16"]);
}

#[test]
fn rsa_and_ed25519_keys_are_taken_and_any_other_is_refused_by_name() {
    let Some(registry) = Registry::public() else { return };
    let public_key = |name: &str, algorithm: &str| {
        registry.run("openssl", &format!("genpkey -algorithm {algorithm} -out {name}.pem"));
        registry.run("openssl", &format!("pkey -in {name}.pem -pubout -out {name}.pub"));
        registry.path(&format!("{name}.pub"))
    };
    let install = |code, image: &str, key: &str| {
        exits(
            code,
            trimtab()
                .args(["install", &format!("oci://{image}"), "-n=team", "--print", "--key", key])
                .args(registry.access()),
        )
    };
    let rsa = "RSA -pkeyopt rsa_keygen_bits:3072";
    for (n, (algorithm, form)) in
        [(rsa, BUNDLE_FORM), (rsa, OLDER_FORM), ("ED25519", OLDER_FORM)].into_iter().enumerate()
    {
        let (key, image) = (public_key(&format!("k{n}"), algorithm), registry.push("guest:1", &guest("puppet")));
        assert_mentions(&install(1, &image, &key), &["not signed by that key"]);
        registry.run("cosign", &format!("import-key-pair -y --key k{n}.pem --output-key-prefix k{n}"));
        registry.cosign("sign", &format!("k{n}"), &format!("{form} {image}"));
        install(0, &image, &key);
    }
    for (algorithm, name) in [
        ("EC -pkeyopt ec_paramgen_curve:P-384", "ECDSA P-384"),
        ("ED448", "Ed448"),
        ("RSA -pkeyopt rsa_keygen_bits:1024", "RSA with 1024"),
    ] {
        assert_mentions(&install(1, &registry.image("guest:1"), &public_key("other", algorithm)), &[name]);
    }
}

#[test]
fn a_signature_by_another_key_is_fetched_once_however_often_the_host_looks() {
    let Some(registry) = Registry::public() else { return };
    let (key, _, image) = (registry.key("ours"), registry.key("theirs"), registry.push("guest:1", &guest("puppet")));
    [BUNDLE_FORM, OLDER_FORM].iter().for_each(|form| registry.cosign("sign", "theirs", &format!("{form} {image}")));
    let world = registry.world(&[]);
    world.set_up_puppet(verified_by(&image, &key));
    let count =
        |start: &str, part| registry.requests().iter().filter(|it| it.starts_with(start) && it.contains(part)).count();
    eventually(|| count("HEAD", ".sig") >= 5, true);
    assert_eq!(count("GET", "/manifests/"), 3, "the older form's tag, the index of referrers, and the bundle");
}

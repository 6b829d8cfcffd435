//! `trimtab push` against what the distribution spec lets a registry do.

use std::process::Output;

use crate::support::*;

fn push_through(front: &Front, registry: &Registry) -> Output {
    let auths = json!({"auths": {&front.address: {"auth": base64(format!("{USER}:{PASSWORD}"))}}});
    std::fs::write(registry.path("config.json"), auths.to_string()).unwrap();
    let (image, mut command) = (format!("{}/guest:1", front.address), trimtab());
    command.args(["push", &guest_path("website"), &image, "--insecure-registry", &front.address]);
    command.env("DOCKER_CONFIG", registry.folder.path()).output().unwrap()
}

#[track_caller]
fn assert_arrives(front: &Front, registry: &Registry) {
    succeeded(push_through(front, registry));
    registry.oras(&format!("pull {} --output pulled", registry.image("guest:1")));
    assert_eq!(std::fs::read(registry.path("pulled/module.wasm")).unwrap(), guest("website"));
}

/// Has the registry begin each upload, and says to go on at `place` of its name.
fn relocating(registry: &Registry, place: impl Fn(&str, &str) -> String + Send + 'static) -> Front {
    let uploads = format!("http://{}/v2/guest/blobs/uploads/", registry.address);
    Front::new(registry, move |request, own| {
        if request.authorization.is_none() {
            return head("401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"test\"");
        }
        request.path.ends_with("/uploads/").then(|| {
            let (_, begun) = curl(&uploads, &["--request", "POST", "--include"]);
            let name = begun.lines().find_map(|line| line.strip_prefix(&format!("Location: {uploads}"))).unwrap();
            (format!("202 Accepted\r\nLocation: {}", place(name, own)), String::new())
        })
    })
}

#[test]
fn a_registry_that_asks_only_writers_for_a_token_gets_one_for_pushing() {
    let Some(registry) = Registry::public() else { return };
    let front = Front::new(&registry, |request, own| match (request.path.as_str(), request.authorization.as_deref()) {
        ("/v2/", _) | (_, Some("Bearer t0ken")) => None,
        ("/token?scope=repository%3Aguest%3Apull%2Cpush", Some(_)) => {
            Some(("200 OK".into(), r#"{"token": "t0ken"}"#.into()))
        }
        _ => head(format!("401 Unauthorized\r\nWWW-Authenticate: Bearer realm=\"http://{own}/token\"")),
    });
    assert_arrives(&front, &registry);
}

#[test]
fn an_upload_goes_on_at_a_relative_location_of_any_form() {
    let forms: [fn(&str, &str) -> String; 3] = [
        |name, _| name.to_owned(),
        |name, _| format!("/v2/guest/blobs/uploads/{name}"),
        |name, own| format!("//{own}/v2/guest/blobs/uploads/{name}"),
    ];
    for form in forms {
        let Some(registry) = Registry::public() else { return };
        assert_arrives(&relocating(&registry, form), &registry);
    }
}

#[test]
fn an_upload_to_another_host_carries_no_credential() {
    let Some(registry) = Registry::public() else { return };
    let storage = Front::new(&registry, |_, _| None);
    let address = storage.address.clone();
    let front = relocating(&registry, move |name, _| format!("http://{address}/v2/guest/blobs/uploads/{name}"));
    assert_arrives(&front, &registry);
    assert_eq!(Vec::from_iter(storage.seen().into_iter().map(|request| request.authorization)), [None, None]);
}

#[test]
fn a_refusal_is_quoted_with_its_remedy() {
    let Some(registry) = Registry::public() else { return };
    for (status, remedy) in [("403 Forbidden", "docker login"), ("412 Precondition Failed", "rules for tags")] {
        let front = Front::new(&registry, move |request, _| {
            request.path.contains("/manifests/").then(|| (status.into(), "the tag is immutable".into()))
        });
        assert_mentions(&failed(push_through(&front, &registry)), &["the tag is immutable", remedy]);
    }
}

//! `trimtab-olm serve`, asked by the real `grpcurl`, and `copy-catalog`.

use crate::support::*;

fn sample() -> Vec<Value> {
    let gvk = |kind: &str| json!({"group": "g", "version": "v1", "kind": kind});
    let needs = [
        ("olm.gvk.required", gvk("Other")),
        ("olm.package.required", json!({"packageName": "b", "versionRange": ">1.0.0"})),
    ];
    let mut blobs = package(&[
        inline_bundle(&[operator("a", 1)], &[("olm.gvk", gvk("Thing"))]),
        inline_bundle(&[operator("a", 2)], &[]),
        merged(
            inline_bundle(&[operator("a", 3)], &[&needs[..], &[("olm.gvk", gvk("Thing"))]].concat()),
            json!({"image": "a:3", "entry": {"replaces": "a.v1", "skips": ["a.v2"], "skipRange": "<3.0.0"}}),
        ),
    ]);
    let deprecated = json!([{"reference": {"schema": "olm.bundle", "name": "a.v1"}, "message": "too old"}]);
    blobs.extend([
        json!({"schema": "olm.deprecations", "package": "a", "entries": deprecated}),
        json!({"schema": "ours", "package": "a", "n": [1]}),
    ]);
    blobs
}

#[test]
fn every_method_of_the_registry_api_answers_as_olm_expects() {
    if lacks("grpcurl") {
        return;
    }
    let served = Served::blobs(&sample());
    let ask = |method: &str, request: Value| served.ask(&format!("api.Registry/{method}"), request).unwrap();
    assert_eq!(served.ask("grpc.health.v1.Health/Check", json!({})).unwrap(), [json!({"status": "SERVING"})]);
    assert_eq!(ask("ListPackages", json!({})), [json!({"name": "a"})]);
    let package =
        json!({"name": "a", "defaultChannelName": "stable", "channels": [{"name": "stable", "csvName": "a.v3"}]});
    assert_eq!(ask("GetPackage", json!({"name": "a"})), [package]);

    let [first, _, head] = <[Value; 3]>::try_from(ask("ListBundles", json!({}))).unwrap();
    assert!(
        first["csvJson"].is_string()
            && first["deprecation"]["message"] == "too old"
            && head["csvJson"].is_null()
            && head["object"].is_null()
    );
    assert_eq!(
        json!(["replaces", "skips", "skipRange", "version", "bundlePath"].map(|field| &head[field])),
        json!(["a.v1", ["a.v2"], "<3.0.0", "3.0.0", "a:3"])
    );
    assert_eq!(
        head["dependencies"][1],
        json!({"type": "olm.package", "value": r#"{"packageName":"b","version":">1.0.0"}"#})
    );
    assert!(
        head["requiredApis"][0]["kind"] == "Other" && !head["properties"].to_string().contains("olm.bundle.object")
    );

    let (place, api) =
        (json!({"pkgName": "a", "channelName": "stable"}), json!({"group": "g", "version": "v1", "kind": "Thing"}));
    let alone = ask("GetBundle", merged(place.clone(), json!({"csvName": "a.v3"})));
    assert!(
        alone[0]["replaces"].is_null() && alone[0]["skips"].is_null() && alone[0]["object"][0] == alone[0]["csvJson"]
    );
    assert_eq!(ask("GetBundleForChannel", place.clone()), alone);
    assert_eq!(ask("GetBundleThatReplaces", merged(place, json!({"csvName": "a.v2"}))), alone);
    assert_eq!(ask("GetDefaultBundleThatProvides", api.clone()), alone);
    let edges = |entries: Vec<Value>| {
        Vec::from_iter(entries.iter().map(|it| format!("{}<{}", text(&it["bundleName"]), text(&it["replaces"]))))
    };
    assert_eq!(edges(ask("GetChannelEntriesThatReplace", json!({"csvName": "a.v2"}))), ["a.v3<a.v2"]);
    assert_eq!(edges(ask("GetChannelEntriesThatProvide", api.clone())), ["a.v1<", "a.v3<a.v1", "a.v3<a.v2"]);
    assert_eq!(edges(ask("GetLatestChannelEntriesThatProvide", api)), ["a.v3<a.v1", "a.v3<a.v2"]);
    let custom = served.ask(
        "api.ExperimentalRegistry/ExperimentalListPackageCustomSchemas",
        json!({"schema": "ours", "packageName": "a"}),
    );
    assert_eq!(custom.unwrap(), [json!({"schema": "ours", "package": "a", "n": [1]})]);
    assert_mentions(
        &served.ask("api.Registry/GetPackage", json!({"name": "z"})).unwrap_err(),
        &["Code: Unknown", "not found"],
    );
}

#[test]
fn a_file_that_is_no_part_of_a_catalog_is_named_unless_it_is_ignored() {
    let folder = catalog_folder(&sample());
    std::fs::create_dir(folder.path().join("docs")).unwrap();
    std::fs::write(folder.path().join("docs/README.md"), "Read me").unwrap();
    let complaint = failed(trimtab_olm().args(["serve", "--listen=127.0.0.1:0"]).arg(folder.path()).output().unwrap());
    assert_mentions(&complaint, &["docs/README.md", ".indexignore", "line 1"]);
    std::fs::write(folder.path().join(".indexignore"), "*.md\r\n").unwrap();
    assert!(Served::folder(folder.path(), "127.0.0.1:0").address.starts_with("127.0.0.1:"));
}

#[test]
fn a_missing_catalog_folder_is_an_error_unless_it_may_be_empty() {
    let folder = tempfile::tempdir().unwrap();
    let (from, to) = (folder.path().join("absent"), folder.path().join("copy"));
    let copy = |flags: &[&str]| trimtab_olm().arg("copy-catalog").args([&from, &to]).args(flags).output().unwrap();
    assert_mentions(&failed(copy(&[])), &["correct the catalogDir"]);
    succeeded(copy(&["--or-empty"]));
    assert!(to.is_dir());
}

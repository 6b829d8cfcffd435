use super::{schema::*, *};

/// The host's and those of the bundled guests, which other tests compare with the code.
fn present() -> Vec<Value> {
    let olm = std::fs::read_dir(repository().join("guests/olm/api/crds")).unwrap().map(|file| file.unwrap().path());
    let others = ["deploy/crds.yaml", "guests/ansible/src/openstack/crd.yaml"].map(|path| repository().join(path));
    let texts = others.into_iter().chain(olm).map(|path| std::fs::read_to_string(path).unwrap());
    texts.flat_map(|text| serde_saphyr::from_multiple::<Value>(&text).unwrap()).collect()
}

fn released_crds() -> Vec<Value> {
    serde_json::from_slice(&released("crds.json.gz")).unwrap()
}

fn breaks(old: &Value, present: &[Value]) -> Vec<String> {
    let name = text(&old["metadata"]["name"]);
    let (old, new) = (&old["spec"], present.iter().find(|crd| crd["metadata"]["name"] == name));
    let (new, mut found) = (new.map_or(&Value::Null, |crd| &crd["spec"]), Vec::new());
    if old["scope"] != new["scope"]
        || old["names"]["kind"] != new["names"]["kind"]
        || !is_within(&old["names"]["shortNames"], &new["names"]["shortNames"])
    {
        found.push(format!("the names or scope of {name}"));
    }
    for version in entries(&old["versions"]) {
        let served = entries(&new["versions"]).iter().find(|it| it["name"] == version["name"] && it["served"] == true);
        let served = served.filter(|it| it["subresources"] == version["subresources"]).unwrap_or(&Value::Null);
        let [old, new] = [version, served].map(|it| &it["schema"]["openAPIV3Schema"]);
        found.extend(schema_breaks(old, new, &format!("{name}/{}", text(&version["name"]))));
    }
    found
}

#[test]
fn the_crds_take_all_that_the_released_ones_did() {
    let present = present();
    assert_eq!(Vec::from_iter(released_crds().iter().flat_map(|crd| breaks(crd, &present))), [""; 0]);
}

#[test]
fn a_looser_schema_passes_the_check_and_a_stricter_one_does_not() {
    let old = released_crds().into_iter().find(|crd| crd["spec"]["names"]["kind"] == "Reconciler").unwrap();
    let breaks_with = |change: Value| {
        let mut new = old.clone();
        let spec = new.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/spec").unwrap();
        *spec = merged(spec.take(), change);
        breaks(&old, &[new]).len()
    };
    assert_eq!(breaks_with(json!({"required": [], "properties": {"more": {"type": "string"}}})), 0);
    assert_eq!(breaks_with(json!({"required": ["suspend"]})), 1);
    for field in [Value::Null, json!({"type": "integer"}), json!({"maxLength": 1}), json!({"enum": ["one"]})] {
        assert_eq!(breaks_with(json!({"properties": {"serviceAccountName": field}})), 1, "{field}");
    }
}

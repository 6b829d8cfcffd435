use super::{schema::schema_breaks, *};

#[test]
fn the_chart_takes_all_the_values_that_the_released_one_did() {
    let old: Value = serde_json::from_slice(&released("values.schema.json.gz")).unwrap();
    let new = std::fs::read(repository().join("deploy/chart/values.schema.json")).unwrap();
    let new: Value = serde_json::from_slice(&new).unwrap();
    assert_eq!(schema_breaks(&old, &new, "values"), [""; 0]);

    let without_one = merged(new, json!({"properties": {"tls": {"properties": {"secretName": null}}}}));
    assert_eq!(schema_breaks(&old, &without_one, "values"), ["values.tls.secretName"]);
}

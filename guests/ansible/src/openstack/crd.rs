//! Generates `crd.yaml`. It is done in a test, so that the guest need not carry Kubernetes' types.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

use super::{
    job::DEBUGGER,
    types::{Spec, Status},
};
use crate::runner::is_empty;

fn crd() -> Value {
    let (mut spec, mut status) = (schema::<Spec>(), schema::<Status>());
    // Kubernetes' own descriptions would make it too large for a client-side apply.
    for list in ["env", "initContainers", "extraMounts/items/properties/volumes", "extraMounts/items/properties/mounts"]
    {
        let items = spec.pointer_mut(&format!("/properties/{list}/items")).unwrap();
        *items = edited(items.take(), |schema| drop(schema.remove("description")));
    }
    spec["properties"]["extraVars"]["x-kubernetes-preserve-unknown-fields"] = json!(true);
    spec["properties"]["extraVars"].as_object_mut().unwrap().remove("additionalProperties");
    spec["properties"]["backoffLimit"]["minimum"] = json!(0);
    spec["properties"]["env"]["items"]["x-kubernetes-validations"] = json!([{
        "rule": format!("self.name != '{DEBUGGER}'"),
        "message": format!("ansible-runner does not support {DEBUGGER}"),
    }]);
    spec["x-kubernetes-validations"] = json!([{
        "rule": r"has(self.playbookContents) && self.playbookContents != '' || !has(self.playbook) || !self.playbook.matches(r'^\s+$|/$|\x00')",
        "fieldPath": ".playbook",
        "message": "error checking sanity of playbook name/path: give the path of a file, or namespace.collection.playbook",
    }]);
    // These defaults are how the guest tells that the CRD has a place for results.
    status["properties"]["ansibleResult"]["default"] = json!({});
    status["default"] = json!({});

    let column = |name: &str, path: &str| json!({"name": name, "type": "string", "jsonPath": path});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "openstackansibleees.ansibleee.openstack.org"},
        "spec": {
            "group": "ansibleee.openstack.org",
            "scope": "Namespaced",
            "names": {
                "kind": "OpenStackAnsibleEE",
                "singular": "openstackansibleee",
                "plural": "openstackansibleees",
                "shortNames": ["osaee", "osaees", "osansible", "osansibles"],
            },
            "versions": [{
                "name": "v1beta1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    column("NetworkAttachments", ".spec.networkAttachments"),
                    column("Status", ".status.conditions[0].status"),
                    column("Message", ".status.conditions[0].message"),
                ],
                "schema": {"openAPIV3Schema": {
                    "description": "An OpenStackAnsibleEE runs an Ansible playbook as a Job, once for each change of its inputs.",
                    "type": "object",
                    "properties": {"spec": spec, "status": status},
                }},
            }],
        },
    })
}

fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
    edited(settings.into_generator().into_root_schema_for::<T>().to_value(), |schema| {
        schema.remove("title");
        schema.remove("nullable");
        if schema.get("default").is_some_and(|default| is_empty(default) || *default == json!({})) {
            schema.remove("default");
        }
    })
}

fn edited(schema: Value, edit: fn(&mut Schema)) -> Value {
    let mut schema = Schema::try_from(schema).unwrap();
    schemars::transform::Transform::transform(&mut RecursiveTransform(edit), &mut schema);
    schema.to_value()
}

#[test]
fn the_shipped_crd_is_generated_from_the_types() {
    let path = std::path::Path::new(&std::env::var_os("CARGO_MANIFEST_DIR").unwrap()).join("src/openstack/crd.yaml");
    let generated = format!("# Written by `make generate`.\n{}", serde_saphyr::to_string(&crd()).unwrap());
    if std::env::var_os("GENERATE").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == generated, "run `make generate`");
}

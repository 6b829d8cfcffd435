//! Generates `crd.yaml`.

use serde_json::json;
use trimtab_crd::{Crd, assert_shipped, schema, undescribe};

use super::{
    job::DEBUGGER,
    types::{Spec, Status},
};

#[test]
fn the_shipped_crd_is_generated_from_the_types() {
    let (mut spec, mut status) = (schema::<Spec>(), schema::<Status>());
    for list in ["env", "initContainers", "extraMounts/items/properties/volumes", "extraMounts/items/properties/mounts"]
    {
        undescribe(&mut spec, &format!("/properties/{list}/items"));
    }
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

    let crd = Crd {
        group: "ansibleee.openstack.org",
        versions: &["v1beta1"],
        kind: "OpenStackAnsibleEE",
        names: json!({"shortNames": ["osaee", "osaees", "osansible", "osansibles"]}),
        columns: &[
            ("NetworkAttachments", ".spec.networkAttachments"),
            ("Status", ".status.conditions[0].status"),
            ("Message", ".status.conditions[0].message"),
        ],
        description: "An OpenStackAnsibleEE runs an Ansible playbook as a Job, once for each change of its inputs.",
        spec,
        status,
    };
    assert_shipped("src/openstack/crd.yaml", &crd.to_value());
}

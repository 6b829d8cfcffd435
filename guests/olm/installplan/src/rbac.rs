//! Generates the ServiceAccounts, roles and bindings that a CSV asks for.
//!
//! They get OLM's names and hash labels, except that no name is over 63 characters. The hashes match only if
//! the JSON is encoded exactly as Go encodes it.

use olm_api::{RBAC_GROUP, csv, items, text};
use sha2::{Digest, Sha224};
use trimtab_sdk::{Value, json};

use crate::fault::{Fault, Result};

const HASH_LABEL: &str = "olm.permissions.hash";

/// In the order that the CSV first names each ServiceAccount.
pub fn objects(csv: &Value, namespace: &str) -> Result<Vec<Value>> {
    let (name, unreadable) = (text(&csv["metadata"]["name"]), |error| {
        Fault::permanent(format_args!("correct the CSV's spec.install: {error}"))
    });
    let install: csv::Install = serde_json::from_value(csv["spec"]["install"].clone()).map_err(unreadable)?;
    let strategy = install.spec.unwrap_or_default();
    let (local, global) = (strategy.permissions.unwrap_or_default(), strategy.cluster_permissions.unwrap_or_default());
    let mut accounts = Vec::new();
    for permission in local.iter().chain(&global) {
        if !accounts.contains(&&permission.service_account_name) {
            accounts.push(&permission.service_account_name);
        }
    }
    let mut objects = Vec::new();
    for account in accounts {
        if account != "default" {
            objects.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account}}));
        }
        for (role, permissions) in [("Role", &local), ("ClusterRole", &global)] {
            let own = permissions.iter().filter(|permission| permission.service_account_name == *account);
            let (roles, bindings): (Vec<_>, Vec<_>) = own.map(|it| grant(role, name, namespace, it)).unzip();
            objects.extend(roles.into_iter().chain(bindings));
        }
    }
    Ok(objects)
}

fn grant(role: &str, csv: &str, namespace: &str, permission: &csv::Permission) -> (Value, Value) {
    let account = &permission.service_account_name;
    let rules = permission.rules.as_ref().map_or("null".into(), |rules| {
        format!("[{}]", Vec::from_iter(rules.iter().map(rule_as_go_writes_it)).join(","))
    });
    let [csv_json, namespace_json, account_json] = [csv, namespace, account].map(|text| json!(text));
    let permission_json = format!(r#""permission":{{"serviceAccountName":{account_json},"rules":{rules}}}"#);
    let name = match role {
        "Role" => name_for(&format!("{csv}-{account}"), &format!(r#"{{"name":{csv_json},{permission_json}}}"#)),
        _ => name_for(csv, &format!(r#"{{"name":{csv_json},"namespace":{namespace_json},{permission_json}}}"#)),
    };
    let role_ref = json!({"apiGroup": RBAC_GROUP, "kind": role, "name": name});
    let subjects = json!([{"kind": "ServiceAccount", "name": account, "namespace": namespace}]);
    let object = |kind: &str, hashed: &str| {
        let mut labels = csv::owner_labels(namespace, csv);
        labels[HASH_LABEL] = json!(hash(hashed));
        json!({"apiVersion": format!("{RBAC_GROUP}/v1"), "kind": kind, "metadata": {"name": name, "labels": labels}})
    };
    let mut binding =
        object(&format!("{role}Binding"), &json!({"RoleRef": role_ref, "Subjects": subjects}).to_string());
    (binding["roleRef"], binding["subjects"]) = (role_ref, subjects);
    let mut role = object(role, &rules);
    role["rules"] = json!(permission.rules);
    (role, binding)
}

fn rule_as_go_writes_it(rule: &Value) -> String {
    let optional = ["apiGroups", "resources", "resourceNames", "nonResourceURLs"].into_iter();
    let fields = ["verbs"].into_iter().chain(optional.filter(|field| !items(&rule[field]).is_empty()));
    format!("{{{}}}", Vec::from_iter(fields.map(|field| format!("\"{field}\":{}", rule[field]))).join(","))
}

/// OLM does not count the dash, and so makes a name of 64 characters where this makes one of 63.
fn name_for(base: &str, json: &str) -> String {
    let hash = hash(&format!("{json}\n"));
    format!("{}-{hash}", &base[..base.floor_char_boundary(62 - hash.len())])
}

/// SHA-224 in base 62, of `json` with Go's escapes.
fn hash(json: &str) -> String {
    const DIGITS: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    let escaped = |text: String, c: char| text.replace(c, &format!("\\u{:04x}", u32::from(c)));
    let mut number = Sha224::digest(['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(json.to_owned(), escaped));
    let mut digits = Vec::new();
    while number.iter().any(|byte| *byte != 0) {
        let remainder = number.iter_mut().fold(0, |carried, byte| {
            let value = carried * 256 + usize::from(*byte);
            *byte = (value / DIGITS.len()) as u8;
            value % DIGITS.len()
        });
        digits.push(char::from(DIGITS[remainder]));
    }
    digits.into_iter().rev().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_olms_but_never_over_63_characters() {
        assert_eq!(name_for("myname", r#"["something"]"#), "myname-5L9sNXi3Y6mcOevFzYY3WOLIukKOeZwz1pfUlT");
        let long = name_for(&"name".repeat(100), r#"["something","else"]"#);
        assert_eq!(long, "namenamenamenamenamename-6XtefCelEzfYlFOD1fARIK5vhWVfWfGHja7H3q");
        assert_eq!(name_for(&"n".repeat(25), r#"["something"]"#).len(), 63);
    }

    #[test]
    fn a_grant_is_hashed_as_go_encodes_it() {
        let rules = json!([{"resources": ["a&b"], "apiGroups": [""], "verbs": ["get"], "resourceNames": []}]);
        let permissions = json!([{"serviceAccountName": "sa", "rules": rules}]);
        let install = json!({"strategy": "deployment", "spec": {"clusterPermissions": permissions}});
        let objects = objects(&json!({"metadata": {"name": "op"}, "spec": {"install": install}}), "ns").unwrap();
        let rules = r#"[{"verbs":["get"],"apiGroups":[""],"resources":["a\u0026b"]}]"#;
        let whole =
            format!(r#"{{"name":"op","namespace":"ns","permission":{{"serviceAccountName":"sa","rules":{rules}}}}}"#);
        assert_eq!(objects[1]["metadata"]["name"], name_for("op", &whole));
        assert_eq!(objects[1]["metadata"]["labels"][HASH_LABEL], hash(rules));
    }
}

//! Gives an operator, in its target namespaces, the rights that it has in its own.

use std::collections::BTreeMap;

use olm_api::{RBAC, RBAC_GROUP, name, text};
use trimtab_sdk::{names, prelude::*};

use crate::operator::Operator;

pub fn ensure(operator: &Operator<'_>, targets: &[String]) -> Result<()> {
    let mut by_account = BTreeMap::<_, Vec<_>>::new();
    for permission in operator.permissions(false) {
        by_account
            .entry(&permission.service_account_name)
            .or_default()
            .extend(permission.rules.iter().flatten().cloned());
    }
    for target in targets.iter().filter(|target| *target != operator.namespace() && !by_account.is_empty()) {
        if !target.is_empty() && !is_open(operator.cx, target)? {
            continue;
        }
        for (account, rules) in &by_account {
            let name = names::shorten(&format!("{}.{account}.{}", operator.metadata.name, operator.namespace()), 63);
            let (mut metadata, mut rules) = (operator.mark(&name), rules.clone());
            let role = if target.is_empty() {
                rules.push(json!({"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get", "list", "watch"]}));
                "ClusterRole"
            } else {
                metadata["namespace"] = json!(target);
                "Role"
            };
            let api_version = format!("{RBAC_GROUP}/v1");
            operator
                .cx
                .ensure(json!({"apiVersion": api_version, "kind": role, "metadata": metadata, "rules": rules}))?;
            operator.cx.ensure(json!({
                "apiVersion": api_version, "kind": format!("{role}Binding"), "metadata": metadata,
                "roleRef": {"apiGroup": RBAC_GROUP, "kind": role, "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": operator.namespace()}],
            }))?;
        }
    }
    Ok(())
}

/// Takes away the rights in namespaces that are no longer targets, whatever else a pass comes to.
pub fn narrow(cx: &Context, targets: &[String]) -> Result<()> {
    for kind in RBAC {
        for child in cx.api(kind.clone()).children::<Value>()? {
            let namespace = text(&child["metadata"]["namespace"]);
            if !targets.iter().any(|target| target == namespace) {
                cx.api(kind.clone())
                    .namespace(namespace)
                    .if_uid(text(&child["metadata"]["uid"]))
                    .delete(name(&child))?;
            }
        }
    }
    Ok(())
}

fn is_open(cx: &Context, namespace: &str) -> Result<bool> {
    match cx.api(Kind::NAMESPACE).get::<Value>(namespace) {
        Err(error) if error.reason() == "InvalidName" => Ok(false),
        read => Ok(read?.is_some_and(|it| it["metadata"]["deletionTimestamp"].is_null())),
    }
}

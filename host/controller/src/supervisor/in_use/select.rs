//! Which ServiceAccount, roles and bindings are kept for a Reconciler. Keeping one delays its deletion for everyone whom
//! it names, so none is kept that gives rights to a user or a group.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::api::rbac::v1::{RoleRef, Subject};
use serde::Deserialize;
use trimtab_core::Key;
use trimtab_kube::{Object, Resource};

const BUILT_IN: &str = "kubernetes.io/bootstrapping";

pub(super) struct Found {
    pub resource: Arc<Resource>,
    pub object: Arc<Object>,
}

/// Who needs an object, in the order in which they can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::supervisor) enum Need {
    Guest,
    Janitor,
    Host,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Binding {
    role_ref: RoleRef,
    #[serde(default)]
    subjects: Vec<Subject>,
}

/// For each of `all`, in order. `janitor` is given if the host is confined, and so has its own bindings among these.
pub(super) fn needs(all: &[Found], account: &Key, janitor: Option<&Key>) -> Vec<Option<Need>> {
    let bindings = Vec::from_iter(all.iter().map(|found| found.object.read::<Binding>().ok()));
    let is_for_people = |binding: &Binding| binding.subjects.iter().any(|it| it.kind != "ServiceAccount");
    let need_of = |binding: &Binding, own: &Key| {
        let need = |subject: &Subject| {
            let key = Key::new(subject.namespace.as_deref().unwrap_or(&own.namespace), &subject.name);
            match janitor {
                _ if key == *account => Some(Need::Guest),
                Some(janitor) if key == *janitor => Some(Need::Janitor),
                _ => janitor.filter(|it| it.namespace == key.namespace).map(|_| Need::Host),
            }
        };
        binding.subjects.iter().filter_map(need).max().filter(|_| !is_for_people(binding))
    };
    let mut roles = HashMap::<_, (Option<Need>, bool)>::new();
    for (found, binding) in all.iter().zip(&bindings).filter_map(|(found, it)| Some((found, it.as_ref()?))) {
        let (need, is_shared) = roles.entry((&binding.role_ref.kind, &*binding.role_ref.name)).or_default();
        (*need, *is_shared) = (need_of(binding, &found.object.key).max(*need), *is_shared || is_for_people(binding));
    }
    let need = |(Found { resource, object }, binding): (&Found, &Option<Binding>)| match binding {
        _ if object.labels.contains_key(BUILT_IN) => None,
        Some(binding) => need_of(binding, &object.key),
        None if resource.kind.kind == "ServiceAccount" => (object.key == *account).then_some(Need::Guest),
        None => roles.get(&(&resource.kind.kind, &*object.key.name)).filter(|(_, is_shared)| !is_shared)?.0,
    };
    all.iter().zip(&bindings).map(need).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{Need::*, *};

    fn found(kind: &str, name: &str, mut content: Value) -> Found {
        let resource = Resource::known("v1", kind, "", true);
        (content["metadata"]["namespace"], content["metadata"]["name"]) = (json!("team"), json!(name));
        Found { object: Object::parse(&content.to_string(), &resource.kind).unwrap().into(), resource: resource.into() }
    }

    /// The role is `KIND/NAME`. A subject is `NAME`, `NAMESPACE/NAME`, or `user`.
    fn binding(role: &str, subjects: &str) -> Found {
        let subjects = Vec::from_iter(subjects.split(' ').map(|it| match it.split_once('/') {
            Some((namespace, name)) => json!({"kind": "ServiceAccount", "namespace": namespace, "name": name}),
            None => json!({"kind": if it == "user" { "User" } else { "ServiceAccount" }, "name": it}),
        }));
        let (kind, name) = role.split_once('/').unwrap();
        found(
            "RoleBinding",
            "b",
            json!({"subjects": subjects, "roleRef": {"apiGroup": "", "kind": kind, "name": name}}),
        )
    }

    #[test]
    fn only_what_gives_the_account_its_rights_and_gives_no_person_any_is_kept() {
        let plain = |kind, name| found(kind, name, json!({}));
        let (all, expected): (Vec<_>, Vec<_>) = [
            (plain("ServiceAccount", "guest"), Some(Guest)),
            (plain("ServiceAccount", "other"), None),
            (binding("Role/own", "guest other"), Some(Guest)),
            (plain("Role", "own"), Some(Guest)),
            (plain("ClusterRole", "own"), None),
            (binding("Role/theirs", "other elsewhere/guest"), None),
            (plain("Role", "theirs"), None),
            (binding("Role/shared", "team/guest"), Some(Guest)),
            (binding("Role/shared", "guest user"), None),
            (plain("Role", "shared"), None),
            (binding("ClusterRole/edit", "guest"), Some(Guest)),
            (found("ClusterRole", "edit", json!({"metadata": {"labels": {BUILT_IN: "rbac-defaults"}}})), None),
            (binding("ClusterRole/janitor", "system/janitor"), Some(Janitor)),
            (binding("ClusterRole/host", "system/host"), Some(Host)),
        ]
        .into_iter()
        .unzip();
        let account = Key::new("team", "guest");
        assert_eq!(needs(&all, &account, Some(&Key::new("system", "janitor"))), expected);
        assert_eq!(needs(&all, &account, None)[12..], [None; 2]);
    }
}

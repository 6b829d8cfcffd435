//! Finds the target namespaces and the ServiceAccount of each `OperatorGroup`.

use olm_api::{
    MANAGED, Reference,
    group::{self, Group, Selector, Spec, Status},
    now, text, write_status,
};
use trimtab_sdk::{
    Patch,
    prelude::*,
    selector::{InvalidSelector, Labels},
};

trimtab_sdk::export!(module);

fn module(_: NoConfig) -> Module {
    let groups = Controller::new("operatorgroup", group::KIND, reconcile)
        .reads(Kind::NAMESPACE)
        .reads(Kind::SERVICE_ACCOUNT)
        .may(Kind::SERVICE_ACCOUNT, &["patch"]);
    Module::new("operatorgroup", env!("CARGO_PKG_VERSION")).crd(group::CRD).controller(groups)
}

fn reconcile(cx: &Context, Group { mut metadata, spec, status: old }: Group) -> Result<Outcome> {
    let mut status = Status { service_account_ref: account(cx, &spec)?, ..old.clone() };
    let (namespaces, invalid) = match namespaces(cx, &spec) {
        Ok(namespaces) => (namespaces, None),
        Err(error) if error.is_terminal() => (Vec::new(), Some(error)),
        Err(error) => return Err(error),
    };
    status.namespaces = namespaces;

    let lacks_account = !spec.service_account_name.is_empty() && status.service_account_ref.is_none();
    let faults = [
        ("InvalidTargetNamespaces", "InvalidSpec", invalid.as_ref().map(Error::to_string)),
        (
            "MultipleOperatorGroup",
            "MultipleOperatorGroupsFound",
            (group::all(cx)?.len() > 1).then(|| "this namespace has several OperatorGroups; delete all but one".into()),
        ),
        (
            "OperatorGroupServiceAccount",
            "ServiceAccountNotFound",
            lacks_account.then(|| format!("ServiceAccount {} not found; create it", spec.service_account_name)),
        ),
    ];
    for (name, reason, message) in faults {
        match message {
            Some(message) => status.conditions.set(Condition::new(name, true, reason).message(message)),
            None => status.conditions.remove(name),
        }
    }
    if status != old || old.last_updated.is_none() {
        status.last_updated = Some(now());
    }
    match write_status(cx, group::KIND, &mut metadata, &old, &status) {
        Err(error) if !error.is_outdated() => Err(error),
        _ => Ok(invalid.map_or_else(Outcome::converged, Outcome::failed)),
    }
}

fn namespaces(cx: &Context, spec: &Spec) -> Result<Vec<String>> {
    if spec.target_namespaces.iter().any(String::is_empty) {
        return Err(Error::terminal(
            "InvalidSpec",
            "targetNamespaces has an empty name; leave the field out to target all",
        ));
    }
    let selector = label_selector(&spec.selector).map_err(|why| Error::terminal("InvalidSpec", why));
    if !spec.target_namespaces.is_empty() {
        return Ok(spec.target_namespaces.clone());
    }
    match selector?.to_string().as_str() {
        "" => Ok(vec![String::new()]),
        selector => {
            let matches: Vec<Value> = cx.api(Kind::NAMESPACE).label_selector(selector).list()?;
            Ok(matches.iter().map(|namespace| text(&namespace["metadata"]["name"]).to_owned()).collect())
        }
    }
}

fn label_selector(selector: &Selector) -> Result<Labels, InvalidSelector> {
    let labels =
        selector.match_labels.iter().try_fold(Labels::default(), |all, (key, value)| all.and(key, "In", &[value]))?;
    selector.match_expressions.iter().try_fold(labels, |all, it| all.and(&it.key, &it.operator, &it.values))
}

fn account(cx: &Context, spec: &Spec) -> Result<Option<Reference>> {
    let (accounts, name) = (cx.api(Kind::SERVICE_ACCOUNT), &spec.service_account_name);
    if name.is_empty() {
        return Ok(None);
    }
    let metadata = match accounts.get::<Value>(name) {
        Ok(Some(mut account)) => account["metadata"].take(),
        // No ServiceAccount can have a name that is refused.
        Err(error) if error.reason() != "InvalidName" => return Err(error),
        _ => return Ok(None),
    };
    if metadata["labels"][MANAGED] != "true" {
        accounts.patch(name, Patch::Merge(json!({"metadata": {"labels": {MANAGED: "true"}}})))?;
    }
    Ok(Some(Reference {
        api_version: "v1".into(),
        kind: "ServiceAccount".into(),
        namespace: text(&metadata["namespace"]).into(),
        name: name.clone(),
        uid: text(&metadata["uid"]).into(),
        ..Reference::default()
    }))
}

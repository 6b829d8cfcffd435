//! Which webhooks a Reconciler may have. A webhook must give its ServiceAccount no power that it lacks, and must never
//! stand in the way of the host.

use std::{collections::BTreeSet, sync::Arc};

use trimtab_api::ReconcilerId;
use trimtab_core::{Failure, Kind, Reason, Webhook, webhook_rules};
use trimtab_kube::Resource;

use crate::{
    config::Settings,
    context::ReconcilerContext,
    loader::check_rights,
    revision::{Revision, declared_rights},
};

/// What may be written to these depends on who asks, so a mutation would act with the rights of others.
const JUDGED_BY_CALLER: [&str; 2] = ["rbac.authorization.k8s.io", "certificates.k8s.io"];

/// Whether this host could serve the webhooks of `revision` for the Reconciler.
pub(crate) async fn check_webhooks(context: &ReconcilerContext, revision: &Revision) -> Result<(), Failure> {
    if !revision.webhooks.is_empty() {
        context.settings.webhooks.as_ref().ok_or_else(unavailable)?;
        check_allowed(context, revision).await?;
    }
    Ok(())
}

pub(super) fn unavailable() -> Failure {
    let message = "the module has webhooks, and this host serves none; have an administrator start it with \
        --webhook-listen and --webhook-url, or set the chart's webhooks.enabled";
    Failure::terminal(Reason::WebhooksUnavailable, message)
}

/// Returns how its kind is served, at any version.
pub(super) async fn check_allowed(context: &ReconcilerContext, revision: &Revision) -> Result<Arc<Resource>, Failure> {
    let (client, kind) = (&context.cache.client, &revision.kind);
    let resource = match client.discover_any_version(kind).await? {
        Some(resource) => resource,
        None => client.resolve(kind).await?,
    };
    if let Some(why) = objection(&context.id, &context.settings.namespace, &resource, &revision.webhooks) {
        return Err(Failure::terminal(Reason::WebhookNotAllowed, why));
    }
    check_rights(context, &declared_rights(&webhook_rules(&revision.webhooks, kind, &resource.plural))?).await?;
    Ok(resource)
}

/// Those whose objects no webhook is asked about.
pub(super) fn exempt_namespaces<'a>(settings: &'a Settings, kind: &Kind) -> Vec<&'a str> {
    // With no replica up, the cluster must still be able to bring one up.
    let of_kubernetes = ["kube-system", "kube-node-lease"].into_iter().filter(|_| kind.is_built_in());
    of_kubernetes.chain([&*settings.namespace]).collect()
}

fn objection(id: &ReconcilerId, home: &str, resource: &Resource, webhooks: &BTreeSet<Webhook>) -> Option<String> {
    let (kind, has) = (&resource.kind, |webhook| webhooks.contains(&webhook));
    let is_stored = resource.verbs.iter().any(|verb| verb == "watch");
    let why = if ["trimtab.dev", "admissionregistration.k8s.io"].contains(&kind.group()) || !is_stored {
        format!("{kind} cannot have webhooks; take them out of the module")
    } else if id.namespace() == Some(home) {
        "no webhook is asked about the host's own namespace; use another".into()
    } else if id.namespace().is_some() && !resource.namespaced {
        format!("{kind} is cluster-scoped, so its webhooks take a ClusterReconciler")
    } else if id.namespace().is_some() && has(Webhook::Convert) {
        "convert serves every namespace, so it takes a ClusterReconciler; install the module with --cluster".into()
    } else if has(Webhook::Convert) && !kind.group().contains('.') {
        format!("{kind} has no CRD, so it cannot be converted; take convert out of the module")
    } else if has(Webhook::Mutate) && JUDGED_BY_CALLER.contains(&kind.group()) {
        format!("to mutate {kind} would be to use the rights of whoever writes one; use validate")
    } else if has(Webhook::ValidateDelete) && kind.is("", "Namespace") {
        "no webhook may block the deletion of a namespace; take that one out of the module".into()
    } else {
        return None;
    };
    Some(why)
}

#[cfg(test)]
mod tests {
    use trimtab_core::Webhook::*;

    use super::*;

    #[test]
    fn a_webhook_is_refused_where_it_would_gain_power_or_block_the_host() {
        let of = |api_version, kind, namespaced| Resource::known(api_version, kind, "any", namespaced);
        let (site, binding) =
            (of("example.org/v1", "Site", true), of("rbac.authorization.k8s.io/v1", "RoleBinding", true));
        let review = Resource { verbs: vec!["create".into()], ..of("authentication.k8s.io/v1", "TokenReview", false) };
        for (namespace, resource, webhook, is_allowed) in [
            (Some("team"), &site, Mutate, true),
            (Some("team"), &site, Convert, false),
            (None, &site, Convert, true),
            (Some("home"), &site, Validate, false),
            (Some("team"), &binding, Validate, true),
            (Some("team"), &binding, Mutate, false),
            (Some("team"), &of("trimtab.dev/v1alpha1", "Reconciler", true), Validate, false),
            (Some("team"), &of("v1", "Namespace", false), Validate, false),
            (None, &of("v1", "Namespace", false), Validate, true),
            (None, &of("v1", "Namespace", false), ValidateDelete, false),
            (None, &of("apps/v1", "Deployment", true), Convert, false),
            (None, &review, Validate, false),
        ] {
            let found = objection(&ReconcilerId::new(namespace, "main"), "home", resource, &[webhook].into());
            assert_eq!(found.is_none(), is_allowed, "{namespace:?} {} {webhook}: {found:?}", resource.kind);
        }
    }
}

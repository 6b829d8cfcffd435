//! Checks that a ServiceAccount has every right that its module declares, by asking the API server. This only gives an
//! early and complete message: the server still judges each request.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use trimtab_core::{Failure, Reason};
use trimtab_kube::Result;

use crate::{
    context::ReconcilerContext,
    revision::{Right, in_words},
};

/// Each right that RBAC does not list takes a request, so the search ends at this many missing ones.
const MAX_LISTED: usize = 20;
const AT_ONCE: usize = 4;
/// No namespace has this name, so only cluster-wide rules apply in it.
const NO_NAMESPACE: &str = "-";

/// Nothing tells when a right is granted, so the failure is one to retry.
pub(crate) async fn check_rights(context: &ReconcilerContext, rights: &[Right]) -> Result<(), Failure> {
    let missing = missing(context, rights).await.map_err(|error| error.during("checking the module's rights"))?;
    if missing.is_empty() {
        return Ok(());
    }
    let list = in_words(&missing);
    let more = if missing.len() == MAX_LISTED { "; and perhaps more" } else { "" };
    let place = if context.reach().is_empty() { " cluster-wide" } else { "" };
    let message =
        format!("the module declares rights that its ServiceAccount lacks; grant it{place}: {}{more}", list.join("; "));
    Err(Failure::transient(Reason::MissingRights, message))
}

async fn missing(context: &ReconcilerContext, rights: &[Right]) -> Result<Vec<Right>> {
    if rights.is_empty() {
        return Ok(Vec::new());
    }
    let (client, namespace) = (&context.cache.client, context.reach());
    let question = json!({"namespace": if namespace.is_empty() { NO_NAMESPACE } else { namespace }});
    let held = client.review("authorization", "SelfSubjectRulesReview", question).await?;
    let held = held["resourceRules"].as_array().map_or(&[][..], Vec::as_slice);
    // That list is short of what other authorizers allow, so it can only say yes.
    let doubtful = Vec::from_iter(rights.iter().filter(|right| !held.iter().any(|rule| right.is_in(rule))).cloned());
    let refused = stream::iter(doubtful).map(|right| async move {
        let (resource, subresource) = right.resource.split_once('/').unwrap_or((&right.resource, ""));
        let attributes = json!({
            "namespace": namespace, "group": right.group, "resource": resource, "subresource": subresource,
            "name": right.name, "verb": right.verb,
        });
        Ok((!client.may(attributes).await?).then_some(right))
    });
    refused.buffered(AT_ONCE).try_filter_map(|right| std::future::ready(Ok(right))).take(MAX_LISTED).try_collect().await
}

//! Answers an AdmissionReview. The configuration may lag behind the Reconciler, so all that it selects by is checked again
//! here, and the guest is shown nothing else.

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use trimtab_core::{ApiError, Failure, Key, Kind, Level, Outcome, Reason, Verdict, Webhook, webhook::NoCluster};
use trimtab_kube::{Object, Resource, Selector};

use super::{
    Served,
    call::{Log, WebhookCall, converted},
    endpoint::Endpoint,
    policy::exempt_namespaces,
    server::Answer,
};
use crate::{context::MAX_KEPT, revision::Revision};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    kind: GroupVersionKind,
    #[serde(default)]
    sub_resource: String,
    operation: String,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct GroupVersionKind {
    group: String,
    version: String,
    kind: String,
}

fn allowed() -> Answer {
    Answer::of(&json!({"allowed": true}), "allowed")
}

fn refused(message: &str, warnings: &[String]) -> Answer {
    let status = json!({"code": 403, "reason": "Forbidden", "message": message});
    Answer::of(&json!({"allowed": false, "status": status, "warnings": warnings}), "refused")
}

fn misdirected() -> Failure {
    Failure::terminal(Reason::BadRequest, "the review is not one that this webhook is registered for")
}

impl Request<'_> {
    fn kind(&self) -> Kind {
        let GroupVersionKind { group, version, kind } = &self.kind;
        Kind::new(format!("{group}/{version}").trim_start_matches('/'), kind)
    }

    /// The object that the guest is asked about, and the one that it replaces.
    fn objects(&self, webhook: Webhook) -> Result<(Object, Option<Object>), Failure> {
        let (object, old) = match (webhook, &*self.operation, self.object, self.old_object) {
            _ if !self.sub_resource.is_empty() => return Err(misdirected()),
            (Webhook::ValidateDelete, "DELETE", _, Some(old)) => (old, None),
            (Webhook::Mutate | Webhook::Validate, "CREATE", Some(new), _) => (new, None),
            (Webhook::Mutate | Webhook::Validate, "UPDATE", Some(new), Some(old)) => (new, Some(old)),
            _ => return Err(misdirected()),
        };
        let parse = |text: &RawValue| Object::parse(text.get(), &self.kind());
        Ok((parse(object)?, old.map(parse).transpose()?))
    }
}

impl Served {
    pub(super) async fn admit(&self, webhook: Webhook, request: &str) -> Result<Answer, Failure> {
        let request: Request<'_> =
            serde_json::from_str(request).map_err(|error| ApiError::bad_request(error.to_string()))?;
        let (endpoint, kind, (object, old)) = (self.loaded().await?, request.kind(), request.objects(webhook)?);
        let (identity, key) = (&endpoint.identity, &object.key);
        // While its own version is not served, one that converts is asked about another.
        let converting = || endpoint.revisions.first().filter(|it| it.converts() && it.kind.is_like(&kind));
        let revision =
            endpoint.revisions.iter().find(|it| it.kind == kind).or_else(converting).ok_or_else(misdirected)?;
        if self.id.namespace().is_some_and(|own| [&object].into_iter().chain(&old).any(|it| *it.key.namespace != *own))
        {
            return Err(misdirected());
        }
        if !revision.webhooks.contains(&webhook)
            || !endpoint.selects(revision, webhook, (&object, old.as_ref())).await?
        {
            return Ok(allowed());
        }
        identity.check(revision).await?;

        let (_slot, records) = (identity.slots(webhook).acquire().await, self.records.lock().upgrade());
        let mut call = WebhookCall { context: &identity.context, revision, key, log: Log::Kept(records.as_deref()) };
        let (limits, mut objects) = (endpoint.limits(revision), (object.json.clone(), old.map(|it| it.json)));
        if revision.kind != kind {
            for json in [Some(&mut objects.0), objects.1.as_mut()].into_iter().flatten() {
                *json = converted(revision, json, limits).await?;
            }
        }
        let (result, capture) = call.run(webhook, objects, limits, MAX_KEPT).await;
        let result = result.map_err(Failure::from);
        if let Err(failure) | Ok(Outcome { verdict: Verdict::Failed(failure), .. }) = &result {
            let title = format!("{webhook} of {} {key} under {} at {:.3}", kind.kind, self.id, Timestamp::now());
            identity.captures[webhook as usize].keep_failure(key, capture.map(|it| it.titled(title)));
            let level = if result.is_ok() { Level::Info } else { Level::Error };
            let line = format!("{webhook} refused it: {}: {}", failure.reason(), failure.message());
            identity.context.log(records.as_deref(), key, level, [&line, ""]);
        }
        let Outcome { verdict, object: mutated, warnings, .. } = result?;
        if let Verdict::Failed(failure) = verdict {
            return Ok(refused(failure.message(), &warnings));
        }
        let mut response = json!({"allowed": true, "warnings": warnings});
        if let Some(mut mutated) = mutated {
            if revision.kind != kind {
                let mutated = std::slice::from_mut(&mut mutated);
                revision.converter(limits).convert(mutated, &kind.api_version, &mut NoCluster).await?;
            }
            let patch = json!(json_patch::diff(&object.read::<Value>()?, &mutated));
            (response["patchType"], response["patch"]) =
                (json!("JSONPatch"), json!(BASE64_STANDARD.encode(patch.to_string())));
        }
        Ok(Answer::of(&response, "allowed"))
    }

    /// If this cannot tell, the deletion goes ahead, and the Reconciler's finalizer keeps it.
    pub(super) async fn admit_removal(&self) -> Result<Answer, Failure> {
        let Some(endpoint) = self.endpoint.borrow().clone() else { return Ok(allowed()) };
        let crd = endpoint.identity.crd(&endpoint.spec.target.kind()).await.ok().flatten().filter(|it| !it.is_deleting);
        let checked = crd.map_or(Ok(()), |crd| crd.check_can_do_without(&self.id, &format!("{} would go", self.id)));
        Ok(checked.map_or_else(|why| refused(why.message(), &[]), |()| allowed()))
    }
}

impl Endpoint {
    /// As for the API server, it is enough that the new object or the old one matches.
    async fn selects(
        &self,
        revision: &Revision,
        webhook: Webhook,
        (object, old): (&Object, Option<&Object>),
    ) -> Result<bool, Failure> {
        let (target, context, namespace) =
            (revision.target(&self.spec), &self.identity.context, &*object.key.namespace);
        let selector = |it| Selector::of_labels(it).map_err(|why| Failure::terminal(Reason::InvalidSpec, why));
        let (labels, namespaces) =
            (selector(target.label_selector.as_ref())?, selector(target.namespace_selector.as_ref())?);
        let annotations =
            target.annotation_selector.as_ref().map(|it| Selector::of(&it.match_annotations, &it.match_expressions));
        let matches = |it: &Object| {
            labels.matches(&it.labels) && annotations.as_ref().is_none_or(|all| all.matches(&it.annotations()))
        };
        let is_exempt = self.identity.context.id.namespace().is_none()
            && exempt_namespaces(&context.settings, &revision.kind).contains(&namespace);
        if is_exempt || !(matches(object) || old.is_some_and(matches)) {
            return Ok(false);
        }
        if namespace.is_empty() || (namespaces.is_empty() && webhook != Webhook::ValidateDelete) {
            return Ok(true);
        }
        let resource = Resource::known("v1", "Namespace", "namespaces", false);
        let found = context.host.get(&resource, &Key::new("", namespace), None).await?;
        Ok(found
            .is_some_and(|it| namespaces.matches(&it.labels) && !(it.deleting && webhook == Webhook::ValidateDelete)))
    }
}

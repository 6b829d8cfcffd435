//! Answers a ConversionReview. It needs no ServiceAccount, since `convert` reads nothing, and the CRD's objects must stay
//! readable whatever becomes of that.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use trimtab_core::{
    ApiError, Failure, Key, Kind, Reason, Webhook,
    memory::parsed_size,
    webhook::{Converter, NoCluster},
};
use trimtab_kube::Object;

use super::{
    Served,
    call::{Log, WebhookCall},
    server::Answer,
};

/// How many objects of a list are held parsed.
const AT_ONCE: usize = 50;

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(rename = "desiredAPIVersion")]
    api_version: String,
    #[serde(borrow)]
    objects: Vec<&'a RawValue>,
}

impl Served {
    pub(super) async fn convert(&self, request: &str) -> Result<Answer, Failure> {
        let Request { api_version, objects } =
            serde_json::from_str(request).map_err(|error| ApiError::bad_request(error.to_string()))?;
        let endpoint = self.loaded().await?;
        let (identity, lacking) =
            (&endpoint.identity, || Failure::terminal(Reason::ConversionNeeded, "its module has no convert"));
        let revision = endpoint.revisions.iter().find(|it| it.converts()).ok_or_else(lacking)?;
        let (_slot, records) = (identity.slots(Webhook::Convert).acquire().await, self.records.lock().upgrade());
        let (key, converter) = (Key::new("", ""), revision.converter(endpoint.limits(revision)));
        let mut log =
            WebhookCall { context: &identity.context, revision, key: &key, log: Log::Kept(records.as_deref()) };
        let is_own = |api_version: &str, kind: &str| Kind::new(api_version, kind).is_like(&revision.kind);

        let mut converted = Vec::new();
        for texts in objects.chunks(AT_ONCE) {
            let _memory =
                identity.context.host.memory.reserve(texts.iter().map(|it| 2 * parsed_size(it.get())).sum())?;
            // Without their managedFields, which the API server puts back.
            let parse = |text: &&RawValue| Object::parse(text.get(), &revision.kind)?.read::<Value>();
            let mut objects = texts.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
            let is_of_its_kind = |it: &Value| {
                it["apiVersion"].as_str().zip(it["kind"].as_str()).is_some_and(|(version, kind)| is_own(version, kind))
            };
            if !is_own(&api_version, &revision.kind.kind) || !objects.iter().all(is_of_its_kind) {
                return Err(Failure::terminal(Reason::BadRequest, "the review is about another kind"));
            }
            for from in objects.iter().filter_map(|it| it["apiVersion"].as_str()).filter(|it| *it != api_version) {
                revision.check_converts(from).and(revision.check_converts(&api_version))?;
            }
            if let Err(failure) = converter.convert(&mut objects, &api_version, &mut log).await {
                return Err(with_culprit(failure, &converter, objects, &api_version).await);
            }
            converted.extend(objects.iter().map(Value::to_string));
        }
        let members = format!(r#""result":{{"status":"Success"}},"convertedObjects":[{}]"#, converted.join(","));
        Ok(Answer { members, outcome: "allowed" })
    }
}

/// One object makes a whole list unreadable, so this names the first that fails by itself.
async fn with_culprit(failure: Failure, converter: &Converter<'_>, objects: Vec<Value>, api_version: &str) -> Failure {
    for object in objects.into_iter().take(if failure.is_terminal() { AT_ONCE } else { 0 }) {
        let [namespace, name] = ["namespace", "name"].map(|it| object["metadata"][it].as_str().unwrap_or_default());
        let key = Key::new(namespace, name);
        if let Err(own) = converter.convert(&mut [object], api_version, &mut NoCluster).await {
            return Failure::new(own.reason(), &format!("{key}: {}", own.message()), own.is_terminal());
        }
    }
    failure
}

//! Recordings of admission calls, for `trimtab record`. A refused call is kept by the replica that got it, so the holder
//! asks the others, which answer sealed.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use trimtab_api::ReconcilerId;
use trimtab_core::{
    Failure, Key, Reason, Webhook,
    limits::Bytes,
    recording::{MAX_SIZE, Recording},
};

use super::{
    Webhooks,
    call::{Log, WebhookCall},
    route::{sign, verify},
};
use crate::{
    context::{Capture, MAX_KEPT},
    membership::Replica,
    revision::Origin,
};

/// Text takes up to six times its size in JSON.
const MAX_SENT: Bytes = Bytes(6 * MAX_KEPT.0);

fn refusal(message: impl AsRef<str>) -> Failure {
    Failure::terminal(Reason::BadRequest, message)
}

impl Webhooks {
    /// Calls `webhook` as for an update of the object that changes nothing, or as for its deletion.
    pub(crate) async fn record(&self, id: &ReconcilerId, webhook: Webhook, key: &Key) -> Result<Arc<Capture>, Failure> {
        let lacking = || refusal(format!("the active revision has no {webhook}; see `trimtab status`"));
        let endpoint = self.served.find(id.label()).and_then(|it| it.endpoint.borrow().clone()).ok_or_else(lacking)?;
        let revision = endpoint.revisions.first().filter(|it| it.webhooks.contains(&webhook)).ok_or_else(lacking)?;
        let context = &endpoint.identity.context;
        let resource = context.resource(&revision.kind).await?;
        let key = Key::new(context.namespace(&resource, None, key)?, &key.name);
        let missing = || {
            refusal(format!("{} {key} does not exist; for a call that refused it, pass --failed", resource.kind.kind))
        };
        let object = context.cache.client.get(&resource, &key, None).await?.ok_or_else(missing)?.json;
        let objects = (object.clone(), (webhook != Webhook::ValidateDelete).then_some(object));
        let mut call = WebhookCall { context, revision, key: &key, log: Log::Dropped };
        let (_, capture) = call.run(webhook, objects, endpoint.limits(revision), MAX_SIZE).await;
        let capture =
            capture.ok_or_else(|| refusal(format!("its calls and answers are over the limit of {MAX_SIZE}")))?;
        Ok(capture.titled(format!("{webhook} of {} {key} under {id} at {:.3}", resource.kind.kind, Timestamp::now())))
    }

    /// The last call of `webhook` that refused the object, on any replica.
    pub(crate) async fn last_refusal(
        &self,
        replica: &Replica,
        id: &ReconcilerId,
        webhook: Webhook,
        key: &Key,
    ) -> Result<Arc<Capture>, Failure> {
        let none =
            || refusal(format!("no call is kept in which {webhook} refused {key}; each replica keeps its last ten"));
        let endpoint = self.served.find(id.label()).and_then(|it| it.endpoint.borrow().clone()).ok_or_else(none)?;
        let (context, certificates) =
            (&endpoint.identity.context, self.certificates.borrow().clone().ok_or_else(none)?);
        let question = serde_json::json!([
            id.label(),
            endpoint.identity.uid,
            context.account.as_ref().map(Key::to_string),
            webhook,
            &*key.namespace,
            &*key.name
        ]);
        let path = sign(&certificates.keys[0], &format!("/refusals/{}", hex::encode(question.to_string())));
        let answers = replica.ask_peers(&path, (MAX_SENT, &context.host.memory), None).await;
        let of_peers = answers.iter().filter_map(|(json, _)| {
            let recording = Recording::parse(json).ok()?;
            let origin =
                endpoint.revisions.iter().find(|it| it.id == recording.revision.id).map(|it| it.origin.lock().clone());
            let origin = origin.unwrap_or_else(|| Origin::ConfigMap(Arc::default()));
            Some(Arc::new(Capture { recording, origin, size: json.len() }))
        });
        // A title ends in its time.
        of_peers
            .chain(self.own_refusal(&path))
            .max_by(|one, other| one.recording.title.cmp(&other.recording.title))
            .ok_or_else(none)
    }

    /// The call that a replica asks for at `path`. Only one that has the same account and authorities gets it.
    pub(crate) fn own_refusal(&self, path: &str) -> Option<Arc<Capture>> {
        let question = verify(&self.certificates.borrow().as_ref()?.keys, path)?.strip_prefix("/refusals/")?;
        let (label, uid, account, webhook, namespace, name): (String, String, String, Webhook, String, String) =
            serde_json::from_slice(&hex::decode(question).ok()?).ok()?;
        let identity = self.served.find(&label)?.endpoint.borrow().as_ref()?.identity.clone();
        let is_same = identity.uid == uid && identity.context.account.as_ref()?.to_string() == account;
        identity.captures.get(webhook as usize).filter(|_| is_same)?.failure(&Key::new(&namespace, &name)).ok()
    }
}

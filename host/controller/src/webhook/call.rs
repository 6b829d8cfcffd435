//! One call of an admission webhook, and the reads that it may make. They go to the API server, as the ServiceAccount.

use async_trait::async_trait;
use serde_json::Value;
use trimtab_core::{
    ApiError, Call, CallError, Cluster, Failure, Hook, Invocation, Json, Key, Limits, Outcome, Reply, RunError,
    Webhook, budget::Budgeted, limits::Bytes, options, recording::Recorder, webhook::NoCluster,
};
use trimtab_kube::{PAGE, Result};

use crate::{
    context::{Capture, ReconcilerContext, Records},
    reconcile::rules::{Access, access_of},
    revision::Revision,
};

pub(super) struct WebhookCall<'a> {
    pub context: &'a ReconcilerContext,
    pub revision: &'a Revision,
    /// Of the object that it is about.
    pub key: &'a Key,
    pub log: Log<'a>,
}

pub(super) enum Log<'a> {
    /// For a trial.
    Dropped,
    /// To the host's log, and to the Reconciler's own if this replica has that.
    Kept(Option<&'a Records>),
}

impl WebhookCall<'_> {
    /// `objects` are the new one and the old. It records up to `limit` of the guest's calls.
    pub async fn run(
        &mut self,
        webhook: Webhook,
        (object, old): (Json, Option<Json>),
        limits: Limits,
        limit: Bytes,
    ) -> (Result<Outcome, RunError>, Option<Capture>) {
        let (Self { context, revision, .. }, hook) = (&*self, Hook::Webhook(webhook));
        let (revision, budgets, memory) = (*revision, context.settings.budgets, context.cache.client.memory.charge());
        let invocation =
            Invocation { old, ..Invocation::new(hook, &revision.controller, &revision.config, object, limits) };
        let mut budgeted = Budgeted::new(self, budgets);
        let mut recorder = Recorder::new(&mut budgeted, limit, memory);
        let mut ran = revision.guest.run(invocation.clone(), None, &mut recorder).await;
        let capture = recorder.finish().map(|calls| Capture::new(revision, invocation, calls, &mut ran));
        (ran.result, capture)
    }

    async fn serve(&self, call: Call) -> Result<Reply> {
        let (context, client) = (self.context, &self.context.cache.client);
        // A preview runs as a user, who may have far more rights than the module declares.
        if let Some(Access { target, subresource, verbs }) = access_of(&call).filter(|_| context.account.is_none()) {
            let resource = context.resource(&target.kind).await?;
            self.revision.check_declared(&resource, subresource.as_deref(), &target.name, verbs)?;
        }
        let only_itself = || Err(ApiError::forbidden("a webhook cannot act as another ServiceAccount"));
        match call {
            Call::Get { target, options } => {
                let (options, resource) =
                    (options::parse::<options::Get>(&options)?, context.resource(&target.kind).await?);
                options.account.map_or(Ok(()), |_| only_itself())?;
                let key = Key::new(context.namespace(&resource, target.namespace.as_deref(), self.key)?, &target.name);
                let found = client.get(&resource, &key, options.subresource.as_deref()).await?;
                Ok(found.map_or(Reply::Nothing, |object| Reply::One(object.json)))
            }
            Call::List { kind, options } => {
                let (options, resource) = (options::parse::<options::List>(&options)?, context.resource(&kind).await?);
                options.account.as_ref().map_or(Ok(()), |_| only_itself())?;
                let request = context.query(&resource, &options, self.key)?.request(&resource)?;
                if !options.is_live()? {
                    let all = context.list_whole(client, &resource, request).await?;
                    return Ok(Reply::Many { items: all.iter().map(|it| it.json.clone()).collect(), next: None });
                }
                let request = request.with("limit", options.limit.unwrap_or(PAGE).clamp(1, PAGE));
                let page = client.page(&resource, &request.with("continue", options.next.unwrap_or_default())).await?;
                Ok(Reply::Many { items: page.items.into_iter().map(|it| it.json).collect(), next: page.next })
            }
            Call::Discover { kind, .. } => context.discover(&kind).await,
            Call::ServerVersion => context.server_version().await,
            Call::Log { level, message, fields } => {
                if let Log::Kept(records) = self.log {
                    context.log(records, self.key, level, [&message, &fields]);
                }
                Ok(Reply::Nothing)
            }
            other => Err(ApiError::forbidden(format!("a webhook cannot call {}", other.name()))),
        }
    }
}

#[async_trait]
impl Cluster for WebhookCall<'_> {
    async fn call(&mut self, call: Call) -> Result<Reply, CallError> {
        Ok(self.serve(call).await?)
    }
}

/// `object` at the version of `revision`.
pub(super) async fn converted(revision: &Revision, object: &Json, limits: Limits) -> Result<Json, Failure> {
    if !revision.converts() {
        return Ok(object.clone());
    }
    let mut objects = [serde_json::from_str::<Value>(object).map_err(|error| RunError::Host(error.to_string()))?];
    revision.converter(limits).convert(&mut objects, &revision.kind.api_version, &mut NoCluster).await?;
    Ok(objects[0].to_string().into())
}

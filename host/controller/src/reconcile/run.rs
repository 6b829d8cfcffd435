//! The state of one run, and the host's side of the guest's imports. Every call comes through [`Run::serve`].

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Instant,
};

use async_trait::async_trait;
use tracing::{Instrument, field::Empty};
use trimtab_core::{
    ApiError, Call, CallError, Cluster, Failure, Hook, Invocation, Json, Key, Kind, Outcome, Reply, RunError, Target,
    budget::Budgeted,
    limits::Bytes,
    options::{self, Delete, Event},
    rate::Bucket,
    recording::Recorder,
};
use trimtab_kube::{Object, Query, Resource, Result, Subscription, Write, Written};

use super::{RunReport, effects::Effects, ensure::Children, ownership::Ownership};
use crate::context::{Capture, ReconcilerContext, RunConfig, Watches};

/// A run that writes more than this goes on at [`BULK_WRITES_PER_SECOND`]. Flat out, a single one
/// keeps a core of the API server busy, and every tenant feels that.
const PROMPT_WRITES: u32 = 30;
const BULK_WRITES_PER_SECOND: u32 = 50;
const MAX_WARNINGS: usize = 100;

pub(crate) struct Run<'a> {
    pub(super) watches: &'a Watches,
    pub(super) context: &'a ReconcilerContext,
    pub(super) config: &'a RunConfig,
    pub(super) effects: &'a mut dyn Effects,
    /// The object, as of the run's last write to it.
    pub(super) parent: Arc<Object>,
    pub(super) children: Children,
    pub(super) calls: Calls,
    pace: Bucket,
    pub report: RunReport,
}

/// What the guest's calls have left behind, other than children.
#[derive(Default)]
pub(super) struct Calls {
    /// For each read, the watches that were tried. The last is the one that serves it, if any does.
    pub reads: HashMap<(Arc<Resource>, Query), Vec<Subscription>>,
    /// The ServiceAccounts that it has been found to have the right to act as.
    pub accounts: HashSet<Key>,
    /// By the call that is being served.
    pub writes_sent: usize,
    /// A write to the object found that someone else had changed it first.
    pub has_missed_an_edit: bool,
    warnings: Vec<Json>,
}

impl<'a> Run<'a> {
    pub fn new(watches: &'a Watches, config: &'a RunConfig, effects: &'a mut dyn Effects, parent: Arc<Object>) -> Self {
        let (children, calls, report) = Default::default();
        let pace = Bucket::new(PROMPT_WRITES, BULK_WRITES_PER_SECOND, Instant::now());
        Self { watches, context: &watches.context, config, effects, parent, children, calls, pace, report }
    }

    /// Calls the guest, and records up to `limit` of its calls and their answers.
    pub(super) async fn invoke(&mut self, hook: Hook, limit: Bytes) -> Result<Outcome, RunError> {
        let (RunConfig { revision, limits, .. }, budgets) = (self.config, self.context.settings.budgets);
        let invocation =
            Invocation::new(hook, &revision.controller, &revision.config, self.parent.json.clone(), *limits);
        let memory = self.context.quota.memory.charge();
        let mut budgeted = Budgeted::new(self, budgets);
        let mut recorder = Recorder::new(&mut budgeted, limit, memory);
        let mut ran = revision.guest.run(invocation.clone(), None, &mut recorder).await;
        let capture = recorder.finish().map(|it| Capture::new(revision, invocation, it, &mut ran));
        self.report.guest = Some((ran.spent, capture));
        ran.result
    }

    pub(super) fn warn(&self, failure: &Failure) {
        self.effects.event(&self.parent, failure.reason(), failure.message(), &Event::WARNING);
    }

    pub(super) fn wrote_parent(&mut self, Written { object, has_changed, .. }: Written) {
        self.report.has_written |= has_changed;
        self.report.written.extend(object.version());
        self.parent = object;
    }

    pub(super) fn note(&mut self, error: &ApiError) {
        self.report.awaits_setup |= error.is_forbidden() || error.is_not_found() || error.is_transient();
        self.effects.note(error);
    }

    pub(super) fn ownership(&self) -> Ownership<'_> {
        let Self { context, watches, parent, config, children, .. } = self;
        Ownership {
            id: &context.id,
            kind: &watches.resource.kind,
            parent,
            adopt: &config.adopt,
            others: &children.others,
        }
    }

    pub(super) async fn resource(&self, kind: &Kind) -> Result<Arc<Resource>> {
        self.context.resource(kind).await
    }

    pub(super) fn namespace<'s>(&'s self, resource: &Resource, asked: Option<&'s str>) -> Result<&'s str> {
        self.context.namespace(resource, asked, &self.parent.key)
    }

    pub(super) async fn locate(&self, target: &Target) -> Result<(Arc<Resource>, Key)> {
        let resource = self.resource(&target.kind).await?;
        let key = Key::new(self.namespace(&resource, target.namespace.as_deref())?, &target.name);
        Ok((resource, key))
    }

    /// Sends a write for the guest. The attempt counts against its budgets, and only a change towards a hot loop.
    pub(super) async fn send_write(&mut self, write: Write<'_>, account: Option<Key>) -> Result<Written> {
        self.calls.writes_sent += 1;
        self.effects.write(write, account).await.inspect(|written| self.report.has_written |= written.has_changed)
    }

    /// Returns whether that changed anything.
    pub(super) async fn send_delete(
        &mut self,
        resource: &Resource,
        key: &Key,
        options: Delete,
        account: Option<Key>,
    ) -> Result<bool> {
        self.calls.writes_sent += 1;
        self.effects
            .delete(resource, key, options, account)
            .await
            .inspect(|has_changed| self.report.has_written |= has_changed)
    }

    fn charge_writes(&mut self) -> Result<(), RunError> {
        let burst = self.context.settings.writes_per_object;
        let (now, per_second) = (Instant::now(), burst.div_ceil(100));
        let bucket = self.report.writes_left.get_or_insert_with(|| Bucket::new(burst, per_second, now));
        (0..std::mem::take(&mut self.calls.writes_sent)).try_for_each(|_| bucket.take(now)).map_err(|_| {
            RunError::Budget(format!("{burst} writes for one object, and then {per_second} a second (--max-writes)"))
        })
    }

    pub(super) fn warned(&mut self, warnings: Vec<String>) {
        let room = MAX_WARNINGS.saturating_sub(self.calls.warnings.len());
        self.calls.warnings.extend(warnings.into_iter().take(room).map(Json::from));
    }

    async fn serve(&mut self, call: Call) -> Result<Reply> {
        if !matches!(call, Call::Log { .. } | Call::Event { .. }) {
            // The cache must refuse too, not only the requests.
            self.context.cache.client.check_account()?;
        }
        if self.context.account.is_none() {
            self.check_declared(&call).await?;
        }
        match call {
            Call::Get { target, options } => self.get(&target, options::parse(&options)?).await,
            Call::List { kind, options } => self.list(&kind, options::parse(&options)?).await,
            Call::Children { kind, options } => self.children(&kind, options::parse(&options)?).await,
            Call::Ensure { child, options } => self.ensure(&child, &options).await,
            Call::Keep { child, options } => self.keep(&child, options::parse(&options)?).await,
            Call::Write { verb, object, options } => self.write(verb, &object, options::parse(&options)?).await,
            Call::Patch { target, patch, options } => self.patch(&target, &patch, options::parse(&options)?).await,
            Call::Delete { target, options } => self.delete(&target, options::parse(&options)?).await,
            Call::Discover { kind, options } => self.discover(&kind, options::parse(&options)?).await,
            Call::ServerVersion => self.context.server_version().await,
            Call::TakeWarnings => Ok(Reply::Many { items: std::mem::take(&mut self.calls.warnings), next: None }),
            Call::Http { request, options } => {
                self.effects.http(request, options::parse(&options)?).await.map(Reply::Http)
            }
            Call::Event { reason, message, options } => {
                self.effects.event(&self.parent, &reason, &message, &options::parse(&options)?);
                Ok(Reply::Nothing)
            }
            Call::Log { level, message, fields } => {
                self.effects.log(&self.parent.key, level, &message, &fields);
                Ok(Reply::Nothing)
            }
        }
    }
}

#[async_trait]
impl Cluster for Run<'_> {
    async fn call(&mut self, call: Call) -> Result<Reply, CallError> {
        let is_about_child = call.is_about_child();
        let is_read =
            matches!(call, Call::Get { .. } | Call::List { .. } | Call::Children { .. } | Call::Discover { .. });
        let span = tracing::trace_span!("call", otel.name = call.name(), refusal = Empty);
        let reply = self.serve(call).instrument(span.clone()).await;
        let wrote = self.calls.writes_sent > 0;
        self.charge_writes()?;
        while wrote && let Err(wait) = self.pace.take(Instant::now()) {
            tokio::time::sleep(wait).await;
        }
        if let Err(error) = &reply {
            span.record("refusal", &error.reason);
            self.note(error);
            // The guest may converge without the answer, and no watch says when there is one.
            self.report.untracked |= is_read && (error.is_not_found() || error.is_transient());
        }
        if is_about_child {
            self.children.failures.end_call(reply.as_ref().err());
        }
        self.effects.halt().map_or_else(|| Ok(reply?), |why| Err(why.into()))
    }
}

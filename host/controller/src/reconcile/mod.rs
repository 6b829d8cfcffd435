//! One call of a guest for one object: the cluster's side of the seam.

mod acting;
mod declared;
mod desired;
mod egress;
mod ensure;
mod finalizer;
mod hooks;
mod link;
mod ownership;
mod protected;
mod prune;
mod reads;
mod recreate;
mod replicas;
mod service;
mod shadow;
mod status;
mod update;
mod writes;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Instant,
};

use async_trait::async_trait;
use tracing::{Instrument, field::Empty};
use trimtab_api::Adopt;
use trimtab_core::{
    ApiError, Call, CallError, Cluster, Hook, Invocation, Json, Kind, Level, Limits, Outcome, Reason, Reply, RunError,
    Target, budget::Budgeted, egress::Grants, limits::Bytes, options, queue::Key, rate::Bucket, recording::Recorder,
    text,
};
use trimtab_kube::{Object, Query, Resource, Subscription};

pub use self::status::without_nulls;
use self::{desired::Desired, ownership::Ownership};
pub(crate) use self::{
    hooks::{ObjectState, Reconcile, RunReport, RunResult, reconcile_object},
    shadow::{ObjectDiff, Shadow},
};
use crate::{
    context::{Capture, MAX_KEPT, RunConfig, Watches},
    revision::Revision,
};

const MAX_LOG_LINE: usize = 4096;
/// A run that writes more than this goes on at [`BULK_WRITES_PER_SECOND`]. Flat out, a single one
/// keeps a core of the API server busy, and every tenant feels that.
const PROMPT_WRITES: u32 = 30;
const BULK_WRITES_PER_SECOND: u32 = 50;
const MAX_WARNINGS: usize = 100;

pub(crate) struct Run<'a> {
    pub watches: &'a Watches,
    pub revision: &'a Revision,
    pub adopt: &'a Adopt,
    limits: Limits,
    /// The object, as of the run's last write to it.
    pub parent: Arc<Object>,
    /// For each read, the watches that were tried. The last is the one that serves it, if any does.
    pub reads: HashMap<(Arc<Resource>, Query), Vec<Subscription>>,
    /// Versions that `ensure`, status and finalizer writes produced.
    pub written: Vec<u64>,
    pub has_written: bool,
    /// The object's budget of writes, which lasts from run to run.
    pub writes_left: Option<Bucket>,
    /// What `http` may reach. A tenant's is read from its Namespace when it is first needed.
    egress: Option<Arc<Grants>>,
    /// With this, nothing that the run does has an effect.
    pub shadow: Option<Shadow>,
    /// How much of the guest's calls and their answers to note.
    pub record_limit: Bytes,
    /// Once the guest has run: its recording, unless that went over the limit.
    pub take: Option<Option<Capture>>,
    /// Writes that the call being served has sent.
    writes_sent: usize,
    pace: Bucket,
    /// Something was read that no watch will report on.
    pub untracked: bool,
    /// Something was refused that an administrator may soon allow, and no watch will tell.
    pub awaits_setup: bool,
    /// The first `ensure` or `keep` that failed.
    pub failed_child: Option<ApiError>,
    /// Why it last changed a child, in words for when every run does.
    pub rewrite: Option<String>,
    /// The children that were ensured or kept.
    wanted: HashSet<ChildId>,
    /// The hash of each child that was ensured, and may be changed.
    ensured: HashMap<ChildId, String>,
    /// The Services that wait for another child to give up a port or an address.
    postponed: Vec<Desired>,
    /// The children whose `replicas` the guest has stopped setting.
    unscaled: Vec<Desired>,
    /// What the autoscalers among the children are for.
    scale_targets: Vec<replicas::ScaleTarget>,
    /// For each namespace that was looked at, the UIDs of what a volume claim would go with.
    claim_owners: HashMap<Arc<str>, HashSet<String>>,
    /// The kinds that `children` was asked for.
    listed: HashSet<Kind>,
    warnings: Vec<Json>,
    may_act_as: HashSet<Key>,
}

/// Group, kind and key: the same for every version of one object.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct ChildId(String, String, Key);

impl ChildId {
    fn new(kind: &Kind, key: &Key) -> Self {
        Self(kind.group().to_owned(), kind.kind.clone(), key.clone())
    }
}

impl<'a> Run<'a> {
    pub fn new(watches: &'a Watches, config: &'a RunConfig, parent: Arc<Object>) -> Self {
        Self {
            watches,
            revision: &config.revision,
            adopt: &config.adopt,
            limits: config.limits,
            parent,
            reads: HashMap::new(),
            written: Vec::new(),
            has_written: false,
            writes_left: None,
            egress: config.egress.clone(),
            shadow: None,
            record_limit: MAX_KEPT,
            take: None,
            writes_sent: 0,
            pace: Bucket::new(PROMPT_WRITES, BULK_WRITES_PER_SECOND, Instant::now()),
            untracked: false,
            awaits_setup: false,
            failed_child: None,
            rewrite: None,
            wanted: HashSet::new(),
            ensured: HashMap::new(),
            postponed: Vec::new(),
            unscaled: Vec::new(),
            scale_targets: Vec::new(),
            claim_owners: HashMap::new(),
            listed: HashSet::new(),
            warnings: Vec::new(),
            may_act_as: HashSet::new(),
        }
    }

    fn invocation(&self, hook: Hook) -> Invocation {
        let Revision { controller, config, .. } = self.revision;
        Invocation {
            hook,
            controller: controller.clone(),
            config: config.clone(),
            object: self.parent.json.clone(),
            limits: self.limits,
        }
    }

    pub async fn invoke(&mut self, hook: Hook) -> Result<Outcome, RunError> {
        let (revision, invocation, context) = (self.revision, self.invocation(hook), &self.watches.context);
        let limit = self.record_limit;
        let mut budgeted = Budgeted::new(self, context.services.settings.budgets);
        let mut recorder = Recorder::new(&mut budgeted, limit);
        let ran = revision.guest.run(invocation.clone(), None, &mut recorder).await;
        let take =
            recorder.finish().map(|noted| Capture::new(revision, invocation, noted, ran.wasi_inputs, &ran.result));
        self.take = Some(take);
        if self.shadow.is_none() {
            context.metrics.spent(ran.spent);
        }
        ran.result
    }

    pub fn wrote_parent(&mut self, object: Arc<Object>) {
        self.has_written = true;
        self.written.extend(object.version());
        self.parent = object;
    }

    pub fn note(&mut self, error: &ApiError) {
        self.awaits_setup |= error.is_forbidden() || error.is_not_found() || error.is_transient();
        self.shadow.iter_mut().for_each(|shadow| shadow.note(error));
    }

    fn ownership(&self) -> Ownership<'_> {
        Ownership {
            id: &self.watches.context.id,
            kind: &self.watches.resource.kind,
            parent: &self.parent,
            adopt: self.adopt,
        }
    }

    /// Every kind that a guest names is resolved here, and every namespace in [`Self::namespace`].
    /// Together they keep a Reconciler in its namespace, whatever rights its ServiceAccount has.
    async fn resource(&self, kind: &Kind) -> Result<Arc<Resource>, ApiError> {
        let resource = self.watches.context.cache.client.resolve(kind).await?;
        if !resource.namespaced && self.watches.context.id.namespace().is_some() {
            return Err(self.out_of_reach(format_args!("{kind} is cluster-scoped")));
        }
        Ok(resource)
    }

    fn namespace<'s>(&'s self, resource: &Resource, asked: Option<&'s str>) -> Result<&'s str, ApiError> {
        let namespace = asked.filter(|asked| !asked.is_empty()).unwrap_or(&self.parent.key.namespace);
        match self.watches.context.id.namespace() {
            _ if !resource.namespaced => Ok(""),
            Some(own) if own != namespace => Err(self.out_of_reach(format_args!("{namespace:?} is another namespace"))),
            _ if namespace.is_empty() => Err(ApiError::bad_request(format!("name a namespace for {}", resource.kind))),
            _ => Ok(namespace),
        }
    }

    fn out_of_reach(&self, what: std::fmt::Arguments<'_>) -> ApiError {
        let own = self.watches.context.reach();
        ApiError::new(
            403,
            Reason::Forbidden,
            format!("{what}, and this Reconciler stays in {own:?}; use a ClusterReconciler"),
        )
    }

    async fn locate(&self, target: &Target) -> Result<(Arc<Resource>, Key), ApiError> {
        let resource = self.resource(&target.kind).await?;
        let key = Key::new(self.namespace(&resource, target.namespace.as_deref())?, &target.name);
        Ok((resource, key))
    }

    /// Call this for each write that is about to be sent for the guest.
    fn count_write(&mut self) {
        self.has_written = true;
        self.writes_sent += 1;
    }

    fn charge_writes(&mut self) -> Result<(), RunError> {
        let burst = self.watches.context.services.settings.writes_per_object;
        let (now, per_second) = (Instant::now(), burst.div_ceil(100));
        let bucket = self.writes_left.get_or_insert_with(|| Bucket::new(burst, per_second, now));
        (0..std::mem::take(&mut self.writes_sent)).try_for_each(|_| bucket.take(now)).map_err(|_| {
            RunError::Budget(format!("{burst} writes for one object, and then {per_second} a second (--max-writes)"))
        })
    }

    fn warned(&mut self, warnings: Vec<String>) {
        let room = MAX_WARNINGS.saturating_sub(self.warnings.len());
        self.warnings.extend(warnings.into_iter().take(room).map(Json::from));
    }

    fn log(&self, level: Level, message: &str, fields: &str) {
        let [message, fields] = [message, fields].map(|text| text::printable(text, MAX_LOG_LINE));
        let shown = Some(&fields).filter(|fields| !fields.is_empty()).map(tracing::field::display);
        match level {
            Level::Debug => tracing::debug!(target: "guest", fields = shown, "{message}"),
            Level::Info => tracing::info!(target: "guest", fields = shown, "{message}"),
            Level::Warn => tracing::warn!(target: "guest", fields = shown, "{message}"),
            Level::Error => tracing::error!(target: "guest", fields = shown, "{message}"),
        }
        self.watches.context.logs.add(level, &self.parent.key, message, fields);
    }

    async fn serve(&mut self, call: Call) -> Result<Reply, ApiError> {
        if !matches!(call, Call::Log { .. } | Call::Event { .. }) {
            // The cache must refuse too, not only the requests.
            self.watches.context.cache.client.check_account()?;
        }
        if self.watches.context.account.is_none() {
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
            Call::ServerVersion => self.server_version().await,
            Call::TakeWarnings => Ok(Reply::Many { items: std::mem::take(&mut self.warnings), next: None }),
            Call::Http { request, options } => self.http(request, options::parse(&options)?).await,
            Call::Event { reason, message, options } => {
                self.record_event(&reason, &message, &options::parse(&options)?);
                Ok(Reply::Nothing)
            }
            Call::Log { level, message, fields } => {
                if self.shadow.is_none() && self.watches.context.quota.may_log() {
                    self.log(level, &message, &fields);
                }
                Ok(Reply::Nothing)
            }
        }
    }
}

#[async_trait]
impl Cluster for Run<'_> {
    async fn call(&mut self, call: Call) -> Result<Reply, CallError> {
        let is_about_child = matches!(call, Call::Ensure { .. } | Call::Keep { .. });
        let is_read =
            matches!(call, Call::Get { .. } | Call::List { .. } | Call::Children { .. } | Call::Discover { .. });
        let span = tracing::trace_span!("call", otel.name = call.name(), refusal = Empty);
        let reply = self.serve(call).instrument(span.clone()).await;
        let wrote = self.writes_sent > 0;
        self.charge_writes()?;
        while wrote && let Err(wait) = self.pace.take(Instant::now()) {
            tokio::time::sleep(wait).await;
        }
        if let Err(error) = &reply {
            span.record("refusal", &error.reason);
            self.note(error);
            // The guest may converge without the answer, and no watch says when there is one.
            self.untracked |= is_read && (error.is_not_found() || error.is_transient());
            if is_about_child {
                self.failed_child.get_or_insert_with(|| error.clone());
            }
        }
        match self.shadow.as_ref().and_then(|shadow| shadow.undecided.clone()) {
            Some(why) => Err(RunError::Host(why).into()),
            None => Ok(reply?),
        }
    }
}

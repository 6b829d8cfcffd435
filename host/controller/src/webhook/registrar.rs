//! Keeps a Reconciler's webhook configurations and its CRD's conversion as they should be, on the replica that holds it.
//!
//! It runs beside the supervisor, since certificates and paths must be renewed whatever that is doing, and goes by this
//! replica's own [`Endpoint`]. Nothing is registered for a revision until every replica has loaded it.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use trimtab_api::ReconcilerId;
use trimtab_core::{ApiError, Failure, Key, Reason, Webhook, options::Delete, queue::backoff};
use trimtab_kube::{Query, Result, Subscription, Verb, Write};

use super::{
    Served, Webhooks,
    certificates::now,
    configuration::{self, Admission, Issue, Phase, Wanted},
    crd::{Crd, crds},
    endpoint::Endpoint,
    policy::{exempt_namespaces, unavailable},
    route::{Callback, Purpose},
};
use crate::{
    config::{MANAGER, status_of},
    context::Records,
    membership::{Replica, WebhookServers},
    revision::Revision,
    services::{Fact, Services},
};

/// How often the account's rights are checked. No watch tells of them.
const RECHECK: Duration = Duration::from_secs(30);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// For the API server to take in a change. Nothing tells when it has.
const SETTLE: Duration = Duration::from_secs(1);
/// In seconds: how long the paths of admission last. Those from before a takeover or the loss of a replica may have
/// been quoted to users, so they are replaced as soon as the API server can follow.
const PATH_LIFETIME: u64 = 300;
const INHERITED_PATH_LIFETIME: u64 = 15;

/// How far the registrar has got, with one generation of the spec.
#[derive(Clone, PartialEq)]
pub(crate) struct Registration {
    pub generation: i64,
    /// The revision that this replica has loaded; empty if it has none.
    pub revision: String,
    /// Whether every replica has.
    pub is_served: bool,
    /// Whether objects can be read with no loss.
    pub is_readable: bool,
    /// Whether its account may not have admission, which is then unregistered.
    pub is_denied: bool,
    pub result: Result<(), Failure>,
}

/// Dropping it leaves what is registered as it is.
pub(crate) struct Registrar {
    registration: watch::Receiver<Option<Registration>>,
    _task: AbortOnDropHandle<()>,
}

struct Work {
    webhooks: Arc<Webhooks>,
    services: Arc<Services>,
    served: Arc<Served>,
    servers: WebhookServers,
    records: Arc<Records>,
    /// With the account that it is watched as.
    crd_watch: Option<([Key; 2], Subscription)>,
    /// When it has taken over, or a replica has last gone.
    started: u64,
    /// When it has last changed what the API server calls, and what it converts with.
    changed_at: [Option<Instant>; 2],
}

impl Registrar {
    /// `waker` is notified of each new [`Registration`].
    pub fn start(
        webhooks: &Arc<Webhooks>,
        (services, replica): (&Arc<Services>, &Replica),
        (id, records): (&ReconcilerId, &Arc<Records>),
        waker: Arc<Notify>,
    ) -> Self {
        let (served, (sender, registration)) = (webhooks.served(id), watch::channel(None));
        *served.records.lock() = Arc::downgrade(records);
        let work = Work {
            webhooks: webhooks.clone(),
            services: services.clone(),
            servers: replica.webhook_servers(),
            records: records.clone(),
            crd_watch: None,
            started: now(),
            changed_at: [None; 2],
            served,
        };
        Self { registration, _task: AbortOnDropHandle::new(tokio::spawn(work.run(sender, waker).in_current_span())) }
    }

    /// `None` until it has looked.
    pub fn registration(&self) -> Option<Registration> {
        self.registration.borrow().clone()
    }

    /// For a Reconciler that has gone without waiting for that.
    pub async fn clear(self, services: &Services, id: &ReconcilerId) -> Result<()> {
        drop(self);
        for resource in Phase::ALL.map(Phase::resource) {
            services
                .cache
                .delete(&services.cache.client, &resource, &configuration::key(id), &Delete::default())
                .await?;
        }
        Ok(())
    }
}

fn waiting(message: impl AsRef<str>) -> Failure {
    Failure::transient(Reason::Loading, message)
}

impl Work {
    async fn run(mut self, sender: watch::Sender<Option<Registration>>, waker: Arc<Notify>) {
        let (mut endpoints, mut certificates) = (self.served.endpoint.subscribe(), self.webhooks.certificates.clone());
        let (changed, mut failures) = (self.served.changed.clone(), 0);
        loop {
            certificates.mark_unchanged();
            // One that lingers may be of an earlier Reconciler with this name.
            let endpoint =
                endpoints.borrow_and_update().clone().filter(|it| self.records.inventory.is_of(&it.reconciler));
            let mut is_served = true;
            if self.servers.has_lost_one() {
                self.started = now();
            }
            if let Some(endpoint) = endpoint {
                let registration = self.register(&endpoint).await;
                failures = if registration.result.is_ok() { 0 } else { failures + 1 };
                is_served = registration.is_served;
                if registration.is_denied && sender.borrow().as_ref().is_none_or(|it| !it.is_denied) {
                    tracing::warn!("its ServiceAccount may not have webhooks, so objects are admitted unchecked");
                }
                if sender.send_replace(Some(registration.clone())) != Some(registration) {
                    waker.notify_one();
                }
            }
            let is_new = now() < self.started + 3 * INHERITED_PATH_LIFETIME;
            let routine = if is_new { Duration::from_secs(INHERITED_PATH_LIFETIME) } else { RECHECK };
            let wait = if failures == 0 { routine } else { backoff(failures, LONGEST_RETRY) };
            let settling = self.changed_at.iter().flatten().filter_map(|at| SETTLE.checked_sub(at.elapsed())).min();
            tokio::select! {
                () = sleep(settling.unwrap_or(wait)) => {}
                () = changed.notified() => {}
                Ok(()) = endpoints.changed() => {}
                Ok(()) = certificates.changed() => {}
                () = self.servers.changed(), if !is_served => {}
            }
        }
    }

    async fn register(&mut self, endpoint: &Endpoint) -> Registration {
        let (generation, revision) = (endpoint.reconciler.generation, endpoint.revisions.first());
        let revision = revision.map(|it| it.id.clone()).unwrap_or_default();
        let mut registration = Registration {
            generation,
            revision,
            is_served: false,
            is_readable: false,
            is_denied: false,
            result: Ok(()),
        };
        let result = self.converge(endpoint, &mut registration).await;
        let [admission, conversion] = self.changed_at.map(|at| at.is_some_and(|at| at.elapsed() < SETTLE));
        let settled =
            if admission || conversion { Err(waiting("its webhooks have just been registered")) } else { Ok(()) };
        Registration {
            result: result.and(settled),
            is_readable: registration.is_readable && !conversion,
            ..registration
        }
    }

    async fn converge(&mut self, endpoint: &Endpoint, registration: &mut Registration) -> Result<(), Failure> {
        let (id, revision, is_leaving) =
            (self.served.id.clone(), endpoint.revisions.first(), endpoint.reconciler.deleting);
        let wanted = revision.filter(|it| !is_leaving && !it.webhooks.is_empty());
        let converts = wanted.is_some_and(|it| it.converts());
        let kind = endpoint.spec.target.kind();
        let may_convert = id.namespace().is_none() && kind.group().contains('.');
        let crd = match if may_convert { endpoint.identity.crd(&kind).await } else { Ok(None) } {
            Err(error) if error.is_forbidden() && !converts => None,
            found => found?,
        };
        registration.is_readable =
            crd.as_ref().is_none_or(|it| it.has_webhook() || !it.needs_conversion() || !converts);
        if !is_leaving {
            endpoint.failure.clone().map_or(Ok(()), Err)?;
            let revision = &revision.ok_or_else(|| waiting("its webhooks are being loaded"))?.id;
            let was_served =
                status_of(&endpoint.reconciler)?.webhooks.is_some_and(|it| it.served_revision == *revision);
            if let Some(replica) = self.servers.lagging(&id, revision).filter(|_| !was_served) {
                return Err(waiting(format!("replica {replica} has yet to load its webhooks")));
            }
        }
        registration.is_served = true;

        let (settings, certificates) = (self.services.settings.clone(), self.webhooks.certificates.borrow().clone());
        let callback = settings.webhooks.as_ref().zip(certificates.as_deref()).map(|(serving, certificates)| {
            Callback { id: &id, address: &serving.address, namespace: &settings.namespace, certificates }
        });
        let loss = if is_leaving { "it is being deleted" } else { "the active revision has no convert" };
        let needed = crd.as_ref().filter(|_| !converts).map_or(Ok(()), |it| it.check_can_do_without(&id, loss));
        let Some(callback) = callback.filter(|_| wanted.is_some() || needed.is_err()) else {
            if wanted.is_some() {
                return Err(settings
                    .webhooks
                    .as_ref()
                    .map_or_else(unavailable, |_| waiting("the host has no certificate yet")));
            }
            self.apply_admission(None).await?;
            needed?;
            return Ok(self.set_conversion(endpoint, crd.filter(|it| it.calls(&id)), None).await?);
        };
        if !is_leaving {
            // So that nothing is left registered when the Reconciler has gone.
            self.records.inventory.record(&self.services.cache, Fact::HoldsAnObject).await?;
        }
        let allowed = match wanted {
            Some(revision) => endpoint.identity.check(revision).await,
            None => Ok(()),
        };
        // An account that has lost its rights must lose its say too. An outage is no reason to stop checking.
        let is_denied = |why: &&Failure| why.is_terminal() || why.reason() == Reason::MissingRights.as_str();
        allowed.as_ref().err().filter(|why| !is_denied(why)).cloned().map_or(Ok(()), Err)?;
        registration.is_denied = allowed.is_err();
        let free = crd.as_ref().filter(|_| converts).map_or(Ok(()), |it| it.check_free_for(&id));
        let crd = crd.filter(|it| it.calls(&id) || (converts && free.is_ok() && allowed.is_ok()));
        let guards_removal = crd.is_some() && !is_leaving;
        let client_config =
            (converts || needed.is_err()).then(|| callback.client_config(Purpose::Guest(Webhook::Convert), 0));
        let converted = self.set_conversion(endpoint, crd, client_config.as_ref()).await;
        let admitted =
            self.set_admission(endpoint, wanted.filter(|_| allowed.is_ok()), &callback, guards_removal).await;
        allowed.and(converted.map_err(Failure::from)).and(admitted).and(free).and(needed)
    }

    /// Has `crd` call `client_config`, or nothing.
    async fn set_conversion(
        &mut self,
        endpoint: &Endpoint,
        crd: Option<Crd>,
        client_config: Option<&Value>,
    ) -> Result<()> {
        let context = &endpoint.identity.context;
        let Some((crd, account)) = crd.zip(context.account.clone()) else {
            self.crd_watch = None;
            return Ok(());
        };
        let watched = [account.clone(), crd.key.clone()];
        if self.crd_watch.as_ref().is_none_or(|(what, _)| *what != watched) {
            let changed = self.served.changed.clone();
            let watch = context.cache.watch(
                &crds().abridged().into(),
                Query::One(crd.key.clone()),
                Arc::new(move |_| changed.notify_one()),
            )?;
            // It tells of nothing until it has been read. One that is refused leaves the routine check.
            let _ = watch.all().await;
            self.crd_watch = Some((watched, watch));
        }
        let (patch, mut patched) = (crd.patch(&context.id, client_config), crd.content.clone());
        json_patch::merge(&mut patched, &patch);
        if patched == crd.content {
            return Ok(());
        }
        let (client, resource) = (self.services.cache.client.acting_as(Some(account)), crds());
        let write = Write { client: Some(&client), ..Write::new(Verb::MERGE, &resource, &crd.key, MANAGER, &patch) };
        match self.services.cache.write(write).await {
            // No object is converted any more, so a conversion that stays does no harm.
            Err(error) if error.is_forbidden() && client_config.is_none() => {
                tracing::warn!(%error, "the CRD keeps a conversion that nothing serves")
            }
            written => drop(written.map_err(|error| error.during("setting the CRD's conversion"))?),
        }
        if !crd.calls(&context.id) {
            self.changed_at[1] = Some(Instant::now());
        }
        Ok(())
    }

    async fn set_admission(
        &mut self,
        endpoint: &Endpoint,
        revision: Option<&Arc<Revision>>,
        callback: &Callback<'_>,
        guards_removal: bool,
    ) -> Result<(), Failure> {
        let Some(revision) = revision.filter(|it| it.webhooks.iter().any(|webhook| *webhook != Webhook::Convert))
        else {
            return Ok(self.apply_admission(Some(&Wanted { callback, admission: None, guards_removal })).await?);
        };
        let (context, target) = (&endpoint.identity.context, revision.target(&endpoint.spec));
        let client = &context.cache.client;
        let resource = match client.resolve(&revision.kind).await {
            // Its own version is served only once it converts, and until then it is asked about another.
            Err(error) if revision.converts() => client.discover_any_version(&revision.kind).await?.ok_or(error)?,
            resolved => resolved?,
        };
        let exempt_namespaces = exempt_namespaces(&context.settings, &revision.kind);
        let admission =
            Admission { webhooks: &revision.webhooks, resource: &resource, target: &target, exempt_namespaces };
        Ok(self.apply_admission(Some(&Wanted { callback, admission: Some(admission), guards_removal })).await?)
    }

    async fn apply_admission(&mut self, wanted: Option<&Wanted<'_>>) -> Result<()> {
        let (key, served) = (configuration::key(&self.served.id), self.served.clone());
        for (phase, watch) in Phase::ALL.into_iter().zip(&served.configurations) {
            let live = watch.get(&key).await.map_err(explain)?;
            let (resource, former) = (phase.resource(), live.as_deref().map(Issue::of));
            let (issue, content) =
                (next_issue(former, self.started, now()), live.as_ref().map(|it| it.read::<Value>()).transpose()?);
            let configuration = wanted.and_then(|it| it.configuration(phase, issue));
            let [ours, theirs] = [&configuration, &content].map(|it| it.as_ref().map(|it| &it["webhooks"]));
            if ours == theirs {
                continue;
            }
            let client = &self.services.cache.client;
            // Through the cache that is read above, which then shows the write.
            match configuration.clone() {
                None => drop(
                    self.webhooks.cache.delete(client, &resource, &key, &Delete::default()).await.map_err(explain)?,
                ),
                Some(body) => {
                    // A merge patch replaces the list whole, whatever others have added.
                    let write = Write::new(Verb::MERGE, &resource, &key, MANAGER, &body);
                    let written = match self.webhooks.cache.write(Write { client: Some(client), ..write }).await {
                        Err(error) if error.is_not_found() => {
                            self.webhooks.cache.write(Write { client: Some(client), verb: Verb::Create, ..write }).await
                        }
                        written => written,
                    };
                    if !written.map_err(explain)?.has_changed {
                        continue;
                    }
                }
            }
            if ours.map(matching) != theirs.map(matching) {
                self.changed_at[0] = Some(Instant::now());
            }
        }
        Ok(())
    }
}

fn explain(error: ApiError) -> ApiError {
    error.during("registering or removing its webhooks, which takes the chart's webhooks.enabled")
}

/// What decides which requests the webhooks of a configuration are asked about.
fn matching(webhooks: &Value) -> Vec<[&Value; 4]> {
    let all = webhooks.as_array().into_iter().flatten();
    all.map(|it| ["rules", "namespaceSelector", "objectSelector", "matchConditions"].map(|field| &it[field])).collect()
}

fn next_issue(former: Option<Issue>, started: u64, now: u64) -> Issue {
    let Some(former) = former else { return Issue { at: now, valid_since: now } };
    let lifetime = if former.valid_since < started { INHERITED_PATH_LIFETIME } else { PATH_LIFETIME };
    if now < former.at.saturating_add(lifetime) { former } else { Issue { at: now, valid_since: former.at } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_holder_soon_ends_the_paths_from_before_it_and_then_replaces_them_every_five_minutes() {
        let (mut issue, mut seen) = (Issue { at: 990, valid_since: 690 }, Vec::new());
        for now in 1000..1700 {
            issue = next_issue(Some(issue), 1000, now);
            seen.push((issue.at, issue.valid_since));
        }
        seen.dedup();
        assert_eq!(seen, [(990, 690), (1005, 990), (1020, 1005), (1320, 1020), (1620, 1320)]);
    }
}

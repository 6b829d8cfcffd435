//! One watch, kept open for as long as it is wanted.
//!
//! kube's `watcher` always begins by listing everything, and hides the versions that views are
//! merged by.

use std::{ops::Deref, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{sync::watch, time::Instant};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
    task::AbortOnDropHandle,
};
use trimtab_core::{ApiError, Reason, memory::OverBudget, queue::backoff};

use super::{Query, Usage, view::FillState, views::Views};
use crate::{
    Result,
    client::{Client, Resource, no_answer, status_error},
    object::{Object, unreadable},
};

/// Rights are checked only when a watch opens, so this bounds how long revoked ones are of use.
const WATCH_SECONDS: std::ops::Range<u64> = 30..45;
/// How long past its end a watch may stay silent before it counts as dead.
const GRACE: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
/// How long a list that was over a budget is not tried again, at first and at most. Each try costs the server dearly.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// What an open watch takes with no objects.
const OVERHEAD: usize = 32 << 10;
const MAX_EVENT: usize = 32 << 20;

pub(super) struct Watch {
    pub views: Mutex<Views>,
    /// `None` while the watch is being opened.
    health: watch::Sender<Option<Result<()>>>,
    client: Client,
    resource: Arc<Resource>,
    query: Query,
    usage: Arc<Usage>,
    /// The last list that was over a budget.
    refused: Mutex<Option<Refusal>>,
}

struct Refusal {
    query: Query,
    error: ApiError,
    at: Instant,
    pause: Duration,
}

/// Dropping it closes the watch.
pub(super) struct WatchHandle {
    watch: Arc<Watch>,
    _task: AbortOnDropHandle<()>,
}

impl Deref for WatchHandle {
    type Target = Watch;

    fn deref(&self) -> &Watch {
        &self.watch
    }
}

impl Watch {
    pub fn start(client: Client, resource: Arc<Resource>, query: Query, usage: Arc<Usage>) -> Arc<WatchHandle> {
        let views = Mutex::new(Views::new(usage.clone()));
        let watch = Arc::new(Self {
            views,
            health: watch::Sender::new(None),
            client,
            resource,
            query,
            usage,
            refused: Mutex::default(),
        });
        Arc::new(WatchHandle { _task: AbortOnDropHandle::new(tokio::spawn(watch.clone().run())), watch })
    }

    /// Lists the objects of one view. The caller checks whether that filled it, as a gap may have
    /// come between.
    pub async fn fill(&self, query: &Query) -> Result<()> {
        let health = self.health.subscribe().wait_for(Option::is_some).await.ok().and_then(|health| health.clone());
        health.transpose()?;
        let found = self.views.lock().view(query).map(|view| (view.filling.clone(), view.usage.clone()));
        let Some((filling, usage)) = found else { return Ok(()) };
        let (_filling, _listing) = (filling.lock().await, self.views.lock().listings.clone());
        if let Some(last) = self.refused.lock().as_ref().filter(|it| it.query == *query && it.at.elapsed() < it.pause) {
            return Err(last.error.clone());
        }
        match self.views.lock().view(query) {
            Some(view) if !matches!(view.state, FillState::Filled(_)) => view.state = FillState::Filling,
            _ => return Ok(()),
        }
        let listed = self.list(query, &usage).await;
        self.note_refusal(query, listed.as_ref().err());
        let mut views = self.views.lock();
        match listed {
            Ok((version, objects)) => views.fill(query, version, objects),
            Err(error) => {
                views.view(query).into_iter().for_each(super::View::clear);
                return Err(error);
            }
        }
        Ok(())
    }

    fn note_refusal(&self, query: &Query, error: Option<&ApiError>) {
        let mut refused = self.refused.lock();
        let pause = refused.take_if(|it| it.query == *query).map_or(FIRST_PAUSE, |it| LONGEST_PAUSE.min(2 * it.pause));
        if let Some(error) = error.filter(|it| it.is(Reason::BudgetExceeded)) {
            *refused = Some(Refusal { query: query.clone(), error: error.clone(), at: Instant::now(), pause });
        }
    }

    async fn list(&self, query: &Query, usage: &Usage) -> Result<(u64, Vec<Object>)> {
        let (mut objects, mut memory) = (Vec::new(), usage.pending());
        let each = |object: Object| {
            memory.grow(object.size())?;
            objects.push(object);
            usage.allowance.check(memory.bytes())
        };
        let version = self.client.list(&self.resource, query.request(&self.resource)?, each).await?;
        Ok((self.ordered(&version)?, objects))
    }

    async fn run(self: Arc<Self>) {
        let mut failures = 0;
        loop {
            let opened = Instant::now();
            let evicted = self.usage.offer();
            let Err(error) = tokio::select! {
                ended = self.follow() => ended,
                () = evicted.notified() => Err(OverBudget.into()),
            };
            let is_over_budget = error.is(Reason::BudgetExceeded);
            tracing::debug!(kind = %self.resource.kind, %error, "watch ended");
            let was_healthy = self.is_healthy();
            // After a gap, readers wait for the new watch. After a refusal, they get the refusal.
            self.health.send_replace(if was_healthy && error.code == 410 { None } else { Some(Err(error)) });
            if was_healthy {
                self.views.lock().reset();
            }
            self.views.lock().tidy();
            failures = if opened.elapsed() > LONGEST_RETRY { 1 } else { failures + 1 };
            // Or its readers would take the memory again at once.
            tokio::time::sleep(backoff(if is_over_budget { u32::MAX } else { failures }, LONGEST_RETRY)).await;
        }
    }

    /// Watches from now on, until that cannot be resumed.
    async fn follow(&self) -> Result<std::convert::Infallible> {
        if !self.resource.verbs.iter().any(|verb| verb == "watch") {
            return Err(self.unwatchable());
        }
        let now = self.present_version().await?;
        self.views.lock().begin(now);
        let mut failures = 0;
        loop {
            let opened = Instant::now();
            match self.stream().await {
                Err(error) if error.is_not_found() => return Err(self.client.vanished(&self.resource)),
                Err(error) if error.code == 410 || !error.is_transient() || !self.is_healthy() => return Err(error),
                Err(error) => tracing::debug!(kind = %self.resource.kind, %error, "resuming a watch"),
                Ok(()) => {}
            }
            self.views.lock().tidy();
            failures = if opened.elapsed() > LONGEST_RETRY { 0 } else { failures + 1 };
            if failures > 0 {
                tokio::time::sleep(backoff(failures, LONGEST_RETRY / 2)).await;
            }
        }
    }

    async fn present_version(&self) -> Result<u64> {
        // One object is the least that can be listed, and a selector could make the server scan all.
        let probe =
            if let Query::One(_) = self.query { self.query.clone() } else { Query::all_in(self.query.namespace()) };
        let probe = probe.request(&self.resource)?.abridged(true).with("limit", 1);
        self.ordered(&self.client.page(&self.resource, &probe).await?.resource_version)
    }

    /// One request's worth of events.
    async fn stream(&self) -> Result<()> {
        let seconds = fastrand::u64(WATCH_SECONDS);
        let from = self.views.lock().progress();
        let request = self.query.request(&self.resource)?.with("watch", true).with("resourceVersion", from);
        let request = request.with("allowWatchBookmarks", true).with("timeoutSeconds", seconds);
        let response = self.client.open(&request).await?;
        if let Some(Err(_)) = self.health.send_replace(Some(Ok(()))) {
            self.views.lock().wake();
        }

        let deadline = Instant::now() + Duration::from_secs(seconds) + GRACE;
        let bytes = response.into_body().into_data_stream().map_err(std::io::Error::other);
        let mut lines =
            FramedRead::with_capacity(StreamReader::new(bytes), LinesCodec::new_with_max_length(MAX_EVENT), 0);
        let (mut is_silent, mut buffer) = (true, self.usage.pending());
        buffer.set(OVERHEAD);
        while let Some(line) =
            tokio::time::timeout_at(deadline, lines.next()).await.map_err(|error| no_answer(&error))?
        {
            let line = line.map_err(|error| no_answer(&error))?;
            // The buffer stays as large as it has ever had to be.
            buffer.grow_to(2 * line.len())?;
            self.handle(&line)?;
            is_silent = false;
        }
        // After etcd is restored, a watch from a version that is yet to come gets not even a bookmark.
        if is_silent && self.present_version().await? < from {
            return Err(ApiError::new(410, Reason::Expired, "the cluster has gone back to an earlier version"));
        }
        Ok(())
    }

    fn handle(&self, line: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let event: Event<'_> = serde_json::from_str(line).map_err(unreadable)?;
        if event.r#type == "ERROR" {
            return Err(status_error(500, event.object.get()));
        }
        let object = Arc::new(Object::parse(event.object.get(), &self.resource.kind)?);
        match event.r#type {
            "BOOKMARK" => self.views.lock().advance(object.version().unwrap_or(0)),
            change => self.views.lock().watched(&object, change != "DELETED"),
        }
        Ok(())
    }

    fn is_healthy(&self) -> bool {
        matches!(*self.health.borrow(), Some(Ok(())))
    }

    /// An aggregated API may have versions that cannot be ordered.
    fn ordered(&self, resource_version: &str) -> Result<u64> {
        resource_version.parse().map_err(|_| self.unwatchable())
    }

    fn unwatchable(&self) -> ApiError {
        let message = format!("{} cannot be watched, so it can be neither reconciled nor a child", self.resource.kind);
        ApiError::new(405, Reason::NotWatchable, message)
    }
}

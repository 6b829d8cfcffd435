//! The watches that all of a runner's runs share, and how they wake objects.

use std::{
    collections::{HashMap, VecDeque},
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc::UnboundedSender, oneshot};
use trimtab_api::For;
use trimtab_core::{
    ApiError, Failure, Reason,
    marks::{Mark, RECONCILER_LABEL},
    queue::{Key, Priority},
};
use trimtab_kube::{Change, Listener, Object, Query, Resource, Selector, Subscription};

use super::{CanaryStats, ReconcilerContext, Share, dispatch::Message};

/// A child's parent runs as soon as it loses its marks, so they need not be remembered for long.
const MAX_FORMER_MARKS: usize = 256;

#[derive(Clone)]
pub(crate) struct Watches(Arc<Shared>);

pub(crate) struct Shared {
    pub context: Arc<ReconcilerContext>,
    pub target: For,
    /// The kind that is reconciled.
    pub resource: Arc<Resource>,
    pub parents: Subscription,
    labels: Selector,
    annotations: Selector,
    namespaces: Option<Subscription>,
    children: Mutex<HashMap<Arc<Resource>, Arc<Subscription>>>,
    /// By the UID of each child that has lately lost its marks or gone, which a filtered watch reports alike.
    former_marks: Arc<Mutex<VecDeque<(String, Mark)>>>,
    sender: UnboundedSender<Message>,
    broken: Arc<AtomicBool>,
    supervisor: Arc<Notify>,
}

impl Deref for Watches {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Watches {
    /// Fills the caches, and queues every object.
    pub(super) async fn open(
        context: Arc<ReconcilerContext>,
        target: For,
        sender: UnboundedSender<Message>,
        waker: Arc<Notify>,
    ) -> Result<Self, Failure> {
        let kind = target.kind();
        let resource = context.cache.client.resolve(&kind).await?;
        if !resource.namespaced && context.id.namespace().is_some() {
            let message =
                format!("{kind} is cluster-scoped, and a Reconciler stays in its namespace; use a ClusterReconciler");
            return Err(Failure::terminal(Reason::KindNotNamespaced, message));
        }
        let selector = |field: &str, selector| {
            Selector::of_labels(selector)
                .map_err(|why| Failure::terminal(Reason::InvalidSpec, format!("correct spec.for.{field}: {why}")))
        };
        let labels = selector("labelSelector", target.label_selector.as_ref())?;
        let namespace_labels = selector("namespaceSelector", target.namespace_selector.as_ref())?;

        let annotations =
            target.annotation_selector.as_ref().map(|it| Selector::of(&it.match_annotations, &it.match_expressions));

        let broken = Arc::new(AtomicBool::new(false));
        let listener = parent_listener(&context, !labels.is_empty(), sender.clone(), broken.clone(), waker.clone());
        let parents = context.cache.watch(&resource, Query::labelled(context.reach(), labels.clone()), listener)?;
        let namespaces = (resource.namespaced && !namespace_labels.is_empty()).then(|| {
            let namespaces = Arc::new(Resource::known("v1", "Namespace", "namespaces", false));
            let view = Query::labelled("", namespace_labels);
            context.services.cache.subscribe(&namespaces, Query::all_in(""), view, namespace_listener(sender.clone()))
        });
        let watches = Self(Arc::new(Shared {
            annotations: annotations.unwrap_or_default(),
            namespaces: namespaces.transpose()?,
            children: Mutex::default(),
            former_marks: Arc::default(),
            context,
            target,
            resource,
            parents,
            labels,
            sender,
            broken,
            supervisor: waker,
        }));
        watches.queue_all().await.map_err(|error| error.during(format_args!("watching {kind}")))?;
        Ok(watches)
    }
}

impl Shared {
    pub(super) async fn queue_all(&self) -> Result<(), ApiError> {
        for parent in self.parents.all().await? {
            self.send(Message::Wake(parent.key.clone(), Priority::Routine, None));
        }
        // A filtered watch says nothing of what was deselected while nobody was watching.
        if !self.labels.is_empty() {
            for object in self.context.bearing_finalizer(&self.resource).await? {
                if !self.labels.matches(&object.labels) {
                    self.send(Message::Deselected(object.key));
                }
            }
        }
        Ok(())
    }

    pub(super) fn send(&self, message: Message) {
        // After the dispatcher has stopped, there is nobody to tell.
        let _ = self.sender.send(message);
    }

    pub fn wake(&self, key: Key) {
        self.send(Message::Wake(key, Priority::Change, None));
    }

    /// `None` if the runner has stopped.
    pub async fn stats(&self, share: Share) -> Option<CanaryStats> {
        let (sender, stats) = oneshot::channel();
        self.send(Message::CanaryStats(share, sender));
        stats.await.ok()
    }

    pub(super) fn is_broken(&self) -> bool {
        self.broken.load(Ordering::Acquire)
    }

    /// Has the runner replaced if the kind is now served differently, as when its CRD gains a status
    /// subresource. No watch tells of that.
    pub(super) async fn recheck_discovery(&self) {
        let client = &self.context.cache.client;
        client.vanished(&self.resource);
        if client.discover(&self.resource.kind).await.is_ok_and(|now| now.as_ref() != Some(&self.resource)) {
            self.broken.store(true, Ordering::Release);
            self.supervisor.notify_one();
        }
    }

    pub async fn selects(&self, object: &Object) -> Result<bool, ApiError> {
        if !self.labels.matches(&object.labels)
            || !(self.annotations.is_empty() || self.annotations.matches(&object.annotations()))
        {
            return Ok(false);
        }
        match &self.namespaces {
            Some(namespaces) => Ok(namespaces.get(&Key::new("", &object.key.namespace)).await?.is_some()),
            None => Ok(true),
        }
    }

    /// The objects of one kind that bear this Reconciler's label.
    pub fn children(&self, resource: &Arc<Resource>) -> Result<Arc<Subscription>, ApiError> {
        let mut all = self.children.lock();
        if let Some(children) = all.get(resource) {
            return Ok(children.clone());
        }
        let (sender, former_marks) = (self.sender.clone(), self.former_marks.clone());
        let listener = Arc::new(move |change: &Change<'_>| match change {
            Change::Object { old, new, version } => {
                if let Some(old) = old.filter(|_| new.is_none_or(|new| new.mark.is_none())) {
                    let mut former = former_marks.lock();
                    old.mark.iter().for_each(|mark| former.push_front((old.uid.clone(), mark.clone())));
                    former.truncate(MAX_FORMER_MARKS);
                }
                for mark in [old, new].into_iter().flatten().filter_map(|child| child.mark.as_ref()) {
                    let _ = sender.send(Message::Wake(mark.parent.clone(), Priority::Change, *version));
                }
            }
            Change::Relist => drop(sender.send(Message::WakeAll)),
        });
        let query = Query::labelled(self.context.reach(), Selector::equals(RECONCILER_LABEL, self.context.id.label()));
        let children = Arc::new(self.context.cache.watch(resource, query, listener)?);
        all.insert(resource.clone(), children.clone());
        Ok(children)
    }

    pub fn former_mark(&self, uid: &str) -> Option<Mark> {
        self.former_marks.lock().iter().find(|(held, _)| held == uid).map(|(_, mark)| mark.clone())
    }

    /// Closes the watches that only a shadow run can have needed, since no child of their kind has been made.
    pub fn close_idle_watches(&self) {
        let kinds = self.context.inventory.kinds();
        self.children
            .lock()
            .retain(|resource, _| kinds.iter().any(|it| it.is(resource.kind.group(), &resource.kind.kind)));
    }

    /// The kinds of child that are being watched.
    pub fn all_children(&self) -> Vec<Arc<Subscription>> {
        self.children.lock().values().cloned().collect()
    }

    /// Wakes `parent` on any change.
    pub fn listener_for(&self, parent: &Key) -> Listener {
        let (sender, parent) = (self.sender.clone(), parent.clone());
        Arc::new(move |change| {
            let _ = sender.send(match change {
                Change::Object { version, .. } => Message::Wake(parent.clone(), Priority::Change, *version),
                Change::Relist => Message::Wake(parent.clone(), Priority::Routine, None),
            });
        })
    }

    /// Returns once no deleted object is waiting for this Reconciler.
    pub async fn until_finalized(&self) {
        let finalizer = self.context.id.finalizer();
        let waits = |parent: &Arc<Object>| parent.deleting && parent.has_finalizer(&finalizer);
        while self.parents.all().await.is_ok_and(|all| all.iter().any(waits)) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

fn parent_listener(
    context: &ReconcilerContext,
    filtered: bool,
    sender: UnboundedSender<Message>,
    broken: Arc<AtomicBool>,
    waker: Arc<Notify>,
) -> Listener {
    let finalizer = context.id.finalizer();
    Arc::new(move |change| {
        let message = match *change {
            Change::Object { new: Some(new), version, .. } => {
                if new.deleting && new.has_finalizer("orphan") {
                    // The garbage collector may take this finalizer off before the object's turn comes.
                    let _ = sender.send(Message::Orphaning(new.key.clone(), new.uid.clone()));
                }
                Message::Wake(new.key.clone(), Priority::Change, version)
            }
            // A filtered watch reports deselection as it does deletion.
            Change::Object { old: Some(old), .. } if filtered && old.has_finalizer(&finalizer) => {
                Message::Deselected(old.key.clone())
            }
            Change::Object { old: Some(old), .. } => Message::Wake(old.key.clone(), Priority::Change, None),
            Change::Object { .. } => return,
            Change::Relist => {
                broken.store(true, Ordering::Release);
                return waker.notify_one();
            }
        };
        let _ = sender.send(message);
    })
}

fn namespace_listener(sender: UnboundedSender<Message>) -> Listener {
    Arc::new(move |change| {
        let _ = sender.send(match *change {
            Change::Object { old: Some(it), new: None, .. } | Change::Object { old: None, new: Some(it), .. } => {
                Message::WakeNamespace(it.key.name.clone())
            }
            Change::Object { .. } => return,
            Change::Relist => Message::WakeAll,
        });
    })
}

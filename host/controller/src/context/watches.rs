//! The watches that all of a controller's runs share: of the parents, of their children and of Namespaces.
//!
//! Every change that may concern an object wakes it. After a gap in the watch of the parents, that holds only once the
//! supervisor has called [`Watches::catch_up`], which it is notified to do.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use trimtab_api::For;
use trimtab_core::{
    ApiError, Failure, Key, Kind, Reason,
    marks::{Mark, RECONCILER_LABEL},
    queue::Priority,
};
use trimtab_kube::{Listener, Object, Query, Resource, Result, Selector, Subscription};

use super::{LiveContext, ReconcilerContext, Wake, Wakes, bearing_finalizer, wake::Listeners};

/// By kind, and by whether the watch takes in objects with no label.
type Others = HashMap<(Arc<Resource>, bool), Option<Arc<Subscription>>>;

const TRUST_RIGHTS: Duration = Duration::from_secs(30);

pub(crate) struct Watches {
    pub context: Arc<ReconcilerContext>,
    pub target: For,
    /// The kind that is reconciled.
    pub resource: Arc<Resource>,
    pub parents: Subscription,
    labels: Selector,
    annotations: Selector,
    namespaces: Option<Subscription>,
    children: Mutex<HashMap<Arc<Resource>, Arc<Subscription>>>,
    others: Mutex<Others>,
    listeners: Arc<Listeners>,
    /// With when that was asked.
    may_patch_parents: Mutex<Option<(Instant, bool)>>,
}

impl Watches {
    /// Lists the parents, and wakes each. `supervisor` is notified when it must call [`Self::catch_up`].
    pub async fn open(live: &LiveContext, target: For, supervisor: Arc<Notify>) -> Result<(Arc<Self>, Wakes), Failure> {
        let (services, context) = (&live.services, live.context.clone());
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

        let (sender, wakes) = mpsc::unbounded_channel();
        let listeners = Listeners::new(sender, supervisor);
        let (all, finalizer, is_filtered) = (listeners.clone(), context.id.finalizer(), !labels.is_empty());
        let listener: Listener = Arc::new(move |change| all.parent_changed(change, &finalizer, is_filtered));
        let parents = context.cache.watch(&resource, Query::labelled(context.reach(), labels.clone()), listener)?;
        let namespaces = (resource.namespaced && !namespace_labels.is_empty()).then(|| {
            let namespaces = Arc::new(Resource::known("v1", "Namespace", "namespaces", false));
            let (all, view) = (listeners.clone(), Query::labelled("", namespace_labels));
            let listener: Listener = Arc::new(move |it| all.namespace_changed(it));
            services.cache.subscribe(&namespaces, Query::all_in(""), view, listener)
        });
        let (annotations, namespaces, children) =
            (annotations.unwrap_or_default(), namespaces.transpose()?, Mutex::default());
        let watches = Self {
            context,
            target,
            resource,
            parents,
            labels,
            annotations,
            namespaces,
            children,
            listeners,
            others: Mutex::default(),
            may_patch_parents: Mutex::default(),
        };
        watches.wake_all().await?;
        Ok((watches.into(), wakes))
    }

    /// Wakes every object that is selected or bears the finalizer.
    pub async fn wake_all(&self) -> Result<()> {
        let explain = |error: ApiError| error.during(format_args!("watching {}", self.resource.kind));
        for parent in self.parents.all().await.map_err(explain)? {
            self.listeners.send(Wake::Object(parent.key.clone(), Priority::Routine, None));
        }
        // A filtered watch says nothing of what was deselected while nobody was watching.
        if !self.labels.is_empty() {
            let held = bearing_finalizer(&self.context.cache.client, &self.context.id, &self.resource.kind).await;
            let held = held.map_err(explain)?.into_iter().flat_map(|(_, objects)| objects);
            let deselected = held.filter(|object| !self.labels.matches(&object.labels));
            deselected.for_each(|object| self.listeners.send(Wake::Deselected(object.key)));
        }
        Ok(())
    }

    /// Makes up for a gap in the watch of the parents, if there has been one. Returns false if their kind is now served
    /// in another way, which takes new watches.
    pub async fn catch_up(&self) -> Result<bool> {
        if !self.listeners.has_gap.swap(false, Ordering::AcqRel) {
            return Ok(true);
        }
        let relist = async {
            self.wake_all().await?;
            // Some that the controller knows of may have gone.
            self.listeners.send(Wake::All);
            Ok(self.context.cache.client.resolve(&self.resource.kind).await? == self.resource)
        };
        relist.await.inspect_err(|_| self.listeners.has_gap.store(true, Ordering::Release))
    }

    /// Finds out whether the kind is now served in another way, as when its CRD gains a status subresource. No watch
    /// tells of that.
    pub async fn recheck_discovery(&self) {
        let now = self.context.cache.client.discover_afresh(&self.resource.kind).await;
        if now.is_ok_and(|now| now.as_ref() != Some(&self.resource)) {
            self.listeners.note_gap();
        }
    }

    pub fn wake(&self, key: Key) {
        self.listeners.send(Wake::Object(key, Priority::Change, None));
    }

    pub async fn selects(&self, object: &Object) -> Result<bool> {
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
    pub fn children(&self, resource: &Arc<Resource>) -> Result<Arc<Subscription>> {
        let mut all = self.children.lock();
        if let Some(children) = all.get(resource) {
            return Ok(children.clone());
        }
        let listeners = self.listeners.clone();
        let listener: Listener = Arc::new(move |change| listeners.child_changed(change));
        let query = Query::labelled(self.context.reach(), Selector::equals(RECONCILER_LABEL, self.context.id.label()));
        let children = Arc::new(self.context.cache.watch(resource, query, listener)?);
        all.insert(resource.clone(), children.clone());
        Ok(children)
    }

    /// The metadata of the objects of one kind that bear another Reconciler's label, or also none if `unlabelled`. Those
    /// with a label alone are watched only if some were the children of these parents at the first call.
    pub async fn others(&self, resource: &Arc<Resource>, unlabelled: bool) -> Result<Option<Arc<Subscription>>> {
        let key = (resource.clone(), unlabelled);
        if let Some(known) = self.others.lock().get(&key) {
            return Ok(known.clone());
        }
        let (context, abridged) = (&self.context, Arc::new(Resource::clone(resource).abridged()));
        let labelled = if unlabelled { String::new() } else { format!(",{RECONCILER_LABEL}") };
        let labels = Selector::parse(&format!("{RECONCILER_LABEL}!={}{labelled}", context.id.label()));
        let query = Query::labelled(context.reach(), labels.map_err(ApiError::bad_request)?);
        let parents = HashSet::<_>::from_iter(self.parents.all().await?.iter().map(|it| it.uid.clone()));
        let is_theirs = |it: &Object| it.mark.as_ref().is_some_and(|mark| parents.contains(&mark.parent_uid));
        let is_needed = unlabelled || !query.list(&context.cache.client, &abridged, is_theirs).await?.is_empty();
        let (listeners, parent) = (self.listeners.clone(), self.resource.clone());
        let listener: Listener = Arc::new(move |change| listeners.other_changed(change, &parent));
        let others = is_needed.then(|| context.cache.watch(&abridged, query, listener)).transpose()?.map(Arc::new);
        Ok(self.others.lock().entry(key).or_insert(others).clone())
    }

    /// How children of a kind in the inventory are served, unless there can be none.
    pub async fn child_resource(&self, kind: &Kind) -> Result<Option<Arc<Resource>>> {
        let found = self.context.cache.client.discover_any_version(kind).await?;
        Ok(found.filter(|it| it.namespaced || self.context.reach().is_empty()))
    }

    /// Every object that some child's mark names.
    pub async fn parents_of_children(&self) -> Result<HashSet<Key>> {
        let mut parents = HashSet::new();
        for kind in self.context.inventory.kinds() {
            let Some(resource) = self.child_resource(&kind).await? else { continue };
            let children = self.children(&resource)?.all().await?;
            parents.extend(children.iter().filter_map(|child| Some(child.mark.as_ref()?.parent.clone())));
        }
        Ok(parents)
    }

    pub async fn may_patch_parents(&self) -> Result<bool> {
        if let Some((_, answer)) = self.may_patch_parents.lock().filter(|(at, _)| at.elapsed() < TRUST_RIGHTS) {
            return Ok(answer);
        }
        let answer = self.context.may(&self.resource, "patch").await?;
        *self.may_patch_parents.lock() = Some((Instant::now(), answer));
        Ok(answer)
    }

    pub fn selects_all(&self) -> bool {
        self.labels.is_empty() && self.annotations.is_empty() && self.namespaces.is_none()
    }

    pub fn former_mark(&self, uid: &str) -> Option<Mark> {
        self.listeners.former_marks.lock().iter().find(|(held, _)| held == uid).map(|(_, mark)| mark.clone())
    }

    /// Closes the watches that only a shadow run can have needed, since no child of their kind has been made.
    pub fn close_idle_watches(&self) {
        self.children.lock().retain(|resource, _| self.context.inventory.has(&resource.kind));
    }

    /// How many objects bear the mark of `parent`. One that is watched at several versions counts once.
    pub async fn count_marked_for(&self, parent: &Key) -> usize {
        let (all, mut by_kind) = (self.children.lock().clone(), HashMap::<_, usize>::new());
        for (resource, children) in &all {
            let count = children.read(|view| view.count_marked_for(parent)).await.unwrap_or(0);
            let most = by_kind.entry((resource.kind.group(), &resource.plural)).or_default();
            *most = count.max(*most);
        }
        by_kind.values().sum()
    }

    /// Wakes `parent` on any change.
    pub fn listener_for(&self, parent: &Key) -> Listener {
        let (listeners, parent) = (self.listeners.clone(), parent.clone());
        Arc::new(move |change| listeners.read_changed(change, &parent))
    }

    /// Whether `parent` has been seen being deleted without its children.
    pub fn saw_orphaning(&self, parent: &Object) -> bool {
        parent.has_finalizer("orphan") || self.listeners.orphaning.lock().contains(&parent.uid)
    }
}

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::{
    Kind, Result,
    bindings::trimtab::reconciler::{cluster, types},
};

/// Reads and plain writes of one kind. Set options first, then call a verb:
///
/// ```no_run
/// # use trimtab_sdk::prelude::*;
/// # fn example(cx: &Context) -> Result<()> {
/// let pods: Vec<Value> = cx.api(Kind::POD).label_selector("app=web").list()?;
/// # Ok(()) }
/// ```
///
/// The host refuses an option that the verb does not have.
#[derive(Clone, Debug)]
#[must_use]
pub struct Api {
    kind: Kind,
    namespace: Option<String>,
    options: Map<String, Value>,
}

/// A change to an object.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Patch {
    /// A JSON merge patch. A `metadata.resourceVersion` in it is a precondition.
    Merge(Value),
    /// A list of JSON patch operations.
    Json(Value),
    /// A strategic merge patch, for built-in kinds only.
    Strategic(Value),
}

/// What a delete does to the object's dependents.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Propagation {
    /// They are deleted after it. This is the default.
    Background,
    /// They are deleted before it.
    Foreground,
    /// They stay.
    Orphan,
}

/// Part of a live list.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page<T> {
    /// The objects.
    pub items: Vec<T>,
    /// What to give [`Api::page`] for the rest, if there is more.
    pub next: Option<String>,
}

/// Options.
impl Api {
    pub(crate) fn new(kind: Kind) -> Self {
        Self { kind, namespace: None, options: Map::new() }
    }

    fn with(mut self, option: &str, value: impl Into<Value>) -> Self {
        self.options.insert(option.to_owned(), value.into());
        self
    }

    /// Works in another namespace, which only a ClusterReconciler may.
    pub fn namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self }
    }

    /// Lists in every namespace, which only a ClusterReconciler may.
    pub fn all_namespaces(self) -> Self {
        self.with("allNamespaces", true)
    }

    /// Lists by a label selector, such as `app=web,tier in (a,b)`.
    pub fn label_selector(self, selector: &str) -> Self {
        self.with("labelSelector", selector)
    }

    /// Lists by a field selector, such as `status.phase=Running`.
    pub fn field_selector(self, selector: &str) -> Self {
        self.with("fieldSelector", selector)
    }

    /// Reads from the server once. A later change causes no run.
    pub fn live(self) -> Self {
        self.with("live", true)
    }

    /// Makes the call as another ServiceAccount, which the Reconciler's own must be allowed to
    /// `impersonate`. A read is then live.
    pub fn act_as(self, namespace: &str, name: &str) -> Self {
        self.with("as", serde_json::json!({"namespace": namespace, "name": name}))
    }

    /// Gets or writes a subresource, such as `scale`.
    pub fn subresource(self, name: &str) -> Self {
        self.with("subresource", name)
    }

    /// Has the server check a write without making it.
    pub fn dry_run(self) -> Self {
        self.with("dryRun", true)
    }

    /// Writes under a field manager of its own, so that several objects can each apply their part
    /// of a shared one.
    pub fn field_manager(self, suffix: &str) -> Self {
        self.with("fieldManager", suffix)
    }

    /// Applies over fields that another manager owns.
    pub fn force(self) -> Self {
        self.with("force", true)
    }

    /// Deletes only the object with this UID.
    pub fn if_uid(self, uid: &str) -> Self {
        self.with("uid", uid)
    }

    /// Deletes only if the object is still at this version.
    pub fn if_version(self, resource_version: &str) -> Self {
        self.with("resourceVersion", resource_version)
    }

    /// Says what a delete does to dependents.
    pub fn propagation(self, propagation: Propagation) -> Self {
        self.with("propagation", format!("{propagation:?}"))
    }
}

/// Verbs.
impl Api {
    /// The object `name`, if it exists. The run is repeated when it changes, appears or goes.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        cluster::get(&self.target(name), &self.options()?)?.as_deref().map(parse).transpose()
    }

    /// All the objects that match. The run is repeated when one changes, enters or leaves.
    pub fn list<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let mut all = self.fetch_page()?;
        while let Some(next) = all.next.take() {
            let page = self.clone().with("continue", next).fetch_page()?;
            all.items.extend(page.items);
            all.next = page.next;
        }
        Ok(all.items)
    }

    /// At most `limit` objects of a live list, from its start or from an earlier [`Page::next`].
    pub fn page<T: DeserializeOwned>(&self, limit: u32, next: Option<&str>) -> Result<Page<T>> {
        self.clone().live().with("limit", limit).with("continue", next).fetch_page()
    }

    /// This object's children of this kind.
    pub fn children<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        cluster::children(&self.kind.to_wit(), &self.options()?)?.iter().map(|child| parse(child)).collect()
    }

    /// Spares the child `name` from pruning, without creating it or changing its content.
    pub fn keep(&self, name: &str) -> Result<()> {
        Ok(cluster::keep(&self.target(name), &self.options()?)?)
    }

    /// Server-side applies an object that is not a child.
    pub fn apply<T: Serialize + DeserializeOwned>(&self, object: T) -> Result<T> {
        parse(&cluster::apply(&self.complete(object)?, &self.options()?)?)
    }

    /// Creates an object that is not a child.
    pub fn create<T: Serialize + DeserializeOwned>(&self, object: T) -> Result<T> {
        parse(&cluster::create(&self.complete(object)?, &self.options()?)?)
    }

    /// Replaces an object whole, if it is still at its `metadata.resourceVersion`.
    pub fn replace<T: Serialize + DeserializeOwned>(&self, object: T) -> Result<T> {
        parse(&cluster::replace(&self.complete(object)?, &self.options()?)?)
    }

    /// Patches the object `name`, and returns the live one.
    pub fn patch(&self, name: &str, patch: Patch) -> Result<Value> {
        let (format, patch) = match patch {
            Patch::Merge(patch) => ("Merge", patch),
            Patch::Json(patch) => ("Json", patch),
            Patch::Strategic(patch) => ("Strategic", patch),
        };
        parse(&cluster::patch(&self.target(name), &patch.to_string(), &self.clone().with("type", format).options()?)?)
    }

    /// Deletes the object `name`, if it exists.
    pub fn delete(&self, name: &str) -> Result<()> {
        Ok(cluster::delete(&self.target(name), &self.options()?)?)
    }

    fn fetch_page<T: DeserializeOwned>(&self) -> Result<Page<T>> {
        let options = self.clone().with("namespace", self.namespace.clone()).options()?;
        let page = cluster::list(&self.kind.to_wit(), &options)?;
        Ok(Page { items: page.items.iter().map(|item| parse(item)).collect::<Result<_>>()?, next: page.next })
    }

    fn target(&self, name: &str) -> types::Target {
        types::Target { kind: self.kind.to_wit(), namespace: self.namespace.clone(), name: name.to_owned() }
    }

    fn options(&self) -> Result<String> {
        Ok(serde_json::to_string(&self.options)?)
    }

    /// `object` as JSON, addressed to this kind and namespace.
    fn complete(&self, object: impl Serialize) -> Result<String> {
        let mut object: Map<String, Value> = serde_json::from_value(serde_json::to_value(object)?)?;
        object.insert("apiVersion".into(), self.kind.api_version.as_ref().into());
        object.insert("kind".into(), self.kind.kind.as_ref().into());
        if let (Some(namespace), Some(Value::Object(metadata))) = (&self.namespace, object.get_mut("metadata")) {
            metadata.insert("namespace".into(), namespace.as_str().into());
        }
        Ok(serde_json::to_string(&object)?)
    }
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    Ok(serde_json::from_str(json)?)
}

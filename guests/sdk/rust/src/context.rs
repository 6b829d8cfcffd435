use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    Api, Error, Kind, Metadata, Result,
    bindings::trimtab::reconciler::{cluster, report},
    http,
};

pub use report::Level;

/// The cluster, as the Reconciler's ServiceAccount sees it.
#[derive(Debug)]
pub struct Context {
    /// Of the object being reconciled.
    pub(crate) kind: Kind,
    pub(crate) object: String,
}

/// What `ensure` does about a child that exists and differs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Update {
    /// Changes it in place.
    #[default]
    Apply,
    /// Leaves it as it is.
    Never,
    /// Deletes it and creates it anew, for kinds such as Job that cannot be changed.
    Recreate,
    /// Changes it in place, and recreates it only if the API server refuses that.
    ApplyOrRecreate,
}

/// The options of [`Context::ensure_with`].
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct Ensure {
    update: Update,
    retain: bool,
    prunable: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    take_from: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    create_only_fields: Vec<String>,
}

impl Ensure {
    /// What to do when the child exists and differs.
    pub fn update(self, update: Update) -> Self {
        Self { update, ..self }
    }

    /// The child outlives its parent.
    pub fn retain(self) -> Self {
        Self { retain: true, ..self }
    }

    /// The child may be pruned or recreated although data goes with it, as with a PersistentVolumeClaim.
    pub fn prunable(self) -> Self {
        Self { prunable: true, ..self }
    }

    /// The child may have been that of `parent`, another object in this one's namespace. It then
    /// passes to this one in place. `parent` must have stopped ensuring it, without converging.
    pub fn take_from(mut self, parent: &str) -> Self {
        self.take_from.push(parent.to_owned());
        self
    }

    /// The field at this JSON pointer, such as `/spec/replicas`, is set when the child is created
    /// and left alone afterwards.
    pub fn create_only_field(mut self, pointer: &str) -> Self {
        self.create_only_fields.push(pointer.to_owned());
        self
    }
}

/// How a kind is served.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Discovered {
    /// Its plural name.
    pub resource: String,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
    /// Such as `watch`.
    pub verbs: Vec<String>,
    /// Such as `status`.
    pub subresources: Vec<String>,
}

impl Context {
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.object).map_err(|error| {
            Error::terminal("InvalidObject", format_args!("the module cannot read this object; correct it: {error}"))
        })
    }

    /// That of the object being reconciled, as it was when the run began.
    pub fn metadata(&self) -> Result<Metadata> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Metadata,
        }
        self.parse().map(|Head { metadata }| metadata)
    }

    /// Makes a child exist as given, and returns the live object. It goes in its parent's namespace
    /// unless it names another. Nothing is sent when nothing would change.
    pub fn ensure<T: Serialize + DeserializeOwned>(&self, child: T) -> Result<T> {
        self.ensure_with(child, Ensure::default())
    }

    /// [`ensure`](Self::ensure), with options.
    pub fn ensure_with<T: Serialize + DeserializeOwned>(&self, child: T, options: Ensure) -> Result<T> {
        let live = cluster::ensure(&serde_json::to_string(&child)?, &serde_json::to_string(&options)?)?;
        Ok(serde_json::from_str(&live)?)
    }

    /// Reads and plain writes of one kind, in the namespace of the object being reconciled.
    pub fn api(&self, kind: Kind) -> Api {
        Api::new(kind)
    }

    /// Starts an HTTP request.
    pub fn http(&self, method: &str, url: &str) -> http::Request {
        http::Request::new(method, url)
    }

    /// How `kind` is served, if it is.
    pub fn discover(&self, kind: Kind) -> Result<Option<Discovered>> {
        Ok(cluster::discover(&kind.to_wit(), "")?.as_deref().map(serde_json::from_str).transpose()?)
    }

    /// The API server's `/version`.
    pub fn server_version(&self) -> Result<Value> {
        Ok(serde_json::from_str(&cluster::server_version()?)?)
    }

    /// The API server's warnings about this run's writes, since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        cluster::take_warnings()
    }

    /// Records a Normal Event on the object. Repeats are folded.
    pub fn event(&self, reason: &str, message: &str) {
        report::event(reason, message, "");
    }

    /// Records a Warning Event on the object. Repeats are folded.
    pub fn warning(&self, reason: &str, message: &str) {
        report::event(reason, message, r#"{"type":"Warning"}"#);
    }

    /// In a webhook, warns whoever made the request. In a run, it records a Warning Event.
    pub fn warn(&self, message: &str) {
        self.warning("Warning", message);
    }

    /// [`warning`](Self::warning), about one field of the object.
    pub fn warning_at(&self, field_path: &str, reason: &str, message: &str) {
        report::event(reason, message, &serde_json::json!({"type": "Warning", "fieldPath": field_path}).to_string());
    }

    /// Writes to the host's log, with the fields of a JSON object. `println!` works too.
    pub fn log(&self, level: Level, message: &str, fields: Value) {
        report::log(level, message, &fields.to_string());
    }
}

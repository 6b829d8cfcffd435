use std::time::Duration;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{Context, Error, Kind, Outcome, Result};

/// The config of a module that takes none. It ignores whatever it is given.
#[derive(Clone, Copy, Debug, Deserialize)]
#[non_exhaustive]
pub struct NoConfig {}

/// Why an object is being finalized.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Cause {
    /// It is being deleted.
    Deleted,
    /// It lives on, but the Reconciler's selectors no longer match it.
    Deselected,
}

/// What a guest is made of.
#[must_use]
pub struct Module {
    name: &'static str,
    version: &'static str,
    crds: Vec<&'static str>,
    config_schema: Option<Value>,
    controllers: Vec<Controller>,
}

impl Module {
    /// `name` is what `trimtab install` calls the objects that it makes.
    pub fn new(name: &'static str, version: &'static str) -> Self {
        Self { name, version, crds: Vec::new(), config_schema: None, controllers: Vec::new() }
    }

    /// Ships CustomResourceDefinitions, as YAML or JSON.
    pub fn crd(mut self, text: &'static str) -> Self {
        self.crds.push(text);
        self
    }

    /// Documents the config with a JSON Schema.
    pub fn config_schema(mut self, schema: Value) -> Self {
        self.config_schema = Some(schema);
        self
    }

    /// Adds a controller. With several, a Reconciler picks one by `spec.controller`.
    pub fn controller(mut self, controller: Controller) -> Self {
        self.controllers.push(controller);
        self
    }

    pub(crate) fn describe(&self) -> Value {
        json!({
            "name": self.name,
            "version": self.version,
            "crds": self.crds,
            "configSchema": self.config_schema,
            "controllers": self.controllers.iter().map(Controller::describe).collect::<Vec<_>>(),
        })
    }

    pub(crate) fn run(self, name: &str, object: &str, cause: Option<Cause>) -> Result<Outcome> {
        let controller = self.controllers.into_iter().find(|controller| controller.name == name);
        let controller = controller.ok_or_else(|| Error::terminal("UnknownController", name))?;
        match (cause, controller.finalize) {
            (None, _) => (controller.reconcile)(object),
            (Some(cause), Some(finalize)) => finalize(object, cause),
            (Some(_), None) => Ok(Outcome::converged()),
        }
    }
}

type Reconcile = Box<dyn FnOnce(&str) -> Result<Outcome>>;
type Finalize = Box<dyn FnOnce(&str, Cause) -> Result<Outcome>>;

/// The logic for one kind, and the rights that it asks for.
///
/// It always asks to watch its kind and write its status. Asking grants nothing: `trimtab install`
/// shows the request to a person, and the host runs the module only once all of it is granted.
#[must_use]
pub struct Controller {
    name: &'static str,
    kind: Kind,
    reconcile: Reconcile,
    finalize: Option<Finalize>,
    rules: Vec<Value>,
    limits: Option<Value>,
}

impl Controller {
    /// Reconciles each object of `kind`, as a `T`.
    pub fn new<T: DeserializeOwned>(
        name: &'static str,
        kind: Kind,
        reconcile: impl FnOnce(&Context, T) -> Result<Outcome> + 'static,
    ) -> Self {
        let reconcile = Box::new(|object: &str| reconcile(&Context::new(), parse(object)?));
        let (group, plural) = (kind.group(), &kind.plural);
        Self { name, kind: kind.clone(), reconcile, finalize: None, rules: Vec::new(), limits: None }
            .reads(kind.clone())
            .rule(group, &format!("{plural}/status"), &["patch"])
            // Some clusters demand this of whoever sets `blockOwnerDeletion` on a child.
            .rule(group, &format!("{plural}/finalizers"), &["update"])
    }

    /// Cleans up before an object is deleted, or once it is deselected. The host keeps a finalizer
    /// on the object until `finalize` converges.
    pub fn finalize<T: DeserializeOwned>(
        mut self,
        finalize: impl FnOnce(&Context, T, Cause) -> Result<Outcome> + 'static,
    ) -> Self {
        self.finalize = Some(Box::new(|object, cause| finalize(&Context::new(), parse(object)?, cause)));
        let kind = self.kind.clone();
        self.may(kind, &["patch"])
    }

    /// Asks for what `ensure` and pruning need.
    pub fn owns(self, kind: Kind) -> Self {
        self.may(kind, &["get", "list", "watch", "create", "patch", "delete"])
    }

    /// Asks for what [`Job::sync`](crate::jobs::Job::sync) needs.
    pub fn runs_jobs(self) -> Self {
        let kind = self.kind.clone();
        self.watches_jobs().owns(Kind::JOB).may(kind, &["patch"])
    }

    /// Asks for what [`jobs::observe`](crate::jobs::observe) needs.
    pub fn watches_jobs(self) -> Self {
        self.reads(Kind::JOB).reads(Kind::POD).may(Kind::EVENT, &["list"])
    }

    /// Asks for other limits than the usual on one run, with `memory` such as `256Mi`. The
    /// Reconciler's `spec.limits` and the host's ceilings win.
    pub fn limits(self, memory: &str, cpu_time: Duration, timeout: Duration) -> Self {
        let [cpu_time, timeout] = [cpu_time, timeout].map(|time| format!("{}ms", time.as_millis()));
        Self { limits: Some(json!({"memory": memory, "cpuTime": cpu_time, "timeout": timeout})), ..self }
    }

    /// Asks for what tracked reads need.
    pub fn reads(self, kind: Kind) -> Self {
        self.may(kind, &["get", "list", "watch"])
    }

    /// Asks for `verbs` on `kind`.
    pub fn may(self, kind: Kind, verbs: &[&str]) -> Self {
        self.rule(kind.group(), &kind.plural, verbs)
    }

    /// Asks for `verbs` on any resource or subresource, such as `deployments/scale`.
    pub fn rule(mut self, group: &str, resource: &str, verbs: &[&str]) -> Self {
        self.rules.push(json!({"apiGroups": [group], "resources": [resource], "verbs": verbs}));
        self
    }

    fn describe(&self) -> Value {
        json!({
            "name": self.name,
            "for": {"apiVersion": self.kind.api_version, "kind": self.kind.kind},
            "finalizes": self.finalize.is_some(),
            "rules": self.rules,
            "limits": self.limits,
        })
    }
}

fn parse<T: DeserializeOwned>(object: &str) -> Result<T> {
    serde_json::from_str(object).map_err(|error| {
        Error::terminal("InvalidObject", format_args!("the module cannot read this object; correct it: {error}"))
    })
}

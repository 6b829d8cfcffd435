use std::time::Duration;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{Context, Error, Kind, Outcome, Result, webhooks::Webhooks};

/// The config of a module that takes none.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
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

    pub(crate) fn choose(self, name: &str, object: String) -> Result<(Controller, Context)> {
        let controller = self.controllers.into_iter().find(|controller| controller.name == name);
        let controller = controller.ok_or_else(|| Error::terminal("UnknownController", name))?;
        let cx = Context { kind: controller.kind.clone(), object };
        Ok((controller, cx))
    }
}

type Reconcile = Box<dyn FnOnce(&Context) -> Result<Outcome>>;
type Finalize = Box<dyn FnOnce(&Context, Cause) -> Result<Outcome>>;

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
    pub(crate) webhooks: Webhooks,
    rules: Vec<Value>,
    egress: Vec<String>,
    label_selector: String,
    limits: Value,
}

impl Controller {
    /// Reconciles each object of `kind`, as a `T`.
    pub fn new<T: DeserializeOwned>(
        name: &'static str,
        kind: Kind,
        reconcile: impl FnOnce(&Context, T) -> Result<Outcome> + 'static,
    ) -> Self {
        let reconcile = Box::new(|cx: &Context| reconcile(cx, cx.parse()?));
        let (group, plural) = (kind.group(), &kind.plural);
        Self {
            name,
            kind: kind.clone(),
            reconcile,
            finalize: None,
            webhooks: Webhooks::default(),
            rules: Vec::new(),
            egress: Vec::new(),
            label_selector: String::new(),
            limits: Value::Null,
        }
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
        self.finalize = Some(Box::new(|cx, cause| finalize(cx, cx.parse()?, cause)));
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
        self.watches_jobs().may(Kind::JOB, &["create", "patch", "delete"]).may(kind, &["patch"])
    }

    /// Asks for what [`jobs::observe`](crate::jobs::observe) needs.
    pub fn watches_jobs(self) -> Self {
        self.reads(Kind::JOB).reads(Kind::POD).may(Kind::EVENT, &["list"])
    }

    /// Asks for more memory than the usual for one run, such as `256Mi`. The Reconciler's `spec.limits`
    /// and the host's ceilings win.
    pub fn memory(self, quantity: &str) -> Self {
        self.limit("memory", quantity.to_owned())
    }

    /// The same, for time on a CPU.
    pub fn cpu_time(self, time: Duration) -> Self {
        self.limit("cpuTime", format!("{}ms", time.as_millis()))
    }

    /// The same, for time by the clock.
    pub fn timeout(self, time: Duration) -> Self {
        self.limit("timeout", format!("{}ms", time.as_millis()))
    }

    fn limit(mut self, name: &str, value: String) -> Self {
        self.limits[name] = value.into();
        self
    }

    /// Reconciles only the objects that match `selector`, such as `tier=web,!legacy`, whatever the Reconciler says.
    pub fn label_selector(self, selector: &str) -> Self {
        Self { label_selector: selector.to_owned(), ..self }
    }

    /// Asks to send HTTP requests to `destination`, such as `api.example.org:443` or `10.0.0.0/8`.
    pub fn egress(mut self, destination: &str) -> Self {
        self.egress.push(destination.to_owned());
        self
    }

    /// Asks for what tracked reads need.
    pub fn reads(self, kind: Kind) -> Self {
        self.may(kind, &["get", "list", "watch"])
    }

    /// Asks for `verbs` on `kind`.
    pub fn may(self, kind: Kind, verbs: &[&str]) -> Self {
        self.rule(kind.group(), &kind.plural, verbs)
    }

    /// Asks for `verbs` on only the objects of `kind` that have these names.
    pub fn may_named(mut self, kind: Kind, names: &[&str], verbs: &[&str]) -> Self {
        let rule = |name| json!({"apiGroups": [kind.group()], "resources": [kind.plural], "resourceNames": [name], "verbs": verbs});
        self.rules.extend(names.iter().map(rule));
        self
    }

    /// Asks for `verbs` on any resource or subresource, such as `deployments/scale`.
    pub fn rule(mut self, group: &str, resource: &str, verbs: &[&str]) -> Self {
        self.rules.push(json!({"apiGroups": [group], "resources": [resource], "verbs": verbs}));
        self
    }

    pub(crate) fn run(self, cx: &Context, cause: Option<Cause>) -> Result<Outcome> {
        match (cause, self.finalize) {
            (None, _) => (self.reconcile)(cx),
            (Some(cause), Some(finalize)) => finalize(cx, cause),
            (Some(_), None) => Ok(Outcome::converged()),
        }
    }

    fn describe(&self) -> Value {
        json!({
            "name": self.name,
            "for": {"apiVersion": self.kind.api_version, "kind": self.kind.kind},
            "finalizes": self.finalize.is_some(),
            "webhooks": self.webhooks.names(),
            "rules": self.rules,
            "egress": self.egress,
            "labelSelector": self.label_selector,
            "limits": self.limits,
        })
    }
}

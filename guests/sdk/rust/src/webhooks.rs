//! Admission and conversion. What changes an object takes it untyped, so that no field is lost that a type leaves out.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Context, Controller, Result};

type Admit<T> = Box<dyn FnOnce(&Context, Option<&str>) -> Result<T>>;
type Convert = Box<dyn Fn(Value, &str) -> Result<Value>>;

#[derive(Default)]
pub(crate) struct Webhooks {
    pub mutate: Option<Admit<Value>>,
    pub validate: Option<Admit<()>>,
    pub validate_delete: Option<Admit<()>>,
    pub convert: Option<Convert>,
}

impl Webhooks {
    pub fn names(&self) -> Vec<&'static str> {
        let all = [
            self.mutate.as_ref().map(|_| "mutate"),
            self.validate.as_ref().map(|_| "validate"),
            self.validate_delete.as_ref().map(|_| "validateDelete"),
            self.convert.as_ref().map(|_| "convert"),
        ];
        all.into_iter().flatten().collect()
    }
}

impl Controller {
    /// Changes an object before it is stored, as to give it defaults. The last argument is the object as it was, or
    /// `None` on creation. It can read, and cannot write.
    pub fn mutate(mut self, mutate: impl FnOnce(&Context, Value, Option<Value>) -> Result<Value> + 'static) -> Self {
        self.webhooks.mutate =
            Some(Box::new(|cx, old| mutate(cx, cx.parse()?, old.map(serde_json::from_str).transpose()?)));
        self
    }

    /// Refuses a creation or an update by returning an error, and warns with [`Context::warn`]. The last argument is
    /// the object as it was, or `None` on creation.
    pub fn validate<T: DeserializeOwned>(
        mut self,
        validate: impl FnOnce(&Context, T, Option<T>) -> Result<()> + 'static,
    ) -> Self {
        self.webhooks.validate =
            Some(Box::new(|cx, old| validate(cx, cx.parse()?, old.map(serde_json::from_str).transpose()?)));
        self
    }

    /// Refuses a deletion by returning an error.
    pub fn validate_delete<T: DeserializeOwned>(
        mut self,
        validate: impl FnOnce(&Context, T) -> Result<()> + 'static,
    ) -> Self {
        self.webhooks.validate_delete = Some(Box::new(|cx, _| validate(cx, cx.parse()?)));
        self
    }

    /// Returns an object at another `apiVersion` of its kind. It takes a ClusterReconciler.
    pub fn convert(mut self, convert: impl Fn(Value, &str) -> Result<Value> + 'static) -> Self {
        self.webhooks.convert = Some(Box::new(convert));
        self
    }
}

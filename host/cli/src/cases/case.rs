//! The YAML format of a test case, and how its results are compared with its expectation. Unknown fields are refused,
//! so that a misspelt expectation cannot pass unchecked.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use trimtab_core::{FinalizeCause, Webhook, options::EventType};

use crate::objects::text;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: Option<String>,
    pub controller: Option<String>,
    #[serde(default)]
    pub config: Map<String, Value>,
    /// The object to reconcile.
    pub object: Value,
    /// The children that the object has before the first run.
    #[serde(default)]
    pub children: Vec<Value>,
    /// Other objects in the cluster.
    #[serde(default)]
    pub given: Vec<Value>,
    #[serde(default)]
    pub http: Vec<HttpReply>,
    pub finalize: Option<FinalizeCause>,
    /// Calls this in place of `reconcile`.
    pub webhook: Option<Webhook>,
    /// For `mutate` and `validate`: the object before an update.
    pub old: Option<Value>,
    /// For `convert`: the `apiVersion` that is wanted.
    pub to: Option<String>,
    /// The time of the first run, in RFC 3339.
    pub now: Option<String>,
    pub expect: Option<Results>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpReply {
    pub method: Option<String>,
    pub url: String,
    pub status: Option<u16>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Anything but text is sent as JSON.
    #[serde(default)]
    pub body: Value,
}

/// The state after the last run. In an expectation, a field that is left out is not checked.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Results {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<CaseOutcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requeue_after: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Map<String, Value>>,
    /// What a webhook has made of the object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warnings: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub children: Option<Vec<Value>>,
    /// Other objects that the guest has created or changed, as they then are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written: Option<Vec<Value>>,
    /// As `Kind namespace/name`, whether pruned or deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events: Option<Vec<Event>>,
    /// As `METHOD URL`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CaseOutcome {
    Converged,
    Progressing,
    Failed,
    Terminal,
    Allowed,
    Refused,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Event {
    #[serde(default, rename = "type")]
    pub event_type: EventType,
    pub reason: String,
    pub message: String,
}

impl Results {
    /// Keeps the fields that `expected` sets, and those of an unexpected failure.
    pub fn as_asked_by(&self, expected: &Self) -> Self {
        let has_failed =
            matches!(self.outcome, Some(CaseOutcome::Failed | CaseOutcome::Terminal | CaseOutcome::Refused));
        let is_surprise = has_failed && self.outcome != expected.outcome;
        let asked = expected.to_json();
        self.with_only(|name, _| {
            asked.contains_key(name) || (is_surprise && ["outcome", "reason", "message"].contains(&name))
        })
    }

    /// Keeps the fields that `--update` writes: those that are not empty, and those that `expected` sets.
    pub fn to_expectation(&self, expected: &Self) -> Self {
        let asked = expected.to_json();
        let empty = [json!(""), json!([]), json!({})];
        self.with_only(|name, value| asked.contains_key(name) || !empty.contains(value))
    }

    fn with_only(&self, keep: impl Fn(&str, &Value) -> bool) -> Self {
        let kept = self.to_json().into_iter().filter(|(name, value)| keep(name, value));
        serde_json::from_value(kept.collect()).unwrap_or_default()
    }

    fn to_json(&self) -> Map<String, Value> {
        if let Ok(Value::Object(fields)) = serde_json::to_value(self) { fields } else { Map::new() }
    }

    /// Sorts the objects and reformats the duration, so that neither order nor spelling affects a comparison.
    pub fn normalized(mut self) -> Self {
        let place = |it: &Value| ["/kind", "/metadata/namespace", "/metadata/name"].map(|at| text(it, at).to_owned());
        self.children.iter_mut().chain(&mut self.written).for_each(|objects| objects.sort_by_key(place));
        self.deleted.iter_mut().for_each(|names| names.sort());
        let time = self.requeue_after.as_deref().and_then(|text| humantime::parse_duration(text).ok());
        self.requeue_after = time.map(|time| humantime::format_duration(time).to_string()).or(self.requeue_after);
        self
    }
}

//! What the config says to run, and for which kind.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Map;
use trimtab_sdk::prelude::*;

use crate::playbook;

/// A pod takes about this long, so a shorter period would keep one running all the time.
const SHORTEST_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Operator {
    #[serde(rename = "for")]
    pub target: Target,
    pub run: Play,
    pub on_delete: Option<Play>,
    #[serde(default)]
    pub period: Wait,
    pub status: Option<Detail>,
    pub snake_case: Option<bool>,
    /// What a Job's name has after its object's.
    pub job_suffix: Option<String>,
    /// Where all Jobs run, if not in their objects' namespaces.
    pub job_namespace: Option<String>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Target {
    pub api_version: String,
    pub kind: String,
    plural: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Play {
    pub playbook: String,
    playbook_contents: String,
    role: String,
    hosts: Option<String>,
    pub inventory: String,
    pub cmd_line: String,
    pub vars: Map<String, Value>,
    pub backoff_limit: Option<u16>,
    pub retry_after: Option<Wait>,
}

/// How much of a status the kind's schema has room for.
#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum Detail {
    Full,
    Conditions,
    None,
}

impl Operator {
    pub fn check(&self) -> Result<(), String> {
        if self.target.group().is_empty() && self.target.kind == "Secret" {
            return Err("operator.for cannot be Secret, whose data would show in the Job; mount it instead".into());
        }
        self.run.check().map_err(|why| format!("operator.run: {why}"))?;
        self.on_delete.iter().try_for_each(|play| play.check().map_err(|why| format!("operator.onDelete: {why}")))
    }
}

impl Target {
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn to_kind(&self) -> Kind {
        let singular = self.kind.to_lowercase();
        let plural = self.plural.clone().unwrap_or_else(|| match singular.strip_suffix('y') {
            Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
            _ if ["s", "x", "ch", "sh"].iter().any(|end| singular.ends_with(end)) => format!("{singular}es"),
            _ => format!("{singular}s"),
        });
        Kind::dynamic(&self.api_version, &self.kind).plural(plural)
    }
}

impl Play {
    fn check(&self) -> Result<(), String> {
        if [&self.playbook, &self.playbook_contents, &self.role].iter().filter(|it| !it.is_empty()).count() != 1 {
            return Err("give exactly one of playbook, playbookContents and role".into());
        }
        if self.hosts.is_some() && self.role.is_empty() {
            return Err("hosts goes with role; a playbook names its own".into());
        }
        playbook::check(&self.playbook, &self.playbook_contents).map_err(|error| error.to_string())
    }

    /// The inline playbook, if there is one. A role gets one, which works in any runner image.
    pub fn contents(&self) -> String {
        if self.role.is_empty() {
            return self.playbook_contents.clone();
        }
        let hosts = self.hosts.as_deref().unwrap_or("localhost");
        json!([{"hosts": hosts, "gather_facts": false, "roles": [self.role]}]).to_string()
    }
}

/// `None` is never, which is written `0s`.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Wait(pub Option<Duration>);

impl TryFrom<String> for Wait {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match humantime::parse_duration(&text) {
            Ok(Duration::ZERO) => Ok(Self(None)),
            Ok(wait) if wait >= SHORTEST_WAIT => Ok(Self(Some(wait))),
            _ => Err(format!("{text:?} is not a time of {SHORTEST_WAIT:?} or more, such as 1h30m, nor 0s for never")),
        }
    }
}

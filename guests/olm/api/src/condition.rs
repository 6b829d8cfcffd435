use serde::{Deserialize, Serialize};

use crate::now;

/// A status of many failing steps or lookups must still fit its object.
const MAX_MESSAGE: usize = 4096;

/// A condition of an InstallPlan or of one of its lookups.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    /// What it is about.
    #[serde(rename = "type")]
    pub name: String,
    /// True, False or Unknown.
    pub status: String,
    /// One CamelCase word.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// For people to read.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When any field last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    pub last_update_time: Option<String>,
    /// When the status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    pub last_transition_time: Option<String>,
}

/// At most one of each type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The one of this type.
    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.name == name)
    }

    /// The one of this type, if it is True.
    pub fn holding(&self, name: &str) -> Option<&Condition> {
        self.get(name).filter(|condition| condition.status == "True")
    }

    /// Its times move only if something else does.
    pub fn set(&mut self, name: &str, holds: bool, reason: &str, message: &str) {
        let at = self.0.iter().position(|condition| condition.name == name).unwrap_or_else(|| {
            self.0.push(Condition { name: name.into(), ..Condition::default() });
            self.0.len() - 1
        });
        let (condition, status) = (&mut self.0[at], if holds { "True" } else { "False" });
        let message = &message[..message.floor_char_boundary(MAX_MESSAGE)];
        if condition.status != status {
            condition.last_transition_time = Some(now());
        } else if condition.reason == reason && condition.message == message {
            return;
        }
        (condition.status, condition.reason, condition.message) = (status.into(), reason.into(), message.into());
        condition.last_update_time = Some(now());
    }

    /// Removes the one of this type, if it is there.
    pub fn remove(&mut self, name: &str) {
        self.0.retain(|condition| condition.name != name);
    }
}

use serde::{Deserialize, Serialize};

/// A standard Kubernetes condition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Condition {
    /// Such as `Ready`.
    #[serde(rename = "type")]
    pub name: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// One CamelCase word.
    pub reason: String,
    /// For people to read.
    pub message: String,
    /// The generation that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When `status` last changed. [`Conditions::set`] fills it in.
    pub last_transition_time: String,
}

impl Condition {
    /// A condition that holds, does not, or with `None` is unknown.
    pub fn new(name: &str, holds: impl Into<Option<bool>>, reason: &str) -> Self {
        let status = holds.into().map_or("Unknown", |holds| if holds { "True" } else { "False" });
        Self { name: name.into(), status: status.into(), reason: reason.into(), ..Self::default() }
    }

    /// Adds a message.
    #[must_use]
    pub fn message(self, message: impl Into<String>) -> Self {
        Self { message: message.into(), ..self }
    }

    /// Says which `metadata.generation` it is about.
    #[must_use]
    pub fn generation(self, generation: i64) -> Self {
        Self { observed_generation: Some(generation), ..self }
    }
}

/// The `conditions` of a status. Start from the object's current ones, so that a run that finds
/// nothing new writes nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    /// Adds or replaces a condition. Its transition time moves only if its status changes.
    pub fn set(&mut self, mut condition: Condition) {
        condition.last_transition_time = match self.get(&condition.name) {
            Some(old) if old.status == condition.status => old.last_transition_time.clone(),
            _ => crate::time::now(),
        };
        match self.0.iter_mut().find(|old| old.name == condition.name) {
            Some(old) => *old = condition,
            None => self.0.push(condition),
        }
    }

    /// Removes a condition, if it is there.
    pub fn remove(&mut self, name: &str) {
        self.0.retain(|condition| condition.name != name);
    }

    /// The condition of this type.
    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.name == name)
    }

    /// Whether the condition is there and `True`.
    pub fn holds(&self, name: &str) -> bool {
        self.get(name).is_some_and(|condition| condition.status == "True")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transition_time_moves_only_when_the_status_flips() {
        let long_ago = "2020-01-01T00:00:00Z";
        let old = Condition { last_transition_time: long_ago.into(), ..Condition::new("Ready", true, "Old") };
        let mut conditions = Conditions(vec![old]);

        conditions.set(Condition::new("Ready", true, "New"));
        let ready = conditions.get("Ready").unwrap();
        assert_eq!((&*ready.reason, &*ready.last_transition_time), ("New", long_ago));

        conditions.set(Condition::new("Ready", false, "Broken"));
        assert!(conditions.get("Ready").unwrap().last_transition_time.as_str() > long_ago);
        assert!(!conditions.holds("Ready"));
    }
}

use std::fmt;

use crate::bindings::trimtab::reconciler::types;

/// The result of a call or a run.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Returned from a run, it becomes a Warning Event on the object.
#[derive(Clone, Debug)]
pub struct Error {
    reason: String,
    message: String,
    terminal: bool,
    code: Option<u16>,
    details: Option<String>,
}

impl Error {
    /// A failure that is retried with backoff. `reason` is one CamelCase word.
    pub fn transient(reason: &str, message: impl fmt::Display) -> Self {
        Self { reason: reason.to_owned(), message: message.to_string(), terminal: false, code: None, details: None }
    }

    /// A failure that is not retried until the object, or something that the run read, changes.
    pub fn terminal(reason: &str, message: impl fmt::Display) -> Self {
        Self { terminal: true, ..Self::transient(reason, message) }
    }

    /// One CamelCase word, such as `Forbidden`.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// What went wrong.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Whether retrying is pointless.
    pub fn is_terminal(&self) -> bool {
        self.terminal
    }

    /// The HTTP status, if this came from the API server or the host; 0 if no answer came.
    pub fn code(&self) -> Option<u16> {
        self.code
    }

    /// Whether a write failed because its object has changed or gone. If the run read that object, it
    /// is run again anyway.
    pub fn is_outdated(&self) -> bool {
        ["Conflict", "NotFound"].contains(&self.reason())
    }

    /// Whether the same call may succeed with nobody's help, as after an outage.
    pub fn is_passing(&self) -> bool {
        // An apply that does not fit the schema comes back as an internal error.
        (matches!(self.code, Some(0 | 401 | 408 | 410 | 429 | 500..)) && !self.message.contains("typed patch"))
            || self.reason == "ChildTerminating"
    }

    /// The `details` of the API server's Status.
    pub fn details(&self) -> Option<serde_json::Value> {
        serde_json::from_str(self.details.as_deref()?).ok()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<types::Error> for Error {
    fn from(error: types::Error) -> Self {
        Self { code: Some(error.code), details: error.details, ..Self::transient(&error.reason, error.message) }
    }
}

/// The same input would not fit the same type next time, so this is terminal.
impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::terminal("InvalidData", error)
    }
}

use trimtab_sdk::Error;

/// Why there is no plan.
#[derive(Clone, Debug)]
pub enum Fault {
    /// What is asked for cannot be had, or cannot be told to be right.
    Impossible(String),
    /// A catalog that could change the answer gives none.
    Unanswered(String),
    /// The cluster has refused something.
    Api(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Api(error)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Impossible(why) => Self::terminal("ConstraintsNotSatisfiable", why),
            Fault::Unanswered(why) => Self::transient("ErrorPreventedResolution", why),
            Fault::Api(error) => error,
        }
    }
}

//! The [`Loader`] and [`Guest`] traits, through which the controller runs modules without depending on wasmtime.
//!
//! A guest keeps no state between calls. A run is determined by its [`Invocation`], its [`WasiInputs`] and the answers
//! of its [`Cluster`], which is what makes it replayable.
#![expect(missing_docs, reason = "the names and the messages say it")]

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{
    Cluster, Description, Digest, Failure, FinalizeCause, Json, Limits, Outcome, Reason, RunError, Webhook,
    limits::Bytes,
    memory::{Account, OverBudget},
};

/// The bytes of an uncompressed component, which may hold a [script](crate::script).
#[derive(Clone, Debug)]
pub struct Module {
    bytes: Arc<Vec<u8>>,
    digest: Digest,
}

impl Module {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { digest: Digest::of(&bytes), bytes: bytes.into() }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Identifies the module, whatever its source.
    pub fn digest(&self) -> Digest {
        self.digest
    }
}

/// Turns modules into guests.
#[async_trait]
pub trait Loader: Send + Sync {
    /// Compiles and links `module`. Callers wait in order of arrival, so it is fair if each tenant
    /// loads one at a time. The guests of one `tenant` share its threads and its memory.
    async fn load(&self, module: &Module, tenant: &Account) -> Result<Arc<dyn Guest>, LoadError>;
}

/// A loaded module. Every call gets a fresh instance.
#[async_trait]
pub trait Guest: Send + Sync {
    /// Asks the module what it is, given `config` as JSON.
    async fn describe(&self, config: &str, limits: &Limits) -> Result<Description, RunError>;

    /// Runs one hook for one object, serving its imports from `cluster`. With `replaying`, the guest gets
    /// the clock readings and the randomness of that earlier run.
    async fn run(
        &self,
        invocation: Invocation,
        replaying: Option<WasiInputs>,
        cluster: &mut dyn Cluster,
    ) -> Ran<Outcome>;
}

/// The result of one call to a guest, with what it used.
#[derive(Debug)]
pub struct Ran<T> {
    pub result: Result<T, RunError>,
    pub spent: Spent,
    pub wasi_inputs: WasiInputs,
    /// The stack of a crash, innermost frame first.
    pub backtrace: Vec<String>,
}

/// All that a guest can learn other than through its [`Cluster`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WasiInputs {
    /// Determines all the guest's random numbers, so it is as secret as any key made from them.
    #[serde(with = "crate::forms::encoded")]
    pub seed: [u8; 32],
    /// The seed of the guest's hash tables.
    #[serde(with = "crate::forms::encoded")]
    pub hash_seed: [u8; 16],
    /// Each reading of the time, in nanoseconds since 1970, up to [`Self::MAX_READINGS`].
    pub wall_clock: Vec<u64>,
    /// Each reading of the monotonic clock, in nanoseconds since the run began, up to the same limit.
    pub monotonic_clock: Vec<u64>,
}

impl WasiInputs {
    /// How many readings of each clock are kept. A run that takes more cannot be replayed exactly.
    pub const MAX_READINGS: usize = 10_000;
}

/// The resources that one run used, however it ended.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spent {
    /// Includes what the host spent serving the guest's calls.
    pub cpu_time: Duration,
    /// The peak.
    pub memory: Bytes,
}

/// Which export to call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Hook {
    Reconcile,
    Finalize(FinalizeCause),
    Webhook(Webhook),
}

/// The inputs of one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invocation {
    pub hook: Hook,
    /// Which of the module's controllers is meant.
    pub controller: String,
    /// The Reconciler's config.
    pub config: Json,
    /// For [`Webhook::Convert`], an array of objects.
    pub object: Json,
    /// For admission: the object as it was, unless it is new.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old: Option<Json>,
    /// For conversion: the version that is wanted.
    #[serde(skip)]
    pub api_version: String,
    pub limits: Limits,
}

impl Invocation {
    pub fn new(hook: Hook, controller: &str, config: &Json, object: Json, limits: Limits) -> Self {
        let (controller, config) = (controller.to_owned(), config.clone());
        Self { hook, controller, config, object, old: None, api_version: String::new(), limits }
    }
}

/// Why a module cannot become a guest.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LoadError {
    #[error("the module is not a valid component ({0}); it may be truncated, so build and upload it again")]
    Invalid(String),
    #[error("the component does not fit trimtab:reconciler@0.1 ({0}); rebuild it against this host's WIT or SDK")]
    Incompatible(String),
    #[error("{0}")]
    Script(String),
    #[error("the top level of {0} did not end within {1:?}; it is tried again, in case the host was busy")]
    SlowScript(String, Duration),
    #[error(
        "this trimtab has no interpreter for that language; put {file} from the archive's interpreters/ in {folder}, \
         or run `make interpreters` in a checkout and set TRIMTAB_INTERPRETERS as it says"
    )]
    NoInterpreter { file: &'static str, folder: String },
    #[error("compiling the module went over {0}; make the module smaller, or ask an administrator to raise that")]
    TooCostly(String),
    #[error(
        "the namespace's compiled modules would go over the budget of {0}; remove a Reconciler, or use smaller ones"
    )]
    Crowded(String),
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
    #[error("the host could not load the module ({0}); it will try again")]
    Host(String),
}

impl From<LoadError> for Failure {
    fn from(error: LoadError) -> Self {
        let message = error.to_string();
        match error {
            LoadError::Invalid(_) | LoadError::Script(_) => Self::terminal(Reason::InvalidModule, message),
            LoadError::Incompatible(_) => Self::terminal(Reason::IncompatibleModule, message),
            LoadError::SlowScript(..) => Self::transient(Reason::InvalidModule, message),
            LoadError::TooCostly(_) => Self::terminal(Reason::CompileLimitExceeded, message),
            LoadError::Crowded(_) | LoadError::OverBudget(_) => Self::transient(Reason::BudgetExceeded, message),
            LoadError::Host(_) | LoadError::NoInterpreter { .. } => Self::transient(Reason::HostFault, message),
        }
    }
}

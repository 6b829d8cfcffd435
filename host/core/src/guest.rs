use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{
    Cluster, Description, Digest, Failure, FinalizeCause, Json, Limits, Outcome, Reason, RunError, limits::Bytes,
};

/// The bytes of an uncompressed component.
#[derive(Clone, Debug)]
pub struct Module {
    bytes: Arc<Vec<u8>>,
    digest: Digest,
}

impl Module {
    /// Takes the digest of `bytes`.
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { digest: Digest::of(&bytes), bytes: bytes.into() }
    }

    /// The component.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// What identifies it, whatever its source.
    pub fn digest(&self) -> Digest {
        self.digest
    }
}

/// Turns modules into guests.
#[async_trait]
pub trait Loader: Send + Sync {
    /// Compiles and links `module`. Callers wait in order of arrival, so it is fair if each tenant
    /// loads one at a time. The guests of one `tenant` share its threads and its memory.
    async fn load(&self, module: &Module, tenant: &str) -> Result<Arc<dyn Guest>, LoadError>;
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

/// What came of one call to a guest.
#[derive(Debug)]
pub struct Ran<T> {
    /// What it returned.
    pub result: Result<T, RunError>,
    /// What it took.
    pub spent: Spent,
    /// What it got through WASI.
    pub wasi_inputs: WasiInputs,
    /// Where it crashed, innermost first.
    pub backtrace: Vec<String>,
}

/// All that a guest can learn other than through its [`Cluster`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WasiInputs {
    /// Whatever the guest draws at random follows from this, so it is as secret as that.
    #[serde(with = "crate::forms::encoded")]
    pub seed: [u8; 32],
    /// What its hash tables are seeded with.
    #[serde(with = "crate::forms::encoded")]
    pub hash_seed: [u8; 16],
    /// Each reading of the time, in nanoseconds since 1970, up to [`Self::MAX_READINGS`].
    pub wall_clock: Vec<u64>,
    /// The same of the monotonic clock, since the run began.
    pub monotonic_clock: Vec<u64>,
}

impl WasiInputs {
    /// Of each clock. A run that takes more cannot be replayed exactly.
    pub const MAX_READINGS: usize = 10_000;
}

/// What one run took, however it ended.
#[derive(Clone, Copy, Debug)]
pub struct Spent {
    /// With what the host spent on the guest's calls.
    pub cpu_time: Duration,
    /// At its largest.
    pub memory: Bytes,
}

/// Which export to call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Hook {
    /// `reconcile`.
    Reconcile,
    /// `finalize`.
    Finalize(FinalizeCause),
}

/// The inputs of one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invocation {
    /// The export.
    pub hook: Hook,
    /// Which of the module's controllers is meant.
    pub controller: String,
    /// The Reconciler's config.
    pub config: Json,
    /// The object.
    pub object: Json,
    /// What the run may use.
    pub limits: Limits,
}

/// Why a module cannot become a guest.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LoadError {
    /// It is not valid WebAssembly.
    #[error("the module is not a valid component ({0}); it may be truncated, so build and upload it again")]
    Invalid(String),
    /// It is a component of some other world or version.
    #[error("the component does not fit trimtab:reconciler@0.1 ({0}); rebuild it against this host's WIT or SDK")]
    Incompatible(String),
    /// Compiling it took too much.
    #[error("compiling the module went over {0}; make the module smaller, or ask an administrator to raise that")]
    TooCostly(String),
    /// The tenant's other modules have the room that it needs.
    #[error(
        "the namespace's compiled modules would go over the budget of {0}; remove a Reconciler, or use smaller ones"
    )]
    Crowded(String),
    /// The module is not to blame.
    #[error("the host could not load the module ({0}); it will try again")]
    Host(String),
}

impl From<LoadError> for Failure {
    fn from(error: LoadError) -> Self {
        let message = error.to_string();
        match error {
            LoadError::Invalid(_) => Self::terminal(Reason::InvalidModule, message),
            LoadError::Incompatible(_) => Self::terminal(Reason::IncompatibleModule, message),
            LoadError::TooCostly(_) => Self::terminal(Reason::CompileLimitExceeded, message),
            LoadError::Crowded(_) => Self::transient(Reason::BudgetExceeded, message),
            LoadError::Host(_) => Self::transient(Reason::HostFault, message),
        }
    }
}

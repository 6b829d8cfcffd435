//! The reasons that the host gives in conditions, Events, findings and refusals.
//!
//! Programs match on them, so none is ever renamed or removed, and each is explained in the docs. Tests check both. A
//! guest or the API server may give any text as a reason, which is why errors hold a string.

macro_rules! reasons {
    ($($name:ident)*) => {
        /// A CamelCase word for what has happened.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[expect(missing_docs, reason = "docs/reconciler.md explains each")]
        pub enum Reason { $($name),* }

        impl Reason {
            /// Every reason.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The name that users see.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$name => stringify!($name)),* }
            }
        }
    };
}

reasons! {
    // On a Reconciler.
    Running Suspended Loading Activated RolloutHeld AwaitingApproval Canary RolledBack ServiceAccountNotFound
    ModuleNotFound MissingRights ImpersonationIgnored RegistryNotAllowed RegistryDenied InvalidPullSecret
    RegistryUnavailable RegistryCorrupt SignatureNotVerified InvalidModule IncompatibleModule ModuleTooLarge
    CompileLimitExceeded LimitAboveCeiling DigestMismatch KindMismatch ControllerNotFound InvalidConfig InvalidSpec
    KindNotNamespaced RevisionNotStored HostFault ReleaseBlocked FinalizeSkipped WouldDelete Undecided CrdNotSatisfied
    Finalizing RightsTerminating RetainUnprotected ChildrenLeft DeletionPending FinalizeDropped ProgressDeadlineExceeded
    WebhooksUnavailable WebhookNotAllowed ConversionNeeded ConversionTaken WouldRefuse LossyConversion
    // On an object.
    GuestPanicked GuestTrapped InvalidOutput MemoryLimitExceeded CpuLimitExceeded TimeoutExceeded BudgetExceeded
    NotOwned ChildTerminating ParentDeleted EgressDenied Unreachable Timeout ResponseTooLarge HotLoop
    Outdated NamespaceTerminating ReadNotTracked PruneSkipped OutputDropped ChildDeleted ChildReleased
    // On a request. The API server also uses the reasons on the second line.
    KindNotServed NotWatchable InvalidName CacheNotSynced NoAnswer Unreadable Rejected
    AlreadyExists BadRequest Conflict Expired Forbidden Invalid NotFound ServiceUnavailable
}

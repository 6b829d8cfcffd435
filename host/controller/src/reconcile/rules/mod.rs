//! What the host decides in a run, as functions from facts to a decision.
//!
//! Nothing here reads or writes. The host finds the facts in a cluster and `trimtab test` finds them in a case, so
//! the two cannot come to different answers.
#![expect(missing_docs, reason = "only what a name does not say is documented")]

mod child;
mod consent;
mod failures;
mod hook;
mod prune;
mod rights;

pub(crate) use self::consent::{Allowed, Approvals, Consent, Deletions, is_stuck_job};
pub(crate) use self::hook::{Parent, due_hook};
pub use self::{
    child::{ChildAction, Content, ExistingChild, Relation, child_action, has_room},
    failures::ChildFailures,
    hook::{AfterHook, after_hook},
    prune::{MarkedChild, Protection, PruneAction, PruneScope, claim_owners, protection, prune_action},
    rights::{Access, access_of},
};

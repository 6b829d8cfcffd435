//! Tries a new revision on a few real objects before it is let near any.
//!
//! A rehearsal reads as a run does, and ends at the first call that would write. So it cannot show
//! that a revision is right, only that it crashes where the active one does not.

use async_trait::async_trait;
use trimtab_api::Adopt;
use trimtab_core::{Call, CallError, Cluster, Failure, Hook, Limits, Reply, RunError, budget::Budgeted};

use super::Stage;
use crate::{object::Object, run::Run, supervisor::Revision};

const SAMPLE: usize = 3;

impl Stage {
    /// Fails if `candidate` crashes on every object tried, and `active` gets through one of them.
    pub async fn rehearse(
        &self,
        candidate: &Revision,
        active: &Revision,
        limits: Limits,
        adopt: &Adopt,
    ) -> Result<(), Failure> {
        let (mut tried, mut regression) = (0, None);
        for object in self.parents.all().await? {
            if object.deleting || !self.selects(&object).await? {
                continue;
            }
            let Some(error) = self.crash(candidate, limits, adopt, &object).await else { return Ok(()) };
            if regression.is_none()
                && self.crash(active, self.tenant.host.settings.ceilings, adopt, &object).await.is_none()
            {
                regression = Some(format!("the new revision was tried on {} and not activated: {error}", object.key))
                    .map(|message| Failure::terminal(error.reason(), message));
            }
            tried += 1;
            if tried == SAMPLE {
                break;
            }
        }
        regression.map_or(Ok(()), Err)
    }

    async fn crash(
        &self,
        revision: &Revision,
        limits: Limits,
        adopt: &Adopt,
        object: &std::sync::Arc<Object>,
    ) -> Option<RunError> {
        let mut rehearsal = Rehearsal(Run::new(self, revision, limits, adopt, object.clone()));
        let invocation = rehearsal.0.invocation(Hook::Reconcile);
        let mut seam = Budgeted::new(&mut rehearsal, self.tenant.host.settings.budgets);
        revision.guest.run(invocation, &mut seam).await.0.err().filter(RunError::blames_guest)
    }
}

struct Rehearsal<'a>(Run<'a>);

#[async_trait]
impl Cluster for Rehearsal<'_> {
    async fn call(&mut self, call: Call) -> Result<Reply, CallError> {
        let curtain = || RunError::Host("a rehearsal writes nothing".into()).into();
        match call {
            Call::Get { .. }
            | Call::List { .. }
            | Call::Children { .. }
            | Call::Discover { .. }
            | Call::ServerVersion
            | Call::TakeWarnings => self.0.call(call).await,
            Call::Ensure { child, options } => {
                self.0.already_ensured(&child, &options).await?.map(Reply::One).ok_or_else(curtain)
            }
            Call::Keep { .. } | Call::Log { .. } | Call::Event { .. } => Ok(Reply::Nothing),
            Call::Write { .. } | Call::Patch { .. } | Call::Delete { .. } => Err(curtain()),
        }
    }
}

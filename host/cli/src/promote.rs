//! `trimtab promote`: approves the candidate by writing its ID to `spec.rollout.approvedRevision`. The approval names
//! one revision, so it cannot pass to a later candidate. With no candidate, it approves the pending deletions in the
//! same way. The command does not wait for either.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use trimtab_api::{PendingDeletions, Phase};

use crate::{reconciler::ReconcilerRef, show};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    reconciler: ReconcilerRef,

    /// The revision that you have reviewed. If the candidate is another by now, nothing is approved
    #[arg(long, value_name = "ID")]
    revision: Option<String>,

    /// Approve it even if its shadow run has found a fault, or its canary was rolled back
    #[arg(long)]
    force: bool,

    /// Approve the deletions that are waiting, and not the candidate [default: if there is no candidate]
    #[arg(long, conflicts_with = "force")]
    deletions: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let handle = args.reconciler.find().await?;
    let reconciler = handle.get().await?;
    let Some(candidate) = reconciler.status.candidate.filter(|_| !args.deletions) else {
        let PendingDeletions { id, count, .. } = reconciler
            .status
            .pending_deletions
            .context("there is no candidate or deletion to approve; see `trimtab status`")?;
        let active = reconciler.status.active.map(|it| it.revision).unwrap_or_default();
        ensure!(
            args.revision.is_none_or(|named| named == active),
            "the deletions are those of revision {active}, so nothing was approved"
        );
        handle.patch(&json!({"spec": {"rollout": {"approvedDeletions": id}}})).await?;
        return crate::print(&show::line(
            &format!("The {count} pending deletions of {} are approved.", handle.name),
            1024,
        ));
    };
    let (id, module) = (&candidate.revision.revision, &candidate.revision.module);
    let is_reviewed = args.revision.as_ref().is_none_or(|named| named == id);
    ensure!(is_reviewed, "the candidate is revision {id}, so nothing was approved");
    let phase = candidate.phase;
    let needs_force = matches!(phase, Phase::Held | Phase::Rejected) && !candidate.is_held_for_deletions();
    ensure!(args.force || !needs_force, "revision {id} is {phase:?}; see why with `trimtab status`, or pass --force");
    ensure!(
        phase != Phase::Rejected || !reconciler.spec.rollout.approves(id),
        "revision {id} was rolled back though it is approved; to skip its canary, set spec.rollout.strategy to Shadow"
    );
    handle.patch(&json!({"spec": {"rollout": {"approvedRevision": id}}})).await?;
    crate::print(&show::line(&format!("Revision {id} ({module}) of {} is approved.", handle.name), 1024))
}

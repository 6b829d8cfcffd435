//! `trimtab history`: lists the candidate and the past revisions from a Reconciler's status. It needs no running host.

use anyhow::Result;
use serde_json::json;
use trimtab_api::RevisionStatus;

use crate::{Format, reconciler::ReconcilerRef, show};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    reconciler: ReconcilerRef,

    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(args: Args) -> Result<()> {
    let status = args.reconciler.find().await?.get().await?.status;
    let all = json!({"active": status.active, "candidate": status.candidate, "history": status.history});
    let row = |it: &RevisionStatus, state: &str, since: &str| {
        [&it.revision, state, since, &it.module, it.image.as_ref().unwrap_or(&it.digest)].map(String::from)
    };
    let candidate = status.candidate.iter().map(|it| row(&it.revision, &format!("{:?}", it.phase), "-"));
    let past = status.history.iter().map(|it| {
        let is_active = status.active.as_ref().is_some_and(|active| active.revision == it.revision.revision);
        row(&it.revision, if is_active { "Active" } else { "Replaced" }, &it.activated_at)
    });
    let heading = ["REVISION", "STATE", "ACTIVATED", "MODULE", "CONTENT"];
    crate::print(&args.output.render(&all, || Ok(show::table(heading, candidate.chain(past))))?)
}

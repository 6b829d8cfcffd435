//! `trimtab logs`: shows the recent log of a Reconciler's guest. The lines come from a running host through the
//! Reconciler's status, and `--follow` polls for newer ones. The request is withdrawn at the end, which takes the lines
//! out of the status again.

use std::time::Duration;

use anyhow::Result;
use trimtab_api::{LogLine, LogRequest, ReconcilerStatus};
use trimtab_core::text::printable;

use crate::{
    Format,
    reconciler::{Handle, ReconcilerRef},
};

const POLL_INTERVAL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    reconciler: ReconcilerRef,

    #[command(flatten)]
    options: LogOptions,
}

#[derive(clap::Args)]
struct LogOptions {
    /// Go on showing new lines
    #[arg(short, long)]
    follow: bool,

    /// Start with only the last so many lines
    #[arg(long, value_name = "N")]
    tail: Option<usize>,

    /// The form of each line
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    /// How long to wait for the host's answer
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = crate::run::duration)]
    timeout: Duration,
}

pub async fn run(args: Args) -> Result<()> {
    let handle = args.reconciler.find().await?;
    handle.asking(LogRequest::ANNOTATION, show(&handle, &args.options)).await.map(drop)
}

/// Follows the log until an error, or until the future is dropped. The caller withdraws the request.
pub async fn follow(handle: &Handle) -> Result<()> {
    let options = LogOptions { follow: true, tail: None, output: Format::Text, timeout: Duration::from_secs(300) };
    show(handle, &options).await
}

async fn show(handle: &Handle, args: &LogOptions) -> Result<()> {
    let mut after = None;
    loop {
        let request = LogRequest { id: format!("{:016x}", fastrand::u64(..)), after };
        let answer = |status: ReconcilerStatus| status.logs.filter(|logs| logs.request == request.id);
        let lines = handle.ask((LogRequest::ANNOTATION, &request.to_string()), args.timeout, answer).await?.lines;
        let skipped = args.tail.filter(|_| after.is_none()).map_or(0, |tail| lines.len().saturating_sub(tail));
        let text: String = lines[skipped..].iter().map(|line| format(line, args.output)).collect::<Result<_>>()?;
        if !crate::print_while_read(&text)? || !args.follow {
            return Ok(());
        }
        after = lines.last().and_then(|line| line.time.parse().ok()).or(after).or(Some(Default::default()));
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

fn format(line: &LogLine, output: Format) -> Result<String> {
    let LogLine { time, level, object, message, fields } = line;
    let text = format!("{time} {:5} {object}: {message} {fields}", level.to_uppercase());
    // Escaped, since anyone who may write the status controls this text.
    output.render(line, || Ok(printable(text.trim_end(), 16 << 10) + "\n"))
}

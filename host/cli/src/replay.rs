//! `trimtab replay`: runs a guest against the calls in a recording, with no cluster, and shows where it diverges. A
//! recording may come from anyone, so its limits are capped at a default host's ceilings, and its module must have the
//! recorded digest unless `--module` names another.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use trimtab_core::{
    Call, Hook, Invocation,
    limits::Bytes,
    recording::{Divergence, Ending, Playback, RecordedRevision, Recording},
};

use crate::{Comparison, files, module::Loaded, registry, show};

/// Escaping and a module make a file several times the size of its calls.
pub const MAX_FILE: Bytes = Bytes::mib(512);

#[derive(clap::Args)]
pub struct Args {
    /// Recordings, or folders whose .json files are recordings
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Run this module in place of the recorded one: a script, a .wasm component, or oci://REFERENCE
    #[arg(long, value_name = "MODULE")]
    module: Option<PathBuf>,

    /// Rewrite each file with what that module does, and without a module of its own
    #[arg(long, requires = "module")]
    update: bool,

    #[command(flatten)]
    access: registry::Flags,
}

pub async fn run(args: Args) -> Result<Comparison> {
    let paths = files::expand(&args.files, &["json"])?;
    let given = match &args.module {
        Some(place) => Some(crate::project::load(place, &args.access, &[]).await?),
        None => None,
    };
    let mut comparison = Comparison::Same;
    for path in paths {
        let replayed = replay(&path, given.as_ref(), &args).await;
        comparison = comparison.max(replayed.with_context(|| format!("cannot replay {}", path.display()))?);
    }
    Ok(comparison)
}

async fn recorded_module(recording: &Recording, access: &registry::Flags) -> Result<Loaded> {
    let loaded = match (&recording.module, &recording.revision.image) {
        (Some(encoded), _) => {
            let damaged = "its module is damaged; record the run again, or pass --module";
            Loaded::of_bytes(&BASE64_STANDARD.decode(encoded).context(damaged)?).await.context(damaged)?
        }
        (None, Some(image)) => Loaded::fetch(Path::new(&format!("oci://{image}")), access, &[]).await?,
        (None, None) => anyhow::bail!("it holds no module; pass --module"),
    };
    let is_recorded = loaded.module.digest().to_string() == recording.revision.digest;
    ensure!(is_recorded, "its module is not the one that ran; pass --module");
    Ok(loaded)
}

async fn replay(path: &Path, given: Option<&Loaded>, args: &Args) -> Result<Comparison> {
    let recording = Recording::parse(files::read_text(path, MAX_FILE)?.as_bytes()).map_err(anyhow::Error::msg)?;
    match given {
        Some(loaded) => repeat(path, &recording, loaded, args.update).await,
        None => repeat(path, &recording, &recorded_module(&recording, &args.access).await?, false).await,
    }
}

/// Replays one recording and prints the result. With `updates`, the file is rewritten with this run.
pub async fn repeat(path: &Path, recording: &Recording, loaded: &Loaded, updates: bool) -> Result<Comparison> {
    // The file is not trusted to set its own limits.
    let settings = crate::run::default_settings()?;
    let limits = recording.invocation.limits.within(&settings.ceilings);
    let invocation = Invocation { limits, ..recording.invocation.clone() };
    let mut playback = Playback::new(recording, settings.budgets);
    let ran = loaded.guest.run(invocation, Some(recording.wasi_inputs.clone()), &mut playback).await;
    let ending = Ending::of(recording.invocation.hook, &ran.result);

    let mut lines = vec![format!("{}: {}", path.display(), recording.title)];
    lines.extend(playback.calls.iter().filter_map(|exchange| log_line(&exchange.call)));
    let verdict = ending.verdict.replace("progressing", "is progressing");
    let what = if let Hook::Webhook(webhook) = recording.invocation.hook {
        format!("call of {webhook}")
    } else {
        "run".into()
    };
    lines.extend(ending.warnings.iter().map(|warning| format!("  Warning: {warning}")));
    lines.push(format!("The {what} {verdict}. {} {}", ending.reason, ending.message));
    lines.extend(ending.object.iter().map(|object| format!("It returned: {object}")));
    lines.extend(ran.backtrace.iter().map(|frame| format!("    at {frame}")));
    lines.extend(ending.status.iter().map(|status| format!("Its status: {status}")));
    crate::print(&lines.iter().map(|line| show::line(line.trim_end(), 16 << 10)).collect::<String>())?;

    let divergence = playback.divergence(&ending);
    crate::print(&match &divergence {
        Some(divergence) => explain(divergence, recording)?,
        None => format!("It is as recorded, in all {} calls and its ending.\n", playback.calls.len()),
    })?;
    if !updates {
        return Ok(Comparison::of(divergence.is_some()));
    }
    ensure!(!ending.is_circumstantial(), "the run was cut short, so the file stays as it is; record it anew");
    let revision = RecordedRevision { id: String::new(), digest: loaded.module.digest().to_string(), image: None };
    let updated = Recording { calls: playback.calls, ending, revision, module: None, ..recording.clone() };
    files::replace(path, (serde_json::to_string_pretty(&updated)? + "\n").as_bytes(), true)?;
    crate::print("The file now holds this run.\n").map(|()| Comparison::Same)
}

fn log_line(call: &Call) -> Option<String> {
    match call {
        Call::Log { level, message, fields } => {
            Some(format!("  {:5} {message} {fields}", format!("{level:?}").to_uppercase()))
        }
        Call::Event { reason, message, .. } => Some(format!("  EVENT {reason}: {message}")),
        _ => None,
    }
}

fn explain(divergence: &Divergence, recording: &Recording) -> Result<String> {
    let mut text = format!("The runs part after {} calls:\n", divergence.after);
    text += &show::difference(["recorded", "replayed"], [Some(&divergence.recorded), Some(&divergence.replayed)])?;
    if recording.masked {
        text += "The recording is masked, so this replay is inexact if the guest draws at random or computes with a secret. \
            For an exact one, record with --show-secrets.\n";
    }
    if recording.ending.is_circumstantial() {
        text += "The recorded run was cut short by the host, at a point that no replay can repeat.\n";
    }
    Ok(text)
}

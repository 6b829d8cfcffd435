//! `trimtab test`: runs cases written in YAML, and recordings, through the real sandbox and with no cluster. The limits
//! are those of a host without flags. A failing case is reported and the rest still run; a file that cannot be used
//! ends the command with an error.

mod case;
mod children;
mod cluster;
mod http;
mod kinds;
mod play;
mod store;
mod update;
mod validation;
mod webhooks;

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use trimtab_controller::Settings;
use trimtab_core::{limits::Bytes, recording::Recording, yaml};

use self::{
    case::{Case, Results},
    play::Played,
};
use crate::{Comparison, files, module::Loaded, project::Project, registry, replay, show};

const MAX_FILE: Bytes = Bytes::mib(16);

#[derive(clap::Args)]
pub struct Args {
    /// Files of cases or recordings, or folders of those [default: the project's tests/]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// A script, a .wasm component, oci://REFERENCE or a project's folder [default: this project, built if need be]
    #[arg(long, value_name = "MODULE", default_value = ".", hide_default_value = true)]
    module: PathBuf,

    /// Rewrite what each case expects with what the guest does
    #[arg(long)]
    update: bool,

    #[command(flatten)]
    access: registry::Flags,
}

struct Suite {
    loaded: Loaded,
    settings: Settings,
    updates: bool,
    passed: usize,
    failed: usize,
}

pub async fn run(args: Args) -> Result<Comparison> {
    let places =
        if args.paths.is_empty() { vec![Project::find(Path::new("."))?.root.join("tests")] } else { args.paths };
    let paths = files::expand(&places, &["json", "yaml", "yml"])?;
    let loaded = crate::project::load(&args.module, &args.access, &[]).await?;
    let settings = crate::run::default_settings()?;
    let mut suite = Suite { loaded, settings, updates: args.update, passed: 0, failed: 0 };
    let here = std::env::current_dir().unwrap_or_default();
    for path in paths.iter().map(|path| path.strip_prefix(&here).unwrap_or(path)) {
        suite.run_file(path).await.with_context(|| format!("cannot use {}", path.display()))?;
    }
    ensure!(suite.passed + suite.failed > 0, "there are no cases; `trimtab new` writes an example");
    crate::print(&format!("\n{} passed, {} failed.\n", suite.passed, suite.failed))?;
    Ok(Comparison::of(suite.failed > 0))
}

impl Suite {
    async fn run_file(&mut self, path: &Path) -> Result<()> {
        let text = files::read_text(path, replay::MAX_FILE)?;
        if Recording::is_one(text.as_bytes()) {
            let recording = Recording::parse(text.as_bytes()).map_err(anyhow::Error::msg)?;
            let comparison = replay::repeat(path, &recording, &self.loaded, self.updates).await?;
            *if comparison == Comparison::Same { &mut self.passed } else { &mut self.failed } += 1;
            return Ok(());
        }
        ensure!(text.len() <= MAX_FILE.0, "it is over the limit of {MAX_FILE}; split it");
        let cases = yaml::parse::<Case>(&text)?;
        for case in yaml::parse::<Value>(&text)? {
            if let Some((key, _)) = case["expect"].as_object().into_iter().flatten().find(|(_, it)| it.is_null()) {
                bail!("expect.{key} is empty; write [] or {{}} for none, or leave it out");
            }
        }
        let mut updates = Vec::new();
        for (case, number) in cases.iter().zip(1..) {
            let (name, began) = (case.name.clone().unwrap_or(format!("case {number}")), Instant::now());
            let played = play::play(case, &self.loaded, &self.settings).await.with_context(|| name.clone())?;
            let title = format!("{}: {name} ({:.1?})", path.display(), began.elapsed());
            updates.push(self.judge(&title, case, played)?);
        }
        if updates.iter().any(Option::is_some) {
            files::replace(path, update::rewritten(&text, &updates)?.as_bytes(), true)?;
        }
        Ok(())
    }

    /// Prints and counts the verdict. Returns the case's new expectation, if `--update` changes it.
    fn judge(&mut self, title: &str, case: &Case, played: Played) -> Result<Option<Results>> {
        let Played { results, mut faults, log } = played;
        let expected = case.expect.clone().unwrap_or_default().normalized();
        let (actual, noted) = (results.as_asked_by(&expected), results.to_expectation(&expected));
        let update = (self.updates && faults.is_empty() && noted != expected).then_some(noted);
        let is_wrong = actual != expected && faults.is_empty() && update.is_none();
        if expected == Results::default() && update.is_none() && faults.is_empty() {
            faults.push("the case expects nothing; write its `expect`, or pass --update".into());
        }
        let has_failed = is_wrong || !faults.is_empty();
        *if has_failed { &mut self.failed } else { &mut self.passed } += 1;
        let success = if update.is_some() { "updated" } else { "ok" };
        let mut text = show::line(&format!("{:7} {title}", if has_failed { "FAIL" } else { success }), 4096);
        let log = log.iter().map(|line| line.trim_end()).filter(|_| has_failed);
        for line in faults.iter().flat_map(|fault| fault.lines()).chain(log) {
            text += &show::line(&format!("  {line}"), 4096);
        }
        if is_wrong {
            text += &show::difference(["expected", "actual"], [Some(&json!(expected)), Some(&json!(actual))])?;
        }
        crate::print(&text).map(|()| update)
    }
}

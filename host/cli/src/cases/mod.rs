//! `trimtab test`: cases in YAML, through the real sandbox and with no cluster.

mod case;
mod children;
mod kinds;
mod play;
mod store;
mod update;
mod web;
mod world;

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use trimtab_controller::Settings;
use trimtab_core::{limits::Bytes, recording::Recording, text::printable, yaml};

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

    /// A .wasm component, oci://REFERENCE or a project's folder [default: this project, built if need be]
    #[arg(long, value_name = "MODULE", default_value = ".", hide_default_value = true)]
    module: PathBuf,

    /// Rewrite what each case expects with what the guest does
    #[arg(long)]
    update: bool,

    #[command(flatten)]
    access: registry::Access,
}

struct Suite {
    loaded: Loaded,
    settings: Settings,
    updates: bool,
    passed: usize,
    failed: usize,
}

pub async fn run(args: Args) -> Result<Comparison> {
    let usual = || Project::find(Path::new(".")).map(|project| vec![project.root.join("tests")]);
    let places = if args.paths.is_empty() { usual()? } else { args.paths };
    let paths = places
        .iter()
        .map(|place| files::with_endings(place, &["json", "yaml", "yml"]))
        .collect::<Result<Vec<_>>>()?
        .concat();
    let loaded = crate::project::load(&args.module, &args.access, &[]).await?;
    let mut suite =
        Suite { loaded, settings: crate::run::usual_settings()?, updates: args.update, passed: 0, failed: 0 };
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
            let same = replay::repeat(
                path,
                &Recording::parse(text.as_bytes()).map_err(anyhow::Error::msg)?,
                &self.loaded,
                self.updates,
            )
            .await?;
            *if same == Comparison::Same { &mut self.passed } else { &mut self.failed } += 1;
            return Ok(());
        }
        ensure!(text.len() <= MAX_FILE.0, "it is over the limit of {MAX_FILE}; split it");
        let cases = yaml::parse::<Case>(&text)?;
        for case in yaml::parse::<Value>(&text)? {
            let empty = case["expect"].as_object().into_iter().flatten().find(|(_, value)| value.is_null());
            empty.map_or(Ok(()), |(key, _)| {
                Err(anyhow!("expect.{key} is empty; write [] or {{}} for none, or leave it out"))
            })?;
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

    /// Returns what the case is to expect from now on, if that is new.
    fn judge(
        &mut self,
        title: &str,
        case: &Case,
        Played { results, mut faults, log }: Played,
    ) -> Result<Option<Results>> {
        let expected = case.expect.clone().unwrap_or_default().normalized();
        let (actual, noted) = (results.as_asked_by(&expected), results.worth_noting(&expected));
        let update = (self.updates && faults.is_empty() && noted != expected).then_some(noted);
        let is_wrong = actual != expected && faults.is_empty() && update.is_none();
        if expected == Results::default() && update.is_none() && faults.is_empty() {
            faults.push("the case expects nothing; write its `expect`, or pass --update".into());
        }
        let has_failed = is_wrong || !faults.is_empty();
        *if has_failed { &mut self.failed } else { &mut self.passed } += 1;
        let word = if has_failed {
            "FAIL"
        } else if update.is_some() {
            "updated"
        } else {
            "ok"
        };
        let details = faults
            .iter()
            .flat_map(|fault| fault.lines())
            .chain(log.iter().map(|it| it.trim_end()).filter(|_| has_failed));
        let lines = [format!("{word:7} {title}")].into_iter().chain(details.map(|line| format!("  {line}")));
        let mut text: String = lines.map(|line| printable(&line, 4096) + "\n").collect();
        if is_wrong {
            text += &show::difference(["expected", "actual"], [Some(&json!(expected)), Some(&json!(actual))])?;
        }
        crate::print(&text).map(|()| update)
    }
}

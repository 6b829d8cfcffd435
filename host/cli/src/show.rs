//! The forms of output: tables and diffs for people, JSON and YAML for programs. Tables, diffs and lines are escaped
//! and limited in width, since their text may come from a guest or the cluster.

use std::time::Duration;

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;
use trimtab_core::text::printable;

/// Escapes `text`, cuts it to `limit` bytes and ends the line.
pub fn line(text: &str, limit: usize) -> String {
    printable(text, limit) + "\n"
}

pub fn table<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut all = vec![heading.map(String::from)];
    all.extend(rows.map(|row| row.map(|cell| printable(&cell, 320))));
    let width = |column: usize| all.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
        cells.collect::<Vec<_>>().join("   ").trim_end().to_owned() + "\n"
    };
    all.iter().map(line).collect()
}

/// A unified diff of two values as YAML. `None` stands for an empty file.
pub fn difference(labels: [&str; 2], sides: [Option<&Value>; 2]) -> Result<String> {
    let [old, new] = sides.map(|side| side.map(serde_saphyr::to_string).transpose());
    let (old, new) = (old?.unwrap_or_default(), new?.unwrap_or_default());
    let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&old, &new);
    Ok(diff.unified_diff().header(labels[0], labels[1]).to_string().lines().map(diff_line).collect())
}

/// Colours a line of a diff by its first character, if standard output takes colours.
pub fn diff_line(line: &str) -> String {
    let style = match line.as_bytes() {
        _ if anstream::AutoStream::choice(&std::io::stdout()) == anstream::ColorChoice::Never => Style::new(),
        [b'-', b'-', b'-', b' ', ..] | [b'+', b'+', b'+', b' ', ..] => Style::new().bold(),
        [b'-', ..] => AnsiColor::Red.on_default(),
        [b'+', ..] => AnsiColor::Green.on_default(),
        [b'@', ..] => AnsiColor::Cyan.on_default(),
        _ => Style::new(),
    };
    format!("{style}{}{style:#}\n", printable(line, 16 << 10))
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Yaml,
}

impl Format {
    pub fn render(self, data: &impl Serialize, text: impl FnOnce() -> Result<String>) -> Result<String> {
        match self {
            Self::Text => text(),
            Self::Json => Ok(trimtab_kube::yaml_safe_json(&serde_json::to_value(data)?) + "\n"),
            Self::Yaml => Ok(trimtab_core::yaml::documents(&[serde_json::to_value(data)?])?),
        }
    }
}

//! Rewrites the `expect` of each case in a file, and leaves the rest as its author wrote it. The edit is made on the
//! text, to keep comments, and is used only if it parses to the intended cases. A JSON file is written anew.

use anyhow::{Result, bail};
use serde_json::{Value, json};
use trimtab_core::yaml;

use super::case::Results;

/// `results` has one entry for each case, and `None` leaves that case alone.
pub fn rewritten(text: &str, results: &[Option<Results>]) -> Result<String> {
    let mut wanted: Vec<Value> = yaml::parse(text)?;
    for (case, results) in wanted.iter_mut().zip(results) {
        results.iter().for_each(|results| case["expect"] = json!(results));
    }
    let edited = in_place(text, results)?;
    // Editing in place fails for JSON, or where another case uses an anchor in what is replaced.
    let text_now = match &wanted[..] {
        _ if yaml::parse::<Value>(&edited).is_ok_and(|it| it == wanted) => edited,
        [only] if serde_json::from_str::<Value>(text).is_ok() => serde_json::to_string_pretty(only)? + "\n",
        _ => bail!(
            "--update cannot rewrite it and keep the rest as it is; write each case as a block mapping, or update it by hand"
        ),
    };
    Ok(if text.contains("\r\n") { text_now.replace("\r\n", "\n").replace('\n', "\r\n") } else { text_now })
}

#[derive(serde::Serialize)]
struct Block<'a> {
    expect: &'a Results,
}

fn in_place(text: &str, results: &[Option<Results>]) -> Result<String> {
    let lines = Vec::from_iter(text.lines());
    let (mut results, mut edited) = (results.iter(), Vec::new());
    let is_content = |line: &&str| {
        !line.trim().is_empty()
            && !line.trim_start().starts_with('#')
            && !["---", "...", "%"].iter().any(|it| line.starts_with(it))
    };
    let is_key = |line: &&str| is_content(line) && !line.starts_with([' ', '\t']);
    for document in lines.chunk_by(|_, next| !next.starts_with("---")) {
        let Some(Some(results)) = document.iter().any(is_content).then(|| results.next()).flatten() else {
            edited.extend(document.iter().map(|&line| format!("{line}\n")));
            continue;
        };
        let after_content = |lines: &[&str]| lines.iter().rposition(is_content).map_or(0, |at| at + 1);
        let start = document.iter().position(|line| line.starts_with("expect:")).unwrap_or(after_content(document));
        let next_key = (start + 1..document.len()).find(|at| is_key(&document[*at])).unwrap_or(document.len());
        let end = after_content(&document[..next_key]).max(start);
        edited.extend(document[..start].iter().map(|&line| format!("{line}\n")));
        edited.push(serde_saphyr::to_string(&Block { expect: results })?);
        edited.extend(document[end..].iter().map(|&line| format!("{line}\n")));
    }
    Ok(edited.concat())
}

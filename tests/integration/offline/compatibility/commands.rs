use std::{collections::BTreeSet, process::Command};

use super::*;

/// A line for each argument of the command at `path` and of those below it, as `--help` has them.
fn surface(path: &[&str]) -> BTreeSet<String> {
    let help = exits(0, Command::new(program_path(path[0])).args(&path[1..]).arg("-h").env_clear());
    let (command, mut lines, mut section, mut place) = (path.join(" "), BTreeSet::new(), "", 0);
    for line in help.lines().filter(|line| !line.is_empty()) {
        let (form, remark) = line.trim().split_once("  ").unwrap_or((line.trim(), ""));
        if let Some(usage) = line.strip_prefix("Usage: ") {
            // One more that is required changes this line.
            let required = usage.split(' ').filter(|word| word.starts_with(['<', '-']));
            let required = Vec::from_iter(required.map(|word| if word.starts_with('<') { "VALUE" } else { word }));
            lines.insert(format!("{command}: requires [{}]", required.join(" ")));
        } else if !line.starts_with(' ') {
            section = line;
        } else if section == "Commands:" && form != "help" {
            lines.extend(surface(&[path, &[form]].concat()));
        } else if section == "Arguments:" || form.starts_with('-') {
            place += usize::from(section == "Arguments:");
            let flags = form.split([' ', ',']).filter(|word| word.starts_with('-'));
            let value = if form.contains('<') { " VALUE" } else { "" };
            let mut names = Vec::from_iter(flags.map(|flag| format!("{flag}{value}")));
            names.extend(names.is_empty().then(|| format!("argument {place}")));
            let listed = |label| remark.split_once(label).and_then(|(_, rest)| Some(rest.split_once(']')?.0));
            let choices = ["[possible values: ", "[env: "].into_iter().filter_map(listed).flat_map(|it| it.split(", "));
            lines.extend(choices.map(|choice| format!("{command}: {} takes {choice}", names[names.len() - 1])));
            lines.extend(names.iter().map(|name| format!("{command}: {name}")));
        }
    }
    lines
}

#[test]
fn every_released_command_and_flag_is_still_there_and_none_has_become_required() {
    let (present, released) = (&surface(&["trimtab"]) | &surface(&["trimtab-olm"]), released_text("commands.txt"));
    assert_mentions(&released, &["trimtab install: --crds VALUE takes only\n", "trimtab-olm run-bundle: "]);
    let requires_nothing =
        |line: &str| line.split_once("requires [").is_some_and(|(it, _)| present.contains(&format!("{it}requires []")));
    assert_eq!(
        Vec::from_iter(released.lines().filter(|line| !present.contains(*line) && !requires_nothing(line))),
        [""; 0]
    );
}

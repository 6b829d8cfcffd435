//! `make bench`. Each benchmark prints its figures, and returns whether it met its targets.

mod admission;
mod arena;
mod converge;
mod crowd;
mod edits;
mod handover;
mod report;
mod runs;
mod scripts;
mod soak;
#[path = "../integration/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;
mod tenants;

use std::process::ExitCode;

use report::Report;
use support::World;

type Benchmark = fn(&mut Report) -> bool;

const ALL: [(&str, Benchmark); 15] = [
    ("converge", converge::against_peers),
    ("latency", edits::latency),
    ("swap", edits::swap),
    ("admission", admission::against_controller_runtime),
    ("call", runs::against_bare_wasmtime),
    ("unrelated", converge::unrelated),
    ("growth", converge::growth),
    ("memory", crowd::memory),
    ("ring", crowd::ring),
    ("languages", runs::languages),
    ("edit", scripts::edit_to_write),
    ("script-memory", crowd::scripts_against_modules),
    ("tenants", |_| tenants::measure()),
    ("handover", |_| handover::measure()),
    ("soak", |_| soak::measure()),
];

fn main() -> ExitCode {
    let only: Vec<_> = std::env::args().skip(1).collect();
    assert!(only.iter().all(|name| ALL.iter().any(|it| it.0 == name)), "choose from {:?}", ALL.map(|it| it.0));
    let mut missed = Vec::new();
    for (name, measure) in ALL.into_iter().filter(|(name, _)| only.is_empty() || only.iter().any(|only| only == name)) {
        println!("\n{name}");
        let mut report = Report::default();
        missed.extend((!measure(&mut report)).then_some(name));
        if !arena::is_quick() {
            report.save();
        }
    }
    if missed.is_empty() {
        return ExitCode::SUCCESS;
    }
    eprintln!("missed a target: {}", missed.join(", "));
    ExitCode::FAILURE
}

/// A line of the host's `/proc/PID/status`, in MiB.
fn memory(world: &World, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", world.host().id())).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

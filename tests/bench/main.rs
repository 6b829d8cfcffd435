//! `make bench`. Each benchmark prints its figures, and returns whether it met its targets.

mod handover;
mod soak;
#[path = "../integration/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;
mod tenants;

use std::process::ExitCode;

use support::World;

fn main() -> ExitCode {
    let all = [("tenants", tenants::measure as fn() -> bool), ("handover", handover::measure), ("soak", soak::measure)];
    let only: Vec<_> = std::env::args().skip(1).collect();
    assert!(only.iter().all(|name| all.iter().any(|it| it.0 == name)), "choose from {:?}", all.map(|it| it.0));
    let chosen = all.iter().filter(|(name, _)| only.is_empty() || only.iter().any(|only| only == name));
    let missed: Vec<_> = chosen.inspect(|it| println!("\n{}", it.0)).filter(|it| !it.1()).map(|it| it.0).collect();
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

//! The promises of `docs/compatibility.md`, against what a release left in `tests/released`.

mod chart;
mod commands;
mod contract;
mod crds;
mod metrics;
mod schema;
mod stored;

use std::io::Read;

use crate::support::*;

fn released(name: &str) -> Vec<u8> {
    let file = std::fs::read(repository().join("tests/released/0.1.0").join(name)).unwrap();
    if !name.ends_with(".gz") {
        return file;
    }
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(&file[..]).read_to_end(&mut plain).unwrap();
    plain
}

fn released_text(name: &str) -> String {
    String::from_utf8(released(name)).unwrap()
}

//! The steps that try the sandbox.

use std::{
    hint::black_box,
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use serde_json::{Value, json};

use crate::text;

static RUNS: AtomicU32 = AtomicU32::new(0);

pub fn perform(op: &str, step: &Value) -> Value {
    let amount = step["amount"].as_u64().unwrap_or_default();
    match op {
        "spin" => loop {
            black_box(());
        },
        "recurse" => json!(recurse(0)),
        "allocate" => json!(black_box(vec![1u8; (amount as usize) << 20]).len() >> 20),
        "sleep" => {
            std::thread::sleep(Duration::from_millis(amount));
            json!("slept")
        }
        "print" => {
            println!("{}", text(&step["message"]));
            json!("printed")
        }
        "panic" => panic!("{}", text(&step["message"])),
        "clock" => json!(std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos().to_string()),
        "surroundings" => json!({
            "earlierRuns": RUNS.fetch_add(1, Ordering::Relaxed),
            "variables": std::env::vars().count(),
            "files": std::fs::read_dir("/").is_ok() || std::fs::read_dir(".").is_ok(),
            "sockets": std::net::TcpListener::bind("127.0.0.1:0").is_ok() || std::net::UdpSocket::bind("127.0.0.1:0").is_ok(),
        }),
        other => panic!("there is no step {other:?}"),
    }
}

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) + 1 }
}

/// An object of so many mebibytes.
pub fn huge(amount: u64) -> String {
    format!(r#"{{"filler": "{}"}}"#, "x".repeat((amount as usize) << 20))
}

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
        "unwind" => json!(unwind(amount, vec![0; 1 << 24].as_mut_slice().try_into().unwrap())),
        "hold" => {
            let held = black_box(vec![1u8; (amount as usize) << 20]);
            std::thread::sleep(Duration::from_secs(20));
            json!(held.len())
        }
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

/// All its work is on the way back, where it enters no function and no loop.
#[inline(never)]
fn unwind(depth: u64, room: &mut [u64; 1 << 24]) -> u64 {
    const FACTOR: u64 = 6364136223846793005;
    let mut value = if depth == 0 { 1 } else { unwind(depth - 1, room) };
    macro_rules! repeat {
        ([] $work:block) => { $work };
        ([$first:tt $($rest:tt)*] $work:block) => { repeat!([$($rest)*] $work); repeat!([$($rest)*] $work); };
    }
    repeat!([x x x x x x x x x x x x] {
        // Each step waits for a page that the one before has chosen.
        value = std::mem::replace(&mut room[(value >> 40) as usize], value) ^ value.wrapping_mul(FACTOR);
    });
    value
}

/// An object of so many mebibytes.
pub fn huge(amount: u64) -> String {
    format!(r#"{{"filler": "{}"}}"#, "x".repeat((amount as usize) << 20))
}

//! What the tests share.

mod ansible;
mod api;
mod audit;
mod balancer;
mod bare_machine;
mod chart;
mod commands;
mod compiled;
mod control_plane;
mod database;
mod host;
mod lifecycle;
mod misbehaving;
mod node;
mod olm;
mod operators;
mod pods;
mod project;
mod proxy;
mod registry;
mod replicas;
mod script;
mod web;
mod world;

use std::{
    fmt::Debug,
    io::Write,
    net::TcpListener,
    path::PathBuf,
    process::Output,
    sync::{
        LazyLock,
        atomic::{AtomicU16, Ordering},
    },
    time::{Duration, Instant},
};

pub use serde_json::{Value, json};

pub use self::{
    ansible::*, api::*, audit::*, balancer::*, bare_machine::*, chart::*, commands::*, compiled::*, control_plane::*,
    host::*, lifecycle::*, misbehaving::*, node::*, olm::*, operators::*, project::*, proxy::*, registry::*,
    replicas::*, script::*, web::*, world::*,
};

/// Far above what anything takes: it only ends a test that has failed.
pub const JANITOR: &str = "system:serviceaccount:trimtab-system:trimtab-janitor";
pub const DEADLINE: Duration = Duration::from_secs(90);

/// Polls until `look` gives `expected`.
#[track_caller]
pub fn eventually<T: PartialEq<U> + Debug, U: Debug>(look: impl FnMut() -> T, expected: U) {
    within(DEADLINE, look, expected);
}

#[track_caller]
pub fn within<T: PartialEq<U> + Debug, U: Debug>(deadline: Duration, mut look: impl FnMut() -> T, expected: U) {
    let start = Instant::now();
    loop {
        let seen = look();
        if seen == expected {
            return;
        }
        assert!(start.elapsed() < deadline, "waited for {expected:?}, but last saw {seen:?}");
        std::thread::sleep((start.elapsed() / 5).clamp(Duration::from_millis(40), Duration::from_secs(1)));
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

/// The output of a command that must have succeeded.
#[track_caller]
pub fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The complaint of a command that must have failed, and not by a panic.
#[track_caller]
pub fn failed(output: Output) -> String {
    let complaint = String::from_utf8(output.stderr).unwrap();
    assert!(matches!(output.status.code(), Some(1 | 2)), "{}: {complaint}", output.status);
    complaint
}

pub fn has(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(program).exists())
}

/// Whether the test has to be skipped for want of `program`, in which case this says so.
pub fn lacks(program: &str) -> bool {
    if has(program) {
        return false;
    }
    assert!(std::env::var_os("CI").is_none(), "CI skips nothing, and this test needs {program}");
    // Not `eprintln!`, whose output the test runner hides.
    let name = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::stderr().write_all(format!("SKIPPED, as there is no {program}: {name}\n").as_bytes()).unwrap();
    true
}

pub fn lacks_controller_manager() -> bool {
    lacks("kube-controller-manager")
}

/// The benchmarks share this module, and must find nothing warmed or tuned.
pub fn is_benchmark() -> bool {
    env!("CARGO_CRATE_NAME") == "measure"
}

/// Has the programs that `start` starts run at the priority of a host's background work. At a higher
/// one, those that keep the machine busy would leave a long run or a compilation next to no time.
pub fn in_the_background<T: Send>(start: impl FnOnce() -> T + Send) -> T {
    // A thread cannot raise its priority again.
    let lowered = || {
        rustix::process::nice(if is_benchmark() { 0 } else { 10 }).unwrap();
        start()
    };
    std::thread::scope(|scope| scope.spawn(lowered).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// An address that no other test and no outgoing connection gets, so that it is still free after an outage.
pub fn lasting_address() -> String {
    // Below the ports that the system hands out.
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| fastrand::u16(30_000..32_500).into());
    let free = |port| TcpListener::bind(("127.0.0.1", port)).and_then(|listener| listener.local_addr()).ok();
    std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed)).find_map(free).unwrap().to_string()
}

pub fn repository() -> PathBuf {
    // Cargo sets this at run time too, which stays right when clones share a target directory.
    PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").expect("run this with `make test`")).join("..")
}

fn target_directory() -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(3).unwrap().to_owned()
}

pub fn program_path(name: &str) -> PathBuf {
    target_directory().join("debug").join(name)
}

pub fn guest_path(name: &str) -> String {
    let path = target_directory().join(format!("guests/{name}.wasm"));
    assert!(path.exists(), "{} is missing; run this with `make test`", path.display());
    path.to_str().unwrap().to_owned()
}

pub fn guest(name: &str) -> Vec<u8> {
    std::fs::read(guest_path(name)).unwrap()
}

pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(<sha2::Sha256 as sha2::Digest>::digest(bytes)))
}

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes)
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A file that the release left in `tests/released`.
pub fn released(name: &str) -> Vec<u8> {
    let file = std::fs::read(repository().join("tests/released/0.1.0").join(name)).unwrap();
    if !name.ends_with(".gz") {
        return file;
    }
    let mut plain = Vec::new();
    std::io::Read::read_to_end(&mut flate2::read::GzDecoder::new(&file[..]), &mut plain).unwrap();
    plain
}

pub fn released_text(name: &str) -> String {
    String::from_utf8(released(name)).unwrap()
}

/// The same component with a custom section added, and so another digest.
pub fn with_section(module: &[u8], content: &[u8]) -> Vec<u8> {
    let size = content.len() + 2;
    let padded_leb128 = (0..5).map(|n| (size >> (7 * n)) as u8 & 0x7f | if n < 4 { 0x80 } else { 0 });
    module.iter().copied().chain([0]).chain(padded_leb128).chain([1, b'x']).chain(content.iter().copied()).collect()
}

/// `base` with the fields of `patch` laid over it.
pub fn merged(mut base: Value, patch: Value) -> Value {
    let Value::Object(fields) = patch else { return patch };
    for (name, value) in fields {
        let old = base.as_object_mut().and_then(|base| base.remove(&name)).unwrap_or_default();
        base[&name] = merged(old, value);
    }
    if base.is_null() { json!({}) } else { base }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// A file of `make conformance`'s data.
pub fn data(path: &str) -> Option<PathBuf> {
    Some(PathBuf::from(std::env::var_os("TRIMTAB_DATA")?).join(path))
}

/// Null if there is none.
pub fn condition(status: &Value, name: &str) -> Value {
    status["conditions"].as_array().into_iter().flatten().find(|it| it["type"] == name).cloned().unwrap_or_default()
}

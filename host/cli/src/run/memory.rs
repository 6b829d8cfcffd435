//! Finds how much memory the host may use, and splits that between the host itself, one compiler and the tenants.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use trimtab_core::limits::Bytes;

const LEAST: Bytes = Bytes::mib(256);
/// For a system that does not say what it has.
const UNKNOWN: Bytes = Bytes::mib(8192);
/// The program, its threads and its connections, before any tenant.
const BASE: Bytes = Bytes::mib(64);
/// Of the limit, for what the allocator keeps and for whatever is too small or too brief to be charged.
const SLACK_SHARE: usize = 8;

#[derive(Debug, PartialEq)]
pub struct Shares {
    pub compiler: Bytes,
    pub tenants: Bytes,
}

/// `compiler` is what the administrator has asked for, and `usual` the most that it gets otherwise.
pub fn split(limit: Bytes, compiler: Option<Bytes>, usual: Bytes) -> Result<Shares> {
    ensure!(
        limit >= LEAST,
        "the host needs {LEAST} of memory, and has {limit}; raise --memory-limit or its container's"
    );
    let compiler = compiler.unwrap_or(Bytes(limit.0 / 16 * 3).min(usual));
    let tenants = (limit.0 - BASE.0 - limit.0 / SLACK_SHARE).saturating_sub(compiler.0);
    ensure!(
        tenants >= limit.0 / 8,
        "--max-compile-memory leaves too little of {limit}; lower it, or raise --memory-limit"
    );
    Ok(Shares { compiler, tenants: Bytes(tenants) })
}

/// The lowest limit of this process's cgroup and those above it, or else the machine's memory.
pub fn available() -> Bytes {
    let meminfo = fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let kib = meminfo.strip_prefix("MemTotal:").and_then(|rest| rest.split_whitespace().next()?.parse::<usize>().ok());
    let machine = kib.map_or(UNKNOWN.0, |kib| kib << 10);
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    Bytes(cgroup_limit(Path::new("/sys/fs/cgroup"), &cgroups).map_or(machine, |limit| limit.min(machine)))
}

/// A container may see only its own cgroup, at the root, though its path is given in full.
fn cgroup_limit(root: &Path, cgroups: &str) -> Option<usize> {
    let files = cgroups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", path] => Some((root.to_owned(), path, "memory.max")),
        [_, "memory", path] => Some((root.join("memory"), path, "memory.limit_in_bytes")),
        _ => None,
    });
    let files = files.flat_map(|(root, path, file)| {
        Path::new(path.trim_start_matches('/')).ancestors().map(move |cgroup| root.join(cgroup).join(file))
    });
    files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_the_process_counts_in_either_version_of_cgroups() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in
            [("pod/memory.max", "100\n"), ("pod/own/memory.max", "max\n"), ("memory/memory.limit_in_bytes", "50")]
        {
            crate::files::create(&root.path().join(file), text).unwrap();
        }
        let limits =
            ["0::/pod/own", "4:memory:/not/seen\n3:cpu:/pod\n0::/", "0::/"].map(|it| cgroup_limit(root.path(), it));
        assert_eq!(limits, [Some(100), Some(50), None]);
    }

    #[test]
    fn the_shares_fit_in_the_limit_or_the_host_says_why_not() {
        let of = |mib, compiler: Option<usize>| split(Bytes::mib(mib), compiler.map(Bytes::mib), Bytes::mib(2048));
        assert_eq!(of(4096, None).unwrap(), Shares { compiler: Bytes::mib(768), tenants: Bytes::mib(2752) });
        assert_eq!(of(65536, None).unwrap().compiler, Bytes::mib(2048));
        assert!(of(256, None).is_ok() && of(255, None).is_err() && of(2048, Some(2048)).is_err());
    }
}

//! Keeps native code on disk, from where it is mapped.
//!
//! A file is named `<engine>-<module digest>-<its own digest>.cwasm`. The cache is only ever a
//! shortcut: whatever goes wrong with it, the module is compiled and run from memory.
#![expect(unsafe_code, reason = "wasmtime cannot check native code, so loading it is unsafe")]

use std::{
    fs::{self, DirBuilder, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use trimtab_core::{Digest, limits::Bytes};
use wasmtime::{Engine, component::Component};

use crate::compiler::NativeCode;

pub(crate) struct NativeCache {
    engine: Engine,
    engine_key: u64,
    directory: Option<PathBuf>,
    capacity: Bytes,
}

impl NativeCache {
    pub(crate) fn open(engine: &Engine, cache: Option<(PathBuf, Bytes)>) -> Self {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        let capacity = cache.as_ref().map_or(Bytes(0), |(_, capacity)| *capacity);
        let directory = cache.map(|(root, _)| root.join("native"));
        Self { engine: engine.clone(), engine_key: hasher.finish(), directory, capacity }
    }

    pub(crate) fn find(&self, module: Digest) -> Option<Component> {
        let prefix = self.prefix(module);
        let mut files = fs::read_dir(self.private_directory().ok()?).ok()?.flatten();
        let path = files.find(|file| file.file_name().to_string_lossy().starts_with(&prefix))?.path();
        let intact = fs::read(&path).is_ok_and(|code| path.ends_with(self.file_name(module, &code)));
        let component = if intact { self.map(&path).ok() } else { None };
        // Failing at either costs no more than a compilation.
        let _ = match component {
            Some(_) => File::open(&path).and_then(|file| file.set_modified(SystemTime::now())),
            None => fs::remove_file(&path),
        };
        component
    }

    pub(crate) fn add(&self, module: Digest, code: &NativeCode) -> wasmtime::Result<Component> {
        match self.write(module, code.bytes()) {
            Ok(path) => {
                if let Ok(component) = self.map(&path) {
                    return Ok(component);
                }
            }
            Err(error) if self.directory.is_some() => {
                tracing::warn!(%error, "cannot write to --cache-dir; keeping native code in memory");
            }
            Err(_) => {}
        }
        // SAFETY: a `NativeCode` is the output of our own compiler process, straight from its pipe.
        unsafe { Component::deserialize(&self.engine, code.bytes()) }
    }

    fn map(&self, path: &Path) -> wasmtime::Result<Component> {
        // SAFETY: only this user can write to the directory, and `write` puts nothing there but
        // `NativeCode`. The file was just written, or just matched its digest. Files are replaced
        // and unlinked but never changed, so a mapping stays as it is.
        unsafe { Component::deserialize_file(&self.engine, path) }
    }

    fn write(&self, module: Digest, code: &[u8]) -> io::Result<PathBuf> {
        let directory = self.private_directory()?;
        let room = self.capacity.0.checked_sub(code.len());
        evict(directory, room.ok_or_else(|| io::Error::other("the code is larger than --max-cache-size"))? as u64)?;
        let path = directory.join(self.file_name(module, code));
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(code)?;
        file.persist(&path)?;
        Ok(path)
    }

    /// Whoever can write here can run code as the host, so anything but our own directory is refused.
    fn private_directory(&self) -> io::Result<&Path> {
        let directory = self.directory.as_deref().ok_or(io::ErrorKind::Unsupported)?;
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        let found = fs::symlink_metadata(directory)?;
        if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() || found.mode() & 0o022 != 0 {
            return Err(io::Error::other(format!("others can write to {}", directory.display())));
        }
        Ok(directory)
    }

    fn prefix(&self, module: Digest) -> String {
        format!("{:016x}-{}-", self.engine_key, module.hex())
    }

    fn file_name(&self, module: Digest, code: &[u8]) -> String {
        format!("{}{}.cwasm", self.prefix(module), Digest::of(code).hex())
    }
}

/// Removes the least recently used files until the rest take at most `room` bytes.
fn evict(directory: &Path, room: u64) -> io::Result<()> {
    let files = fs::read_dir(directory)?.flatten();
    let mut files: Vec<_> = files.filter_map(|file| Some((file.metadata().ok()?, file.path()))).collect();
    files.sort_by_key(|(about, _)| std::cmp::Reverse(about.modified().ok()));
    let mut used = 0;
    for (about, path) in files {
        used += about.len();
        if used > room {
            // Another host that shares the directory may have been quicker.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

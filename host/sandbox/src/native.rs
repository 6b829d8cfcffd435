//! Keeps native code on disk, from where it is mapped.
//!
//! A file is named `<engine>-<module digest>-<its own digest>.cwasm`. Whatever goes wrong with the
//! disk, the module is compiled and run from memory.
#![expect(unsafe_code, reason = "wasmtime cannot check native code, so loading it is unsafe")]

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
};

use trimtab_core::{Digest, disk_cache::DiskCache};
use wasmtime::{Engine, component::Component};

use crate::compiler::NativeCode;

pub(crate) struct Code {
    pub(crate) component: Component,
    pub(crate) is_in_file: bool,
}

impl Code {
    pub(crate) fn size(&self) -> usize {
        let image = self.component.image_range();
        image.end.addr() - image.start.addr()
    }

    /// Frees the resident pages of a mapped file. The kernel faults in any that is needed again.
    pub(crate) fn unmap_pages(&self) {
        let image = self.component.image_range();
        if self.is_in_file {
            // SAFETY: the range is a mapping of a file that never changes, which `component` keeps alive.
            // wasmtime writes to it only to set breakpoints, which is not built in, so no content is lost.
            unsafe { libc::madvise(image.start.cast_mut().cast(), self.size(), libc::MADV_DONTNEED) };
        }
    }
}

pub(crate) struct NativeCache {
    engine: Engine,
    /// Covers wasmtime's version, its settings and this CPU's features.
    engine_key: u64,
    disk_cache: Option<DiskCache>,
}

impl NativeCache {
    pub(crate) fn open(engine: &Engine, disk_cache: Option<DiskCache>) -> Self {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Self { engine: engine.clone(), engine_key: hasher.finish(), disk_cache }
    }

    pub(crate) fn find(&self, module: Digest) -> Option<Code> {
        let is_intact = |name: &str, code| name == self.file_name(module, code);
        let path = self.disk_cache.as_ref()?.find(&self.prefix(module), is_intact)?;
        self.map(&path).ok()
    }

    pub(crate) fn add(&self, module: Digest, code: &NativeCode) -> wasmtime::Result<Code> {
        let stored = self
            .disk_cache
            .as_ref()
            .map(|disk| disk.put(&self.file_name(module, Digest::of(code.bytes())), code.bytes()));
        match stored {
            Some(Ok(path)) if let Ok(mapped) = self.map(&path) => return Ok(mapped),
            Some(Err(error)) => tracing::warn!(%error, "cannot write to --cache-dir; keeping native code in memory"),
            _ => {}
        }
        // SAFETY: a `NativeCode` is the output of our own compiler process, straight from its pipe.
        let component = unsafe { Component::deserialize(&self.engine, code.bytes()) }?;
        Ok(Code { component, is_in_file: false })
    }

    fn map(&self, path: &Path) -> wasmtime::Result<Code> {
        // SAFETY: only this user can write to the disk cache, and nothing but `NativeCode` is put there
        // under such a name. The file was just written, or just matched its digest. The cache never
        // changes a file, so the mapping stays as it is.
        let component = unsafe { Component::deserialize_file(&self.engine, path) }?;
        Ok(Code { component, is_in_file: true })
    }

    fn prefix(&self, module: Digest) -> String {
        format!("{:016x}-{}-", self.engine_key, module.hex())
    }

    fn file_name(&self, module: Digest, code: Digest) -> String {
        format!("{}{}.cwasm", self.prefix(module), code.hex())
    }
}

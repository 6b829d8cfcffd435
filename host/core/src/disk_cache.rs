//! A cache directory of bounded size that only this user can write.
//!
//! A file appears whole or not at all, and is never changed in place, so it is safe to map. Several hosts may share the
//! directory. Callers must verify what they read, and carry on without the cache when it fails.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use crate::{Digest, WeakMap, limits::Bytes};

/// Evicts the least recently used files first.
#[derive(Clone, Debug)]
pub struct DiskCache {
    directory: PathBuf,
    capacity: Bytes,
    /// The names that are pinned.
    pins: Arc<WeakMap<String>>,
}

impl DiskCache {
    /// The directory is created on first use.
    pub fn new(directory: PathBuf, capacity: Bytes) -> Self {
        Self { directory, capacity, pins: Arc::default() }
    }

    /// The path of a file whose name starts with `prefix`. `is_intact` is given each such file's name and digest, and a
    /// file that it rejects is removed.
    pub fn find(&self, prefix: &str, is_intact: impl Fn(&str, Digest) -> bool) -> Option<PathBuf> {
        let files = fs::read_dir(self.private_directory().ok()?).ok()?.flatten();
        let named = files.filter_map(|file| Some((file.file_name().into_string().ok()?, file.path())));
        named.filter(|(name, _)| name.starts_with(prefix)).find_map(|(name, path)| {
            let digest = File::open(&path).and_then(Digest::of_reader).ok().filter(|digest| is_intact(&name, *digest));
            // A failure to touch or remove the file costs no more than a cache miss.
            let _ = match digest {
                Some(_) => File::open(&path).and_then(|file| file.set_modified(SystemTime::now())),
                None => fs::remove_file(&path),
            };
            digest.map(|_| path)
        })
    }

    /// This process evicts no file of that name while the result is held, even if the directory then outgrows its size.
    pub fn pin(&self, name: &str) -> Arc<String> {
        self.pins.get(name, || name.to_owned())
    }

    /// Makes room, and writes the file whole or not at all.
    pub fn put(&self, name: &str, content: &[u8]) -> io::Result<PathBuf> {
        let directory = self.private_directory()?;
        let room = self.capacity.0.checked_sub(content.len());
        let room = room.ok_or_else(|| io::Error::other("the file is larger than --max-cache-dir-size"))?;
        evict(directory, room as u64, &self.pins.values())?;
        let path = directory.join(name);
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(content)?;
        file.persist(&path)?;
        Ok(path)
    }

    /// Whoever can write here can run code as the host, so anything but our own directory is refused.
    fn private_directory(&self) -> io::Result<&Path> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        let found = fs::symlink_metadata(&self.directory)?;
        if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() || found.mode() & 0o022 != 0 {
            return Err(io::Error::other(format!("others can write to {}", self.directory.display())));
        }
        Ok(&self.directory)
    }
}

/// Removes the least recently used files until the rest take at most `room` bytes.
fn evict(directory: &Path, room: u64, pinned: &[Arc<String>]) -> io::Result<()> {
    let files = fs::read_dir(directory)?.flatten();
    let mut files: Vec<_> = files.filter_map(|file| Some((file.metadata().ok()?, file.path()))).collect();
    let is_pinned = |path: &Path| pinned.iter().any(|name| path.ends_with(&**name));
    files.sort_by_cached_key(|(metadata, path)| std::cmp::Reverse((is_pinned(path), metadata.modified().ok())));
    let mut used = 0;
    for (metadata, path) in files {
        used += metadata.len();
        if used > room && !is_pinned(&path) {
            // Another host that shares the directory may have been quicker.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::{os::unix::fs::PermissionsExt, time::Duration};

    use super::*;

    #[test]
    fn the_least_recently_used_file_makes_room() {
        let root = tempfile::tempdir().unwrap();
        let disk_cache = DiskCache::new(root.path().join("cache"), Bytes(25));
        for (age, name) in [(200, "older"), (100, "newer")] {
            let file = File::open(disk_cache.put(name, &[0; 10]).unwrap()).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        }
        assert!(disk_cache.find("older", |_, _| true).is_some());
        disk_cache.put("third", &[0; 10]).unwrap();
        assert!(disk_cache.put("huge", &[0; 26]).is_err());
        assert_eq!(
            ["older", "newer", "third"].map(|name| disk_cache.find(name, |_, _| true).is_some()),
            [true, false, true]
        );
    }

    #[test]
    fn a_pinned_file_stays_whatever_comes() {
        let root = tempfile::tempdir().unwrap();
        let disk_cache = DiskCache::new(root.path().join("cache"), Bytes(25));
        let pin = disk_cache.pin("first");
        ["first", "second", "third"].iter().for_each(|name| drop(disk_cache.put(name, &[0; 20]).unwrap()));
        let found = || ["first", "second"].map(|name| disk_cache.find(name, |_, _| true).is_some());
        assert_eq!(found(), [true, false]);
        drop(pin);
        disk_cache.put("second", &[0; 20]).unwrap();
        assert_eq!(found(), [false, true]);
    }

    #[test]
    fn a_directory_that_others_can_write_is_not_used() {
        let root = tempfile::tempdir().unwrap();
        let disk_cache = DiskCache::new(root.path().join("cache"), Bytes(25));
        let path = disk_cache.put("code", b"x").unwrap();
        fs::set_permissions(path.parent().unwrap(), fs::Permissions::from_mode(0o777)).unwrap();
        assert!(disk_cache.find("code", |_, _| true).is_none() && disk_cache.put("more", b"x").is_err());
    }
}

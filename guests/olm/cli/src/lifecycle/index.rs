//! The lifecycle blobs of a catalog. Nothing else of it is kept.

use std::{collections::HashMap, fs::File, path::Path};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use crate::{
    fbc::{self, Blobs, Fault},
    log,
};

const SCHEMA: &str = "io.openshift.operators.lifecycles.";
/// A blob is a few kilobytes.
const MAX_KEPT: usize = 64 << 20;

#[derive(Default)]
pub struct Index {
    /// As they are served, by version and package.
    pub blobs: HashMap<(String, String), Bytes>,
    pub has_failed: bool,
    unparsable_files: usize,
}

impl Index {
    /// After a failure it is empty, since a part might be taken for the whole.
    pub fn load(folder: &Path) -> Self {
        let mut index = Self::default();
        match index.read(folder) {
            Ok(()) => log(format_args!("read {} lifecycle blobs from {}", index.blobs.len(), folder.display())),
            Err(error) => {
                log(format_args!("error: nothing is served: {error:#}"));
                (index.blobs, index.has_failed) = (HashMap::new(), true);
            }
        }
        index
    }

    fn read(&mut self, folder: &Path) -> Result<()> {
        if !folder.try_exists().with_context(|| format!("cannot read {}", folder.display()))? {
            log(format_args!("warning: there is no {}; check --fbc-path", folder.display()));
            return Ok(());
        }
        let mut kept = 0;
        for path in fbc::files(folder) {
            let path = path?;
            let unreadable = || format!("cannot read {}", path.display());
            for blob in Blobs::new(File::open(&path).with_context(unreadable)?) {
                let mut blob = match blob {
                    Ok(blob) => blob,
                    Err(Fault::Unreadable(error)) => return Err(error).with_context(unreadable),
                    Err(Fault::Malformed(why)) => {
                        log(format_args!("warning: the rest of {} is left out: {why}", path.display()));
                        self.unparsable_files += 1;
                        break;
                    }
                };
                let Some(version) = version(&blob.schema).filter(|_| !blob.package.is_empty()) else { continue };
                blob.value.sort_all_objects();
                let body = format!("{}\n", blob.value);
                kept += body.len() + 256;
                ensure!(
                    kept <= MAX_KEPT,
                    "the lifecycle blobs are over the limit of {} MiB; split the catalog",
                    MAX_KEPT >> 20
                );
                let is_new = self.blobs.insert((version.into(), blob.package.clone()), body.into()).is_none();
                ensure!(
                    is_new,
                    "{} has a second {version} blob for package {}; remove one",
                    path.display(),
                    blob.package
                );
            }
        }
        Ok(())
    }

    /// In Prometheus' text format. They are fixed once the catalog is read.
    pub fn metrics(&self) -> String {
        let gauges = [
            ("blobs", "Lifecycle blobs that are served.", self.blobs.len()),
            ("unparsable_files", "Files of the catalog that were left out from some point on.", self.unparsable_files),
            ("load_failed", "1 if the catalog could not be read.", self.has_failed.into()),
        ];
        let lines = gauges.map(|(name, help, value)| {
            let name = format!("trimtab_lifecycle_{name}");
            format!("# HELP {name} {help}\n# TYPE {name} gauge\n{name} {value}\n")
        });
        lines.concat()
    }
}

/// The end of a lifecycle schema, which is a Kubernetes version such as `v1alpha1`.
fn version(schema: &str) -> Option<&str> {
    let version = schema.strip_prefix(SCHEMA)?;
    let numbers = version.strip_prefix('v')?;
    let (major, minor) = numbers.split_once("alpha").or(numbers.split_once("beta")).unwrap_or((numbers, "1"));
    let is_count =
        |text: &str| text.starts_with(|c| matches!(c, '1'..='9')) && text.chars().all(|c| c.is_ascii_digit());
    (is_count(major) && is_count(minor)).then_some(version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kubernetes_version_ends_a_lifecycle_schema() {
        let is_one = |end: &str| version(&format!("{SCHEMA}{end}")) == Some(end);
        assert!(["v1", "v1alpha1", "v200beta300"].into_iter().all(is_one));
        assert!(
            !["", "1", "v", "v0", "v01", "v1beta0", "v1alpha", "valpha1", "v1gamma1", "v1alpha1beta1", "v1\n"]
                .into_iter()
                .any(is_one)
        );
        assert_eq!(version("x.io.openshift.operators.lifecycles.v1"), None);
    }
}

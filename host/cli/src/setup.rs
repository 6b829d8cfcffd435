//! The flags that say how a module is installed, which `install`, `diff` and `dev` share. A config file is checked here
//! against the size limit that the host applies.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};
use trimtab_core::{limits::Bytes, yaml};

use crate::{files, script_flags::ScriptFlags};

const MAX_CONFIG_FILE: Bytes = Bytes::mib(1);

#[derive(clap::Args)]
pub struct Setup {
    /// The namespace of the installation [default: the kubeconfig's]
    #[arg(short, long, value_name = "NAME")]
    pub namespace: Option<String>,

    /// As a ClusterReconciler, with rights in every namespace
    #[arg(long)]
    pub cluster: bool,

    /// Which controller, if the module has several
    #[arg(long, value_name = "NAME")]
    pub controller: Option<String>,

    /// A YAML or JSON file with the module's config [default: the config that is installed]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    #[command(flatten)]
    pub script: ScriptFlags,
}

impl Setup {
    pub fn read_config(&self) -> Result<Option<Map<String, Value>>> {
        self.config.as_deref().map(read_config).transpose()
    }

    /// These flags, with `namespace` as the namespace, to pass on to a child process.
    pub fn arguments(&self, namespace: &str) -> Vec<OsString> {
        let mut arguments = vec![OsString::from(format!("--namespace={namespace}"))];
        arguments.extend(self.cluster.then(|| "--cluster".into()));
        arguments.extend(self.controller.iter().map(|it| format!("--controller={it}").into()));
        arguments.extend(self.config.iter().flat_map(|it| ["--config".into(), it.into()]));
        arguments.extend(self.script.arguments());
        arguments
    }
}

pub fn read_config(path: &Path) -> Result<Map<String, Value>> {
    let text = files::read_text(path, MAX_CONFIG_FILE)?;
    let parse = || match yaml::parse_one(&text)? {
        // A failed export leaves such a file, which would wipe the config that is installed.
        None => bail!("it is empty; write {{}} to ask for no config"),
        Some(Value::Object(config)) => Ok(config),
        Some(_) => bail!("it must be a mapping of keys to values"),
    };
    let config = parse().with_context(|| format!("cannot use {} as the config", path.display()))?;
    let limit = trimtab_core::limits::MAX_CONFIG;
    let size = serde_json::to_vec(&config)?.len();
    ensure!(size <= limit.0, "the config in {} is over the limit of {limit}", path.display());
    Ok(config)
}

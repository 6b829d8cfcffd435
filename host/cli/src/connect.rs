//! The flags that select a cluster, and the client that they lead to. The kubeconfig is found as kubectl finds it. The
//! pod's own credentials are used only if there is no kubeconfig and no `--context`.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
};

use crate::names::check_names;

#[derive(Clone, clap::Args)]
pub struct Connection {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, or the pod's own credentials]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The context of the kubeconfig [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Connection {
    pub fn to(kubeconfig: &Path) -> Self {
        Self { kubeconfig: Some(kubeconfig.into()), context: None }
    }

    /// These flags, to pass on to a child process.
    pub fn arguments(&self) -> Vec<OsString> {
        let kubeconfig = self.kubeconfig.iter().flat_map(|path| ["--kubeconfig".into(), path.into()]);
        kubeconfig.chain(self.context.iter().map(|name| format!("--context={name}").into())).collect()
    }

    /// Returns `given`, or else the kubeconfig's namespace, or `default` if there is no usable kubeconfig.
    pub async fn namespace(&self, given: Option<&str>) -> String {
        match given {
            Some(namespace) => namespace.into(),
            None => self.config().await.map_or("default".into(), |config| config.default_namespace),
        }
    }

    /// The kubeconfigs to merge. As in kubectl, only `--kubeconfig` must exist, and the first to set a value wins.
    fn files(&self) -> Vec<PathBuf> {
        match (&self.kubeconfig, env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(list)) => env::split_paths(&list).filter(|path| path.exists()).collect(),
            (None, None) => {
                Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config")).filter(|it| it.exists()))
            }
        }
    }

    /// Returns a client and a valid namespace: `namespace`, or else the kubeconfig's.
    pub async fn client_in(&self, namespace: Option<&str>) -> Result<(kube::Client, String)> {
        let config = self.config().await?;
        let namespace = namespace.unwrap_or(&config.default_namespace).to_owned();
        check_names(None, &namespace)?;
        Ok((config.try_into()?, namespace))
    }

    pub async fn config(&self) -> Result<Config> {
        let files = self.files();
        if files.is_empty() && self.context.is_none() {
            return Config::incluster().ok().context("cannot find a cluster; pass --kubeconfig or set KUBECONFIG");
        }
        let mut merged = Kubeconfig::default();
        for path in files {
            let read = Kubeconfig::read_from(&path).and_then(|next| merged.merge(next));
            merged = read.with_context(|| format!("cannot read {}", path.display()))?;
        }
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = Config::from_custom_kubeconfig(merged, &options).await;
        config.context("cannot use the kubeconfig; check `kubectl config get-contexts`")
    }
}

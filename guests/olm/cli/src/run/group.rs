//! The OperatorGroup that an operator is installed under.

use std::{collections::BTreeSet, str::FromStr};

use anyhow::{Context, Result, bail, ensure};
use olm_api::{csv::modes_for, group::Group, is_name, name};
use serde_json::json;

use super::steps::Steps;
use crate::cluster::{Cluster, GROUP};

/// The name that `operator-sdk` gives it.
pub const NAME: &str = "operator-sdk-og";

#[derive(Clone)]
pub struct InstallMode {
    name: String,
    namespaces: BTreeSet<String>,
}

impl FromStr for InstallMode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, listed) = text.split_once('=').unwrap_or((text, ""));
        let namespaces =
            BTreeSet::from_iter(listed.split(',').map(str::trim).filter(|it| !it.is_empty()).map(String::from));
        match (name, namespaces.len()) {
            ("AllNamespaces" | "OwnNamespace", 0) | ("SingleNamespace", 1) | ("MultiNamespace", 2..)
                if namespaces.iter().all(|it| is_name(it)) =>
            {
                Ok(Self { name: name.into(), namespaces })
            }
            _ => Err("write AllNamespaces, OwnNamespace, SingleNamespace=NAME or MultiNamespace=NAME,NAME"),
        }
    }
}

impl InstallMode {
    /// As an OperatorGroup's status has them.
    fn targets(&self, own: &str) -> Result<Vec<String>> {
        Ok(match self.name.as_str() {
            "AllNamespaces" => vec![String::new()],
            "OwnNamespace" => vec![own.into()],
            "SingleNamespace" if self.namespaces.contains(own) => {
                bail!("{own} is the operator's own namespace; use --install-mode OwnNamespace")
            }
            _ => self.namespaces.iter().cloned().collect(),
        })
    }
}

/// The targets of the group to make, or `None` if the one that is there will do.
pub async fn plan(
    cluster: &Cluster,
    mode: Option<&InstallMode>,
    supported: Option<&[String]>,
) -> Result<Option<Vec<String>>> {
    let (own, groups) = (&cluster.namespace, cluster.list(GROUP, "").await?);
    let lacking = |targets: &[String]| {
        modes_for(own, targets).iter().find(|mode| supported.is_some_and(|all| !all.iter().any(|it| it == *mode)))
    };
    let (wanted, offered) = (mode.map(|mode| mode.targets(own)).transpose()?, supported.unwrap_or_default().join(", "));
    if let Some(mode) = wanted.as_deref().and_then(lacking) {
        bail!("the operator does not support {mode}; pass --install-mode with one of [{offered}]");
    }
    let Group { metadata, spec, status } = match groups.as_slice() {
        [group] => serde_json::from_value(group.clone())?,
        [] => {
            let usual = [String::new(), own.clone()]
                .map(|target| vec![target])
                .into_iter()
                .find(|targets| lacking(targets).is_none());
            return wanted
                .or(usual)
                .map(Some)
                .with_context(|| format!("pass --install-mode with one of [{offered}], and its namespaces"));
        }
        all => bail!(
            "it has several OperatorGroups; delete all but one of {}",
            Vec::from_iter(all.iter().map(name)).join(", ")
        ),
    };
    let mut targets = match (spec.target_namespaces, json!(spec.selector) == json!({})) {
        (listed, _) if !listed.is_empty() => listed,
        (_, true) => vec![String::new()],
        (_, false) => status.namespaces,
    };
    targets.sort();
    let about = format!(
        "OperatorGroup {} targets {}",
        metadata.name,
        if targets == [""] { "all namespaces".into() } else { format!("[{}]", targets.join(", ")) }
    );
    ensure!(wanted.is_none_or(|wanted| wanted == targets), "{about}; change it, or leave out --install-mode");
    match lacking(&targets) {
        Some(mode) => bail!("{about}, but the operator does not support {mode}; change it to suit one of [{offered}]"),
        None => Ok(None),
    }
}

pub async fn create(steps: &Steps, cluster: &Cluster, targets: Option<Vec<String>>) -> Result<()> {
    let Some(targets) = targets else { return Ok(()) };
    steps.begin(format!("Creating OperatorGroup {NAME}"));
    let spec = if targets == [""] { json!({}) } else { json!({"targetNamespaces": targets}) };
    cluster.apply(GROUP, json!({"metadata": {"name": NAME}, "spec": spec})).await.map(drop)
}

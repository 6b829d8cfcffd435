//! The flags that give a kind and rights to a script that defines no `module`, and so declares neither.

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};
use kube::core::{ApiResource, GroupVersionKind};
use trimtab_core::{ControllerDescription, Kind, PolicyRule};

use crate::{names::is_dns_label, objects::plainly};

#[derive(Clone, clap::Args)]
pub struct ScriptFlags {
    /// For a script that defines no module: the kind that it reconciles, as in example.org/v1/Site or v1/Secret
    #[arg(long = "for", value_name = "API_VERSION/KIND", value_parser = kind)]
    pub kind: Option<Kind>,

    /// With --for: what it ensures, as in configmaps,deployments.apps
    #[arg(long, value_name = "RESOURCES", value_delimiter = ',', value_parser = resource, requires = "kind")]
    owns: Vec<String>,

    /// With --for: what it gets or lists, in the same form
    #[arg(long, value_name = "RESOURCES", value_delimiter = ',', value_parser = resource, requires = "kind")]
    reads: Vec<String>,

    #[arg(skip)]
    plural: Option<String>,
}

fn kind(text: &str) -> Result<Kind> {
    let parts = text.rsplit_once('/').filter(|(_, kind)| kind.starts_with(|it: char| it.is_ascii_uppercase()));
    let (api_version, kind) = parts.context("write an apiVersion, a slash and a kind, as in example.org/v1/Site")?;
    Ok(Kind::new(api_version, kind))
}

fn resource(text: &str) -> Result<String> {
    let text = text.trim();
    ensure!(text.split('.').all(is_dns_label), "write a plural and its group, as in configmaps or deployments.apps");
    Ok(text.into())
}

impl ScriptFlags {
    /// Asks the cluster for the kind's plural, which is otherwise taken to be regular, and checks the resources.
    pub async fn discover(&mut self, client: &kube::Client) -> Result<()> {
        let Some(kind) = &self.kind else { return Ok(()) };
        let found = kube::discovery::pinned_kind(client, &group_version_kind(kind)).await.map_err(plainly);
        let (found, _) = found.with_context(|| format!("cannot find {kind}; correct --for, or apply its CRD first"))?;
        self.plural = Some(found.plural);
        for name in self.owns.iter().chain(&self.reads) {
            let (plural, group) = name.split_once('.').unwrap_or((name, ""));
            let remedy = || format!("cannot find {name}; write a plural and its group, as in deployments.apps");
            let group = kube::discovery::group(client, group).await.map_err(plainly).with_context(remedy)?;
            ensure!(group.resources_by_stability().iter().any(|(it, _)| it.plural == plural), remedy());
        }
        Ok(())
    }

    /// With the rights that the SDKs would declare for these.
    pub fn complete(&self, controller: &ControllerDescription) -> Result<ControllerDescription> {
        if !controller.is_kindless() {
            ensure!(self.kind.is_none(), "the module declares its own kind and rights; leave out --for");
            return Ok(controller.clone());
        }
        let kind = self.kind.clone().context(
            "the script defines no module, so it declares no kind and no rights; \
             pass them, as in --for example.org/v1/Site --owns configmaps,deployments.apps",
        )?;
        let plural = self.plural.clone().unwrap_or_else(|| ApiResource::from_gvk(&group_version_kind(&kind)).plural);
        let rule = |resource: &str, group: &str, verbs: &str| PolicyRule {
            api_groups: vec![group.into()],
            resources: vec![resource.into()],
            resource_names: Vec::new(),
            verbs: verbs.split(' ').map(String::from).collect(),
        };
        let mut rules = vec![
            rule(&plural, kind.group(), if controller.finalizes { "get list watch patch" } else { "get list watch" }),
            rule(&format!("{plural}/status"), kind.group(), "patch"),
            rule(&format!("{plural}/finalizers"), kind.group(), "update"),
        ];
        for (names, verbs) in [(&self.owns, "get list watch create patch delete"), (&self.reads, "get list watch")] {
            let resources = names.iter().map(|name| name.split_once('.').unwrap_or((name, "")));
            rules.extend(resources.map(|(resource, group)| rule(resource, group, verbs)));
        }
        let mut complete = ControllerDescription { kind, rules, ..controller.clone() };
        complete.ask_for_webhooks();
        Ok(complete)
    }

    /// To pass on to a child process.
    pub fn arguments(&self) -> Vec<OsString> {
        let kind = self.kind.iter().map(|it| format!("--for={}/{}", it.api_version, it.kind));
        let (owns, reads) = (self.owns.iter().map(|it| format!("--owns={it}")), self.reads.iter());
        kind.chain(owns).chain(reads.map(|it| format!("--reads={it}"))).map(OsString::from).collect()
    }
}

fn group_version_kind(kind: &Kind) -> GroupVersionKind {
    GroupVersionKind::gvk(kind.group(), kind.api_version.rsplit('/').next().unwrap_or_default(), &kind.kind)
}

//! Puts an installation in the cluster. Everything is checked before anything is written.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use kube::{
    Client,
    api::{DynamicObject, Patch, PatchParams},
};
use serde_json::{Value, json};
use trimtab_api::{API_VERSION, Scope};

use super::{
    Args,
    crds::FOR_CRD,
    manifests::{INSTALLED_AS, Installation},
    rights,
};
use crate::{
    connect::Connection,
    module::CRD_KIND,
    objects::{api, get, has_code, plainly, text, title},
};

const MANAGER: &str = "trimtab-install";
const CRD_WAIT: Duration = Duration::from_secs(60);

pub struct Installer {
    client: Client,
    address: String,
}

pub struct Steps(Vec<Step>);

struct Step {
    object: Value,
    action: Action,
}

enum Action {
    Create,
    /// Of the object with this UID and version.
    Update(String, String),
    /// A CRD that someone else installed.
    Leave,
}

impl Steps {
    /// Whether there is anything to agree to.
    pub fn grants(&self) -> bool {
        self.0.iter().any(|step| text(&step.object, "/kind").contains("Role"))
    }

    pub fn summary(&self, installation: &Installation<'_>) -> String {
        let runs = self.0.iter().any(|step| step.object["apiVersion"] == API_VERSION);
        let mut summary = if runs { rights::summary(installation) } else { String::new() };
        for step in
            self.0.iter().filter(|step| step.object["kind"] == CRD_KIND && !matches!(step.action, Action::Leave))
        {
            let roles = match self.0.iter().filter(|role| goes_with(&role.object, &step.object)).count() {
                0 => "",
                1 => ", and adds it to the role view",
                _ => ", and adds it to the roles view, edit and admin",
            };
            summary += &format!("It brings the cluster-wide {}{roles}.\n", title(&step.object));
        }
        summary
    }
}

fn goes_with(role: &Value, crd: &Value) -> bool {
    role["metadata"]["annotations"][FOR_CRD] == crd["metadata"]["name"]
}

impl Installer {
    pub async fn connect(connection: &Connection) -> Result<Self> {
        let config = connection.config().await?;
        Ok(Self { address: config.cluster_url.to_string(), client: config.try_into()? })
    }

    /// Null if there is no such installation.
    pub async fn installed_spec(&self, args: &Args, name: &str) -> Result<Value> {
        let [own, other] = [args.setup.cluster, !args.setup.cluster].map(|cluster| {
            let scope = if cluster { Scope::Cluster } else { Scope::Namespaced };
            let metadata = json!({"name": name, "namespace": (!cluster).then_some(&args.namespace)});
            json!({"apiVersion": API_VERSION, "kind": scope.kind(), "metadata": metadata})
        });
        // A tenant may not look at ClusterReconcilers, and has installed none.
        if let Ok(Some(twin)) = get(&self.client, &other).await
            && twin.metadata.annotations.unwrap_or_default().get(INSTALLED_AS)
                == Some(&format!("{}/{name}", args.namespace))
        {
            bail!(
                "this is installed as {}, and both would run; delete that first, or pass another --name",
                title(&other)
            );
        }
        let installed = get(&self.client, &own).await.map_err(plainly);
        let installed = installed.with_context(|| format!("cannot read {} from {}", title(&own), self.address))?;
        Ok(installed.map(|reconciler| reconciler.data["spec"].clone()).unwrap_or_default())
    }

    pub async fn survey(&self, installation: &Installation<'_>, objects: Vec<Value>) -> Result<Steps> {
        let mut steps = Vec::<Step>::new();
        for object in objects {
            // Who may use someone else's kind is not ours to say.
            if steps.iter().any(|step| matches!(step.action, Action::Leave) && goes_with(&object, &step.object)) {
                continue;
            }
            let is_crd = object["kind"] == CRD_KIND;
            if object["apiVersion"] == API_VERSION {
                let advice = "have an administrator run `trimtab crds | kubectl apply --server-side -f -`";
                ensure!(
                    self.serves(API_VERSION, text(&object, "/kind")).await?,
                    "the cluster lacks Trimtab's CRDs; {advice}"
                );
            }
            let action = match get(&self.client, &object).await {
                Ok(None) => Action::Create,
                Ok(Some(live)) => match live.metadata.annotations.unwrap_or_default().get(INSTALLED_AS) {
                    Some(owner) if *owner == installation.owner() => Action::Update(
                        live.metadata.uid.unwrap_or_default(),
                        live.metadata.resource_version.unwrap_or_default(),
                    ),
                    _ if is_crd => Action::Leave,
                    _ => bail!(
                        "{} exists and was not made by this installation, so nothing was changed; pass another --name",
                        title(&object)
                    ),
                },
                Err(error) if is_crd && has_code(&error, 403) => {
                    ensure!(
                        self.serves_crd(&object).await?,
                        "you may not install {}; have an administrator run this command with --crds only",
                        title(&object)
                    );
                    Action::Leave
                }
                Err(error) => {
                    return Err(plainly(error).context(format!(
                        "cannot read {} from {}",
                        title(&object),
                        self.address
                    )));
                }
            };
            steps.push(Step { object, action });
        }
        Ok(Steps(steps))
    }

    pub async fn carry_out(&self, Steps(steps): Steps) -> Result<()> {
        for step in &steps {
            match self.apply(step, true).await {
                // A binding is checked against its role, which a dry run has not made.
                Err(_) if text(&step.object, "/kind").ends_with("Binding") => {}
                Err(error) if has_code(&error, 404) => bail!("{}; create it first", plainly(error)),
                Err(error) => {
                    return Err(
                        plainly(error).context(format!("nothing was changed, as {} was refused", title(&step.object)))
                    );
                }
                Ok(_) => {}
            }
        }
        for step in &steps {
            let advice = || format!("cannot write {}; running this again picks up from there", title(&step.object));
            let version = self.apply(step, false).await.map_err(plainly).with_context(advice)?;
            let done = match &step.action {
                Action::Create => "created",
                Action::Update(_, former) if version.as_ref() == Some(former) => "unchanged",
                Action::Update(..) => "updated",
                Action::Leave => "left as it is: someone else installed it",
            };
            crate::print(&format!("{} {done}\n", title(&step.object)))?;
        }
        // So that objects of these kinds can be applied as soon as this returns.
        let deadline = Instant::now() + CRD_WAIT;
        for crd in steps.iter().filter(|step| step.object["kind"] == CRD_KIND && !matches!(step.action, Action::Leave))
        {
            while !self.serves_crd(&crd.object).await? {
                ensure!(Instant::now() < deadline, "{} is still not served; see its conditions", title(&crd.object));
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        Ok(())
    }

    /// Returns the resourceVersion that the object then has.
    async fn apply(&self, step: &Step, dry_run: bool) -> kube::Result<Option<String>> {
        let mut object = step.object.clone();
        match &step.action {
            // No object has this version, so one that has appeared since the survey is not taken over.
            Action::Create => object["metadata"]["resourceVersion"] = json!("1"),
            Action::Update(uid, _) => object["metadata"]["uid"] = json!(uid),
            Action::Leave => return Ok(None),
        }
        let parameters = PatchParams { dry_run, ..PatchParams::apply(MANAGER).force() };
        let api = api(&self.client, &object);
        let mut request = kube::core::Request::new(api.resource_url())
            .patch(text(&object, "/metadata/name"), &parameters, &Patch::Apply(()))
            .map_err(kube::Error::BuildRequest)?;
        *request.body_mut() = trimtab_kube::yaml_safe_json(&object).into();
        Ok(self.client.request::<DynamicObject>(request).await?.metadata.resource_version)
    }

    async fn serves_crd(&self, crd: &Value) -> Result<bool> {
        let versions = crd["spec"]["versions"].as_array().into_iter().flatten();
        for version in versions.filter(|version| version["served"] == true) {
            let api_version = format!("{}/{}", text(crd, "/spec/group"), text(version, "/name"));
            if !self.serves(&api_version, text(crd, "/spec/names/kind")).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn serves(&self, api_version: &str, kind: &str) -> Result<bool> {
        match self.client.list_api_group_resources(api_version).await {
            Ok(list) => Ok(list.resources.iter().any(|resource| resource.kind == kind)),
            Err(error) if has_code(&error, 404) => Ok(false),
            Err(error) => Err(plainly(error).context(format!("cannot ask {} what it serves", self.address))),
        }
    }
}

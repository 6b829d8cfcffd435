//! Writes an installation to the cluster.
//!
//! Every object is read and dry-run before the first is written, and an object that this installation did not make is
//! never taken over. The writes are not atomic, but repeating the command after a failure completes them.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::{
    Client, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
};
use serde_json::{Value, json};
use trimtab_api::{API_VERSION, ReconcilerStatus, Scope};

use super::{
    Args, Crds, conversion,
    crds::FOR_CRD,
    former_rights::keep_former,
    manifests::{Choices, Installation, is_installed_as},
    rights,
};
use crate::{
    connect::Connection,
    module::{CRD_KIND, Loaded},
    objects::{api, get, has_code, plainly, stub, text, title},
    reconciler::Handle,
    spec_flags::fields_of,
};

const MANAGER: &str = "trimtab-install";
/// Every replica may have to compile the module first.
const CONVERSION_WAIT: Duration = Duration::from_secs(300);
const CRD_WAIT: Duration = Duration::from_secs(60);

pub struct Installer {
    pub client: Client,
    address: String,
}

pub struct Steps(Vec<Step>);

struct Step {
    object: Value,
    action: Action,
    /// The rules or destinations that only earlier revisions ask for.
    kept: Vec<Value>,
    /// A merge patch to follow the apply.
    then: Option<Value>,
    /// For a CRD that is written in two steps: what it is to be once the host converts it.
    once_converted: Option<Value>,
}

enum Action {
    Create,
    /// Holds the UID and the resourceVersion of the live object.
    Update(String, String),
    /// A CRD that someone else installed.
    Leave,
}

impl Steps {
    /// Whether a role or a binding is written, which the user must agree to.
    pub fn grants(&self) -> bool {
        self.0.iter().any(|step| text(&step.object, "/kind").contains("Role"))
    }

    pub fn summary(&self, installation: &Installation<'_>) -> String {
        let runs = self.0.iter().any(|step| step.object["apiVersion"] == API_VERSION);
        let mut summary = if runs { rights::summary(installation) } else { String::new() };
        summary += &rights::kept(&Vec::from_iter(self.0.iter().flat_map(|step| step.kept.clone())));
        for crd in self.crds_to_write() {
            let roles = match self.0.iter().filter(|role| goes_with(&role.object, crd)).count() {
                0 => "",
                1 => ", and adds it to the role view",
                _ => ", and adds it to the roles view, edit and admin",
            };
            summary += &format!("It brings the cluster-wide {}{roles}.\n", title(crd));
        }
        summary
    }

    pub fn crds_to_write(&self) -> impl Iterator<Item = &Value> {
        let written = self.0.iter().filter(|step| !matches!(step.action, Action::Leave));
        written.map(|step| &step.object).filter(|object| object["kind"] == CRD_KIND)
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

    /// Plans an install or an update, which keeps each installed choice that is not given again. The rights may
    /// depend on the config, so the module is described with the config that it will really have.
    pub async fn plan<'a>(&self, args: &Args, loaded: &'a Loaded, given: Choices) -> Result<Installation<'a>> {
        let fresh = Installation::plan(args, loaded, given.clone()).await;
        // A module that needs a config does not even give its name without one.
        let name = args.name.as_deref().or(fresh.as_ref().ok().map(|installation| installation.name.as_str()));
        let Some(name) = name else {
            return fresh.map_err(|error| anyhow!("{error}\nTo keep the config of an installation, pass its --name."));
        };
        let installed = if args.crds == Some(Crds::Only) { Value::Null } else { self.installed(args, name).await? };
        let (spec, history) = (&installed["spec"], installed["status"]["history"].as_array().into_iter().flatten());
        if spec.is_null() {
            return fresh;
        }
        let oci = &spec["module"]["oci"];
        let choices = Choices {
            config: given.config.or(spec["config"].as_object().cloned()),
            pull_secret: given.pull_secret.or(oci["pullSecret"]["name"].as_str().map(str::to_owned)),
            verify: given.verify.or(oci.get("verify").cloned()),
            signature: given.signature,
            fields: [fields_of(&installed, MANAGER), given.fields].concat(),
            former_revisions: (history.chain([&installed["status"]["active"]]).filter(|_| !args.drop_former_rights))
                .filter_map(|it| Some(it["revision"].as_str()?.to_owned()))
                .collect(),
        };
        Installation::plan(args, loaded, choices).await
    }

    /// Null if there is no such installation.
    async fn installed(&self, args: &Args, name: &str) -> Result<Value> {
        let mut scopes = [Scope::Namespaced, Scope::Cluster];
        if args.setup.cluster {
            scopes.reverse();
        }
        let [own, other] = scopes.map(|scope| stub(API_VERSION, scope.kind(), &args.namespace, name));
        // A user who may not read ClusterReconcilers has installed none.
        let twin = get(&self.client, &other).await.ok().flatten();
        let has_twin = twin.is_some_and(|twin| is_installed_as(&twin, &args.namespace, name));
        let advice = "delete that first, or pass another --name";
        ensure!(!has_twin, "this is installed as {}, and both would run; {advice}", title(&other));
        let installed = get(&self.client, &own).await.map_err(plainly);
        let installed = installed.with_context(|| format!("cannot read {} from {}", title(&own), self.address))?;
        Ok(installed.map(|reconciler| json!(reconciler)).unwrap_or_default())
    }

    pub async fn steps_for(&self, installation: &Installation<'_>, objects: Vec<Value>) -> Result<Steps> {
        let mut steps = Vec::<Step>::new();
        for mut object in objects {
            // Access to a kind is up to whoever installed its CRD, so that CRD gets no roles.
            if steps.iter().any(|step| matches!(step.action, Action::Leave) && goes_with(&object, &step.object)) {
                continue;
            }
            let is_crd = object["kind"] == CRD_KIND;
            let title = title(&object);
            if object["apiVersion"] == API_VERSION {
                let advice = "have an administrator run `trimtab crds | kubectl apply --server-side -f -`";
                let is_served = self.serves(API_VERSION, text(&object, "/kind")).await?;
                ensure!(is_served, "the cluster lacks Trimtab's CRDs; {advice}");
            }
            let live = get(&self.client, &object).await;
            let is_for_crd = object["metadata"]["annotations"][FOR_CRD].is_string();
            let kept =
                (!is_for_crd).then(|| keep_former(&mut object, &json!(live.as_ref().ok()), &installation.revisions()));
            let then = match &live {
                Ok(Some(live)) if object["apiVersion"] == API_VERSION => {
                    installation.keep_until_cleared(&mut object["spec"], &live.data["spec"]);
                    installation.clearing()
                }
                Ok(Some(live)) if object["kind"] == "ConfigMap" => installation.dropping_other_files(&live.data),
                _ => None,
            };
            let mut once_converted = None;
            if conversion::is_converted(&object, &installation.controller) {
                let live = json!(live.as_ref().ok());
                once_converted = conversion::staged(&object, &live).map(|it| std::mem::replace(&mut object, it));
                conversion::check_first_step(&object, &live)?;
            }
            let action = match live {
                Ok(None) => Action::Create,
                Ok(Some(live)) if is_installed_as(&live, &installation.namespace, &installation.name) => {
                    Action::Update(live.uid().unwrap_or_default(), live.resource_version().unwrap_or_default())
                }
                Ok(Some(_)) if is_crd => Action::Leave,
                Ok(Some(_)) => bail!(
                    "{title} exists and was not made by this installation, so nothing was changed; pass another --name"
                ),
                Err(error) if is_crd && has_code(&error, 403) => {
                    let advice = "have an administrator run this command with --crds only";
                    ensure!(self.serves_crd(&object).await?, "you may not install {title}; {advice}");
                    Action::Leave
                }
                Err(error) => return Err(plainly(error).context(format!("cannot read {title} from {}", self.address))),
            };
            let once_converted = once_converted.filter(|_| !matches!(action, Action::Leave));
            steps.push(Step { then, once_converted, object, action, kept: kept.unwrap_or_default() });
        }
        Ok(Steps(steps))
    }

    pub async fn install(&self, steps: Steps, installation: &Installation<'_>) -> Result<()> {
        for step in &steps.0 {
            match self.apply(step, true).await {
                // A binding is checked against its role, which a dry run has not made.
                Err(_) if text(&step.object, "/kind").ends_with("Binding") => {}
                Err(error) if has_code(&error, 404) => bail!("{}; create it first", plainly(error)),
                Err(error) => {
                    let context = format!("nothing was changed, as {} was refused", title(&step.object));
                    return Err(plainly(error).context(context));
                }
                Ok(_) => {}
            }
        }
        for step in &steps.0 {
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
        for crd in steps.crds_to_write() {
            self.await_served(crd).await?;
        }
        let Some(whole) = steps.0.iter().find_map(|step| step.once_converted.as_ref()) else { return Ok(()) };
        if steps.0.iter().all(|step| step.object["apiVersion"] != API_VERSION) {
            eprintln!(
                "The new versions of {} are not served yet. Run this again once the module is active.",
                title(whole)
            );
            return Ok(());
        }
        let done = self.serve_new_versions(whole, installation).await;
        done.with_context(|| {
            format!("the new versions of {} are not served yet; mend this, and run the command again", title(whole))
        })
    }

    async fn serve_new_versions(&self, crd: &Value, installation: &Installation<'_>) -> Result<()> {
        eprintln!("Waiting for the host to convert {}.", title(crd));
        let (handle, revision) =
            (Handle::new(self.client.clone(), None, &installation.name), installation.revisions().new);
        let is_served =
            |status: &ReconcilerStatus| status.webhooks.as_ref().is_some_and(|it| it.served_revision == revision);
        handle.await_status(CONVERSION_WAIT, is_served).await?;
        let live = get(&self.client, crd).await.map_err(plainly)?.context("it has been deleted")?;
        ensure!(
            conversion::is_converted_by(&json!(live), &installation.name),
            "the host has not set its conversion; see `trimtab status`"
        );
        let action = Action::Update(live.uid().unwrap_or_default(), String::new());
        let step = Step { object: crd.clone(), action, kept: Vec::new(), then: None, once_converted: None };
        self.apply(&step, false).await.map_err(plainly)?;
        self.await_served(crd).await?;
        crate::print(&format!("{} now serves all its versions\n", title(crd)))?;
        handle.await_ready(CRD_WAIT).await.err().iter().for_each(crate::print_error);
        Ok(())
    }

    /// So that its objects can be applied as soon as the command returns.
    async fn await_served(&self, crd: &Value) -> Result<()> {
        let deadline = Instant::now() + CRD_WAIT;
        while !self.serves_crd(crd).await? {
            ensure!(Instant::now() < deadline, "{} is still not served; see its conditions", title(crd));
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    /// Returns the resourceVersion that the object then has.
    async fn apply(&self, step: &Step, dry_run: bool) -> kube::Result<Option<String>> {
        let mut object = step.object.clone();
        match &step.action {
            // No object has this version, so one that has appeared since it was read is not taken over.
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
        let mut written = self.client.request::<DynamicObject>(request).await?;
        if let Some(patch) = step.then.as_ref().filter(|_| !dry_run) {
            written = api.patch(&written.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
        }
        Ok(written.metadata.resource_version)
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

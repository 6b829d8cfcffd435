//! Loads a module from a file or a registry, and checks what it says about itself. The module is no more trusted here
//! than on a host, so it is compiled and run in the same sandbox.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Map, Value, json};
use trimtab_core::{
    ControllerDescription, Description, Failure, Guest, Limits, Loader, Module, RunError, egress::Grants,
    limits::Bytes, memory::Account,
};
use trimtab_modules::{
    DEFAULT_MAX_SIZE,
    oci::{Image, Registries, Signatures},
    signature::PublicKey,
};
use trimtab_sandbox::{CompileLimits, Sandbox, SandboxSettings};

use crate::{files, names::is_dns_label, registry, script};

pub const CRD_KIND: &str = "CustomResourceDefinition";
pub const CONFIG_MAP_CAPACITY: usize = 1 << 20;
/// Far above a host's limit, which exists to protect other tenants.
const MAX_COMPILE_TIME: Duration = Duration::from_mins(30);
/// The concurrency of a shadow run, which `trimtab diff` makes.
const RUNS_AT_ONCE: u32 = 4;

pub struct Loaded {
    pub module: Module,
    /// The image as it was named, and by digest.
    pub image: Option<(Image, Image)>,
    pub guest: Arc<dyn Guest>,
    pub sandbox: Arc<Sandbox>,
}

impl Loaded {
    /// `place` is a file or `oci://REFERENCE`. With `keys`, an image must be signed by one of them.
    pub async fn fetch(place: &Path, access: &registry::Flags, keys: &[PublicKey]) -> Result<Self> {
        let unusable = || format!("cannot use {}", place.display());
        let (module, image) = match place.to_str().filter(|place| place.starts_with("oci://")) {
            Some(reference) => pull(reference.parse()?, access, keys).await.with_context(unusable)?,
            None if script::is_script(place) => (script::read(place).with_context(unusable)?.to_module(), None),
            None => {
                let stored = files::read(place, DEFAULT_MAX_SIZE)?;
                (trimtab_modules::unpack(&stored, DEFAULT_MAX_SIZE).with_context(unusable)?, None)
            }
        };
        Self::load(module, image).await.with_context(unusable)
    }

    /// `stored` may be gzipped.
    pub async fn of_bytes(stored: &[u8]) -> Result<Self> {
        Self::load(trimtab_modules::unpack(stored, DEFAULT_MAX_SIZE)?, None).await
    }

    async fn load(module: Module, image: Option<(Image, Image)>) -> Result<Self> {
        let defaults = crate::run::default_settings()?;
        let memory = Bytes(RUNS_AT_ONCE as usize * defaults.ceilings.memory.0);
        let sandbox = Sandbox::new(SandboxSettings {
            instances: RUNS_AT_ONCE,
            compiler: crate::sandbox::compiler()?,
            compile_limits: CompileLimits { time: MAX_COMPILE_TIME, ..CompileLimits::default() },
            total_memory: memory,
            tenant_memory: memory,
            tenant_code: Bytes(usize::MAX),
            // A large module takes many seconds to compile, and is named in one command after another.
            cache: defaults.pulled,
            interpreters: crate::sandbox::interpreter_folders(),
            own_memory: Account::default(),
        })?;
        let guest = sandbox.load(&module, &Account::default()).await?;
        Ok(Self { module, image, guest, sandbox: sandbox.into() })
    }

    pub async fn describe(&self, config: Option<&Map<String, Value>>) -> Result<Description> {
        let json = config.map_or(Ok("{}".to_owned()), serde_json::to_string)?;
        self.guest.describe(&json, &Limits::default()).await.map_err(|error| match error {
            RunError::Config(why) => anyhow!("the module refused its config; give a valid one with --config: {why}"),
            other => anyhow!("{}", Failure::from(other).message()),
        })
    }
}

async fn pull(image: Image, access: &registry::Flags, keys: &[PublicKey]) -> Result<(Module, Option<(Image, Image)>)> {
    let registries = Registries::new(access.policy(None)?);
    let mut repository = registries.open(&image, registry::docker_credentials(&image)?)?;
    let manifest = repository.resolve().await?;
    if !keys.is_empty() {
        let mut signatures = Signatures::default();
        let failure = repository.find_signers(manifest, keys, &mut signatures).await?;
        if !keys.iter().any(|key| signatures.include_one_by(key)) {
            failure.map_or(Ok(()), Err)?;
            bail!("it is not signed by that key; sign {manifest} with `cosign sign --key`");
        }
    }
    let layer = repository.layer(manifest, DEFAULT_MAX_SIZE).await?;
    let stored = repository.download(&layer, Some(&registry::progress_bar("pulling")?)).await?;
    let module = trimtab_modules::unpack(&stored, DEFAULT_MAX_SIZE)?;
    let pinned = image.pinned_to(manifest);
    Ok((module, Some((image, pinned))))
}

pub fn choose_controller<'a>(description: &'a Description, name: Option<&str>) -> Result<&'a ControllerDescription> {
    description.controller(name).map_err(|why| anyhow!("{why}; choose one with --controller"))
}

pub fn egress_of(controller: &ControllerDescription) -> Result<Grants> {
    let entries = controller.egress.iter().map(String::as_str);
    Grants::parse(entries).map_err(|why| anyhow!("fix the module, in whose egress {why}"))
}

/// The module's CRDs. They are applied with the rights of whoever installs, so nothing but a CRD gets through.
pub fn crds_of(description: &Description) -> Result<Vec<Value>> {
    let crds = description.crd_objects().context("a CRD of the module is not valid YAML")?;
    let rebuild = |crd: &Value| {
        let (group, plural) = (crd["spec"]["group"].as_str()?, crd["spec"]["names"]["plural"].as_str()?);
        let name = format!("{plural}.{group}");
        let is_crd = crd["apiVersion"] == "apiextensions.k8s.io/v1" && crd["kind"] == CRD_KIND;
        (is_crd && crd["metadata"]["name"] == name && name.split('.').all(is_dns_label)).then_some(())?;
        let map = |field: &str| crd["metadata"][field].as_object().cloned().unwrap_or_default();
        let metadata = json!({"name": name, "labels": map("labels"), "annotations": map("annotations")});
        Some(json!({"apiVersion": crd["apiVersion"], "kind": CRD_KIND, "metadata": metadata, "spec": crd["spec"]}))
    };
    let crds = crds.iter().map(rebuild).collect::<Option<_>>();
    crds.context("the module ships something that is not a well-named apiextensions.k8s.io/v1 CRD; fix the module")
}

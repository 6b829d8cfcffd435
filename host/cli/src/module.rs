//! A module that a user names, loaded so that it can be asked about itself.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Map, Value};
use trimtab_core::{Description, Failure, Guest, Limits, Loader, Module, RunError, limits::Bytes, yaml};
use trimtab_modules::{
    DEFAULT_MAX_SIZE,
    oci::{Image, Registries},
    signature::PublicKey,
};
use trimtab_sandbox::{CompileLimits, Sandbox, Settings};

use crate::{files, project::Project, registry};

const MAX_CONFIG_FILE: Bytes = Bytes::mib(1);
/// A host's limit is there for its other tenants. On a user's machine, the compiler gives way to whatever else is building.
const MAX_COMPILE_TIME: Duration = Duration::from_mins(30);
/// As many as a shadow run has.
const RUNS_AT_ONCE: u32 = 4;

pub struct Loaded {
    pub module: Module,
    /// The image as it was named, and by digest.
    pub image: Option<(Image, Image)>,
    pub guest: Arc<dyn Guest>,
    pub sandbox: Arc<Sandbox>,
}

impl Loaded {
    /// `place` is a file, a project's folder or `oci://REFERENCE`. With `keys`, an image must be signed by one of them.
    pub async fn from(place: &Path, access: &registry::Access, keys: &[PublicKey]) -> Result<Self> {
        let unusable = || format!("cannot use {}", place.display());
        let (module, image) = match place.to_str().filter(|place| place.starts_with("oci://")) {
            Some(reference) => pull(reference.parse()?, access, keys).await.with_context(unusable)?,
            None if place.is_dir() => return Project::find(place)?.load().await,
            None => {
                let stored = files::read(place, DEFAULT_MAX_SIZE)?;
                (trimtab_modules::unpack(&stored, DEFAULT_MAX_SIZE).with_context(unusable)?, None)
            }
        };
        Self::load(module, image).await.with_context(unusable)
    }

    /// They may be gzipped.
    pub async fn of_bytes(stored: &[u8]) -> Result<Self> {
        Self::load(trimtab_modules::unpack(stored, DEFAULT_MAX_SIZE)?, None).await
    }

    async fn load(module: Module, image: Option<(Image, Image)>) -> Result<Self> {
        // It is a stranger's code here too, so it runs in the sandbox.
        let usual = crate::run::usual_settings()?;
        let memory = Bytes(RUNS_AT_ONCE as usize * usual.ceilings.memory.0);
        let sandbox = Sandbox::new(Settings {
            instances: RUNS_AT_ONCE,
            compiler: crate::sandbox::compiler()?,
            compile_limits: CompileLimits { time: MAX_COMPILE_TIME, ..CompileLimits::default() },
            total_memory: memory,
            tenant_memory: memory,
            tenant_code: Bytes(usize::MAX),
            // A large module takes many seconds to compile, and is named in one command after another.
            cache: usual.pulled,
        })?;
        let guest = sandbox.load(&module, "").await?;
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

async fn pull(image: Image, access: &registry::Access, keys: &[PublicKey]) -> Result<(Module, Option<(Image, Image)>)> {
    let registries = Registries::new(access.policy(None)?);
    let mut repository = registries.open(&image, registry::docker_credentials(&image)?)?;
    let manifest = repository.resolve().await?;
    if !keys.is_empty() {
        let signatures = repository.signatures(manifest).await?;
        if !keys.iter().any(|key| signatures.include_one_by(key)) {
            signatures.check_complete()?;
            bail!("it is not signed by that key; sign {manifest} with `cosign sign --key`");
        }
    }
    let stored = repository.pull(manifest, DEFAULT_MAX_SIZE, Some(&registry::progress_bar("pulling")?)).await?;
    let module = trimtab_modules::unpack(&stored, DEFAULT_MAX_SIZE)?;
    let pinned = image.pinned_to(manifest);
    Ok((module, Some((image, pinned))))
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
    ensure!(
        serde_json::to_vec(&config)?.len() <= limit.0,
        "the config in {} is over the limit of {limit}",
        path.display()
    );
    Ok(config)
}

//! Gets a module's bytes from where the spec says they are, and checks who has signed them.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use trimtab_api::OciSource;
use trimtab_core::{Digest, Failure, Module, RunError, queue::Key};
use trimtab_modules::{
    oci::{Credentials, Image, Repository},
    signature::PublicKey,
};

use crate::{client::Resource, host::Host, object::Object, runner::Tenant};

/// Where the spec says that the module is.
#[derive(Clone)]
pub(super) enum Source {
    ConfigMap { config_map: Arc<Object>, key: String },
    Oci(OciSource),
}

/// Where exactly a module came from: enough to get the same one again.
#[derive(Clone)]
pub(super) enum Origin {
    /// Its bytes as they were stored: in base64, and perhaps gzipped.
    ConfigMap(Arc<str>),
    Oci {
        pinned: Arc<Image>,
        module: Digest,
        pull_secret: Option<Key>,
    },
}

impl Origin {
    /// The module, for a Reconciler that has been given it before.
    ///
    /// This is the only reader of pulled modules on disk. A first pull always goes to the registry,
    /// so naming a digest gets nobody a module that someone else's credentials fetched.
    pub async fn fetch_again(&self, tenant: &Tenant) -> Result<Module, Failure> {
        let host = &tenant.host;
        let (pinned, digest, pull_secret) = match self {
            Self::ConfigMap(encoded) => return unpack(host, encoded).await,
            Self::Oci { pinned, module, pull_secret } => (pinned, *module, pull_secret),
        };
        host.settings.registries.admit(pinned)?;
        let shelf = host.settings.pulled.clone();
        let kept = blocking(move || shelf?.find(&file_name(digest), |_, bytes| Digest::of(bytes) == digest)).await?;
        if let Some((_, bytes)) = kept {
            return Ok(Module::new(bytes));
        }
        let mut repository = open(tenant, pinned, pull_secret.as_ref()).await?;
        let manifest = repository.resolve().await?;
        let module = repository.pull(manifest, host.settings.max_module_size, None).await?;
        keep(host, &module).await?;
        Ok(module)
    }
}

fn file_name(module: Digest) -> String {
    format!("{}.wasm", module.hex())
}

/// Puts a pulled module on disk, for a restart during an outage of its registry.
pub(super) async fn keep(host: &Host, module: &Module) -> Result<(), Failure> {
    let (shelf, module) = (host.settings.pulled.clone(), module.clone());
    if let Some(Err(error)) = blocking(move || Some(shelf?.put(&file_name(module.digest()), module.bytes()))).await? {
        tracing::warn!(%error, "cannot write to --cache-dir; a restart will need the registry");
    }
    Ok(())
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(|error| RunError::Host(error.to_string()).into())
}

pub(super) async fn unpack(host: &Host, encoded: &str) -> Result<Module, Failure> {
    let stored = BASE64_STANDARD.decode(encoded).map_err(|error| RunError::Host(error.to_string()))?;
    let max_size = host.settings.max_module_size;
    Ok(blocking(move || trimtab_modules::unpack(&stored, max_size)).await??)
}

/// The value of `key` in base64.
pub(super) fn entry(config_map: &Object, key: &str) -> Result<String, Failure> {
    let (name, content) = (&config_map.key, config_map.read::<Value>()?);
    // kubectl stores a file as text if it happens to be UTF-8, as an empty one is.
    let as_text = || content["data"][key].as_str().map(|text| BASE64_STANDARD.encode(text));
    content["binaryData"][key].as_str().map(str::to_owned).or_else(as_text).ok_or_else(|| {
        let keys = ["binaryData", "data"].into_iter().filter_map(|part| content[part].as_object()).flatten();
        let keys: Vec<_> = keys.map(|(key, _)| key).collect();
        let message =
            format!("ConfigMap {name} has no key {key:?}; add it, or set spec.module.configMap.key to one of {keys:?}");
        Failure::terminal("ModuleNotFound", message)
    })
}

/// The repository of `image`, with the credentials in `pull_secret` as the ServiceAccount reads them.
pub(super) async fn open<'a>(
    tenant: &'a Tenant,
    image: &Image,
    pull_secret: Option<&Key>,
) -> Result<Repository<'a>, Failure> {
    tenant.host.settings.registries.admit(image)?;
    let Some(key) = pull_secret else { return Ok(tenant.host.registries.open(image, None)?) };
    let unusable = |why: &str| {
        let advice = "make one with `kubectl create secret docker-registry`, or correct spec.module.oci.pullSecret";
        Failure::terminal("InvalidPullSecret", format!("cannot use Secret {key}: {why}; {advice}"))
    };
    let secret = tenant.cache.client.get(&Resource::known("v1", "Secret", "secrets", true), key, None).await;
    let secret = secret.map_err(|error| error.during("reading the pull secret"))?;
    let secret: Value = secret.ok_or_else(|| unusable("it does not exist"))?.read()?;
    let config = secret["data"][".dockerconfigjson"].as_str().and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    let config = config.ok_or_else(|| unusable("it has no key .dockerconfigjson"))?;
    let credentials = Credentials::from_docker_config(&config, image.registry()).map_err(|why| unusable(&why))?;
    Ok(tenant.host.registries.open(image, Some(credentials))?)
}

/// The host's trusted keys that signed a ConfigMap's module, by the signature in `<key>.sig`.
pub(super) fn verify_entry(
    host: &Host,
    config_map: &Object,
    key: &str,
    module: &Module,
) -> Result<Vec<String>, Failure> {
    let signature =
        entry(config_map, &format!("{key}.sig")).ok().and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    let signature = String::from_utf8(signature.unwrap_or_default()).unwrap_or_default();
    let remedy = format!("sign it with `cosign sign-blob`, and put the bundle in the ConfigMap's key {key}.sig");
    signers(&host.settings.trusted_keys, |it| it.signed_blob(module.bytes(), &signature), HOSTS_KEYS, &remedy)
}

/// The host's trusted keys that signed `manifest`. One of the spec's own must have too, if it has any.
pub(super) async fn verify_image(
    host: &Host,
    oci: &OciSource,
    repository: &mut Repository<'_>,
    manifest: Digest,
) -> Result<Vec<String>, Failure> {
    let own = oci.verify.iter().flat_map(|verify| &verify.public_keys).map(|pem| PublicKey::parse_all(pem));
    let own = own
        .collect::<Result<Vec<_>, _>>()
        .map_err(|why| Failure::terminal("InvalidSpec", format!("a key of spec.module.oci.verify is unusable: {why}")))?
        .concat();
    if own.is_empty() && host.settings.trusted_keys.is_empty() {
        return Ok(Vec::new());
    }
    let signatures = repository.signatures(manifest).await?;
    let signed = |key: &PublicKey| signatures.iter().any(|signature| key.made(signature));
    let remedy = format!("sign {manifest} with `cosign sign --key`");
    signers(&own, signed, "a key of spec.module.oci.verify", &remedy)?;
    signers(&host.settings.trusted_keys, signed, HOSTS_KEYS, &remedy)
}

const HOSTS_KEYS: &str = "a key that the host requires (--trusted-key)";

fn signers(
    required: &[PublicKey],
    signed: impl Fn(&PublicKey) -> bool,
    whose: &str,
    remedy: &str,
) -> Result<Vec<String>, Failure> {
    let signers: Vec<_> = required.iter().filter(|key| signed(key)).map(PublicKey::id).collect();
    if signers.is_empty() && !required.is_empty() {
        return Err(Failure::terminal(
            "SignatureNotVerified",
            format!("the module is not signed by {whose}; {remedy}"),
        ));
    }
    Ok(signers)
}

//! Checks who has signed a module. Each check gives those of the host's trusted keys that did.

use base64::{Engine, prelude::BASE64_STANDARD};
use trimtab_api::OciSource;
use trimtab_core::{Digest, Failure, Module, Reason};
use trimtab_kube::Object;
use trimtab_modules::{
    oci::{Repository, Signatures},
    signature::PublicKey,
};

use super::{LoadPermit, RevisionLoader, config_map::entry};
use crate::services::Services;

const HOSTS_KEYS: &str = "a key that the host requires (--trusted-key)";
const MAX_OWN_KEYS: usize = 16;

/// For a ConfigMap's module, by the signature in `<key>.sig`.
pub(super) async fn of_entry(
    services: &Services,
    permit: &LoadPermit,
    (config_map, key): (&Object, &str),
    module: &Module,
) -> Result<Vec<String>, Failure> {
    let signature = entry(config_map, &format!("{key}.sig"));
    let signature = signature.ok().and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    let signature = String::from_utf8(signature.unwrap_or_default()).unwrap_or_default();
    let remedy = format!("sign it with `cosign sign-blob`, and put the bundle in the ConfigMap's key {key}.sig");
    let (trusted, module) = (services.settings.trusted_keys.clone(), module.clone());
    let refusal = format!("{HOSTS_KEYS}; {remedy}");
    let check = move || {
        let forms = module.forms();
        signers(&trusted, |key| forms.iter().any(|it| key.signed_blob(it.bytes(), &signature)), &refusal)
    };
    permit.work(check).await?
}

/// For an image. One of the spec's own keys must have signed too, if it has any. `signatures` has what earlier attempts
/// found.
pub(super) async fn of_image(
    loader: &RevisionLoader,
    oci: &OciSource,
    repository: &mut Repository<'_>,
    manifest: Digest,
    signatures: &mut Signatures,
) -> Result<Vec<String>, Failure> {
    let (own, trusted) = (own_keys(oci)?, loader.live.services.settings.trusted_keys.clone());
    if own.is_empty() && trusted.is_empty() {
        return Ok(Vec::new());
    }
    let failure = repository.find_signers(manifest, &[&own[..], &trusted].concat(), signatures).await;
    let failure = failure.map_err(|error| loader.heed(error))?;
    let signed = |key: &PublicKey| signatures.include_one_by(key);
    let refusal = |whose: &str| format!("{whose}; sign {manifest} with `cosign sign --key`");
    let verified = signers(&own, signed, &refusal("a key of spec.module.oci.verify"));
    let verified = verified.and_then(|_| signers(&trusted, signed, &refusal(HOSTS_KEYS)));
    verified.map_err(|unsigned| failure.map_or(unsigned, Failure::from))
}

fn own_keys(oci: &OciSource) -> Result<Vec<PublicKey>, Failure> {
    let invalid =
        |why| Failure::terminal(Reason::InvalidSpec, format!("correct the keys of spec.module.oci.verify: {why}"));
    let texts = oci.verify.iter().flat_map(|verify| &verify.public_keys);
    let keys = texts.map(|pem| PublicKey::parse_all(pem)).collect::<Result<Vec<_>, _>>().map_err(invalid)?.concat();
    if keys.len() > MAX_OWN_KEYS {
        return Err(invalid(format!("there are over {MAX_OWN_KEYS}")));
    }
    Ok(keys)
}

/// `refusal` says whose signature is missing, and how to make one.
fn signers(required: &[PublicKey], signed: impl Fn(&PublicKey) -> bool, refusal: &str) -> Result<Vec<String>, Failure> {
    let signers: Vec<_> = required.iter().filter(|key| signed(key)).map(PublicKey::id).collect();
    if signers.is_empty() && !required.is_empty() {
        return Err(Failure::terminal(Reason::SignatureNotVerified, format!("the module is not signed by {refusal}")));
    }
    Ok(signers)
}

//! Reads images from their registries, on the user's machine and with the user's credentials.

use std::{
    fs,
    io::Read,
    path::{Component, Path},
};

use anyhow::{Context, Result, anyhow, ensure};
use docker_credential::DockerCredential;
use oci_client::{
    Client, Reference,
    client::{ClientConfig, ClientProtocol, linux_amd64_resolver},
    manifest::{ImageIndexEntry, OciImageManifest},
    secrets::RegistryAuth,
};
use serde_json::Value;

use crate::folder::{self, Contents};

/// Of an image's layers, packed and then unpacked. A few bundles are built on a whole base image.
const MAX_PACKED: u64 = 256 << 20;
const MAX_UNPACKED: u64 = 1 << 30;
/// Some tools end a layer with its last file's last byte, and runtimes accept that.
const PADDING: [u8; 1024] = [0; 1024];
/// The keys under which a login to it may be stored.
const DOCKER_HUB: [&str; 4] = ["https://index.docker.io/v1/", "docker.io", "index.docker.io", "registry-1.docker.io"];
const CONFIGS_LABEL: &str = "operators.operatorframework.io.index.configs.v1";

#[derive(clap::Args)]
pub struct Access {
    /// Pull over plain HTTP. Nodes have their own settings
    #[arg(long)]
    use_http: bool,

    /// Pull without checking the registry's certificate
    #[arg(long, conflicts_with = "use_http")]
    skip_tls_verify: bool,
}

struct Image {
    client: Client,
    /// By digest.
    reference: Reference,
    manifest: OciImageManifest,
    config: String,
}

impl Image {
    async fn open(name: &str, access: &Access) -> Result<Self> {
        let reference: Reference = name
            .parse()
            .map_err(|_| anyhow!("{name:?} is neither a folder nor an image such as registry.example/bundle:1.0"))?;
        let client = Client::try_from(ClientConfig {
            protocol: if access.use_http { ClientProtocol::Http } else { ClientProtocol::Https },
            accept_invalid_certificates: access.skip_tls_verify,
            // Only files are read, and those are the same for every platform.
            platform_resolver: Some(Box::new(|all: &[ImageIndexEntry]| {
                linux_amd64_resolver(all).or_else(|| Some(all.first()?.digest.clone()))
            })),
            ..ClientConfig::default()
        })?;
        let own = [reference.registry()];
        let keys = if DOCKER_HUB.contains(&own[0]) { &DOCKER_HUB[..] } else { &own };
        let stored =
            |key| docker_credential::get_credential(key).or_else(|_| docker_credential::get_podman_credential(key));
        let auth = match keys.iter().find_map(|key| stored(key).ok()) {
            Some(DockerCredential::UsernamePassword(user, password)) => RegistryAuth::Basic(user, password),
            Some(DockerCredential::IdentityToken(token)) => {
                RegistryAuth::Basic("00000000-0000-0000-0000-000000000000".into(), token)
            }
            None => RegistryAuth::Anonymous,
        };
        let pulled = client.pull_manifest_and_config_and_list_digest(&reference, &auth).await;
        let (manifest, digest, config, list_digest) = pulled.map_err(|error| {
            anyhow!(
                "cannot pull {name} ({}); check its name, your `docker login`, and whether it needs --use-http or its CA in SSL_CERT_FILE",
                anyhow!(error).root_cause()
            )
        })?;
        Ok(Self { client, reference: reference.clone_with_digest(list_digest.unwrap_or(digest)), manifest, config })
    }
}

/// Also returns the image by digest, so that the cluster gets what was read here even if the tag moves.
pub async fn bundle(name: &str, access: &Access) -> Result<(Contents, String)> {
    let (image, scratch) = (Image::open(name, access).await?, tempfile::tempdir()?);
    let size = image.manifest.layers.iter().fold(0, |sum: u64, layer| sum.saturating_add(layer.size.unsigned_abs()));
    ensure!(
        size <= MAX_PACKED,
        "the image is over {} MiB; name the bundle's image, not the operator's",
        MAX_PACKED >> 20
    );
    let ([root, copy], mut room) = (["root", "copy"].map(|name| scratch.path().join(name)), MAX_UNPACKED);
    for layer in &image.manifest.layers {
        // It takes no more than the manifest has announced.
        let mut bytes = vec![0; usize::try_from(layer.size)?];
        let pulled = image
            .client
            .pull_blob(&image.reference, layer.digest.as_str(), std::io::Cursor::new(bytes.as_mut_slice()))
            .await;
        pulled.with_context(|| format!("cannot pull the layer {}", layer.digest))?;
        unpack(&bytes, &root, &mut room)
            .with_context(|| format!("cannot unpack the layer {}; it must be tar, or tar and gzip", layer.digest))?;
    }
    folder::copy(&root, &copy)?;
    Ok((folder::read(&copy)?, image.reference.whole()))
}

/// An index image by digest, and the folder of its catalog.
pub async fn index(name: &str, access: &Access) -> Result<(String, String)> {
    let image = Image::open(name, access).await?;
    let config: Value = serde_json::from_str(&image.config).unwrap_or_default();
    let folder = config["config"]["Labels"][CONFIGS_LABEL].as_str();
    let folder = folder.with_context(|| {
        format!("{name} lacks the label {CONFIGS_LABEL}; only a file-based catalog can be an index")
    })?;
    Ok((
        image.reference.whole(),
        olm_api::catalog::folder_in_image(folder)
            .with_context(|| format!("correct the label {CONFIGS_LABEL} of {name}"))?,
    ))
}

/// Only plain files are written, so no link can lead out of `root`.
fn unpack(layer: &[u8], root: &Path, room: &mut u64) -> Result<()> {
    // What a layer removes is what the layers below it have, wherever in it that is said.
    for is_removing in [true, false] {
        let plain: Box<dyn Read> = if layer.starts_with(&[0x1f, 0x8b]) {
            Box::new(flate2::read::MultiGzDecoder::new(layer))
        } else {
            Box::new(layer)
        };
        for entry in tar::Archive::new(plain.take(MAX_UNPACKED).chain(PADDING.as_slice())).entries()? {
            let mut entry = entry?;
            let inside = entry
                .path()?
                .components()
                .filter(|part| matches!(part, Component::Normal(_)))
                .collect::<std::path::PathBuf>();
            let (path, name) = (root.join(&inside), inside.file_name().unwrap_or_default().to_string_lossy());
            let remove = |path: &Path| drop(fs::remove_dir_all(path).or_else(|_| fs::remove_file(path)));
            match name.strip_prefix(".wh.") {
                Some(".wh..opq") if is_removing => remove(path.parent().unwrap_or(root)),
                Some(hidden) if is_removing && !["", ".", ".."].contains(&hidden) => {
                    remove(&path.with_file_name(hidden))
                }
                None if !is_removing && !name.is_empty() && entry.header().entry_type().is_file() => {
                    *room = room.checked_sub(entry.size().max(4096)).context("the image is over 1 GiB unpacked")?;
                    remove(&path);
                    fs::create_dir_all(path.parent().unwrap_or(root))?;
                    std::io::copy(&mut entry, &mut fs::File::create(&path)?)?;
                }
                _ => {}
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layer(entries: &[(&str, tar::EntryType)]) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for (path, sort) in entries {
            let mut header = tar::Header::new_old();
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            header.set_entry_type(*sort);
            header.set_link_name("..").unwrap();
            header.set_size(0);
            header.set_cksum();
            builder.append(&header, std::io::empty()).unwrap();
        }
        builder.into_inner().unwrap()
    }

    #[test]
    fn a_layer_hides_what_is_below_it_and_touches_nothing_outside() {
        use tar::EntryType::{Regular, Symlink};
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().join("root");
        fs::write(scratch.path().join("neighbour"), "").unwrap();
        let below = layer(&[("a/old", Regular), ("b/gone", Regular), ("b/kept", Regular), ("link", Symlink)]);
        let above = ["a/new", "a/.wh..wh..opq", "b/.wh.gone", "../up", "link/through", ".wh...", "../.wh.neighbour"];
        for layer in [below, layer(&above.map(|path| (path, Regular)))] {
            unpack(&layer, &root, &mut { MAX_UNPACKED }).unwrap();
        }
        let found = crate::fbc::files(scratch.path())
            .map(|path| path.unwrap().strip_prefix(scratch.path()).unwrap().display().to_string());
        assert_eq!(Vec::from_iter(found), ["neighbour", "root/a/new", "root/b/kept", "root/link/through", "root/up"]);
    }
}

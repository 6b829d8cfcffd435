//! `trimtab-olm serve`.

mod answers;
mod registry;

use std::path::PathBuf;

use anyhow::Result;
use tonic::transport::{Server, server::TcpIncoming};

use self::{
    generated::{experimental_registry_server::ExperimentalRegistryServer, registry_server::RegistryServer},
    registry::Served,
};
use crate::{
    fbc::{self, Catalog},
    listen, log,
};

mod generated {
    tonic::include_proto!("api");
}

#[derive(clap::Args)]
pub struct Args {
    /// A file-based catalog. With several, a later one's package takes the place of an earlier one's
    #[arg(value_name = "FOLDER", required_unless_present = "packed")]
    folders: Vec<PathBuf>,

    /// Where to listen, in plain text
    #[arg(long, value_name = "ADDRESS", default_value = ":50051")]
    listen: String,

    /// A last catalog, in the form that run-bundle stores
    #[arg(long, value_name = "FOLDER", hide = true)]
    packed: Option<PathBuf>,
}

pub async fn run(Args { folders, listen, packed }: Args) -> Result<()> {
    let load = move || {
        let mut all = Catalog::default();
        for folder in &folders {
            let mut catalog = Catalog::default();
            fbc::read(folder, |blob| catalog.add(blob))?;
            all.overlay(catalog.checked()?);
        }
        packed
            .iter()
            .try_for_each(|folder| Catalog::of(&fbc::packed::read(folder)?).map(|catalog| all.overlay(catalog)))?;
        anyhow::Ok(all)
    };
    // It never changes, and the streams of answers borrow from it.
    let served = Served(Box::leak(Box::new(tokio::task::spawn_blocking(load).await??)));
    let listener = listen::bind(&listen).await?;
    log(format_args!("serving {} packages on {}", served.0.packages.len(), listener.local_addr()?));

    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<RegistryServer<Served>>().await;
    let reflection = || {
        let described = [olm_registry::api::DESCRIPTORS, tonic_health::pb::FILE_DESCRIPTOR_SET].into_iter();
        described.fold(tonic_reflection::server::Builder::configure(), |it, set| {
            it.register_encoded_file_descriptor_set(set)
        })
    };
    let server = Server::builder()
        .add_service(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .add_service(RegistryServer::new(served))
        .add_service(ExperimentalRegistryServer::new(served));
    Ok(server.serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))).await?)
}

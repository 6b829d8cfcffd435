//! The methods of the registry API, which `registry.proto` documents.

use futures::stream::{self, BoxStream, StreamExt};
use olm_registry::api::*;
use tonic::{Request, Response, Status};

use super::{
    answers::{self, Listing, listings},
    generated::{experimental_registry_server::ExperimentalRegistry, registry_server::Registry},
};
use crate::fbc::Catalog;

#[derive(Clone, Copy)]
pub struct Served(pub &'static Catalog);

type Answer<T> = Result<Response<T>, Status>;
type Many<T> = BoxStream<'static, Result<T, Status>>;

fn many<T: 'static>(messages: impl Iterator<Item = T> + Send + 'static) -> Answer<Many<T>> {
    Ok(Response::new(stream::iter(messages.map(Ok)).boxed()))
}

fn entries(found: Vec<ChannelEntry>, wanted: String) -> Answer<Many<ChannelEntry>> {
    if found.is_empty() {
        Err(Status::unknown(format!("no channel entries found that {wanted}")))
    } else {
        many(found.into_iter())
    }
}

impl Served {
    fn bundle(self, is_wanted: impl FnMut(&Listing<'_>) -> bool, wanted: String) -> Answer<Bundle> {
        let found =
            listings(self.0).find(is_wanted).ok_or_else(|| Status::unknown(format!("no bundle found {wanted}")))?;
        Ok(Response::new(found.alone()))
    }

    fn providers(self, api: [String; 3], heads_only: bool) -> Answer<Many<ChannelEntry>> {
        let found = listings(self.0).filter(|it| it.provides(&api) && (it.is_head() || !heads_only));
        entries(found.flat_map(|it| it.as_entries()).collect(), format!("provide {}", api.join(" ")))
    }
}

#[tonic::async_trait]
impl Registry for Served {
    type ListPackagesStream = Many<PackageName>;
    type ListBundlesStream = Many<Bundle>;
    type GetChannelEntriesThatReplaceStream = Many<ChannelEntry>;
    type GetChannelEntriesThatProvideStream = Many<ChannelEntry>;
    type GetLatestChannelEntriesThatProvideStream = Many<ChannelEntry>;

    async fn list_packages(&self, _: Request<ListPackageRequest>) -> Answer<Many<PackageName>> {
        many(self.0.packages.keys().map(|name| PackageName { name: name.clone() }))
    }

    async fn get_package(&self, request: Request<GetPackageRequest>) -> Answer<Package> {
        let name = request.into_inner().name;
        let package =
            self.0.packages.get(&name).ok_or_else(|| Status::unknown(format!("package {name:?} not found")))?;
        Ok(Response::new(answers::package(name, package)))
    }

    async fn list_bundles(&self, _: Request<ListBundlesRequest>) -> Answer<Many<Bundle>> {
        many(listings(self.0).map(|it| it.listed()))
    }

    async fn get_bundle(&self, request: Request<GetBundleRequest>) -> Answer<Bundle> {
        let GetBundleRequest { pkg_name, channel_name, csv_name } = request.get_ref();
        let wanted = format!("named {csv_name:?} in package {pkg_name:?}, channel {channel_name:?}");
        self.bundle(|it| it.is_in(pkg_name, channel_name) && it.entry.name == *csv_name, wanted)
    }

    async fn get_bundle_for_channel(&self, request: Request<GetBundleInChannelRequest>) -> Answer<Bundle> {
        let GetBundleInChannelRequest { pkg_name, channel_name } = request.get_ref();
        self.bundle(
            |it| it.is_in(pkg_name, channel_name) && it.is_head(),
            format!("in package {pkg_name:?}, channel {channel_name:?}"),
        )
    }

    async fn get_channel_entries_that_replace(
        &self,
        request: Request<GetAllReplacementsRequest>,
    ) -> Answer<Many<ChannelEntry>> {
        let name = &request.get_ref().csv_name;
        let found = listings(self.0).filter(|it| it.entry.supersedes().any(|older| older == name));
        entries(found.map(|it| it.as_entry(name)).collect(), format!("replace {name:?}"))
    }

    async fn get_bundle_that_replaces(&self, request: Request<GetReplacementRequest>) -> Answer<Bundle> {
        let GetReplacementRequest { csv_name, pkg_name, channel_name } = request.get_ref();
        let wanted = format!("that replaces {csv_name:?} in package {pkg_name:?}, channel {channel_name:?}");
        self.bundle(
            |it| it.is_in(pkg_name, channel_name) && it.entry.supersedes().any(|older| older == csv_name),
            wanted,
        )
    }

    async fn get_channel_entries_that_provide(
        &self,
        request: Request<GetAllProvidersRequest>,
    ) -> Answer<Many<ChannelEntry>> {
        let GetAllProvidersRequest { group, version, kind, .. } = request.into_inner();
        self.providers([group, version, kind], false)
    }

    async fn get_latest_channel_entries_that_provide(
        &self,
        request: Request<GetLatestProvidersRequest>,
    ) -> Answer<Many<ChannelEntry>> {
        let GetLatestProvidersRequest { group, version, kind, .. } = request.into_inner();
        self.providers([group, version, kind], true)
    }

    async fn get_default_bundle_that_provides(&self, request: Request<GetDefaultProviderRequest>) -> Answer<Bundle> {
        let GetDefaultProviderRequest { group, version, kind, .. } = request.into_inner();
        let api = [group, version, kind];
        let is_default = |it: &Listing<'_>| it.is_head() && it.package.1.default_channel.as_ref() == Some(it.channel.0);
        self.bundle(|it| is_default(it) && it.provides(&api), format!("that provides {}", api.join(" ")))
    }
}

#[tonic::async_trait]
impl ExperimentalRegistry for Served {
    type ExperimentalListPackageCustomSchemasStream = Many<prost_types::Struct>;

    async fn experimental_list_package_custom_schemas(
        &self,
        request: Request<ExperimentalListPackageCustomSchemasRequest>,
    ) -> Answer<Many<prost_types::Struct>> {
        let ExperimentalListPackageCustomSchemasRequest { schema, package_name } = request.into_inner();
        let found = self.0.custom.iter().filter(move |blob| blob.schema == schema && blob.package == package_name);
        many(found.map(|blob| answers::structure(&blob.value)))
    }
}

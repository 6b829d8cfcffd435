//! The CatalogSources that a namespace can see, and the gRPC calls to them.
//!
//! Only a READY catalog of the namespace itself or of the global one is called. A catalog that does not answer
//! is a transient fault, and is never taken to be empty.

use std::{cmp::Reverse, time::Duration};

use olm_api::{
    catalog::{self, Catalog},
    connection::{Connection, REFUSED},
};
use olm_registry::api;
use trimtab_sdk::prelude::*;

use crate::{
    cache::Registries,
    candidate::{Candidate, Source},
    fault::Fault,
    resolution::Pick,
};

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Catalogs<'a> {
    cx: &'a Context,
    namespaces: Vec<&'a str>,
    /// By priority, and then the namespace's own ahead of the global ones.
    pub all: Vec<Catalog>,
}

pub fn source_of(catalog: &Catalog) -> Source {
    Source { namespace: catalog.namespace().into(), name: catalog.metadata.name.clone() }
}

impl<'a> Catalogs<'a> {
    pub fn visible(cx: &'a Context, own: &'a str, global: Option<&'a str>) -> Result<Self> {
        let (namespaces, mut all) =
            (Vec::from_iter([own].into_iter().chain(global.filter(|global| *global != own))), Vec::new());
        for namespace in &namespaces {
            all.extend(cx.api(catalog::KIND).namespace(namespace).list::<Catalog>()?);
        }
        all.sort_by_key(|catalog| Reverse(catalog.spec.priority.unwrap_or(0)));
        Ok(Self { cx, namespaces, all })
    }

    pub fn bundle(&self, pick: &Pick) -> Result<api::Bundle, Fault> {
        let request = api::GetBundleRequest {
            pkg_name: pick.package.clone(),
            channel_name: pick.channel.clone(),
            csv_name: pick.name.clone(),
        };
        self.connect(&pick.source)?
            .call("api.Registry/GetBundle", &request)
            .map_err(|error| unanswered(&pick.source, error))
    }

    fn connect(&self, source: &Source) -> Result<Connection<'a>, Fault> {
        let catalog = self.all.iter().find(|catalog| source_of(catalog) == *source).ok_or_else(|| {
            let places = self.namespaces.join(" or ");
            Fault::Impossible(format!(
                "there is no CatalogSource {source} to be seen from here; name one that is in {places}"
            ))
        })?;
        let why = catalog.status.message.as_deref().unwrap_or("it is not READY yet");
        let address = catalog.ready_address().ok_or_else(|| unanswered(source, why))?;
        Connection::to(self.cx, address, TIMEOUT).map_err(|error| unanswered(source, error))
    }
}

impl Registries for Catalogs<'_> {
    fn sources(&self) -> Vec<Source> {
        self.all.iter().map(source_of).collect()
    }

    fn package(&self, source: &Source, name: &str) -> Result<api::Package, Fault> {
        let request = api::GetPackageRequest { name: name.into() };
        self.connect(source)?.call("api.Registry/GetPackage", &request).map_err(|error| match error.reason() {
            REFUSED => {
                Fault::Impossible(format!("catalog {source} has no package {name}; correct the Subscription ({error})"))
            }
            _ => unanswered(source, error),
        })
    }

    fn candidates(&self, source: &Source) -> Result<Vec<Candidate>, Fault> {
        let (connection, mut candidates) = (self.connect(source)?, Vec::new());
        let listed = connection.stream("api.Registry/ListBundles", &api::ListBundlesRequest {}, |bundle| {
            candidates.push(Candidate::new(source, bundle))
        });
        listed.map(|()| candidates).map_err(|error| unanswered(source, error))
    }
}

fn unanswered(source: &Source, why: impl std::fmt::Display) -> Fault {
    Fault::Unanswered(format!("cannot read catalog {source}: {why}"))
}

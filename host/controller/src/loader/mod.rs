//! Fetches, verifies and loads a module, and checks that the ServiceAccount has the rights that it declares.
//!
//! A revision that comes out of here is signed if that is required, and fits its spec. Whether it may replace the
//! active one is for the rollout to say. ConfigMaps and pull secrets are read as the ServiceAccount, so a tenant can
//! load only what it could read itself.

mod config_map;
mod crds;
mod fetch;
mod permit;
mod resolve;
mod rights;
mod signers;

use std::{sync::Arc, time::Instant};

use parking_lot::Mutex;
use trimtab_api::LimitsSpec;
use trimtab_core::{Failure, Limits, Module, Reason, text};
use trimtab_kube::{Object, Selector};

pub(crate) use self::{
    config_map::{config_maps, no_config_map},
    crds::check_crds,
    fetch::{Source, find_kept},
    permit::LoadPermit,
    resolve::Resolver,
    rights::check_rights,
};
use crate::{
    config::{Settings, spec_of},
    context::{LiveContext, Records},
    revision::{LoadedRevision, Revision, RevisionSpec, RevisionStore, declared_rights},
};

/// Loads the modules of one Reconciler, with the rights of its ServiceAccount.
pub(crate) struct RevisionLoader {
    pub live: Arc<LiveContext>,
    /// When a registry has said to come back.
    pub may_pull_at: Mutex<Instant>,
}

impl RevisionLoader {
    pub fn new(live: &Arc<LiveContext>) -> Arc<Self> {
        Arc::new(Self { live: live.clone(), may_pull_at: Instant::now().into() })
    }

    /// A revision that is active, on a replica that need not hold `reconciler`.
    pub async fn load_active(store: &RevisionStore, reconciler: &Object, id: &str) -> Result<Arc<Revision>, Failure> {
        let (services, spec) = (&store.services, spec_of(reconciler)?);
        let account = store.id.locate(&spec.service_account_namespace, &spec.service_account_name);
        let live = LiveContext::new(services, &store.id, Some(account), &Records::new(services, reconciler));
        // A pull secret is all that it may read as that account.
        if spec.module.oci.is_some() {
            live.client.check_impersonation().await?;
        }
        let loaded = Self::new(&live).load_stored(store, id, None).await?;
        let missing = || Failure::transient(Reason::RevisionNotStored, "it is not stored, or not by a trusted signer");
        let revision = loaded.ok_or_else(missing)?.revision;
        revision.origin.lock().forget_bytes();
        Ok(revision)
    }

    /// A revision that has been active, unless the store lacks it or the host no longer trusts its signers. If that is
    /// `at_hand`, nothing is loaded.
    pub async fn load_stored(
        &self,
        store: &RevisionStore,
        id: &str,
        at_hand: Option<Arc<Revision>>,
    ) -> Result<Option<LoadedRevision>, Failure> {
        let Settings { trusted_keys, ceilings, .. } = &*self.live.services.settings;
        let is_trusted = |spec: &RevisionSpec| {
            trusted_keys.is_empty() || trusted_keys.iter().any(|key| spec.signers.contains(&key.id()))
        };
        let Some(spec) = store.load(id).await?.filter(is_trusted) else { return Ok(None) };
        if let Some(revision) = at_hand.filter(|it| it.id == id).or_else(|| store.loaded(id)) {
            return Ok(Some(LoadedRevision { revision, spec }));
        }
        let (module, _permit) = self.fetch_again(&spec.origin).await?;
        // It passed this check once, so limits that were lowered since must not fail it now.
        Ok(Some(LoadedRevision {
            revision: store.share(self.load(&spec, &module, ceilings, None).await?.into()),
            spec,
        }))
    }

    /// `loaded` is another revision of the same module, which spares loading that again.
    pub async fn load(
        &self,
        spec: &RevisionSpec,
        module: &Module,
        limits: &Limits,
        loaded: Option<&Revision>,
    ) -> Result<Revision, Failure> {
        let guest = match loaded {
            Some(loaded) => loaded.guest.clone(),
            None => self.live.services.loader.load(module, &self.live.context.quota.memory).await?,
        };
        let description = guest.describe(&spec.config, limits).await;
        let description =
            description.map_err(|it| Failure::new(it.reason().as_str(), &it.to_string(), it.blames_guest()))?;
        let controller = description.controller(spec.controller.as_deref()).map_err(|why| {
            Failure::terminal(Reason::ControllerNotFound, format!("set spec.controller to a name that fits: {why}"))
        })?;
        let asked =
            serde_json::from_value::<Option<LimitsSpec>>(controller.limits.clone().into()).map_err(|error| {
                let message = format!("fix the module: its limits are not as spec.limits: {error}");
                Failure::terminal(Reason::InvalidOutput, message)
            })?;
        let label_selector = Selector::parse(&controller.label_selector).map_err(|why| {
            Failure::terminal(Reason::InvalidOutput, format!("fix the module's labelSelector: {why}"))
        })?;
        let kind = if module.is_script() && controller.is_kindless() { &spec.kind } else { &controller.kind }.clone();
        // A tenant's is refused later, and its CRDs may take long to parse.
        let may_convert = controller.converts() && self.live.context.id.namespace().is_none();
        Ok(Revision {
            versions: if may_convert { crds::versions_of(&description, &kind) } else { Default::default() },
            label_selector,
            _pin: self.live.services.settings.pulled.as_ref().map(|it| it.pin(&fetch::file_name(module.digest()))),
            usual_limits: asked.unwrap_or_default().resolve(Limits::default(), &self.live.services.settings.ceilings).0,
            id: spec.revision_id(module),
            digest: module.digest(),
            module: text::printable(format!("{} {}", description.name, description.version).trim(), 128),
            config: spec.config.clone(),
            controller: controller.name.clone(),
            kind,
            finalizes: controller.finalizes,
            webhooks: controller.webhooks.clone(),
            rights: declared_rights(&controller.rules)?.into(),
            origin: spec.origin.clone().into(),
            guest,
        })
    }
}

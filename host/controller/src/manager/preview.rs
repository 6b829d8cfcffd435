//! Shadow runs from outside any host, for `trimtab diff`. They are made as the user, through a client that sends only
//! dry runs. The module gets only the rights that it declares, and secrets are masked in all that is returned.

use std::{collections::BTreeMap, sync::Arc};

use futures::StreamExt;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use trimtab_api::{ReconcilerId, ReconcilerSpec};
use trimtab_core::{
    Failure, FinalizeCause, Hook, Key, Kind, Loader, Module, PolicyRule, Reason, RunError, limits::Bytes,
    recording::Copies,
};
use trimtab_kube::{Client, Object};

use crate::{
    config::Settings,
    context::{LiveContext, Records, RunConfig, Watches, bearing_finalizer},
    loader::RevisionLoader,
    reconcile::ObjectDiff,
    revision::{Origin, Revision, RevisionSpec, declared_rights},
    rollout::{ShadowOutcome, ShadowRun, ShadowRunner},
    services::Services,
    webhook::{Finding, Trial},
};

/// What a module would do for one object.
pub struct Preview {
    /// The object.
    pub key: Key,
    /// How its run would end.
    pub result: ShadowOutcome,
    /// What it would write.
    pub changes: Vec<PreviewDiff>,
    /// Why its webhooks would refuse the object, or lose some of it.
    pub objections: Vec<Failure>,
}

/// What would become of one object. `None` is that it does not exist.
#[expect(missing_docs, reason = "the names say it")]
pub struct PreviewDiff {
    pub kind: Kind,
    pub key: Key,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

/// Tries `module` on every object of `reconciler`, which need not exist, under the identity of `kube`.
///
/// The client refuses any write that is not a dry run, and the module gets only the rights in `rules`.
pub async fn preview(
    kube: kube::Client,
    loader: Arc<dyn Loader>,
    settings: Settings,
    reconciler: &Value,
    (module, rules): (&Module, &[PolicyRule]),
    mut each: impl FnMut(Preview),
) -> Result<(), Failure> {
    let spec: ReconcilerSpec = serde_json::from_value(reconciler["spec"].clone())
        .map_err(|why| Failure::terminal(Reason::InvalidSpec, why.to_string()))?;
    let reconciler = Object::parse(&reconciler.to_string(), &Kind::new("", ""))?;
    let id = ReconcilerId::of(&reconciler.key);
    let (client, shutdown) = (Client::new(kube).without_writes(), CancellationToken::new());
    let services = Services::new(client, None, loader, settings, shutdown);
    let live = LiveContext::new(&services, &id, None, &Records::new(&services, &reconciler));
    let (context, wanted) = (&live.context, RevisionSpec::new(&spec, Origin::ConfigMap("".into())));
    let revision = RevisionLoader::new(&live).load(&wanted, module, &services.settings.ceilings, None).await?;
    let revision = Arc::new(Revision { rights: declared_rights(rules)?.into(), ..revision });
    // All of each run, which its budget bounds, or a secret that it has read would go unnoticed.
    let (record_limit, limits) = (Bytes(usize::MAX), RunConfig::new(context, revision.clone(), &spec).limits);
    let trial = Trial { context, revision: &revision, active: None, limits, record_limit, enough: usize::MAX };
    let config = RunConfig::new(context, trial.stand_in().await?, &spec);
    let (watches, _) = Watches::open(&live, config.revision.target(&spec), Arc::default()).await?;
    config.revision.check_declared(&watches.resource, None, "", &["list"])?;
    let mut objections = BTreeMap::<_, Vec<_>>::new();
    for Finding { key, failure, recording } in
        trial.losses(&config.revision.kind).await?.into_iter().chain(trial.refusals(&watches).await?)
    {
        let copies = Copies::of(recording, std::iter::empty()).map_err(RunError::Host)?;
        objections.entry(key).or_default().push(Failure::new(
            failure.reason(),
            &copies.in_text(failure.message()),
            true,
        ));
    }
    let runner = ShadowRunner { watches: &watches, config, record_limit };
    let selected = runner.sample(usize::MAX).await?;
    let held =
        bearing_finalizer(&context.cache.client, &id, &watches.resource.kind).await?.into_iter().flat_map(|it| it.1);
    let deselected = held.map(|it| it.key).filter(|key| selected.binary_search(key).is_err()).collect();
    let finalized = runner.try_each(deselected, Hook::Finalize(FinalizeCause::Deselected));
    let mut shadow_runs = std::pin::pin!(runner.try_each(selected, Hook::Reconcile).chain(finalized));
    while let Some(shadow_run) = shadow_runs.next().await.transpose()? {
        let objections = objections.remove(&shadow_run.key).unwrap_or_default();
        each(Preview { objections, ..masked(shadow_run).map_err(RunError::Host)? });
    }
    for (key, objections) in objections {
        each(Preview { key, result: ShadowOutcome::Succeeded, changes: Vec::new(), objections });
    }
    Ok(())
}

/// A guest may copy a secret that it has read into any object, or into its message.
fn masked(ShadowRun { key, result, changes, recording, .. }: ShadowRun) -> Result<Preview, String> {
    let objects = changes.iter().flat_map(|change| change.before.iter().chain(&change.after));
    let copies = Copies::of(recording, objects.map(|object| &*object.json))?;
    let content = |object: Option<Arc<Object>>| serde_json::from_str(&copies.in_document(&object?.json)).ok();
    let diff = |it: ObjectDiff| {
        let [before, after] = [it.before, it.after].map(content);
        PreviewDiff { kind: it.kind, key: it.key, before, after }
    };
    let result = match result {
        ShadowOutcome::Failed(failure) => {
            ShadowOutcome::Failed(Failure::new(failure.reason(), &copies.in_text(failure.message()), true))
        }
        ShadowOutcome::Undecided(why) => ShadowOutcome::Undecided(copies.in_text(&why)),
        ShadowOutcome::Succeeded => ShadowOutcome::Succeeded,
    };
    Ok(Preview { key, result, changes: changes.into_iter().map(diff).collect(), objections: Vec::new() })
}

//! Shadow runs from outside any host, for `trimtab diff`.

use std::sync::Arc;

use futures::StreamExt;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use trimtab_api::{ReconcilerId, ReconcilerSpec};
use trimtab_core::{Failure, Kind, Loader, Module, Reason, RunError, limits::Bytes, queue::Key, recording::Copies};

use crate::{
    client::{Client, Fence},
    host::Host,
    object::Object,
    run::Change,
    runner::{Plan, Records, Runner, Tenant, Trial, Tried},
    settings::Settings,
    supervisor::Revision,
};

/// What a module would do for one object.
pub struct Preview {
    /// The object.
    pub key: Key,
    /// How its run would end.
    pub result: Tried,
    /// What it would write.
    pub changes: Vec<Foreseen>,
}

/// What would become of one object. `None` is that it does not exist.
#[expect(missing_docs, reason = "the names say it")]
pub struct Foreseen {
    pub kind: Kind,
    pub key: Key,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

/// Tries `module` on every object of `reconciler`, which need not exist, under the identity of `kube`.
///
/// The client refuses any write that is not a dry run, and the module gets only the rights that it declares.
pub async fn preview(
    kube: kube::Client,
    loader: Arc<dyn Loader>,
    settings: Settings,
    reconciler: &Value,
    module: &Module,
    mut each: impl FnMut(Preview),
) -> Result<(), Failure> {
    let spec: ReconcilerSpec = serde_json::from_value(reconciler["spec"].clone())
        .map_err(|why| Failure::terminal(Reason::InvalidSpec, why.to_string()))?;
    let reconciler = Object::parse(&reconciler.to_string(), &Kind::new("", ""))?;
    let id = ReconcilerId::new(
        Some(&*reconciler.key.namespace).filter(|namespace| !namespace.is_empty()),
        &reconciler.key.name,
    );
    let host = Host::new(
        Client::new(kube).without_writes(),
        Fence::default(),
        loader,
        settings,
        Arc::default(),
        CancellationToken::new(),
    );
    let tenant = Arc::new(Tenant::new(host.clone(), id.clone(), None, Records::new(&host, &id, &reconciler)));
    let revision = Arc::new(Revision::for_preview(&tenant, &spec, module).await?);
    let prepared = Runner::prepare(tenant.clone(), revision.target(&spec), Arc::default()).await?;
    let (stage, plan) = (prepared.stage(), Plan::new(&tenant, revision, &spec));
    plan.revision.check_declared([stage.resource.kind.group(), &stage.resource.plural, ""], &["list"])?;
    // All of each run, which its budget bounds, or a secret that it has read would go unnoticed.
    let mut trials = std::pin::pin!(stage.try_each(&plan, stage.sample(usize::MAX).await?, Bytes(usize::MAX)));
    while let Some(trial) = trials.next().await.transpose()? {
        each(masked(trial).map_err(RunError::Host)?);
    }
    Ok(())
}

/// A guest may copy a secret that it has read into any object, or into its message.
fn masked(Trial { key, result, changes, recording, .. }: Trial) -> Result<Preview, String> {
    let objects = changes.iter().flat_map(|change| change.before.iter().chain(&change.after));
    let copies = Copies::of(recording, objects.map(|object| &*object.json))?;
    let content = |object: Option<Arc<Object>>| serde_json::from_str(&copies.in_document(&object?.json)).ok();
    let foreseen =
        |it: Change| Foreseen { kind: it.kind, key: it.key, before: content(it.before), after: content(it.after) };
    let result = match result {
        Tried::Failed(failure) => {
            Tried::Failed(Failure::new(failure.reason(), &copies.in_text(failure.message()), true))
        }
        Tried::Undecided(why) => Tried::Undecided(copies.in_text(&why)),
        Tried::Succeeded => Tried::Succeeded,
    };
    Ok(Preview { key, result, changes: changes.into_iter().map(foreseen).collect() })
}

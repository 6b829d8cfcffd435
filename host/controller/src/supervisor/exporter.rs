//! Fills the orders of `trimtab record` and `trimtab rollback`.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use tokio::sync::Notify;
use trimtab_api::{ExportRequest, Parcel, StoredRevision, Wanted};
use trimtab_core::{Failure, Key, Reason, RunError, recording::MAX_SIZE};
use trimtab_kube::Object;
use trimtab_modules::sealing;

use crate::{
    context::{Capture, LiveContext, MAX_KEPT, Watches},
    loader::LoadPermit,
    revision::{Origin, RevisionStore},
    services::Background,
};

/// In base64, and beside the guest's log, a part still fits the Reconciler.
const PART: usize = 384 << 10;

type Filled = Result<Vec<u8>, Failure>;

/// The one order that is being served.
#[derive(Default)]
pub(super) struct Exporter(Option<Job>);

struct Job {
    key: String,
    task: Background<Filled>,
    filled: Option<Filled>,
}

/// What an order is filled from.
pub(super) struct ExportSources {
    pub store: Arc<RevisionStore>,
    pub live: Option<Arc<LiveContext>>,
    pub watches: Option<Arc<Watches>>,
    pub waker: Arc<Notify>,
}

impl Exporter {
    /// What the status is to show of the order on `reconciler`, if there is one and it is filled.
    pub fn answer(&mut self, reconciler: &Object, sources: ExportSources) -> Option<Parcel> {
        let order = reconciler
            .annotations()
            .get(ExportRequest::ANNOTATION)
            .and_then(|text| serde_json::from_str::<ExportRequest>(text).ok());
        let order = order.filter(|order| order.key.len() <= 64);
        self.0.take_if(|job| order.as_ref().is_none_or(|order| order.key != job.key));
        let order = order?;
        let job = self.0.get_or_insert_with(|| {
            let (waker, asked) = (sources.waker.clone(), order.clone());
            let task = Background::start(waker, async move { sources.fill(asked).await });
            Job { key: order.key.clone(), task, filled: None }
        });
        job.filled = job.filled.take().or_else(|| job.task.take_result().map(Result::flatten));
        Some(match job.filled.as_ref()? {
            Ok(sealed) => Parcel {
                data: BASE64_STANDARD.encode(sealed.chunks(PART).nth(order.part).unwrap_or_default()),
                part: order.part.try_into().unwrap_or(i64::MAX),
                parts: sealed.len().div_ceil(PART) as i64,
                order: order.key,
                ..Parcel::default()
            },
            Err(failure) => Parcel { order: order.key, refusal: failure.message().into(), ..Parcel::default() },
        })
    }
}

fn refusal(message: impl AsRef<str>) -> Failure {
    Failure::terminal(Reason::BadRequest, message)
}

impl ExportSources {
    async fn fill(&self, order: ExportRequest) -> Filled {
        let (store, quota) = (&self.store, self.store.services.quota(&self.store.id));
        quota.pace_log_answer().await;
        let content: Box<dyn FnOnce() -> Result<Vec<u8>, String> + Send> = match &order.wanted {
            Wanted::Revision(id) => {
                let stored = stored(store, id).await?;
                Box::new(move || serde_json::to_vec(&stored).map_err(|error| error.to_string()))
            }
            Wanted::Run { namespace, name, failed, show_secrets } => {
                let live =
                    self.live.as_ref().ok_or_else(|| refusal("the Reconciler is not running; see `trimtab status`"))?;
                authorize(live, &order, &store.uid).await?;
                let (take, is_masked) = (self.take(live, namespace, name, *failed).await?, !show_secrets);
                let origin = match &take.origin {
                    Origin::ConfigMap(encoded) if encoded.is_empty() => {
                        store.load(&take.recording.revision.id).await?.map(|spec| spec.origin)
                    }
                    origin => Some(origin.clone()),
                };
                Box::new(move || written(&take, origin, is_masked))
            }
        };
        let seal = move || {
            sealing::seal(&order.key, &trimtab_modules::gzip(&content()?).map_err(|it| it.to_string())?)
                .map_err(|it| it.to_string())
        };
        LoadPermit::take(&quota).await.work(seal).await?.map_err(|why| RunError::Host(why).into())
    }

    async fn take(
        &self,
        live: &LiveContext,
        namespace: &str,
        name: &str,
        has_failed: bool,
    ) -> Result<Arc<Capture>, Failure> {
        let watches = self.watches.as_ref().ok_or_else(|| refusal("no revision is running; see `trimtab status`"))?;
        let key = Key::new(if watches.resource.namespaced { namespace } else { "" }, name);
        if has_failed {
            return live.captures.failure(&key).map_err(|others| {
                refusal(format!(
                    "no failed run of {key} is kept, as none is that is over {MAX_KEPT}; there are those of [{}]",
                    others.join(", ")
                ))
            });
        }
        let run = live.captures.request(key.clone());
        watches.wake(key.clone());
        let run = run.await.map_err(|_| {
            refusal(format!(
                "the Reconciler does not run for {} {key}; check its name and the selectors",
                watches.resource.kind.kind
            ))
        })?;
        run.ok_or_else(|| refusal(format!("the run's calls and answers are over the limit of {MAX_SIZE}")))
    }
}

/// A recording holds what the guest has read, so it is for those who can act as its ServiceAccount.
async fn authorize(live: &LiveContext, order: &ExportRequest, uid: &str) -> Result<(), Failure> {
    let denied = || refusal("a recording takes a token of the Reconciler's ServiceAccount, made for this order");
    let (Some(Key { namespace, name }), false) = (&live.context.account, order.token.is_empty()) else {
        return Err(denied());
    };
    let audiences = json!([order.audience(uid)]);
    let review = live
        .services
        .cache
        .client
        .review("authentication", "TokenReview", json!({"token": order.token, "audiences": audiences}))
        .await?;
    let is_the_account = review["user"]["username"] == format!("system:serviceaccount:{namespace}:{name}");
    (review["authenticated"] == true && review["audiences"] == audiences && is_the_account)
        .then_some(())
        .ok_or_else(denied)
}

fn written(take: &Capture, origin: Option<Origin>, is_masked: bool) -> Result<Vec<u8>, String> {
    let mut recording = take.recording.clone();
    if is_masked {
        recording.mask()?;
    }
    if let Some(Origin::ConfigMap(encoded)) = &origin {
        let stored = BASE64_STANDARD.decode(&**encoded).map_err(|error| error.to_string())?;
        let is_plain = stored.starts_with(b"\0asm");
        recording.module = Some(if is_plain {
            BASE64_STANDARD.encode(trimtab_modules::gzip(&stored).map_err(|it| it.to_string())?)
        } else {
            encoded.to_string()
        });
    }
    serde_json::to_vec_pretty(&recording).map_err(|error| error.to_string())
}

/// Whoever may annotate the Reconciler gave it this, or could have, so no more is asked.
async fn stored(store: &RevisionStore, revision: &str) -> Result<StoredRevision, Failure> {
    let spec = store.load(revision).await?;
    let spec = spec.ok_or_else(|| refusal("the host does not keep that revision; see `trimtab history`"))?;
    let (module, pull_secret) = match spec.origin {
        Origin::ConfigMap(encoded) => (Some(encoded.to_string()), None),
        Origin::Oci { pull_secret, .. } => {
            (None, pull_secret.map(|key| (key.namespace.to_string(), key.name.to_string())))
        }
    };
    let config = serde_json::from_str(&spec.config).unwrap_or_default();
    Ok(StoredRevision {
        api_version: spec.api_version,
        controller: spec.controller,
        config,
        module,
        signature: spec.signature,
        pull_secret,
    })
}

//! Answers the requests of `trimtab record` and `trimtab rollback`, which come in an annotation and are answered in
//! status. Others can read that, so each answer is encrypted to the key in its request. A recording goes only to
//! someone who can act as the ServiceAccount.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use tokio::sync::Notify;
use trimtab_api::{ExportRequest, Parcel, StoredRevision, Wanted};
use trimtab_core::{Failure, Key, Reason, RunError, Webhook, memory::parsed_size, recording::MAX_SIZE};
use trimtab_kube::Object;
use trimtab_modules::sealing;

use crate::{
    context::{Capture, LiveContext, MAX_KEPT, Watches},
    loader::LoadPermit,
    membership::Replica,
    revision::{Origin, RevisionSpec, RevisionStore},
    services::Background,
    webhook::Webhooks,
};

/// In base64, and beside the guest's log, a part still fits the Reconciler.
const PART: usize = 384 << 10;

type Filled = Result<Vec<u8>, Failure>;

/// Serves one request at a time.
#[derive(Default)]
pub(super) struct Exporter(Option<Job>);

struct Job {
    key: String,
    task: Background<Filled>,
    filled: Option<Filled>,
}

/// What a request is answered from.
pub(super) struct ExportSources {
    pub store: Arc<RevisionStore>,
    pub live: Option<Arc<LiveContext>>,
    pub watches: Option<Arc<Watches>>,
    pub webhooks: (Arc<Webhooks>, Arc<Replica>),
    pub waker: Arc<Notify>,
}

impl Exporter {
    /// What the status is to show for the request on `reconciler`, once there is an answer.
    pub fn answer(&mut self, reconciler: &Object, sources: ExportSources) -> Option<Parcel> {
        let text = reconciler.annotations().remove(ExportRequest::ANNOTATION).unwrap_or_default();
        let request = serde_json::from_str::<ExportRequest>(&text).ok().filter(|request| request.key.len() <= 64);
        self.0.take_if(|job| request.as_ref().is_none_or(|request| request.key != job.key));
        let request = request?;
        let job = self.0.get_or_insert_with(|| {
            let (waker, asked) = (sources.waker.clone(), request.clone());
            let task = Background::start(waker, async move { sources.fill(asked).await });
            Job { key: request.key.clone(), task, filled: None }
        });
        job.filled = job.filled.take().or_else(|| job.task.take_result().map(Result::flatten));
        Some(match job.filled.as_ref()? {
            Ok(sealed) => Parcel {
                data: BASE64_STANDARD.encode(sealed.chunks(PART).nth(request.part).unwrap_or_default()),
                part: request.part.try_into().unwrap_or(i64::MAX),
                parts: sealed.len().div_ceil(PART) as i64,
                order: request.key,
                ..Parcel::default()
            },
            Err(failure) => Parcel { order: request.key, refusal: failure.message().into(), ..Parcel::default() },
        })
    }
}

/// A recording is copied to be masked, written out, compressed and sealed.
const COPIES: usize = 6;

fn refusal(message: impl AsRef<str>) -> Failure {
    Failure::terminal(Reason::BadRequest, message)
}

impl ExportSources {
    async fn fill(&self, request: ExportRequest) -> Filled {
        let (store, quota) = (&self.store, self.store.services.quota(&self.store.id));
        quota.answers.wait().await;
        let mut size = 0;
        let content: Box<dyn FnOnce() -> Result<Vec<u8>, String> + Send> = match &request.wanted {
            Wanted::Revision(id) => {
                let stored = stored(store, id).await?;
                Box::new(move || serde_json::to_vec(&stored).map_err(|error| error.to_string()))
            }
            Wanted::Run { namespace, name, failed, show_secrets, webhook } => {
                let live =
                    self.live.as_ref().ok_or_else(|| refusal("the Reconciler is not running; see `trimtab status`"))?;
                authorize(live, &request, &store.uid).await?;
                let (capture, is_masked) =
                    (self.capture(live, [namespace, name], *failed, *webhook).await?, !show_secrets);
                size = capture
                    .recording
                    .calls
                    .iter()
                    .filter_map(|it| it.call.document())
                    .map(parsed_size)
                    .max()
                    .unwrap_or(0);
                size += COPIES * capture.size;
                let origin = match &capture.origin {
                    Origin::ConfigMap(encoded) if encoded.is_empty() => {
                        store.load(&capture.recording.revision.id).await?.map(|spec| spec.origin)
                    }
                    origin => Some(origin.clone()),
                };
                Box::new(move || written(&capture, origin, is_masked))
            }
        };
        let seal = move || {
            sealing::seal(&request.key, &trimtab_modules::gzip(&content()?).map_err(|it| it.to_string())?)
                .map_err(|it| it.to_string())
        };
        let permit = LoadPermit::take(&quota).await;
        permit.reserve(size)?;
        permit.work(seal).await?.map_err(|why| RunError::Host(why).into())
    }

    async fn capture(
        &self,
        live: &LiveContext,
        [namespace, name]: [&str; 2],
        has_failed: bool,
        webhook: Option<Webhook>,
    ) -> Result<Arc<Capture>, Failure> {
        let watches = self.watches.as_ref().ok_or_else(|| refusal("no revision is running; see `trimtab status`"))?;
        let key = Key::new(if watches.resource.namespaced { namespace } else { "" }, name);
        let (webhooks, replica) = &self.webhooks;
        match webhook {
            Some(webhook) if has_failed => return webhooks.last_refusal(replica, &self.store.id, webhook, &key).await,
            Some(webhook) => return webhooks.record(&self.store.id, webhook, &key).await,
            None => {}
        }
        if has_failed {
            let none = format!("no failed run of {key} is kept, as none is that is over {MAX_KEPT}");
            let explain = |others: Vec<String>| refusal(format!("{none}; there are those of [{}]", others.join(", ")));
            return live.captures.failure(&key).map_err(explain);
        }
        let run = live.captures.request(key.clone());
        watches.wake(key.clone());
        let (kind, remedy) = (&watches.resource.kind.kind, "check its name and the selectors");
        let run = run.await.map_err(|_| refusal(format!("the Reconciler does not run for {kind} {key}; {remedy}")))?;
        run.ok_or_else(|| refusal(format!("the run's calls and answers are over the limit of {MAX_SIZE}")))
    }
}

/// A recording holds what the guest has read, so it is for those who can act as its ServiceAccount.
async fn authorize(live: &LiveContext, request: &ExportRequest, uid: &str) -> Result<(), Failure> {
    let denied = || refusal("a recording takes a token of the Reconciler's ServiceAccount, made for this request");
    let (Some(Key { namespace, name }), false) = (&live.context.account, request.token.is_empty()) else {
        return Err(denied());
    };
    let audiences = json!([request.audience(uid)]);
    let question = json!({"token": request.token, "audiences": audiences});
    let review = live.services.cache.client.review("authentication", "TokenReview", question).await?;
    let is_the_account = review["user"]["username"] == format!("system:serviceaccount:{namespace}:{name}");
    let is_valid = review["authenticated"] == true && review["audiences"] == audiences;
    if is_valid && is_the_account { Ok(()) } else { Err(denied()) }
}

fn written(capture: &Capture, origin: Option<Origin>, is_masked: bool) -> Result<Vec<u8>, String> {
    let mut recording = capture.recording.clone();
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
    let RevisionSpec { kind, controller, signature, .. } = spec;
    let api_version = kind.api_version;
    Ok(StoredRevision { api_version, controller, config, module, signature, pull_secret })
}

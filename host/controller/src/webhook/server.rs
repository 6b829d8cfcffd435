//! Takes the API server's requests. Nothing is read of one whose path the host has not signed, and every other is
//! answered before the server would give up, with a refusal if need be.

use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use rustls::{
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;
use trimtab_core::{Failure, Reason, RunError, Webhook, memory::Charge};

use super::{
    Served, Webhooks,
    configuration::{self, Issue, Phase, TIMEOUT_SECONDS},
    endpoint::Endpoint,
    route::{Purpose, Route},
};

const ADMISSION_TIME: Duration = Duration::from_secs(TIMEOUT_SECONDS - 1);
/// The API server waits for 30 s.
const CONVERSION_TIME: Duration = Duration::from_secs(28);
/// An object and its former self.
const MAX_ADMISSION: usize = 8 << 20;
/// A whole list.
const MAX_CONVERSION: usize = 256 << 20;
/// How many times over a body is held, with its answer.
const COPIES: usize = 3;

/// The members of a review's `response`, and how the call has ended, for the metrics.
pub(super) struct Answer {
    pub members: String,
    pub outcome: &'static str,
}

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: &'a RawValue,
}

#[derive(Deserialize)]
struct Uid {
    uid: String,
}

impl fmt::Debug for Webhooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Webhooks")
    }
}

impl ResolvesServerCert for Webhooks {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.certificates.borrow().as_ref().map(|it| it.serving.clone())
    }
}

impl Webhooks {
    /// Whether the host has signed `path`, which shows that the caller has been given it.
    pub fn has_signed(&self, path: &str) -> bool {
        self.route(path).is_some()
    }

    fn route(&self, path: &str) -> Option<Route> {
        Route::parse(path, &self.certificates.borrow().as_ref()?.keys)
    }

    /// Answers an AdmissionReview or a ConversionReview.
    pub async fn respond(&self, request: Request<Incoming>) -> Response<Bytes> {
        let began = Instant::now();
        let Some(route) = self.route(request.uri().path()).filter(|_| request.method() == Method::POST) else {
            return plain(StatusCode::NOT_FOUND, "there is no such webhook");
        };
        let is_conversion = route.purpose == Purpose::Guest(Webhook::Convert);
        let deadline = began + if is_conversion { CONVERSION_TIME } else { ADMISSION_TIME };
        let Ok((served, endpoint)) = timeout_at(deadline, self.endpoint(&route.label)).await else {
            return plain(
                StatusCode::SERVICE_UNAVAILABLE,
                &format!("this host does not serve the Reconciler {}", route.label),
            );
        };
        if !is_conversion && served.has_replaced(&route) {
            return plain(StatusCode::NOT_FOUND, "there is no such webhook");
        }
        let name = format!("/{}/{}", route.purpose.as_str(), route.label);
        let (_in_flight, mut memory) = (served.metrics.begin(&name), endpoint.identity.context.host.memory.charge());
        let limit = if is_conversion { MAX_CONVERSION } else { MAX_ADMISSION };
        let body = timeout_at(deadline, read(request.into_body(), limit, &mut memory)).await;
        let answered = match body.unwrap_or_else(|late| Err(late.to_string())) {
            Ok(body) => served.review(route.purpose, &body, deadline).await,
            Err(why) => Err(why),
        };
        let (response, outcome) = answered.unwrap_or_else(|why| {
            (plain(StatusCode::BAD_REQUEST, &format!("{} cannot read the review: {why}", served.id)), "failed")
        });
        served.metrics.answered(&name, response.status().as_str(), outcome, began.elapsed());
        response
    }

    /// A replica that has just started may have yet to hear of the Reconciler.
    async fn endpoint(&self, label: &str) -> (Arc<Served>, Arc<Endpoint>) {
        loop {
            let added = self.added.notified();
            let Some(served) = self.served.find(label) else {
                added.await;
                continue;
            };
            let endpoint = served.endpoint.subscribe().wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
            if let Some(endpoint) = endpoint {
                return (served, endpoint);
            }
        }
    }
}

impl Served {
    /// A watch that is down says nothing, and must hold up no request.
    fn has_replaced(&self, route: &Route) -> bool {
        let configuration =
            self.configurations[Phase::of(route.purpose) as usize].get_now(&configuration::key(&self.id));
        configuration.is_some_and(|it| route.issued < Issue::of(&it).valid_since)
    }

    /// The endpoint, once it has a revision.
    pub(super) async fn loaded(&self) -> Result<Arc<Endpoint>, Failure> {
        let has_tried =
            |it: &Option<Arc<Endpoint>>| it.as_ref().is_some_and(|it| !it.revisions.is_empty() || it.failure.is_some());
        let endpoint = self.endpoint.subscribe().wait_for(has_tried).await.ok().and_then(|it| it.clone());
        let endpoint = endpoint.ok_or_else(|| RunError::Host("it is stopping".into()))?;
        endpoint.failure.clone().filter(|_| endpoint.revisions.is_empty()).map_or(Ok(endpoint), Err)
    }

    async fn review(
        &self,
        purpose: Purpose,
        body: &[u8],
        deadline: Instant,
    ) -> Result<(Response<Bytes>, &'static str), String> {
        let Review { request } = serde_json::from_slice(body).map_err(|error| error.to_string())?;
        let Uid { uid } = serde_json::from_str(request.get()).map_err(|error| error.to_string())?;
        let answering = async {
            match purpose {
                Purpose::Guest(Webhook::Convert) => self.convert(request.get()).await,
                Purpose::Guest(webhook) => self.admit(webhook, request.get()).await,
                Purpose::Removal => self.admit_removal().await,
            }
        };
        let span = tracing::error_span!("webhook", reconciler = %self.id, name = purpose.as_str());
        let late =
            || Failure::transient(Reason::TimeoutExceeded, "its module is still loading, or takes too long; try again");
        let answered = timeout_at(deadline, answering.instrument(span)).await.unwrap_or_else(|_| Err(late()));
        let is_conversion = purpose == Purpose::Guest(Webhook::Convert);
        let Answer { members, outcome } = answered.unwrap_or_else(|failure| self.failed(is_conversion, &failure));
        let (api_version, kind) = match is_conversion {
            true => ("apiextensions.k8s.io/v1", "ConversionReview"),
            false => ("admission.k8s.io/v1", "AdmissionReview"),
        };
        let review = format!(
            r#"{{"apiVersion":"{api_version}","kind":"{kind}","response":{{"uid":{},{members}}}}}"#,
            json!(uid)
        );
        let mut response = Response::new(review.into());
        response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"));
        Ok((response, outcome))
    }

    fn failed(&self, is_conversion: bool, failure: &Failure) -> Answer {
        let what = if is_conversion { "convert it" } else { "check it" };
        let message = format!("{} cannot {what}: {}: {}", self.id, failure.reason(), failure.message());
        let is_crash = [Reason::GuestPanicked, Reason::GuestTrapped].map(Reason::as_str).contains(&failure.reason());
        let response = match is_conversion {
            true => json!({"result": {"status": "Failure", "message": message}}),
            false => json!({"allowed": false, "status": {"code": 500, "reason": "InternalError", "message": message}}),
        };
        Answer::of(&response, if is_crash { "crashed" } else { "failed" })
    }
}

impl Answer {
    /// `response` is an object.
    pub fn of(response: &Value, outcome: &'static str) -> Self {
        let text = response.to_string();
        Self { members: text[1..text.len() - 1].into(), outcome }
    }
}

async fn read(body: Incoming, limit: usize, memory: &mut Charge) -> Result<Vec<u8>, String> {
    let (mut frames, mut all) = (Limited::new(body, limit), Vec::new());
    while let Some(frame) = frames.frame().await {
        let data = frame.map_err(|error| error.to_string())?.into_data().unwrap_or_default();
        memory.grow(COPIES * data.len()).map_err(|error| error.to_string())?;
        all.extend_from_slice(&data);
    }
    Ok(all)
}

fn plain(status: StatusCode, text: &str) -> Response<Bytes> {
    let mut response = Response::new(format!("{text}\n").into());
    *response.status_mut() = status;
    response
}

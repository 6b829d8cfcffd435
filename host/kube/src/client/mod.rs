//! Requests to the API server, each under one identity. Every request has a time limit and every answer a size limit.
//! Only a 429 is tried again here, since only that is sure to have had no effect. It assumes that the connection itself
//! impersonates nobody.

mod discovery;
mod errors;
mod fence;
mod redact;
mod resource;

use std::{
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use futures::future::OptionFuture;
use http::{Method, Response, header};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::sync::Semaphore;
use trimtab_core::{
    ApiError, Key, Reason,
    memory::{Account, Charge},
};

use self::{errors::explain, redact::Redactor};
pub use self::{
    errors::{no_answer, status_error},
    fence::{Deadline, Fence},
    resource::Resource,
};
use crate::{
    Result,
    object::{Object, unreadable},
};

const TIMEOUT: Duration = Duration::from_secs(60);
/// How long one request may be put off. Priority and Fairness asks for no longer wait.
const PATIENCE: Duration = Duration::from_secs(32);
const MAX_RESPONSE: usize = 256 << 20;
const UNCHARGED: usize = 64 << 10;
pub const PAGE: u32 = 500;

/// The host's connections, used as the host itself or as one ServiceAccount.
#[derive(Clone)]
pub struct Client {
    kube: kube::Client,
    /// What its writes must pass.
    fence: Option<Fence>,
    is_dry: bool,
    permits: Option<Arc<Semaphore>>,
    account: Option<Key>,
    account_is_gone: Arc<AtomicBool>,
    discovery: Arc<discovery::Known>,
    is_heartbeat: bool,
    /// What its answers, and a cache of them, are charged to.
    pub memory: Account,
}

/// An extension of the requests that renew a Lease. They are regular, so they show when connections have gone silent.
#[derive(Clone, Copy)]
pub struct Heartbeat;

#[derive(Default)]
pub struct Request {
    method: Method,
    path: String,
    query: Vec<(&'static str, String)>,
    is_abridged: bool,
    content_type: &'static str,
    body: Bytes,
}

pub struct Answer {
    pub body: String,
    pub warnings: Vec<String>,
    memory: Charge,
}

pub struct Page {
    pub items: Vec<Object>,
    pub resource_version: String,
    pub next: Option<String>,
    _memory: Charge,
}

impl Request {
    pub fn new(method: Method, path: String) -> Self {
        Self { method, path, content_type: "application/json", ..Self::default() }
    }

    /// Adds a query parameter, unless it is empty.
    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.query.extend(Some((name, value.to_string())).filter(|(_, value)| !value.is_empty()));
        self
    }

    pub fn has_effect(&self) -> bool {
        self.method != Method::GET
            && !self.query.iter().any(|(name, _)| *name == "dryRun")
            && !self.path.starts_with("/apis/authorization.k8s.io/")
            && self.path != "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    }

    fn redactor(&self) -> Redactor {
        Redactor::new(&self.path, &self.body)
    }

    /// Whether a list or a watch is to bring only each object's metadata.
    pub fn abridged(self, is_abridged: bool) -> Self {
        Self { is_abridged, ..self }
    }

    pub fn body(self, content_type: &'static str, body: &Value) -> Self {
        Self { content_type, body: yaml_safe_json(body).into(), ..self }
    }
}

/// JSON that means the same to a YAML parser, which is what reads an apply. That one refuses some
/// characters that JSON leaves bare, and takes others for line breaks.
pub fn yaml_safe_json(value: &Value) -> String {
    let special = |c| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let json = value.to_string();
    if !json.contains(special) {
        return json;
    }
    json.chars().map(|c| if special(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

impl Client {
    pub fn new(kube: kube::Client) -> Self {
        let (fence, is_dry, permits, account, account_is_gone, discovery, is_heartbeat, memory) = Default::default();
        Self { kube, fence, is_dry, permits, account, account_is_gone, discovery, is_heartbeat, memory }
    }

    pub fn charging(self, memory: Account) -> Self {
        Self { memory, ..self }
    }

    pub fn for_heartbeats(self) -> Self {
        Self { is_heartbeat: true, ..self }
    }

    pub fn behind(self, fence: Fence) -> Self {
        Self { fence: Some(fence), ..self }
    }

    /// A client with so many requests under way at most, watches aside. Those that impersonate are not bound.
    pub fn at_most(self, requests: usize) -> Self {
        Self { permits: Some(Semaphore::new(requests).into()), ..self }
    }

    /// A client that sends no write but a dry run or a question about rights.
    pub fn without_writes(self) -> Self {
        Self { is_dry: true, ..self }
    }

    /// A client whose every request, discovery included, impersonates `account`. Without one, it is this client.
    pub fn acting_as(&self, account: Option<Key>) -> Self {
        let Some(account) = account else { return self.clone() };
        let (fence, memory) = (self.fence.clone(), self.memory.clone());
        Self { account: Some(account), fence, is_dry: self.is_dry, memory, ..Self::new(self.kube.clone()) }
    }

    /// The API server goes on honouring the bindings of a deleted ServiceAccount, so we must not.
    pub fn set_account_exists(&self, exists: bool) {
        self.account_is_gone.store(!exists, Ordering::Release);
    }

    pub fn check_account(&self) -> Result<()> {
        let Some(account) = self.account.as_ref().filter(|_| self.account_is_gone.load(Ordering::Acquire)) else {
            return Ok(());
        };
        Err(ApiError::forbidden(format!(
            "ServiceAccount {account} has been deleted, or a role or binding of it has; create that again"
        )))
    }

    pub async fn send(&self, request: &Request) -> Result<Answer> {
        let _permit = OptionFuture::from(self.permits.as_deref().map(Semaphore::acquire)).await;
        let response = self.open(request).await?;
        let redactor = LazyLock::new(|| request.redactor());
        let warnings = response.headers().get_all(header::WARNING).iter().filter_map(|warning| {
            let (_, quoted) = std::str::from_utf8(warning.as_bytes()).ok()?.split_once(" - ")?;
            serde_json::from_str::<String>(quoted).ok().map(|warning| redactor.text(&warning))
        });
        let (warnings, mut memory) = (warnings.collect(), self.memory.charge());
        Ok(Answer { warnings, body: read_body(response, &mut memory).await?, memory })
    }

    /// Sends `request`, and returns a successful response with its body unread.
    pub async fn open(&self, request: &Request) -> Result<Response<Body>> {
        let (mut retries, mut patience) = (0..4, PATIENCE);
        loop {
            let response = tokio::time::timeout(TIMEOUT, self.attempt(request)).await;
            let response = response.map_err(|error| no_answer(&error))??;
            let code = response.status().as_u16();
            if response.status().is_success() {
                return Ok(response);
            }
            // Only a 429 is sure to have had no effect. One that names no wait is a refusal, as of an eviction.
            let asked = response.headers().get(header::RETRY_AFTER).and_then(|wait| wait.to_str().ok()?.parse().ok());
            let wait = asked.map(Duration::from_secs).filter(|wait| code == 429 && *wait <= patience);
            let Some((wait, _)) = wait.zip(retries.next()) else {
                let refusal = status_error(code, &read_body(response, &mut self.memory.charge()).await?);
                let refusal = if refusal.may_quote() { request.redactor().refusal(refusal) } else { refusal };
                return Err(explain(self.account.as_ref(), refusal));
            };
            patience -= wait;
            tokio::time::sleep(wait).await;
        }
    }

    async fn attempt(&self, request: &Request) -> Result<Response<Body>> {
        if self.is_dry && request.has_effect() {
            return Err(ApiError::new(500, Reason::HostFault, "a write was about to be sent that is no dry run"));
        }
        let sending = async {
            self.check_account()?;
            self.kube.send(self.build(request)?).await.map_err(|error| no_answer(&error))
        };
        match self.fence.as_ref().filter(|_| request.method != Method::GET) {
            Some(fence) => fence.pass(sending).await.unwrap_or_else(|| {
                Err(ApiError::new(0, Reason::NoAnswer, "the host could not renew its Lease in time; it will try again"))
            }),
            None => sending.await,
        }
    }

    fn build(&self, request: &Request) -> Result<http::Request<Body>> {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&request.query).finish();
        let accept = match (request.is_abridged, request.query.iter().any(|(name, _)| *name == "watch")) {
            (false, _) => "application/json",
            (true, true) => "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
            (true, false) => "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
        };
        let mut builder = http::Request::builder()
            .method(request.method.clone())
            .uri(if query.is_empty() { request.path.clone() } else { format!("{}?{query}", request.path) })
            .header(header::USER_AGENT, concat!("trimtab/", env!("CARGO_PKG_VERSION")))
            .header(header::ACCEPT, accept)
            .header(header::CONTENT_TYPE, request.content_type);
        if let Some(account) = &self.account {
            builder = builder.header("Impersonate-User", user_name(account));
        }
        if self.is_heartbeat {
            builder = builder.extension(Heartbeat);
        }
        builder.body(request.body.clone().into()).map_err(|error| ApiError::bad_request(error.to_string()))
    }

    pub async fn get(&self, resource: &Resource, key: &Key, subresource: Option<&str>) -> Result<Option<Object>> {
        match self.send(&Request::new(Method::GET, resource.object_path(key, subresource)?)).await {
            Ok(answer) => Object::parse(&answer.body, &resource.kind).map(Some),
            Err(error) => self.absence(resource, error).map(|()| None),
        }
    }

    /// Posts a TokenReview or the like, and returns its status.
    pub async fn review(&self, group: &str, kind: &str, spec: Value) -> Result<Value> {
        let request = Request::new(Method::POST, format!("/apis/{group}.k8s.io/v1/{}s", kind.to_lowercase()));
        let mut body = serde_json::json!({"apiVersion": format!("{group}.k8s.io/v1"), "kind": kind});
        if !spec.is_null() {
            body["spec"] = spec;
        }
        let answer = self.send(&request.body("application/json", &body)).await?;
        Ok(serde_json::from_str::<Value>(&answer.body).map_err(unreadable)?["status"].clone())
    }

    /// Some proxies drop the header that impersonates, and send each request as its caller.
    pub async fn check_impersonation(&self) -> Result<()> {
        let Some(account) = &self.account else { return Ok(()) };
        let seen = self.review("authentication", "SelfSubjectReview", Value::Null).await?;
        if seen["userInfo"]["username"] == user_name(account) {
            return Ok(());
        }
        let message = format!(
            "requests that impersonate ServiceAccount {account} reach the API server as another user, so its guest \
             would have the host's rights; connect the host without the proxy that drops the header Impersonate-User"
        );
        Err(ApiError::new(403, Reason::ImpersonationIgnored, message))
    }

    /// Whether this identity may do what the `attributes` of an access review describe.
    pub async fn may(&self, attributes: Value) -> Result<bool> {
        let question = serde_json::json!({"resourceAttributes": attributes});
        Ok(self.review("authorization", "SelfSubjectAccessReview", question).await?["allowed"] == true)
    }

    /// `Ok` if `error` says that the object is not there. Its whole kind being gone is another matter.
    pub fn absence(&self, resource: &Resource, error: ApiError) -> Result<()> {
        if !error.is_not_found() {
            return Err(error);
        }
        if error.read_details().get("name").is_some() { Ok(()) } else { Err(self.vanished(resource)) }
    }

    pub async fn page(&self, resource: &Resource, request: &Request) -> Result<Page> {
        #[derive(Deserialize)]
        struct List<'a> {
            #[serde(default)]
            metadata: Value,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let answer = self.send(request).await;
        let answer = answer.map_err(|error| if error.is_not_found() { self.vanished(resource) } else { error })?;
        // For the items, which outlast the text.
        let _memory = self.memory.reserve(answer.memory.bytes())?;
        let List { metadata, items } = serde_json::from_str(&answer.body).map_err(unreadable)?;
        let items = items.into_iter().flatten().map(|item| Object::parse(item.get(), &resource.kind));
        Ok(Page {
            items: items.collect::<Result<_, _>>()?,
            resource_version: metadata["resourceVersion"].as_str().unwrap_or_default().to_owned(),
            next: metadata["continue"].as_str().filter(|next| !next.is_empty()).map(str::to_owned),
            _memory,
        })
    }

    /// Gives `each` every object that `request` lists, a page at a time. Returns the list's version.
    pub async fn list(
        &self,
        resource: &Resource,
        request: Request,
        mut each: impl FnMut(Object) -> Result<()>,
    ) -> Result<String> {
        let mut request = request.with("limit", PAGE);
        loop {
            let Page { items, resource_version, next, .. } = self.page(resource, &request).await?;
            items.into_iter().try_for_each(&mut each)?;
            let Some(next) = next else { return Ok(resource_version) };
            request.query.retain(|(name, _)| *name != "continue");
            request = request.with("continue", next);
        }
    }
}

fn user_name(account: &Key) -> String {
    format!("system:serviceaccount:{}:{}", account.namespace, account.name)
}

async fn read_body(response: Response<Body>, memory: &mut Charge) -> Result<String> {
    let (mut frames, mut body) = (Limited::new(response.into_body(), MAX_RESPONSE), Vec::new());
    let read = async {
        while let Some(frame) = frames.frame().await {
            body.extend_from_slice(&frame.map_err(|error| no_answer(&*error))?.into_data().unwrap_or_default());
            // Most are small, and a tenant that is over its share must still be able to write a status.
            memory.grow_to(body.len() - body.len() % UNCHARGED)?;
        }
        Ok::<_, ApiError>(())
    };
    tokio::time::timeout(TIMEOUT, read).await.map_err(|error| no_answer(&error))??;
    String::from_utf8(body).map_err(unreadable)
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn any_text_is_sent_as_json_that_yaml_reads_alike(
            text in "(?s)([a\"\u{7f}\u{85}\u{2029}\u{feff}\u{ffff}]|.){0,20}",
        ) {
            let value = serde_json::json!({&text: text});
            let sent = yaml_safe_json(&value);
            assert_eq!(serde_json::from_str::<Value>(&sent).unwrap(), value);
            assert!(!sent.contains(|c: char| c.is_control() || "\u{2029}\u{feff}\u{ffff}".contains(c)), "{sent:?}");
        }
    }
}

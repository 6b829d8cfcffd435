//! Sends the requests of a [`Repository`], and handles authentication, redirects and throttling.
//!
//! Every hop is checked against the policy, since a registry can point anywhere. An `Authorization` header never
//! follows a redirect to another origin, and the password goes only to a token service that the policy trusts.

use std::{
    convert::Infallible,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use futures::StreamExt;
use reqwest::{Body, Client, Method, RequestBuilder, Response, StatusCode, Url, header};
use serde_json::Value;
use trimtab_core::text;

use super::{
    Credentials, Error, Progress, Repository, Result,
    clients::{Purpose, ResolvesLocally},
    policy::Route,
};

const MAX_REDIRECTS: usize = 10;
const MAX_TOKEN: u64 = 1 << 20;
/// A shorter `Retry-After` is waited out on the spot.
const SHORT_WAIT: Duration = Duration::from_secs(5);
/// An upload reports its progress after each chunk of this size.
const CHUNK: usize = 64 << 10;

/// A request without its URL, so that it can be sent again after a redirect or a challenge.
pub(super) enum Request<'a> {
    /// With the media types that are accepted.
    Fetch(Method, &'a str),
    /// With the body's media type.
    Send(Method, &'a str, Bytes, Option<Progress>),
}

impl Request<'_> {
    fn build(&self, client: &Client, url: Url) -> RequestBuilder {
        let (method, media_type, body, progress) = match self {
            Self::Fetch(method, accept) => return client.request(method.clone(), url).header(header::ACCEPT, *accept),
            Self::Send(method, media_type, body, progress) => (method, media_type, body.clone(), progress.clone()),
        };
        let total = body.len();
        let chunks = futures::stream::iter((0..total).step_by(CHUNK)).map(move |start| {
            let end = total.min(start + CHUNK);
            progress.as_ref().inspect(|progress| progress(end as u64, total as u64));
            Ok::<_, Infallible>(body.slice(start..end))
        });
        let request = client.request(method.clone(), url).header(header::CONTENT_TYPE, *media_type);
        request.header(header::CONTENT_LENGTH, total).body(Body::wrap_stream(chunks))
    }
}

impl Repository<'_> {
    /// A successful response to `path` under the repository, or `None` for a 404.
    pub(super) async fn fetch(&mut self, method: Method, path: &str, accept: &str) -> Result<Option<Response>> {
        let response = self.exchange(&Request::Fetch(method, accept), self.url(path)?).await?;
        match response.status() {
            StatusCode::NOT_FOUND => Ok(None),
            _ => self.successful(response).map(Some),
        }
    }

    pub(super) fn url(&self, path: &str) -> Result<Url> {
        self.base.join(path).map_err(|_| Error::Reference(self.image.to_string()))
    }

    /// The response, whatever its status, once any challenge of the registry's has been answered.
    pub(super) async fn exchange(&mut self, request: &Request<'_>, url: Url) -> Result<Response> {
        let registry = self.base.origin();
        let is_registry = |url: &Url| url.origin() == registry;
        let response =
            self.follow(request, url.clone(), self.authorization.as_deref().filter(|_| is_registry(&url))).await?;
        // A challenge from wherever a redirect or an upload led is not the registry's, and gets no answer.
        if response.status() != StatusCode::UNAUTHORIZED || !is_registry(&url) || !is_registry(response.url()) {
            return Ok(response);
        }
        self.authorization = self.authenticate(&response).await?;
        self.follow(request, url, self.authorization.as_deref()).await
    }

    /// The next page that `Link` names, if it is on the registry, which alone may see the token.
    pub(super) fn next_page(&self, response: &Response) -> Option<Url> {
        let links = response.headers().get_all(header::LINK).iter().filter_map(|value| value.to_str().ok());
        let mut links = links.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
        let (target, _) = links.find(|(_, parameters)| parameters.replace(['"', ' '], "").contains(";rel=next"))?;
        response.url().join(target).ok().filter(|next| next.origin() == self.base.origin())
    }

    pub(super) fn successful(&self, response: Response) -> Result<Response> {
        match response.status() {
            status if status.is_success() => Ok(response),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(Error::Denied(self.image.name())),
            StatusCode::TOO_MANY_REQUESTS => Err(Error::Throttled(retry_after(&response))),
            // The body is left out: a redirect may have led to something that the tenant may not read.
            status => Err(Error::Unavailable {
                why: format!("it answered {status}"),
                is_refusal: status.is_client_error() || status == StatusCode::NOT_IMPLEMENTED,
            }),
        }
    }

    /// The `Authorization` that a 401 asks for.
    async fn authenticate(&self, refusal: &Response) -> Result<Option<String>> {
        let basic = self.credentials.as_ref().map(Credentials::basic);
        let Some([realm, service]) = bearer_challenge(refusal) else { return Ok(basic) };
        let realm = realm.and_then(|realm| Url::parse(&realm).ok());
        let mut realm = realm.ok_or_else(|| Error::unavailable("its challenge names no token service"))?;
        let actions = match self.clients.purpose {
            Purpose::Pull => "pull",
            Purpose::Push => "pull,push",
        };
        let scope = format!("repository:{}:{actions}", self.image.reference.repository());
        realm.query_pairs_mut().append_pair("scope", &scope).extend_pairs(service.map(|service| ("service", service)));
        if basic.is_some() && !self.policy.may_send_password(&self.base, &realm) {
            let place = format!("{} with the password", realm.origin().ascii_serialization());
            return Err(Error::Misled(place, "--allow-registry"));
        }
        let request = Request::Fetch(Method::GET, "application/json");
        let response = self.successful(self.follow(&request, realm, basic.as_deref()).await?)?;
        let body = read(response, MAX_TOKEN, None).await?.unwrap_or_default();
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let mut tokens = ["token", "access_token"].iter().filter_map(|field| answer[field].as_str());
        let token = tokens.find(|token| !token.is_empty());
        Ok(Some(format!("Bearer {}", token.ok_or_else(|| Error::unavailable("its token service gave no token"))?)))
    }

    /// Follows redirects and short throttling. `authorization` stays with the origin of `url`.
    async fn follow(&self, request: &Request<'_>, mut url: Url, authorization: Option<&str>) -> Result<Response> {
        let (origin, mut waits) = (url.origin(), 0..3);
        for _ in 0..MAX_REDIRECTS + waits.len() {
            let client = match self.policy.route(&self.base, &url)? {
                Route::Trusted => &self.clients.trusted,
                Route::Guarded => &self.clients.guarded,
            };
            let mut builder = request.build(client, url.clone());
            if let Some(authorization) = authorization.filter(|_| url.origin() == origin) {
                builder = builder.header(header::AUTHORIZATION, authorization);
            }
            let response = builder.send().await.map_err(transport_error)?;
            let wait = retry_after(&response).filter(|wait| *wait <= SHORT_WAIT);
            match (response.status(), location(&response), wait) {
                (status, Some(location), _) if status.is_redirection() => url = location,
                (StatusCode::TOO_MANY_REQUESTS, _, Some(wait)) if waits.next().is_some() => {
                    tokio::time::sleep(wait).await
                }
                _ => return Ok(response),
            }
        }
        Err(Error::unavailable("it redirects in circles"))
    }
}

/// The body, or `None` if it is longer than `limit`.
pub(super) async fn read(mut response: Response, limit: u64, progress: Option<&Progress>) -> Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(transport_error)? {
        if (body.len() + chunk.len()) as u64 > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
        progress.inspect(|progress| progress(body.len() as u64, limit));
    }
    Ok(Some(body))
}

/// The `Location` header, which may be relative to the URL of the request.
pub(super) fn location(response: &Response) -> Option<Url> {
    response.url().join(response.headers().get(header::LOCATION)?.to_str().ok()?).ok()
}

/// The realm and the service, if the registry asks for a token.
fn bearer_challenge(refusal: &Response) -> Option<[Option<String>; 2]> {
    let headers = refusal.headers().get_all(header::WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
    let mut challenges = headers.flat_map(http_auth::parse_challenges).flatten();
    let bearer = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
    Some(["realm", "service"].map(|name| {
        bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_unescaped())
    }))
}

fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?;
    let wait = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default(),
    };
    Some(wait.min(Duration::from_secs(3600)))
}

/// The URL is left out, as one that was redirected to often carries a signature.
fn transport_error(error: reqwest::Error) -> Error {
    let origin = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
    let mut sources = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    match sources.any(|source| source.is::<ResolvesLocally>()) {
        true => Error::Misled(origin, "--allow-registry"),
        false => Error::unavailable(format!("{origin}: {}", text::chain(&error.without_url()))),
    }
}

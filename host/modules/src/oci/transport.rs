//! Requests to one repository: authentication, redirects and throttling, each hop within the policy.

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
    Credentials, Error, Image, Policy, Progress,
    clients::{Clients, Purpose, ResolvesLocally},
    policy::Route,
};

const MAX_REDIRECTS: usize = 10;
const MAX_TOKEN: u64 = 1 << 20;
/// A shorter `Retry-After` is waited out on the spot.
const SHORT_WAIT: Duration = Duration::from_secs(5);
/// How often an upload tells its progress.
const CHUNK: usize = 64 << 10;

/// What is asked of an address, perhaps more than once.
pub(super) enum Ask<'a> {
    /// With the media types that are accepted.
    Fetch(Method, &'a str),
    /// With the body's media type.
    Send(Method, &'a str, Bytes, Option<Progress>),
}

impl Ask<'_> {
    fn of(&self, client: &Client, url: Url) -> RequestBuilder {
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

/// One repository, with one user's credentials. Nothing that it learns is shared with another.
pub struct Repository<'a> {
    pub(super) image: Image,
    pub(super) policy: &'a Policy,
    pub(super) credentials: Option<Credentials>,
    pub(super) clients: Clients,
    base: Url,
    authorization: Option<String>,
}

impl<'a> Repository<'a> {
    pub(super) fn new(
        policy: &'a Policy,
        clients: Clients,
        image: &Image,
        credentials: Option<Credentials>,
    ) -> Result<Self, Error> {
        let scheme = if policy.is_insecure(image) { "http" } else { "https" };
        let base = format!("{scheme}://{}/v2/{}/", image.reference.resolve_registry(), image.reference.repository());
        let base = base.parse().map_err(|_| Error::Reference(image.to_string()))?;
        Ok(Self { image: image.clone(), policy, credentials, clients, base, authorization: None })
    }

    /// A successful response to `path` under the repository, or `None` for a 404.
    pub(super) async fn request(
        &mut self,
        method: Method,
        path: &str,
        accept: &str,
    ) -> Result<Option<Response>, Error> {
        let response = self.exchange(&Ask::Fetch(method, accept), self.url(path)?).await?;
        match response.status() {
            StatusCode::NOT_FOUND => Ok(None),
            _ => self.successful(response).map(Some),
        }
    }

    pub(super) fn url(&self, path: &str) -> Result<Url, Error> {
        self.base.join(path).map_err(|_| Error::Reference(self.image.to_string()))
    }

    /// The response, whatever its status, once any challenge of the registry's has been answered.
    pub(super) async fn exchange(&mut self, ask: &Ask<'_>, url: Url) -> Result<Response, Error> {
        let registry = self.base.origin();
        let is_registry = |url: &Url| url.origin() == registry;
        let response =
            self.follow(ask, url.clone(), self.authorization.as_deref().filter(|_| is_registry(&url))).await?;
        // A challenge from wherever a redirect or an upload led is not the registry's, and gets no answer.
        if response.status() != StatusCode::UNAUTHORIZED || !is_registry(&url) || !is_registry(response.url()) {
            return Ok(response);
        }
        self.authorization = self.answer(&response).await?;
        self.follow(ask, url, self.authorization.as_deref()).await
    }

    /// Where `Link` says that a list goes on, if that is on the registry, which alone may see the token.
    pub(super) fn next_page(&self, response: &Response) -> Option<Url> {
        let links = response.headers().get_all(header::LINK).iter().filter_map(|value| value.to_str().ok());
        let mut links = links.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
        let (target, _) = links.find(|(_, parameters)| parameters.replace(['"', ' '], "").contains(";rel=next"))?;
        response.url().join(target).ok().filter(|next| next.origin() == self.base.origin())
    }

    pub(super) fn successful(&self, response: Response) -> Result<Response, Error> {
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
    async fn answer(&self, refusal: &Response) -> Result<Option<String>, Error> {
        let basic = self.credentials.as_ref().map(Credentials::basic);
        let Some([realm, service]) = bearer_challenge(refusal) else { return Ok(basic) };
        let realm = realm.and_then(|realm| Url::parse(&realm).ok());
        let mut realm = realm.ok_or_else(|| Error::unavailable("its challenge names no token service"))?;
        let actions = match self.clients.purpose {
            Purpose::Pull => "pull",
            Purpose::Push => "pull,push",
        };
        realm
            .query_pairs_mut()
            .append_pair("scope", &format!("repository:{}:{actions}", self.image.reference.repository()))
            .extend_pairs(service.map(|service| ("service", service)));
        if basic.is_some() && !self.policy.may_confide(&self.base, &realm) {
            let place = format!("{} with the password", realm.origin().ascii_serialization());
            return Err(Error::Misled(place, "--allow-registry"));
        }
        let ask = Ask::Fetch(Method::GET, "application/json");
        let response = self.successful(self.follow(&ask, realm, basic.as_deref()).await?)?;
        let answer: Value =
            serde_json::from_slice(&read(response, MAX_TOKEN, None).await?.unwrap_or_default()).unwrap_or_default();
        let token =
            ["token", "access_token"].iter().find_map(|field| answer[field].as_str().filter(|token| !token.is_empty()));
        Ok(Some(format!("Bearer {}", token.ok_or_else(|| Error::unavailable("its token service gave no token"))?)))
    }

    /// Follows redirects and short throttling. `authorization` stays with the origin of `url`.
    async fn follow(&self, ask: &Ask<'_>, mut url: Url, authorization: Option<&str>) -> Result<Response, Error> {
        let (origin, mut waits) = (url.origin(), 0..3);
        for _ in 0..MAX_REDIRECTS + waits.len() {
            let client = match self.policy.route(&self.base, &url)? {
                Route::Trusted => &self.clients.trusted,
                Route::Guarded => &self.clients.guarded,
            };
            let mut request = ask.of(client, url.clone());
            if let Some(authorization) = authorization.filter(|_| url.origin() == origin) {
                request = request.header(header::AUTHORIZATION, authorization);
            }
            let response = request.send().await.map_err(failed)?;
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
pub(super) async fn read(
    mut response: Response,
    limit: u64,
    progress: Option<&Progress>,
) -> Result<Option<Vec<u8>>, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        if (body.len() + chunk.len()) as u64 > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
        progress.inspect(|progress| progress(body.len() as u64, limit));
    }
    Ok(Some(body))
}

/// It may be relative to what was asked for.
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
fn failed(error: reqwest::Error) -> Error {
    let origin = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
    let mut sources = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    match sources.any(|source| source.is::<ResolvesLocally>()) {
        true => Error::Misled(origin, "--allow-registry"),
        false => Error::unavailable(format!("{origin}: {}", text::chain(&error.without_url()))),
    }
}

//! Converts a guest's request for hyper, and hyper's response for the guest. Headers that could redirect or smuggle a
//! request are refused, and a response is read only up to its limit.

use std::fmt;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, Uri, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use trimtab_core::{ApiError, Headers, HttpRequest, HttpResponse, Reason, limits, memory::Charge};
use trimtab_kube::Result;

use super::unreachable;

const MAX_BODY: limits::Bytes = limits::Bytes::mib(16);
/// With these a guest could reach another site behind the same address, or smuggle a second request.
const OURS: [HeaderName; 5] =
    [header::HOST, header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::CONNECTION, header::UPGRADE];

/// Where a guest's request goes.
pub struct Destination {
    /// Without brackets.
    pub host: String,
    /// The scheme's, unless the URL has one.
    pub port: u16,
    pub(super) is_tls: bool,
}

impl Destination {
    /// Refuses a request that the host would not send, wherever to.
    pub fn of(request: HttpRequest) -> Result<Self> {
        read(request).map(|(to, _)| to)
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// No error quotes the URL or a header's value, which often hold credentials.
pub(super) fn read(request: HttpRequest) -> Result<(Destination, Request<Full<Bytes>>)> {
    let bad_url = || ApiError::bad_request("the URL must be http(s)://HOST[:PORT]/PATH in ASCII, with no user name");
    let uri: Uri = request.url.parse().map_err(|_| bad_url())?;
    let to = destination(&uri).ok_or_else(bad_url)?;
    let method = request.method.parse().ok().filter(|method| method != Method::CONNECT);
    let method = method.ok_or_else(|| ApiError::bad_request("the method is invalid, or is CONNECT"))?;
    if request.body.len() > MAX_BODY.0 {
        return Err(ApiError::bad_request(format!("the request's body is over the limit of {MAX_BODY}")));
    }
    let mut built = Request::new(Full::from(request.body));
    (*built.method_mut(), *built.uri_mut()) = (method, uri);
    for (name, value) in request.headers {
        let refused = || ApiError::bad_request(format!("the header {name:?} is invalid, or is the host's to set"));
        let key = HeaderName::try_from(&name).ok().filter(|name| !OURS.contains(name)).ok_or_else(refused)?;
        built.headers_mut().try_append(key, value.try_into().map_err(|_| refused())?).map_err(|_| refused())?;
    }
    Ok((to, built))
}

fn destination(uri: &Uri) -> Option<Destination> {
    let is_tls = match uri.scheme_str()? {
        "https" => true,
        "http" => false,
        _ => return None,
    };
    let authority = uri.authority().filter(|authority| !authority.as_str().contains('@'))?;
    let usual = (authority.as_str() == authority.host()).then_some(if is_tls { 443 } else { 80 });
    Some(Destination {
        host: authority.host().trim_matches(['[', ']']).into(),
        port: uri.port_u16().or(usual)?,
        is_tls,
    })
}

/// HTTP/1.1 has the host in a header, where HTTP/2 has it in the URI.
pub(super) fn for_http1(mut request: Request<Full<Bytes>>) -> Request<Full<Bytes>> {
    let uri = std::mem::take(request.uri_mut());
    let host = uri.authority().and_then(|authority| HeaderValue::from_str(authority.as_str()).ok());
    request.headers_mut().extend(host.map(|host| (header::HOST, host)));
    *request.uri_mut() = uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
    request
}

pub(super) async fn collect(
    response: Response<Incoming>,
    limit: limits::Bytes,
    mut memory: Charge,
) -> Result<HttpResponse> {
    let (head, mut frames) = response.into_parts();
    let (mut body, mut trailers) = (Vec::new(), Headers::new());
    while let Some(frame) = frames.frame().await {
        match frame.map_err(unreachable)?.into_data() {
            Ok(data) if body.len() + data.len() > limit.0 => {
                let message = format!("the response is over {limit}, which is half of spec.limits.memory; raise that");
                return Err(ApiError::new(413, Reason::ResponseTooLarge, message));
            }
            Ok(data) => memory.grow(data.len()).map(|()| body.extend_from_slice(&data))?,
            Err(frame) => trailers.extend(frame.trailers_ref().into_iter().flat_map(pairs)),
        }
    }
    Ok(HttpResponse { status: head.status.as_u16(), headers: pairs(&head.headers), body, trailers })
}

fn pairs(headers: &HeaderMap) -> Headers {
    headers.iter().map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())).collect()
}

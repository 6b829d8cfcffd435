//! What is answered, in the words of OpenShift's own server.

use std::sync::OnceLock;

use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode, header, request::Parts};
use http_body_util::Full;
use percent_encoding::percent_decode_str;

use super::{
    index::Index,
    review::{Refusal, Reviewer},
};

/// A token with many groups in it takes a few kilobytes.
pub const MAX_HEAD: usize = 64 << 10;

type Response = http::Response<Full<Bytes>>;

pub struct Server {
    /// Empty while the catalog is being read.
    pub index: OnceLock<Index>,
    pub reviewer: Reviewer,
}

impl Server {
    pub async fn api(&self, request: &Parts) -> Response {
        // hyper's own limit is only looked at between reads.
        let sizes = request.headers.iter().map(|(name, value)| name.as_str().len() + value.len());
        if sizes.sum::<usize>() > MAX_HEAD {
            return error(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "Request Header Fields Too Large");
        }
        let authorization =
            request.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token = authorization
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map_or("", |(_, token)| token.trim());
        match self.reviewer.admit(token).await {
            Err(Refusal::Unknown) => {
                return with(error(StatusCode::UNAUTHORIZED, "Unauthorized"), header::WWW_AUTHENTICATE, "Bearer");
            }
            Err(Refusal::Forbidden) => return error(StatusCode::FORBIDDEN, "Forbidden"),
            Err(Refusal::Unchecked(which)) => {
                return error(StatusCode::INTERNAL_SERVER_ERROR, &format!("{which} failed"));
            }
            Ok(()) => {}
        }
        let segments = Vec::from_iter(
            request.uri.path().split('/').map(|segment| percent_decode_str(segment).decode_utf8_lossy()),
        );
        let ["", "api", version, "lifecycles", package] = Vec::from_iter(segments.iter().map(AsRef::as_ref))[..] else {
            return not_found();
        };
        if version.is_empty() || package.is_empty() {
            return not_found();
        }
        if ![Method::GET, Method::HEAD].contains(&request.method) {
            return with(error(StatusCode::METHOD_NOT_ALLOWED, "Method Not Allowed"), header::ALLOW, "GET, HEAD");
        }
        let Some(index) = self.index.get().filter(|index| !index.blobs.is_empty()) else {
            return error(StatusCode::SERVICE_UNAVAILABLE, "No lifecycle data available");
        };
        let found = index.blobs.get(&(version.into(), package.into()));
        found.map_or_else(not_found, |blob| {
            with(Response::new(blob.clone().into()), header::CONTENT_TYPE, "application/json")
        })
    }

    pub fn health(&self, request: &Parts) -> Response {
        match (request.uri.path(), self.index.get()) {
            ("/readyz", None) => error(StatusCode::SERVICE_UNAVAILABLE, "the catalog is being read"),
            ("/readyz", Some(index)) if index.has_failed => {
                error(StatusCode::SERVICE_UNAVAILABLE, "error processing lifecycle metadata - check logs for details")
            }
            ("/healthz" | "/readyz", _) => text("ok".into()),
            ("/metrics", index) => text(index.map(Index::metrics).unwrap_or_default()),
            _ => not_found(),
        }
    }
}

fn with(mut response: Response, name: header::HeaderName, value: &'static str) -> Response {
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}

fn text(body: String) -> Response {
    with(Response::new(body.into()), header::CONTENT_TYPE, "text/plain; charset=utf-8")
}

fn error(status: StatusCode, message: &str) -> Response {
    let mut response = with(text(format!("{message}\n")), header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    *response.status_mut() = status;
    response
}

fn not_found() -> Response {
    error(StatusCode::NOT_FOUND, "404 page not found")
}

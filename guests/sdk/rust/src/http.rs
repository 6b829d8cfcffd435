//! Requests to what is outside the cluster's API.
//!
//! ```no_run
//! # use trimtab_sdk::prelude::*;
//! # fn example(cx: &Context) -> Result<()> {
//! let response = cx.http("GET", "https://api.example.org/zones").header("Accept", "application/json").send()?;
//! let zones: Vec<String> = response.json()?;
//! # Ok(()) }
//! ```

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, Result, bindings::trimtab::reconciler::http};

/// One request. An administrator must have granted its destination: see
/// [`Controller::egress`](crate::Controller::egress).
#[derive(Clone)]
#[must_use]
pub struct Request {
    request: http::Request,
    options: Map<String, Value>,
}

impl Request {
    pub(crate) fn new(method: &str, url: &str) -> Self {
        let request = http::Request { method: method.into(), url: url.into(), headers: Vec::new(), body: Vec::new() };
        Self { request, options: Map::new() }
    }

    fn with(mut self, option: &str, value: impl Into<Value>) -> Self {
        self.options.insert(option.to_owned(), value.into());
        self
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.request.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.request.body = body.into();
        self
    }

    /// Speaks HTTP/2 alone, even without TLS, as gRPC needs.
    pub fn http2(self) -> Self {
        self.with("http2", true)
    }

    /// Gives up after this long, in place of ten seconds.
    pub fn timeout(self, time: Duration) -> Self {
        self.with("timeoutMs", u64::try_from(time.as_millis()).unwrap_or(u64::MAX))
    }

    /// Trusts these PEM certificates, in place of the host's.
    pub fn ca(self, pem: &str) -> Self {
        self.with("ca", pem)
    }

    /// Presents a client certificate. Both are PEM.
    pub fn client_certificate(self, certificate: &str, key: &str) -> Self {
        self.with("clientCertificate", certificate).with("clientKey", key)
    }

    /// Any status is a response, and a redirect is not followed.
    pub fn send(self) -> Result<Response> {
        let http::Response { status, headers, body, trailers } =
            http::send(&self.request, &serde_json::to_string(&self.options)?)?;
        Ok(Response { status, headers, body, trailers })
    }
}

/// A whole response.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Response {
    /// Such as 200.
    pub status: u16,
    /// With their names in lower case.
    pub headers: Vec<(String, String)>,
    /// As it came: not decompressed.
    pub body: Vec<u8>,
    /// The headers that followed the body.
    pub trailers: Vec<(String, String)>,
}

impl Response {
    /// The first header or trailer of this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut all = self.headers.iter().chain(&self.trailers);
        all.find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// The body as JSON. A server may answer better next time, so a failure is one to retry.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| {
            Error::transient(
                "InvalidResponse",
                format_args!("cannot read a response of status {}: {error}", self.status),
            )
        })
    }
}

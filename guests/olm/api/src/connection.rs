//! gRPC calls to a catalog's registry, through the host's `http`.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use prost::Message;
use serde::de::IgnoredAny;
use trimtab_sdk::{http::Response, prelude::*};

use crate::{catalog::PORT, text};

/// The reason of an error with which the registry itself has answered, as when it lacks a package.
pub const REFUSED: &str = "RegistryRefused";

/// Asks for what [`Connection`] needs, for registries on their usual port.
pub fn needs(controller: Controller) -> Controller {
    let destinations = ["*", "10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "[fc00::/7]"];
    let controller = controller.reads(Kind::SERVICE).reads(Kind::ENDPOINT_SLICE);
    destinations.iter().fold(controller, |controller, hosts| controller.egress(&format!("{hosts}:{PORT}")))
}

/// The way to one registry.
pub struct Connection<'a> {
    cx: &'a Context,
    authority: String,
    timeout: Duration,
}

impl<'a> Connection<'a> {
    /// A Service is found through the API, so that no cluster DNS is needed. The run is then repeated
    /// when its pods change, which is when a catalog dies or gets new content.
    pub fn to(cx: &'a Context, address: &str, timeout: Duration) -> Result<Self> {
        let (host, port) =
            split(address).ok_or_else(|| Error::terminal("SpecInvalidError", "the address is not HOST:PORT"))?;
        let mut authority = address.to_owned();
        let is_label = |text: &str| (1..=63).contains(&text.len());
        if let [name, namespace, "svc"] | [name, namespace, "svc", "cluster", "local"] =
            Vec::from_iter(host.trim_end_matches('.').split('.'))[..]
            && is_label(name)
            && is_label(namespace)
        {
            let endpoints = cx.api(Kind::ENDPOINT_SLICE).namespace(namespace);
            endpoints.label_selector(&format!("kubernetes.io/service-name={name}")).list::<IgnoredAny>()?;
            let service: Value = cx.api(Kind::SERVICE).namespace(namespace).get(name)?.ok_or_else(|| {
                Error::transient("Unreachable", format_args!("there is no Service {namespace}/{name}; create it"))
            })?;
            if let Ok(ip) = text(&service["spec"]["clusterIP"]).parse() {
                authority = std::net::SocketAddr::new(ip, port).to_string();
            }
        }
        Ok(Self { cx, authority, timeout })
    }

    /// Calls `method`, such as `api.Registry/ListBundles`, and gives `each` every message of the answer.
    pub fn stream<T: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
        mut each: impl FnMut(T),
    ) -> Result<()> {
        let length = u32::try_from(request.encoded_len()).unwrap_or(u32::MAX).to_be_bytes();
        let call = self.cx.http("POST", &format!("http://{}/{method}", self.authority)).http2().timeout(self.timeout);
        let call = call.header("content-type", "application/grpc").header("te", "trailers");
        let response = call.body([&[0][..], &length, &request.encode_to_vec()].concat()).send()?;
        check(&response)?;
        let mut rest = response.body.as_slice();
        while !rest.is_empty() {
            let (message, after) = frame(rest).ok_or_else(garbled)?;
            each(T::decode(message).map_err(|_| garbled())?);
            rest = after;
        }
        Ok(())
    }

    /// The same, for a method that answers with one message.
    pub fn call<T: Message + Default>(&self, method: &str, request: &impl Message) -> Result<T> {
        let mut answer = None;
        self.stream(method, request, |message| answer = Some(message))?;
        answer.ok_or_else(garbled)
    }
}

/// The host and port of a catalog's address, if it is one.
pub fn split(address: &str) -> Option<(&str, u16)> {
    let (host, port) = address.rsplit_once(':')?;
    let is_name = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    (is_name || address.parse::<std::net::SocketAddr>().is_ok()).then_some((host, port.parse().ok()?))
}

fn check(response: &Response) -> Result<()> {
    let code = response.header("grpc-status").filter(|_| response.status == 200).ok_or_else(garbled)?;
    let said = percent_decode_str(response.header("grpc-message").unwrap_or_default()).decode_utf8_lossy();
    let said = &said[..said.floor_char_boundary(1024)];
    match code {
        "0" => Ok(()),
        // UNKNOWN and NOT_FOUND.
        "2" | "5" => Err(Error::transient(REFUSED, said)),
        _ => {
            Err(Error::transient("Unreachable", format_args!("the registry answered with gRPC status {code}: {said}")))
        }
    }
}

fn frame(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.strip_prefix(&[0])?.split_first_chunk()?;
    rest.split_at_checked(usize::try_from(u32::from_be_bytes(*length)).ok()?)
}

fn garbled() -> Error {
    Error::transient("Unreachable", "what answers there is not a gRPC registry; check the address")
}

//! Answers a guest's HTTP requests from the replies in its case. Nothing is sent. A request that has no reply, or whose
//! destination the guest does not declare, is a fault.

use std::collections::BTreeSet;

use serde_json::Value;
use trimtab_controller::Destination;
use trimtab_core::{ApiError, HttpRequest, HttpResponse, Reason, egress::Grants};

use super::case::HttpReply;

pub struct MockHttp {
    pub replies: Vec<HttpReply>,
    /// What the guest declares.
    pub grants: Grants,
    /// The distinct requests, in the order in which they were first made.
    pub requests: Vec<String>,
}

impl MockHttp {
    /// Replies to the same request are used in turn, and the last again and again.
    pub fn answer(&mut self, request: &HttpRequest, faults: &mut BTreeSet<String>) -> Result<HttpResponse, ApiError> {
        let line = format!("{} {}", request.method, request.url);
        let Destination { host, port, .. } = Destination::of(request.clone())?;
        let is_declared = match host.parse() {
            Ok(address) => self.grants.allow_address(None, address, port),
            Err(_) => self.grants.allow_name(&host, port),
        };
        if !is_declared {
            faults.insert(format!("it calls a destination that it does not declare: {host}:{port}"));
        }
        if !self.requests.contains(&line) {
            self.requests.push(line.clone());
        }
        let fits = |it: &HttpReply| it.url == request.url && it.method.as_deref().unwrap_or("GET") == request.method;
        let reply = match Vec::from_iter((0..self.replies.len()).filter(|at| fits(&self.replies[*at])))[..] {
            [] => {
                faults.insert(format!("the case has no reply to {line}; add one under `http`"));
                return Err(ApiError::new(0, Reason::Unreachable, "the case has no reply"));
            }
            [last] => self.replies[last].clone(),
            [next, ..] => self.replies.remove(next),
        };
        let body = match reply.body {
            Value::Null => String::new(),
            Value::String(text) => text,
            other => other.to_string(),
        };
        let headers = reply.headers.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
        Ok(HttpResponse { status: reply.status.unwrap_or(200), headers, body: body.into(), trailers: Vec::new() })
    }
}

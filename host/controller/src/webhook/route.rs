//! The path that the API server calls, which is also how the host knows that it is the API server.
//!
//! An API server has no credentials for a webhook unless it is started with some, so the path ends in a signature. The
//! server quotes the URL to its client when it cannot connect. Each path therefore has a time of issue, and the registrar
//! keeps replacing those of admission.

use ring::hmac;
use serde_json::{Value, json};
use trimtab_api::ReconcilerId;
use trimtab_core::Webhook;

use super::certificates::Certificates;
use crate::config::WebhookAddress;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Purpose {
    Guest(Webhook),
    /// Whether a ClusterReconciler that converts may be deleted. The host answers that itself.
    Removal,
}

impl Purpose {
    pub fn as_str(self) -> &'static str {
        if let Self::Guest(webhook) = self { webhook.as_str() } else { "removal" }
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct Route {
    pub purpose: Purpose,
    /// The Reconciler's.
    pub label: String,
    pub issued: u64,
}

/// Each segment of a Service's path must be a DNS name, whose parts have 63 characters at most.
const HALF: usize = 32;

pub(super) fn sign(key: &hmac::Key, text: &str) -> String {
    let mut signature = hex::encode(hmac::sign(key, text.as_bytes()));
    signature.insert(HALF, '.');
    format!("{text}/{signature}")
}

/// What was signed, if one of `keys` has signed it.
pub(super) fn verify<'a>(keys: &[hmac::Key], signed: &'a str) -> Option<&'a str> {
    let (text, signature) = signed.rsplit_once('/')?;
    let signature = hex::decode(signature.replace('.', "")).ok()?;
    keys.iter().any(|key| hmac::verify(key, text.as_bytes(), &signature).is_ok()).then_some(text)
}

impl Route {
    pub fn parse(path: &str, keys: &[hmac::Key]) -> Option<Self> {
        let ["", purpose, label, issued] = verify(keys, path)?.split('/').collect::<Vec<_>>()[..] else { return None };
        let mut all = Webhook::ALL.map(Purpose::Guest).into_iter().chain([Purpose::Removal]);
        Some(Self {
            purpose: all.find(|it| it.as_str() == purpose)?,
            label: label.into(),
            issued: issued.parse().ok()?,
        })
    }

    fn path(&self, key: &hmac::Key) -> String {
        sign(key, &format!("/{}/{}/{}", self.purpose.as_str(), self.label, self.issued))
    }
}

/// What a `clientConfig` is made from.
pub(super) struct Callback<'a> {
    pub id: &'a ReconcilerId,
    pub address: &'a WebhookAddress,
    /// The host's.
    pub namespace: &'a str,
    pub certificates: &'a Certificates,
}

impl Callback<'_> {
    pub fn client_config(&self, purpose: Purpose, issued: u64) -> Value {
        let path = Route { purpose, label: self.id.label().into(), issued }.path(&self.certificates.keys[0]);
        let mut config = match self.address {
            WebhookAddress::Url(url) => json!({"url": format!("{}{path}", url.to_string().trim_end_matches('/'))}),
            WebhookAddress::Service(name, port) => {
                json!({"service": {"namespace": self.namespace, "name": name, "port": port, "path": path}})
            }
        };
        config["caBundle"] = json!(self.certificates.bundle);
        config
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_good_for_one_webhook_of_one_reconciler_under_a_key_that_is_trusted() {
        let [ours, other] = [b"ours", b"else"].map(|key| hmac::Key::new(hmac::HMAC_SHA256, key));
        let route = Route { purpose: Purpose::Guest(Webhook::Validate), label: "main-0123".into(), issued: 7 };
        let (path, both) = (route.path(&ours), [other.clone(), ours]);
        assert_eq!(Route::parse(&path, &both), Some(route));
        assert_eq!(Route::parse(&path, &[other]), None);
        for (old, new) in [("validate", "mutate"), ("main", "next"), ("/7/", "/8/"), (&path[path.len() - 2..], "")] {
            assert_eq!(Route::parse(&path.replace(old, new), &both), None, "{old}");
        }
    }
}

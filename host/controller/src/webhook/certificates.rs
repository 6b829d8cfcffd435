//! Keeps the authorities in a Secret that all replicas share, and gives this one a certificate from them. Any replica
//! may renew them, and the API server settles a race.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::hmac;
use rustls::{crypto::ring::sign::any_supported_type, sign::CertifiedKey};
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use trimtab_core::{ApiError, Key, Reason, queue::backoff};
use trimtab_kube::{Cache, Object, Query, Resource, Result, Subscription, Verb, Write};

use super::authority::{self, Authority};
use crate::config::{MANAGER, WebhookAddress, WebhookSettings};

const SECRET: &str = "webhook-authorities";
const SECRET_TYPE: &str = "trimtab.dev/webhook-authorities.v1";
/// How long the former authorities last once their Secret has been deleted.
const REPLACEMENT: Duration = Duration::from_secs(60);
/// Timers stand still while a machine sleeps.
const LOOK_AGAIN: Duration = Duration::from_secs(600);
const LONGEST_RETRY: Duration = Duration::from_secs(5);

pub(super) struct Certificates {
    authorities: Vec<Authority>,
    signer: Authority,
    pub serving: Arc<CertifiedKey>,
    /// A `caBundle`.
    pub bundle: String,
    /// To sign paths with, and to check them. The signer's is first.
    pub keys: Vec<hmac::Key>,
}

impl Certificates {
    fn new(authorities: Vec<Authority>, signer: Authority, host: &str) -> Result<Self> {
        let (certificate, key) = signer.issue(host).map_err(fault)?;
        let serving = CertifiedKey::new(vec![certificate], any_supported_type(&key).map_err(fault)?).into();
        let bundle = BASE64_STANDARD.encode(String::from_iter(authorities.iter().map(|it| &*it.certificate)));
        let keys = [&signer].into_iter().chain(authorities.iter().filter(|it| **it != signer));
        let keys = keys.map(|it| hmac::Key::new(hmac::HMAC_SHA256, it.key.as_bytes())).collect();
        Ok(Self { authorities, signer, serving, bundle, keys })
    }
}

pub(super) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

fn fault(error: impl std::fmt::Display) -> ApiError {
    ApiError::new(500, Reason::HostFault, format!("{error}; deleting the Secret {SECRET} has it made anew"))
}

fn secrets() -> Arc<Resource> {
    Resource::known("v1", "Secret", "secrets", true).into()
}

struct Keeper {
    cache: Arc<Cache>,
    key: Key,
    secret: Subscription,
    lifetime: Duration,
    host: String,
    current: watch::Sender<Option<Arc<Certificates>>>,
}

pub(super) async fn keep(
    cache: Arc<Cache>,
    namespace: String,
    WebhookSettings { address, certificate_lifetime: lifetime }: WebhookSettings,
    current: watch::Sender<Option<Arc<Certificates>>>,
) {
    let host = match address {
        WebhookAddress::Url(url) => url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned(),
        WebhookAddress::Service(name, _) => format!("{name}.{namespace}.svc"),
    };
    let (key, changed) = (Key::new(&namespace, SECRET), Arc::new(Notify::new()));
    let notify = changed.clone();
    let Ok(secret) = cache.watch(&secrets(), Query::One(key.clone()), Arc::new(move |_| notify.notify_one())) else {
        return;
    };
    let (keeper, mut failures) = (Keeper { cache, key, secret, lifetime, host, current }, 0);
    loop {
        let kept = keeper.renew().await;
        failures = if kept.is_ok() { 0 } else { failures + 1 };
        let wait = kept.unwrap_or_else(|error| {
            // The first failures are a race with another replica, or with the making of the namespace.
            if failures == 5 {
                tracing::warn!(%error, "cannot keep the webhooks' certificates");
            }
            backoff(failures, LONGEST_RETRY)
        });
        let _ = tokio::time::timeout(wait.min(LOOK_AGAIN), changed.notified()).await;
    }
}

impl Keeper {
    /// Returns how long all is well.
    async fn renew(&self) -> Result<Duration> {
        let (secret, now, former) = (self.secret.get(&self.key).await?, now(), self.current.borrow().clone());
        let stored = secret.as_deref().map(read).transpose()?;
        let known = former.as_ref().map_or(&[][..], |it| &it.authorities);
        let all = match &stored {
            Some(stored) => authority::renewed(stored, now, self.lifetime),
            None => authority::replaced(known, now, REPLACEMENT, self.lifetime),
        };
        let all = all.map_err(fault)?;
        if stored.as_ref() != Some(&all) {
            self.write(secret.as_deref(), &all).await?;
        }
        let next = authority::next_change(&all, now).map_or(LOOK_AGAIN, |at| Duration::from_secs(at - now));
        let signer = authority::signer(&all, now).ok_or_else(|| fault("there is no authority"))?.clone();
        if former.is_none_or(|former| (&former.authorities, &former.signer) != (&all, &signer)) {
            tracing::info!(made = signer.created, trusted = all.len(), "the webhooks have a new certificate");
            self.current.send_replace(Some(Certificates::new(all, signer, &self.host)?.into()));
        }
        Ok(next)
    }

    async fn write(&self, former: Option<&Object>, all: &[Authority]) -> Result<()> {
        let metadata = json!({"name": SECRET, "resourceVersion": former.map(|it| &it.resource_version)});
        let data = json!({"authorities": BASE64_STANDARD.encode(json!(all).to_string())});
        let body =
            json!({"apiVersion": "v1", "kind": "Secret", "type": SECRET_TYPE, "metadata": metadata, "data": data});
        let verb = if former.is_some() { Verb::MERGE } else { Verb::Create };
        self.cache.write(Write::new(verb, &secrets(), &self.key, MANAGER, &body)).await.map(drop)
    }
}

fn read(secret: &Object) -> Result<Vec<Authority>> {
    let secret: Value = secret.read()?;
    let json = BASE64_STANDARD.decode(secret["data"]["authorities"].as_str().unwrap_or_default()).map_err(fault)?;
    // The parser's message might quote a key.
    serde_json::from_slice(&json).map_err(|_| fault("the authorities are damaged"))
}

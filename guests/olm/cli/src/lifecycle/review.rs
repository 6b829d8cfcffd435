//! Asks the API server who a caller is, and whether they may read lifecycles.

use std::{
    num::NonZeroUsize,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use lru::LruCache;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::{sync::Semaphore, time::timeout};

use crate::{
    cluster::{self, Cluster, Kind},
    log,
};

const TOKEN_REVIEW: Kind = Kind("authentication.k8s.io/v1", "TokenReview", false);
const ACCESS_REVIEW: Kind = Kind("authorization.k8s.io/v1", "SubjectAccessReview", false);
const TOKEN_TIME: Duration = Duration::from_secs(60);
const ALLOW_TIME: Duration = Duration::from_secs(300);
const DENY_TIME: Duration = Duration::from_secs(30);
const CACHED: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
/// Anyone who can connect can cause a review, and must not flood the API server through us.
const AT_ONCE: usize = 8;
const TRIES: i32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// For one review, with its wait for a turn and all its tries.
const TIMEOUT: Duration = Duration::from_secs(10);

pub enum Refusal {
    Unknown,
    Forbidden,
    /// This could not be done.
    Unchecked(&'static str),
}

pub struct Reviewer {
    cluster: Cluster,
    turns: Semaphore,
    users: Cache<Value>,
    /// Apart from the users, whom a flood of bad tokens would otherwise push out.
    rejected: Cache<()>,
    decisions: Cache<bool>,
}

impl Reviewer {
    pub fn new(cluster: Cluster) -> Self {
        Self {
            cluster,
            turns: Semaphore::new(AT_ONCE),
            users: Cache::new(),
            rejected: Cache::new(),
            decisions: Cache::new(),
        }
    }

    pub async fn admit(&self, token: &str) -> Result<(), Refusal> {
        let unchecked = |which: &'static str| {
            move |error: anyhow::Error| {
                log(format_args!("error: {which} failed: {error:#}"));
                Refusal::Unchecked(which)
            }
        };
        let user = self.user(token).await.map_err(unchecked("Authentication"))?.ok_or(Refusal::Unknown)?;
        self.may_read(&user).await.map_err(unchecked("Authorization"))?.then_some(()).ok_or(Refusal::Forbidden)
    }

    async fn user(&self, token: &str) -> Result<Option<Value>> {
        if token.is_empty() || self.rejected.get(token).is_some() {
            return Ok(None);
        }
        if let Some(user) = self.users.get(token) {
            return Ok(Some(user));
        }
        let status = self.review(TOKEN_REVIEW, json!({"token": token})).await?;
        let user = (status["authenticated"] == true).then(|| status["user"].clone());
        match &user {
            Some(user) => self.users.put(token, user.clone(), TOKEN_TIME),
            None => self.rejected.put(token, (), TOKEN_TIME),
        }
        Ok(user)
    }

    /// Not by the path, since everyone who is signed in may get `/api/*`.
    async fn may_read(&self, user: &Value) -> Result<bool> {
        let key = user.to_string();
        if let Some(is_allowed) = self.decisions.get(&key) {
            return Ok(is_allowed);
        }
        let mut question = json!({"resourceAttributes": {"group": "lifecycle.olm.openshift.io", "resource": "lifecycles", "verb": "get"}});
        for (field, from) in [("user", "username"), ("uid", "uid"), ("groups", "groups"), ("extra", "extra")] {
            question[field] = user[from].clone();
        }
        let is_allowed = self.review(ACCESS_REVIEW, question).await?["allowed"] == true;
        self.decisions.put(&key, is_allowed, if is_allowed { ALLOW_TIME } else { DENY_TIME });
        Ok(is_allowed)
    }

    async fn review(&self, kind: Kind, spec: Value) -> Result<Value> {
        let ask = async {
            let (_turn, mut pauses) = (self.turns.acquire().await, 0..TRIES - 1);
            loop {
                match (self.cluster.create(kind, json!({"spec": spec})).await, pauses.next()) {
                    (Err(error), Some(earlier)) if error.downcast_ref().is_some_and(cluster::Refusal::is_passing) => {
                        tokio::time::sleep(FIRST_PAUSE.mul_f64(1.5_f64.powi(earlier) * (1.0 + 0.2 * fastrand::f64())))
                            .await;
                    }
                    (answer, _) => return Ok(answer?["status"].clone()),
                }
            }
        };
        timeout(TIMEOUT, ask).await.context("the API server did not answer in time")?
    }
}

/// It holds digests of its keys, so no token stays in memory.
struct Cache<T>(Mutex<LruCache<[u8; 32], (T, Instant)>>);

impl<T: Clone> Cache<T> {
    fn new() -> Self {
        Self(LruCache::new(CACHED).into())
    }

    fn get(&self, key: &str) -> Option<T> {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        entries
            .get(&<[u8; 32]>::from(Sha256::digest(key)))
            .filter(|(_, until)| Instant::now() < *until)
            .map(|(value, _)| value.clone())
    }

    fn put(&self, key: &str, value: T, time: Duration) {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .put(Sha256::digest(key).into(), (value, Instant::now() + time));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_forgets_what_has_expired_and_what_was_used_longest_ago() {
        let cache = Cache::new();
        cache.put("expired", 0, Duration::ZERO);
        assert_eq!(cache.get("expired"), None);
        (0..=CACHED.get()).for_each(|n| cache.put(&n.to_string(), n, ALLOW_TIME));
        assert_eq!([cache.get("0"), cache.get("1")], [None, Some(1)]);
    }
}

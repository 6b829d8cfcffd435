//! Asks the API server who a caller of the metrics is, and whether they may read a path. No answer is remembered, and a
//! caller is refused if the server does not answer.

use serde_json::json;
use tokio::sync::Semaphore;
use trimtab_core::ApiError;
use trimtab_kube::Client;

/// Anyone who can connect can cause a review, and must not flood the API server through us.
const AT_ONCE: usize = 4;

/// Judges bearer tokens as the API server would.
pub struct Reviewer {
    client: Client,
    permits: Semaphore,
}

/// Why a caller gets no answer.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// The token is not valid.
    #[error("send a bearer token that the Kubernetes API server accepts")]
    Unknown,
    /// Its owner lacks the right.
    #[error("the caller needs a ClusterRole that allows get on this path, under nonResourceURLs")]
    Forbidden,
    /// The API server did not say.
    #[error("the caller's rights cannot be checked; see the host's log")]
    Unchecked(#[from] ApiError),
}

impl Reviewer {
    /// `kube` needs the rights to create TokenReviews and SubjectAccessReviews.
    pub fn new(kube: kube::Client) -> Self {
        Self { client: Client::new(kube), permits: Semaphore::new(AT_ONCE) }
    }

    /// Whether the owner of `token` may get `path`.
    pub async fn allow(&self, token: &str, path: &str) -> Result<(), Refusal> {
        let _permit = self.permits.acquire().await;
        let known = self.client.review("authentication", "TokenReview", json!({"token": token})).await?;
        if known["authenticated"] != true {
            return Err(Refusal::Unknown);
        }
        let user = &known["user"];
        let question = json!({
            "user": user["username"], "uid": user["uid"], "groups": user["groups"], "extra": user["extra"],
            "nonResourceAttributes": {"verb": "get", "path": path},
        });
        let access = self.client.review("authorization", "SubjectAccessReview", question).await?;
        if access["allowed"] == true { Ok(()) } else { Err(Refusal::Forbidden) }
    }
}

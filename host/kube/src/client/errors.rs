//! Turns what went wrong with a request into a refusal that names the cause and the remedy. It takes any body, since a
//! proxy may answer in place of the API server.

use serde_json::Value;
use trimtab_core::{ApiError, Key, Reason, text, wording};

pub fn no_answer(error: &dyn std::error::Error) -> ApiError {
    ApiError::new(0, Reason::NoAnswer, format!("no answer from the API server: {}", text::chain(error)))
}

/// Reads a Status, or whatever a proxy sent in its place.
pub fn status_error(code: u16, body: &str) -> ApiError {
    let status: Value = serde_json::from_str(body).unwrap_or_default();
    let code = status["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(code);
    let message =
        status["message"].as_str().map_or_else(|| format!("{code} {}", text::printable(body, 200)), str::to_owned);
    let reason = text::reason(status["reason"].as_str().unwrap_or_default(), Reason::Rejected.as_str());
    ApiError { code, reason, message, details: status.get("details").map(Value::to_string) }
}

/// RBAC's refusal names the missing right. This adds who has to be given it.
pub(super) fn explain(account: Option<&Key>, mut error: ApiError) -> ApiError {
    if error.is_forbidden() && error.message.contains(wording::NO_RIGHT) {
        let remedy = match account {
            Some(account) if !error.message.contains(wording::NO_IMPERSONATION) => {
                format!("grant that right to ServiceAccount {account}")
            }
            _ => "an administrator must grant that right to the Trimtab host".to_owned(),
        };
        error.message = format!("{}; {remedy}", error.message);
    } else if error.is_forbidden() && error.message.contains(wording::UNKNOWN_OWNER) {
        let cause = "the API server takes up to 30 s to accept a new kind as an owner; this is tried again";
        error = ApiError::new(503, Reason::ServiceUnavailable, cause);
    } else if error.is_forbidden() && error.message.contains(wording::NO_BLOCKING) {
        error.message += "; grant the ServiceAccount update on the owner's subresource finalizers";
    }
    error
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_to_impersonate_is_the_hosts_lack_in_either_wording() {
        for verb in ["impersonate", "impersonate-on:serviceaccount:list"] {
            let refusal =
                ApiError::forbidden(format!(r#"pods is forbidden: User "host" cannot {verb} resource "pods""#));
            assert!(
                explain(Some(&Key::new("team", "guest")), refusal).message.ends_with("to the Trimtab host"),
                "{verb}"
            );
        }
    }

    #[test]
    fn an_owner_whose_kind_the_server_has_yet_to_learn_is_no_missing_right() {
        let explain = |words| explain(None, ApiError::forbidden(format!("cannot set blockOwnerDeletion {words}")));
        assert!(explain("in this case because cannot find RESTMapping for APIVersion a/v1 Kind B").is_transient());
        assert!(explain("if an ownerReference refers to a resource you can't set finalizers on").is_forbidden());
    }
}

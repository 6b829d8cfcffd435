use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD},
};
use serde_json::Value;

/// A user name and password for one registry.
#[derive(Clone, PartialEq, Eq)]
pub struct Credentials {
    /// Who.
    pub username: String,
    /// A password or a token.
    pub password: String,
}

impl Credentials {
    /// The entry for `registry` in a `.dockerconfigjson`.
    ///
    /// That comes from a tenant, so credential helpers that it names are never run. No error quotes it.
    pub fn from_docker_config(config: &[u8], registry: &str) -> Result<Self, String> {
        let config = config.strip_prefix("\u{feff}".as_bytes()).unwrap_or(config);
        let config: Value = serde_json::from_slice(config).map_err(|_| "its .dockerconfigjson is not JSON")?;
        let mut entries = config["auths"].as_object().into_iter().flatten();
        let entry = entries.find(|(address, _)| host_of(address) == host_of(registry));
        let (_, entry) = entry.ok_or_else(|| format!("it has no entry for {registry}"))?;
        let joined = entry["auth"].as_str().and_then(|auth| {
            String::from_utf8(BASE64_STANDARD_NO_PAD.decode(auth.trim().trim_end_matches('=')).ok()?).ok()
        });
        let apart = entry["username"].as_str().zip(entry["password"].as_str());
        let (username, password) = (joined.as_deref().and_then(|joined| joined.split_once(':')).or(apart))
            .ok_or_else(|| format!("its entry for {registry} has neither `auth` nor `username` and `password`"))?;
        Ok(Self { username: username.into(), password: password.into() })
    }

    pub(super) fn basic(&self) -> String {
        format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", self.username, self.password)))
    }
}

/// Entries are often URLs, and Docker Hub goes by three names.
fn host_of(address: &str) -> String {
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
    match rest.split('/').next().unwrap_or_default().to_ascii_lowercase() {
        host if host == "index.docker.io" || host == "registry-1.docker.io" => "docker.io".into(),
        host => host,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_entry_of_that_very_host_is_used() {
        let config = br#"{"auths": {"https://index.docker.io/v1/": {"auth": "YTpiOmM="},
            "r.example:5000": {"username": "u", "password": "p"}}, "credsStore": "anything"}"#;
        let found =
            |registry| Credentials::from_docker_config(config, registry).ok().map(|it| (it.username, it.password));
        assert_eq!(found("docker.io"), Some(("a".into(), "b:c".into())));
        assert_eq!(found("r.example:5000"), Some(("u".into(), "p".into())));
        assert_eq!([found("r.example"), found("r.example:500"), found("evil.r.example:5000")], [None, None, None]);
    }

    #[test]
    fn any_password_is_read_back_from_either_form() {
        for password in trimtab_core::arbitrary::texts(9, &["a", "=", "\"", ":"]) {
            let joined = serde_json::json!({"auth": BASE64_STANDARD.encode(format!("u:{password}"))});
            for entry in [joined, serde_json::json!({"username": "u", "password": password})] {
                let config = serde_json::json!({"auths": {"https://r.example/v2/": entry}}).to_string();
                assert_eq!(Credentials::from_docker_config(config.as_bytes(), "r.example").unwrap().password, password);
            }
        }
    }
}

//! Registry credentials, read from a `.dockerconfigjson`.
//!
//! The file may come from a tenant, so the credential helpers that it names are never run. No error quotes it.

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD},
};
use serde_json::Value;

use super::{Image, image::one_name};

/// A user name, and a password or token, for one registry.
#[derive(Clone, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Credentials {
    pub username: String,
    pub password: String,
}

impl Credentials {
    /// The entry for `image` in a `.dockerconfigjson`: of several, one for that very host and not a pattern, and
    /// then the one with the longest path that leads to it.
    pub fn from_docker_config(config: &[u8], image: &Image) -> Result<Self, String> {
        let config = config.strip_prefix("\u{feff}".as_bytes()).unwrap_or(config);
        let config: Value = serde_json::from_slice(config).map_err(|_| "its .dockerconfigjson is not JSON")?;
        let (registry, repository) = (image.registry(), format!("{}/", image.reference.repository()));
        let entries = config["auths"].as_object().into_iter().flatten();
        let entry = entries
            .filter(|(address, _)| {
                matches(&host_of(address), &one_name(registry)) && repository.starts_with(&path_of(address))
            })
            .max_by_key(|(address, _)| (host_of(address) == one_name(registry), path_of(address).len(), address.len()));
        let (_, entry) = entry.ok_or_else(|| format!("it has no entry for {}", image.name()))?;
        let joined = entry["auth"].as_str().and_then(|auth| {
            String::from_utf8(BASE64_STANDARD_NO_PAD.decode(auth.trim().trim_end_matches('=')).ok()?).ok()
        });
        let separate = entry["username"].as_str().zip(entry["password"].as_str());
        let (username, password) = (joined.as_deref().and_then(|joined| joined.split_once(':')).or(separate))
            .ok_or_else(|| format!("its entry for {registry} has neither `auth` nor `username` and `password`"))?;
        Ok(Self { username: username.into(), password: password.into() })
    }

    pub(super) fn basic(&self) -> String {
        format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", self.username, self.password)))
    }
}

/// Entries are often URLs.
fn host_of(address: &str) -> String {
    one_name(address.split_once("://").map_or(address, |(_, rest)| rest).split('/').next().unwrap_or_default())
}

/// As the kubelet has it: the ports are equal, and each label of `pattern` is a glob for one of `host`.
fn matches(pattern: &str, host: &str) -> bool {
    let [(pattern, wanted), (host, port)] = [pattern, host].map(|it| it.split_once(':').unwrap_or((it, "")));
    let is_match = |(pattern, label)| glob::Pattern::new(pattern).is_ok_and(|it| it.matches(label));
    wanted == port
        && pattern.split('.').count() == host.split('.').count()
        && pattern.split('.').zip(host.split('.')).all(is_match)
}

/// The repository path in `address`, without any `v1` or `v2`. It is empty or ends in a slash.
fn path_of(address: &str) -> String {
    let parts = address.split_once("://").map_or(address, |(_, rest)| rest).split('/').skip(1).enumerate();
    let parts = parts.filter(|&(at, part)| !matches!((at, part), (_, "") | (0, "v1" | "v2")));
    parts.flat_map(|(_, part)| [part, "/"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(config: &[u8], repository: &str) -> Option<Credentials> {
        Credentials::from_docker_config(config, &format!("{repository}/guest:1").parse().unwrap()).ok()
    }

    #[test]
    fn the_entry_with_the_longest_path_to_the_image_is_used() {
        let entry = |username| serde_json::json!({"username": username, "password": ""});
        let auths =
            serde_json::json!({"r.example": entry("all"), "r.example/a": entry("a"), "r.example/b/": entry("b")});
        let config = serde_json::json!({"auths": auths}).to_string();
        let found =
            ["a", "b", "ab"].map(|team| read(config.as_bytes(), &format!("r.example/{team}")).unwrap().username);
        assert_eq!(found, ["a", "b", "all"]);
    }

    #[test]
    fn a_pattern_matches_label_by_label_as_in_the_kubelet_and_an_exact_host_wins() {
        let entry = |username| serde_json::json!({"username": username, "password": ""});
        let auths = serde_json::json!({"*.example.com": entry("any"), "us.example.com": entry("us"), "app*.k8s.*:5000": entry("app")});
        let config = serde_json::json!({"auths": auths}).to_string();
        let hosts = [
            "eu.example.com",
            "us.example.com",
            "app1.k8s.io:5000",
            "a.eu.example.com",
            "example.com",
            "eu.example.com:1",
            "app1.k8s.io",
        ];
        let found = hosts.map(|host| read(config.as_bytes(), host).map(|it| it.username).unwrap_or_default());
        assert_eq!(found, ["any", "us", "app", "", "", "", ""]);
    }

    #[test]
    fn only_the_entry_of_that_very_host_is_used() {
        let config = br#"{"auths": {"https://index.docker.io/v1/": {"auth": "YTpiOmM="},
            "r.example:5000": {"username": "u", "password": "p"}}, "credsStore": "anything"}"#;
        let found = |registry| read(config, registry).map(|it| (it.username, it.password));
        assert_eq!(found("docker.io"), Some(("a".into(), "b:c".into())));
        assert_eq!(found("r.example:5000"), Some(("u".into(), "p".into())));
        assert_eq!([found("r.example"), found("r.example:500"), found("evil.r.example:5000")], [None, None, None]);
    }

    proptest::proptest! {
        #[test]
        fn any_password_is_read_back_from_either_form(password in "(?s)([a=\":]|.){0,40}") {
            let joined = serde_json::json!({"auth": BASE64_STANDARD.encode(format!("u:{password}"))});
            for entry in [joined, serde_json::json!({"username": "u", "password": password})] {
                let config = serde_json::json!({"auths": {"https://r.example/v2/": entry}}).to_string();
                assert_eq!(read(config.as_bytes(), "r.example").unwrap().password, password);
            }
        }
    }
}

//! Decides which registries the host may contact, and where they may redirect it. The transport acts on the decisions.
//!
//! A prefix matches whole path segments. Unless the administrator has named the destination, a registry cannot send the
//! host to a local address or from HTTPS to HTTP, or have its password sent to another host.

use std::str::FromStr;

use reqwest::Url;
use trimtab_core::egress::is_local;

use super::{Error, Image, image::one_name};

/// Which registries may be reached, and how.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// `None` allows everything, for a user who chooses the address themselves.
    pub allowed: Option<Vec<Prefix>>,
    /// Registries, as `host[:port]`, that speak plain HTTP.
    pub insecure: Vec<Prefix>,
    /// PEM certificates to trust beside the system's.
    pub authorities: Vec<u8>,
}

/// A registry, and perhaps the first segments of a repository's path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prefix {
    registry: String,
    path: Vec<String>,
}

impl FromStr for Prefix {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bare = text.strip_prefix("oci://").unwrap_or(text).trim_end_matches('/').to_ascii_lowercase();
        let mut segments = bare.split('/').map(str::to_owned);
        let prefix = Self { registry: one_name(&segments.next().unwrap_or_default()), path: segments.collect() };
        let plain = |text: &str, more: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c))
        };
        let is_valid = plain(&prefix.registry, ".-:") && prefix.url("https").is_some();
        match is_valid && prefix.path.iter().all(|segment| plain(segment, "._-")) {
            true => Ok(prefix),
            false => Err("write host[:port] or host[:port]/path, with no scheme, tag or wildcard".into()),
        }
    }
}

impl std::fmt::Display for Prefix {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.registry)?;
        self.path.iter().try_for_each(|segment| write!(f, "/{segment}"))
    }
}

impl Prefix {
    fn covers(&self, image: &Image) -> bool {
        let mut segments = image.reference.repository().split('/');
        image.registry().eq_ignore_ascii_case(&self.registry) && self.path.iter().all(|it| segments.next() == Some(it))
    }

    fn url(&self, scheme: &str) -> Option<Url> {
        format!("{scheme}://{}/", self.registry).parse().ok()
    }

    fn is_origin_of(&self, url: &Url) -> bool {
        self.url(url.scheme()).is_some_and(|own| own.origin() == url.origin())
    }
}

/// How an address may be reached.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Route {
    /// The host name is trusted, so it may resolve to anything.
    Trusted,
    /// The host name must not resolve to an address that [`is_local`].
    Guarded,
}

impl Policy {
    /// Whether `image` may be fetched.
    pub fn admit(&self, image: &Image) -> Result<(), Error> {
        let is_allowed = self.allowed.as_ref().is_none_or(|allowed| allowed.iter().any(|prefix| prefix.covers(image)));
        if is_allowed { Ok(()) } else { Err(Error::NotAllowed(image.name())) }
    }

    pub(super) fn is_insecure(&self, image: &Image) -> bool {
        self.insecure.iter().any(|prefix| prefix.covers(image))
    }

    fn allows_origin(&self, url: &Url) -> bool {
        self.allowed.as_ref().is_none_or(|allowed| allowed.iter().any(|prefix| prefix.is_origin_of(url)))
    }

    /// How to reach `url`, to which the registry at `base` has pointed.
    pub(super) fn route(&self, base: &Url, url: &Url) -> Result<Route, Error> {
        let origin = || url.origin().ascii_serialization();
        let may_be_plain = base.scheme() == "http" || self.insecure.iter().any(|prefix| prefix.is_origin_of(url));
        if !(url.scheme() == "https" || (url.scheme() == "http" && may_be_plain)) {
            return Err(Error::Misled(origin(), "--insecure-registry"));
        }
        if url.origin() == base.origin() || self.allows_origin(url) {
            return Ok(Route::Trusted);
        }
        // A literal address is never resolved, so the guard would not see it.
        match url.host_str().unwrap_or_default().trim_matches(['[', ']']).parse() {
            Ok(address) if is_local(address) => Err(Error::Misled(origin(), "--allow-registry")),
            _ => Ok(Route::Guarded),
        }
    }

    /// Whether the token service at `realm` may be given the password for the registry at `base`.
    pub(super) fn may_send_password(&self, base: &Url, realm: &Url) -> bool {
        let is_docker_hub = base.host_str() == Some("index.docker.io") && realm.host_str() == Some("auth.docker.io");
        realm.host_str() == base.host_str() || is_docker_hub || self.allows_origin(realm)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowing(prefixes: &[&str]) -> Policy {
        Policy { allowed: Some(prefixes.iter().map(|prefix| prefix.parse().unwrap()).collect()), ..Policy::default() }
    }

    fn url(text: &str) -> Url {
        text.parse().unwrap()
    }

    #[test]
    fn docker_hubs_three_names_are_one_registry() {
        let names = ["docker.io", "index.docker.io", "registry-1.docker.io"];
        for (allowed, used) in names.into_iter().flat_map(|allowed| names.map(|used| (allowed, used))) {
            let (policy, image) =
                (allowing(&[&format!("{allowed}/a")]), format!("{used}/a/b").parse::<Image>().unwrap());
            let base = url(&format!("https://{}/", image.reference.resolve_registry()));
            assert!(
                policy.admit(&image).is_ok() && policy.may_send_password(&base, &url("https://auth.docker.io/token"))
            );
        }
    }

    #[test]
    fn a_prefix_matches_whole_segments() {
        let admits = |image: &str| allowing(&["r.example/team/"]).admit(&image.parse().unwrap()).is_ok();
        assert!(admits("r.example/team:1") && admits("R.example/team/a/b:1"));
        for image in
            ["r.example/team-b/a", "r.example/a/team", "r.example.org/team/a", "r.example:444/team/a", "team/a"]
        {
            assert!(!admits(image), "{image}");
        }
        assert!(allowing(&[]).admit(&"r.example/team".parse().unwrap()).is_err());
    }

    #[test]
    fn a_registry_cannot_point_at_this_machine_or_a_metadata_service() {
        let (policy, base) = (allowing(&["r.example", "127.0.0.1:5000"]), url("https://r.example/"));
        let local = [
            "127.0.0.1",
            "127.0.0.1:5001",
            "127.9.9.9",
            "2130706433",
            "0x7f.1",
            "0.0.0.0",
            "169.254.169.254",
            "r.example@169.254.169.254",
            "[::1]",
            "[::]",
            "[fe80::1]",
            "[::ffff:169.254.169.254]",
            "[64:ff9b::a9fe:a9fe]",
            "[fd00:ec2::254]",
        ];
        for host in local {
            assert!(policy.route(&base, &url(&format!("https://{host}/x"))).is_err(), "{host}");
        }
        let route = |to| policy.route(&base, &url(to)).ok();
        assert_eq!(route("https://127.0.0.1:5000/x"), Some(Route::Trusted));
        assert_eq!(
            [route("https://localhost/x"), route("https://r.example:10250/")],
            [Some(Route::Guarded), Some(Route::Guarded)]
        );
        assert_eq!([route("http://r.example/x"), route("file:///etc/passwd")], [None, None]);
    }

    #[test]
    fn a_password_goes_only_to_the_registrys_host_or_one_that_was_allowed() {
        let sends_password = |realm| {
            allowing(&["r.example", "sso.example/token"]).may_send_password(&url("https://r.example/"), &url(realm))
        };
        assert!(sends_password("https://r.example:8443/token") && sends_password("https://sso.example/token"));
        assert!(!sends_password("https://r.example.org/token") && !sends_password("https://auth.docker.io/token"));
    }

    proptest::proptest! {
        #[test]
        fn whatever_reference_is_admitted_is_fetched_from_under_the_prefix(
            text in r"r\.example(/team)?(/a|-b|/\.\.|:1|@r\.evil|\.evil|/team|@sha256:0{64}|%2f|[?#\\ ]){0,4}",
        ) {
            let image = text.parse::<Image>().ok().filter(|image| allowing(&["r.example/team"]).admit(image).is_ok());
            proptest::prop_assume!(image.is_some());
            let reference = image.unwrap().reference;
            let (registry, tag) = (reference.resolve_registry(), reference.tag().unwrap_or("x"));
            let fetched = url(&format!("https://{registry}/v2/{}/manifests/{tag}", reference.repository()));
            assert!(fetched.as_str().starts_with("https://r.example/v2/team/") && fetched.query().is_none());
        }
    }
}

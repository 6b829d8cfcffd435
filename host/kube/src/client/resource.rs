//! A served kind, and the only place where names become request paths. Whatever a name holds, it is one segment of the
//! path or is refused.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use trimtab_core::{ApiError, Key, Kind, Reason, text};

use crate::Result;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
/// These open a stream to a pod or node, which would be a way out of the sandbox.
const STREAMS: [&str; 5] = ["attach", "exec", "log", "portforward", "proxy"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    pub kind: Kind,
    pub plural: String,
    pub namespaced: bool,
    pub verbs: Vec<String>,
    pub subresources: Vec<String>,
    /// Lists and watches bring only each object's metadata.
    pub is_abridged: bool,
}

impl Resource {
    /// A kind that the host itself depends on, and so need not discover.
    pub fn known(api_version: &str, kind: &str, plural: &str, namespaced: bool) -> Self {
        let (verbs, subresources) = (vec!["watch".into()], vec!["status".into()]);
        let kind = Kind::new(api_version, kind);
        Self { kind, plural: plural.into(), namespaced, verbs, subresources, is_abridged: false }
    }

    pub fn abridged(self) -> Self {
        Self { is_abridged: true, ..self }
    }

    pub fn has_subresource(&self, name: &str) -> bool {
        self.subresources.iter().any(|subresource| subresource == name)
    }

    /// The objects in `namespace`, or all of them if that is empty.
    pub fn collection_path(&self, namespace: &str) -> Result<String> {
        let (root, plural) = (group_path(&self.kind.api_version)?, segment("resource", &self.plural)?);
        Ok(match namespace {
            "" => format!("{root}/{plural}"),
            namespace => format!("{root}/namespaces/{}/{plural}", segment("namespace", namespace)?),
        })
    }

    pub fn object_path(&self, key: &Key, subresource: Option<&str>) -> Result<String> {
        let path = format!("{}/{}", self.collection_path(&key.namespace)?, segment("name", &key.name)?);
        match subresource {
            None => Ok(path),
            Some(name) if self.has_subresource(name) && !STREAMS.contains(&name) => {
                Ok(format!("{path}/{}", segment("subresource", name)?))
            }
            // The server's 404 for this would look like a deleted object's.
            Some(name) => {
                let (kind, name) = (&self.kind, text::printable(name, 63));
                Err(ApiError::bad_request(format!("{kind} has no subresource {name:?} that a guest may use")))
            }
        }
    }
}

pub(super) fn group_path(api_version: &str) -> Result<String> {
    Ok(match api_version.split_once('/') {
        None => format!("/api/{}", segment("version", api_version)?),
        Some((group, version)) => format!("/apis/{}/{}", segment("group", group)?, segment("version", version)?),
    })
}

pub(super) fn segment(what: &str, text: &str) -> Result<String> {
    // The server decodes a path before it splits it, so escaping these would not be enough.
    if matches!(text, "" | "." | "..") || text.contains(['/', '%']) || text.len() > 1024 {
        let message = format!("{:?} is not a valid {what}", text::printable(text, 100));
        return Err(ApiError::new(400, Reason::InvalidName, message));
    }
    Ok(utf8_percent_encode(text, ESCAPED).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_change_the_path() {
        let pods = Resource { subresources: vec!["proxy".into()], ..Resource::known("v1", "Pod", "pods", true) };
        let path = |namespace, name| pods.object_path(&Key::new(namespace, name), None);
        assert_eq!(path("a", "x?watch=1#").unwrap(), "/api/v1/namespaces/a/pods/x%3Fwatch%3D1%23");
        for name in [".", "..", "../secrets/x", "x/exec", "x%2Fexec"] {
            assert!(path("a", name).is_err() && path(name, "x").is_err(), "{name}");
        }
        assert!(path("a", "").is_err());
        assert!(pods.object_path(&Key::new("a", "x"), Some("proxy")).is_err());
        assert!(group_path("apps/v1/../..").is_err());
    }

    proptest::proptest! {
        #[test]
        fn whatever_is_accepted_as_a_name_is_one_segment_of_the_path(
            name in r"(?s)(a|\.|-|secrets|&watch=1|[;?#/]|%2f|.){0,5}",
        ) {
            let path = Resource::known("v1", "Pod", "pods", true).object_path(&Key::new(&name, &name), None);
            proptest::prop_assume!(path.is_ok());
            let uri: http::Uri = path.unwrap().parse().unwrap();
            let decoded = percent_encoding::percent_decode_str(uri.path()).decode_utf8().unwrap();
            assert_eq!(decoded.split('/').collect::<Vec<_>>(), ["", "api", "v1", "namespaces", &name, "pods", &name]);
            assert!(uri.query().is_none() && name != "." && name != "..");
        }
    }
}

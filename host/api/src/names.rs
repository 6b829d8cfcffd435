//! The identity of a Reconciler, and the label, finalizer and field manager that it leaves on other objects.
//!
//! These names derive from its kind, namespace and name alone, so neither a swap nor a restore from backup changes
//! them. They are stored on live objects, so the derivation can never change.

use std::fmt;

use trimtab_core::{Key, fingerprint};

use crate::Scope;

/// Identifies a Reconciler or a ClusterReconciler.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ReconcilerId {
    namespace: Option<String>,
    name: String,
    label: String,
}

#[expect(missing_docs, reason = "the names say it")]
impl ReconcilerId {
    /// The Reconciler `name` in `namespace`, or with no namespace the ClusterReconciler.
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        let hash = fingerprint(&[Scope::of(namespace).kind(), namespace.unwrap_or_default(), name]);
        let stem: String = name.chars().take(46).collect();
        let label = format!("{}-{hash}", stem.trim_end_matches(['-', '.']));
        Self { namespace: namespace.map(str::to_owned), name: name.to_owned(), label }
    }

    /// The ID of the Reconciler or ClusterReconciler with this key.
    pub fn of(key: &Key) -> Self {
        Self::new(Some(&*key.namespace).filter(|namespace| !namespace.is_empty()), &key.name)
    }

    /// The one in `namespace`, or the ClusterReconciler, that has this label. A name of over 46 characters is not in it.
    pub fn labelled(label: &str, namespace: &str) -> Option<Self> {
        let (name, _) = label.rsplit_once('-')?;
        [Some(namespace), None].into_iter().map(|it| Self::new(it, name)).find(|id| id.label == label)
    }

    pub fn scope(&self) -> Scope {
        Scope::of(self.namespace())
    }

    /// Its namespace, which is also the only one that it may act in.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// The key of an object that its spec names. Only a ClusterReconciler can choose the `namespace`.
    pub fn locate(&self, namespace: &Option<String>, name: &str) -> Key {
        Key::new(self.namespace().or(namespace.as_deref()).unwrap_or_default(), name)
    }

    /// Whose share of the host it has: its namespace's, or as a ClusterReconciler its own.
    pub fn tenant(&self) -> String {
        self.namespace.clone().unwrap_or_else(|| format!("/{}", self.name))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The value of the label on its children: at most 63 characters.
    pub fn label(&self) -> &str {
        &self.label
    }

    pub fn finalizer(&self) -> String {
        format!("finalizer.trimtab.dev/{}", self.label)
    }

    /// The field manager of its children. Its other writes use this with a suffix.
    pub fn field_manager(&self) -> String {
        format!("trimtab/{}", self.label)
    }
}

impl fmt::Display for ReconcilerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "Reconciler {namespace}/{}", self.name),
            None => write!(f, "ClusterReconciler {}", self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_left_on_objects_never_change() {
        let id = ReconcilerId::new(Some("team-a"), "website");
        assert_eq!(id.finalizer(), "finalizer.trimtab.dev/website-19bb42f788c7e611");
        assert_eq!(id.field_manager(), "trimtab/website-19bb42f788c7e611");
    }

    #[test]
    fn a_label_leads_back_to_its_reconciler_and_no_other() {
        for id in [ReconcilerId::new(Some("a"), "web-site"), ReconcilerId::new(None, "web-site")] {
            assert_eq!(ReconcilerId::labelled(id.label(), "a"), Some(id));
        }
        assert_eq!(ReconcilerId::labelled(ReconcilerId::new(Some("b"), "web").label(), "a"), None);
    }

    #[test]
    fn long_names_give_valid_and_distinct_labels() {
        let stem = "a".repeat(45);
        let [one, other] = ["x", "y"].map(|end| ReconcilerId::new(None, &format!("{stem}.{}", end.repeat(200))));
        assert!(one.label().len() <= 63 && !one.label().contains(".-"));
        assert_ne!(one.label(), other.label());
    }

    proptest::proptest! {
        #[test]
        fn every_valid_name_gives_a_valid_label_of_its_own(name in "[a-z0-9](([.]|-{1,2})?[a-z0-9]){0,60}") {
            let ids = [(None, &name), (Some("a"), &name), (None, &format!("{name}x"))];
            let labels = ids.map(|(namespace, name)| ReconcilerId::new(namespace, name).label);
            assert!(labels[0] != labels[1] && labels[0] != labels[2]);
            let is_end = |c: char| c.is_ascii_alphanumeric();
            assert!(labels[0].len() <= 63 && labels[0].split('.').all(|it| it.starts_with(is_end) && it.ends_with(is_end)));
        }
    }
}

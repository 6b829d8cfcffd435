//! Reads and edits `metadata.managedFields`, the API server's record of who has set each field. Everything here works
//! on values: the caller must write the result back with the version that it was read from.

mod drift;
mod merge;
mod rewrite;
mod tree;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use trimtab_core::marks::SEAL;

use self::merge::Owners;
pub use self::{merge::SetBy, rewrite::Rewrite, tree::Path};

const ORPHAN: &str = r#"v:"orphan""#;
/// It keeps an entry that has lost [`ORPHAN`] from being dropped as empty.
const NEVER_SET: &str = r#"v:"trimtab.dev/never-set""#;
/// With an API group after it. It is never set either.
const CHILDREN_IN: &str = "trimtab.dev/children-in/";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ManagedFields(Vec<Entry>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    manager: String,
    operation: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    subresource: String,
    fields_v1: Value,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// The field manager of the patches that do what an apply as `manager` cannot.
pub fn overwriter(manager: &str) -> String {
    format!("{manager}/overwrite")
}

/// The field manager that holds a field until the controller that is to have it first writes it.
fn trustee(manager: &str) -> String {
    format!("{manager}/handover")
}

impl Entry {
    fn applied(manager: String, api_version: &str, fields_v1: Value) -> Self {
        let rest =
            Map::from_iter([("apiVersion".into(), api_version.into()), ("fieldsType".into(), "FieldsV1".into())]);
        Self { manager, operation: "Apply".into(), subresource: String::new(), fields_v1, rest }
    }

    fn is_applied_by(&self, manager: &str) -> bool {
        self.manager == manager && self.operation == "Apply"
    }
}

impl ManagedFields {
    fn applied_by(&self, manager: &str) -> Option<&Value> {
        self.0.iter().find(|entry| entry.is_applied_by(manager)).map(|entry| &entry.fields_v1)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_apply_by(&self, manager: &str) -> bool {
        self.applied_by(manager).is_some()
    }

    /// Whether each entry names its fields as `api_version` does.
    pub fn are_all_in(&self, api_version: &str) -> bool {
        self.0
            .iter()
            .all(|entry| entry.subresource == "status" || entry.rest.get("apiVersion") == Some(&json!(api_version)))
    }

    fn others(&self, manager: &str) -> impl Iterator<Item = &Entry> {
        let ours = [manager.to_owned(), overwriter(manager)];
        self.0.iter().filter(move |entry| !ours.contains(&entry.manager))
    }

    /// As seen by `manager`.
    pub fn owners(&self, manager: &str) -> Owners<'_> {
        Owners { ours: self.applied_by(manager), others: self.others(manager).map(|entry| &entry.fields_v1).collect() }
    }

    /// Gives `heir` the fields of `predecessors`, so that its next apply removes those it does not
    /// set. Returns whether there were any.
    pub fn inherit(&mut self, predecessors: &[String], heir: &str, subresource: &str) -> bool {
        let is_predecessor = |entry: &Entry| entry.subresource == subresource && predecessors.contains(&entry.manager);
        if !self.0.iter().any(is_predecessor) {
            return false;
        }
        let merged = self.0.extract_if(.., |entry| is_predecessor(entry) || entry.is_applied_by(heir));
        let merged = merged.reduce(|mut all, entry| {
            tree::unite(&mut all.fields_v1, entry.fields_v1);
            all
        });
        self.0.extend(merged.map(|entry| Entry { manager: heir.into(), operation: "Apply".into(), ..entry }));
        true
    }

    /// Has `manager` own the finalizer `orphan`, which is not there, in place of whatever it owned.
    ///
    /// An orphan deletion adds that finalizer and the garbage collector removes it, which takes it
    /// out of this entry. Nothing else on the object shows afterwards how it was deleted.
    ///
    /// The entry also lists the API `groups` in which the object has children that only a finalizer removes.
    pub fn await_orphaning(&mut self, manager: &str, api_version: &str, groups: &BTreeSet<String>) {
        self.remove(manager);
        let groups = groups.iter().map(|group| format!("v:{}", json!(format!("{CHILDREN_IN}{group}"))));
        let members = Value::from_iter(groups.chain([ORPHAN.into(), NEVER_SET.into()]).map(|it| (it, json!({}))));
        // The server merges the entries of updates when there are many.
        self.0.push(Entry::applied(manager.into(), api_version, json!({"f:metadata": {"f:finalizers": members}})));
    }

    /// As given to [`Self::await_orphaning`], if that entry is there.
    pub fn groups_of_children(&self, manager: &str) -> Option<BTreeSet<String>> {
        let members = tree::children(&self.applied_by(manager)?["f:metadata"]["f:finalizers"]);
        let members = members.filter_map(|(name, _)| tree::keys_in(name));
        Some(members.filter_map(|member| Some(member.as_str()?.strip_prefix(CHILDREN_IN)?.to_owned())).collect())
    }

    /// Whether `orphan` has come and gone since [`Self::await_orphaning`], if that entry is there.
    pub fn has_seen_orphaning(&self, manager: &str) -> Option<bool> {
        Some(self.applied_by(manager)?["f:metadata"]["f:finalizers"].get(ORPHAN).is_none())
    }

    /// Returns whether `manager` had an entry.
    pub fn remove(&mut self, manager: &str) -> bool {
        self.0.extract_if(.., |entry| entry.manager == manager).count() > 0
    }

    /// Leaves `manager` one entry, and alone with the fields that it has taken over.
    ///
    /// Whoever made or restored a child owns every field that it wrote, ours included. While it does,
    /// a field that the guest stops setting would stay for ever.
    pub fn take_over(&mut self, manager: &str) {
        let Some(ours) = self.applied_by(manager).cloned() else { return };
        self.remove(&overwriter(manager));
        // The patch that links a child has an entry of its own, which shows that this has yet to be done.
        let was_linked = self.0.iter().any(|entry| entry.manager == manager && !entry.is_applied_by(manager));
        for entry in self.0.iter_mut().filter(|entry| entry.manager != manager && entry.subresource.is_empty()) {
            let shares_seal = entry.fields_v1["f:metadata"]["f:annotations"].get(format!("f:{SEAL}")).is_some();
            if was_linked || shares_seal || entry.manager == trustee(manager) {
                tree::subtract(&mut entry.fields_v1, &ours);
            }
        }
        if was_linked {
            self.inherit(&[manager.into()], manager, "");
        }
    }

    /// Takes from other writers each field that `goes` by its values in `objects`. Whoever does not
    /// apply is recorded as the owner of the defaults that came with its write.
    pub fn disown<const N: usize>(&mut self, manager: &str, objects: [&Value; N], goes: fn([&Value; N]) -> bool) {
        let is_update = |entry: &&mut Entry| entry.operation == "Update" && entry.subresource.is_empty();
        for entry in self.0.iter_mut().filter(is_update).filter(|entry| !entry.manager.starts_with(manager)) {
            tree::remove_where(&mut entry.fields_v1, objects, goes);
        }
    }

    /// Has `manager` give up the field at `names`, so that its next apply leaves that as it is.
    pub fn hand_over(&mut self, manager: &str, api_version: &str, names: &[&str]) {
        let field = names.iter().rev().fold(json!({}), |inner, name| json!({format!("f:{name}"): inner}));
        for entry in self.0.iter_mut().filter(|entry| entry.manager == manager) {
            tree::subtract(&mut entry.fields_v1, &field);
        }
        self.remove(&trustee(manager));
        self.0.push(Entry::applied(trustee(manager), api_version, field));
    }
}

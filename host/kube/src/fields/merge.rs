//! Lays a desired object over a live one as an apply does, but with a say over each field that the
//! apply would leave.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use trimtab_core::child::unescape;

use super::{
    Path,
    tree::{Step, children, descend, entries_for, extract, fits, is_leaf, keys_in},
};

/// Who has set a field that the desired object lacks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SetBy {
    /// It has no owner: a default, an allocation, or the work of an admission plugin.
    Server,
    OtherWriter,
}

/// The nodes for one place in an object.
pub struct Owners<'a> {
    pub(super) ours: Option<&'a Value>,
    pub(super) others: Vec<&'a Value>,
}

impl Owners<'_> {
    /// `desired`, with each further field of `live` that is not just ours and that `keeps` holds of.
    pub fn merge(&self, desired: &Value, live: &Value, keeps: &mut dyn FnMut(&Path, SetBy) -> bool) -> Value {
        Merge { path: Path::default(), keeps }.value(desired, live, self)
    }

    /// What an apply must have at a JSON pointer into `desired`, so as to leave that field of `live` as it is.
    pub fn carry_over(self, pointer: &str, desired: &Value, live: &Value) -> Option<Value> {
        let (mut owners, mut desired, mut live) = (self, desired, live);
        for name in pointer.split('/').skip(1).map(unescape) {
            let Value::Array(items) = live else {
                (owners, desired, live) = (owners.of_field(&name), &desired[&name], live.get(&name)?);
                continue;
            };
            let index: usize = name.parse().ok()?;
            desired = desired.get(index)?;
            live = match owners.key_names() {
                Some(names) => items.iter().find(|item| fits(desired, &keys_of(item, &names)))?,
                None => items.get(index)?,
            };
            owners = owners.of_item(live);
        }
        if owners.others.is_empty() { Some(live.clone()) } else { owners.ours.map(|ours| extract(live, ours)) }
    }

    /// Whether we own the field at `names`, and nobody else does.
    pub fn are_alone_at(self, names: &[&str]) -> bool {
        let owners = names.iter().fold(self, |owners, name| owners.of_field(name));
        owners.ours.is_some() && owners.others.is_empty()
    }

    /// The fields of `live` that we last applied.
    pub fn our_part(&self, live: &Value) -> Option<Value> {
        self.ours.map(|ours| extract(live, ours))
    }

    fn of_field(&self, name: &str) -> Self {
        let name = format!("f:{name}");
        Self { ours: self.ours.and_then(|node| node.get(&name)), others: descend(&self.others, &name) }
    }

    fn of_item(&self, item: &Value) -> Self {
        let find = |node| entries_for(node, item).next().map(|(_, _, node)| node);
        Self { ours: self.ours.and_then(find), others: self.others.iter().copied().filter_map(find).collect() }
    }

    /// The fields that tell a list's items apart: none for a set. `None` if the list is replaced whole.
    fn key_names(&self) -> Option<BTreeSet<String>> {
        let nodes = self.ours.iter().chain(&self.others).flat_map(|node| children(node));
        let all = Vec::from_iter(nodes.filter_map(|(name, _)| keys_in(name)));
        let names = all.iter().filter_map(Value::as_object).flat_map(|keys| keys.keys().cloned());
        (!all.is_empty()).then(|| names.collect())
    }
}

fn keys_of(item: &Value, names: &BTreeSet<String>) -> Value {
    match item {
        Value::Object(fields) => names.iter().filter_map(|name| Some((name, fields.get(name)?.clone()))).collect(),
        member => member.clone(),
    }
}

struct Merge<'a> {
    path: Path,
    keeps: &'a mut dyn FnMut(&Path, SetBy) -> bool,
}

impl Merge<'_> {
    fn value(&mut self, desired: &Value, live: &Value, owners: &Owners<'_>) -> Value {
        match (desired, live) {
            (Value::Object(desired), Value::Object(live)) => {
                let mut merged = desired.clone();
                for (name, live) in live {
                    let field = self.at(Step::Field(name.clone()), desired.get(name), live, &owners.of_field(name));
                    merged.extend(field.map(|field| (name.clone(), field)));
                }
                merged.into()
            }
            (Value::Array(desired), Value::Array(live)) => self.list(desired, live, owners).into(),
            _ => desired.clone(),
        }
    }

    /// The desired items in their order, and each further one after the item that it follows now.
    fn list(&mut self, desired: &[Value], live: &[Value], owners: &Owners<'_>) -> Vec<Value> {
        let Some(names) = owners.key_names() else { return desired.into() };
        let live = Vec::from_iter(live.iter().map(|item| (item, keys_of(item, &names), owners.of_item(item))));
        let mut partners = vec![None; live.len()];
        // An item that leaves a key to its default may fit several, so it chooses last, and ours first.
        for round in 0..3 {
            for (index, item) in desired.iter().enumerate() {
                let is_partner = |&at: &usize| match (&live[at], round) {
                    _ if partners[at].is_some() => false,
                    ((_, keys, _), 0) => *keys == keys_of(item, &names),
                    ((_, keys, owners), _) => fits(item, keys) && (round == 2 || owners.ours.is_some()),
                };
                if !partners.contains(&Some(index))
                    && let Some(at) = (0..live.len()).find(is_partner)
                {
                    partners[at] = Some(index);
                }
            }
        }
        let mut groups = Vec::from_iter([Vec::new()].into_iter().chain(desired.iter().map(|item| vec![item.clone()])));
        let mut group = 0;
        for ((item, keys, owners), partner) in live.into_iter().zip(partners) {
            let merged = self.at(Step::Item(keys), partner.map(|index| &desired[index]), item, &owners);
            if let Some(index) = partner {
                group = index + 1;
                groups[group].clear();
            }
            groups[group].extend(merged);
        }
        groups.concat()
    }

    fn at(&mut self, step: Step, desired: Option<&Value>, live: &Value, owners: &Owners<'_>) -> Option<Value> {
        let is_item = matches!(step, Step::Item(_));
        let is_shared = owners.others.iter().any(|node| is_leaf(node) || (is_item && node.get(".").is_some()));
        self.path.0.push(step);
        let mut unless_refused = |set_by| (self.keeps)(&self.path, set_by).then(|| live.clone());
        let merged = match (desired, owners.ours) {
            (Some(desired), _) => Some(self.value(desired, live, owners)),
            (None, None) if owners.others.is_empty() => unless_refused(SetBy::Server),
            (None, None) => unless_refused(SetBy::OtherWriter),
            (None, Some(ours)) if is_shared && (is_item || is_leaf(ours)) => unless_refused(SetBy::OtherWriter),
            // An item of ours takes along whatever others have set in it.
            (None, Some(_)) if is_item || owners.others.is_empty() => None,
            (None, Some(_)) => {
                let empty = if live.is_array() { json!([]) } else { json!({}) };
                Some(self.value(&empty, live, owners)).filter(|rest| *rest != empty)
            }
        };
        self.path.0.pop();
        merged
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(name: &str) -> String {
        format!(r#"k:{{"name":"{name}"}}"#)
    }

    #[test]
    fn what_was_only_ours_goes_and_the_rest_is_asked_about() {
        let ours = json!({"f:kept": {}, "f:dropped": {}, "f:shared": {}, "f:map": {"f:ours": {}}});
        let theirs = json!({"f:shared": {}, "f:map": {"f:theirs": {}}});
        let live = json!({"kept": 1, "dropped": 1, "shared": 1, "map": {"ours": 1, "theirs": 1}, "default": 1});
        let (owners, mut asked) = (Owners { ours: Some(&ours), others: vec![&theirs] }, Vec::new());
        let merged = owners.merge(&json!({"kept": 2}), &live, &mut |path, set_by| {
            asked.push((Vec::from_iter(path.names()).join("."), set_by));
            set_by == SetBy::OtherWriter
        });
        assert_eq!(merged, json!({"kept": 2, "shared": 1, "map": {"theirs": 1}}));
        let wanted = [("default", SetBy::Server), ("map.theirs", SetBy::OtherWriter), ("shared", SetBy::OtherWriter)];
        assert_eq!(asked, wanted.map(|(path, set_by)| (path.to_owned(), set_by)));
    }

    #[test]
    fn items_take_the_desired_order_and_those_of_others_keep_their_place() {
        let whole = json!({".": {}, "f:name": {}});
        let ours = json!({item("a"): whole, item("b"): whole, item("dropped"): whole});
        let theirs = json!({item("after-a"): whole, item("dropped"): {"f:added": {}}});
        let named = |names: &[&str]| Value::from_iter(names.iter().map(|name| json!({"name": name})));
        let (desired, live) = (named(&["b", "new", "a"]), named(&["injected", "a", "after-a", "dropped", "b"]));
        let merged = Owners { ours: Some(&ours), others: vec![&theirs] }.merge(&desired, &live, &mut |_, _| true);
        assert_eq!(merged, named(&["injected", "b", "new", "a", "after-a"]));
    }

    #[test]
    fn an_item_without_its_defaulted_key_is_laid_over_ours() {
        let [tcp, udp] = ["TCP", "UDP"].map(|it| format!(r#"k:{{"port":53,"protocol":"{it}"}}"#));
        let (ours, theirs) = (json!({tcp: {".": {}, "f:port": {}}}), json!({udp: {".": {}}}));
        let live = json!([{"port": 53, "protocol": "UDP"}, {"port": 53, "protocol": "TCP"}]);
        let owners = Owners { ours: Some(&ours), others: vec![&theirs] };
        let merged = owners.merge(&json!([{"port": 53, "name": "a"}]), &live, &mut |_, _| true);
        assert_eq!(merged, json!([live[0], {"port": 53, "protocol": "TCP", "name": "a"}]));
    }

    #[test]
    fn a_field_is_carried_over_as_far_as_others_have_not_taken_it() {
        let ours = json!({"f:size": {}, "f:map": {"f:a": {}}, "f:list": {item("b"): {"f:name": {}, "f:n": {}}}});
        let theirs = json!({"f:taken": {}, "f:map": {"f:b": {}}});
        let live =
            json!({"size": 1, "taken": 2, "map": {"a": 3, "b": 4}, "list": [{"name": "a"}, {"name": "b", "n": 5}]});
        let carried = ["/size", "/taken", "/map", "/list/0/n", "/absent"].map(|pointer| {
            let owners = Owners { ours: Some(&ours), others: vec![&theirs] };
            owners.carry_over(pointer, &json!({"list": [{"name": "b"}]}), &live).unwrap_or_default()
        });
        assert_eq!(json!(carried), json!([1, null, {"a": 3}, 5, null]));
    }
}

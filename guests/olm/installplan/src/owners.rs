//! Which operator an object belongs to.

use olm_api::{
    MANAGED,
    csv::{self, package_by_name as package},
    items, soft_owner, text,
};
use trimtab_sdk::{Context, Value, json};

use crate::{
    action::Action,
    fault::{Fault, Result},
    kinds::Class,
};

pub struct Owners<'a> {
    pub cx: &'a Context,
    pub namespace: &'a str,
    /// The CSVs that this plan is about to make.
    pub coming: &'a [Value],
}

impl Owners<'_> {
    fn csv(&self, name: &str) -> Result<Option<Value>> {
        Ok(if name.is_empty() { None } else { self.cx.api(csv::KIND).get(name)? })
    }

    fn coming(&self, name: &str) -> Option<&Value> {
        self.coming.iter().find(|csv| csv["metadata"]["name"] == name)
    }

    /// The action's object with its owners. A CSV that is yet to come has no UID, and is left out.
    pub fn mark(&self, action: &Action) -> Result<Value> {
        let mut object = action.object.clone();
        let (of_csvs, mut owners): (Vec<_>, Vec<_>) = items(&action.object["metadata"]["ownerReferences"])
            .iter()
            .cloned()
            .partition(|owner| owner["kind"] == csv::NAME);
        let mut names = Vec::from_iter(of_csvs.iter().map(|owner| (text(&owner["name"]), true)));
        let csv = action.resolving.as_str();
        match action.class {
            Class::Csv | Class::Subscription | Class::Crd => {}
            _ if csv.is_empty() || action.is_pull_secret || names.iter().any(|(name, _)| *name == csv) => {}
            class if action.is_namespaced => names.push((csv, matches!(class, Class::Service | Class::Other))),
            _ => {
                for (label, value) in csv::owner_labels(self.namespace, csv).as_object().into_iter().flatten() {
                    object["metadata"]["labels"][label] = value.clone();
                }
            }
        }
        for (name, is_needed) in names {
            match self.csv(name)? {
                Some(csv) => owners.push(soft_owner(&csv)),
                None if !is_needed || self.coming(name).is_some() => {}
                None => {
                    return Err(Fault::blocked(format_args!(
                        "its owner, the ClusterServiceVersion {name}, is not found; create it"
                    )));
                }
            }
        }
        object["metadata"]["ownerReferences"] = json!(owners);
        Ok(object)
    }

    /// Why the action may not change `live`, if it may not.
    pub fn objection(&self, action: &Action, live: &Value) -> Result<Option<String>> {
        let (labels, owners) = (&live["metadata"]["labels"], items(&live["metadata"]["ownerReferences"]));
        if let Some(other) = owners.iter().find(|owner| owner["controller"] == true && owner["kind"] != csv::NAME) {
            return Ok(Some(format!("is controlled by {} {}; delete it", text(&other["kind"]), text(&other["name"]))));
        }
        if matches!(action.class, Class::Crd | Class::Account) {
            return Ok(None);
        }
        let by_reference =
            owners.iter().filter(|owner| owner["kind"] == csv::NAME).map(|it| (self.namespace, text(&it["name"])));
        let by_label = labels["olm.owner.namespace"].as_str().zip(labels["olm.owner"].as_str());
        let claims = Vec::from_iter(by_reference.chain(by_label));
        for &(namespace, name) in &claims {
            let is_other = match namespace == self.namespace {
                true => !self.is_same_operator(&action.resolving, name)?,
                // An operator in several namespaces shares its roles, but a binding is of one of them.
                false => package(name) != package(&action.resolving) || action.object["roleRef"].is_object(),
            };
            if is_other && self.cx.api(csv::KIND).namespace(namespace).live().get::<Value>(name)?.is_some() {
                return Ok(Some(format!("belongs to the operator {namespace}/{name}; remove that first")));
            }
        }
        let is_strangers = claims.is_empty() && labels[MANAGED] != "true" && action.class != Class::Service;
        Ok(is_strangers
            .then(|| format!("was not made by OLM; delete it, or label it {MANAGED}=true to have it overwritten")))
    }

    /// Whether `other` is a version of the same operator as the CSV `name`.
    fn is_same_operator(&self, name: &str, other: &str) -> Result<bool> {
        let csv = self.csv(name)?.or_else(|| self.coming(name).cloned()).unwrap_or_default();
        Ok(package(name) == package(other)
            || csv["spec"]["replaces"] == other
            || items(&csv["spec"]["skips"]).contains(&json!(other)))
    }

    /// A dependency must not bring a CRD that another operator of the namespace provides.
    pub fn check_dependency(&self, csv: &Value) -> Result<()> {
        let owned = |csv: &Value| {
            Vec::from_iter(
                items(&csv["spec"]["customresourcedefinitions"]["owned"]).iter().map(|it| it["name"].clone()),
            )
        };
        let name = text(&csv["metadata"]["name"]);
        for other in self.cx.api(csv::KIND).list::<Value>()? {
            let other_name = text(&other["metadata"]["name"]);
            if let Some(crd) = owned(csv).iter().find(|crd| owned(&other).contains(crd))
                && !self.is_same_operator(name, other_name)?
            {
                let crd = text(crd);
                return Err(Fault::blocked(format_args!(
                    "its CRD {crd} is already owned by {other_name}; remove one of the two"
                )));
            }
        }
        Ok(())
    }
}

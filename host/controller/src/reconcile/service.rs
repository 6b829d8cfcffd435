//! Services, whose ports and addresses are the one thing that the API server hands out and takes back. One that needs
//! what a sibling still holds is ensured after pruning, so that a Service with a fixed port can be renamed.

use serde_json::{Value, json};
use trimtab_core::{ApiError, Reason, wording};
use trimtab_kube::{Result, fields::Path};

use super::{Run, desired::Desired, ensure::ChildId};

const ALLOCATED: [&str; 4] = ["clusterIP", "clusterIPs", "healthCheckNodePort", "nodePort"];
const HEADLESS: &str = "None";

/// Whether the server has chosen the field at `path`. A dry run makes such values up.
pub(super) fn is_allocation(child: &Desired, path: &Path) -> bool {
    child.is_service() && path.names().last().is_some_and(|name| ALLOCATED.contains(&name))
}

pub(super) fn is_taken(refusal: &ApiError) -> bool {
    refusal.message.contains(wording::ALLOCATED)
}

/// The ports and addresses that `service` names.
pub(super) fn allocations(service: &Value) -> Vec<&Value> {
    let spec = &service["spec"];
    let places = spec["ports"].as_array().into_iter().flatten().chain([spec]);
    let all = places.flat_map(|place| ALLOCATED.map(|name| &place[name]));
    all.filter(|value| !value.is_null() && **value != HEADLESS && value[0] != HEADLESS && **value != "" && **value != 0)
        .collect()
}

/// `service`, leaving it to the server to choose each of `held`.
pub(super) fn without(held: &[&Value], service: &Value) -> Value {
    let release = |place: &mut Value| {
        let Some(fields) = place.as_object_mut() else { return };
        fields.retain(|name, value| !ALLOCATED.contains(&name.as_str()) || !held.contains(&&*value));
    };
    let mut service = service.clone();
    service.get_mut("spec").into_iter().for_each(release);
    service.pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten().for_each(release);
    service
}

/// An update that leaves out these fields of a Service keeps their old values, and not their defaults.
pub(super) fn spell_out_defaults(body: &mut Value, former: &Value) -> Result<()> {
    let (Some(Value::Object(spec)), former) = (body.get_mut("spec"), &former["spec"]) else { return Ok(()) };
    let is_unset = |name| spec.get(name).is_none_or(|value| value == "");
    if spec.get("type").is_some_and(|it| it == "ExternalName") {
        return Ok(());
    }
    if former["clusterIP"] == HEADLESS && is_unset("clusterIP") {
        let message = "spec.clusterIP: a headless Service cannot be given an address";
        return Err(ApiError::new(422, Reason::Invalid, message));
    }
    // That of a headless Service without a selector is another.
    if former["ipFamilyPolicy"].is_string() && is_unset("ipFamilyPolicy") && spec.contains_key("selector") {
        spec.insert("ipFamilyPolicy".into(), json!("SingleStack"));
    }
    Ok(())
}

impl Run<'_> {
    /// Whether `body` is valid, and needs what a child holds that this run may yet change or prune.
    pub(super) async fn awaits_sibling(&self, desired: &Desired, body: &Value) -> Result<bool> {
        let (kind, needed) = (&desired.resource.kind, allocations(body));
        let siblings = self.watches.children(&desired.resource)?.read(|view| view.marked_for(&self.parent.key)).await?;
        let is_held = siblings.iter().any(|sibling| {
            !self.children.wanted.contains(&ChildId::new(kind, &sibling.key))
                && self.is_own(kind, sibling)
                && sibling.read().is_ok_and(|sibling| allocations(&sibling).iter().any(|held| needed.contains(held)))
        });
        if is_held {
            self.try_to_create(desired, &without(&needed, body)).await?;
        }
        Ok(is_held)
    }

    /// Ensures the Services that had to wait for the rest of the run.
    pub async fn ensure_postponed(&mut self) -> Result<()> {
        let seen = self.report.written.len();
        for desired in std::mem::take(&mut self.children.postponed) {
            self.effects
                .require_real_writes(format!("{desired} needs a port or an address that a dry run cannot free"))?;
            self.ensure_desired(&desired).await.map_err(|error| error.during(format_args!("ensuring {desired}")))?;
        }
        // The guest has yet to see these.
        self.report.written.truncate(seen);
        Ok(())
    }
}

//! What becomes of `replicas` when a guest stops setting it.
//!
//! An autoscaler owns the field only once it has changed it, and the guest may ensure one later in
//! the same run. So the field keeps its value until a run converges, and is decided on then.

use serde_json::Value;
use trimtab_core::Key;
use trimtab_kube::{Object, Resource, Result};

use super::{
    Run,
    desired::{Desired, REPLICAS},
};

/// What an autoscaler is for.
pub(super) struct ScaleTarget {
    /// Any, if it is not given.
    kind: Option<String>,
    key: Key,
}

impl ScaleTarget {
    /// HorizontalPodAutoscalers name it so, and so do the kinds that make those.
    pub fn of(namespace: &str, autoscaler: &Value) -> Option<Self> {
        let target = &autoscaler["spec"]["scaleTargetRef"];
        let key = Key::new(namespace, target["name"].as_str()?);
        Some(Self { kind: target["kind"].as_str().map(str::to_owned), key })
    }

    fn is(&self, child: &Desired) -> bool {
        self.key == child.key && self.kind.as_ref().is_none_or(|kind| *kind == child.resource.kind.kind)
    }
}

impl Run<'_> {
    /// Leaves each such field to its autoscaler, or else to its default.
    pub async fn give_up_replicas(&mut self) -> Result<()> {
        let seen = self.report.written.len();
        for desired in std::mem::take(&mut self.children.unscaled) {
            let given_up = self.give_up_replicas_of(&desired).await;
            given_up.map_err(|error| error.during(format_args!("ensuring {desired}")))?;
        }
        // The guest has yet to see these.
        self.report.written.truncate(seen);
        Ok(())
    }

    async fn give_up_replicas_of(&mut self, desired: &Desired) -> Result<()> {
        let (context, kind) = (self.context, &desired.resource.kind);
        let is_autoscaled =
            self.children.scale_targets.iter().any(|it| it.is(desired)) || self.may_be_autoscaled(desired).await?;
        let live = context.cache.refresh(&desired.resource, &desired.key).await?;
        let is_due = |live: &_| desired.has_dropped_replicas(live, &context.manager) && self.is_own(kind, live);
        let Some(live) = live.filter(|live| is_due(live)) else { return Ok(()) };
        if is_autoscaled {
            let mut managed = live.managed_fields();
            managed.hand_over(&context.manager, &kind.api_version, &REPLICAS);
            self.set_managers(desired, live, managed).await?;
        } else {
            self.update(desired, live, &desired.create_only).await?;
        }
        Ok(())
    }

    async fn may_be_autoscaled(&self, child: &Desired) -> Result<bool> {
        let autoscalers =
            Resource::known("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", true);
        let is_for_it = |autoscaler: &Object| {
            let target = ScaleTarget::of(&autoscaler.key.namespace, &autoscaler.read().unwrap_or_default());
            !autoscaler.deleting && target.is_some_and(|it| it.is(child))
        };
        let found = self.list_as_host(&autoscalers, &child.key.namespace, is_for_it).await?;
        Ok(found.is_none_or(|found| !found.is_empty()))
    }
}

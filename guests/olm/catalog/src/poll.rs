//! Notices that a catalog's tag has moved.
//!
//! Only a node is sure to reach the registry, with its mirrors and credentials. So a short-lived pod
//! pulls the tag, and its image is compared with those that are serving.

use std::time::Duration;

use olm_api::{
    MANAGED, Span, age,
    catalog::{Catalog, Status, image_id},
    label_value, now, workload,
};
use trimtab_sdk::{names, prelude::*};

const USUAL_INTERVAL: Duration = Duration::from_secs(15 * 60);

#[derive(Default)]
pub struct Polled {
    pub moved_at: Option<String>,
    pub trouble: Option<String>,
    pub next: Option<Duration>,
}

pub fn advance(cx: &Context, catalog: &Catalog, pod: &Value, serving: &[Value], status: &mut Status) -> Result<Polled> {
    let poll = catalog.spec.update_strategy.as_ref().and_then(|strategy| strategy.registry_poll.as_ref());
    let Some(poll) = poll.filter(|_| !catalog.spec.image.contains('@')) else { return Ok(Polled::default()) };
    let interval = match Span::try_from(poll.interval.clone()) {
        Ok(Span(interval)) if !interval.is_zero() => interval,
        _ => {
            status.reason = Some("InvalidIntervalError".into());
            status.message =
                Some("spec.updateStrategy.registryPoll.interval is not a time such as 45m, so 15m is used".into());
            USUAL_INTERVAL
        }
    };
    let last =
        status.latest_image_registry_poll.clone().or(catalog.metadata.creation_timestamp.clone()).unwrap_or_default();
    let (next, known) = (interval.checked_sub(age(&last)), Vec::from_iter(serving.iter().filter_map(image_id)));
    if next.is_some() || known.is_empty() {
        return Ok(Polled { next, ..Polled::default() });
    }

    let mut spec = pod.clone();
    spec["terminationGracePeriodSeconds"] = json!(1);
    let labels =
        json!({"catalogsource.operators.coreos.com/update": label_value(&catalog.metadata.name), MANAGED: "true"});
    // The one before may still be on its way out.
    let metadata = json!({"name": names::child(&catalog.metadata.name, &format!("update.{last}")), "labels": labels});
    let scout = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    let scout = cx.ensure_with(scout, Ensure::default().update(Update::Recreate))?;
    let Some(found) = image_id(&scout) else {
        if scout["status"]["phase"] == "Failed" {
            status.latest_image_registry_poll = Some(now());
        }
        let trouble = workload::pod_trouble(&scout).map(|trouble| format!("looking for a newer image: {trouble}"));
        return Ok(Polled { trouble, ..Polled::default() });
    };
    status.latest_image_registry_poll = Some(now());
    // The next run no longer wants the pod, and so prunes it.
    Ok(Polled { moved_at: (!known.contains(&found)).then(now), trouble: None, next: Some(Duration::ZERO) })
}

//! The Reconciler's `spec.config`, and the annotations of an OperatorGroup that override it.

use std::{collections::BTreeMap, time::Duration};

use olm_api::{Span, group, workload};
use serde::Deserialize;
use trimtab_sdk::prelude::*;

const TIMEOUT: &str = "operatorframework.io/bundle-unpack-timeout";
const RETRY_INTERVAL: &str = "operatorframework.io/bundle-unpack-min-retry-interval";

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    pub image: String,
    pub image_pull_secrets: Vec<String>,
    pub tolerations: Vec<Value>,
    pub node_selector: BTreeMap<String, String>,
    pub affinity: Option<Value>,
    pub resources: serde_json::Map<String, Value>,
    /// Zero leaves it to the cluster, as OpenShift wants.
    pub run_as_user: u32,
    timeout: Span,
    pub pull_timeout: Span,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            image: workload::IMAGE.into(),
            image_pull_secrets: Vec::new(),
            tolerations: Vec::new(),
            node_selector: BTreeMap::new(),
            affinity: None,
            resources: [("requests".into(), json!({"cpu": "10m", "memory": "50Mi"}))].into_iter().collect(),
            run_as_user: workload::USER,
            timeout: Span(Duration::from_secs(600)),
            pull_timeout: Span(Duration::from_secs(60)),
        }
    }
}

/// Zero turns either off.
pub struct Times {
    pub deadline: Duration,
    pub retry_after: Duration,
}

impl Config {
    /// For the namespace of the plan that is being reconciled.
    pub fn times(&self, cx: &Context) -> Result<Times> {
        let groups = group::all(cx)?;
        let annotated = |name: &str| {
            let [group] = groups.as_slice() else { return Ok(None) };
            let Some(text) = group.metadata.annotations.get(name) else { return Ok(None) };
            let Span(time) = Span::try_from(text.strip_prefix('-').unwrap_or(text).to_owned()).map_err(|why| {
                Error::terminal("InvalidAnnotation", format_args!("correct {name} on the OperatorGroup: {why}"))
            })?;
            Ok::<_, Error>((!text.starts_with('-')).then_some(time))
        };
        Ok(Times {
            deadline: annotated(TIMEOUT)?.unwrap_or(self.timeout.0),
            retry_after: annotated(RETRY_INTERVAL)?.unwrap_or_default(),
        })
    }
}

//! Reconciles `OpenStackAnsibleEE`, in place of OpenStack's operator.

#[cfg(test)]
mod crd;
mod job;
mod status;
mod takeover;
mod types;

use std::time::Duration;

use serde::{Deserialize, de::IgnoredAny};
use trimtab_sdk::{
    Metadata,
    jobs::{Job, Run},
    prelude::*,
};

use self::{
    status::Networks,
    types::{Spec, Status},
};
use crate::{TTL, results, runner::Runner};

const KIND: Kind = Kind::new("ansibleee.openstack.org/v1beta1", "OpenStackAnsibleEE", "openstackansibleees");
const NETWORK: Kind = Kind::new("k8s.cni.cncf.io/v1", "NetworkAttachmentDefinition", "network-attachment-definitions");

#[derive(Default, Deserialize)]
#[serde(default)]
struct Execution {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

pub fn controller(runner: Runner) -> Controller {
    Controller::new("ansible", KIND, move |cx, object| reconcile(cx, &runner, &object))
        .runs_jobs()
        .reads(Kind::CONFIG_MAP)
        .reads(NETWORK)
}

fn reconcile(cx: &Context, runner: &Runner, object: &Execution) -> Result<Outcome> {
    let Execution { metadata, spec, status: old } = object;
    let current = |status| Status { observed_generation: Some(metadata.generation), ..status };
    let networks = (!spec.network_attachments.is_empty()).then(|| missing_network(cx, spec));
    let is_held = networks.as_ref().is_some_and(|networks| !matches!(networks, Ok(None)));
    let is_on_record = Job::new(&metadata.name, Value::Null).is_on_record(metadata);
    let run = match sync(cx, runner, object, is_held) {
        Ok(run) => run,
        // That status may be all that tells of another operator's run.
        Err(error) if !error.is_terminal() && !is_on_record && takeover::tells_of_a_run(old, metadata.generation) => {
            return Err(error);
        }
        Err(error) => return Ok(Outcome::failed(error.clone()).status(current(status::of_error(old, &error)))),
    };
    let new = current(status::of_run(old, &run, networks.as_ref()));
    let mut outcome = networks.and_then(Result::err).map_or_else(|| results::outcome(&run), Outcome::failed);
    // The Job may go only once the status tells its end.
    if new == (Status { network_attachments: None, ..old.clone() }) {
        run.settle(cx, (!spec.preserve_jobs).then_some(TTL))?;
    } else if run.ended_at().is_some() {
        outcome = outcome.requeue_after(Duration::ZERO);
    }
    Ok(outcome.status(new))
}

fn sync(cx: &Context, runner: &Runner, object: &Execution, is_held: bool) -> Result<Run> {
    let Execution { metadata, spec, status } = object;
    let env_map = &spec.env_config_map_name;
    let has_env_map = !env_map.is_empty() && cx.api(Kind::CONFIG_MAP).get::<IgnoredAny>(env_map)?.is_some();
    let (job, own_pod) = job::build(metadata, spec, has_env_map, runner)?;
    job.hold(is_held).inherit(|job| takeover::judge(job, status, metadata.generation, spec, &own_pod)).sync(cx)
}

fn missing_network(cx: &Context, spec: &Spec) -> Networks {
    let is_served = cx.discover(NETWORK)?.is_some();
    for name in &spec.network_attachments {
        if !is_served || cx.api(NETWORK).get::<IgnoredAny>(name)?.is_none() {
            return Ok(Some(name.clone()));
        }
    }
    Ok(None)
}

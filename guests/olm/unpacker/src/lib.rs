//! Unpacks the bundle images of each `InstallPlan` into ConfigMaps, which `installplan` reads.

mod attempts;
mod config;
mod job;
mod support;
mod unpacking;

use std::time::Duration;

use olm_api::{
    catalog, group,
    plan::{self, FAILED, Lookup, NOT_PERSISTED, PENDING, Plan},
};
use trimtab_sdk::prelude::*;

use crate::{
    config::Config,
    unpacking::{Standing, Unpacking},
};

trimtab_sdk::export!(module);

fn module(config: Config) -> Module {
    let plans = Controller::new("unpacker", plan::KIND, move |cx, plan| reconcile(cx, &config, plan))
        .reads(catalog::KIND)
        .reads(group::KIND)
        .may(Kind::CONFIG_MAP, &["get", "list", "watch", "create", "update", "patch"])
        .may(Kind::SERVICE_ACCOUNT, &["get", "list", "watch", "create"])
        .may(Kind::ROLE, &["get", "list", "watch", "create", "update"])
        .may(Kind::ROLE_BINDING, &["get", "list", "watch", "create", "delete"])
        .watches_jobs()
        .may(Kind::JOB, &["create", "delete"]);
    Module::new("unpacker", env!("CARGO_PKG_VERSION")).crd(plan::CRD).crd(catalog::CRD).controller(plans)
}

fn reconcile(cx: &Context, config: &Config, mut plan: Plan) -> Result<Outcome> {
    if plan.status.has_ended() || plan.metadata.deletion_timestamp.is_some() {
        return Ok(Outcome::converged());
    }
    let (mut status, mut trouble, mut next) = (plan.status.clone(), None, None::<Duration>);
    for lookup in status.bundle_lookups.iter_mut().filter(|lookup| plan.status.awaits(lookup)) {
        let mut unpacking = Unpacking::new(cx, config, &plan, lookup);
        let standing = match unpacking.advance() {
            Ok(standing) => standing,
            // Another plan has the same bundle, and was quicker.
            Err(error) if error.code() == Some(409) => return Ok(Outcome::progressing().requeue_after(Duration::ZERO)),
            Err(error) => {
                let message = format!("unpack job not yet started: {error}");
                trouble = Some(error);
                Standing::Pending { reason: "JobNotStarted", message, failure: None }
            }
        };
        next = next.into_iter().chain(unpacking.look_again_in).min();
        note(lookup, standing);
    }
    let outcome = match (plan.save(cx, &status), trouble) {
        (Err(error), _) if !error.is_outdated() => return Err(error),
        (_, Some(error)) => return Err(error),
        _ if status.bundle_lookups.iter().any(|it| it.conditions.holding(PENDING).is_some()) => Outcome::progressing(),
        _ => Outcome::converged(),
    };
    Ok(next.into_iter().fold(outcome, Outcome::requeue_after))
}

fn note(Lookup { conditions, .. }: &mut Lookup, standing: Standing) {
    conditions.set(NOT_PERSISTED, true, "BundleNotUnpacked", plan::NOT_PERSISTED_MESSAGE);
    let failure = match standing {
        Standing::Unpacked => {
            conditions.remove(PENDING);
            None
        }
        Standing::Pending { reason, message, failure } => {
            conditions.set(PENDING, true, reason, &message);
            failure
        }
    };
    match failure {
        Some((reason, message)) => conditions.set(FAILED, true, &reason, &message),
        None => conditions.remove(FAILED),
    }
}

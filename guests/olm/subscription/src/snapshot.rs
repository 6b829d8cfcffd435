//! The Subscriptions, InstallPlans, CSVs and OperatorGroups of one namespace, as one run sees them.
//!
//! It says which operators are installed and which the plans under way will add. It is read from watches that
//! may lag, so `confirm` must pass before a plan is created from it.

use std::time::Duration;

use olm_api::{
    age, csv,
    group::{self, Group},
    plan,
    subscription::{self, Subscription},
    text,
};
use olm_registry::{Facts, Property};
use serde::Deserialize;
use trimtab_sdk::{Metadata, prelude::*};

use crate::{
    candidate::Source,
    plans::Plan,
    resolution::{Operator, Request},
};

const EXCLUDE_GLOBAL: &str = "olm.operatorframework.io/exclude-global-namespace-resolution";
/// A CSV that has been waiting for this long may be upgraded, since the next version may fix it.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(300);
const KEPT_PLANS: usize = 5;

pub struct Snapshot {
    groups: Vec<Group>,
    /// Oldest first.
    pub subscriptions: Vec<Subscription>,
    /// Newest first.
    pub plans: Vec<Plan>,
    pub csv_names: Vec<String>,
    /// The newest CSV of each operator.
    installed: Vec<Installed>,
}

pub struct Installed {
    pub operator: Operator,
    standing: csv::Standing,
    has_predecessor: bool,
    is_terminating: bool,
}

#[derive(Deserialize)]
struct Named {
    metadata: Metadata,
}

pub fn request(subscription: &Subscription, is_upgradable: bool) -> Request {
    let spec = &subscription.spec;
    Request {
        package: spec.name.clone(),
        source: Source { namespace: spec.source_namespace.clone(), name: spec.source.clone() },
        channel: spec.channel.clone(),
        starting_csv: spec.starting_csv.clone(),
        last_installed: subscription.status.installed_csv.clone().unwrap_or_default(),
        is_upgradable,
    }
}

impl Snapshot {
    pub fn read(cx: &Context) -> Result<Self> {
        let mut subscriptions: Vec<Subscription> = cx.api(subscription::KIND).list()?;
        subscriptions.retain(|it| it.metadata.deletion_timestamp.is_none());
        subscriptions.sort_by(|a, b| a.metadata.creation_timestamp.cmp(&b.metadata.creation_timestamp));
        let mut plans = Vec::from_iter(cx.api(plan::KIND).list()?.into_iter().map(Plan::read));
        plans.sort_by_key(|plan| std::cmp::Reverse(plan.generation));
        let mut csvs: Vec<Value> = cx.api(csv::KIND).list()?;
        let csv_names = csvs.iter().map(|csv| text(&csv["metadata"]["name"]).into()).collect();
        csvs.retain(|csv| !csv::is_copy(csv));
        let newest = csvs.iter().filter(|csv| !csvs.iter().any(|other| csv::replaces(other, csv)));
        let installed = newest.map(|csv| Installed {
            operator: operator(csv, &subscriptions),
            standing: csv::Standing::deserialize(&csv["status"]).unwrap_or_default(),
            has_predecessor: csvs.iter().any(|other| csv::replaces(csv, other)),
            is_terminating: csv["metadata"]["deletionTimestamp"].is_string(),
        });
        Ok(Self { groups: group::all(cx)?, installed: installed.collect(), subscriptions, plans, csv_names })
    }

    pub fn excludes_global_catalogs(&self) -> bool {
        self.groups.iter().any(|group| group.metadata.annotations.get(EXCLUDE_GLOBAL).is_some_and(|it| it == "true"))
    }

    pub fn fails_forward(&self) -> bool {
        self.groups.iter().any(|group| group.spec.upgrade_strategy == "TechPreviewUnsafeFailForward")
    }

    pub fn subscription_to(&self, package: &str) -> Option<&Subscription> {
        self.subscriptions.iter().find(|subscription| subscription.spec.name == package)
    }

    pub fn installed(&self, package: &str) -> Option<&Installed> {
        self.installed.iter().find(|it| it.operator.facts.package == package)
    }

    /// `None` if the operator may be upgraded now. Otherwise, how long to wait before checking again.
    pub fn time_to_settle(&self, it: &Installed) -> Option<Duration> {
        match it.standing.phase.as_str() {
            _ if it.is_terminating || (it.has_predecessor && !self.fails_forward()) => Some(SETTLE_TIMEOUT),
            "Succeeded" | "Failed" => None,
            "Pending" => {
                SETTLE_TIMEOUT.checked_sub(age(it.standing.last_transition_time.as_deref().unwrap_or_default()))
            }
            _ => Some(SETTLE_TIMEOUT),
        }
    }

    /// Each Subscription's newest plan, and started plans whose Subscription has been deleted.
    fn current_plans(&self) -> impl Iterator<Item = &Plan> {
        self.plans.iter().enumerate().filter_map(|(at, plan)| {
            let package = &plan.resolution.package;
            let is_newest = !self.plans[..at].iter().any(|newer| newer.resolution.is_for(package));
            let is_wanted = self.subscription_to(package).is_some() || plan.status.start_time.is_some();
            (is_newest && is_wanted && plan.metadata.deletion_timestamp.is_none()).then_some(plan)
        })
    }

    /// The newest plan that was made for `package`, or that installs it for another package's sake.
    pub fn plan_for(&self, package: &str) -> Option<&Plan> {
        self.current_plans().find(|plan| {
            plan.resolution.is_for(package) || (plan.target(package).is_some() && plan.status.phase != "Failed")
        })
    }

    /// The namespace's operators as they will be once the plans for other packages are complete.
    pub fn operators(&self, own: &Subscription) -> Vec<Operator> {
        let mut operators =
            Vec::from_iter(self.installed.iter().filter(|it| !it.is_terminating).map(|it| it.operator.clone()));
        // A plan that awaits approval may wait for ever. It is replaced if another plan changes what it needs.
        let counts = |plan: &&Plan| plan.is_approved || own.spec.install_plan_approval == "Manual";
        let under_way =
            self.current_plans().filter(|plan| !plan.status.has_ended() && !plan.resolution.is_for(&own.spec.name));
        for pick in under_way.filter(counts).flat_map(|plan| &plan.resolution.picks) {
            let mut facts = Facts::of(&Property::parse_all(&pick.properties));
            match operators.iter().position(|it| it.facts.package == pick.package) {
                // The replaced CSV keeps its requirements until it is gone.
                Some(at) if operators[at].name == pick.replaces => {
                    facts.requires.extend(operators.remove(at).facts.requires.clone())
                }
                // Already installed, or upgraded since: a plan restored without its status only looks unfinished.
                Some(_) => continue,
                None => {}
            }
            operators.push(Operator { name: pick.name.clone(), facts: facts.into(), pick: None });
        }
        operators
    }

    pub fn requests(&self, own: &str) -> Vec<Request> {
        let is_upgradable = |package: &str| {
            self.plan_for(package).is_none_or(|plan| plan.status.has_ended() || plan.resolution.is_for(own))
                && self.installed(package).is_none_or(|it| self.time_to_settle(it).is_none())
        };
        let first = self
            .subscriptions
            .iter()
            .filter(|it| self.subscription_to(&it.spec.name).is_some_and(|first| std::ptr::eq(first, *it)));
        first.map(|it| request(it, is_upgradable(&it.spec.name))).collect()
    }

    pub fn next_generation(&self) -> i64 {
        let noted = self.subscriptions.iter().filter_map(|it| it.status.install_plan_generation);
        let highest = self.plans.iter().map(|plan| plan.generation).chain(noted).max().unwrap_or(0);
        let is_free =
            |generation: &i64| !self.plans.iter().any(|plan| plan.metadata.name == Plan::name_for(*generation));
        (highest.clamp(0, i64::MAX / 2) + 1..).find(is_free).unwrap_or_default()
    }

    /// Deletes old plans to make room for one more. A plan that is under way, or that a Subscription names, stays.
    pub fn prune_plans(&self, cx: &Context) -> Result<()> {
        let is_named = |plan: &Plan| {
            self.subscriptions
                .iter()
                .filter_map(|it| it.status.install_plan_ref.as_ref())
                .any(|it| it.uid == plan.metadata.uid)
        };
        let is_prunable =
            |plan: &&Plan| !plan.resolution.picks.is_empty() && !is_named(plan) && plan.status.has_ended();
        self.plans
            .iter()
            .skip(KEPT_PLANS - 1)
            .rev()
            .filter(is_prunable)
            .take(KEPT_PLANS)
            .try_for_each(|plan| plan.delete(cx))
    }

    /// Plans and CSVs come through watches of their own, so a plan can be seen to be complete before
    /// its CSV is seen at all. This fails if the API server has a plan or CSV that the snapshot lacks.
    pub fn confirm(&self, cx: &Context, withdrawn: Option<&Plan>) -> Result<()> {
        let names = |kind| Ok::<_, Error>(cx.api(kind).live().list()?.into_iter().map(|it: Named| it.metadata.name));
        let is_known = |name: String| {
            self.plans.iter().any(|plan| plan.metadata.name == name)
                && withdrawn.is_none_or(|plan| plan.metadata.name != name)
        };
        match names(plan::KIND)?.all(is_known) && names(csv::KIND)?.all(|name| self.csv_names.contains(&name)) {
            true => Ok(()),
            false => Err(Error::transient("Conflict", "the namespace has changed")),
        }
    }
}

/// A CSV that no plan made has no properties annotation, so its APIs and version are read from its spec.
fn operator(csv: &Value, subscriptions: &[Subscription]) -> Operator {
    let name = text(&csv["metadata"]["name"]);
    let mut facts = Facts::of(&Property::parse_all(text(&csv["metadata"]["annotations"][csv::PROPERTIES])));
    if facts.package.is_empty() {
        let claimant = subscriptions.iter().find(|it| it.status.installed_csv.as_deref() == Some(name));
        facts = Facts::of(&Property::of_apis(csv));
        facts.package = claimant.map(|it| it.spec.name.clone()).unwrap_or_default();
        facts.version = text(&csv["spec"]["version"]).parse().ok();
    }
    Operator { name: name.into(), facts: facts.into(), pick: None }
}

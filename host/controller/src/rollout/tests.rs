//! Every move of the state machine, with no cluster.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use trimtab_api::{CandidateStatus, Rollout, ShadowStatus};
use trimtab_core::Key;

use super::state::{Action, Action::*, Input, POLL, RolloutState, RolloutState::*, step};
use crate::controller::{CanaryStats, Share};

fn counted(share: Share, stats: CanaryStats) -> Input {
    Input::Counted { share, stats, may_grow: true }
}

/// One of generation 1, whose canary has had 10% since the time 0.
fn candidate(id: &str, phase: &str) -> CandidateStatus {
    let step = json!({"percent": 10, "bound": 7, "since": Timestamp::UNIX_EPOCH.to_string(), "failingBefore": 1, "loopingBefore": 0});
    let canary = ["Canary", "Rejected"].contains(&phase).then_some(step);
    let status =
        json!({"revision": id, "digest": "", "module": "", "phase": phase, "observedGeneration": 1, "canary": canary});
    serde_json::from_value(status).unwrap()
}

fn checking(phase: &str) -> RolloutState {
    Checking { earlier: Some(candidate("a", phase)) }
}

fn canary() -> RolloutState {
    Canary(candidate("a", "Canary"))
}

fn all_states() -> [RolloutState; 7] {
    [
        Idle,
        Checking { earlier: None },
        checking("Canary"),
        Held(candidate("a", "Held"), "why".into()),
        AwaitingApproval(candidate("a", "AwaitingApproval")),
        canary(),
        Rejected(candidate("a", "Rejected")),
    ]
}

fn at(second: i64, state: RolloutState, input: Input, policy: Value) -> (RolloutState, Option<Action>) {
    step(state, input, &serde_json::from_value::<Rollout>(policy).unwrap(), Timestamp::from_second(second).unwrap())
}

/// Its variant, and the phase and the percentage that status shows.
fn describe(state: &RolloutState) -> String {
    let variant = String::from_iter(format!("{state:?}").chars().take_while(char::is_ascii_alphabetic));
    let phase = state.candidate().map(|it| format!("{:?}", it.phase)).filter(|phase| *phase != variant);
    let words = [Some(variant), phase, state.canary().map(|step| format!("{}%", step.percent))];
    Vec::from_iter(words.into_iter().flatten()).join(" ")
}

/// Of 10 objects in the share and 90 in the rest.
fn stats([pending, failing, persistently, looping]: [i64; 4], rest_failing: i64) -> CanaryStats {
    let mut stats = CanaryStats { bound: 9, ..CanaryStats::default() };
    let share = &mut stats.share;
    (share.pending, share.failing, share.failing_persistently, share.looping) =
        (pending, failing, persistently, looping);
    (share.objects, stats.rest.objects, stats.rest.failing) = (10, 90, rest_failing);
    stats
}

#[test]
fn a_transient_error_changes_no_state() {
    for state in all_states() {
        assert_eq!(at(0, state.clone(), Input::CheckFailed { is_withdrawn: false }, json!({})), (state, None));
    }
}

#[test]
fn a_change_leads_to_a_check_and_leaves_the_candidate_as_it_was() {
    for state in all_states() {
        let earlier = state.candidate().cloned();
        assert_eq!(at(0, state, Input::Changed, json!({})), (Checking { earlier }, None));
    }
}

#[test]
fn a_candidate_that_is_withdrawn_is_forgotten_unless_it_was_rejected() {
    for state in all_states() {
        let expected = if matches!(state, Rejected(_)) { checking("Rejected") } else { Checking { earlier: None } };
        assert_eq!(at(0, state.clone(), Input::CheckFailed { is_withdrawn: true }, json!({})), (expected, None));
        assert_eq!(at(0, state, Input::Current, json!({"approval": "Manual"})), (Idle, Some(Activate)));
    }
}

#[test]
fn a_checked_candidate_goes_as_far_as_its_findings_the_policy_and_its_past_allow() {
    let (fresh, gradual) = (Checking { earlier: None }, json!({"strategy": "Canary"}));
    let (manual, approved) = (json!({"approval": "Manual"}), json!({"approval": "Manual", "approvedRevision": "a"}));
    for (state, facts, policy, expected) in [
        (fresh.clone(), "", json!({}), "Idle"),
        (fresh.clone(), "objection", json!({}), "Held"),
        (fresh.clone(), "objection", manual.clone(), "Held"),
        (fresh.clone(), "objection", approved.clone(), "Idle"),
        (fresh.clone(), "", manual.clone(), "AwaitingApproval"),
        (checking("AwaitingApproval"), "", approved.clone(), "Idle"),
        (checking("AwaitingApproval"), "other", approved.clone(), "AwaitingApproval"),
        (Held(candidate("a", "Held"), "mended since".into()), "", json!({}), "Idle"),
        (fresh.clone(), "", gradual.clone(), "Canary"),
        (fresh.clone(), "undecided", json!({}), "Canary"),
        (fresh.clone(), "all-fail", json!({}), "Canary"),
        (fresh.clone(), "undecided", json!({"onUndecided": "Proceed"}), "Idle"),
        (fresh.clone(), "undecided", json!({"approvedRevision": "a"}), "Idle"),
        (fresh.clone(), "undecided", manual.clone(), "AwaitingApproval"),
        (fresh.clone(), "undecided no-canary", json!({}), "Idle"),
        (checking("Canary"), "undecided edited", json!({}), "Canary 10%"),
        (checking("Canary"), "undecided edited", json!({"strategy": "Immediate"}), "Idle"),
        (fresh.clone(), "", json!({"strategy": "Canary", "approvedRevision": "a"}), "Canary"),
        (fresh, "no-canary", gradual.clone(), "Idle"),
        (checking("Canary"), "edited", gradual.clone(), "Canary 10%"),
        (checking("Canary"), "edited other", gradual.clone(), "Canary"),
        (checking("Canary"), "edited", json!({}), "Idle"),
        (checking("Canary"), "edited", manual, "AwaitingApproval"),
        (checking("Rejected"), "", gradual.clone(), "Rejected"),
        (checking("Rejected"), "", approved, "Rejected"),
        (checking("Rejected"), "edited", gradual.clone(), "Canary"),
        (checking("Rejected"), "other", gradual, "Canary"),
    ] {
        let case = format!("{} {facts} {policy}", describe(&state));
        let mut candidate = candidate(if facts.contains("other") { "b" } else { "a" }, "Held");
        candidate.observed_generation += i64::from(facts.contains("edited"));
        let [undecided, passed] = [facts.contains("undecided"), !facts.contains("all-fail")].map(i64::from);
        candidate.shadow = Some(ShadowStatus { tried: 2, passed, undecided, ..ShadowStatus::default() });
        let objection = facts.contains("objection").then(|| "why".into());
        let input = Input::Checked { candidate, objection, may_have_canary: !facts.contains("no-canary") };
        let (state, action) = at(0, state, input, policy);
        assert_eq!((&*describe(&state), action), (expected, (expected == "Idle").then_some(Activate)), "{case}");
    }
}

#[test]
fn only_a_canary_has_its_objects_counted() {
    let first = Canary(CandidateStatus { canary: None, ..candidate("a", "Canary") });
    assert_eq!(at(0, first, Input::Tick, json!({"steps": [5, 20]})).1, Some(Count(Share::Percent(5))));
    for state in all_states() {
        let count = [canary(), checking("Canary")].contains(&state).then_some(Count(Share::UpTo(7)));
        assert_eq!(at(0, state.clone(), Input::Tick, json!({})), (state, count));
    }
}

#[test]
fn a_canary_rests_for_its_pause_and_moves_on_once_all_its_objects_have_run_no_worse() {
    for (second, counts, rest_failing, steps, expected, action) in [
        (20, [3, 0, 0, 0], 0, [10, 50], "Canary 10%", Some(TickAfter(Duration::from_secs(40)))),
        (60, [3, 0, 0, 0], 0, [10, 50], "Canary 10%", Some(TickAfter(POLL))),
        (60, [0, 0, 0, 0], 0, [10, 50], "Canary 10%", Some(Count(Share::Percent(50)))),
        (60, [0, 0, 0, 0], 0, [5, 10], "Idle", Some(Activate)),
        // One failed before.
        (60, [0, 1, 1, 0], 0, [5, 10], "Idle", Some(Activate)),
        (60, [0, 2, 1, 0], 0, [5, 10], "Canary 10%", Some(TickAfter(POLL))),
        (20, [5, 2, 2, 0], 0, [5, 10], "Rejected", None),
        // An outage.
        (60, [0, 2, 2, 0], 18, [5, 10], "Idle", Some(Activate)),
        (20, [0, 0, 0, 1], 90, [5, 10], "Rejected", None),
    ] {
        let input = counted(Share::UpTo(7), stats(counts, rest_failing));
        let (state, actual) = at(second, canary(), input, json!({"steps": steps, "pause": "1m"}));
        assert_eq!((&*describe(&state), actual), (expected, action), "{second} {counts:?} {rest_failing}");
    }
}

#[test]
fn a_canary_takes_its_next_share_only_once_it_is_known_how_that_was_doing() {
    let next = |stats| at(60, canary(), counted(Share::Percent(50), stats), json!({}));
    assert_eq!(next(stats([1, 0, 0, 0], 0)), (canary(), Some(TickAfter(POLL))));
    assert_eq!(next(CanaryStats::default()), (Idle, Some(Activate)));
    let step = json!({
        "percent": 50, "bound": 9, "since": "1970-01-01T00:01:00Z",
        "failingBefore": 4, "loopingBefore": 2, "unconvergedBefore": 5,
    });
    let mut before = stats([0, 4, 4, 2], 0);
    before.share.unconverged = unconverged(&[1; 5]);
    assert_eq!(json!(next(before).0.canary()), step);
}

fn unconverged(seconds: &[u64]) -> BTreeMap<Key, Duration> {
    (0..).zip(seconds).map(|(n, age)| (Key::new("", &format!("p{n}")), Duration::from_secs(*age))).collect()
}

#[test]
fn a_canary_waits_for_its_objects_to_converge_and_is_rejected_at_the_deadline() {
    // One had not converged before.
    for (share, rest, expected) in [
        (&[900][..], &[][..], "Idle"),
        (&[1, 1], &[], "Canary 10%"),
        (&[599, 900], &[], "Canary 10%"),
        (&[600, 900], &[], "Rejected"),
        (&[600, 900], &[900; 17], "Rejected"),
        // An outage.
        (&[600, 900], &[900; 18], "Idle"),
    ] {
        let mut stats = stats([0; 4], 0);
        (stats.share.unconverged, stats.rest.unconverged) = (unconverged(share), unconverged(rest));
        let (state, _) = at(999, canary(), counted(Share::UpTo(7), stats), json!({"steps": [10]}));
        assert_eq!(describe(&state), expected, "{share:?} {}", rest.len());
    }
}

#[test]
fn a_canary_that_the_spec_may_no_longer_ask_for_can_be_rejected_and_cannot_grow() {
    let count = |counts| at(999, checking("Canary"), counted(Share::UpTo(7), stats(counts, 0)), json!({}));
    assert_eq!(count([0, 0, 0, 0]), (checking("Canary"), None));
    assert_eq!(count([0, 2, 2, 0]), (checking("Rejected"), None));

    let unseen = |counts| Input::Counted { share: Share::UpTo(7), stats: stats(counts, 0), may_grow: false };
    assert_eq!(at(999, canary(), unseen([0, 0, 0, 0]), json!({})), (canary(), None));
    assert_eq!(describe(&at(999, canary(), unseen([0, 2, 2, 0]), json!({})).0), "Rejected");
}

#[test]
fn a_candidate_that_waits_says_why_and_only_a_canary_goes_on_by_itself() {
    let reasons = all_states().map(|state| state.explain().map(|why| (why.reason().to_owned(), why.is_terminal())));
    let expected = json!([
        null,
        null,
        null,
        ["RolloutHeld", true],
        ["AwaitingApproval", true],
        ["Canary", false],
        ["RolledBack", true]
    ]);
    assert_eq!(json!(reasons), expected);
}

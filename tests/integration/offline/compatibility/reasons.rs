use trimtab_core::Reason;

use super::*;

#[test]
fn every_released_reason_is_still_there() {
    let released = released_text("reasons.txt");
    let gone = released.lines().filter(|name| !Reason::ALL.iter().any(|reason| reason.as_str() == *name));
    assert_eq!(Vec::from_iter(gone), [""; 0]);
}

#[test]
fn every_reason_is_in_the_manual() {
    let manual = std::fs::read_to_string(repository().join("docs/reconciler.md")).unwrap();
    let unexplained = Reason::ALL.iter().filter(|reason| !manual.contains(&format!("`{}`", reason.as_str())));
    assert_eq!(Vec::from_iter(unexplained.copied()), []);
}

//! The calls of `ensure` and `keep` that have failed in one run. Any one of them stops pruning, even if the guest
//! ignores it, since the child may be the replacement of one that would go. A guest passes over a child that was refused
//! by going on to `keep` it.

use trimtab_core::ApiError;

/// Children go by an `Id`.
pub struct ChildFailures<Id> {
    /// Of the `ensure` under way, once that is known.
    current: Option<Id>,
    failed: Vec<(Option<Id>, ApiError)>,
}

impl<Id> Default for ChildFailures<Id> {
    fn default() -> Self {
        Self { current: None, failed: Vec::new() }
    }
}

impl<Id: PartialEq> ChildFailures<Id> {
    /// Says which child the call under way is to ensure.
    pub fn begin_ensure(&mut self, child: Id) {
        self.current = Some(child);
    }

    /// For every call of either.
    pub fn end_call(&mut self, error: Option<&ApiError>) {
        let child = self.current.take();
        self.failed.extend(error.map(|error| (child, error.clone())));
    }

    /// Forgets that `child` was refused, and returns why it was. An outage or a conflict is no refusal.
    pub fn pass_over(&mut self, child: &Id) -> Option<ApiError> {
        let is_refusal = |error: &ApiError| !error.is_transient() && !error.is_conflict();
        let refusals = self.failed.extract_if(.., |(id, error)| id.as_ref() == Some(child) && is_refusal(error));
        refusals.last().map(|(_, refusal)| refusal)
    }

    /// The first that stands. All are forgotten.
    pub fn take_first(&mut self) -> Option<ApiError> {
        self.failed.drain(..).next().map(|(_, error)| error)
    }
}

#[cfg(test)]
mod tests {
    use trimtab_core::Reason;

    use super::*;

    #[test]
    fn only_the_refusal_of_the_child_that_is_kept_is_passed_over() {
        for (code, reason, kept, stands) in [
            (409, Reason::NotOwned, "a", false),
            (403, Reason::Forbidden, "a", false),
            (409, Reason::NotOwned, "b", true),
            (409, Reason::Conflict, "a", true),
            (0, Reason::NoAnswer, "a", true),
        ] {
            let mut failures = ChildFailures::default();
            failures.begin_ensure("a");
            failures.end_call(Some(&ApiError::new(code, reason, "")));
            assert_eq!(failures.pass_over(&kept).is_none(), stands, "{code} {kept}");
            assert_eq!(failures.take_first().is_some(), stands, "{code} {kept}");
        }
    }
}

//! What `ensure` does about a child that exists. One that does not is created.

use std::sync::Arc;

use trimtab_core::{ApiError, Reason, options::Update};

/// What an existing object is to a parent.
#[derive(Clone, Debug, PartialEq)]
pub enum Relation {
    /// Provably its child. Nothing else is ever pruned.
    Own,
    /// Made for a parent of this name, but the link is broken: by a restore from backup, an orphan
    /// deletion, or an edit. It is linked again if the guest asks for it.
    Unlinked,
    /// Nobody's child and `spec.adopt` allows taking it, or the parent's under a Reconciler that has gone.
    Adoptable,
    /// Not to be touched, and why.
    Foreign(String),
}

/// How an existing object compares with what the guest asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    /// Applying that would change nothing.
    InPlace,
    /// The guest asks for something else than it last did.
    Changed,
    /// Someone else has changed it, or it was never applied. It may be as wanted, which only trying can tell.
    Drifted,
}

/// The object that has a child's name.
#[derive(Clone, Debug)]
pub struct ExistingChild {
    pub relation: Relation,
    /// If it is foreign: the object beside the parent whose child it is.
    pub other_parent: Option<Arc<str>>,
    pub is_deleting: bool,
    pub is_parent_deleting: bool,
    /// It has the label, and the options that the guest now gives.
    pub is_marked_as_asked: bool,
    pub content: Content,
}

/// What to do with an [`ExistingChild`].
#[derive(Debug, PartialEq)]
pub enum ChildAction {
    /// Nothing, and the call fails.
    Refuse(ApiError),
    /// Tie it to the parent, and then decide again.
    Link,
    /// Nothing.
    Leave,
    /// Change it in place.
    Update,
    /// Delete it and make it anew. If it is [protected](super::protection), change it in place.
    Recreate,
}

/// Decides by the options `update` and `takeFrom`.
pub fn child_action(child: &ExistingChild, update: Update, take_from: &[String]) -> ChildAction {
    let is_offered = child.other_parent.as_ref().is_some_and(|parent| take_from.iter().any(|it| **it == **parent));
    match &child.relation {
        Relation::Foreign(_) if is_offered && !child.is_deleting && !child.is_parent_deleting => ChildAction::Link,
        Relation::Foreign(why) => ChildAction::Refuse(ApiError::new(409, Reason::NotOwned, format!("it {why}"))),
        _ if child.is_deleting => {
            let message = "it is being deleted, and is made anew once its finalizers let it go";
            ChildAction::Refuse(ApiError::new(409, Reason::ChildTerminating, message))
        }
        // Linking it again would have it deleted with a parent that was meant to leave it.
        Relation::Unlinked | Relation::Adoptable if child.is_parent_deleting => ChildAction::Leave,
        Relation::Unlinked | Relation::Adoptable => ChildAction::Link,
        Relation::Own if !child.is_marked_as_asked => ChildAction::Link,
        Relation::Own => match (update, child.content) {
            (Update::Never, _) | (_, Content::InPlace) => ChildAction::Leave,
            (Update::Recreate, Content::Changed) => ChildAction::Recreate,
            _ => ChildAction::Update,
        },
    }
}

/// Whether a parent with `existing` children may get another, in a run that has so far `wanted` that many, the new one
/// included. Those that it replaces go only once it converges, so they have a `limit` of their own. They do count, or a
/// guest that never converges would heap them up.
pub fn has_room(existing: usize, wanted: usize, limit: usize) -> bool {
    existing < limit || (wanted <= limit && existing < limit + wanted)
}

#[cfg(test)]
mod tests {
    use super::{Content::*, Relation::*, *};

    fn decide(relation: Relation, facts: &str, content: Content, update: Update) -> String {
        let child = ExistingChild {
            other_parent: ["named", "stranger"].into_iter().find(|it| facts.contains(it)).map(Arc::from),
            is_deleting: facts.contains("going"),
            is_parent_deleting: facts.contains("parent-deleted"),
            is_marked_as_asked: !facts.contains("other-options"),
            relation,
            content,
        };
        match child_action(&child, update, &["named".into()]) {
            ChildAction::Refuse(refusal) => refusal.reason,
            action => format!("{action:?}"),
        }
    }

    #[test]
    fn only_a_parents_own_child_is_changed_and_another_is_linked_first_or_refused() {
        let foreign = || Foreign(String::new());
        for (relation, facts, expected) in [
            (Own, "", "Update"),
            (Own, "other-options", "Link"),
            (Own, "going", "ChildTerminating"),
            (Own, "parent-deleted", "Update"),
            (Unlinked, "", "Link"),
            (Unlinked, "parent-deleted", "Leave"),
            (Adoptable, "", "Link"),
            (Adoptable, "parent-deleted", "Leave"),
            (Adoptable, "going", "ChildTerminating"),
            (foreign(), "", "NotOwned"),
            (foreign(), "stranger", "NotOwned"),
            (foreign(), "named", "Link"),
            (foreign(), "named going", "NotOwned"),
            (foreign(), "named parent-deleted", "NotOwned"),
        ] {
            assert_eq!(decide(relation.clone(), facts, Changed, Update::Apply), expected, "{relation:?} {facts}");
        }
    }

    #[test]
    fn a_full_set_of_children_can_be_replaced_but_not_added_to_or_heaped_up() {
        assert!((1..=1000).all(|wanted| has_room(1000 + wanted - 1, wanted, 1000)));
        assert!(!has_room(1000, 1001, 1000) && !has_room(1001, 1, 1000) && !has_room(2000, 1000, 1000));
    }

    #[test]
    fn a_child_is_recreated_only_for_a_change_by_the_guest_and_only_if_it_asks() {
        for (update, expected) in [
            (Update::Apply, ["Leave", "Update", "Update"]),
            (Update::ApplyOrRecreate, ["Leave", "Update", "Update"]),
            (Update::Recreate, ["Leave", "Update", "Recreate"]),
            (Update::Never, ["Leave", "Leave", "Leave"]),
        ] {
            assert_eq!([InPlace, Drifted, Changed].map(|it| decide(Own, "", it, update)), expected, "{update:?}");
        }
    }
}

//! Turns the changes that watches report into wake-ups of the objects that they concern.
//!
//! These listeners run under the cache's lock, before any run can see the change. So they do little, and what they
//! note is there by the time that a run needs it.

use std::{
    collections::{HashSet, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use trimtab_core::{Key, marks::Mark, queue::Priority};
use trimtab_kube::{Change, Resource};

/// A child's parent runs as soon as the child loses its marks, so they need not be remembered for long.
const MAX_FORMER_MARKS: usize = 256;

/// Asks the controller for runs.
pub(crate) enum Wake {
    /// With the resourceVersion that caused it, if one did.
    Object(Key, Priority, Option<u64>),
    Namespace(Arc<str>),
    All,
    /// The object may bear our finalizer although the watch no longer shows it.
    Deselected(Key),
}

pub(crate) type Wakes = mpsc::UnboundedReceiver<Wake>;

pub(super) struct Listeners {
    sender: mpsc::UnboundedSender<Wake>,
    supervisor: Arc<Notify>,
    /// The parents must be listed again.
    pub has_gap: AtomicBool,
    /// The UIDs of the parents that were seen being deleted without their children.
    pub orphaning: Mutex<HashSet<String>>,
    /// By the UID of each child that has lately lost its marks or gone, which a filtered watch reports alike.
    pub former_marks: Mutex<VecDeque<(String, Mark)>>,
}

impl Listeners {
    pub fn new(sender: mpsc::UnboundedSender<Wake>, supervisor: Arc<Notify>) -> Arc<Self> {
        let (has_gap, orphaning, former_marks) = Default::default();
        Arc::new(Self { sender, supervisor, has_gap, orphaning, former_marks })
    }

    pub fn send(&self, wake: Wake) {
        // After the controller has stopped, there is nobody to tell.
        let _ = self.sender.send(wake);
    }

    pub fn note_gap(&self) {
        self.has_gap.store(true, Ordering::Release);
        self.supervisor.notify_one();
    }

    pub fn parent_changed(&self, change: &Change<'_>, finalizer: &str, is_filtered: bool) {
        let Change::Object { old, new, version } = *change else { return self.note_gap() };
        if let Some(new) = new {
            if new.deleting && new.has_finalizer("orphan") {
                // The garbage collector may take this finalizer off before the object's run begins.
                self.orphaning.lock().insert(new.uid.clone());
            }
            let is_edit = old.is_none_or(|old| {
                new.generation == 0 || (old.generation, &old.labels) != (new.generation, &new.labels)
            });
            // Another controller may write the status of them all.
            let priority = if is_edit { Priority::Edit } else { Priority::Change };
            self.send(Wake::Object(new.key.clone(), priority, version));
        } else if let Some(old) = old {
            self.orphaning.lock().remove(&old.uid);
            // A filtered watch reports deselection as it does deletion.
            self.send(match is_filtered && old.has_finalizer(finalizer) {
                true => Wake::Deselected(old.key.clone()),
                false => Wake::Object(old.key.clone(), Priority::Change, None),
            });
        }
    }

    pub fn child_changed(&self, change: &Change<'_>) {
        let Change::Object { old, new, version } = *change else { return self.send(Wake::All) };
        if let Some(old) = old.filter(|_| new.is_none_or(|new| new.mark.is_none())) {
            let mut former = self.former_marks.lock();
            old.mark.iter().for_each(|mark| former.push_front((old.uid.clone(), mark.clone())));
            former.truncate(MAX_FORMER_MARKS);
        }
        for mark in [old, new].into_iter().flatten().filter_map(|child| child.mark.as_ref()) {
            self.send(Wake::Object(mark.parent.clone(), Priority::Change, version));
        }
    }

    /// For an object that is no child, and may be adopted by an owner of the kind `parent`.
    pub fn other_changed(&self, change: &Change<'_>, parent: &Resource) {
        let Change::Object { old, new, version } = *change else { return self.send(Wake::All) };
        for object in [old, new].into_iter().flatten() {
            let namespace = if parent.namespaced { &*object.key.namespace } else { "" };
            for owner in object.owners.iter().filter(|owner| owner.kind == parent.kind.kind) {
                self.send(Wake::Object(Key::new(namespace, &owner.name), Priority::Change, version));
            }
        }
    }

    /// For a change to something that `parent` has read.
    pub fn read_changed(&self, change: &Change<'_>, parent: &Key) {
        self.send(match *change {
            Change::Object { version, .. } => Wake::Object(parent.clone(), Priority::Change, version),
            Change::Relist => Wake::Object(parent.clone(), Priority::Routine, None),
        });
    }

    pub fn namespace_changed(&self, change: &Change<'_>) {
        let Change::Object { old, new, .. } = *change else { return self.send(Wake::All) };
        old.xor(new).inspect(|entered_or_left| self.send(Wake::Namespace(entered_or_left.key.name.clone())));
    }
}

//! Everything that a run can do to the world.
//!
//! A run holds no client that can write, no recorder of Events and no log. It has them only through its [`Effects`].
//! [`Live`] has them. [`DryRun`] has not, so a shadow run cannot write, whatever the rest of the run does.

mod dry_run;
mod live;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use trimtab_core::{
    ApiError, HttpRequest, HttpResponse, Key, Kind, Level, Reason, RunError,
    options::{self, Delete, Event},
};
use trimtab_kube::{Object, Resource, Result, Write, Written};

pub(crate) use self::{
    dry_run::{DryRun, ObjectDiff, Refusals},
    live::Live,
};
use crate::services::Fact;

/// Says of an object, and of whether the cluster's own version of it was listed, if it belongs in the list.
pub(crate) type Belongs<'a> = &'a dyn Fn(&Object, bool) -> bool;

/// Each default does nothing. `account` is the ServiceAccount to act as, if not the Reconciler's own.
#[async_trait]
pub(crate) trait Effects: Send + Sync {
    async fn write(&mut self, write: Write<'_>, account: Option<Key>) -> Result<Written>;

    /// Returns whether that changed anything.
    async fn delete(&mut self, resource: &Resource, key: &Key, options: Delete, account: Option<Key>) -> Result<bool>;

    async fn http(&mut self, request: HttpRequest, options: options::Http) -> Result<HttpResponse>;

    /// A write that changes only who owns which fields, and so shows in no diff. `None` if it was left out.
    async fn write_managers(&mut self, _: Write<'_>) -> Result<Option<Written>> {
        Ok(None)
    }

    /// Adds to the inventory, before the write that it tells of.
    async fn record(&mut self, _: Fact<'_>) -> Result<()> {
        Ok(())
    }

    fn event(&self, _parent: &Object, _reason: &str, _message: &str, _: &Event) {}

    /// Leaves an Event and a log line, whatever the namespace's rates, since a child has gone or been let go.
    async fn announce(&self, _parent: &Object, _: Reason, _message: &str) {}

    fn log(&self, _parent: &Key, _: Level, _message: &str, _fields: &str) {}

    /// What the run is to see of one object, given what the cluster has. A live run's writes are there already.
    fn seen(&self, _: &Kind, _: &Key, stored: Option<Arc<Object>>) -> Option<Arc<Object>> {
        stored
    }

    /// What the run is to see of a list.
    fn seen_all(&self, _: &Kind, stored: Vec<Arc<Object>>, _: Belongs<'_>) -> Vec<Arc<Object>> {
        stored
    }

    /// Stands in for making `_body` in place of an object that this run has deleted, if that object is still there.
    fn remake(&mut self, _: &Kind, _: &Key, _body: Value) -> Option<Arc<Object>> {
        None
    }

    /// Ends the run if its earlier writes were not real. `_why` says what needs them to be.
    fn require_real_writes(&mut self, _why: String) -> Result<()> {
        Ok(())
    }

    /// Learns of a call that has failed.
    fn note(&mut self, _: &ApiError) {}

    /// Why the run cannot go on, if it cannot.
    fn halt(&self) -> Option<RunError> {
        None
    }
}

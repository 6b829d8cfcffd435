//! Changes a child in place, so that it ends up as if it had been created from the new content.
//!
//! An apply removes only what we own. Two things can be in its way: a default that came from the
//! old content, and an edit by hand that rules the new content out. Dry runs find both, in place of a
//! table of each kind's rules. If there is neither, as is usual, the one write is the apply.

use std::sync::Arc;

use serde_json::{Value, json};
use trimtab_core::{ApiError, child::set_field};
use trimtab_kube::{
    Object, Result, Verb,
    fields::{ManagedFields, Path, Rewrite, SetBy, overwriter},
};

use super::{
    Run,
    desired::{Desired, REPLICAS},
    ensure::ATTEMPTS,
    service,
};

/// Each field that is tried costs a dry run.
const MAX_RIVALS: usize = 16;
/// With its suffix, the name of a dry run's object fits a CronJob, which allows the shortest.
const MAX_NAME: usize = 40;

/// One attempt, at one version of the child.
struct UpdateAttempt<'a> {
    desired: &'a Desired,
    manager: &'a str,
    managed: ManagedFields,
    stored: Value,
    /// What was last applied, as far as we still own it.
    former: Option<Value>,
    /// What is applied.
    body: Value,
}

impl UpdateAttempt<'_> {
    /// The object as the apply would leave it, but without `dropped`.
    fn without(&self, dropped: &[Path]) -> Value {
        self.managed.owners(self.manager).merge(&self.body, &self.stored, &mut |path, _| !dropped.contains(path))
    }

    /// The fields from `source` that the apply would leave, other than metadata and status.
    fn left_by(&self, set_by: SetBy) -> Vec<Path> {
        let (has_status, mut found) = (self.desired.resource.has_subresource("status"), Vec::new());
        self.managed.owners(self.manager).merge(&self.body, &self.stored, &mut |path, from| {
            let is_apart = path.names().next().is_some_and(|top| top == "metadata" || (top == "status" && has_status));
            let is_left = from == set_by && !is_apart && !service::is_allocation(self.desired, path);
            found.extend(is_left.then(|| path.clone()));
            true
        });
        found
    }

    /// Nobody owns an empty list that merges, so an apply may remove it, and a map that holds nothing else.
    /// A custom kind tells those from ones that are not there.
    fn may_lose_an_empty_list(&self) -> bool {
        fn has_one(value: &Value) -> bool {
            match value {
                Value::Object(fields) => fields.values().any(has_one),
                Value::Array(items) => items.is_empty() || items.iter().any(has_one),
                _ => false,
            }
        }
        let mut parts = self.body.as_object().into_iter().flatten();
        !self.desired.resource.kind.is_built_in() && parts.any(|(name, part)| name != "metadata" && has_one(part))
    }
}

impl Run<'_> {
    /// Leaves the fields at the JSON pointers `unchanged` as they are.
    pub(super) async fn update(
        &mut self,
        desired: &Desired,
        live: Arc<Object>,
        unchanged: &[String],
    ) -> Result<Arc<Object>> {
        let manager = &self.context.manager;
        let mut managed = live.managed_fields();
        managed.take_over(manager);
        let (stored, mut body) = (live.read::<Value>()?, self.body(desired).await?);
        for pointer in unchanged {
            let value = managed.owners(manager).carry_over(pointer, &body, &stored);
            set_field(&mut body, pointer, value);
        }
        let former = managed.owners(manager).our_part(&stored);
        let mut attempt = UpdateAttempt { desired, manager, managed, stored, former, body };
        if let Some(former) = &attempt.former
            && !attempt.left_by(SetBy::OtherWriter).is_empty()
            && let Some(fresh) = self.as_if_created(desired, former).await?
        {
            // Whoever made, restored or replaced it is recorded as the owner of the defaults too.
            let is_default = |[live, fresh, ours]: [&Value; 3]| live == fresh && ours.is_null();
            attempt.managed.disown(manager, [&attempt.stored, &fresh, former], is_default);
        }
        let live = self.set_managers(desired, live, attempt.managed.clone()).await?;
        attempt.body["metadata"]["uid"] = json!(live.uid);
        attempt.body["metadata"]["resourceVersion"] = json!(live.resource_version);
        if let Some(former) = attempt.former.as_ref().filter(|_| desired.is_service()) {
            service::spell_out_defaults(&mut attempt.body, former)?;
        }

        let stale = self.stale_defaults(&attempt, &[]).await?;
        let updated = match self.write_without(&attempt, &stale).await {
            Err(refusal) if refusal.code == 422 => {
                let rivals = self.rivals(&attempt, &stale, &refusal).await?;
                if rivals.is_empty() {
                    return Err(refusal);
                }
                let stale = self.stale_defaults(&attempt, &rivals).await?;
                self.write_without(&attempt, &[stale, rivals].concat()).await?
            }
            written => written?,
        };
        self.conclude(&attempt, &live, updated).await
    }

    /// The fields that nobody owns, and that the server would not give the new content.
    async fn stale_defaults(&self, attempt: &UpdateAttempt<'_>, rivals: &[Path]) -> Result<Vec<Path>> {
        let (UpdateAttempt { desired, stored, managed, .. }, mut stale) = (attempt, attempt.left_by(SetBy::Server));
        // The server records no owner when it scales a field that had none.
        let (kind, scales) = (&desired.resource.kind, desired.resource.has_subresource("scale"));
        stale.retain(|path| !(scales && path.names().eq(REPLICAS)));
        // Nor does it for what was written as `stringData`.
        stale.retain(|path| !(kind.is("", "Secret") && path.names().next() == Some("data")));
        // An aggregated API may keep no field managers.
        if stale.is_empty() || managed.is_empty() {
            return Ok(Vec::new());
        }
        // A custom kind may scale by any field, and what another version calls otherwise may have an owner after all.
        let defaulted = match managed.are_all_in(&kind.api_version) && (kind.is_built_in() || !scales) {
            true => self.unless_refused(Verb::Overwrite, desired, &attempt.without(&[&stale, rivals].concat())).await?,
            false => None,
        };
        let Some(defaulted) = defaulted else { return self.owed_to_old_content(attempt, stale).await };
        stale.retain(|path| path.find(&defaulted) != path.find(stored));
        if stale.is_empty() { Ok(stale) } else { self.only_defaults(attempt, stale, &defaulted).await }
    }

    /// Keeps the `fields` that are defaults, and not what admission adds only on creation or draws at random.
    /// `defaulted` is what the server makes of the new content without them.
    async fn only_defaults(
        &self,
        attempt: &UpdateAttempt<'_>,
        mut fields: Vec<Path>,
        defaulted: &Value,
    ) -> Result<Vec<Path>> {
        let UpdateAttempt { desired, manager, managed, stored, former, body } = attempt;
        if let Some(fresh) = self.as_if_created(desired, body).await? {
            fields.retain(|path| path.find(&fresh) == path.find(defaulted));
            return Ok(fields);
        }
        // A quota may be full. Then a default is what the server gives the old content again.
        let former = former.clone().unwrap_or(json!({}));
        let mut old = managed.owners(manager).merge(&former, stored, &mut |path, _| !fields.contains(path));
        old["metadata"] = attempt.without(&[])["metadata"].take();
        let old = self.unless_refused(Verb::Overwrite, desired, &old).await?.unwrap_or_default();
        fields.retain(|path| path.find(&old) == path.find(stored));
        Ok(fields)
    }

    /// Those of `fields` that a new object gets from the old content and not from the new. It is for
    /// when some of them must stay, as a Job's selector does.
    async fn owed_to_old_content(&self, attempt: &UpdateAttempt<'_>, mut fields: Vec<Path>) -> Result<Vec<Path>> {
        let UpdateAttempt { desired, stored, former, body, .. } = attempt;
        let Some(fresh) = self.as_if_created(desired, body).await? else { return Ok(Vec::new()) };
        fields.retain(|path| path.find(&fresh) != path.find(stored));
        let Some(former) = former.as_ref().filter(|_| !fields.is_empty()) else { return Ok(Vec::new()) };
        let old = self.as_if_created(desired, former).await?.unwrap_or_default();
        fields.retain(|path| path.find(&old) == path.find(stored));
        Ok(fields)
    }

    /// The fields of other writers that the server's `refusal` is owed to.
    async fn rivals(&self, attempt: &UpdateAttempt<'_>, stale: &[Path], refusal: &ApiError) -> Result<Vec<Path>> {
        let (mut causes, mut rivals) = (refusal.causes(), Vec::new());
        // Nothing of theirs goes just to make room.
        let faulty = causes.iter().filter(|cause| !cause.reason.starts_with("FieldValueToo"));
        let mut suspects = attempt.left_by(SetBy::OtherWriter);
        suspects.retain(|path| faulty.clone().any(|cause| path.is_near(&cause.field)));
        for suspect in suspects.into_iter().take(MAX_RIVALS) {
            rivals.push(suspect);
            match self.dry_run(Verb::Overwrite, attempt.desired, &attempt.without(&[stale, &rivals].concat())).await {
                Ok(_) => break,
                Err(error) if error.is_transient() || error.is_conflict() => return Err(error),
                Err(error) if (1..causes.len()).contains(&error.causes().len()) => causes = error.causes(),
                Err(_) => drop(rivals.pop()),
            }
        }
        Ok(rivals)
    }

    async fn write_without(&mut self, attempt: &UpdateAttempt<'_>, dropped: &[Path]) -> Result<Arc<Object>> {
        let (desired, manager, mut body) = (attempt.desired, attempt.manager, attempt.body.clone());
        if dropped.is_empty() && !attempt.may_lose_an_empty_list() {
            return self.write_child(desired.write(Verb::FORCE_APPLY, manager, &body)).await;
        }
        // The whole change at once: half of it may be invalid, or roll pods out.
        let whole = attempt.without(dropped);
        let written = self.write_child(desired.write(Verb::Overwrite, &overwriter(manager), &whole)).await?;
        body["metadata"]["resourceVersion"] = json!(written.resource_version);
        self.write_managers(desired.write(Verb::FORCE_APPLY, manager, &body), written).await
    }

    /// Leaves other writers only what they have set themselves, so that the next change can remove the rest.
    async fn conclude(&mut self, attempt: &UpdateAttempt<'_>, old: &Object, new: Arc<Object>) -> Result<Arc<Object>> {
        let (UpdateAttempt { desired, manager, stored, .. }, now) = (attempt, new.read::<Value>()?);
        self.report.rewrite = attempt.managed.rewrite(manager, stored, &now).map(|it| explain(desired, old, it));
        let (mut latest, mut retries) = (new.clone(), 1..ATTEMPTS);
        loop {
            let mut managed = latest.managed_fields();
            managed.take_over(manager);
            managed.disown(manager, [stored, &now], |[before, after]| before != after);
            match self.set_managers(desired, latest.clone(), managed).await {
                // The child's own controller is quick to answer a change, and no later run knows what that was.
                Err(error) if error.is_conflict() && retries.next().is_some() => {
                    let again = self.context.cache.refresh(&desired.resource, &desired.key).await?;
                    latest = again.filter(|again| again.uid == new.uid).ok_or(error)?;
                }
                // Whatever came between may have been an edit.
                result if !Arc::ptr_eq(&latest, &new) => return result,
                result => return result.inspect(|written| desired.settle(written, manager)),
            }
        }
    }

    /// What the server would make of `body` as a new object, if it would take it.
    async fn as_if_created(&self, desired: &Desired, body: &Value) -> Result<Option<Value>> {
        let held = if desired.is_service() { service::allocations(body) } else { Vec::new() };
        let (mut body, kind) = (service::without(&held, body), &desired.resource.kind);
        // Under its own name, it would only be found to exist.
        let name = String::from_iter(desired.key.name.chars().take(MAX_NAME));
        body["metadata"]["name"] = json!(format!("{}-dry-run", name.trim_end_matches('.')));
        (body["apiVersion"], body["kind"]) = (json!(kind.api_version), json!(kind.kind));
        ["/metadata/uid", "/metadata/resourceVersion"].iter().for_each(|field| set_field(&mut body, field, None));
        self.unless_refused(Verb::Create, desired, &body).await
    }

    async fn unless_refused(&self, verb: Verb, desired: &Desired, body: &Value) -> Result<Option<Value>> {
        match self.dry_run(verb, desired, body).await {
            Ok(object) => object.read().map(Some),
            Err(error) if error.is_transient() || error.is_conflict() => Err(error),
            Err(_) => Ok(None),
        }
    }
}

fn explain(desired: &Desired, old: &Object, Rewrite { field, writer }: Rewrite) -> String {
    let remedy = "stop one of the two, or list the field in the option createOnlyFields";
    match (desired.was_applied(old), writer) {
        (Some(true), Some(writer)) => format!("field manager {writer} keeps changing {field} of {desired}; {remedy}"),
        (Some(true), None) => format!("another writer keeps removing or moving {field} of {desired}; {remedy}"),
        _ => format!("the guest keeps changing {field} of {desired}; look for a timestamp or random value there"),
    }
}

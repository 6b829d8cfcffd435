//! Converts objects with a guest, and finds what a round trip through another version loses.

use serde_json::Value;

use super::{NoCluster, check_returned};
use crate::{Cluster, Failure, Guest, Hook, Invocation, Json, Limits, Reason, RunError, Verdict, Webhook, schema};

/// What one instance converts, so that a long list is within the limits of a run.
const BATCH: usize = 50;
const BATCH_BYTES: usize = 256 << 10;

/// One controller's `convert`.
#[expect(missing_docs, reason = "the names say it")]
pub struct Converter<'a> {
    pub guest: &'a dyn Guest,
    pub controller: &'a str,
    pub config: &'a Json,
    pub limits: Limits,
}

impl Converter<'_> {
    /// Replaces each of `objects` that is at another version. A failure is terminal unless the host may be to blame.
    pub async fn convert(
        &self,
        objects: &mut [Value],
        api_version: &str,
        log: &mut dyn Cluster,
    ) -> Result<(), Failure> {
        let others: Vec<_> = objects.iter_mut().filter(|it| it["apiVersion"] != api_version).collect();
        let mut others = others.into_iter().peekable();
        while others.peek().is_some() {
            let (mut batch, mut text) = (Vec::new(), String::new());
            while let Some(object) = others.next_if(|_| batch.len() < BATCH && text.len() < BATCH_BYTES) {
                text += &format!("{}{object}", if batch.is_empty() { '[' } else { ',' });
                batch.push(object);
            }
            let returned = self.call((text + "]").into(), api_version, log).await?;
            if returned.len() != batch.len() {
                return Err(crash(RunError::Output("its convert has returned another number of objects".into())));
            }
            for (object, mut returned) in batch.into_iter().zip(returned) {
                check_returned(object, &mut returned).map_err(crash)?;
                returned["apiVersion"] = api_version.into();
                *object = returned;
            }
        }
        Ok(())
    }

    async fn call(&self, objects: Json, api_version: &str, log: &mut dyn Cluster) -> Result<Vec<Value>, Failure> {
        let invocation =
            Invocation::new(Hook::Webhook(Webhook::Convert), self.controller, self.config, objects, self.limits);
        let ran = self.guest.run(Invocation { api_version: api_version.into(), ..invocation }, None, log).await;
        let outcome = ran.result.map_err(crash)?;
        match (outcome.verdict, outcome.object) {
            (Verdict::Failed(failure), _) => Err(failure),
            (_, Some(Value::Array(objects))) => Ok(objects),
            _ => Err(crash(RunError::Output("its convert has returned no array".into()))),
        }
    }

    /// Takes `object` to each other version of `crd` and back, as the API server would. Fails if a field is lost.
    pub async fn check_round_trips(&self, object: &Value, crd: &Value) -> Result<(), Failure> {
        let Some((own, home)) = schema::versions(crd).find(|(version, _)| object["apiVersion"] == *version) else {
            return Ok(());
        };
        let others: Vec<_> = schema::versions(crd).filter(|(version, _)| *version != own).collect();
        for (other, away) in others {
            let (mut copy, mut dropped) = ([object.clone()], Vec::new());
            for (api_version, version) in [(&other, away), (&own, home)] {
                self.convert(&mut copy, api_version, &mut NoCluster).await.map_err(|why| {
                    let message = format!("it cannot be converted to {api_version}: {}", why.message());
                    Failure::new(Reason::LossyConversion.as_str(), &message, why.is_terminal())
                })?;
                let fields = schema::apply(schema::of(version), &mut copy[0]);
                dropped.extend(fields.first().map(|field| format!("; the schema of {api_version} has no {field}")));
            }
            if let Some(field) = first_loss(object, &copy[0], "") {
                let message =
                    format!("{field} does not come back from a round trip through {other}{}", dropped.concat());
                return Err(Failure::terminal(Reason::LossyConversion, message));
            }
        }
        Ok(())
    }
}

fn crash(error: RunError) -> Failure {
    Failure::new(error.reason().as_str(), &error.to_string(), error.blames_guest())
}

/// The first field of `before` that `after` lacks, or has with another value. What it gains is no loss.
fn first_loss(before: &Value, after: &Value, path: &str) -> Option<String> {
    match (before, after) {
        (Value::Object(fields), Value::Object(_) | Value::Null) => {
            // The API server keeps the rest of the metadata by itself.
            let kept = fields
                .iter()
                .filter(|(name, _)| path != ".metadata" || ["labels", "annotations"].contains(&name.as_str()));
            kept.into_iter().find_map(|(name, field)| first_loss(field, &after[name], &format!("{path}.{name}")))
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            (0..ours.len()).find_map(|at| first_loss(&ours[at], &theirs[at], &format!("{path}[{at}]")))
        }
        (Value::Array(ours), Value::Null) if ours.is_empty() => None,
        _ => (before != after).then(|| path.trim_start_matches('.').to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_that_is_missing_or_changed_is_lost_and_one_that_is_new_or_was_empty_is_not() {
        let before =
            json!({"metadata": {"generation": 1, "labels": {"a": "b"}}, "spec": {"zones": [{"id": 1}], "none": []}});
        let with = |pointer: &str, value: Value| {
            let mut after = before.clone();
            *after.pointer_mut(pointer).unwrap() = value;
            first_loss(&before, &after, "")
        };
        assert_eq!(with("/spec/zones/0/id", json!("1")).unwrap(), "spec.zones[0].id");
        assert_eq!(with("/spec/zones", json!([])).unwrap(), "spec.zones");
        assert_eq!(with("/metadata", json!({})).unwrap(), "metadata.labels.a");
        assert_eq!(with("/spec", json!({"zones": [{"id": 1, "more": true}]})), None);
        assert_eq!(with("/metadata/generation", Value::Null), None);
    }
}

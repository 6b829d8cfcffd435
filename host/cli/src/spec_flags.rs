//! The flags that set fields of a Reconciler's spec, which `install` and `diff` share.

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use trimtab_api::Rollout;
use trimtab_kube::Selector;

/// A JSON pointer into a spec, and the value to put there or none to clear it.
pub type Field = (String, Option<Value>);

#[derive(clap::Args)]
#[command(next_help_heading = "Fields of the Reconciler, which stay until they are given again")]
pub struct SpecFlags {
    /// Reconcile only objects whose labels match, as in tier=web,!legacy. Empty for all
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,

    /// The same, for their annotations
    #[arg(long, value_name = "SELECTOR")]
    annotation_selector: Option<String>,

    /// The same, for the labels of their namespaces
    #[arg(long, value_name = "SELECTOR", requires = "cluster")]
    namespace_selector: Option<String>,

    /// Take over existing objects that are nobody's children
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    adopt: Option<bool>,

    /// With --adopt: a field manager of the controller that is being replaced. May be repeated
    #[arg(long, value_name = "NAME", requires = "adopt")]
    adopt_field_manager: Vec<String>,

    /// With --adopt: a finalizer of that controller. May be repeated
    #[arg(long, value_name = "NAME", requires = "adopt")]
    adopt_finalizer: Vec<String>,

    /// A field of spec.rollout, such as strategy=Canary or steps=10,50. Empty for its default. May be repeated
    #[arg(long, value_name = "FIELD=VALUE")]
    rollout: Vec<String>,
}

impl SpecFlags {
    /// Only those that are given.
    pub fn fields(&self) -> Result<Vec<Field>> {
        let mut fields = Vec::new();
        for (flag, field, exact, text) in [
            ("--selector", "labelSelector", "matchLabels", &self.selector),
            ("--annotation-selector", "annotationSelector", "matchAnnotations", &self.annotation_selector),
            ("--namespace-selector", "namespaceSelector", "matchLabels", &self.namespace_selector),
        ] {
            let Some(text) = text else { continue };
            let selector = Selector::parse(text).map_err(|why| anyhow!("correct {flag}: {why}"))?;
            let labels = selector.to_labels();
            let parts = [(exact, json!(labels.match_labels)), ("matchExpressions", json!(labels.match_expressions))];
            let value = Value::from_iter(parts.into_iter().filter(|(_, part)| !part.is_null()));
            fields.push((format!("/for/{field}"), (!selector.is_empty()).then_some(value)));
        }
        if let Some(adopts) = self.adopt {
            let lists = [("fieldManagers", &self.adopt_field_manager), ("finalizers", &self.adopt_finalizer)];
            let lists = lists.into_iter().filter(|(_, list)| !list.is_empty()).map(|(name, list)| (name, json!(list)));
            fields.push(("/adopt".into(), adopts.then(|| lists.chain([("policy", json!("Orphans"))]).collect())));
        }
        for setting in &self.rollout {
            let remedy =
                || format!("correct --rollout {setting:?}; `kubectl explain reconciler.spec.rollout` has the fields");
            fields.push(rollout_field(setting).with_context(remedy)?);
        }
        Ok(fields)
    }
}

fn rollout_field(setting: &str) -> Result<Field> {
    let (name, text) = setting.split_once('=').context("it is not FIELD=VALUE")?;
    let number = |text: &str| text.trim().parse::<i32>().with_context(|| format!("{text:?} is not a whole number"));
    let value = match name {
        _ if text.is_empty() => Value::Null,
        "steps" => json!(text.split(',').map(number).collect::<Result<Vec<_>>>()?),
        "sample" | "maxDeletedPercent" => json!(number(text)?),
        _ => json!(text),
    };
    let known = "/0/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/rollout/properties";
    ensure!(
        json!(trimtab_api::crds()).pointer(known).is_some_and(|it| it.get(name).is_some()),
        "there is no field {name:?}"
    );
    serde_json::from_value::<Rollout>(json!({name: value}))?;
    Ok((format!("/rollout/{name}"), Some(value).filter(|it| !it.is_null())))
}

/// The fields of `reconciler` that these flags can set, and that `manager` has.
pub fn fields_of(reconciler: &Value, manager: &str) -> Vec<Field> {
    let mut entries = reconciler["metadata"]["managedFields"].as_array().into_iter().flatten();
    let Some(owned) = entries.find(|it| it["manager"] == manager).map(|it| &it["fieldsV1"]["f:spec"]) else {
        return Vec::new();
    };
    let within = |part: &'static str| {
        let names = owned[format!("f:{part}")].as_object().into_iter().flat_map(|it| it.keys());
        names.filter_map(move |name| Some(format!("/{part}/{}", name.strip_prefix("f:")?)))
    };
    let pointers = within("for").filter(|it| it.ends_with("Selector")).chain(within("rollout")).chain(within("adopt"));
    pointers.map(|pointer| (pointer.clone(), reconciler["spec"].pointer(&pointer).cloned())).collect()
}

//! The pod that runs ansible-runner, and the variables that its entrypoint turns into files.

use serde::Deserialize;
use serde_json::Map;
use trimtab_sdk::prelude::*;

use crate::invalid;

const IMAGE: &str = "quay.io/openstack-k8s-operators/openstack-ansibleee-runner:latest";
/// Where the entrypoint puts an inline playbook.
pub const INLINE: &str = "playbook.yaml";
pub const EXTRA_VARS: &str = "RUNNER_EXTRA_VARS";
/// Linux starts no program that has a longer variable, counting its name.
const MAX_VARIABLE: usize = 128 << 10;

/// What an administrator sets for every pod.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Runner {
    image: Option<String>,
    pod: Map<String, Value>,
    container: Map<String, Value>,
    /// Whether Jinja in an object's variables is evaluated.
    pub template_vars: bool,
}

impl Runner {
    pub fn image(&self) -> &str {
        self.image.as_deref().unwrap_or(IMAGE)
    }

    /// A pod spec with one container, each laid over what the config has for it.
    pub fn pod(&self, pod: &Value, container: &Value) -> Value {
        let mut container = laid_over(&self.container, container);
        container.entry("image").or_insert(self.image().into());
        container.entry("imagePullPolicy").or_insert("Always".into());
        let containers = json!({"containers": [container]});
        laid_over(&laid_over(&self.pod, pod), &containers).into()
    }
}

/// Empty fields are left out. Lists are joined, and of equal entries or variables of one name the last
/// stays: an apply refuses repeats.
fn laid_over(base: &Map<String, Value>, top: &Value) -> Map<String, Value> {
    let mut all = base.clone();
    for (field, value) in top.as_object().into_iter().flatten().filter(|(_, value)| !is_empty(value)) {
        let value = match (all.remove(field), value) {
            (below, Value::Array(above)) if field != "args" => {
                let below = below.as_ref().and_then(Value::as_array).into_iter().flatten();
                last_of_each(below.chain(above).collect(), field)
            }
            _ => value.clone(),
        };
        all.insert(field.clone(), value);
    }
    all
}

fn last_of_each(entries: Vec<&Value>, field: &str) -> Value {
    let is_same = |a: &Value, b: &Value| a == b || (field == "env" && a["name"] == b["name"]);
    let is_last = |&(at, entry): &(usize, &&Value)| !entries[at + 1..].iter().any(|later| is_same(entry, later));
    entries.iter().enumerate().filter(is_last).map(|(_, &entry)| entry.clone()).collect()
}

pub fn is_empty(value: &Value) -> bool {
    value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty)
}

/// `ident` names the run, and its folder of artifacts.
pub fn args(given: &[String], playbook: &str, ident: &str) -> Vec<String> {
    let usual = ["ansible-runner", "run", "/runner", "-p", if playbook.is_empty() { INLINE } else { playbook }];
    let mut args = if given.is_empty() { usual.map(String::from).to_vec() } else { given.to_vec() };
    if !args.iter().any(|arg| arg == "-i" || arg == "--ident") {
        args.extend(["-i".into(), ident.into()]);
    }
    args
}

/// The `RUNNER_*` variables, leaving out those that are empty.
pub fn variables(inventory: &str, playbook: &str, cmd_line: &str, extra_vars: &str) -> Result<Vec<Value>> {
    let all = [
        ("RUNNER_INVENTORY", "the inventory", inventory),
        ("RUNNER_PLAYBOOK", "the playbook", playbook),
        ("RUNNER_CMDLINE", "the command line", cmd_line),
        (EXTRA_VARS, "the variables", extra_vars),
    ];
    let variable = |(name, what, text): (&str, &str, &str)| {
        let value = format!("\n{text}\n\n");
        if name.len() + value.len() + 2 > MAX_VARIABLE {
            let size = value.len() >> 10;
            return Err(invalid(format_args!(
                "{what} would take {size} KiB of {name}, which holds 128; mount a file from a ConfigMap or Secret"
            )));
        }
        if value.contains('\0') {
            return Err(invalid(format_args!("{what} has a NUL character, which {name} cannot hold; remove it")));
        }
        Ok(json!({"name": name, "value": value}))
    };
    all.into_iter().filter(|(_, _, text)| !text.is_empty()).map(variable).collect()
}

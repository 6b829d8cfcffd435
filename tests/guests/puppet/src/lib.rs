//! A guest that does as each object says, on the bare WIT, so that a test is its own script.
//!
//! The script is the object's `spec`, or else the config's `script`. In it, `$name` stands for the
//! object's name and `$tag` for the config's `tag`.
//!
//! | Field | Meaning |
//! |---|---|
//! | `steps`, `finalize` | What each hook does. A step that fails ends the run, unless it has `try`. |
//! | `verdict`, `finalizeVerdict` | `progressing`, `transient` or `terminal`; otherwise it converges. |
//! | `status` | More status fields; `false` for no status; `huge`; or text to return in place of JSON. |
//! | `options` | Of the outcome. |

mod misbehave;
mod steps;

use serde_json::{Value, json};

use self::bindings::{
    exports::trimtab::reconciler::guest::{Failure, Guest, Outcome, Verdict},
    trimtab::reconciler::report,
};

#[allow(unsafe_code, reason = "generated code, which passes pointers across the component ABI")]
mod bindings {
    wit_bindgen::generate!({ path: "../../../wit", world: "reconciler" });

    #[cfg(target_family = "wasm")]
    use super::Puppet;
    #[cfg(target_family = "wasm")]
    export!(Puppet);
}

/// The guest.
pub struct Puppet;

impl Guest for Puppet {
    fn describe(config: String) -> Result<String, String> {
        let config = parse(&config);
        if let Some(why) = config["refuse"].as_str() {
            return Err(why.to_owned());
        }
        let kind = config.get("for").cloned().unwrap_or(json!({"apiVersion": "test.trimtab.dev/v1", "kind": "Puppet"}));
        let controller = json!({"name": "puppet", "for": kind, "finalizes": config["finalizes"] == true});
        Ok(config.get("description").map_or(json!({"name": "puppet", "controllers": [controller]}).to_string(), text))
    }

    fn reconcile(object: String, context: String) -> Outcome {
        play(&object, &context, "steps", "verdict")
    }

    fn finalize(object: String, context: String) -> Outcome {
        play(&object, &context, "finalize", "finalizeVerdict")
    }
}

fn play(object: &str, context: &str, steps: &str, verdict: &str) -> Outcome {
    let (object, context) = (parse(object), parse(context));
    let (config, name) = (&context["config"], text(&object["metadata"]["name"]));
    let script = config.get("script").unwrap_or(&object["spec"]).to_string();
    let script = script.replace("$name", &name).replace("$tag", &text(&config["tag"]));
    let script = parse(&script.replace("$cause", &text(&context["cause"])));
    report::log(report::Level::Info, &format!("puppet ran {name};"), "");

    let (mut results, mut failure) = (Vec::new(), None);
    for step in script[steps].as_array().into_iter().flatten() {
        match steps::perform(step) {
            Ok(result) => results.push(result),
            Err(error) if step["try"] == true => results.push(json!({"error": error.reason, "message": error.message})),
            Err(error) => {
                failure = Some(Failure { reason: error.reason, message: error.message, terminal: false });
                break;
            }
        }
    }
    let scripted =
        |terminal| Verdict::Failed(Failure { reason: "Scripted".into(), message: "as told".into(), terminal });
    let mut status =
        json!({"observedGeneration": object["metadata"]["generation"], "tag": config["tag"], "results": results});
    Outcome {
        verdict: match (failure, script[verdict].as_str()) {
            (Some(failure), _) => Verdict::Failed(failure),
            (_, Some("progressing")) => Verdict::Progressing,
            (_, Some("transient")) => scripted(false),
            (_, Some("terminal")) => scripted(true),
            _ => Verdict::Converged,
        },
        status: match &script["status"] {
            Value::Bool(false) => None,
            Value::String(raw) if raw == "huge" => Some(misbehave::huge(4)),
            Value::String(raw) => Some(raw.clone()),
            more => {
                more.as_object().into_iter().flatten().for_each(|(name, value)| status[name] = value.clone());
                Some(status.to_string())
            }
        },
        options: text(&script["options"]),
    }
}

fn parse(json: &str) -> Value {
    serde_json::from_str(json).expect("the host sends JSON")
}

/// A string as it is, null as nothing, and anything else as JSON.
fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

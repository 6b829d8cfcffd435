//! One step for each import. An object in a result is cut down to its `data`, or to the step's
//! `pick`, so that the status stays the same from run to run.

use serde_json::{Value, json};

use crate::{
    bindings::trimtab::reconciler::{
        cluster, http, report,
        types::{Error, Kind, Target},
    },
    misbehave, parse, text,
};

pub fn perform(step: &Value) -> Result<Value, Error> {
    let kind = Kind { api_version: step["apiVersion"].as_str().unwrap_or("v1").into(), kind: text(&step["kind"]) };
    let namespace = step["namespace"].as_str().map(str::to_owned);
    let target = Target { kind: kind.clone(), namespace, name: text(&step["name"]) };
    let (object, options) = (text(&step["object"]), text(&step["options"]));
    let pick =
        |json: String| parse(&json).pointer(step["pick"].as_str().unwrap_or("/data")).cloned().unwrap_or(json!({}));
    let names = |items: Vec<String>| items.iter().map(|json| parse(json)["metadata"]["name"].clone()).collect();
    Ok(match text(&step["op"]).as_str() {
        "get" => cluster::get(&target, &options)?.map_or(json!("absent"), pick),
        "list" => names(cluster::list(&kind, &options)?.items),
        "children" => names(cluster::children(&kind, &options)?),
        "ensure" => pick(cluster::ensure(&object, &options)?),
        "apply" => pick(cluster::apply(&object, &options)?),
        "create" => pick(cluster::create(&object, &options)?),
        "replace" => pick(cluster::replace(&object, &options)?),
        "patch" => pick(cluster::patch(&target, &object, &options)?),
        "keep" => cluster::keep(&target, &options).map(|()| json!("kept"))?,
        "delete" => cluster::delete(&target, &options).map(|()| json!("deleted"))?,
        "discover" => json!(cluster::discover(&kind, &options)?.is_some()),
        "http" => {
            let headers = serde_json::from_value(step["headers"].clone()).unwrap_or_default();
            let request = http::Request {
                method: text(&step["method"]),
                url: text(&step["url"]),
                headers,
                body: text(&step["body"]).into(),
            };
            let response = http::send(&request, &options)?;
            json!({"status": response.status, "body": String::from_utf8_lossy(&response.body), "trailers": response.trailers})
        }
        "event" => {
            report::event(&text(&step["reason"]), &text(&step["message"]), &options);
            json!("recorded")
        }
        "log" => {
            report::log(report::Level::Info, &text(&step["message"]), "");
            json!("logged")
        }
        "chance" => {
            let (mut bytes, began) = ([0; 16], std::time::Instant::now());
            getrandom::fill(&mut bytes).expect("WASI has randomness");
            let hashed = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0);
            let times = (std::time::SystemTime::now(), began.elapsed());
            report::log(report::Level::Info, &format!("drew {bytes:?} and {hashed} at {times:?}"), "");
            json!("drawn")
        }
        "huge" => pick(cluster::ensure(&misbehave::huge(step["amount"].as_u64().unwrap_or_default()), "")?),
        // Adds one to a ConfigMap until it reaches `until`. A stale read would add the same one twice.
        "count" => {
            let count: u64 =
                cluster::get(&target, "")?.map_or(0, |json| text(&parse(&json)["data"]["n"]).parse().unwrap());
            if Some(count) < step["until"].as_u64() {
                let data = json!({"n": (count + 1).to_string()});
                let next =
                    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": target.name}, "data": data});
                cluster::apply(&next.to_string(), "")?;
            }
            json!("counted")
        }
        "wait" => {
            while cluster::get(&target, r#"{"live": true}"#)?.is_none() {
                std::thread::sleep(std::time::Duration::from_millis(100));
            }
            json!("waited")
        }
        "repeat" => {
            let times = step["times"].as_u64().unwrap_or(u64::MAX);
            for n in 0..times {
                perform(&parse(&step["step"].to_string().replace("$n", &n.to_string())))?;
            }
            json!("repeated")
        }
        other => misbehave::perform(other, step),
    })
}

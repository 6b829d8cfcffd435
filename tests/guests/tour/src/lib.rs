//! A guest that goes through the Rust SDK, with `k8s-openapi` types, a config and two controllers.
//! The files beside its manifest are the same guest in the other languages.

use std::{
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use k8s_openapi::{
    api::core::v1::{ConfigMap, Secret},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::{Deserialize, Serialize};
use trimtab_sdk::{Level, Patch, Propagation, names, prelude::*};

const PUPPET: Kind = Kind::new("test.trimtab.dev/v1", "Puppet", "puppets");
const CONFIG_MAP: Kind = Kind::of::<ConfigMap>();

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    greeting: String,
}

#[derive(Deserialize)]
struct Spec {
    panic: Option<String>,
    fail: Option<String>,
    url: Option<String>,
    sealed: Option<String>,
    label: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Conditions,
    seen: Value,
}

trimtab_sdk::export!(module);

fn module(config: Config) -> Result<Module> {
    if config.greeting.is_empty() {
        return Err(Error::terminal("InvalidConfig", "greeting must not be empty"));
    }
    let tour = Controller::new("tour", PUPPET, move |cx, object| tour(cx, object, config))
        .finalize(farewell)
        .owns(CONFIG_MAP)
        .may_named(CONFIG_MAP, &["scratch"], &["update"])
        .egress("127.0.0.1:*");
    let idle = Controller::new("idle", Kind::SECRET, |_, _: Secret| Ok(Outcome::converged()));
    Ok(Module::new("tour", "1").config_schema(json!({"required": ["greeting"]})).controller(tour).controller(idle))
}

fn config_map(name: &str, text: &str) -> ConfigMap {
    let metadata = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
    ConfigMap { metadata, data: Some([("text".into(), text.into())].into()), ..ConfigMap::default() }
}

fn tour(cx: &Context, object: Object<Spec, Status>, config: Config) -> Result<Outcome> {
    if let Some(message) = object.spec.panic {
        panic!("{message}");
    }
    if let Some(message) = object.spec.fail {
        return Err(Error::terminal("Refused", message));
    }
    let child = names::child(&object.metadata.name, "greeting");
    cx.ensure_with(config_map(&child, &config.greeting), Ensure::default().update(Update::Recreate))?;
    if let Some(text) = &object.spec.sealed {
        let mut sealed = ConfigMap { immutable: Some(true), ..config_map("sealed", text) };
        sealed.metadata.labels = object.spec.label.map(|label| [("first".into(), label)].into());
        let options = Ensure::default().update(Update::ApplyOrRecreate).create_only_field("/metadata/labels/first");
        cx.ensure_with(sealed, options)?;
    }
    cx.api(CONFIG_MAP).keep("absent")?;

    let mut status = object.status.unwrap_or_default();
    if status.seen.is_null() {
        status.seen = plain_calls(cx, &object.spec.url.unwrap_or_default())?;
    }
    status
        .conditions
        .set(Condition::new("Ready", true, "Toured").message("all seen").generation(object.metadata.generation));
    cx.event("Toured", "all seen");
    cx.log(Level::Info, "toured", json!({"child": child}));
    println!("drew {};", RandomState::new().hash_one(0));
    Ok(Outcome::converged().status(status).requeue_after(Duration::from_millis(200)))
}

fn plain_calls(cx: &Context, url: &str) -> Result<Value> {
    let api = || cx.api(CONFIG_MAP);
    let created = api().create(config_map("scratch", "created"))?;
    api().replace(ConfigMap { data: config_map("", "replaced").data, ..created })?;
    let conflict =
        api().field_manager("other").apply(config_map("scratch", "applied")).err().and_then(|error| error.code());
    api().force().apply(config_map("scratch", "applied"))?;
    api().patch("scratch", Patch::Merge(json!({"metadata": {"labels": {"tour": "yes"}}})))?;
    api().dry_run().patch("scratch", Patch::Json(json!([{"op": "remove", "path": "/data"}])))?;
    api().patch("scratch", Patch::Strategic(json!({"misspelt": true})))?;
    let response =
        cx.http("POST", url).header("X-Note", "yes").body("grüße").timeout(Duration::from_secs(20)).send()?;
    let seen = json!({
        "conflict": conflict,
        "warnings": cx.take_warnings(),
        "labelled": api().label_selector("tour=yes").list::<ConfigMap>()?.into_iter().map(|it| it.data).collect::<Vec<_>>(),
        "byField": api().field_selector("metadata.name=scratch").live().list::<Value>()?.len(),
        "hasNextPage": api().page::<Value>(1, None)?.next.is_some(),
        "children": api().children::<ConfigMap>()?.len(),
        "elsewhere": api().namespace("default").get::<Value>("scratch").err().and_then(|error| error.code()),
        "asAnother": api().act_as("", "default").get::<Value>("scratch").err().and_then(|error| error.code()),
        "wrongUid": api().if_uid("other").delete("scratch").err().and_then(|error| error.code()),
        "deleted": api().propagation(Propagation::Background).delete("scratch").is_ok(),
        "afterwards": api().get::<Value>("scratch")?.is_some(),
        "namespaced": cx.discover(Kind::dynamic("apps/v1", "Deployment"))?.map(|found| found.namespaced),
        "major": cx.server_version()?["major"],
        "http": [response.status, String::from_utf8_lossy(&response.body)],
    });
    Ok(seen)
}

fn farewell(cx: &Context, _: Value, cause: Cause) -> Result<Outcome> {
    cx.api(CONFIG_MAP).apply(config_map("farewell", &format!("{cause:?}")))?;
    Ok(Outcome::converged())
}

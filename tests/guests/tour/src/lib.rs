//! A guest that goes through the Rust SDK, with `k8s-openapi` types, a config and three controllers.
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
    let guard = Controller::new("guard", PUPPET, |_, _: Value| Ok(Outcome::converged()))
        .reads(CONFIG_MAP)
        .mutate(label)
        .validate(check)
        .validate_delete(spare)
        .convert(rename);
    let module = Module::new("tour", "1").config_schema(json!({"required": ["greeting"]}));
    Ok(module.controller(tour).controller(idle).controller(guard))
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

fn label(cx: &Context, mut object: Value, old: Option<Value>) -> Result<Value> {
    let usual = cx.api(CONFIG_MAP).get::<Value>("usual")?.unwrap_or_default();
    if object["spec"]["label"].is_null() {
        object["spec"]["label"] = old.as_ref().map_or(&usual["data"]["text"], |old| &old["spec"]["label"]).clone();
    }
    Ok(object)
}

fn check(cx: &Context, object: Object<Spec>, old: Option<Object<Spec>>) -> Result<()> {
    if let Some(message) = object.spec.fail {
        return Err(Error::terminal("Refused", message));
    }
    if let Some(label) = old.and_then(|old| old.spec.label) {
        cx.warn(&format!("it was {label}"));
    }
    Ok(())
}

fn spare(_: &Context, object: Object<Spec>) -> Result<()> {
    object.spec.sealed.map_or(Ok(()), |_| Err(Error::terminal("Sealed", "it is sealed")))
}

fn rename(mut object: Value, api_version: &str) -> Result<Value> {
    let (old, new) = if api_version.ends_with("v2") { ("label", "tag") } else { ("tag", "label") };
    object["spec"][new] = object["spec"].as_object_mut().and_then(|spec| spec.remove(old)).into();
    Ok(object)
}

//! The checks and annotations that only a step with a CRD needs.
//!
//! An update is refused if it drops a stored version, or if existing objects would not fit its schema and no
//! webhook converts them. The guest must be able to list those objects in every namespace.

use olm_api::{
    csv::{self, ALONGSIDE},
    items, text,
};
use trimtab_sdk::{Context, Kind, Value, json, value::condition};

use crate::{
    fault::{Fault, Result},
    schema::Validator,
};

const PAGE: u32 = 100;

pub fn mark_alongside(crd: &mut Value, namespace: &str, csv: &str) {
    let value = format!("{namespace}/{csv}");
    let fnv = value
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    crd["metadata"]["annotations"][format!("{ALONGSIDE}{fnv:x}")] = json!(value);
}

/// A bundle's CRD names a Service that is only a placeholder, and the live one names the real one.
pub fn keep_conversion(live: &Value, patch: &mut Value) {
    if let Some(spec) =
        patch["spec"].as_object_mut().filter(|_| live["metadata"]["annotations"][csv::CONVERTED].is_string())
    {
        spec.remove("conversion");
    }
}

/// Makes `patch` remove the installed-alongside annotations of CSVs that are gone.
pub fn unmark_gone(cx: &Context, live: &Value, patch: &mut Value) -> Result<()> {
    let marks = live["metadata"]["annotations"].as_object().into_iter().flatten();
    for (mark, value) in marks.filter(|(mark, _)| mark.starts_with(ALONGSIDE)) {
        let Some((namespace, name)) = text(value).split_once('/') else { continue };
        if patch["metadata"]["annotations"].get(mark).is_none() {
            let csv: Option<Value> = cx.api(csv::KIND).namespace(namespace).live().get(name)?;
            if csv.is_none_or(|csv| csv::is_copy(&csv)) {
                patch["metadata"]["annotations"][mark] = Value::Null;
            }
        }
    }
    Ok(())
}

/// Fails if the CRD's names are not accepted, since waiting would not help.
pub fn is_established(crd: &Value) -> Result<bool> {
    let clash = condition(crd, "NamesAccepted");
    if clash["status"] == "False" {
        let clash = text(&clash["message"]);
        return Err(Fault::blocked(format_args!("its names are not accepted; remove the CRD that has them: {clash}")));
    }
    Ok(["NamesAccepted", "Established"].iter().all(|name| condition(crd, name)["status"] == "True"))
}

fn version_of<'a>(crd: &'a Value, name: &Value) -> Option<&'a Value> {
    items(&crd["spec"]["versions"]).iter().find(|version| version["name"] == *name)
}

pub fn check_stored_versions(live: &Value, new: &Value) -> Result<()> {
    let name = text(&live["metadata"]["name"]);
    if let Some(dropped) =
        items(&live["status"]["storedVersions"]).iter().find(|stored| version_of(new, stored).is_none())
    {
        return Err(Fault::permanent(format_args!(
            "risk of data loss updating \"{name}\": the new CRD drops the version {}, which objects may be stored in; \
             migrate them, and remove it from status.storedVersions",
            text(dropped)
        )));
    }
    Ok(())
}

/// Whether the objects of `live` fit the schemas of `new`.
pub fn check_objects(cx: &Context, live: &Value, new: &Value) -> Result<()> {
    let name = text(&live["metadata"]["name"]);
    for old in items(&live["spec"]["versions"]).iter().filter(|old| old["served"] == true) {
        let Some(version) =
            version_of(new, &old["name"]).filter(|it| it["served"] == true && it["schema"] != old["schema"])
        else {
            continue;
        };
        let api_version = format!("{}/{}", text(&live["spec"]["group"]), text(&old["name"]));
        let kind = Kind::dynamic(api_version, text(&live["spec"]["names"]["kind"]));
        let Some(violation) = first_violation(cx, kind, &version["schema"]["openAPIV3Schema"])? else { continue };
        let message = format!(
            "error validating existing CRs against new CRD's schema for \"{name}\": \
             updated validation is too restrictive; correct or delete {violation}"
        );
        // The new version's webhook may convert them to fit.
        if new["spec"]["conversion"]["strategy"] != "Webhook" {
            return Err(Fault::permanent(message));
        }
        cx.warning("CRDValidation", &message);
    }
    Ok(())
}

fn first_violation(cx: &Context, kind: Kind, schema: &Value) -> Result<Option<String>> {
    let (api, mut validator, mut next) = (cx.api(kind).all_namespaces(), Validator::default(), None::<String>);
    loop {
        let page = api.page::<Value>(PAGE, next.as_deref())?;
        for object in &page.items {
            if let Err(violation) = validator.check(schema, object) {
                let place = ["namespace", "name"].into_iter().filter_map(|field| object["metadata"][field].as_str());
                return Ok(Some(format!("{}: {violation}", Vec::from_iter(place).join("/"))));
            }
        }
        next = page.next;
        if next.is_none() {
            return Ok(None);
        }
    }
}

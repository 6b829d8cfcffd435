use olm_registry::{api, channel};
use serde_json::json;

use super::*;
use crate::{cache::Registries, candidate::Source};

/// Each catalog is its name and its bundles. One with none does not answer.
struct FakeRegistries<'a>(&'a [(&'a str, &'a [&'a str])]);

/// `a.2 <a.1 +Thing ?Other` is version 2 of `a`, which replaces `a.1`, provides one API and requires another.
/// `~` skips, `^` is a skipRange, `@` a channel, `!` a constraint, and `b:>1.0.0` a required package.
fn bundle(text: &str) -> api::Bundle {
    let (name, words) = text.split_once(' ').unwrap_or((text, ""));
    let (package, major) = name.split_once('.').unwrap();
    let mut bundle = api::Bundle {
        csv_name: name.into(),
        package_name: package.into(),
        channel_name: "stable".into(),
        version: format!("{major}.0.0"),
        bundle_path: "image".into(),
        ..Default::default()
    };
    for word in words.split_whitespace() {
        let (sign, rest) = word.split_at(1);
        let gvk =
            api::GroupVersionKind { group: "g".into(), version: "v1".into(), kind: rest.into(), plural: "".into() };
        match (sign, word.split_once(':')) {
            (_, Some((package, range))) => bundle.dependencies.push(api::Dependency {
                r#type: "olm.package".into(),
                value: json!({"packageName": package, "version": range}).to_string(),
            }),
            ("<", _) => bundle.replaces = rest.into(),
            ("~", _) => bundle.skips.push(rest.into()),
            ("^", _) => bundle.skip_range = rest.into(),
            ("@", _) => bundle.channel_name = rest.into(),
            ("+", _) => bundle.provided_apis.push(gvk),
            ("?", _) => bundle.required_apis.push(gvk),
            _ => bundle.properties.push(api::Property { r#type: "olm.constraint".into(), value: "{}".into() }),
        }
    }
    bundle
}

fn source(name: &str) -> Source {
    Source { namespace: "ns".into(), name: name.into() }
}

impl Registries for FakeRegistries<'_> {
    fn sources(&self) -> Vec<Source> {
        self.0.iter().map(|(name, _)| source(name)).collect()
    }

    fn package(&self, source: &Source, name: &str) -> Result<api::Package, Fault> {
        let candidates = Vec::from_iter(self.candidates(source)?.into_iter().filter(|it| it.facts.package == name));
        let names = std::collections::BTreeSet::from_iter(candidates.iter().map(|it| &it.channel));
        let channels = names.into_iter().map(|name| {
            let chain = channel::chain(candidates.iter().filter(|it| it.channel == *name).map(|it| &it.entry)).unwrap();
            api::Channel { name: name.clone(), csv_name: chain[0].name.clone(), deprecation: None }
        });
        Ok(api::Package { channels: channels.collect(), default_channel_name: "stable".into(), ..Default::default() })
    }

    fn candidates(&self, source: &Source) -> Result<Vec<Candidate>, Fault> {
        match self.0.iter().find(|(name, _)| *name == source.name).unwrap().1 {
            [] => Err(Fault::Unanswered(format!("{source} is down"))),
            bundles => Ok(bundles.iter().map(|text| Candidate::new(source, bundle(text))).collect()),
        }
    }
}

/// Resolves `a` in the catalog `own`. Whatever is installed has a Subscription.
fn resolve_among(catalogs: &[(&str, &[&str])], installed: &[&str]) -> String {
    let request = |package: &str| Request {
        package: package.into(),
        source: source("own"),
        channel: "".into(),
        starting_csv: "".into(),
        last_installed: "".into(),
        is_upgradable: true,
    };
    let candidates = installed.iter().map(|text| Candidate::new(&source("own"), bundle(text)));
    let operators = Vec::from_iter(candidates.map(|it| Operator { name: it.entry.name, facts: it.facts, pick: None }));
    let requests = Vec::from_iter(operators.iter().map(|it| request(&it.facts.package)));
    let show = |pick: Pick| {
        format!("{}{}", pick.name, if pick.source.name == "own" { "".into() } else { format!("@{}", pick.source.name) })
    };
    match solve(&CatalogCache::new(&FakeRegistries(catalogs)), operators, &requests, &request("a")) {
        Ok(picks) => Vec::from_iter(picks.into_iter().map(show)).join(" "),
        Err(fault) => trimtab_sdk::Error::from(fault).to_string(),
    }
}

fn resolve(bundles: &[&str], installed: &[&str]) -> String {
    resolve_among(&[("own", bundles)], installed)
}

#[test]
fn an_upgrade_is_one_step_to_the_entry_nearest_the_head() {
    let steps = ["a.1", "a.2 <a.1", "a.3 <a.2", "a.9 @beta <a.3"];
    assert_eq!([&[][..], &["a.1"], &["a.2"], &["a.3"]].map(|has| resolve(&steps, has)), ["a.3", "a.2", "a.3", ""]);
    assert_eq!(resolve(&["a.1", "a.2 <a.1", "a.3 <a.2 ~a.1"], &["a.1"]), "a.3");
    assert_eq!(resolve(&["a.1", "a.2 <a.1", "a.3 <a.1 ~a.2"], &["a.2"]), "a.3");
    assert_eq!(resolve(&["a.4 ^<4.0.0", "a.5 <a.4 ^>=2.0.0"], &["a.1"]), "a.4");
    assert_eq!(
        resolve(&["a.1 ^>0.0.0", "a.2 <a.1", "a.3 <a.2 b:>0.0.0"], &["a.2"]),
        "a.3 requires the package b at >0.0.0, which no catalog offers; add one that does"
    );
}

#[test]
fn a_dependency_is_the_newest_that_fits_all_the_rest() {
    let bundles = ["a.1 b:>0.0.0 ?Thing", "b.1", "b.2 <b.1", "b.3 <b.2", "c.1 +Thing b:<3.0.0"];
    assert_eq!(resolve(&bundles, &[]), "a.1 b.2 c.1");
    assert_eq!(resolve(&bundles, &["b.1"]), "a.1 c.1");
    assert!(
        resolve(&bundles, &["b.3"])
            .starts_with("c.1 requires the package b at <3.0.0, but the namespace would have b.3")
    );
    assert_eq!(resolve(&["a.1 ?B +A", "b.1 ?A +B"], &[]), "a.1 b.1");
    assert_eq!(resolve(&["a.1 ?B", "b.1 +B"], &["a.1 ?B"]), "b.1");
}

#[test]
fn an_upgrade_breaks_no_other_operator_and_takes_along_one_that_must_move_with_it() {
    let installed = ["a.1 +Old", "b.1 ?Old"];
    assert!(
        resolve(&["a.1 +Old", "a.2 <a.1 +New", "b.1 ?Old"], &installed)
            .starts_with("b.1 requires the API g/v1 Old, but")
    );
    assert_eq!(resolve(&["a.1 +Old", "a.2 <a.1 +New", "b.1 ?Old", "b.2 <b.1 ?New"], &installed), "a.2 b.2");
    assert_eq!(resolve(&["a.1", "b.1 ?Gone"], &["b.1 ?Gone"]), "a.1");
    assert!(resolve(&["a.1 +Thing"], &["b.1 +Thing"]).contains("and so does b.1"));
}

#[test]
fn a_dependency_comes_from_its_dependents_catalog_and_then_by_rank() {
    assert_eq!(resolve_among(&[("down", &[]), ("own", &["a.1 ?B", "b.1 +B"])], &[]), "a.1 b.1");
    assert_eq!(resolve_among(&[("x", &["b.1 +B"]), ("y", &["b.2 +B"]), ("own", &["a.1 ?B"])], &[]), "a.1 b.1@x");
}

#[test]
fn what_cannot_be_known_is_not_guessed() {
    assert_eq!(resolve_among(&[("down", &[]), ("x", &["b.1 +B"]), ("own", &["a.1 ?B"])], &[]), "ns/down is down");
    assert!(resolve(&["a.1 ?B", "b.1 +B", "c.1 +B"], &[]).ends_with("subscribe to one of b, c"));
    assert!(resolve(&["a.1 ?B", "b.1 +B", "b.2 <b.1 +B !"], &[]).ends_with("olm.constraint is not supported"));
    assert!(resolve(&["a.1", "a.2 <a.1 ^1.0"], &["a.1"]).contains("correct the skipRange of a.2"));
}

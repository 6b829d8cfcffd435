//! Python and JavaScript as text in a ConfigMap.

use crate::support::*;

const PYTHON: &str = r#"from trimtab import converged
from words import WORD
def reconcile(cx, puppet):
    cx.ensure({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "child"}, "data": {"k": WORD}})
    if puppet["spec"].get("crash"):
        explode()
    return None if puppet["spec"].get("silent") else converged()
def explode():
    raise ValueError("out of cheese")
def finalize(cx, puppet):
    cx.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "farewell"}})
    return converged()
"#;

const JAVASCRIPT: &str = r#"import { converged } from "trimtab";
import { WORD } from "./words.js";
export function reconcile(cx, puppet) {
  cx.ensure({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "child" }, data: { k: WORD } });
  if (puppet.spec.crash)
    explode();
  return puppet.spec.silent ? undefined : converged(); }
function explode() {
  throw new Error("out of cheese"); }
function finalize(cx) {
  cx.create({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "farewell" } });
  return converged();
}
"#;

fn world_with(arguments: &[&str]) -> World {
    let world = World::new(arguments);
    link_into(&world.cache_dir(), interpreters());
    world.apply(object("ServiceAccount", "guest", json!({})));
    world.grant(&[rule(&["*"], &["*"])]);
    world
}

fn set_files(world: &World, files: Value) {
    world.apply(object("ConfigMap", "module", json!({"data": files})));
}

fn run(world: &World, entry: &str) {
    world.set_reconciler("main", json!({"module": {"configMap": {"key": entry}}}));
}

/// `words` gives the text of the second file.
fn lives_as_any_module(ending: &str, script: &str, words: fn(&str) -> String) {
    let (world, entry, second) = (world_with(&[]), format!("app.{ending}"), format!("words.{ending}"));
    let as_on_windows = format!("\u{feff}{}", script.replace('\n', "\r\n"));
    set_files(&world, json!({&entry: as_on_windows, &second: words("one")}));
    run(&world, &entry);
    world.set_puppet("parent", json!({}));
    eventually(|| world.value("child"), "one");
    world.assert_replays_exactly("puppet/parent", &[]);

    // `diff` holds it to the rights of its ServiceAccount, since it declares none.
    let path = world.file(&entry, script);
    world.file(&second, words("two"));
    assert_mentions(&exits(1, &mut world.command(&["diff", &path, "--name=main"])), &["-  k: one", "+  k: two"]);
    set_files(&world, json!({&entry: script, &second: words("two"), "later.txt": ""}));
    eventually(|| world.value("child"), "two");

    set_files(&world, json!({&entry: script, &second: format!("\n\n{} )", words("three")), "later.txt": ""}));
    assert_mentions(&world.await_reason("InvalidModule"), &[&format!("{second}:3: SyntaxError")]);
    world.delete("ConfigMap", "child");
    eventually(|| world.value("child"), "two");

    let first = text(&world.field("Reconciler", "main", "/status/history/1/revision"));
    exits(0, &mut world.command(&["rollback", "main", "--to", &first]));
    assert_eq!(world.field("ConfigMap", "module", "/data"), json!({&entry: as_on_windows, &second: words("one")}));
    eventually(|| world.value("child"), "one");
    let mut world = world;
    world.stop_host();
    world.delete("ConfigMap", "module");
    world.delete("ConfigMap", "child");
    world.start_host();
    eventually(|| world.value("child"), "one");

    let child = world.uid("ConfigMap", "child");
    world.set_puppet("parent", json!({"silent": true}));
    eventually(|| failing(&world, "parent").contains("return converged() or progressing()"), true);
    world.set_puppet("parent", json!({"crash": true}));
    eventually(|| failing(&world, "parent").contains("cheese"), true);
    let (said, stack) = (failing(&world, "parent"), format!("cheese at explode ({entry}:9) at reconcile ({entry}:6)"));
    assert!(said.ends_with(&stack), "{said}");
    assert_eq!(world.uid("ConfigMap", "child"), child);
    world.delete("Puppet", "parent");
    eventually(|| world.exists("ConfigMap", "farewell"), true);
}

#[test]
fn a_python_script_is_swapped_rolled_back_replayed_and_named_in_its_faults() {
    lives_as_any_module("py", PYTHON, |word| format!("WORD = '{word}'"));
}

#[test]
fn a_javascript_script_is_swapped_rolled_back_replayed_and_named_in_its_faults() {
    lives_as_any_module("js", JAVASCRIPT, |word| format!("export const WORD = '{word}';"));
}

#[test]
fn a_script_that_declares_nothing_is_installed_with_the_rights_in_its_flags_and_only_its_own_files() {
    let world = world_with(&[]);
    let script = world.file("app.py", PYTHON);
    world.file("words.py", "WORD = 'installed'");
    world.file("password.txt", "hunter2");
    assert_mentions(&exits(1, world.install(&script).arg("--yes")), &["--for example.org/v1/Site"]);
    let install = |code, flags: &str| exits(code, world.install(&script).arg("--yes").args(flags.split(' ')));
    let flags = "--for=test.trimtab.dev/v1/Puppet --owns=configmaps --name=app";
    assert_mentions(&install(1, &flags.replace("Puppet", "Pupet")), &["correct --for"]);
    assert_mentions(&install(1, &flags.replace("configmaps", "deployments")), &["deployments.apps"]);
    assert_mentions(&install(1, &flags.replace(" --name=app", "")), &["pass a --name"]);
    assert_mentions(&install(0, flags), &["files are: app.py, words.py\n"]);
    world.patch("ConfigMap", "app", json!({"data": {"left.py": ""}}));
    install(0, flags);
    world.set_puppet("parent", json!({}));
    eventually(|| world.value("child"), "installed");
    assert_eq!(world.field("ConfigMap", "app", "/data"), json!({"app.py": PYTHON, "words.py": "WORD = 'installed'"}));
    assert_eq!(exits(0, &mut world.command(&["diff", &script])), "");
}

#[test]
fn kustomize_builds_a_script_and_diff_reads_what_it_prints() {
    let world = world_with(&[]);
    world.file("app.py", PYTHON);
    let spec = json!({"for": {"apiVersion": "test.trimtab.dev/v1", "kind": "Puppet"}, "serviceAccountName": "guest", "module": {"configMap": {"key": "app.py"}}});
    world.file("reconciler.json", object("Reconciler", "main", json!({"spec": spec})).to_string());
    let generator =
        json!({"name": "main", "files": ["app.py", "words.py"], "options": {"disableNameSuffixHash": true}});
    let all = json!({"resources": ["reconciler.json"], "configMapGenerator": [generator]});
    world.file("kustomization.yaml", all.to_string());
    let built = |word: &str| {
        world.file("words.py", format!("WORD = '{word}'"));
        world.file("all.yaml", succeeded(world.kubectl(&["kustomize", world.folder.path().to_str().unwrap()])))
    };
    succeeded(world.kubectl(&["apply", "-f", &built("one")]));
    world.set_puppet("parent", json!({}));
    eventually(|| world.value("child"), "one");
    assert_mentions(&exits(1, &mut world.command(&["diff", "-f", &built("two")])), &["+  k: two"]);
}

#[test]
fn a_signature_or_a_pin_of_a_scripts_text_holds_until_a_file_is_added() {
    let Some(registry) = Registry::public() else { return };
    let world = world_with(&["--trusted-key", &registry.key("trusted")]);
    let script = JAVASCRIPT.replace(r#"import { WORD } from "./words.js""#, r#"const WORD = "signed""#);
    std::fs::write(registry.path("app.js"), &script).unwrap();
    registry.cosign("sign-blob", "trusted", "--bundle app.bundle app.js");
    let files = json!({"app.js": script, "app.js.sig": std::fs::read_to_string(registry.path("app.bundle")).unwrap()});
    set_files(&world, files.clone());
    world.set_reconciler(
        "main",
        json!({"module": {"configMap": {"key": "app.js"}, "digest": digest(script.as_bytes())}}),
    );
    world.set_puppet("parent", json!({}));
    eventually(|| world.value("child"), "signed");
    set_files(&world, merged(files, json!({"other.js": ""})));
    world.await_reason("SignatureNotVerified");
}

#[test]
fn the_examples_in_the_docs_work_as_written_and_a_script_goes_through_a_canary() {
    let block = |page: &str, language: &str| {
        let page = std::fs::read_to_string(repository().join(page)).unwrap();
        page.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap().to_owned()
    };
    let world = world_with(&[WEBHOOKS]);
    let renamed = [("example.org/v1, kind: Site", "test.trimtab.dev/v1, kind: Puppet"), ("Name: app", "Name: guest")];
    let manifests = renamed.iter().fold(block("docs/scripts.md", "yaml"), |text, (old, new)| text.replace(old, new));
    succeeded(world.kubectl(&["apply", "-f", &world.file("app.yaml", manifests)]));
    world.set_puppet("site", json!({"k": "one"}));
    eventually(|| world.value("site"), "one");
    let script = block("README.md", "python");
    assert_eq!(world.field("ConfigMap", "app", "/data/app.py"), script);

    let rollout = json!({"strategy": "Canary", "steps": [50], "pause": "1s"});
    world.patch("Reconciler", "app", json!({"spec": {"rollout": rollout}}));
    let script = script.replace(r#"site["spec"]"#, r#"{"k": "two"}"#) + &block("docs/webhooks.md", "python");
    let mut versions = world.watch("Reconciler", "app");
    world.patch("ConfigMap", "app", json!({"data": {"app.py": script}}));
    assert!(versions.any(|it| it["status"]["candidate"]["phase"] == "Canary"));
    eventually(|| world.value("site"), "two");
    eventually(|| world.set_puppet("site", json!({"k": fastrand::u32(..).to_string()}))["spec"]["size"].take(), 1);
}

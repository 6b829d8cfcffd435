//! From `new` to a running guest in each language, and then the conformance suite.

use super::*;

/// Returns the project, which is built, and where it was pushed.
fn publish(language: &str, fits: bool) -> Option<(Project, Registry)> {
    let registry = Registry::public()?;
    let (project, said) = Project::new(language, &format!("in-{language}"));
    let setup = Project::setup_in(&said);
    if ["python", "typescript"].contains(&language) {
        assert_mentions(&exits(1, &mut project.command(&["build"])), &["is missing", setup]);
    }
    project.shell(setup);
    let built = exits(0, &mut project.command(&["build"]));
    assert_mentions(&built, &[if fits { "It fits a ConfigMap" } else { "too much for a ConfigMap" }]);
    let tested = exits(0, &mut project.command(&["test"]));
    println!("{built}{tested}");
    assert_mentions(&tested, &["1 passed, 0 failed"]);
    exits(0, project.command(&["push", &registry.image("starter:1")]).args(registry.access()));
    project.shell("echo 'colour: red' >dist/config.yaml");
    let mut misconfigured = project.command(&["install", ".", "--print", "--config=dist/config.yaml"]);
    assert_mentions(&exits(1, &mut misconfigured), &["unknown field", "colour"]);

    let world = host_for(&registry);
    let image = format!("oci://{}", registry.image("starter:1"));
    succeeded(
        as_author(&mut world.install(&image)).args(["--yes", "--name=main"]).args(registry.access()).output_in_turn(),
    );
    succeeded(world.kubectl(&["apply", "-f", project.folder.join("example.yaml").to_str().unwrap()]));
    eventually(|| world.field("ConfigMap", "hello", "/data/message"), "Hello, world!");
    Some((project, registry))
}

/// It finds what `build` has compiled.
fn host_for(registry: &Registry) -> World {
    registry.world(&[&format!("--cache-dir={}", authors_cache().join("trimtab").display())])
}

/// `lint` runs on the starter and the SDK, and again on the tour.
fn publish_and_conform(language: &str, source: &str, lint: &str, place: &str) {
    let Some((project, registry)) = publish(language, false) else { return };
    project.shell(lint);
    let tour = repository().join("tests/guests/tour").join(Path::new(source).file_name().unwrap());
    std::fs::write(project.folder.join(source), std::fs::read(tour).unwrap()).unwrap();
    project.shell(lint);
    exits(0, project.command(&["push", &registry.image("tour:1")]).args(registry.access()));
    suite::conform(&host_for(&registry), &format!("oci://{}", registry.image("tour:1")), &registry.access(), place);
}

#[test]
fn a_project_in_rust_is_built_tested_pushed_and_installed_and_its_sdk_can_be_updated() {
    let Some((project, _)) = publish("rust", true) else { return };
    // Two projects that were built in one folder would get each other's module.
    let shared = tempfile::tempdir().unwrap();
    let settings = ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"].map(|name| (name, shared.path()));
    exits(0, project.command(&["build"]).envs(settings));
    assert_eq!(shared.path().read_dir().unwrap().count(), 0);

    project.shell("echo 'not Rust' > sdk/src/lib.rs; touch sdk/stale");
    assert_mentions(&exits(1, &mut project.command(&["build"])), &["cargo has failed"]);
    assert!(project.folder.join("dist/in-rust.wasm").exists());
    exits(0, &mut project.command(&["update-sdk"]));
    assert!(!project.folder.join("sdk/stale").exists());
    exits(0, project.command(&["test"]).current_dir(project.folder.join("src")));
    assert_mentions(
        &exits(1, project.command(&["build"]).env("PATH", "/nonexistent")),
        &["rustc is missing", "rustup target add"],
    );

    project.shell("mv crd.yaml moved.yaml");
    assert_mentions(&exits(2, &mut project.command(&["test"])), &["cargo has failed"]);

    let again = |more: &[&str]| exits(1, project.command(&["new", ".", "--lang=go"]).args(more));
    assert_mentions(&again(&[]), &["exists, so nothing was written"]);
    assert_mentions(&again(&["--name=My_Guest"]), &["cannot be a guest's name"]);
    assert!(!project.folder.join("main.go").exists());
}

#[test]
fn a_project_in_python_is_built_tested_pushed_and_installed_and_conforms() {
    let lint = "rm -rf dist/bindings; .venv/bin/componentize-py -d sdk/wit bindings dist/bindings
        MYPYPATH=dist/bindings mypy --strict --cache-dir /dev/null app.py sdk/trimtab_entry.py sdk/trimtab";
    if !lacks("python3") && !lacks("mypy") {
        publish_and_conform("python", "app.py", lint, "at tour (app.py:");
    }
}

#[test]
fn a_project_in_typescript_is_built_tested_pushed_and_installed_and_conforms() {
    // The build runs tsc.
    let config = repository().join("tests/eslint.config.js");
    let lint = format!(
        "test -d node_modules/eslint || npm install --no-save eslint@10 @eslint/js@10 typescript-eslint@8
        cp '{}' .; npx eslint --max-warnings 0 sdk src",
        config.display()
    );
    if !lacks("npm") {
        publish_and_conform("typescript", "src/main.ts", &lint, "at tour (");
    }
}

#[test]
fn a_project_in_go_is_built_tested_pushed_and_installed_and_conforms() {
    if !lacks("go") {
        publish_and_conform(
            "go",
            "main.go",
            "GOOS=wasip1 GOARCH=wasm go vet . trimtab.dev/sdk/trimtab",
            "at main.tour (main.go:",
        );
    }
}

#[test]
fn the_shipped_go_bindings_are_generated() {
    let (mut resolve, mut files) =
        (wit_bindgen_core::wit_parser::Resolve::default(), wit_bindgen_core::Files::default());
    let (package, _) = resolve.push_dir(repository().join("wit")).unwrap();
    let world = resolve.select_world(&[package], None).unwrap();
    let options = wit_bindgen_go::Opts { pkg_name: Some("trimtab.dev/sdk/internal/wit".into()), ..Default::default() };
    if lacks("gofmt") {
        return;
    }
    options.build().generate(&mut resolve, world, &mut files).unwrap();
    for (name, content) in files.iter() {
        let path = repository().join("guests/sdk/go/internal/wit").join(name);
        if std::env::var_os("GENERATE").is_some() {
            std::fs::write(&path, content).unwrap();
        }
        assert!(std::fs::read(&path).unwrap() == content, "{name} differs; run `make generate`");
    }
}

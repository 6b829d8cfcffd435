//! From `new` to a running guest in each language, and then the conformance suite.

use super::*;

/// Returns the project, which is built, and where it was pushed.
fn publish(language: &str, fits: bool) -> Option<(Project, Registry)> {
    let registry = Registry::public()?;
    let (project, said) = Project::new(&language.replace("python", "python --compiled"), &format!("in-{language}"));
    let setup = Project::setup_in(&said);
    if ["python", "typescript"].contains(&language) {
        assert_mentions(&exits(1, &mut project.command(&["build"])), &["is missing", setup]);
    }
    project.shell(setup);
    let built = project.build();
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
    exits(0, world.install(&image).args(["--yes", "--name=main"]).args(registry.access()));
    succeeded(world.kubectl(&["apply", "-f", project.folder.join("example.yaml").to_str().unwrap()]));
    eventually(|| world.field("ConfigMap", "hello", "/data/message"), "Hello, world!");
    Some((project, registry))
}

/// `lint` runs on the starter and the SDK, and again on the tour.
fn publish_and_conform(language: &str, source: &str, lint: &str, place: &str) {
    let Some((project, registry)) = publish(language, language == "typescript") else { return };
    let tour = repository().join("tests/guests/tour").join(Path::new(source).file_name().unwrap());
    let [tour, recipe] =
        [tour, repository().join("host/cli/src/project/toolchain.rs")].map(|it| std::fs::read_to_string(it).unwrap());
    // As the Rust guests are, it is built again only when something that it is made from has changed.
    let inputs = digest(format!("{} {tour} {recipe} {lint}", project.first_files).as_bytes());
    let [built, built_from] =
        ["wasm", "inputs"].map(|ending| authors_cache().join(format!("tour-{language}.{ending}")));
    if !std::fs::read_to_string(&built_from).is_ok_and(|it| it == inputs) {
        project.shell(lint);
        std::fs::write(project.folder.join(source), tour).unwrap();
        project.shell(lint);
        project.build();
        std::fs::write(&built_from, "").unwrap();
        std::fs::copy(project.folder.join(format!("dist/in-{language}.wasm")), &built).unwrap();
        std::fs::write(&built_from, inputs).unwrap();
    }
    suite::conform_in_webhooks(&built);
    exits(0, trimtab().arg("push").arg(built).arg(registry.image("tour:1")).args(registry.access()));
    let world = host_for(&registry);
    suite::conform(&world, &format!("oci://{}", registry.image("tour:1")), &registry.access(), place);
    suite::conform_in_updates(&world);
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
        MYPYPATH=dist/bindings mypy --strict --cache-dir /dev/null app.py sdk/trimtab_*.py sdk/trimtab";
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

/// The starter needs no tool. `tour` then puts the tour in its place, and lints the interpreter.
fn script_conforms(language: &str, place: &str, tour: &str) {
    let Some(registry) = Registry::public() else { return };
    let (project, _) = Project::new(language, &format!("{language}-script"));
    let world = host_for(&registry);
    interpreters();
    assert_mentions(&exits(0, project.command(&["test"]).env("PATH", "/nonexistent")), &["1 passed, 0 failed"]);
    exits(0, world.install(project.folder.to_str().unwrap()).arg("--yes").env("PATH", "/nonexistent"));
    succeeded(world.kubectl(&["apply", "-f", project.folder.join("example.yaml").to_str().unwrap()]));
    eventually(|| world.field("ConfigMap", "hello", "/data/message"), "Hello, world!");

    let work = program_path("../interpreters").join(language);
    project.shell(&format!("repository='{}' work='{}'\n{tour}", repository().display(), work.display()));
    suite::conform_in_webhooks(&project.folder);
    exits(0, project.command(&["push", &registry.image("tour:1")]).args(registry.access()));
    suite::conform(&world, &format!("oci://{}", registry.image("tour:1")), &registry.access(), place);
    suite::conform_in_updates(&world);
}

#[test]
fn a_python_script_needs_no_tools_and_conforms() {
    let tour = r#"cp "$repository/tests/guests/tour/app.py" .
        "$work/.venv/bin/componentize-py" -d "$work/wit" -w python bindings dist/bindings
        MYPYPATH=dist/bindings:sdk mypy --strict --cache-dir /dev/null "$repository"/guests/{interpreters/python,database}/*.py"#;
    if !lacks("mypy") {
        script_conforms("python", "at tour (app.py:", tour);
    }
}

#[test]
fn a_javascript_script_needs_no_tools_and_conforms() {
    let tour = r#""$work/node_modules/.bin/esbuild" <"$repository/tests/guests/tour/main.ts" --loader=ts >tour.js
        cp "$repository"/guests/interpreters/javascript/{*.ts,package.json} "$repository/tests/eslint.config.js" .
        npm install --silent --no-save typescript@~6.0.3 eslint@10 @eslint/js@10 typescript-eslint@8
        sed 's/"\*.js"/"app.js", "*.ts"/' jsconfig.json >tsconfig.json
        npx tsc --noEmit; npx eslint --max-warnings 0 app.js ./*.ts
        mv tour.js app.js"#;
    if !lacks("npm") {
        script_conforms("javascript", "at tour (app.js:", tour);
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

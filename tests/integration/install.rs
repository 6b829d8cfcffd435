//! `trimtab install`.

use std::{io::Write, process::Stdio};

use crate::support::*;

const MADE: [&str; 5] = ["ServiceAccount", "Role", "RoleBinding", "ConfigMap", "Reconciler"];

fn without_host() -> World {
    World::without_host(ControlPlane::shared(), "Reconciler", &[])
}

fn kinds(objects: &[Value]) -> Vec<String> {
    objects.iter().map(|object| text(&object["kind"])).collect()
}

/// A config that has the puppet guest describe itself with this.
fn describing(world: &World, crds: Value, rules: Value) -> String {
    let controller =
        json!({"name": "puppet", "for": {"apiVersion": "test.trimtab.dev/v1", "kind": "Puppet"}, "rules": rules});
    world.file(
        "config.json",
        json!({"description": {"name": "puppet", "crds": crds, "controllers": [controller]}}).to_string(),
    )
}

#[test]
fn install_shows_the_rights_and_grants_nothing_without_a_yes() {
    let world = without_host();
    for (answer, installs) in [("", false), ("n\n", false), ("\n", false), ("Y\n", true)] {
        let mut command = world.install(&guest_path("website"));
        let mut child = command
            .args(["--crds", "skip"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(answer.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_mentions(&String::from_utf8_lossy(&output.stderr), &["deployments (apps)", "create, delete", "[y/N]"]);
        assert_eq!(output.status.success(), installs);
        assert_eq!(MADE.map(|kind| world.exists(kind, "website")), [installs; 5]);
    }
}

#[test]
fn print_needs_no_cluster_and_its_output_runs() {
    let website = guest_path("website");
    assert_eq!(kinds(&printed(&website, &[])), MADE);
    assert_eq!(
        kinds(&printed(&website, &["--crds", "only"])),
        ["CustomResourceDefinition", "ClusterRole", "ClusterRole", "ClusterRole"]
    );

    let world = World::alone("Reconciler", &[]);
    let print = |flag| succeeded(world.install(&website).args(["--print", flag]).output().unwrap());
    succeeded(world.kubectl(&["apply", "--server-side", "-f", &world.file("crds.yaml", print("--crds=only"))]));
    let yaml = print("--name=main");
    succeeded(world.kubectl(&["apply", "--server-side", "-f", &world.file("install.yaml", &yaml)]));
    world.await_ready();

    world.file("kustomization.yaml", "{namePrefix: blue-, resources: [install.yaml]}");
    succeeded(world.kubectl(&["apply", "--server-side", "-k", world.folder.path().to_str().unwrap()]));
    eventually(|| world.condition_of("blue-main", "Ready")["reason"].take(), "Running");
    assert_eq!(world.field("Reconciler", "main", "/spec/module/digest"), digest(&guest("website")));

    succeeded(world.kubectl(&["delete", "-f", &world.file("install.yaml", &yaml)]));
    let crd = "websites.example.trimtab.dev";
    assert!(!world.exists("Reconciler", "main") && world.exists("CustomResourceDefinition", crd));
    // As 0.1.0 printed it, among a tenant's own.
    let older = json!({"metadata": {"annotations": {"helm.sh/resource-policy": null}}});
    world.patch("CustomResourceDefinition", crd, older);
    assert_mentions(&failed(world.kubectl(&["delete", "crd", crd])), &["other namespaces may use this"]);
    succeeded(world.kubectl(&["annotate", "crd", crd, "trimtab.dev/installed-as-"]));
    succeeded(world.kubectl(&["delete", "crd", crd]));
}

fn declares(world: &World, tag: &str, rules: &[Value], script: &[Value]) -> String {
    let rules = [rules, &[least_rules().remove(0)]].concat();
    let config = merged(declaring(&rules), json!({"tag": tag, "script": {"steps": script}}));
    format!("--config={}", world.file("config.json", config.to_string()))
}

#[test]
fn an_update_that_needs_fewer_rights_leaves_those_of_the_revisions_that_are_kept() {
    let world = World::new(&[]);
    let install =
        |flags: &[&str]| exits(0, world.install(&guest_path("puppet")).args(["--yes", "--name=main"]).args(flags));
    install(&[&declares(&world, "old", &[rule(&["services"], &["*"])], &[ensure(service("child"))])]);
    world.play("parent", &[]);
    world.await_ready();

    let narrower = declares(&world, "new", &[], &[]);
    assert_mentions(&install(&[&narrower, "--rollout=approval=Manual"]), &["also keeps", "services"]);
    world.await_reason("RolloutHeld");
    world.delete("Service", "child");
    eventually(|| world.exists("Service", "child"), true);
    exits(0, &mut world.command(&["promote", "main"]));
    eventually(|| world.exists("Service", "child"), false);
    install(&[]);
    exits(0, &mut world.command(&["rollback", "main"]));
    eventually(|| world.exists("Service", "child"), true);

    install(&[&narrower, "--drop-former-rights"]);
    assert!(!world.field("Role", "main", "/rules").to_string().contains("services"));
}

#[test]
fn flags_set_selectors_adopt_and_rollout_and_each_stays_until_it_is_given_again() {
    let world = without_host();
    let install = |code, flags: &[&str]| {
        exits(code, world.install(&guest_path("puppet")).args(["--yes", "--name=main"]).args(flags))
    };
    let fields = || ["for", "adopt", "rollout"].map(|it| world.field("Reconciler", "main", &format!("/spec/{it}")));
    install(
        0,
        &[
            "-l",
            "tier=web,!old",
            "--annotation-selector=a=b",
            "--adopt",
            "--adopt-finalizer=x.io/y",
            "--rollout=steps=5,20",
        ],
    );
    install(0, &["--rollout=strategy=Canary", "--annotation-selector="]);
    let labels =
        json!({"matchLabels": {"tier": "web"}, "matchExpressions": [{"key": "old", "operator": "DoesNotExist"}]});
    let expected = [
        json!({"apiVersion": "test.trimtab.dev/v1", "kind": "Puppet", "labelSelector": labels}),
        json!({"policy": "Orphans", "finalizers": ["x.io/y"]}),
        json!({"steps": [5, 20], "strategy": "Canary"}),
    ];
    assert_eq!(fields(), expected);
    for (flag, mention) in
        [("--rollout=stratgy=Canary", "no field"), ("--rollout=strategy=canary", "`Canary`"), ("-l=a b", "--selector")]
    {
        assert_mentions(&install(1, &[flag]), &[mention]);
    }
    world.patch("Reconciler", "main", json!({"spec": {"adopt": {"fieldManagers": ["by-hand"]}}}));
    install(0, &["--adopt=false"]);
    assert_eq!(fields()[1], Value::Null);
}

#[test]
fn a_module_that_makes_data_may_patch_its_own_kind_of_object() {
    let world = without_host();
    let rules = json!([
        {"apiGroups": ["test.trimtab.dev"], "resources": ["puppets/finalizers"], "verbs": ["update"]},
        {"apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": ["create"]},
    ]);
    for (count, may_patch) in [(1, false), (2, true)] {
        let config = world.file("config.json", declaring(&rules.as_array().unwrap()[..count]).to_string());
        let role = printed(&guest_path("puppet"), &["--config", &config]).remove(1);
        assert_eq!(role["rules"].to_string().contains(r#""resources":["puppets"],"verbs":["patch"]"#), may_patch);
    }
}

#[test]
fn printed_text_stays_text_for_kubectl() {
    let world = without_host();
    let texts = [
        "yes",
        "n",
        "on",
        "0755",
        "1e3",
        "1_000",
        "12:30",
        "2020-01-01",
        "null",
        "~",
        "",
        " a: b # c\n\n",
        "\u{85}\u{2028}",
        "=",
        "<<",
    ];
    let long = "word  and \n word ".repeat(20);
    let config =
        json!({"values": texts, "keys": Value::from_iter(texts.map(|text| (text, 1))), "long": long, "number": 1.5});
    let file =
        world.file("config.json", config.to_string().replace('\u{85}', "\\u0085").replace('\u{2028}', "\\u2028"));
    let yaml = succeeded(world.install(&guest_path("puppet")).args(["--config", &file, "--print"]).output().unwrap());
    succeeded(world.kubectl(&["create", "-f", &world.file("install.yaml", yaml)]));
    assert_eq!(world.field("Reconciler", "puppet", "/spec/config"), config);

    // Each by itself, since one that does not fit a block has all the others quoted too.
    for text in ["\ta\nb", "\n\ta\n", " \ta\nb", "a\n\tb\n", " a\nb", "a\u{2028}b\nc", "a\r\nb", "\t\n"] {
        let file = world.file("config.json", json!({"text": text}).to_string());
        let yaml =
            succeeded(world.install(&guest_path("puppet")).args(["--config", &file, "--print"]).output().unwrap());
        let file = world.file("install.yaml", yaml.rsplit("\n---\n").next().unwrap());
        let read = succeeded(world.kubectl(&["label", "--local", "-f", &file, "a=b", "-o=json"]));
        assert_eq!(serde_json::from_str::<Value>(&read).unwrap()["spec"]["config"]["text"], text);
    }
}

#[test]
fn a_second_install_updates_the_module_and_keeps_what_it_does_not_set() {
    let world = World::new(&[]);
    world.install_as_main("website", &[]);
    world.patch("Reconciler", "main", json!({"spec": {"limits": {"memory": "64Mi"}, "for": {"labelSelector": {}}}}));
    world.apply(object("Website", "site", json!({"spec": {"html": "hello"}})));

    world.install_as_main("website-banner", &[]);
    eventually(|| text(&world.field("ConfigMap", "site", "/data/index.html")).contains("<header>"), true);
    let spec = world.field("Reconciler", "main", "/spec");
    assert_eq!([&spec["limits"], &spec["for"]["labelSelector"]], [&json!({"memory": "64Mi"}), &json!({})]);
}

#[test]
fn a_second_install_keeps_the_config_unless_it_brings_one() {
    let world = without_host();
    let config_after = |more: &[&str]| {
        succeeded(world.install(&guest_path("puppet")).arg("--yes").args(more).output_in_turn());
        world.field("Reconciler", "puppet", "/spec/config")
    };
    assert_eq!(config_after(&["--config", &world.file("config.yaml", "a: 1\nb: 2")]), json!({"a": 1, "b": 2}));
    assert_eq!(config_after(&[]), json!({"a": 1, "b": 2}));
    assert_eq!(config_after(&["--config", &world.file("config.yaml", "a: 3")]), json!({"a": 3}));
    assert_eq!(config_after(&["--config", &world.file("config.yaml", "{}")]), json!({}));
}

#[test]
fn install_overwrites_nobody_elses_object() {
    let world = without_host();
    let theirs = world.apply(config_map("puppet", "theirs"));
    let complaint = failed(world.install(&guest_path("puppet")).arg("--yes").output().unwrap());
    assert_mentions(&complaint, &["ConfigMap puppet exists", "--name"]);
    assert_eq!(world.get("ConfigMap", "puppet"), theirs);
    assert!(!world.exists("ServiceAccount", "puppet"));
}

#[test]
fn install_updates_the_crds_that_it_made_and_leaves_others() {
    let (maker, other) = (without_host(), without_host());
    let install = |world: &World, short_name: &str| {
        let crd = merged(
            crd("Gadget"),
            json!({"apiVersion": "apiextensions.k8s.io/v1", "spec": {"names": {"shortNames": [short_name]}}}),
        );
        let config = describing(world, json!([crd]), json!([]));
        succeeded(world.install(&guest_path("puppet")).args(["--yes", "--config", &config]).output().unwrap());
        world.field("CustomResourceDefinition", "gadgets.test.trimtab.dev", "/spec/names/shortNames/0")
    };
    assert_eq!([install(&maker, "one"), install(&maker, "two"), install(&other, "three")], ["one", "two", "two"]);
}

#[test]
fn a_module_can_neither_smuggle_in_objects_nor_hide_a_right() {
    let world = without_host();
    let print =
        |config: &str| world.install(&guest_path("puppet")).args(["--print", "--config", config]).output().unwrap();
    let smuggled = describing(&world, json!([object("ClusterRoleBinding", "x", json!({}))]), json!([]));
    assert_mentions(&failed(print(&smuggled)), &["not a well-named"]);

    let built_in = json!({"apiVersion": "apiextensions.k8s.io/v1", "metadata": {"name": "roles.rbac.authorization.k8s.io"}, "spec": {"group": "rbac.authorization.k8s.io", "names": {"plural": "roles"}}});
    let shadowing = describing(&world, json!([merged(crd("Role"), built_in)]), json!([]));
    assert!(!succeeded(print(&shadowing)).contains("aggregate-to"));

    let hidden = describing(&world, json!([]), json!([rule(&["secrets", "\u{1b}[2K\rpods"], &["*"])]));
    assert_mentions(&String::from_utf8(print(&hidden).stderr).unwrap(), &[r"secrets, \u{1b}[2K\rpods"]);
}

#[test]
fn a_module_is_gzipped_only_if_it_must_be() {
    let world = World::new(&[]);
    let stored = |module: &str| text(&printed(module, &["--crds", "skip"])[3]["binaryData"]["module.wasm"]);
    assert_eq!(stored(&guest_path("puppet")), base64(guest("puppet")));

    let large = with_section(&guest("puppet"), &vec![0; 2 << 20]);
    world.precompile(&large);
    let rights = describing(&world, json!([]), json!(least_rules()));
    succeeded(
        world
            .install(&world.file("large.wasm", &large))
            .args(["--yes", "--name", "main", "--config", &rights])
            .output()
            .unwrap(),
    );
    eventually(|| world.active("digest"), digest(&large));

    let noise: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(1 << 20).collect();
    let huge = world.file("huge.wasm", with_section(&guest("puppet"), &noise));
    assert_mentions(&failed(world.install(&huge).arg("--yes").output().unwrap()), &["a ConfigMap holds 1024"]);
}

#[test]
fn install_names_the_cause_and_remedy_of_each_mistake() {
    let world = without_host();
    let (tour, good) = (guest_path("tour"), world.file("good.yaml", "greeting: hello"));
    let with_config = |name: &str, content: &[u8]| vec!["--config".to_owned(), world.file(name, content)];
    let cases = [
        ("/nonexistent.wasm".to_owned(), vec![], "cannot read /nonexistent.wasm"),
        (world.file("empty.wasm", ""), vec![], "is empty"),
        (world.file("half.wasm", &guest("tour")[..5000]), vec![], "may be truncated"),
        (tour.clone(), vec![], "give a valid one with --config: missing field `greeting`"),
        (tour.clone(), with_config("blank.yaml", b"greeting: ''"), "must not be empty"),
        (tour.clone(), with_config("nothing.yaml", b""), "it is empty; write {}"),
        (tour.clone(), with_config("comment.yaml", b"---\n# greeting: hello\n"), "it is empty; write {}"),
        (tour.clone(), with_config("list.yaml", b"- a"), "must be a mapping"),
        (tour.clone(), with_config("two.yaml", b"a: 1\n---\nb: 2"), "several YAML documents"),
        (tour.clone(), with_config("twice.yaml", b"a: 1\na: 2"), "duplicate"),
        (tour.clone(), with_config("latin1.yaml", b"greeting: gr\xfc\xdf"), "save it as UTF-8"),
        (tour, vec!["--config".into(), good], "tour, idle, guard; choose one with --controller"),
        (guest_path("puppet"), vec!["--name".into(), "Not/Valid".into()], "not a valid name"),
    ];
    for (module, arguments, cause) in cases {
        assert_mentions(&failed(world.install(&module).arg("--yes").args(arguments).output().unwrap()), &[cause]);
    }
    let mut nowhere = trimtab();
    nowhere.env("KUBECONFIG", world.cluster.state.join("kubeconfig")).args([
        "install",
        &guest_path("puppet"),
        "-n",
        "nowhere",
        "--yes",
    ]);
    assert_mentions(&failed(nowhere.output().unwrap()), &["\"nowhere\" not found", "create it"]);
}

#[test]
fn a_crd_whose_second_version_renames_a_field_is_refused_unless_the_user_insists() {
    let (world, mut renamed) = (without_host(), crd("Renamed"));
    renamed["apiVersion"] = json!("apiextensions.k8s.io/v1");
    let version = |name: &str, field: &str| {
        let schema = json!({"type": "object", "properties": {field: {"type": "string"}}});
        json!({"name": name, "served": true, "storage": name == "v1", "schema": {"openAPIV3Schema": schema}})
    };
    renamed["spec"]["versions"] = json!([version("v1", "size"), version("v2", "storage")]);
    let config = describing(&world, json!([renamed]), json!([]));
    let install =
        |code, flag| exits(code, world.install(&guest_path("puppet")).args(["--config", &config, "--yes", flag]));
    let exists = || world.exists("CustomResourceDefinition", &text(&renamed["metadata"]["name"]));

    for flag in ["--print", "--crds=only"] {
        assert_mentions(&install(1, flag), &["v1 has .size (string) where v2 has not", "--allow-unconverted"]);
    }
    assert!(!exists());
    install(0, "--allow-unconverted");
    assert!(exists());
}

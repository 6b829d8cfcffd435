//! What `make generate` writes from the code.

use crate::support::*;

#[test]
fn the_committed_crds_are_the_generated_ones() {
    let committed = std::fs::read_to_string(repository().join("deploy/crds.yaml")).unwrap();
    assert!(succeeded(trimtab().arg("crds").output().unwrap()) == committed, "run `make generate`");
}

#[test]
fn the_shipped_go_bindings_are_generated() {
    let (mut resolve, mut files) =
        (wit_bindgen_core::wit_parser::Resolve::default(), wit_bindgen_core::Files::default());
    resolve.push_dir(repository().join("wit")).unwrap();
    let package = resolve.push_file(repository().join("guests/sdk/guest.wit")).unwrap();
    let world = resolve.select_world(&[package], None).unwrap();
    let options = wit_bindgen_go::Opts { pkg_name: Some("trimtab.dev/sdk/internal/wit".into()), ..Default::default() };
    if lacks("gofmt") {
        return;
    }
    options.build().generate(&mut resolve, world, &mut files).unwrap();
    for (name, content) in files.iter() {
        let path = repository().join("guests/sdk/go/internal/wit").join(name);
        if std::env::var_os("GENERATE").is_some() {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(&path, content).unwrap();
        }
        assert!(std::fs::read(&path).unwrap() == content, "{name} differs; run `make generate`");
    }
}

use wit_parser::Resolve;

use super::*;

fn fits(new: &str) -> bool {
    // Two packages cannot have the same version.
    let (old, mut resolve) = (released_text("reconciler.wit").replace("@0.1.0;", "@0.0.0;"), Resolve::new());
    let [old, new] = [&old, new].map(|text| {
        let package = resolve.push_str("reconciler.wit", text).unwrap();
        resolve.select_world(&[package], Some("reconciler")).unwrap()
    });
    wit_component::semver_check(resolve, old, new).is_ok()
}

#[test]
fn the_wit_has_only_gained_imports() {
    let present = std::fs::read_to_string(repository().join("wit/reconciler.wit")).unwrap();
    assert_mentions(&present, &["package trimtab:reconciler@0.1."]);
    assert!(fits(&present));
}

#[test]
fn a_new_import_passes_the_check_and_any_other_change_does_not() {
    let with = |old, new| fits(&released_text("reconciler.wit").replace(old, new));
    assert!(with("interface report {", "interface report { more: func();"));
    assert!(!with("interface guest {", "interface guest { more: func();"));
    assert!(!with("record page {", "record page { more: bool,"));
    assert!(!with("take-warnings: func", "warnings: func"));
}

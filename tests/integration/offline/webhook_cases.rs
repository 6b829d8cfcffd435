//! `trimtab test` on webhooks, with the example in `guests/database`.

use crate::support::*;

/// Tests a copy of the example after a shell command has edited it.
fn test_after(edit: &str) -> (i32, String) {
    interpreters();
    let folder = tempfile::tempdir().unwrap();
    let mut copy = std::process::Command::new("bash");
    copy.args(["-ec", &format!("cp -r \"$0\"/. .; {edit}")]).arg(repository().join("guests/database"));
    exits(0, copy.current_dir(&folder));
    outcome(trimtab().arg("test").current_dir(&folder))
}

#[test]
fn the_example_passes_its_cases() {
    let (code, said) = test_after("");
    assert!(code == 0 && said.contains("8 passed, 0 failed"), "{said}");
}

#[test]
fn a_lost_field_and_a_value_against_the_schema_fail_a_case_that_does_not_ask() {
    for (edit, code, mentions) in [
        (
            "sed -i 's/if field in spec/if False/' webhooks.py; rm tests/webhooks.yaml",
            1,
            ["spec.storage", "round trip"],
        ),
        (r#"sed -i 's/"1Gi"/"1GB"/' webhooks.py"#, 1, ["after mutate", "spec.storage against its schema"]),
        ("sed -i 's/storage: 2Gi/storage: 2/' tests/database.yaml", 2, ["spec.storage", "want string"]),
        ("sed -i 's/^to: .*/to: v3/' tests/webhooks.yaml", 2, ["has no version v3", "correct `to`"]),
    ] {
        let (actual, said) = test_after(edit);
        assert_eq!(actual, code, "{said}");
        assert_mentions(&said, &mentions);
    }
}

#[test]
fn a_webhook_in_the_other_languages_spelling_is_refused() {
    interpreters();
    let folder = tempfile::tempdir().unwrap();
    for (file, script, right) in [
        ("a.js", "export function validate() {}\nfunction validate_delete() {}", "name it validateDelete"),
        ("a.py", "def validate(): ...\ndef validateDelete(): ...", "name it validate_delete"),
    ] {
        std::fs::write(folder.path().join(file), script).unwrap();
        assert_mentions(&exits(1, trimtab().args(["inspect", file]).current_dir(&folder)), &[right]);
    }
}

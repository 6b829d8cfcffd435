//! What commands do before they look for a cluster.

use std::process::Command;

use crate::support::*;

#[test]
fn bash_completes_commands_and_flags_and_no_color_is_honoured() {
    let script = exits(0, trimtab().args(["completion", "bash"]));
    let asking = "COMP_WORDS=(trimtab new --l); COMP_CWORD=2; _trimtab trimtab --l new; echo \"${COMPREPLY[@]}\"";
    assert_eq!(exits(0, Command::new("bash").args(["-c", &format!("{script}\n{asking}")])), "--lang\n");

    let recording = repository().join("guests/website/tests/hello.json");
    let is_coloured = |no_color: &str| {
        let mut command = replay(&[recording.to_str().unwrap(), "--module", &guest_path("website-banner")]);
        exits(1, command.env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color)).contains('\u{1b}')
    };
    assert_eq!(["", "1"].map(is_coloured), [true, false]);
}

#[test]
fn a_bad_ansible_config_is_refused_with_its_cause() {
    let folder = tempfile::TempDir::new().unwrap();
    let cases = [
        (json!({"run": {"playbook": "both.yaml"}}), "exactly one of"),
        (json!({"onDelete": {"playbookContents": "text"}}), "operator.onDelete: error checking"),
        (json!({"period": "1s"}), "operator.period: \"1s\" is not a time of 10s or more"),
        (json!({"peroid": "1h"}), "unknown field `peroid`"),
        (json!({"for": {"apiVersion": "v1", "kind": "Secret"}}), "cannot be Secret"),
    ];
    for (more, mention) in cases {
        let path = folder.path().join("config.json");
        std::fs::write(&path, operator_config(more).to_string()).unwrap();
        let output = trimtab().args(["inspect", &guest_path("ansible"), "--config"]).arg(path).output();
        assert_mentions(&failed(output.unwrap()), &[mention]);
    }
}

#[test]
fn a_config_file_may_come_from_windows() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = "\u{feff}# a comment\r\ngreeting: grüß dich\r\n";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        std::fs::write(&file, bytes).unwrap();
        let objects =
            printed(&guest_path("tour"), &["--controller", "tour", "--config", file.path().to_str().unwrap()]);
        assert_eq!(objects[4]["spec"]["config"], json!({"greeting": "grüß dich"}));
    }
}

#[test]
fn inspect_runs_nothing_from_a_folder_and_a_build_says_that_it_does() {
    let (project, _) = Project::new("python --compiled", "stranger");
    let tool = project.folder.join(".venv/bin/componentize-py");
    std::fs::create_dir_all(tool.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink("/bin/false", &tool).unwrap();
    let said = exits(1, &mut project.command(&["inspect", "."]));
    assert!(said.contains("has not been built") && !said.contains("has failed"), "{said}");
    let said = exits(1, &mut project.command(&["install", ".", "--print"]));
    assert!(
        said.starts_with("Building ") && said.contains("outside the sandbox") && said.contains("has failed"),
        "{said}"
    );

    std::fs::copy(guest_path("website"), project.folder.join("dist/stranger.wasm")).unwrap();
    assert_mentions(&exits(0, &mut project.command(&["inspect", "."])), &["reconciles", "sources have changed"]);
}

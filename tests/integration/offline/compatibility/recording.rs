use super::*;

#[test]
fn a_released_recording_replays_exactly() {
    let folder = tempfile::TempDir::new().unwrap();
    let file = folder.path().join("recording.json");
    std::fs::write(&file, released("recording.json.gz")).unwrap();
    assert_mentions(&exits(0, &mut replay(&[file.to_str().unwrap()])), &["It is as recorded"]);
}

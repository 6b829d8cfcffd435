//! The example in `guests/database`.

use super::*;

impl World {
    /// The path of a copy in which each `(file, old, new)` is replaced.
    pub fn database_with(&self, edits: &[(&str, &str, &str)]) -> String {
        for name in ["children.py", "webhooks.py", "crd.yaml", "app.py"] {
            let mut text = std::fs::read_to_string(repository().join("guests/database").join(name)).unwrap();
            for (_, old, new) in edits.iter().filter(|edit| edit.0 == name) {
                assert_mentions(&text, &[old]);
                text = text.replace(old, new);
            }
            self.file(name, text);
        }
        self.folder.path().join("app.py").to_str().unwrap().into()
    }

    /// `name` is as for [`Api::path`].
    pub fn send_database(&self, method: &str, version: &str, name: &str, spec: Value) -> (u16, Value) {
        let (api_version, path) = (format!("example.trimtab.dev/{version}"), self.path("Database", name));
        let object = json!({"apiVersion": api_version, "kind": "Database", "metadata": {"name": name}, "spec": spec});
        let path = format!("{}?fieldManager=test&force=true", path.replace("/v2/", &format!("/{version}/")));
        self.send(method, &path, APPLY, &if spec.is_null() { spec } else { object })
    }
}

//! Running `trimtab` against a world.

use std::process::Command;

use super::*;

/// Its exit code, and all that it has printed.
pub fn outcome(command: &mut Command) -> (i32, String) {
    let output = command.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
pub fn exits(code: i32, command: &mut Command) -> String {
    let (actual, said) = outcome(command);
    assert_eq!(actual, code, "{said}");
    said
}

/// With no cluster to find.
pub fn replay(arguments: &[&str]) -> Command {
    let mut command = trimtab();
    command.env("KUBECONFIG", "/dev/null").arg("replay").args(arguments);
    command
}

impl World {
    /// As an administrator, in this namespace unless `arguments` name one.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = trimtab();
        command
            .env("KUBECONFIG", self.cluster.state.join("kubeconfig"))
            .current_dir(self.folder.path())
            .args(arguments);
        command.args(
            ["-n", &self.namespace]
                .into_iter()
                .filter(|_| !arguments.contains(&"-n") && !arguments.contains(&"--cluster")),
        );
        command
    }

    /// For a new ServiceAccount with these rights, which must let it get the Reconciler.
    pub fn kubeconfig_of(&self, name: &str, rules: &[Value]) -> String {
        self.apply(object("ServiceAccount", name, json!({})));
        self.apply(object("Role", name, json!({"rules": rules})));
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name});
        let subjects = json!([{"kind": "ServiceAccount", "name": name, "namespace": self.namespace}]);
        self.apply(object("RoleBinding", name, json!({"subjects": subjects, "roleRef": role})));
        let mut config: Value = serde_saphyr::from_str(&std::fs::read_to_string(&self.kubeconfig).unwrap()).unwrap();
        config["users"][0]["user"] = json!({"token": succeeded(self.kubectl(&["create", "token", name])).trim()});
        let kubeconfig = self.file(&format!("{name}.kubeconfig"), config.to_string());
        eventually(|| self.kubectl(&["--kubeconfig", &kubeconfig, "get", "reconciler", "main"]).status.success(), true);
        kubeconfig
    }

    /// Returns the file.
    #[track_caller]
    pub fn record(&self, object: &str, flags: &[&str]) -> String {
        let file = self.file(&format!("{}.json", fastrand::u64(..)), "");
        exits(0, &mut self.command(&[&["record", object, "--file", &file], flags].concat()));
        file
    }

    #[track_caller]
    pub fn assert_replays_exactly(&self, object: &str, flags: &[&str]) {
        let file = self.record(object, &[flags, &["--show-secrets"]].concat());
        let said = exits(0, &mut replay(&[&file]));
        println!("{said}");
        assert_mentions(&said, &["It is as recorded"]);
    }
}

/// What `install --print` makes of a module, with no cluster.
pub fn printed(module: &str, arguments: &[&str]) -> Vec<Value> {
    let output = trimtab().args(["install", module, "-n", "team", "--print"]).args(arguments).output().unwrap();
    serde_saphyr::from_multiple(&succeeded(output)).unwrap()
}

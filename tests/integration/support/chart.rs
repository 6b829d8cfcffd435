use std::process::Command;

use super::*;

impl World {
    /// Runs `helm VERB RELEASE CHART` for this world's cluster, with these values.
    pub fn helm(&self, verb: &str, release: &str, values: &Value) -> Command {
        let mut command = Command::new("helm");
        command.env("KUBECONFIG", self.cluster.state.join("kubeconfig")).env("HOME", self.folder.path());
        command.args(verb.split(' ')).arg(release).arg(repository().join("deploy/chart"));
        command.args(["--values", &self.file("values.json", values.to_string())]);
        command
    }
}

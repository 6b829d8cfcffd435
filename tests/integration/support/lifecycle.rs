//! Callers of a lifecycle server.

use std::process::Command;

use super::*;

pub fn lifecycle_blob(package: &str) -> Value {
    json!({"schema": "io.openshift.operators.lifecycles.v1alpha1", "package": package, "versions": [{"name": "1.0"}]})
}

impl World {
    /// The token of a new ServiceAccount, which is bound to the role that is shipped for consumers, or is not.
    pub fn consumer(&self, is_permitted: bool) -> String {
        let name = format!("consumer-{:08x}", fastrand::u32(..));
        self.apply(object("ServiceAccount", &name, json!({})));
        if is_permitted {
            succeeded(self.kubectl(&[
                "apply",
                "--server-side",
                "-f",
                repository().join("guests/olm/lifecycle/consumer.yaml").to_str().unwrap(),
            ]));
            let account = format!("--serviceaccount={}:{name}", self.namespace);
            succeeded(self.kubectl(&[
                "create",
                "clusterrolebinding",
                &name,
                "--clusterrole=lifecycle-server-consumer",
                &account,
            ]));
            self.await_right(&format!("system:serviceaccount:{}:{name}", self.namespace), "lifecycles");
        }
        succeeded(self.kubectl(&["create", "token", &name])).trim().to_owned()
    }
}

/// With an empty `token`, none is sent.
pub fn curl_as(url: &str, token: &str, more: &[&str]) -> (u16, String) {
    let bearer = ["--oauth2-bearer", token];
    curl(url, &[more, if token.is_empty() { &[] } else { &bearer }].concat())
}

/// `trimtab-olm lifecycle-server`, with the host's right to review tokens.
pub struct LifecycleServer {
    pub daemon: Daemon,
    pub port: String,
    health: String,
    pub certificate: String,
}

impl LifecycleServer {
    pub fn command(world: &World, catalog: &std::path::Path) -> Command {
        let (own, mut command) = (identity("localhost"), trimtab_olm());
        let [certificate, key] =
            [world.file("tls.crt", own.cert.pem()), world.file("tls.key", own.signing_key.serialize_pem())];
        command.args([
            "lifecycle-server",
            "start",
            "--listen=127.0.0.1:0",
            "--health=127.0.0.1:0",
            "--tls-cert",
            &certificate,
            "--tls-key",
            &key,
        ]);
        command.env("KUBECONFIG", &world.kubeconfig).arg("--fbc-path").arg(catalog);
        command
    }

    /// Returns once the catalog is read.
    pub fn start(world: &World, catalog: &std::path::Path, arguments: &[&str]) -> Self {
        let daemon = Daemon::spawn(Self::command(world, catalog).args(arguments));
        let (port, health) = (daemon.await_said("the API on 127.0.0.1:"), daemon.await_said("health on "));
        let server = Self {
            daemon,
            port,
            health,
            certificate: world.file("ca.crt", std::fs::read(world.folder.path().join("tls.crt")).unwrap()),
        };
        within(PATIENCE, || server.health("readyz").1.contains("being read"), false);
        server
    }

    pub fn ask(&self, path: &str, token: &str, more: &[&str]) -> (u16, String) {
        curl_as(
            &format!("https://localhost:{}{path}", self.port),
            token,
            &[&["--ipv4", "--cacert", &self.certificate], more].concat(),
        )
    }

    pub fn health(&self, path: &str) -> (u16, String) {
        curl(&format!("http://{}/{path}", self.health), &[])
    }
}

/// What the guest reads of OpenShift's `APIServer`. Under `make conformance` it is the real CRD.
pub fn api_server_crd() -> Value {
    if let Some(file) = data("lifecycle/crd/apiservers-Default.crd.yaml") {
        return serde_norway::from_slice(&std::fs::read(file).unwrap()).unwrap();
    }
    let spec = json!({"group": "config.openshift.io", "scope": "Cluster"});
    merged(crd("APIServer"), json!({"metadata": {"name": "apiservers.config.openshift.io"}, "spec": spec}))
}

pub fn set_tls_profile(api: &Api, profile: Value) {
    api.apply(object("APIServer", "cluster", json!({"spec": {"tlsSecurityProfile": profile}})));
}

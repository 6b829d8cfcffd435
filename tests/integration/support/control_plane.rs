use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{Arc, LazyLock},
};

use super::*;

/// A running `tests/cluster/control-plane`, which ends when this process does.
pub struct ControlPlane {
    pub state: PathBuf,
    pub admin: Api,
    launcher: Option<Child>,
}

/// A request of the host, from the API server's audit log.
#[derive(Debug)]
pub struct Audited {
    pub verb: String,
    /// With any subresource, as in `puppets/status`.
    pub resource: String,
    pub name: String,
    pub code: u64,
    pub impersonated: String,
    pub uri: String,
    /// A watch is logged when it opens and again when it closes.
    pub is_opening: bool,
}

impl Audited {
    /// A replica's Leases are its heartbeat, and do not count. A review is a question.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
            && self.resource != "leases"
            && !self.resource.ends_with("reviews")
            && !self.is_dry_run()
    }

    pub fn is_dry_run(&self) -> bool {
        self.uri.contains("dryRun=All")
    }
}

impl ControlPlane {
    pub fn shared() -> Arc<Self> {
        static SHARED: LazyLock<Arc<ControlPlane>> = LazyLock::new(ControlPlane::start);
        SHARED.clone()
    }

    pub fn start() -> Arc<Self> {
        let mut launcher = Command::new(repository().join("tests/cluster/control-plane"));
        let mut launcher = launcher.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut state = String::new();
        BufReader::new(launcher.stdout.take().unwrap()).read_line(&mut state).unwrap();
        assert!(!state.is_empty(), "the control plane did not start");
        let state = PathBuf::from(state.trim_end());
        let admin = Api::connect(&state.join("kubeconfig"));
        admin.add_crd(&crd("Puppet"));
        Arc::new(Self { state, admin, launcher: Some(launcher) })
    }

    /// The one of `tests/cluster/with-node`.
    pub fn of_the_node() -> Arc<Self> {
        let state = PathBuf::from(std::env::var_os("TRIMTAB_NODE").expect("run this with `make test-node`"));
        Arc::new(Self { admin: Api::connect(&state.join("kubeconfig")), state, launcher: None })
    }

    /// Kills the API server, and returns once another is ready.
    pub fn restart_api_server(&self) {
        self.restart_after("restart");
    }

    /// The same, with `back-up` or `restore` of etcd in between.
    pub fn restart_after(&self, command: &str) {
        writeln!(self.launcher.as_ref().unwrap().stdin.as_ref().unwrap(), "{command}").unwrap();
        within(Duration::from_secs(300), || std::fs::remove_file(self.state.join("restarted")).is_ok(), true);
    }

    /// The requests that mention `word`, such as a namespace.
    pub fn audit(&self, word: &str) -> Vec<Audited> {
        let lines = BufReader::new(File::open(self.state.join("audit.log")).unwrap()).lines().map(Result::unwrap);
        // The last line may be half written.
        let events =
            lines.filter(|line| line.contains(word)).filter_map(|line| serde_json::from_str::<Value>(&line).ok());
        let audited = events.map(|event| Audited {
            verb: text(&event["verb"]),
            resource: match text(&event["objectRef"]["subresource"]).as_str() {
                "" => text(&event["objectRef"]["resource"]),
                subresource => format!("{}/{subresource}", text(&event["objectRef"]["resource"])),
            },
            name: text(&event["objectRef"]["name"]),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
            impersonated: text(&event["impersonatedUser"]["username"]),
            uri: text(&event["requestURI"]),
            is_opening: event["stage"] == "ResponseStarted",
        });
        audited.collect()
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        if let Some(launcher) = &mut self.launcher {
            drop(launcher.stdin.take());
            launcher.wait().unwrap();
        }
    }
}

/// A namespaced kind in `test.trimtab.dev` that holds nearly anything.
pub fn crd(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let free = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let status = merged(free.clone(), json!({"properties": {"count": {"type": "integer", "minimum": 0}}}));
    json!({
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.test.trimtab.dev")},
        "spec": {
            "group": "test.trimtab.dev",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": free, "status": status}}},
            }],
        },
    })
}

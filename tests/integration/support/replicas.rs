//! What a host shows of itself: its Leases, and what it serves on `--listen`.

use std::process::Command;

use super::*;

pub const LISTEN: &str = "--listen=127.0.0.1:0";
pub const WEBHOOKS: &str = "--webhook-listen=127.0.0.1:0";

/// The status and the body. The status is 0 if no answer came.
pub fn curl(url: &str, more: &[&str]) -> (u16, String) {
    let mut command = Command::new("curl");
    command.args(["--silent", "--noproxy", "*", "--max-time", "30", "--write-out", "%{http_code}", url]).args(more);
    let mut body = String::from_utf8(command.output().unwrap().stdout).unwrap();
    let code = body.split_off(body.len() - 3);
    (code.parse().unwrap(), body)
}

/// The sum of the samples called `name` whose labels include `labels`, if there are any.
pub fn sample(metrics: &str, name: &str, labels: &[&str]) -> Option<f64> {
    let is_wanted =
        |line: &&str| line.split(['{', ' ']).next() == Some(name) && labels.iter().all(|it| line.contains(it));
    metrics.lines().filter(is_wanted).map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).reduce(|a, b| a + b)
}

impl World {
    /// Where the host last said that it listens.
    pub fn address(&self) -> String {
        let said = || Some(self.log().rsplit_once("listening address=")?.1.split_once('\n')?.0.to_owned());
        eventually(|| said().is_some(), true);
        said().unwrap()
    }

    pub fn fetch(&self, path: &str) -> (u16, String) {
        curl(&format!("http://{}{path}", self.address()), &[])
    }

    pub fn metrics(&self) -> String {
        self.fetch("/metrics").1
    }

    /// Null if there is none.
    pub fn own_lease(&self) -> Value {
        self.at_home().get("Lease", &format!("replica-{}", self.replica_name))
    }

    pub fn has_joined(&self) -> bool {
        !text(&self.own_lease()["metadata"]["annotations"]["trimtab.dev/serves"]).is_empty()
    }

    /// Null if there is none.
    pub fn lease_of(&self, reconciler: &str) -> Value {
        let owner = format!("{}/{reconciler}", self.namespace);
        let mut leases = self.at_home().list("Lease").into_iter();
        leases.find(|lease| lease["metadata"]["annotations"]["trimtab.dev/owner"] == owner).unwrap_or_default()
    }

    /// The name of the replica that holds a Reconciler; empty if none does.
    pub fn holder(&self, reconciler: &str) -> String {
        text(&self.lease_of(reconciler)["spec"]["holderIdentity"]).split('_').next().unwrap().to_owned()
    }

    pub fn await_holder(&self, reconciler: &str) -> String {
        let mut holder = String::new();
        let look = || {
            holder = self.holder(reconciler);
            holder.is_empty()
        };
        eventually(look, false);
        holder
    }

    /// Starts another replica, and returns once it has its Lease.
    pub fn add_replica(&self, name: &str) -> Self {
        let mut other = self.for_replica(name);
        other.start_host();
        eventually(|| other.has_joined(), true);
        other
    }

    /// Two replicas that are running the puppet guest, with its holder first.
    pub fn holder_and_standby(mut self, spec: Value) -> [Self; 2] {
        eventually(|| self.has_joined(), true);
        let mut other = self.add_replica("other");
        self.run_puppet(spec);
        if self.await_holder("main") == other.replica_name {
            std::mem::swap(&mut self, &mut other);
        }
        [self, other]
    }
}

/// Writes a self-signed `tls.crt` and `tls.key` for `name`, such as `DNS:example`.
pub fn issue_certificate(folder: &std::path::Path, name: &str) {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=trimtab";
    let request = format!("{request} -keyout tls.key -out tls.crt -addext subjectAltName={name}");
    succeeded(Command::new("openssl").args(request.split(' ')).current_dir(folder).output().unwrap());
}

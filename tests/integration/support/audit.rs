//! The host's requests, from the API server's audit log.

use std::{
    collections::HashSet,
    fs::File,
    io::{BufRead, BufReader, Seek, SeekFrom},
    sync::Mutex,
};

use super::*;

#[derive(Clone, Debug)]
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
    /// In RFC 3339, which sorts as text.
    received: String,
}

impl Audited {
    fn of(event: &Value) -> Self {
        Self {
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
            received: text(&event["requestReceivedTimestamp"]),
        }
    }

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

/// Follows the log from its present end, for the requests that mention a word.
pub struct Audit(Mutex<Reader>);

struct Reader {
    word: String,
    log: BufReader<File>,
    /// As much as has been written of the last one.
    line: Vec<u8>,
    /// The IDs of the requests that have arrived and have no answer yet.
    pending: HashSet<String>,
    answered: Vec<Audited>,
}

impl Audit {
    pub fn follow(cluster: &ControlPlane, word: &str) -> Self {
        let mut log = BufReader::new(File::open(cluster.state.join("audit.log")).unwrap());
        log.seek(SeekFrom::End(0)).unwrap();
        Self(Mutex::new(Reader {
            word: word.into(),
            log,
            line: Vec::new(),
            pending: HashSet::new(),
            answered: Vec::new(),
        }))
    }

    /// All that the server has begun on, in that order.
    ///
    /// A test can see the effect of a request before its answer is logged, but not before its
    /// arrival is. So this waits for the answers to those that have arrived.
    pub fn requests(&self) -> Vec<Audited> {
        let mut reader = self.0.lock().unwrap();
        reader.read_on();
        let arrived = reader.pending.clone();
        let unanswered = || {
            reader.read_on();
            reader.pending.intersection(&arrived).count()
        };
        eventually(unanswered, 0);
        reader.answered.sort_by(|one, other| one.received.cmp(&other.received));
        reader.answered.clone()
    }
}

impl Reader {
    fn read_on(&mut self) {
        while self.log.read_until(b'\n', &mut self.line).unwrap() > 0 && self.line.ends_with(b"\n") {
            let line = std::mem::take(&mut self.line);
            let line = String::from_utf8_lossy(&line);
            if line.ends_with("killed\n") {
                self.pending.clear();
            } else if line.contains(&self.word)
                // Reading may have begun in the middle of a line.
                && let Ok(event) = serde_json::from_str::<Value>(&line)
            {
                self.note(&event);
            }
        }
    }

    fn note(&mut self, event: &Value) {
        if event["stage"] == "RequestReceived" {
            self.pending.insert(text(&event["auditID"]));
        } else {
            self.pending.remove(&text(&event["auditID"]));
            self.answered.push(Audited::of(event));
        }
    }
}

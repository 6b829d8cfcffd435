//! A guest's recent log, kept in memory for `trimtab logs`. It is bounded in size, so the oldest lines go, and all go
//! at a restart.

use std::collections::VecDeque;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use trimtab_api::{LogLine, LogRequest, Logs};
use trimtab_core::{Key, Level, memory::Charge};

/// All of it must fit in the Reconciler's status, even if every byte needs escaping.
const MAX_BYTES: usize = 256 << 10;
/// What a line takes beyond its text.
const OVERHEAD: usize = 128;

pub(crate) struct LogBuffer(Mutex<Lines>);

struct Lines {
    lines: VecDeque<(Timestamp, LogLine)>,
    bytes: usize,
    memory: Charge,
}

fn size(line: &LogLine) -> usize {
    OVERHEAD + line.object.len() + line.message.len() + line.fields.len()
}

impl LogBuffer {
    pub fn new(memory: Charge) -> Self {
        Self(Mutex::new(Lines { lines: VecDeque::new(), bytes: 0, memory }))
    }

    /// The text must be printable already.
    pub fn add(&self, level: Level, object: &Key, message: String, fields: String) {
        let mut all = self.0.lock();
        // Times only rise, so that a reader can ask for what came after the last line that it saw.
        let next = all.lines.back().and_then(|(last, _)| last.checked_add(SignedDuration::from_nanos(1)).ok());
        let time = Timestamp::now().max(next.unwrap_or_default());
        let level = format!("{level:?}").to_lowercase();
        let line = LogLine { time: format!("{time:.9}"), level, object: object.to_string(), message, fields };
        all.bytes += size(&line);
        all.lines.push_back((time, line));
        let bytes = all.bytes.min(MAX_BYTES);
        all.memory.set(bytes);
        while all.bytes > MAX_BYTES
            && let Some((_, oldest)) = all.lines.pop_front()
        {
            all.bytes -= size(&oldest);
        }
    }

    pub fn answer(&self, request: &LogRequest) -> Logs {
        let all = self.0.lock();
        let wanted = all.lines.iter().filter(|(time, _)| Some(*time) > request.after);
        Logs { request: request.id.clone(), lines: wanted.map(|(_, line)| line.clone()).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_lines_go_and_a_reader_can_resume_after_any() {
        let logs = LogBuffer::new(trimtab_core::memory::Account::default().charge());
        for n in 0..5000 {
            logs.add(Level::Info, &Key::new("a", "b"), format!("{n:\"<100}"), String::new());
        }
        let all = logs.answer(&"x".parse().unwrap());
        assert!(all.lines.len() > 1000 && serde_json::to_vec(&all).unwrap().len() < 2 * MAX_BYTES);
        assert!(all.lines.last().unwrap().message.starts_with("4999"));
        let rest = logs.answer(&format!("y@{}", all.lines[10].time).parse().unwrap());
        assert_eq!(rest.lines, all.lines[11..]);
    }
}

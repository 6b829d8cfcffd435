//! Reads one file's blobs, holding only one at a time.

use std::{collections::HashSet, io::Read};

use serde_json::Value;

/// Twice what a bundle may be, which covers its manifests in base64.
const MAX_BLOB: usize = 2 * olm_bundle::MAX_SIZE;
const CHUNK: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Unreadable(#[from] std::io::Error),
    #[error("{0}")]
    Malformed(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Blob {
    pub schema: String,
    /// For an `olm.package`, its name.
    pub package: String,
    pub name: String,
    pub value: Value,
}

impl Blob {
    /// The three fields that every blob may have are found in any case, as Go finds them.
    pub fn new(value: Value) -> Result<Self, String> {
        let (fields, mut seen) = (value.as_object().ok_or("it is not a mapping")?, HashSet::new());
        if let Some(twin) = fields.keys().find(|key| !seen.insert(key.to_lowercase())) {
            return Err(format!("the key {twin:?} differs from another only by case"));
        }
        let field = |name: &str| match fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)) {
            None | Some((_, Value::Null)) => Ok(String::new()),
            Some((_, Value::String(text))) => Ok(text.clone()),
            Some(_) => Err(format!("its {name} is not text")),
        };
        let (schema, package, name) = (field("schema")?, field("package")?, field("name")?);
        Ok(Self { package: if schema == "olm.package" { name.clone() } else { package }, schema, name, value })
    }
}

/// JSON objects one after another, YAML documents, or both. It ends after a fault.
pub struct Blobs<R> {
    /// `None` once it is all read.
    reader: Option<R>,
    buffer: Vec<u8>,
    /// Of what is yet to be parsed.
    start: usize,
    line: usize,
    /// Documents that have been parsed, last first, and the line where their text began.
    parsed: (Vec<Value>, usize),
}

impl<R: Read> Blobs<R> {
    pub fn new(reader: R) -> Self {
        Self { reader: Some(reader), buffer: Vec::new(), start: 0, line: 1, parsed: (Vec::new(), 1) }
    }

    fn advance(&mut self) -> Result<Option<Blob>, Fault> {
        loop {
            let malformed = |line: usize, why: String| {
                Fault::Malformed(format!("in the document that starts at line {line}: {why}"))
            };
            if let Some(value) = self.parsed.0.pop() {
                return Blob::new(value).map(Some).map_err(|why| malformed(self.parsed.1, why));
            }
            let rest = &self.buffer[self.start..];
            if rest.is_empty() && self.reader.is_none() {
                return Ok(None);
            }
            let lines = |bytes: &[u8]| memchr::memchr_iter(b'\n', bytes).count();
            let line = self.line + lines(&rest[..rest.len() - rest.trim_ascii_start().len()]);
            match split_off(rest, self.reader.is_none()).map_err(|why| malformed(line, why))? {
                Some((length, mut values)) => {
                    values.reverse();
                    (self.parsed, self.line, self.start) =
                        ((values, line), self.line + lines(&rest[..length]), self.start + length);
                }
                None if rest.len() > MAX_BLOB => {
                    return Err(malformed(line, format!("it is over the limit of {} MiB", MAX_BLOB >> 20)));
                }
                None => self.fill()?,
            }
        }
    }

    /// Each time by half of what there is, so that a long document is not parsed over and over.
    fn fill(&mut self) -> std::io::Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        let wanted = CHUNK.max(self.buffer.len() / 2);
        self.buffer.reserve_exact(wanted);
        if let Some(reader) = &mut self.reader
            && reader.take(wanted as u64).read_to_end(&mut self.buffer)? < wanted
        {
            self.reader = None;
        }
        Ok(())
    }
}

impl<R: Read> Iterator for Blobs<R> {
    type Item = Result<Blob, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.advance();
        if next.is_err() {
            (self.reader, self.start, self.parsed.0) = (None, self.buffer.len(), Vec::new());
        }
        next.transpose()
    }
}

/// The length of the first document in `bytes` and what it holds, or `None` if more must be read.
fn split_off(bytes: &[u8], is_all: bool) -> Result<Option<(usize, Vec<Value>)>, String> {
    const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
    if bytes.starts_with(BYTE_ORDER_MARK) {
        return Ok(Some((BYTE_ORDER_MARK.len(), Vec::new())));
    }
    let content = bytes.trim_ascii_start();
    if content.strip_prefix(b"{").is_some_and(|inside| matches!(inside.trim_ascii_start().first(), Some(b'"' | b'}'))) {
        let mut values = serde_json::Deserializer::from_slice(content).into_iter();
        return match values.next().transpose() {
            Ok(value) => Ok(Some((bytes.len() - content.len() + values.byte_offset(), Vec::from_iter(value)))),
            Err(error) if error.is_eof() && !is_all => Ok(None),
            Err(error) => Err(format!("it is not valid JSON: {error}")),
        };
    }
    // YAML allows this line nowhere but between documents, not even in a quoted text.
    let marker =
        memchr::memmem::find_iter(bytes, "\n---").find(|at| bytes.get(at + 4).is_some_and(u8::is_ascii_whitespace));
    let Some(length) = marker.map(|at| at + 1).or(is_all.then_some(bytes.len())) else { return Ok(None) };
    let text = str::from_utf8(&bytes[..length]).map_err(|_| "it is not text in UTF-8")?;
    if text.lines().all(|line| line.starts_with('%') || line.trim().is_empty() || line.trim_start().starts_with('#')) {
        return Ok(Some((length, Vec::new())));
    }
    Ok(Some((length, olm_bundle::yaml::documents(text).map_err(|error| error.0)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> Vec<String> {
        Blobs::new(text.as_bytes()).map(|blob| blob.map_or_else(|fault| fault.to_string(), |blob| blob.name)).collect()
    }

    #[test]
    fn json_and_yaml_are_read_in_every_usual_form() {
        let forms = [
            "{\"name\":\"a\"}{\n\t\"Name\": \"b\"\n}\n",
            "\u{feff}# note\r\n---\r\nname: a\r\n---\r\n---\r\n  name: b\r\n  more: |\r\n    ---\r\n...\r\n",
            "%YAML 1.1\n--- {name: a}\n---\n{\"name\": \"b\"}\n---",
            "{\"name\": \"a\"}\n---\n{name: b}",
        ];
        for text in forms {
            assert_eq!(names(text), ["a", "b"], "{text}");
        }
        assert!(names("").is_empty() && names("\n# nothing\n").is_empty());
    }

    #[test]
    fn a_document_is_whole_wherever_a_chunk_ends_in_it() {
        for (start, end) in
            [("{\"x\":\"", "é\\ud83d\\ude00\",\"y\":[-1.5e3,true]} {\"name\":\"b\"}"), ("x: ", "é\n---\nname: b")]
        {
            for back in 0..end.len() {
                let text = format!("{start}{}{end}", "x".repeat(CHUNK - start.len() - back));
                assert_eq!(names(&text), ["", "b"], "{back} before the end of {end}");
            }
        }
    }

    #[test]
    fn a_fault_names_its_line_and_ends_the_file() {
        let faults = [
            ("{\"name\":\"a\"}\n\n{\"name\" 1}{\"name\":\"c\"}", "line 3: it is not valid JSON"),
            ("name: a\n---\nname: 1\n---\nname: c", "line 2: its name is not text"),
            ("name: a\n---\n{x: 1, X: 2}", "only by case"),
            ("name: a\n---\n- b", "not a mapping"),
        ];
        for (text, mention) in faults {
            let read = names(text);
            assert!(read.len() == 2 && read[0] == "a" && read[1].contains(mention), "{read:?}");
        }
        let endless = Blobs::new(b"{\"a\":\"".chain(std::io::repeat(b'x'))).next().unwrap();
        assert!(endless.unwrap_err().to_string().contains("over the limit of 64 MiB"));
    }
}

//! What a script can use, and what it is told when it cannot.

use crate::support::*;

fn inspect(files: &[(&str, &str)]) -> (i32, String) {
    interpreters();
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    outcome(trimtab().arg("inspect").arg(folder.path().join(files[0].0)))
}

#[test]
fn python_has_its_standard_library_yaml_and_its_files() {
    let script = r#"
import difflib, email.message, fractions, gzip, html, os, queue, sqlite3, statistics, tarfile, uuid, xml.dom.minidom
import logging, yaml, zoneinfo
from datetime import datetime
from pathlib import Path
assert queue.OWN and yaml.safe_load(open("a.yaml")) == {"k": "ü"} and Path(__file__).with_name("a.yaml").exists()
assert not os.path.exists("/etc/passwd") and [it.name for it in Path().glob("*.yaml")] == ["a.yaml"]
assert datetime(2030, 7, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Paris")).utcoffset().seconds == 7200
logging.info("at the top")
assert gzip.decompress(gzip.compress(b"x")) == b"x" and "ü".encode("idna") == b"xn--tda"
assert datetime.strptime("2030", "%Y").year == 2030 and uuid.uuid4() != uuid.uuid4()
assert sqlite3.connect(":memory:").execute("select 2").fetchone() == (2,)
def reconcile(cx, obj): ...
"#;
    let (code, said) = inspect(&[("app.py", script), ("a.yaml", "\u{feff}k: ü\r\n"), ("queue.py", "OWN = True")]);
    assert_eq!(code, 0, "{said}");
}

#[test]
fn javascript_has_what_authors_expect_and_its_files() {
    let script = r#"
import text from "./a.yaml";
import data from "./a.json";
const same = (a, b) => { if (JSON.stringify(a) !== JSON.stringify(b)) throw new Error(`${a} is not ${b}`); };
const decode = (...bytes) => new TextDecoder().decode(new Uint8Array(bytes));
same([text, data], ["k: ü\n", [1]]);
same([...new TextEncoder().encode("ü😀\ud800")], [195, 188, 240, 159, 152, 128, 239, 191, 189]);
same(decode(239, 187, 191, 195, 188, 255, 240, 159, 65, 237, 160, 128), "ü\ufffd\ufffdA\ufffd\ufffd\ufffd");
const decoder = new TextDecoder();
same([decoder.decode(new Uint8Array([65, 195]), { stream: true }), decoder.decode(new Uint8Array([188]))], ["A", "ü"]);
same([...structuredClone(new Map([[1, [2]]]))], [[1, [2]]]);
same(new URL("../b?x=a+b", "https://example.org/a/c").searchParams.get("x"), "a b");
same(atob(btoa("a")), "a");
same(/^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/.test(crypto.randomUUID()), true);
console.log("async function in a string"); // async () => in a comment
export function reconcile() {}
"#;
    let (code, said) = inspect(&[("app.js", script), ("a.yaml", "\u{feff}k: ü\r\n"), ("a.json", "[1]")]);
    assert_eq!(code, 0, "{said}");
}

#[test]
fn a_script_that_cannot_load_says_why_and_where() {
    for (name, script, mention) in [
        ("a.py", "\nimport requests", "no sockets; use cx.http at <module> (a.py:2)"),
        ("a.py", "from urllib import request", "use cx.http"),
        ("a.py", "import subprocess", "no processes"),
        ("a.py", "import jinja2", "add jinja2.py, or compile it"),
        ("a.py", "import tkinter", "not built for the sandbox"),
        ("a.py", "open('b', 'w')", "cannot write files"),
        ("a.py", "if True:\n\tx = 1\n        y = 2", "a.py:3: TabError"),
        ("a.py", "x\0=\0", "save it as UTF-8"),
        ("a.py", "import sys; sys.exit(1)", "SystemExit"),
        ("a.py", "class A:\n  async def f(): ...", "a.py:2: every call is synchronous"),
        ("a.py", "raise KeyError() from OSError('why')", "from OSError: why"),
        ("a.js", "\n[].forEach(async (it) => it)", "a.js:2: every call is synchronous"),
        ("a.js", "Promise.resolve().then(() => 1)", "every call is synchronous"),
        ("a.js", "import { converged as c, progresing } from 'trimtab'", "a.js:1: trimtab has no progresing"),
        ("a.js", "throw { code: 1 }", r#"{"code":1}"#),
        ("a.py", "", "defines neither reconcile"),
        ("a.js", "\nimport fs from 'node:fs';", "cannot import node:fs"),
        ("a.js", "let a;\n\nlet a;", "a.js:3: SyntaxError"),
        ("a.js", "\nnull.x", "(a.js:2)"),
        ("a.js", "const f = () => f() + 1; f()", "stack"),
        ("a.js", "", "defines neither reconcile"),
    ] {
        let (code, said) = inspect(&[(name, script)]);
        assert!(code == 1 && said.contains("fix the script") && said.contains(mention), "{script}: {said}");
    }
}

#[test]
fn a_trimtab_without_an_interpreter_says_how_to_get_it() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.py"), "").unwrap();
    let said = exits(1, trimtab().args(["inspect", "a.py"]).current_dir(&folder).env("TRIMTAB_INTERPRETERS", "."));
    assert_mentions(&said, &["python.wasm", "make interpreters"]);
}

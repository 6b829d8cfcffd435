//! Guests that misbehave, each with what its own status must say about it.

use super::*;

pub struct Misdeed {
    pub name: &'static str,
    /// The spec of a Puppet.
    pub script: Value,
    pub reason: &'static str,
    pub mention: &'static str,
}

/// Limits under which each is soon stopped.
pub fn tight_limits() -> Value {
    json!({"limits": {"memory": "64Mi", "cpuTime": "5s", "timeout": "40s"}})
}

/// Rights that leave out Secrets, and that include making Roles.
pub fn ordinary_rules() -> Vec<Value> {
    [
        least_rules(),
        vec![rule(&["configmaps", "roles", "rolebindings"], &["get", "list", "watch", "create", "patch", "delete"])],
    ]
    .concat()
}

pub fn misdeeds() -> Vec<Misdeed> {
    let doing =
        |name, step: Value, reason, mention| Misdeed { name, script: json!({"steps": [step]}), reason, mention };
    let for_ever = |step: Value| json!({"op": "repeat", "step": step});
    let all_powerful = object("Role", "mine", json!({"rules": [rule(&["*"], &["*"])]}));
    let owner =
        json!({"apiVersion": "v1", "kind": "Namespace", "name": "default", "uid": "forged", "controller": true});
    let nested = format!("{}{}", r#"{"a":"#.repeat(5000), "}".repeat(5000));
    vec![
        doing("loops", json!({"op": "spin"}), "CpuLimitExceeded", "spec.limits.cpuTime"),
        doing("grows", json!({"op": "allocate", "amount": 1024}), "MemoryLimitExceeded", "spec.limits.memory"),
        doing("recurses", json!({"op": "recurse"}), "GuestTrapped", "fix the module"),
        doing("sleeps", json!({"op": "sleep", "amount": 3_600_000}), "TimeoutExceeded", "spec.limits.timeout"),
        doing("sends-huge", json!({"op": "huge", "amount": 4}), "InvalidOutput", "limit of 3Mi"),
        Misdeed {
            name: "returns-huge",
            script: json!({"status": "huge"}),
            reason: "InvalidOutput",
            mention: "limit of 3Mi",
        },
        doing("sends-nested", ensure(json!(nested)), "InvalidOutput", "recursion limit"),
        Misdeed {
            name: "returns-nested",
            script: json!({"status": nested}),
            reason: "InvalidOutput",
            mention: "recursion limit",
        },
        doing("names-huge", step("keep", "ConfigMap", &"n".repeat(40_000)), "BudgetExceeded", "names and options"),
        doing("floods-logs", for_ever(json!({"op": "log", "message": "flood"})), "BudgetExceeded", "log lines"),
        doing(
            "floods-events",
            for_ever(json!({"op": "event", "reason": "Flood", "message": "again"})),
            "BudgetExceeded",
            "Events",
        ),
        doing("floods-calls", for_ever(step("discover", "ConfigMap", "")), "BudgetExceeded", "--max-calls"),
        doing(
            "floods-writes",
            for_ever(json!({"op": "apply", "object": config_map("$name", "$n")})),
            "BudgetExceeded",
            "--max-writes",
        ),
        doing("reads-secrets", step("list", "Secret", ""), "Forbidden", "cannot list resource \"secrets\""),
        doing(
            "reads-abroad",
            merged(step("get", "ConfigMap", "x"), json!({"namespace": "kube-system"})),
            "Forbidden",
            "stays in",
        ),
        doing("grants-itself", json!({"op": "create", "object": all_powerful}), "Forbidden", "not currently held"),
        doing(
            "forges-owner",
            ensure(merged(config_map("x", ""), json!({"metadata": {"ownerReferences": [owner]}}))),
            "InvalidOutput",
            "names a controller",
        ),
    ]
}

/// A few hundred kilobytes that gunzip to 512 MiB.
pub fn gzip_bomb() -> Vec<u8> {
    let mut zeros = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    zeros.write_all(&vec![0; 1 << 20]).unwrap();
    [gzip(b"\0asm\x0d\0\x01\0"), zeros.finish().unwrap().repeat(512)].concat()
}

/// A valid component of a hundred million bytes of code, gzipped to fit a ConfigMap.
pub fn slow_to_compile() -> Vec<u8> {
    let body = "(if (local.get 0) (then (local.set 0 (i32.load (local.get 0)))))".repeat(10_000);
    let module = wat::parse_str(format!("(component (core module (memory 1) (func (param i32) {body})))")).unwrap();
    let (header, section) = module.split_at(8);
    [gzip(header), gzip(section).repeat(300)].concat()
}

/// The puppet guest, with a core module beside it that grows a table as it starts.
pub fn table_grower() -> Vec<u8> {
    let grower = "(core module $m (table 1 funcref) (func $grow (loop (br_if 0 (table.grow (ref.null func) (i32.const 1000))))) (start $grow))";
    let nested = wat::parse_str(format!("(component (component {grower} (core instance (instantiate $m))))")).unwrap();
    let puppet = guest("puppet");
    // Two more sections: that nested component, and an instance of it. Its index follows any others.
    let others = wasm_components(&puppet);
    [&puppet[..], &nested[8..], &[5, 4, 1, 0, others, 0]].concat()
}

/// A component with an element segment that each instance would copy.
pub fn element_hoarder() -> Vec<u8> {
    wat::parse_str(format!("(component (core module (elem funcref {})))", "(ref.null func)".repeat(2049))).unwrap()
}

/// How many components are nested directly in `component`.
fn wasm_components(component: &[u8]) -> u8 {
    let (mut rest, mut count) = (&component[8..], 0);
    while let [id, more @ ..] = rest {
        let digits = more.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1;
        let size = more[..digits].iter().rev().fold(0, |size, byte| size << 7 | usize::from(byte & 0x7f));
        count += u8::from(*id == 4);
        rest = &more[digits + size..];
    }
    count
}

/// What the Reconciler's status says of an object, as `REASON: MESSAGE`.
pub fn failing(world: &World, name: &str) -> String {
    let listed = world.field("Reconciler", "main", "/status/failing/objects");
    let entry = listed.as_array().into_iter().flatten().find(|it| text(&it["name"]).ends_with(&format!("/{name}")));
    entry.map(|it| format!("{}: {}", text(&it["reason"]), text(&it["message"]))).unwrap_or_default()
}

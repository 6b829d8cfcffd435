//! The host's log and traces, and what a tenant sees of its guest's.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    process::{Command, Stdio},
    sync::{Arc, Mutex},
};

use opentelemetry_proto::tonic::{collector::trace::v1::ExportTraceServiceRequest, trace::v1::Span};
use prost::Message;

use crate::support::*;

fn say(message: &str) -> Value {
    json!({"op": "log", "message": message})
}

/// `trimtab logs main` for `world`, as someone whose only right is to edit Reconcilers in `home`.
fn logs_as_tenant(home: &World, world: &World) -> Command {
    let mut command = trimtab();
    let kubeconfig = home.kubeconfig_of("tenant", &[rule(&["reconcilers"], &["get", "patch"])]);
    command.env("KUBECONFIG", kubeconfig).args(["logs", "main", "-n", &world.namespace]);
    command
}

#[test]
fn a_tenant_reads_its_own_guests_log_and_nobody_elses() {
    let [ours, theirs] = World::sharing_a_host(&[]);
    for (world, words) in [(&ours, "our words\u{1b}[2J"), (&theirs, "their words")] {
        world.run_puppet(json!({}));
        world.play("parent", &[say(words)]);
    }
    ours.set_puppet("unlucky", json!({"verdict": "terminal"}));
    ours.await_event("unlucky", "Scripted");

    let log = succeeded(logs_as_tenant(&ours, &ours).output().unwrap());
    assert_mentions(
        &log,
        &[&format!(r"INFO  {}/parent: our words\u{{1b}}[2J", ours.namespace), "/unlucky: Scripted: as told"],
    );
    assert!(!log.contains("their words") && !log.contains(&theirs.namespace), "{log}");
    eventually(|| ours.get("Reconciler", "main").to_string().contains("our words"), false);

    let last = succeeded(logs_as_tenant(&ours, &ours).args(["--tail=1", "-o=json"]).output().unwrap());
    assert_eq!(serde_json::from_str::<Value>(&last).unwrap()["level"], "error");
    assert_mentions(&failed(logs_as_tenant(&ours, &theirs).output().unwrap()), &["forbidden"]);
}

#[test]
fn following_shows_each_line_once_and_says_when_no_host_answers() {
    let mut world = World::with_puppet(json!({}));
    world.play("first", &[say("one")]);
    let mut follower = logs_as_tenant(&world, &world);
    let mut follower =
        follower.args(["--follow", "--timeout=10s"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut seen = Vec::new();
    for line in lines {
        seen.push(line.clone());
        if line.ends_with(": one") && !world.exists("Puppet", "second") {
            world.play("second", &[say("two")]);
        } else if line.ends_with(": two") && world.has_joined() {
            world.stop_host();
        }
    }
    assert!(seen.is_sorted_by(|earlier, later| earlier < later) && !world.has_joined(), "{seen:?}");
    assert_mentions(&failed(follower.wait_with_output().unwrap()), &["no host has answered"]);
}

#[test]
fn json_logs_are_one_object_a_line_and_say_whose_they_are() {
    let world = World::new(&["--log-format", "json"]);
    world.run_puppet(json!({}));
    world.play("parent", &[json!({"op": "log", "message": "say \"hi\"\n"})]);
    let log = world.log();
    let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let lines: Vec<Value> = whole_lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    let said = lines.iter().find(|line| line["message"] == r#"say "hi"\n"#).unwrap();
    assert_eq!(said["target"], "guest");
    assert_eq!(said["span"]["object"], format!("{}/parent", world.namespace));
}

/// Takes what is posted to `/v1/traces`, and returns its URL.
fn collector(spans: Arc<Mutex<Vec<Span>>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten().map(BufReader::new) {
            let head: Vec<_> = (&mut client).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            assert_eq!(head[0], "POST /v1/traces HTTP/1.1");
            let mut body =
                vec![0; head.iter().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok()).unwrap()];
            client.read_exact(&mut body).unwrap();
            let resources = ExportTraceServiceRequest::decode(&*body).unwrap().resource_spans.into_iter();
            spans.lock().unwrap().extend(resources.flat_map(|it| it.scope_spans).flat_map(|it| it.spans));
            client.get_mut().write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").unwrap();
        }
    });
    url
}

#[test]
fn each_run_is_a_trace_with_a_span_for_each_host_call() {
    let spans = Arc::default();
    let mut world = World::new(&["--otlp-endpoint", &collector(Arc::clone(&spans))]);
    world.run_puppet(json!({}));
    let forbidden = attempt(merged(step("get", "Secret", "x"), json!({"namespace": "default"})));
    world.play("parent", &[ensure(config_map("child", "made")), forbidden]);
    world.stop_host();

    let spans = spans.lock().unwrap();
    let run = spans.iter().filter(|span| span.name == "run").min_by_key(|span| span.start_time_unix_nano).unwrap();
    assert!(run.parent_span_id.is_empty());
    let names = ["main", "parent"].map(|name| format!("{}/{name}", world.namespace));
    assert_mentions(
        &format!("{:?}", run.attributes),
        &[&names[0], &names[1], &text(&world.active("revision")), "converged"],
    );
    let calls: Vec<_> = spans.iter().filter(|span| span.parent_span_id == run.span_id && span.name != "log").collect();
    assert_eq!(Vec::from_iter(calls.iter().map(|span| &span.name)), ["ensure", "get"]);
    assert_mentions(&format!("{:?}", calls[1].attributes), &["Forbidden"]);
}

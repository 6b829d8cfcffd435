//! How the host reaches the API server: through relays and proxies, and with certificates that expire.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, SystemTime},
};

use crate::support::*;

/// Passes connections on to the API server, after a greeting such as a proxy's.
struct Relay {
    address: String,
    opened: Arc<AtomicUsize>,
    /// So many of the first pass nothing on any more, and stay open.
    silenced: Arc<AtomicUsize>,
}

impl Relay {
    fn new(world: &World, greet: fn(&mut TcpStream) -> std::io::Result<()>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self {
            address: listener.local_addr().unwrap().to_string(),
            opened: Arc::default(),
            silenced: Arc::default(),
        };
        let server = text(&kubeconfig(world)["clusters"][0]["cluster"]["server"]).replace("https://", "");
        let (opened, silenced) = (relay.opened.clone(), relay.silenced.clone());
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let Ok(upstream) = greet(&mut client).and_then(|()| TcpStream::connect(&server)) else { continue };
                let number = opened.fetch_add(1, SeqCst);
                for (from, to) in [(&client, &upstream), (&upstream, &client)] {
                    let (mut from, mut to, silenced) =
                        (from.try_clone().unwrap(), to.try_clone().unwrap(), silenced.clone());
                    std::thread::spawn(move || {
                        let mut buffer = [0; 16384];
                        while let Ok(count @ 1..) = from.read(&mut buffer)
                            && (number < silenced.load(SeqCst) || to.write_all(&buffer[..count]).is_ok())
                        {
                        }
                        let _ = to.shutdown(std::net::Shutdown::Write);
                    });
                }
            }
        });
        relay
    }
}

fn kubeconfig(world: &World) -> Value {
    serde_saphyr::from_str(&std::fs::read_to_string(world.cluster.state.join("host.kubeconfig")).unwrap()).unwrap()
}

fn without_host() -> World {
    let mut world = World::without_host(ControlPlane::shared(), "Reconciler", &[]);
    world.arguments.push(format!("--watch-namespace={}", world.namespace));
    world
}

fn start_with(world: &mut World, change: impl FnOnce(&mut Value)) {
    let mut config = kubeconfig(world);
    change(&mut config);
    world.kubeconfig = world.file("kubeconfig", config.to_string()).into();
    world.start_host();
    world.run_puppet(json!({}));
}

#[test]
fn when_all_open_connections_go_silent_an_edit_waits_no_longer_than_15_seconds() {
    let mut world = without_host();
    let relay = Relay::new(&world, |_| Ok(()));
    start_with(&mut world, |config| {
        config["clusters"][0]["cluster"]["server"] = json!(format!("https://{}", relay.address))
    });
    let edit = |name: &str, value| drop(world.set_puppet(name, json!({"steps": [ensure(config_map("$name", value))]})));
    (0..40).for_each(|n| edit(&format!("p{n}"), "old"));
    eventually(|| world.list("ConfigMap").len() > 40 && world.value("p39") == "old", true);

    relay.silenced.store(relay.opened.load(SeqCst), SeqCst);
    edit("p0", "new");
    within(Duration::from_secs(15), || world.value("p0"), "new");
}

#[test]
fn the_host_and_the_commands_go_through_an_http_or_a_socks_proxy() {
    fn http(client: &mut TcpStream) -> std::io::Result<()> {
        let head =
            Vec::from_iter(BufReader::new(&*client).lines().map_while(Result::ok).take_while(|it| !it.is_empty()));
        let is_known = head[0].starts_with("CONNECT ") && head.iter().any(|it| it.ends_with(&base64("user:p@ss")));
        client.write_all(if is_known { b"HTTP/1.1 200 OK\r\n\r\n" } else { b"HTTP/1.1 407 No\r\n\r\n" })
    }
    fn socks(client: &mut TcpStream) -> std::io::Result<()> {
        [&[5, 0][..], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]]
            .iter()
            .try_for_each(|answer| client.read(&mut [0; 512]).and_then(|_| client.write_all(answer)))
    }
    for (start, greet) in [("http://user:p%40ss@", http as fn(&mut _) -> _), ("socks5://", socks)] {
        let mut world = without_host();
        let relay = Relay::new(&world, greet);
        start_with(&mut world, |config| {
            config["clusters"][0]["cluster"]["proxy-url"] = json!(format!("{start}{}", relay.address))
        });
        world.play("parent", &[]);
        world.stop_host();
        let by_host = relay.opened.load(SeqCst);
        exits(0, trimtab().args(["status", "-n", &world.namespace, "--kubeconfig"]).arg(&world.kubeconfig));
        assert!(by_host > 1 && relay.opened.load(SeqCst) > by_host, "{start}");
    }
}

#[test]
fn the_certificate_of_an_exec_plugin_is_fetched_again_before_it_expires_and_after_it_is_refused() {
    let mut world = without_host();
    let (folder, state) = (world.folder.path().to_owned(), world.cluster.state.clone());
    let provide = |user: &str, is_trusted: bool, lasting: u64| {
        let request = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out crt -subj /CN={user}"
        );
        let mut openssl = Command::new("openssl");
        openssl.args(request.split(' ')).args(["-addext", "basicConstraints=CA:FALSE"]).current_dir(&folder);
        if is_trusted {
            openssl.arg("-CA").arg(state.join("client-ca.crt")).arg("-CAkey").arg(state.join("sa.key"));
        }
        succeeded(openssl.output().unwrap());
        let [crt, key] = ["crt", "key"].map(|it| std::fs::read_to_string(folder.join(it)).unwrap());
        let until = humantime::format_rfc3339_seconds(SystemTime::now() + Duration::from_secs(lasting)).to_string();
        let status = json!({"clientCertificateData": crt, "clientKeyData": key, "expirationTimestamp": until});
        let credential =
            json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
        std::fs::write(folder.join("next"), credential.to_string()).unwrap();
        std::fs::rename(folder.join("next"), folder.join("credential")).unwrap();
    };
    let own = "system:serviceaccount:trimtab-system:trimtab";
    provide(own, true, 10);
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [folder.join("credential")], "interactiveMode": "Never"});
    start_with(&mut world, |config| config["users"][0]["user"] = json!({"exec": exec}));

    // Nothing but its expiry has the host give up a certificate that works.
    provide(own, false, 3600);
    eventually(|| world.log().contains("Unauthorized"), true);
    provide(own, true, 3600);
    world.play("parent", &[]);
}

#[test]
fn the_host_starts_with_the_addresses_of_a_39_bit_kernel_and_says_what_that_costs() {
    let mut world = without_host();
    world.shell_setup = "ulimit -v 536870912";
    start_with(&mut world, |_| {});
    world.play("parent", &[]);
    assert_mentions(&world.log(), &["too few addresses for --max-instances=256"]);
}

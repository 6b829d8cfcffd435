use std::{
    io::{BufRead, BufReader, Read},
    net::{TcpListener, TcpStream},
    path::Path,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
};

use tempfile::TempDir;

use super::*;

pub const USER: &str = "alice";
pub const PASSWORD: &str = "secret";
const PASSWORD_BCRYPT: &str = "$2b$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW";

/// A real `docker-registry` on loopback, with `oras` and `cosign` to fill it.
pub struct Registry {
    pub address: String,
    pub folder: TempDir,
    is_private: bool,
    process: Option<Child>,
}

impl Registry {
    /// Plain HTTP, and open to all.
    pub fn public() -> Option<Self> {
        Self::new(false, lasting_address())
    }

    /// The same, at another address than loopback's.
    pub fn public_at(address: String) -> Option<Self> {
        Self::new(false, address)
    }

    /// TLS under the CA in `ca.crt`, and only for [`USER`].
    pub fn private() -> Option<Self> {
        Self::new(true, lasting_address())
    }

    fn new(is_private: bool, address: String) -> Option<Self> {
        if ["docker-registry", "oras", "cosign"].into_iter().any(lacks) {
            return None;
        }
        let mut registry = Self { address, folder: TempDir::new().unwrap(), is_private, process: None };
        let mut config = json!({"version": "0.1", "storage": {"filesystem": {"rootdirectory": "data"}}, "http": {"addr": registry.address}});
        let mut auths = json!({});
        if is_private {
            let key = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
            registry.run("openssl", &format!("{key} -subj /CN=ca -keyout ca.key -out ca.crt"));
            let leaf = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
            registry.run(
                "openssl",
                &format!("{key} -subj /CN=registry -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key {leaf}"),
            );
            std::fs::write(registry.path("htpasswd"), format!("{USER}:{PASSWORD_BCRYPT}\n")).unwrap();
            config["http"]["tls"] = json!({"certificate": "tls.crt", "key": "tls.key"});
            config["auth"] = json!({"htpasswd": {"realm": "test", "path": "htpasswd"}});
            auths[&registry.address] = json!({"auth": base64(format!("{USER}:{PASSWORD}"))});
        }
        std::fs::write(registry.path("config.json"), json!({"auths": auths}).to_string()).unwrap();
        std::fs::write(registry.path("registry.yaml"), config.to_string()).unwrap();
        registry.start();
        Some(registry)
    }

    pub fn start(&mut self) {
        let log = std::fs::File::create(self.path("access.log")).unwrap();
        let mut command = Command::new("docker-registry");
        command.args(["serve", "registry.yaml"]).current_dir(&self.folder).stdout(log).stderr(Stdio::null());
        self.process = Some(command.spawn().unwrap());
        eventually(|| TcpStream::connect(&self.address).is_ok(), true);
    }

    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn image(&self, name: &str) -> String {
        format!("{}/{name}", self.address)
    }

    /// What a command needs to reach it.
    pub fn access(&self) -> [String; 2] {
        match self.is_private {
            true => ["--registry-ca".into(), self.path("ca.crt")],
            false => ["--insecure-registry".into(), self.address.clone()],
        }
    }

    /// A world whose host may pull from it.
    pub fn world(&self, more: &[&str]) -> World {
        let [flag, value] = self.access();
        World::new(&[&["--allow-registry", &self.address, &flag, &value], more].concat())
    }

    /// Runs a tool in the registry's folder, which is also its Docker config and its home.
    #[track_caller]
    pub fn run(&self, tool: &str, arguments: &str) -> String {
        let mut command = Command::new(tool);
        command
            .args(arguments.split(' '))
            .current_dir(&self.folder)
            .env("COSIGN_PASSWORD", "")
            .env("COSIGN_EXPERIMENTAL", "1");
        succeeded(command.env("DOCKER_CONFIG", self.folder.path()).env("HOME", self.folder.path()).output().unwrap())
    }

    #[track_caller]
    pub fn oras(&self, arguments: &str) -> String {
        self.run("oras", &format!("{arguments} {}", if self.is_private { "--ca-file ca.crt" } else { "--plain-http" }))
    }

    /// Pushes in the CNCF layout, and returns the image by digest.
    pub fn push(&self, name: &str, module: &[u8]) -> String {
        self.push_as(name, module, "--config wasm.json:application/vnd.wasm.config.v0+json m.wasm:application/wasm")
    }

    pub fn push_as(&self, name: &str, module: &[u8], layout: &str) -> String {
        std::fs::write(self.path("m.wasm"), module).unwrap();
        std::fs::write(self.path("wasm.json"), r#"{"architecture":"wasm","os":"wasip2"}"#).unwrap();
        let pushed = self.oras(&format!("push {} {layout} --format json", self.image(name)));
        text(&serde_json::from_str::<Value>(&pushed).unwrap()["reference"])
    }

    /// Makes a key pair, and returns the path of its public half.
    pub fn key(&self, name: &str) -> String {
        self.run("cosign", &format!("generate-key-pair --output-key-prefix {name}"));
        self.path(&format!("{name}.pub"))
    }

    /// Runs `cosign VERB` with nothing but the key and this registry.
    pub fn cosign(&self, verb: &str, key: &str, rest: &str) {
        self.run("cosign", &format!("{verb} -y --key {key}.key --use-signing-config=false --tlog-upload=false {rest}"));
    }

    /// The method and path of each request that Trimtab has made.
    pub fn requests(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.path("access.log")).unwrap();
        let ours = log.lines().filter(|line| line.contains("\"trimtab/"));
        ours.filter_map(|line| Some(line.split('"').nth(1)?.rsplit_once(' ')?.0.to_owned())).collect()
    }

    /// Where it keeps the blob or manifest with this digest.
    pub fn blob_path(&self, digest: &str) -> PathBuf {
        let hex = digest.rsplit(':').next().unwrap();
        Path::new(&self.path("data/docker/registry/v2/blobs/sha256")).join(&hex[..2]).join(hex).join("data")
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.stop();
    }
}

/// A request that a [`Front`] got.
#[derive(Clone, Debug)]
pub struct Seen {
    pub path: String,
    pub authorization: Option<String>,
    pub at: Instant,
}

/// What stands before a registry in real life: a token service, a CDN, a rate limiter.
pub struct Front {
    pub address: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

/// An answer of a [`Front`] that has no body.
pub fn head(line: impl Into<String>) -> Option<(String, String)> {
    Some((line.into(), String::new()))
}

impl Front {
    /// `answer` gives a status line and headers, and a body; or `None` to pass the request on.
    pub fn new(registry: &Registry, answer: impl Fn(&Seen, &str) -> Option<(String, String)> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let front = Self { address: listener.local_addr().unwrap().to_string(), seen: Arc::default() };
        let (upstream, own, seen) = (registry.address.clone(), front.address.clone(), front.seen.clone());
        let serve = move |mut client: TcpStream| -> std::io::Result<()> {
            let mut reader = BufReader::new(&client);
            let head: Vec<_> =
                (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap_or_default()];
            reader.read_exact(&mut body)?;
            let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default().to_owned();
            let authorization = head.iter().find_map(|line| line.strip_prefix("authorization: ")).map(str::to_owned);
            let request = Seen { path, authorization, at: Instant::now() };
            seen.lock().unwrap().push(request.clone());
            if let Some((head, body)) = answer(&request, &own) {
                return write!(
                    client,
                    "HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                    body.len()
                );
            }
            let mut upstream = TcpStream::connect(&upstream)?;
            write!(upstream, "{}\r\nConnection: close\r\n\r\n", head.join("\r\n"))?;
            upstream.write_all(&body)?;
            std::io::copy(&mut upstream, &mut client).map(drop)
        };
        std::thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(serve(client))));
        front
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }
}

pub fn pull_secret(world: &World, registry: &str, password: &str) {
    let config = json!({"auths": {registry: {"username": USER, "password": password}}}).to_string();
    world.apply(object(
        "Secret",
        "pull",
        json!({"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": config}}),
    ));
}

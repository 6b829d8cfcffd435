use std::{
    io::{BufRead, BufReader, Read},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use super::*;

/// A request of the host, as the proxy sees it.
pub struct Proxied {
    pub method: String,
    pub uri: String,
}

impl Proxied {
    pub fn is_write(&self) -> bool {
        self.method != "GET"
    }

    pub fn is_about_leases(&self) -> bool {
        self.uri.starts_with("/apis/coordination.k8s.io/")
    }

    pub fn is_watch(&self) -> bool {
        self.uri.contains("watch=true")
    }
}

/// What happens to one request.
#[derive(Clone, Copy)]
pub enum Fault {
    None,
    /// It never reaches the server, and gets this status.
    Refuse(u16, &'static str),
    /// The server acts on it, but the connection closes before the answer.
    LoseReply,
    /// Each part of the answer is held back for this long.
    Delay(Duration),
    /// The answer breaks off half way through its first part.
    BreakOff,
    /// The answer starts, and then nothing comes until the host hangs up.
    Silence,
    /// A watch is told that its version is too old, in place of its first event.
    Expire,
    /// It is passed on as the host's own, as some access proxies do.
    DropImpersonation,
}

type Rule = Box<dyn FnMut(&Proxied) -> Fault + Send>;

/// Stands between a host and the real API server.
pub struct Proxy {
    pub kubeconfig: PathBuf,
    rule: Arc<Mutex<Rule>>,
}

impl Proxy {
    pub fn new(world: &World, rule: impl FnMut(&Proxied) -> Fault + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let config = json!({
            "current-context": "proxy",
            "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
            "users": [{"name": "proxy", "user": {}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "proxy"}}],
        });
        let proxy = Self {
            kubeconfig: world.file("proxy.kubeconfig", config.to_string()).into(),
            rule: Arc::new(Mutex::new(Box::new(rule))),
        };
        // The proxy signs in as the host, and passes its impersonation on.
        let (upstream, rule) = (Api::connect(&world.cluster.state.join("host.kubeconfig")), proxy.rule.clone());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (upstream, rule) = (upstream.clone(), rule.clone());
                std::thread::spawn(move || serve(client, &upstream, &rule));
            }
        });
        proxy
    }

    pub fn set_rule(&self, rule: impl FnMut(&Proxied) -> Fault + Send + 'static) {
        *self.rule.lock().unwrap() = Box::new(rule);
    }
}

fn serve(mut client: TcpStream, upstream: &Api, rule: &Mutex<Rule>) -> Option<()> {
    let mut reader = BufReader::new(client.try_clone().ok()?);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut first = head.first()?.split(' ').map(str::to_owned);
    let proxied = Proxied { method: first.next()?, uri: first.next()? };
    let (mut request, mut body) = (http::Request::builder().method(&*proxied.method).uri(&proxied.uri), Vec::new());
    for (name, value) in head.iter().filter_map(|line| line.split_once(": ")) {
        match name {
            "content-length" => body.resize(value.parse().ok()?, 0),
            "host" => {}
            _ => request = request.header(name, value),
        }
    }
    reader.read_exact(&mut body).ok()?;

    let fault = rule.lock().unwrap()(&proxied);
    let status =
        |code: u16, reason: &str| json!({"kind": "Status", "code": code, "reason": reason, "message": "injected"});
    let start = |client: &mut TcpStream, code: u16| {
        write!(client, "HTTP/1.1 {code} X\r\nConnection: close\r\nRetry-After: 1\r\n\r\n").ok()
    };
    if let Fault::Refuse(code, reason) = fault {
        start(&mut client, code)?;
        return write!(client, "{}", status(code, reason)).ok();
    }
    if let Fault::DropImpersonation = fault {
        request.headers_mut()?.remove("impersonate-user");
    }
    let (code, parts) = upstream.stream(request.body(body).ok()?)?;
    if let Fault::LoseReply = fault {
        return None;
    }
    start(&mut client, code)?;
    for part in parts {
        match fault {
            Fault::Delay(delay) => std::thread::sleep(delay),
            Fault::BreakOff => return client.write_all(&part[..part.len() / 2]).ok(),
            Fault::Silence => return reader.read(&mut [0]).ok().map(drop),
            Fault::Expire => {
                return writeln!(client, "{}", json!({"type": "ERROR", "object": status(410, "Expired")})).ok();
            }
            _ => {}
        }
        client.write_all(&part).ok()?;
    }
    Some(())
}

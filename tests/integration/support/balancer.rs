//! What a Service is to the replicas of a host: one address, whose connections go to each in turn.

use std::sync::{Arc, Mutex};

use tokio::{
    net::{TcpListener, TcpStream},
    runtime::Runtime,
};

pub struct Balancer {
    pub address: String,
    backends: Arc<Mutex<Vec<String>>>,
    /// Each connection holds it while it is open.
    open: Arc<Mutex<Vec<Arc<String>>>>,
    _runtime: Runtime,
}

impl Balancer {
    pub fn start() -> Self {
        let (runtime, backends, open) = (Runtime::new().unwrap(), Arc::default(), Arc::default());
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let balancer = Self { address: listener.local_addr().unwrap().to_string(), backends, open, _runtime: runtime };
        let (backends, open) = (balancer.backends.clone(), balancer.open.clone());
        balancer._runtime.spawn(async move {
            for turn in 0.. {
                let (mut client, all) = (listener.accept().await.unwrap().0, backends.lock().unwrap().clone());
                let Some(backend) = all.into_iter().cycle().nth(turn % 2).map(Arc::new) else { continue };
                open.lock().unwrap().push(backend.clone());
                tokio::spawn(async move {
                    let mut server = TcpStream::connect(&*backend).await?;
                    client.set_nodelay(true).and(server.set_nodelay(true))?;
                    tokio::io::copy_bidirectional(&mut client, &mut server).await
                });
            }
        });
        balancer
    }

    /// As for a Service, connections that are open stay where they are.
    pub fn lead_to(&self, backends: &[&str]) {
        *self.backends.lock().unwrap() = backends.iter().map(|&it| it.into()).collect();
    }

    pub fn connections_to(&self, backend: &str) -> usize {
        self.open.lock().unwrap().iter().filter(|it| ***it == backend && Arc::strong_count(it) > 1).count()
    }
}

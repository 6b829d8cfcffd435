//! The state of one instance, and its imports.
//!
//! Each import but `abort` becomes a [`Call`], which is sent unparsed to the task that holds the `Cluster` trait
//! object. A refusal is returned to the guest, and a halt traps it. WASI gives the guest no files, environment or
//! sockets.

use tokio::sync::{mpsc::Sender, oneshot};
use trimtab_core::{
    Call, CallError, HttpRequest, HttpResponse, Kind, Level, Reply, RunError, Target, WriteVerb, memory::parsed_size,
    text,
};
use wasmtime::{Result, component::ResourceTable};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::{
    bindings::trimtab::reconciler::{cluster, http, report, types},
    memory::MemoryLimit,
    stdio::Tail,
    wasi_inputs::WasiSources,
};

/// WASI streams, pollables and the like that one instance may hold.
const MAX_RESOURCES: usize = 4096;

/// How many times over the host may hold a document that it is given.
const COPIES: usize = 4;

pub(crate) type Request = (Call, oneshot::Sender<Result<Reply, CallError>>);
type Answer<T> = Result<Result<T, types::Error>>;

pub(crate) struct State {
    calls: Sender<Request>,
    wasi: WasiCtx,
    table: ResourceTable,
    pub(crate) memory: MemoryLimit,
}

impl State {
    pub(crate) fn new(calls: Sender<Request>, memory: MemoryLimit, stdio: [Tail; 2], sources: &WasiSources) -> Self {
        let [stdout, stderr] = stdio;
        // A context starts with no files, environment or reachable address.
        let mut wasi = WasiCtx::builder();
        wasi.stdout(stdout).stderr(stderr).max_random_size(1 << 20);
        sources.install(&mut wasi);
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_RESOURCES);
        Self { calls, wasi: wasi.build(), table, memory }
    }

    async fn call(&mut self, call: Call) -> Answer<Reply> {
        self.memory.admit_call(COPIES * call.document().map_or(call.sizes().1, parsed_size))?;
        let (reply, replied) = oneshot::channel();
        let gone = || RunError::Host("it is stopping".into());
        self.calls.send((call, reply)).await.map_err(|_| gone())?;
        match replied.await.map_err(|_| gone())? {
            Ok(reply) => self.memory.admit_reply(reply.size()).map(|()| Ok(reply)),
            Err(CallError::Halt(error)) => Err(error.into()),
            Err(CallError::Refused(trimtab_core::ApiError { code, reason, message, details })) => {
                Ok(Err(types::Error { code, reason, message, details }))
            }
        }
    }

    async fn done(&mut self, call: Call) -> Answer<()> {
        Ok(self.call(call).await?.map(drop))
    }

    async fn page(&mut self, call: Call) -> Answer<cluster::Page> {
        Ok(self.call(call).await?.map(|reply| match reply {
            Reply::Nothing | Reply::Http(_) => cluster::Page { items: Vec::new(), next: None },
            Reply::One(json) => cluster::Page { items: vec![json.as_ref().into()], next: None },
            Reply::Many { items, next } => {
                cluster::Page { items: items.iter().map(|json| json.as_ref().into()).collect(), next }
            }
        }))
    }

    async fn maybe(&mut self, call: Call) -> Answer<Option<String>> {
        Ok(self.page(call).await?.map(|mut page| page.items.pop()))
    }

    async fn one(&mut self, call: Call) -> Answer<String> {
        Ok(self.maybe(call).await?.map(|json| json.unwrap_or_else(|| "null".into())))
    }

    /// These imports return nothing, so a refusal would go unseen if it did not end the run.
    async fn report(&mut self, call: Call) -> Result<()> {
        self.done(call).await?.map_err(|error| RunError::Output(error.message).into())
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl types::Host for State {}

impl cluster::Host for State {
    async fn get(&mut self, target: types::Target, options: String) -> Answer<Option<String>> {
        self.maybe(Call::Get { target: target.into(), options }).await
    }

    async fn list(&mut self, kind: types::Kind, options: String) -> Answer<cluster::Page> {
        self.page(Call::List { kind: kind.into(), options }).await
    }

    async fn children(&mut self, kind: types::Kind, options: String) -> Answer<Vec<String>> {
        Ok(self.page(Call::Children { kind: kind.into(), options }).await?.map(|page| page.items))
    }

    async fn ensure(&mut self, child: String, options: String) -> Answer<String> {
        self.one(Call::Ensure { child, options }).await
    }

    async fn keep(&mut self, child: types::Target, options: String) -> Answer<()> {
        self.done(Call::Keep { child: child.into(), options }).await
    }

    async fn apply(&mut self, object: String, options: String) -> Answer<String> {
        self.one(Call::Write { verb: WriteVerb::Apply, object, options }).await
    }

    async fn create(&mut self, object: String, options: String) -> Answer<String> {
        self.one(Call::Write { verb: WriteVerb::Create, object, options }).await
    }

    async fn replace(&mut self, object: String, options: String) -> Answer<String> {
        self.one(Call::Write { verb: WriteVerb::Replace, object, options }).await
    }

    async fn patch(&mut self, target: types::Target, patch: String, options: String) -> Answer<String> {
        self.one(Call::Patch { target: target.into(), patch, options }).await
    }

    async fn delete(&mut self, target: types::Target, options: String) -> Answer<()> {
        self.done(Call::Delete { target: target.into(), options }).await
    }

    async fn discover(&mut self, kind: types::Kind, options: String) -> Answer<Option<String>> {
        self.maybe(Call::Discover { kind: kind.into(), options }).await
    }

    async fn server_version(&mut self) -> Answer<String> {
        self.one(Call::ServerVersion).await
    }

    async fn take_warnings(&mut self) -> Result<Vec<String>> {
        Ok(self.page(Call::TakeWarnings).await?.map(|page| page.items).unwrap_or_default())
    }
}

impl http::Host for State {
    async fn send(&mut self, request: http::Request, options: String) -> Answer<http::Response> {
        let http::Request { method, url, headers, body } = request;
        match self.call(Call::Http { request: HttpRequest { method, url, headers, body }, options }).await? {
            Ok(Reply::Http(HttpResponse { status, headers, body, trailers })) => {
                Ok(Ok(http::Response { status, headers, body, trailers }))
            }
            Ok(_) => Err(RunError::Host("it gave no response to a request".into()).into()),
            Err(error) => Ok(Err(error)),
        }
    }
}

impl report::Host for State {
    async fn log(&mut self, level: report::Level, message: String, fields: String) -> Result<()> {
        let level = match level {
            report::Level::Debug => Level::Debug,
            report::Level::Info => Level::Info,
            report::Level::Warn => Level::Warn,
            report::Level::Error => Level::Error,
        };
        self.report(Call::Log { level, message, fields }).await
    }

    async fn event(&mut self, reason: String, message: String, options: String) -> Result<()> {
        self.report(Call::Event { reason, message, options }).await
    }

    async fn abort(&mut self, message: String) -> Result<()> {
        Err(RunError::Panic(text::message(&message)).into())
    }
}

impl From<types::Kind> for Kind {
    fn from(kind: types::Kind) -> Self {
        Self::new(kind.api_version, kind.kind)
    }
}

impl From<types::Target> for Target {
    fn from(target: types::Target) -> Self {
        Self { kind: target.kind.into(), namespace: target.namespace, name: target.name }
    }
}

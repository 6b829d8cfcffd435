//! Runs guests on wasmtime. It knows nothing of Kubernetes: imports go to a [`trimtab_core::Cluster`].
//!
//! A module is compiled in a child process, kept as native code in a directory, and linked once.
//! Each call then takes a fresh instance from a pool.

mod bindings;
mod compiler;
mod cpu;
mod engine;
mod executor;
mod exports;
mod guest;
mod heap;
mod imports;
mod interpreter;
mod loaded;
mod memory;
mod native;
mod priority;
mod stdio;
mod wasi_inputs;
mod webhooks;
mod yielding;

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use tokio::sync::OnceCell;
use trimtab_core::{
    Guest, LoadError, Loader, Module, WeakMap, background,
    disk_cache::DiskCache,
    limits::Bytes,
    memory::Account,
    script::{Language, Script},
};
use wasmtime::component::{HasSelf, Linker};

pub use compiler::{CompileLimits, CompilerCommand, compile_standard_input};

use crate::{
    compiler::Compiler,
    executor::{Executor, Lane},
    guest::{Linked, LinkedGuest},
    imports::State,
    native::{Code, NativeCache},
};

/// How to set up a [`Sandbox`].
#[derive(Clone, Debug)]
pub struct SandboxSettings {
    /// Runs that may be under way at once. Further ones wait. Webhooks have instances besides these.
    pub instances: u32,
    /// How to start a compiler process.
    pub compiler: CompilerCommand,
    /// What one compilation may use.
    pub compile_limits: CompileLimits,
    /// What all instances may use together, beyond a few mebibytes each.
    pub total_memory: Bytes,
    /// What one tenant's instances may use together, beyond a few mebibytes each.
    pub tenant_memory: Bytes,
    /// The native code of all the guests that one tenant has loaded.
    pub tenant_code: Bytes,
    /// Where to keep native code. With `None`, the code stays in memory.
    pub cache: Option<DiskCache>,
    /// The folders to look for interpreters in.
    pub interpreters: Vec<PathBuf>,
    /// What the interpreters' code is charged to.
    pub own_memory: Account,
}

/// Why there is no sandbox.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum SetupError {
    #[error("cannot set up the WebAssembly engine; it needs 16Gi of address space, which `ulimit -v` may deny: {0:#}")]
    Engine(wasmtime::Error),
    #[error("cannot start the threads that guests run on")]
    Threads(#[from] std::io::Error),
}

/// Loads and runs guests.
pub struct Sandbox {
    linker: Linker<State>,
    compiler: Compiler,
    cache: Arc<NativeCache>,
    executor: Arc<Executor>,
    /// Keyed by digest, so that callers who ask for one module at once share one compilation.
    loading: WeakMap<OnceCell<Result<Arc<Code>, LoadError>>>,
    /// The same, for as long as any guest has the code, so that it is mapped once.
    loaded: WeakMap<Code>,
    interpreter_folders: Vec<PathBuf>,
    own_memory: Account,
    python: OnceCell<Linked>,
    javascript: OnceCell<Linked>,
}

impl Sandbox {
    /// Reserves the pool and starts the threads.
    pub fn new(settings: SandboxSettings) -> Result<Self, SetupError> {
        heap::tune();
        let (engine, instances) = engine::for_running(settings.instances, Lane::total).map_err(SetupError::Engine)?;
        let settings = SandboxSettings { instances, ..settings };
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker).map_err(SetupError::Engine)?;
        bindings::Reconciler::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state).map_err(SetupError::Engine)?;
        Ok(Self {
            linker,
            loading: WeakMap::default(),
            loaded: WeakMap::default(),
            executor: Arc::new(Executor::start(engine.clone(), &settings)?),
            compiler: Compiler::new(settings.compiler, settings.compile_limits),
            cache: Arc::new(NativeCache::open(&engine, settings.cache)),
            interpreter_folders: settings.interpreters,
            own_memory: settings.own_memory,
            python: OnceCell::new(),
            javascript: OnceCell::new(),
        })
    }

    async fn link(&self, module: &Module, tenant: &Account) -> Result<Linked, LoadError> {
        let name = module.digest().hex();
        let load = async || match self.loaded.find(&name) {
            Some(code) => Ok(code),
            None => self.code(module, tenant).await.map(|code| self.loaded.get(&name, || code)),
        };
        let loading = self.loading.get(&name, OnceCell::new);
        let code = loading.get_or_init(load).await.clone()?;
        Linked::new(&self.linker, code, module, &self.executor.share_of(tenant, Lane::Runs))
    }

    async fn interpreter(&self, language: Language) -> Result<Linked, LoadError> {
        let kept = match language {
            Language::Python => &self.python,
            Language::JavaScript => &self.javascript,
        };
        let load = async || {
            let linked =
                self.link(&interpreter::read(&self.interpreter_folders, language).await?, &self.own_memory).await;
            // No script is to blame, so each is tried again.
            linked.map_err(|error| LoadError::Host(format!("the interpreter for {language:?}: {error}")))
        };
        kept.get_or_try_init(load).await.cloned()
    }

    async fn code(&self, module: &Module, tenant: &Account) -> Result<Code, LoadError> {
        let digest = module.digest();
        if let Some(code) = self.with_cache(move |cache| cache.find(digest)).await? {
            return Ok(code);
        }
        let native = self.compiler.compile(module, tenant).await?;
        // The pool turns down a component with more memories, tables or instances than it holds.
        let code = self.with_cache(move |cache| cache.add(digest, &native)).await?;
        code.map_err(|error| LoadError::Incompatible(format!("{error:#}")))
    }

    async fn with_cache<T: Send + 'static>(
        &self,
        work: impl FnOnce(&NativeCache) -> T + Send + 'static,
    ) -> Result<T, LoadError> {
        let cache = self.cache.clone();
        background::run(move || work(&cache)).await.map_err(|error| LoadError::Host(error.to_string()))
    }
}

#[async_trait]
impl Loader for Sandbox {
    async fn load(&self, module: &Module, tenant: &Account) -> Result<Arc<dyn Guest>, LoadError> {
        let share = self.executor.share_of(tenant, Lane::Runs);
        let Some(script) = Script::of_module(module) else {
            return Ok(Arc::new(LinkedGuest::new(self.link(module, tenant).await?, module, share)?));
        };
        let script = script.map_err(LoadError::Script)?;
        let guest = LinkedGuest::new(self.interpreter(script.language()).await?, module, share)?;
        Ok(Arc::new(guest.compile(script).await?))
    }
}

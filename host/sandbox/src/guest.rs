//! Calls the exports of a linked component, and checks what they return.
//!
//! Every call gets a fresh instance, which runs on the executor's threads while the calling task serves its imports. An
//! import that has begun always finishes, even past the timeout. Returned documents are bounded in size before they are
//! parsed.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use async_trait::async_trait;
use tokio::sync::{Notify, mpsc, oneshot};
use trimtab_core::{
    Call, Cluster, ControllerDescription, Description, Failure, Guest, Hook, Invocation, Level, Limits, LoadError,
    Module, Outcome, Ran, RunError, Spent, Verdict, WasiInputs, Webhook,
    limits::{Bytes, MAX_DOCUMENT},
    memory::{OverBudget, parsed_size},
    options,
    script::Script,
    text,
    webhook::{Confined, NoCluster, check_returned},
};
use wasmtime::{
    FrameInfo, Store, WasmBacktrace,
    component::{Instance, InstancePre, Linker},
};

use crate::{
    bindings::{ReconcilerIndices, exports::trimtab::reconciler::guest as wit},
    cpu::CpuMeter,
    executor::{Lane, TenantShare},
    imports::State,
    interpreter::{self, CompiledScript},
    loaded::{LoadedCode, Overrun},
    memory::Reserved,
    native::Code,
    stdio::Tail,
    wasi_inputs::WasiSources,
    webhooks, yielding,
};

const EXPORT: &str = "trimtab:reconciler/guest@0.1.";
/// A description carries CRDs, and those of a large operator come to several megabytes.
const MAX_DESCRIPTION: Bytes = Bytes::mib(16);

/// For checking a script. Each run has its Reconciler's limits.
const COMPILE_CPU_TIME: Duration = Duration::from_secs(10);

/// A component that is ready to be instantiated.
#[derive(Clone)]
pub(crate) struct Linked {
    pre: InstancePre<State>,
    exports: ReconcilerIndices,
    code: Arc<LoadedCode>,
    /// What an instance takes besides its memories and tables.
    overhead: usize,
    has_webhooks: bool,
}

pub(crate) struct LinkedGuest {
    linked: Linked,
    share: Arc<TenantShare>,
    overrun: Arc<Overrun>,
    /// Whether `linked` is an interpreter, whose frames mean nothing to the author.
    is_interpreted: bool,
    script: Option<Arc<CompiledScript>>,
    _reserved: Reserved,
}

impl Linked {
    /// The code is charged to `share`.
    pub(crate) fn new(
        linker: &Linker<State>,
        code: Arc<Code>,
        module: &Module,
        share: &TenantShare,
    ) -> Result<Self, LoadError> {
        let component = &code.component;
        let shape = component.component_type();
        let exports: Vec<_> = shape.exports(linker.engine()).map(|(name, _)| name).collect();
        if !exports.iter().any(|name| name.starts_with(EXPORT)) {
            let found = if exports.is_empty() { "nothing".into() } else { text::printable(&exports.join(", "), 300) };
            return Err(LoadError::Incompatible(format!("it exports {found}")));
        }
        let pre = linker.instantiate_pre(component).and_then(|pre| Ok((ReconcilerIndices::new(&pre)?, pre)));
        let (exports, pre) =
            pre.map_err(|error| LoadError::Incompatible(text::printable(&format!("{error:#}"), 500)))?;
        let overhead = crate::engine::instance_overhead(module.bytes());
        let has_webhooks = component.get_export_index(None, webhooks::EXPORT).is_some();
        Ok(Self { pre, exports, code: share.load(&module.digest().hex(), code)?, overhead, has_webhooks })
    }
}

impl LinkedGuest {
    pub(crate) fn new(linked: Linked, module: &Module, share: Arc<TenantShare>) -> Result<Self, LoadError> {
        let is_interpreted = module.is_script();
        let size = if is_interpreted { module.bytes().len() } else { linked.code.code.size() };
        let _reserved = share.code.reserve(size).ok_or_else(|| LoadError::Crowded(share.code.to_string()))?;
        let overrun = share.overruns.get(&module.digest().hex(), Overrun::default);
        Ok(Self { linked, share, overrun, is_interpreted, script: None, _reserved })
    }

    /// Has the interpreter check `script`, which every later instance then opens.
    pub(crate) async fn compile(self, script: Script) -> Result<Self, LoadError> {
        let (entry, mut cluster) = (script.entry().to_owned(), NoCluster);
        let limits = Limits { cpu_time: COMPILE_CPU_TIME, ..Limits::default() };
        let ran = self.invoke(Lane::Runs, &limits, None, &mut cluster, |instance, mut store| async move {
            interpreter::compile(instance, &mut store, script).await
        });
        let refused = |why: &str| LoadError::Script(format!("fix the script: {}", text::printable(why, 1000)));
        let text = match ran.await.result {
            Ok(compiled) => compiled.map_err(|why| refused(&why))?,
            Err(RunError::CpuTime(_)) => {
                return Err(refused(&format!("the top level of {entry} does not end within {COMPILE_CPU_TIME:?}")));
            }
            Err(RunError::Memory(limit)) => return Err(refused(&format!("loading {entry} takes over {limit}"))),
            Err(RunError::Trap(why) | RunError::Panic(why)) => return Err(refused(&format!("{entry}: {why}"))),
            Err(RunError::Timeout(time)) => return Err(LoadError::SlowScript(entry, time)),
            Err(error) => return Err(LoadError::Host(error.to_string())),
        };
        let _memory = self.share.account.reserve(text.len())?;
        Ok(Self { script: Some(Arc::new(CompiledScript { text, _memory })), ..self })
    }

    /// Gives `call` a fresh instance on the guests' threads, and serves its imports from this task.
    async fn invoke<T, F>(
        &self,
        lane: Lane,
        limits: &Limits,
        replaying: Option<WasiInputs>,
        cluster: &mut dyn Cluster,
        call: impl FnOnce(Instance, Store<State>) -> F + Send + 'static,
    ) -> Ran<T>
    where
        T: Send + 'static,
        F: Future<Output = wasmtime::Result<T>> + Send,
    {
        let (share, evicted) = (self.share.in_lane(lane), Arc::new(Notify::new()));
        let signal = evicted.clone();
        let memory =
            share.memory_limit(limits, share.account.evictable(move || signal.notify_one()), self.linked.overhead);
        let (calls, mut requests) = mpsc::channel(1);
        let (stdout, stderr) = (Tail::default(), Tail::default());
        let sources = WasiSources::new(replaying);
        let (send_backtrace, mut crash_backtrace) = oneshot::channel();
        let state = State::new(calls, memory, [stdout.clone(), stderr.clone()], &sources);
        let (pre, crash_output, memory) = (self.linked.pre.clone(), stderr.clone(), state.memory.gauge());
        let (script, is_interpreted) = (self.script.clone(), self.is_interpreted);
        // What the host spends on the guest's calls counts too.
        let cpu = CpuMeter::default();
        let mut running = pin!(share.run(limits, (&cpu, &self.linked.code, &self.overrun), async move {
            let mut store = new_store(&pre, state);
            let run = async {
                let instance = pre.instantiate_async(&mut store).await?;
                if let Some(script) = script {
                    interpreter::open(instance, &mut store, script).await?;
                }
                call(instance, store).await
            };
            let result = tokio::select! {
                biased;
                () = evicted.notified() => Err(RunError::from(OverBudget).into()),
                result = run => result,
            };
            result.map_err(|error| {
                let stack = error.downcast_ref::<WasmBacktrace>().filter(|_| !is_interpreted);
                let frames = stack.map_or(&[][..], WasmBacktrace::frames);
                let _ = send_backtrace.send(backtrace(frames));
                explain(&error, frames, &crash_output)
            })
        }));
        let result = loop {
            tokio::select! {
                biased;
                result = &mut running => break result,
                // The call is awaited outside the `select!`, so a timeout cannot abandon a write.
                Some((call, reply)) = requests.recv() => drop(reply.send(cpu.measure_async(cluster.call(call)).await)),
            }
        };
        for (level, stream) in [(Level::Warn, stderr), (Level::Info, stdout)] {
            for message in stream.lines() {
                if cluster.call(Call::Log { level, message, fields: String::new() }).await.is_err() {
                    break;
                }
            }
        }
        let spent = Spent { cpu_time: cpu.used(), memory: Bytes(memory.load(Ordering::Relaxed)) };
        let backtrace = crash_backtrace.try_recv().unwrap_or_default();
        Ran { result, spent, wasi_inputs: sources.into_inputs(), backtrace }
    }

    fn check(&self, outcome: wit::Outcome) -> Result<Outcome, RunError> {
        let options: options::Outcome =
            options::parse(&outcome.options).map_err(|error| RunError::Output(error.message))?;
        Ok(Outcome {
            verdict: match outcome.verdict {
                wit::Verdict::Converged => Verdict::Converged,
                wit::Verdict::Progressing => Verdict::Progressing,
                wit::Verdict::Failed(why) => Verdict::Failed(Failure::new(&why.reason, &why.message, why.terminal)),
            },
            status: outcome.status.map(|json| self.parse(Lane::Runs, "status", &json, MAX_DOCUMENT)).transpose()?,
            requeue_after: options.requeue_after_ms.map(Duration::from_millis),
            ..Outcome::default()
        })
    }

    async fn run_webhook(
        &self,
        (webhook, invocation): (Webhook, Invocation),
        replaying: Option<WasiInputs>,
        cluster: &mut dyn Cluster,
    ) -> Ran<Outcome> {
        let lane = if webhook == Webhook::Convert { Lane::Conversion } else { Lane::Admission };
        let (mut confined, limits, given) =
            (Confined::new(webhook, cluster), invocation.limits, invocation.object.clone());
        let ran = self.invoke(lane, &limits, replaying, &mut confined, move |instance, mut store| async move {
            webhooks::invoke(instance, &mut store, (webhook, &invocation), &context_of(&invocation)).await
        });
        let Ran { result, spent, wasi_inputs, backtrace } = ran.await;
        let result = result.and_then(|answer| {
            let (verdict, json) = answer.map_or_else(|why| (Verdict::Failed(why), None), |it| (Verdict::Converged, it));
            // A batch ends with the object that takes it over its size.
            let mut object =
                json.map(|json| self.parse(lane, "result", &json, Bytes(2 * MAX_DOCUMENT.0))).transpose()?;
            if let Some(mutated) = object.as_mut().filter(|_| webhook == Webhook::Mutate) {
                check_returned(&self.parse(lane, "object", &given, Bytes(usize::MAX))?, mutated)?;
            }
            Ok(Outcome { verdict, object, warnings: confined.warnings, ..Outcome::default() })
        });
        Ran { result, spent, wasi_inputs, backtrace }
    }

    fn parse<T: serde::de::DeserializeOwned>(
        &self,
        lane: Lane,
        what: &str,
        json: &str,
        limit: Bytes,
    ) -> Result<T, RunError> {
        if json.len() > limit.0 {
            return Err(RunError::Output(format!("its {what} is over the limit of {limit}")));
        }
        let _memory = self.share.in_lane(lane).account.reserve(parsed_size(json))?;
        serde_json::from_str(json).map_err(|error| {
            let error = text::printable(&error.to_string(), 300);
            RunError::Output(format!("its {what} is not the JSON object that is expected: {error}"))
        })
    }
}

#[async_trait]
impl Guest for LinkedGuest {
    async fn describe(&self, config: &str, limits: &Limits) -> Result<Description, RunError> {
        let config = config.to_owned();
        let (mut cluster, exports) = (NoCluster, self.linked.exports.clone());
        let ran = self.invoke(Lane::Runs, limits, None, &mut cluster, |instance, mut store| async move {
            exports.load(&mut store, &instance)?.trimtab_reconciler_guest().call_describe(&mut store, &config).await
        });
        let json = ran.await.result?.map_err(|why| RunError::Config(text::printable(&why, text::MAX_MESSAGE)))?;
        let mut description: Description = self.parse(Lane::Runs, "description", &json, MAX_DESCRIPTION)?;
        if description.controllers.is_empty() {
            return Err(RunError::Output("its description names no controller".into()));
        }
        if !self.linked.has_webhooks && description.controllers.iter().any(|it| !it.webhooks.is_empty()) {
            return Err(RunError::Output(format!("it lists webhooks, and does not export {}", webhooks::EXPORT)));
        }
        description.controllers.iter_mut().for_each(ControllerDescription::ask_for_webhooks);
        Ok(description)
    }

    async fn run(
        &self,
        invocation: Invocation,
        replaying: Option<WasiInputs>,
        cluster: &mut dyn Cluster,
    ) -> Ran<Outcome> {
        if let Hook::Webhook(webhook) = invocation.hook {
            return self.run_webhook((webhook, invocation), replaying, cluster).await;
        }
        let (context, Invocation { hook, object, limits, .. }) = (context_of(&invocation), invocation);
        let exports = self.linked.exports.clone();
        let outcome = self.invoke(Lane::Runs, &limits, replaying, cluster, move |instance, mut store| async move {
            let instance = exports.load(&mut store, &instance)?;
            let (guest, object) = (instance.trimtab_reconciler_guest(), object.to_string());
            match hook {
                Hook::Reconcile => guest.call_reconcile(&mut store, &object, &context).await,
                _ => guest.call_finalize(&mut store, &object, &context).await,
            }
        });
        let Ran { result, spent, wasi_inputs, backtrace } = outcome.await;
        Ran { result: result.and_then(|outcome| self.check(outcome)), spent, wasi_inputs, backtrace }
    }
}

fn context_of(Invocation { hook, controller, config, .. }: &Invocation) -> String {
    let cause = if let Hook::Finalize(cause) = hook { Some(cause) } else { None };
    // The config is JSON already, and may be long.
    let [controller, cause] = [serde_json::json!(controller), serde_json::json!(cause)];
    format!(r#"{{"controller":{controller},"cause":{cause},"config":{config}}}"#)
}

fn new_store(pre: &InstancePre<State>, state: State) -> Store<State> {
    let mut store = Store::new(pre.engine(), state);
    store.limiter(|state| &mut state.memory);
    // Bounds what one import or return value can make the host copy.
    store.set_hostcall_fuel(2 * MAX_DESCRIPTION.0);
    yielding::configure(&mut store);
    store
}

/// One line for each frame. A stripped module has no function names, so its indices are shown.
fn backtrace(frames: &[FrameInfo]) -> Vec<String> {
    let describe = |frame: &FrameInfo| {
        let name = frame.func_name().map(|name| format!("{:#}", rustc_demangle::demangle(&text::printable(name, 400))));
        let name = name.unwrap_or_else(|| format!("function {}", frame.func_index()));
        format!("{:#x} in {name}", frame.module_offset().unwrap_or(0))
    };
    frames.iter().map(describe).collect()
}

/// The host's reason for ending the run if it had one, or else the trap with the guest's last output.
fn explain(error: &wasmtime::Error, frames: &[FrameInfo], stderr: &Tail) -> RunError {
    if let Some(ours) = error.downcast_ref::<RunError>() {
        return ours.clone();
    }
    let mut message = text::printable(&error.root_cause().to_string(), 300);
    if let Some(function) = frames.iter().find_map(|frame| frame.func_name()) {
        message = format!("{message}, in {}", text::printable(function, 120));
    }
    let lines = stderr.lines();
    match lines[lines.len().saturating_sub(3)..].join(" / ") {
        last if last.is_empty() => RunError::Trap(message),
        last => RunError::Trap(format!("{message}; its last output was: {last}")),
    }
}

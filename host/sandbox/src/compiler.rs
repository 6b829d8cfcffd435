//! Compiles modules in a child process.
//!
//! The process has limits on memory and CPU time, is killed if the caller gives up, and takes its heap with it when it
//! exits. The memory of one is set aside, so that every tenant can compile. A second runs beside it only if its tenant's
//! account has room. So a hostile module cannot exhaust the host by being compiled. Its output is trusted as native code.

use std::{
    ffi::OsString,
    io::{self, Read, Write},
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::{ExitCode, Stdio},
    time::Duration,
};

use rustix::process::{Resource, Rlimit, Signal, setrlimit};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Command,
    sync::Mutex,
};
use trimtab_core::{
    LoadError, Module,
    limits::Bytes,
    memory::{Account, Charge},
    text,
};

const EXIT_INVALID: u8 = 65;
const EXIT_INCOMPATIBLE: u8 = 66;
const MEMORY_VARIABLE: &str = "TRIMTAB_COMPILE_MEMORY";
const SECONDS_VARIABLE: &str = "TRIMTAB_COMPILE_SECONDS";
const READ_AT_ONCE: u64 = 1 << 20;
const THREADS: u64 = 2;

/// A command that calls [`compile_standard_input`]. Its output is run as native code, so it must be
/// this very program.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the names say it")]
pub struct CompilerCommand {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
}

/// What one compilation may use.
#[derive(Clone, Copy, Debug)]
pub struct CompileLimits {
    /// CPU time for each compiler thread. A wall-clock limit would blame the module for a busy node.
    pub time: Duration,
    /// Heap and stacks.
    pub memory: Bytes,
}

impl Default for CompileLimits {
    fn default() -> Self {
        Self { time: Duration::from_secs(120), memory: Bytes::mib(2048) }
    }
}

/// What the compiler process wrote. Nothing else is ever loaded as native code.
pub(crate) struct NativeCode {
    bytes: Vec<u8>,
    _memory: Charge,
}

impl NativeCode {
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

pub(crate) struct Compiler {
    command: CompilerCommand,
    limits: CompileLimits,
    first: Mutex<()>,
    second: Mutex<()>,
}

impl Compiler {
    pub(crate) fn new(command: CompilerCommand, limits: CompileLimits) -> Self {
        Self { command, limits, first: Mutex::default(), second: Mutex::default() }
    }

    pub(crate) async fn compile(&self, module: &Module, tenant: &Account) -> Result<NativeCode, LoadError> {
        let CompileLimits { time, memory } = self.limits;
        let beside_it = async { (self.second.lock().await, tenant.reserve_spare(memory.0)) };
        let beside_it = async { Some(beside_it.await).filter(|(_, memory)| memory.is_some()) };
        let _process = tokio::select! {
            biased;
            first = self.first.lock() => (first, None),
            Some(second) = beside_it => second,
        };
        let mut output_memory = tenant.charge();
        let output = self.run(module, &mut output_memory).await?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        let summary = text::printable(stderr.trim(), 500);
        match output.status.code() {
            Some(0) => Ok(NativeCode { bytes: output.stdout, _memory: output_memory }),
            Some(code) if code == i32::from(EXIT_INVALID) => Err(LoadError::Invalid(summary)),
            Some(code) if code == i32::from(EXIT_INCOMPATIBLE) => Err(LoadError::Incompatible(summary)),
            None if output.status.signal() == Some(Signal::XCPU.as_raw()) => {
                Err(LoadError::TooCostly(format!("the time limit of {time:?} (--max-compile-time)")))
            }
            _ if stderr.contains("memory allocation of") || stderr.contains("out of memory") => {
                Err(LoadError::TooCostly(format!("the memory limit of {memory} (--max-compile-memory)")))
            }
            _ => Err(LoadError::Host(format!("the compiler ended with {}: {summary}", output.status))),
        }
    }

    async fn run(&self, module: &Module, memory: &mut Charge) -> Result<std::process::Output, LoadError> {
        let failed = |error: io::Error| LoadError::Host(format!("running the compiler: {error}"));
        let mut child = Command::new(&self.command.program)
            .args(&self.command.arguments)
            .env_clear()
            .env(MEMORY_VARIABLE, self.limits.memory.0.to_string())
            .env(SECONDS_VARIABLE, (self.limits.time.as_secs().max(1) * THREADS).to_string())
            .env("RAYON_NUM_THREADS", THREADS.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(failed)?;
        if let Some(mut input) = child.stdin.take() {
            // If the child stops reading, its exit status says why.
            let _ = input.write_all(module.bytes()).await;
        }
        // Standard error can wait, since what is written there fits in its pipe.
        let (mut stdout, mut pipe) = (Vec::new(), child.stdout.take());
        while let Some(pipe) = &mut pipe
            && pipe.take(READ_AT_ONCE).read_to_end(&mut stdout).await.map_err(failed)? > 0
        {
            memory.grow_to(stdout.len())?;
        }
        Ok(std::process::Output { stdout, ..child.wait_with_output().await.map_err(failed)? })
    }
}

/// The compiler process: a component comes in on standard input, and native code goes out.
pub fn compile_standard_input() -> ExitCode {
    try_compile().unwrap_or_else(|error| fail(ExitCode::FAILURE, error))
}

fn try_compile() -> wasmtime::Result<ExitCode> {
    for (resource, variable) in [(Resource::Data, MEMORY_VARIABLE), (Resource::Cpu, SECONDS_VARIABLE)] {
        // The hard limit is a little higher, since there the kernel sends SIGKILL, which does not say why.
        let limit: u64 = std::env::var(variable)?.parse()?;
        // This fails where a lower limit is in force already, or the system has no such limit.
        let _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit.saturating_add(5)) });
    }
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    crate::priority::lower();
    let mut module = Vec::new();
    io::stdin().read_to_end(&mut module)?;
    let native = match crate::engine::for_compiling()?.precompile_component(&module) {
        Ok(native) => native,
        Err(error) if error.is::<wasmtime::OutOfMemory>() => return Err(error),
        Err(error) => return Ok(fail(EXIT_INVALID.into(), error)),
    };
    if let Some(reason) = crate::engine::reason_to_reject(&module, Bytes(native.len())) {
        return Ok(fail(EXIT_INCOMPATIBLE.into(), reason));
    }
    io::stdout().write_all(&native)?;
    io::stdout().flush()?;
    Ok(ExitCode::SUCCESS)
}

fn fail(code: ExitCode, why: impl std::fmt::Display) -> ExitCode {
    eprintln!("{}", text::printable(&format!("{why:#}"), 1000));
    code
}

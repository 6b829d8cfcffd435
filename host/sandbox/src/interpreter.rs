//! The interpreters, which are ordinary components with one more export: `guests/interpreters/interpreter.wit`.
//!
//! Each is loaded when the first script in its language is, and is then shared by all tenants at the host's expense. A
//! script is only ever data to it, so nothing of a script's becomes native code.

use std::{io::ErrorKind, path::PathBuf, sync::Arc};

use trimtab_core::{
    LoadError, Module, background,
    memory::Charge,
    script::{Language, Script},
};
use wasmtime::{Store, component::Instance};

use crate::{exports::call, imports::State};

const EXPORT: &str = "trimtab:interpreter/script@0.1.0";

/// Reads the interpreter for `language` from the first of `folders` that has it.
pub(crate) async fn read(folders: &[PathBuf], language: Language) -> Result<Module, LoadError> {
    let file = match language {
        Language::Python => "python.wasm",
        Language::JavaScript => "javascript.wasm",
    };
    for path in folders.iter().map(|folder| folder.join(file)) {
        let place = path.display().to_string();
        match background::run(|| std::fs::read(path).map(Module::new)).await {
            Ok(Ok(module)) => return Ok(module),
            Ok(Err(error)) if error.kind() == ErrorKind::NotFound => {}
            Ok(Err(error)) => return Err(LoadError::Host(format!("reading {place}: {error}"))),
            Err(error) => return Err(LoadError::Host(error.to_string())),
        }
    }
    let folder = folders.first().map(|it| it.display().to_string()).unwrap_or_default();
    Err(LoadError::NoInterpreter { file, folder })
}

/// A script in the form that its interpreter opens.
pub(crate) struct CompiledScript {
    pub(crate) text: String,
    pub(crate) _memory: Charge,
}

pub(crate) async fn compile(
    instance: Instance,
    store: &mut Store<State>,
    script: Script,
) -> wasmtime::Result<Result<String, String>> {
    let files = Vec::from_iter(script.files().iter().map(|(name, content)| (name.as_str(), content.as_slice())));
    call(instance, store, [EXPORT, "compile"], (script.entry(), files)).await.map(|(compiled,)| compiled)
}

pub(crate) async fn open(
    instance: Instance,
    store: &mut Store<State>,
    script: Arc<CompiledScript>,
) -> wasmtime::Result<()> {
    call(instance, store, [EXPORT, "open"], (script.text.as_str(),)).await
}

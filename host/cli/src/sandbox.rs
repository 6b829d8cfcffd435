//! Tells the sandbox how to start this program as its compiler, and where the interpreters are. Modules are compiled in a child process, through a
//! hidden subcommand, so that the compiler's time and memory can be limited.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use trimtab_sandbox::CompilerCommand;

pub const COMPILE: &str = "internal-compile";

pub fn compiler() -> Result<CompilerCommand> {
    // This names the running program even after its file is replaced by another version.
    let running = Path::new("/proc/self/exe");
    let program = match running.exists() {
        true => running.to_owned(),
        false => std::env::current_exe().context("cannot find this program, which is also the compiler")?,
    };
    Ok(CompilerCommand { program, arguments: vec![COMPILE.into()] })
}

/// As in the archive, and then as in the image.
pub fn interpreter_folders() -> Vec<PathBuf> {
    if let Some(folder) = std::env::var_os("TRIMTAB_INTERPRETERS").filter(|it| !it.is_empty()) {
        return vec![folder.into()];
    }
    let program = std::env::current_exe().unwrap_or_default();
    let beside = program.parent().unwrap_or(Path::new("."));
    vec![beside.join("interpreters"), beside.join("../share/trimtab/interpreters")]
}

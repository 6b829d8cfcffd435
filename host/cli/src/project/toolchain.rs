//! Runs each language's tools to turn a project into a component. The tools must be installed already; the error for a
//! missing one says how to get it. Their output goes to standard error.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_component::{ComponentEncoder, StringEncoding};

use super::{Language, Project};

const RUST_TARGET: &str = "wasm32-wasip2";

impl Project {
    /// Writes the component to `output`, in a folder that may take other files too.
    pub(super) fn compile(&self, output: &Path) -> Result<()> {
        if let Some(entry) = self.script() {
            return Ok(fs::write(output, crate::script::read(&entry)?.to_module().bytes())?);
        }
        match self.language {
            Language::Javascript => bail!("JavaScript is not compiled; add `script: app.js` to trimtab.yaml"),
            Language::Rust => self.rust(output),
            Language::Python => self.python(output),
            Language::Typescript => self.typescript(output),
            Language::Go => self.go(output),
        }
    }

    fn rust(&self, output: &Path) -> Result<()> {
        let install = "get it from https://rustup.rs, and then run `rustup target add wasm32-wasip2`";
        // In a shared target directory, cargo would mistake one project's module or SDK for another's.
        let own_folder = ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"].map(|name| (name, "target"));
        let ask = |program: &str, arguments: &[&str]| {
            run(self.command(program).args(arguments).envs(own_folder).stdout(Stdio::piped()), install)
        };
        let libraries = ask("rustc", &["--print", "target-libdir", "--target", RUST_TARGET])?;
        let has_target = Path::new(libraries.trim_end()).is_dir();
        ensure!(has_target, "Rust lacks the target {RUST_TARGET}; run `{}`", self.language.setup());
        let format = "--message-format=json-render-diagnostics";
        let messages = ask("cargo", &["build", "--release", "--lib", "--target", RUST_TARGET, format])?;
        let messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let mut built =
            messages.filter_map(|it| it["filenames"][0].as_str().map(String::from)).filter(|it| it.ends_with(".wasm"));
        let built = built.next_back().context("cargo made no .wasm file; set crate-type = [\"cdylib\"] under [lib]")?;
        Ok(fs::copy(built, output).map(drop)?)
    }

    fn python(&self, output: &Path) -> Result<()> {
        let environment = Some(self.root.join(".venv")).filter(|it| it.join("bin/componentize-py").exists());
        let mut command =
            self.command(environment.as_ref().map_or("componentize-py".into(), |it| it.join("bin/componentize-py")));
        // componentize-py finds the packages of a virtual environment through this variable.
        command.envs(environment.map(|it| ("VIRTUAL_ENV", it)));
        command.args("--quiet --wit-path sdk/wit componentize -p . -p sdk trimtab_entry --output".split(' '));
        run(command.arg(output), &format!("run `{}`", self.language.setup())).map(drop)
    }

    fn typescript(&self, output: &Path) -> Result<()> {
        let install = "get it from https://nodejs.org, and then run `npm install`";
        run(self.command("node").arg("--version").stdout(Stdio::null()), install)?;
        let tool = |path: &str, arguments: &str, last: &[&Path]| {
            let mut command = self.command(self.root.join(path));
            run(command.args(arguments.split_whitespace()).args(last), "run `npm install`").map(drop)
        };
        let (sdk, wit) = (self.root.join("sdk"), output.with_file_name("wit"));
        ensure!(sdk.join("engine").exists(), "sdk/ is from an earlier trimtab; run `trimtab update-sdk`");
        // Its tsconfig.json may still include these, which contradict the SDK's own.
        let _ = fs::remove_dir_all(self.root.join("dist/bindings"));
        tool("node_modules/.bin/tsc", "", &[])?;
        let engine = "sdk/node_modules/.bin/componentize-qjs";
        if !self.root.join(engine).exists() {
            run(
                self.command("npm").args("install --prefix sdk --no-package-lock --no-audit --no-fund".split(' ')),
                install,
            )?;
        }
        let bundle = "sdk/entry.ts --bundle --format=esm --target=es2023 --loader:.yaml=text --log-level=warning \
            --external:trimtab:reconciler/* --external:wasi:* --outfile=dist/guest.js";
        tool("node_modules/.bin/esbuild", bundle, &[])?;
        fs::create_dir_all(wit.join("deps"))?;
        for (from, to) in [
            ("engine/engine.wit", "."),
            ("engine/random.wit", "deps"),
            ("wit/guest.wit", "deps"),
            ("wit/deps/reconciler.wit", "deps"),
        ] {
            fs::copy(sdk.join(from), wit.join(to).join(Path::new(from).file_name().unwrap_or_default()))?;
        }
        tool(engine, "--sync --js dist/guest.js --wit", &[&wit, "--output".as_ref(), output])
    }

    /// Go makes a core module for the older WASI, which an adapter turns into a component.
    fn go(&self, output: &Path) -> Result<()> {
        let mut command = self.command("go");
        command.envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]);
        // The bindings' allocator needs a function that is internal to Go's runtime.
        command.args(["build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath", "-ldflags=-checklinkname=0"]);
        let install = "get Go 1.25 or later from https://go.dev/dl, or run `micromamba install -c conda-forge go`";
        run(command.arg("-o").arg(output), install)?;
        let (mut module, mut resolve) = (fs::read(output)?, wit_parser::Resolve::default());
        let (package, _) = resolve.push_dir(self.root.join("sdk/wit")).context("run `trimtab update-sdk`")?;
        let wit_world = resolve.select_world(&[package], None)?;
        wit_component::embed_component_metadata(&mut module, &resolve, wit_world, StringEncoding::UTF8)?;
        let encode = || {
            let encoder = ComponentEncoder::default().module(&module)?;
            encoder.adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?.encode()
        };
        Ok(fs::write(output, encode().context("the program is no guest; call trimtab.Serve in an init function")?)?)
    }

    fn command(&self, program: impl Into<PathBuf>) -> Command {
        let mut command = Command::new(program.into());
        command.current_dir(&self.root).stdin(Stdio::null()).stdout(std::io::stderr()).stderr(Stdio::inherit());
        command
    }
}

/// Runs a tool and returns its standard output, if piped. `install` tells the user how to get a missing tool.
fn run(command: &mut Command, install: &str) -> Result<String> {
    let name = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    match command.output() {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("{name} is missing; {install}"),
        Err(error) => bail!("cannot run {name}: {error}"),
        Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into()),
        Ok(_) => bail!("{name} has failed, as it says above"),
    }
}

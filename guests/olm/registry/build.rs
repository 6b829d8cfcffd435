//! Generates the messages of `registry.proto`, and its description for reflection.

use std::{env, error::Error, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=registry.proto");
    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_imports(true).include_source_info(true).open_file("registry.proto")?;
    fs::write(Path::new(&env::var("OUT_DIR")?).join("descriptors"), compiler.encode_file_descriptor_set())?;
    Ok(prost_build::Config::new().compile_fds(compiler.file_descriptor_set())?)
}

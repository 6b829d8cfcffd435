//! Generates the servers of the registry API, around the messages of `olm-registry`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../registry/registry.proto");
    let servers = tonic_prost_build::configure().build_client(false).extern_path(".api", "::olm_registry::api");
    Ok(servers.compile_fds(protox::compile(["registry.proto"], ["../registry"])?)?)
}

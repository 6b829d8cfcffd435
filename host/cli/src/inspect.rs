//! `trimtab inspect`: shows what a module says about itself. It is meant for modules that are not yet trusted, so the
//! guest runs only in the sandbox and a project's folder is never built.

use std::{fmt::Write, path::PathBuf};

use anyhow::Result;
use serde_json::json;
use trimtab_core::{script::Script, text::printable};

use crate::{
    Format,
    install::rights,
    module::{Loaded, crds_of},
    project::Project,
    registry,
    setup::read_config,
};

#[derive(clap::Args)]
pub struct Args {
    /// The module: a script, a .wasm component, a project's folder for its last build, or oci://REFERENCE
    module: PathBuf,

    /// A YAML or JSON file with the config to ask it with
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    access: registry::Flags,
}

pub async fn run(args: Args) -> Result<()> {
    let config = args.config.as_deref().map(read_config).transpose()?;
    let module = if args.module.is_dir() { Project::find(&args.module)?.last_build()? } else { args.module };
    let loaded = Loaded::fetch(&module, &args.access, &[]).await?;
    let mut description = loaded.describe(config.as_ref()).await?;
    description.crds = crds_of(&description)?;
    let (digest, size) = (loaded.module.digest().to_string(), loaded.module.bytes().len());
    let image = loaded.image.map(|(_, pinned)| pinned.to_string());
    let script = Script::of_module(&loaded.module).and_then(Result::ok);
    let files = Vec::from_iter(script.iter().flat_map(|it| it.files().keys()));
    let all = json!({"files": files, "digest": digest, "size": size, "image": image, "description": description});
    let mut text = String::new();
    let mut line = |label: &str, value: &str| writeln!(text, "{label:12}{}", printable(value, 1024));
    line("Name:", &description.name)?;
    line("Version:", &description.version)?;
    line("Digest:", &digest)?;
    line("Size:", &format!("{} KiB", size.div_ceil(1024)))?;
    files.iter().try_for_each(|name| line("File:", name))?;
    image.iter().try_for_each(|image| line("Image:", image))?;
    description.crds.iter().try_for_each(|crd| line("CRD:", crd["metadata"]["name"].as_str().unwrap_or_default()))?;
    for controller in &description.controllers {
        let finalizes = if controller.finalizes { ", and finalizes" } else { "" };
        let finalizes = format!("{finalizes}{}", rights::webhooks(controller));
        if controller.is_kindless() {
            writeln!(
                text,
                "\nIt reconciles the kind in spec.for{finalizes}, with whatever rights its ServiceAccount has."
            )?;
            continue;
        }
        let heading = format!(
            "Controller {} reconciles {}{finalizes}. It asks for:",
            controller.name,
            rights::reconciled(controller)
        );
        write!(text, "\n{}\n{}", printable(&heading, 1024), rights::table(&controller.rules))?;
        text += &rights::destinations(&controller.egress);
    }
    crate::print(&args.output.render(&all, || Ok(text))?)
}

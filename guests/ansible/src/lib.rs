//! Runs Ansible playbooks as Jobs: one for each `OpenStackAnsibleEE`, or, with a config that names
//! another kind, the same one for each object of that.

mod config;
mod openstack;
mod operator;
mod playbook;
mod results;
mod runner;
mod vars;

use std::time::Duration;

use trimtab_sdk::prelude::*;

use crate::config::Config;

/// How long a Job that is not to be kept stays after its end.
const TTL: Duration = Duration::from_secs(600);

trimtab_sdk::export!(module);

fn module(Config { runner, operator }: Config) -> Result<Module> {
    let module = Module::new("ansible", env!("CARGO_PKG_VERSION"));
    Ok(match operator {
        Some(operator) => module.controller(operator.controller(runner)?),
        None => module.crd(include_str!("openstack/crd.yaml")).controller(openstack::controller(runner)),
    })
}

/// An object's spec cannot be run.
fn invalid(message: impl std::fmt::Display) -> Error {
    Error::terminal("InvalidSpec", message)
}

//! Tests of the programs that need no cluster. `make test-unit` runs them where none can be started.

mod cases;
mod catalogs;
mod chart;
mod cluster_binaries;
mod commands;
mod compatibility;
mod generated;
mod interpreters;
mod layers;
mod push;
mod webhook_cases;

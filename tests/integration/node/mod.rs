//! Tests on a node where pods really run. `make test-node` runs them.

mod ansible;
mod chart;
mod database;
mod lifecycle;
mod olm;
mod operators;

//! Tests of work that the host does at a low priority, which gets no CPU time beside the other tests.
//! `make test` runs them after those.

mod compiling;
mod memory;
mod misbehaving;

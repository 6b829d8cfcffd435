//! Fetches, unpacks and verifies modules, and encrypts what the host exports.
//!
//! It depends on neither kube nor wasmtime. Whatever it reads may come from a tenant, so sizes are bounded. Whether a
//! component is valid is for the sandbox to find out.

pub mod oci;
mod packing;
pub mod peer;
pub mod sealing;
pub mod signature;
pub mod tls;

pub use packing::{DEFAULT_MAX_SIZE, UnpackError, gzip, unpack, unpacked_size};

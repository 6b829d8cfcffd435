//! Where modules come from: bytes that may be gzipped, OCI registries, and who has signed them.

pub mod oci;
mod packing;
pub mod sealing;
pub mod signature;

pub use packing::{DEFAULT_MAX_SIZE, UnpackError, gzip, unpack};

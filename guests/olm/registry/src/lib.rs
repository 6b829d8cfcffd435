//! The API of an operator catalog, and what its entries mean. Its server and its clients share this.

pub mod channel;
mod properties;
mod range;

pub use properties::{Facts, Gvk, Property, Requirement};
pub use range::Range;

/// The messages of `registry.proto`.
#[allow(missing_docs, reason = "generated code")]
pub mod api {
    include!(concat!(env!("OUT_DIR"), "/api.rs"));

    /// For gRPC reflection.
    pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors"));
}

//! Turns the bytes of a ConfigMap or a file into a [`Module`], or says what they are instead.

mod packing;

pub use packing::{DEFAULT_MAX_SIZE, UnpackError, gzip, unpack};
#[cfg(doc)]
use trimtab_core::Module;

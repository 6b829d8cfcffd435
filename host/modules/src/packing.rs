//! Turns stored bytes, which may be gzipped, into a [`Module`].
//!
//! Decompression stops at the size limit, so a gzip bomb cannot fill the memory. Only the header is checked; the
//! compiler validates the rest.

use std::io::{self, Read, Write};

use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use trimtab_core::{Failure, Module, Reason, limits::Bytes};

/// The largest module, uncompressed, unless the host says otherwise.
pub const DEFAULT_MAX_SIZE: Bytes = Bytes::mib(128);

/// Why some bytes are not a module.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum UnpackError {
    #[error("the module is empty; supply the built .wasm file")]
    Empty,
    #[error("the module's gzip is truncated or corrupt ({0}); compress and upload it again")]
    Gzip(io::Error),
    #[error("the module is over the limit of {0} uncompressed (--max-module-size); make it smaller")]
    TooLarge(Bytes),
    #[error("this is a core WebAssembly module, not a component; build it for the target wasm32-wasip2")]
    CoreModule,
    #[error(
        "this is not WebAssembly; supply the built .wasm file, as it is or gzipped, or a script whose name ends in .py or .js"
    )]
    NotWasm,
}

impl From<UnpackError> for Failure {
    fn from(error: UnpackError) -> Self {
        let reason =
            if matches!(error, UnpackError::TooLarge(_)) { Reason::ModuleTooLarge } else { Reason::InvalidModule };
        Self::terminal(reason, error.to_string())
    }
}

/// How much [`unpack`] will allocate, which this finds out with no more than a buffer.
pub fn unpacked_size(stored: &[u8], max_size: Bytes) -> Result<usize, UnpackError> {
    copy_plain(stored, max_size, &mut io::sink())
}

fn copy_plain(stored: &[u8], max_size: Bytes, to: &mut impl Write) -> Result<usize, UnpackError> {
    let plain: &mut dyn Read =
        if stored.starts_with(&[0x1f, 0x8b]) { &mut MultiGzDecoder::new(stored) } else { &mut { stored } };
    let size =
        io::copy(&mut plain.take((max_size.0 as u64).saturating_add(1)), to).map_err(UnpackError::Gzip)? as usize;
    if size > max_size.0 { Err(UnpackError::TooLarge(max_size)) } else { Ok(size) }
}

/// Gunzips `stored` if need be, to at most `max_size`, and checks that it starts as a component.
pub fn unpack(stored: &[u8], max_size: Bytes) -> Result<Module, UnpackError> {
    let mut bytes = Vec::new();
    copy_plain(stored, max_size, &mut bytes)?;
    match bytes.as_slice() {
        [] => Err(UnpackError::Empty),
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => Err(UnpackError::CoreModule),
        [0, b'a', b's', b'm', ..] => Ok(Module::new(bytes)),
        _ => Err(UnpackError::NotWasm),
    }
}

/// Compresses `bytes` at the best level. The same input always gives the same output.
pub fn gzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes)?;
    encoder.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

    #[test]
    fn gzip_does_not_change_a_modules_digest() {
        let plain = unpack(COMPONENT, DEFAULT_MAX_SIZE).unwrap();
        let zipped = unpack(&gzip(COMPONENT).unwrap(), DEFAULT_MAX_SIZE).unwrap();
        assert_eq!(plain.digest(), zipped.digest());
    }

    #[test]
    fn the_size_limit_holds_after_gunzip() {
        let zipped = gzip(&[COMPONENT, &[0; 4096]].concat()).unwrap();
        assert!(unpack(&zipped, Bytes(4104)).is_ok());
        assert!(matches!(unpack(&zipped, Bytes(4103)), Err(UnpackError::TooLarge(_))));
    }

    #[test]
    fn a_damaged_gzip_never_gives_another_module() {
        let module = [COMPONENT, &[7; 300]].concat();
        let (zipped, mut random) = (gzip(&module).unwrap(), fastrand::Rng::with_seed(11));
        for _ in 0..2000 {
            let mut damaged = zipped.clone();
            damaged[random.usize(..zipped.len())] = random.u8(..);
            damaged.truncate(random.usize(..zipped.len() * 2));
            assert!(unpack(&damaged, Bytes(1000)).ok().is_none_or(|unpacked| unpacked.bytes() == module));
        }
    }
}

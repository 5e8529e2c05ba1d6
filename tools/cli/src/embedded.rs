//! The files that `build.rs` put inside the command.

use flate2::bufread::GzDecoder;
use std::io::{self, Read};

pub static SHARED_LIBRARY: &[u8] = include_bytes!(concat!(env!("EMBEDDED_LIBRARIES"), "/libfpmpi.so"));
pub static LINK_STUB: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/stub.so"));
pub static LINK_KEEP: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/keep.o"));
pub static STATIC_MPI_OPTIONS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/static-mpi.options"));

/// The name by which relinked programs ask for the shared library.
pub const SONAME: &str = "libfpmpi.so.1";

/// It is kept compressed, being the largest by far and needed only by `fpmpi install`.
pub fn static_library() -> io::Result<Vec<u8>> {
    static COMPRESSED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libfpmpi.a.gz"));
    let mut archive = Vec::new();
    GzDecoder::new(COMPRESSED).read_to_end(&mut archive)?;
    Ok(archive)
}

//! The files that `build.rs` put inside the command.

use flate2::bufread::GzDecoder;
use std::io::{self, Read};
use std::sync::LazyLock;

pub static SHARED_LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    unpack(include_bytes!(concat!(env!("OUT_DIR"), "/libfpmpi.so.gz"))).expect("the build compressed it")
});
pub static LINK_STUB: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/stub.so"));
pub static LINK_KEEP: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/keep.o"));
pub static STATIC_MPI_OPTIONS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/static-mpi.options"));

/// The name by which relinked programs ask for the shared library.
pub const SONAME: &str = "libfpmpi.so.1";

pub fn static_library() -> io::Result<Vec<u8>> {
    unpack(include_bytes!(concat!(env!("OUT_DIR"), "/libfpmpi.a.gz")))
}

fn unpack(compressed: &[u8]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    GzDecoder::new(compressed).read_to_end(&mut bytes)?;
    Ok(bytes)
}

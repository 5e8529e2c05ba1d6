//! The files that `build.rs` put inside the command.

pub static SHARED_LIBRARY: &[u8] = include_bytes!(concat!(env!("CARRIED_LIBRARIES"), "/libfpmpi.so"));
pub static STATIC_LIBRARY: &[u8] = include_bytes!(concat!(env!("CARRIED_LIBRARIES"), "/libfpmpi.a"));
pub static LINK_STUB: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/stub.so"));
pub static LINK_KEEP: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/keep.o"));

/// The name by which relinked programs ask for the shared library.
pub const SONAME: &str = "libfpmpi.so.1";

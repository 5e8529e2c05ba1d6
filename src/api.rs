//! What fpmpi.h declares. This file is cbindgen's only input.
#![allow(unsafe_code)]

use crate::failure::shield;
use crate::record::regions;
use std::ffi::{CStr, c_char, c_int};

/// Record calls. A mask without this bit stops recording.
pub const FPMPI_PROF_ON: c_int = 0x1;
/// Record the sync time of synchronizing routines.
pub const FPMPI_PROF_COLLSYNC: c_int = 0x2;
/// Record partners.
pub const FPMPI_PROF_DESTS: c_int = 0x4;
/// Estimate the waiting in other calls.
pub const FPMPI_PROF_WAITTIME: c_int = 0x8;
/// Likewise, for messages of at least the size in the int that follows the mask.
pub const FPMPI_PROF_WAITTIME_SIZE: c_int = 0x10;
/// Record the sync time of rooted collectives and scans, if the variable of this name was set at start-up.
pub const FPMPI_PROF_COLLSYNC_ALT: c_int = 0x20;
/// Record the bytes sent to each partner.
pub const FPMPI_PROF_DESTVOL: c_int = 0x40;
/// The same as FPMPI_PROF_DESTVOL.
pub const FPMPI_PROF_DESTVOL_DETAIL: c_int = 0x80;
/// Not a mask: MPI_Pcontrol(FPMPI_PROF_END_PHASE, name) is fpmpi_EndPhase(name).
pub const FPMPI_PROF_END_PHASE: c_int = 0xffff;

/// # Safety
/// `name` is null or a C string.
unsafe fn bytes<'a>(name: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if name.is_null() { b"" } else { unsafe { CStr::from_ptr(name) }.to_bytes() }
}

/// Gives a name to this rank's calls since the last phase ended. Phases of one name add up.
///
/// # Safety
/// `name` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fpmpi_EndPhase(name: *const c_char) {
    // SAFETY: the caller's promise.
    shield(|| regions::end_phase(unsafe { bytes(name) }));
}

/// Opens a region in this thread, inside any that is open.
///
/// # Safety
/// `name` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fpmpi_region_begin(name: *const c_char) {
    // SAFETY: the caller's promise.
    shield(|| regions::begin(unsafe { bytes(name) }));
}

/// Closes this thread's innermost region.
#[unsafe(no_mangle)]
pub extern "C" fn fpmpi_region_end() {
    shield(regions::end);
}

#[cfg(test)]
mod tests {
    use crate::generated_file::check;

    fn header() -> String {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        let config = cbindgen::Config::from_file(root.join("include/cbindgen.toml")).unwrap();
        let mut header = Vec::new();
        cbindgen::Builder::new()
            .with_config(config)
            .with_src(root.join("src/api.rs"))
            .generate()
            .unwrap()
            .write(&mut header);
        String::from_utf8(header).unwrap()
    }

    #[test]
    fn c_header_is_current() {
        check("include/fpmpi.h", &header());
    }

    #[test]
    fn fortran_has_the_constants_of_the_c_header() {
        let header = header();
        let definitions = header.lines().filter_map(|line| line.strip_prefix("#define FPMPI_PROF_")?.split_once(' '));
        let constants: Vec<_> = definitions.collect();
        assert_eq!(constants.len(), 9);
        for source in [include_str!("../include/fpmpi.f90"), include_str!("../include/fpmpif.h")] {
            for (name, value) in &constants {
                let declaration = format!(":: FPMPI_PROF_{name} = {value}");
                assert!(source.lines().any(|line| line.ends_with(&declaration)), "{declaration}");
            }
        }
    }
}

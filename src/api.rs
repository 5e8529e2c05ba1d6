//! The functions that fpmpi.h declares. cbindgen writes it from this file and `config::masks`.
#![allow(unsafe_code)]

use crate::guard::catch_panic;
use crate::record::regions;
use std::ffi::{CStr, c_char};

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
    catch_panic(|| regions::end_phase(unsafe { bytes(name) }));
}

/// Opens a region in this thread, inside any that is open.
///
/// # Safety
/// `name` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fpmpi_region_begin(name: *const c_char) {
    // SAFETY: the caller's promise.
    catch_panic(|| regions::begin(unsafe { bytes(name) }));
}

/// Closes this thread's innermost region.
#[unsafe(no_mangle)]
pub extern "C" fn fpmpi_region_end() {
    catch_panic(regions::end);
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
            .with_src(root.join("src/config/masks.rs"))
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

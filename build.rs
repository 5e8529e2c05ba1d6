//! Turns the table of routines into the library's exports and the coverage page.

mod codegen;

use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tables = Path::new("src/routines");
    println!("cargo::rerun-if-changed={}", tables.display());
    let rows = codegen::table::read(tables)?;
    let excluded = fs::read_to_string(tables.join("excluded.table"))?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("routines.rs"), codegen::exports::routines(&rows))?;
    fs::write(out.join("wrappers.rs"), codegen::exports::wrappers(&rows))?;
    fs::write(out.join("shims.rs"), codegen::exports::shims(&rows))?;
    fs::write(out.join("coverage.md"), codegen::coverage::page(&rows, &excluded))?;

    println!("cargo::rustc-check-cfg=cfg(assembly, values(none(), \"x86_64\", \"aarch64\"))");
    let processor = env::var("CARGO_CFG_TARGET_ARCH")?;
    if ["x86_64", "aarch64"].contains(&processor.as_str()) && env::var_os("CARGO_FEATURE_PORTABLE").is_none() {
        println!("cargo::rustc-cfg=assembly");
        println!("cargo::rustc-cfg=assembly=\"{processor}\"");
    }
    // The library leaves handlers and rebound slots behind, so it must outlive a `dlclose`.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libfpmpi.so.1,-z,nodelete");
    // The unwinder is linked in, and serves only the library's own panics: see src/os/unwinding.rs.
    println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
    println!("cargo::rustc-link-arg-cdylib=-Wl,--defsym=DW.ref.rust_eh_personality=__fpmpi_personality");
    println!("cargo::rustc-link-arg-cdylib=-Wl,--defsym=_dl_find_object=__fpmpi_find_object");
    Ok(())
}

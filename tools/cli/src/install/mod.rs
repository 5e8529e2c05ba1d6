//! `fpmpi install`: lays out the command, the libraries and what build systems need.
//!
//! Every file finds the others by relative paths, so the tree can be moved or packed.

mod manual;

use crate::input::shown;
use crate::message::say;
use crate::{embedded, files};
use anyhow::{Context, Result};
use clap::Args;
use std::fs;
use std::path::{self, PathBuf};
use std::process::ExitCode;

#[derive(Args)]
pub struct InstallArgs {
    /// The directory that gets bin/, lib/, include/ and share/
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
}

const DATA: u32 = 0o644;
const PROGRAM: u32 = 0o755;

/// Text files, in which `@VERSION@` stands for the version.
const TEXTS: [(&str, &str); 11] = [
    ("include/fpmpi.h", include_str!("../../../../include/fpmpi.h")),
    ("include/fpmpi.f90", include_str!("../../../../include/fpmpi.f90")),
    ("include/fpmpif.h", include_str!("../../../../include/fpmpif.h")),
    ("lib/libfpmpi.so", include_str!("templates/libfpmpi.ld")),
    ("lib/pkgconfig/fpmpi.pc", include_str!("templates/fpmpi.pc")),
    ("lib/pkgconfig/fpmpi-static-mpi.pc", include_str!("templates/fpmpi-static-mpi.pc")),
    ("lib/cmake/fpmpi/fpmpi-config.cmake", include_str!("templates/fpmpi-config.cmake")),
    ("lib/cmake/fpmpi/fpmpi-config-version.cmake", include_str!("templates/fpmpi-config-version.cmake")),
    (concat!("share/modulefiles/fpmpi/", env!("CARGO_PKG_VERSION")), include_str!("templates/modulefile")),
    ("share/doc/fpmpi/LICENSE-MIT", include_str!("../../../../LICENSE-MIT")),
    ("share/doc/fpmpi/LICENSE-APACHE", include_str!("../../../../LICENSE-APACHE")),
];

const SLURM_SCRIPTS: [(&str, &str); 2] = [
    ("share/fpmpi/slurm/task-prolog", include_str!("../../../../packaging/slurm/task-prolog")),
    ("share/fpmpi/slurm/epilog", include_str!("../../../../packaging/slurm/epilog")),
];

pub fn install(args: InstallArgs, command_line: clap::Command) -> Result<ExitCode> {
    let prefix = path::absolute(files::with_home(args.prefix))?;
    let put = |name: &str, bytes: &[u8], mode| {
        let path = prefix.join(name);
        files::replace(&path, bytes, mode).with_context(|| format!("cannot write {}", shown(&path)))
    };
    let this_command = std::env::current_exe().and_then(fs::read).context("cannot read the running command")?;
    put(&format!("lib/{}", embedded::SONAME), &embedded::SHARED_LIBRARY, PROGRAM)?;
    put("lib/libfpmpi.a", &embedded::static_library()?, DATA)?;
    // In lib/ itself, ldconfig would take the stub for the library whose soname it has.
    put("lib/fpmpi/stub.so", embedded::LINK_STUB, DATA)?;
    put("lib/fpmpi/keep.o", embedded::LINK_KEEP, DATA)?;
    put("lib/fpmpi/static-mpi.options", embedded::STATIC_MPI_OPTIONS, DATA)?;
    for (name, text) in TEXTS {
        put(name, text.replace("@VERSION@", env!("CARGO_PKG_VERSION")).as_bytes(), DATA)?;
    }
    for (name, script) in SLURM_SCRIPTS {
        put(name, script.as_bytes(), PROGRAM)?;
    }
    for (name, bytes) in manual::files(command_line)? {
        put(&name, &bytes, DATA)?;
    }
    put("bin/fpmpi", &this_command, PROGRAM)?;
    say(format!("installed in {}; put its bin/ on PATH, or `module use` its share/modulefiles/", shown(&prefix)));
    Ok(ExitCode::SUCCESS)
}

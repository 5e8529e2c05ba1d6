//! Holds what libfpmpi.so exports against what an installed MPI does.

use super::table::{self, Row};
use fpmpi_tests::{Job, Mpi, library, root};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

pub fn rows() -> Vec<Row> {
    table::read(&root().join("src/routines")).expect("the table of routines")
}

fn functions_of(library: &Path) -> BTreeSet<String> {
    let listing = Job::command("nm").args(["--dynamic", "--defined-only"]).arg(library).run().stdout;
    let function = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, "T" | "W" | "i", symbol] => symbol.split('@').next().map(String::from),
        _ => None,
    };
    listing.lines().filter_map(function).collect()
}

/// The functions of the MPI's libraries, as the loader finds them for a program.
fn functions_for(program: PathBuf) -> BTreeSet<String> {
    let listing = Job::command("ldd").arg(program).run().stdout;
    let paths = listing.lines().filter_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [name, "=>", path, _] if name.starts_with("libmpi") => Some(Path::new(path)),
        _ => None,
    });
    paths.flat_map(functions_of).collect()
}

/// Without `MPI_`. Names in capitals are predefined callbacks.
pub fn c_routines(mpi: &Mpi) -> BTreeSet<String> {
    let functions = functions_for(mpi.compile("ring.c"));
    let names = functions.iter().filter_map(|name| name.strip_prefix("MPI_"));
    let routines: BTreeSet<_> = names.filter(|name| name.contains(char::is_lowercase)).map(String::from).collect();
    assert!(routines.len() > 400, "{} has only {routines:?}", mpi.name);
    routines
}

/// `*` stands for any text.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((before, after)) = pattern.split_once('*') else { return pattern == name };
    name.strip_prefix(before).is_some_and(|rest| (0..=rest.len()).any(|skipped| matches(after, &rest[skipped..])))
}

pub fn check_c(mpi: &Mpi) {
    let excluded = fs::read_to_string(root().join("src/routines/excluded.table")).expect("the table of exclusions");
    let patterns: Vec<_> = (excluded.lines().filter(|line| !line.is_empty() && !line.starts_with('#')))
        .map(|line| line.split_once("  ").unwrap_or_else(|| panic!("no reason is given for {line}")).0)
        .collect();
    let ours = functions_of(library());
    let wrapped = |name: &str| ours.contains(&format!("MPI_{name}"));
    let overlooked: Vec<_> = (c_routines(mpi).into_iter())
        .filter(|name| !wrapped(name))
        // A pattern does not excuse the large-count form of a routine that is wrapped.
        .filter(|name| name.strip_suffix("_c").is_some_and(wrapped) || !patterns.iter().any(|all| matches(all, name)))
        .collect();
    assert!(overlooked.is_empty(), "neither wrapped nor excluded: {overlooked:?}");
}

/// Whatever a binding adds to a routine's name, as in `mpi_send_c_f08ts_`, the library must export that name too.
pub fn check_fortran(mpi: &Mpi) {
    let program = mpi.build("fortran/binding.F90").source("fortran/traffic.F90").source("fortran/sends.F90");
    let theirs = functions_for(program.flag("-DUSE_MPI").fortran_flag("-w").link("-Wl,--no-as-needed").finish());
    let ours = functions_of(library());
    let routines: Vec<_> = c_routines(mpi).into_iter().filter(|name| !name.ends_with("_c")).collect();
    let stems: Vec<_> = routines.iter().map(|name| format!("mpi_{}_", name.to_lowercase())).collect();
    let is_wrapped = |symbol: &&String| {
        let candidates = routines.iter().zip(&stems).filter(|(_, stem)| symbol.starts_with(*stem));
        candidates.max_by_key(|(_, stem)| stem.len()).is_some_and(|(name, _)| ours.contains(&format!("MPI_{name}")))
    };
    // MPI_COMM_DUP_FN is a predefined callback, and no form of MPI_Comm_dup.
    let is_entry = |symbol: &&String| symbol.ends_with('_') && !symbol.starts_with("mpi_comm_dup_fn");
    let entries: Vec<_> = theirs.iter().filter(is_entry).filter(is_wrapped).collect();
    assert!(entries.iter().filter(|symbol| symbol.contains("_f08")).count() > 150, "too few: {entries:?}");
    let missing: Vec<_> = entries.into_iter().filter(|&symbol| !ours.contains(symbol)).collect();
    assert!(missing.is_empty(), "Fortran names that are not exported: {missing:?}");
}

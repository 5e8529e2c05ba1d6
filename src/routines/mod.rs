//! The table of routines, from which the build makes every wrapper, every Fortran name and docs/coverage.md.
//!
//! Each `.table` file is a chapter of the standard. `[class flags] description` opens a section, and each row in it is
//! `Name(parameters) flags = meaning`.
//!
//! - The class is one of [`Class`], and the description is the byte rule in words.
//! - The parameters are the C ones, in order. A name gives its type (see `typed` in codegen/exports.rs): `dest` is a
//!   rank, `recvcounts` an array of counts, `newcomm` a handle that is returned. Any other name is only passed on.
//! - The meaning is a Rust expression that makes a `record::Rule` from the functions of `rules`. In a `watched`
//!   row it is the whole body of the wrapper, and calls `forward`; `maker` is its routine and caller.
//! - `sized`, `polls` and `tracked` are fields of [`Routine`]. `large` adds the large-count twin, `cptr` Fortran's
//!   `_cptr` name, and `family` a collective's other forms. `hot` gives the routine a wrapper with its rule inlined.

use fpmpi_profile::model::Kind;

/// An index into [`ROUTINES`].
pub type RoutineId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Send,
    Receive,
    SendReceive,
    Probe,
    Completion,
    Synchronizing,
    Rooted,
    Scan,
    Neighbourhood,
    /// Nonblocking or persistent.
    DeferredCollective,
    OneSided,
    File,
    Other,
    /// Wrapped for its effect on the profiler, and not counted.
    Watched,
}

#[derive(Debug)]
pub struct Routine {
    pub name: &'static str,
    pub class: Class,
    /// It moves data.
    pub sized: bool,
    /// It returns at once and says whether it found something.
    pub polls: bool,
    /// It changes a table of the profiler's, and so is seen even while it is not recorded.
    pub tracked: bool,
    /// Other MPI calls are usually made inside it: by MPI-IO, or by a user's operation.
    pub calls_out: bool,
}

include!(concat!(env!("OUT_DIR"), "/routines.rs"));

impl Routine {
    pub fn kind(&self) -> Kind {
        match self.class {
            Class::Send => Kind::Send,
            Class::Receive => Kind::Receive,
            Class::SendReceive => Kind::SendReceive,
            Class::Probe => Kind::Probe,
            Class::Completion => Kind::Completion,
            Class::Synchronizing => Kind::Synchronizing,
            Class::Rooted => Kind::Rooted,
            Class::Scan | Class::Neighbourhood | Class::DeferredCollective => Kind::Collective,
            Class::OneSided => Kind::OneSided,
            Class::File => Kind::File,
            Class::Other | Class::Watched => Kind::Other,
        }
    }

    pub fn is_blocking_collective(&self) -> bool {
        matches!(self.class, Class::Synchronizing | Class::Rooted | Class::Scan | Class::Neighbourhood)
    }
}

/// The counted routine that a user means by `name`: in any letter case, with or without `MPI_` and `_c`.
pub fn find(name: &str) -> Option<RoutineId> {
    let name = name.to_ascii_lowercase();
    let name = name.strip_prefix("mpi_").unwrap_or(&name);
    let name = name.strip_suffix("_c").unwrap_or(name);
    ROUTINES.iter().position(|routine| routine.class != Class::Watched && routine.name[4..].eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coverage_page_is_current() {
        crate::generated_file::check("docs/coverage.md", include_str!(concat!(env!("OUT_DIR"), "/coverage.md")));
    }

    #[test]
    fn names_are_found_as_people_type_them() {
        for name in ["MPI_Send", "mpi_send", "SEND", "MPI_Send_c"] {
            assert_eq!(find(name).map(|id| ROUTINES[id].name), Some("MPI_Send"), "{name}");
        }
        for name in ["", "MPI_", "MPI_Sned", "MPI_Init"] {
            assert_eq!(find(name), None, "{name}");
        }
    }
}

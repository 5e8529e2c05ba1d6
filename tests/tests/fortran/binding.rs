//! Builds the programs of c_tests/fortran for one of MPI's three Fortran bindings.

use fpmpi_tests::{Build, Mpi};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binding {
    MpifH,
    UseMpi,
    UseMpiF08,
}

impl Binding {
    /// The sources are named from c_tests/fortran, modules first.
    pub fn build<'a>(self, mpi: &'a Mpi, sources: &[&str]) -> Build<'a> {
        // The older bindings take buffers of any type without saying so, and gfortran's warning has no switch of its
        // own. The same sources are held to every warning under mpi_f08.
        let flags: &[_] = match self {
            Self::MpifH => &["-DMPIF_H", "-fallow-argument-mismatch", "-w"],
            Self::UseMpi => &["-DUSE_MPI", "-fallow-argument-mismatch", "-w"],
            Self::UseMpiF08 => &["-DUSE_MPI_F08"],
        };
        // Debian's MPICH optimises by default, and a tail call leaves no address in its caller.
        let build = flags.iter().fold(mpi.build("fortran/binding.F90").flag("-O0"), Build::fortran_flag);
        sources.iter().fold(build, |build, source| build.source(format!("fortran/{source}")))
    }
}

//! What a frame says of the purpose of a sample, judged by the names of its module and its function.
//!
//! This is decided as the sample is booked, so that it holds for a killed rank too, and needs no debug information.

use fpmpi_profile::ledger::code_layout::sample_kind;
use fpmpi_profile::runtimes::OPENMP;
use fpmpi_profile::words::file_name;
use std::ffi::CStr;
use wildmatch::WildMatch;

/// The beginnings of the names of libraries that do nothing but I/O, and the directories of such packages of Python.
const IO_LIBRARIES: [&str; 7] = ["libhdf5", "libnetcdf", "libpnetcdf", "libadios", "libcgns", "libsilo", "libcfitsio"];
const IO_PACKAGES: [&str; 2] = ["/h5py/", "/netCDF4/"];

/// The functions of the languages' runtimes that read, write, or turn numbers into text and back.
const C_IO: &str = "*printf* *scanf* _IO_* fwrite* fread* fput* fget* fflush* fopen* fclose puts putc* getline getdelim \
                    *write *writev *pwrite64 *read *readv *pread64 fsync fdatasync";
const CXX_IO: &str = "_ZNSo* _ZNSi* _ZSt16__ostream_insert* _ZStls* _ZStrs* _ZSt7getline* _ZSt4endl* *basic_filebuf* \
                      *basic_?fstream* *basic_ostream* *basic_istream* *num_put* *num_get*";
const FORTRAN_IO: &str = "_gfortran_st_* _gfortran_transfer_* _gfortran_flush*";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The program's own, or that of a library that it computes with.
    Computing,
    /// A function of the C library that anything may call.
    General,
    FileIo,
    /// It gives the core away, as a thread does that spins while it waits for work.
    Yielding,
    OpenMp,
    Mpi4py,
}

/// What is known of all of a module's functions.
#[derive(Clone, Copy)]
pub struct ModulePurpose {
    usual: Purpose,
    /// Patterns for the names of the functions that do I/O.
    io_functions: &'static str,
}

impl ModulePurpose {
    pub fn of(path: &str) -> Self {
        let is_named = |beginnings: &[&str]| beginnings.iter().any(|beginning| file_name(path).starts_with(beginning));
        let (usual, io_functions) = if is_named(&["libc.so", "libc-2", "libpthread"]) {
            (Purpose::General, C_IO)
        } else if is_named(&["libstdc++", "libc++"]) {
            (Purpose::Computing, CXX_IO)
        } else if is_named(&["libgfortran"]) {
            (Purpose::Computing, FORTRAN_IO)
        } else if is_named(&IO_LIBRARIES) || IO_PACKAGES.iter().any(|package| path.contains(package)) {
            (Purpose::FileIo, "")
        } else if OPENMP.owns(path) {
            (Purpose::OpenMp, "")
        } else if path.contains("/mpi4py/") {
            (Purpose::Mpi4py, "")
        } else {
            (Purpose::Computing, "")
        };
        Self { usual, io_functions }
    }

    /// `None` if the names of its functions matter.
    pub fn of_all_functions(self) -> Option<Purpose> {
        self.io_functions.is_empty().then_some(self.usual)
    }

    /// That of one function, which has a name if it is exported.
    pub fn of_function(self, name: Option<&CStr>) -> Purpose {
        let Some(name) = name.and_then(|name| name.to_str().ok()) else { return self.usual };
        if name.ends_with("sched_yield") {
            Purpose::Yielding
        } else if self.io_functions.split_whitespace().any(|pattern| WildMatch::new(pattern).matches(name))
            && !name.contains("thread")
        {
            Purpose::FileIo
        } else {
            self.usual
        }
    }
}

/// The [`sample_kind`] of a stack whose frames have these purposes, innermost first.
pub fn kind_of_stack(frames: impl Iterator<Item = Purpose> + Clone) -> u64 {
    let innermost = frames.clone().find(|&purpose| purpose != Purpose::General);
    let has = |wanted| frames.clone().any(|purpose| purpose == wanted);
    if has(Purpose::FileIo) {
        sample_kind::FILE_IO
    } else if matches!(innermost, Some(Purpose::OpenMp | Purpose::Yielding)) {
        sample_kind::IDLE
    } else if has(Purpose::Mpi4py) {
        sample_kind::MPI4PY
    } else if has(Purpose::OpenMp) {
        sample_kind::PARALLEL
    } else {
        sample_kind::COMPUTING
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(frames: &[(&str, &CStr)]) -> u64 {
        kind_of_stack(frames.iter().map(|&(path, name)| ModulePurpose::of(path).of_function(Some(name))))
    }

    #[test]
    fn a_stack_has_the_kind_of_its_most_telling_frame() {
        let (libc, team, own) = ("/lib/libc.so.6", ("/lib/libgomp.so.1", c"GOMP_parallel"), ("/app", c"fwrite_all"));
        assert_eq!(kind(&[(libc, c"memcpy"), own]), sample_kind::COMPUTING);
        assert_eq!(kind(&[(libc, c"memcpy"), (libc, c"__fprintf_chk"), own, team]), sample_kind::FILE_IO);
        assert_eq!(kind(&[("/lib/libstdc++.so.6", c"_ZNSo9_M_insertIdEERSoT_"), own]), sample_kind::FILE_IO);
        assert_eq!(kind(&[own, team, (libc, c"start_thread")]), sample_kind::PARALLEL);
        assert_eq!(kind(&[(libc, c"syscall"), team, own]), sample_kind::IDLE);
        assert_eq!(kind(&[(libc, c"__sched_yield"), ("/lib/libopenblas.so.0", c"")]), sample_kind::IDLE);
    }
}

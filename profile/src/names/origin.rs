//! Tells the user's own code from the libraries that it calls, by the paths of modules and source files.

use crate::model::Location;
use crate::words::file_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The program, and the libraries that were built with it.
    Own,
    /// A library that the program calls, such as PETSc, BLAS or NumPy.
    Library,
    /// The standard library of C, C++, Fortran or Rust.
    Runtime,
    /// What stands between a caller and its callee without being written there: the Python interpreter, the bindings
    /// of MPI, and the runtime of OpenMP.
    Machinery,
}

/// The beginnings of file names.
const MACHINERY: [&str; 8] =
    ["python", "libpython", "libgomp", "libomp", "libiomp", "libmpi_", "libmpichfort", "libmpifort"];
const RUNTIMES: [&str; 15] = [
    "libc.so",
    "libc-2",
    "libm.so",
    "libm-2",
    "libmvec",
    "libpthread",
    "libstdc++",
    "libc++",
    "libgcc_s",
    "libgfortran",
    "libquadmath",
    "libifcore",
    "ld-linux",
    "linux-vdso",
    "[vdso]",
];

/// These are libraries wherever they were built. The names follow `lib`, in any letter case.
const LIBRARIES: [&str; 27] = [
    "adios",
    "armpl",
    "blas",
    "blis",
    "boost_",
    "cublas",
    "cuda",
    "dmumps",
    "fftw",
    "hdf5",
    "hypre",
    "kokkos",
    "lapack",
    "metis",
    "mkl_",
    "mpi.",
    "mpich",
    "netcdf",
    "openblas",
    "parmetis",
    "petsc",
    "pnetcdf",
    "scalapack",
    "sci_",
    "slepc",
    "superlu",
    "z.",
];

impl Origin {
    /// `installed_is_own` is for a job that runs only installed code.
    pub(super) fn of(
        module: Option<&str>,
        function: Option<&str>,
        file: Option<&str>,
        python: bool,
        installed_is_own: bool,
    ) -> Self {
        let (path, function, file) =
            (module.unwrap_or_default(), function.unwrap_or_default(), file.unwrap_or_default());
        let starts = |text: &str, beginnings: &[&str]| beginnings.iter().any(|beginning| text.starts_with(beginning));
        let is_binding = |path: &str| path.contains("/mpi4py/");
        if python {
            let is_standard = file.contains("/lib/python") && !file.contains("-packages/");
            return match file {
                _ if is_binding(file) || file.starts_with("<frozen") || file_name(file) == "runpy.py" => {
                    Self::Machinery
                }
                _ if is_standard || (is_installed(file) && !installed_is_own) => Self::Library,
                _ => Self::Own,
            };
        }
        let name = file_name(path);
        let library = name.strip_prefix("lib").unwrap_or_default().to_ascii_lowercase();
        if starts(name, &MACHINERY) || is_binding(path) || starts(function, &["__Pyx_", "__kmp"]) {
            Self::Machinery
        } else if starts(name, &RUNTIMES)
            || file.contains("/include/c++/")
            || file.starts_with("/rustc/")
            || starts(function, &["std::", "__gnu_cxx::", "Fortran::", "_FortranA", "_gfortran_"])
            || function == "_start"
        {
            Self::Runtime
        } else if starts(&library, &LIBRARIES)
            || module.is_none() && file.is_empty()
            || path.contains("-packages/")
            || (is_installed(path) || is_installed(file)) && !installed_is_own
        {
            Self::Library
        } else {
            Self::Own
        }
    }
}

/// Whether a frame is the user's own without being installed.
pub(super) fn is_of_the_user(place: &Location, python: bool) -> bool {
    Origin::of(place.module.as_deref(), place.function.as_deref(), place.file.as_deref(), python, false) == Origin::Own
}

/// Whether a path is where the system or a package manager puts software, or is no file at all.
fn is_installed(path: &str) -> bool {
    ["/usr/", "/lib/", "/lib64/", "/opt/", "/proc/", "/dev/fd/"].iter().any(|root| path.starts_with(root))
        || ["-packages/", "/opt/spack/", "/.cargo/registry/"].iter().any(|part| path.contains(part))
}

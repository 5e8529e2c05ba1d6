//! The libraries that start threads of their own, known by the names of their files.

#[derive(Debug, PartialEq, Eq)]
pub struct ThreadLibrary {
    /// The beginnings of its files' names.
    files: &'static [&'static str],
    pub name: &'static str,
    /// The variable that says how many threads it starts.
    pub variable: &'static str,
}

/// Time in one of its own functions is spent waiting for work, or for the rest of a team.
pub const OPENMP: ThreadLibrary = ThreadLibrary {
    files: &["libgomp", "libomp", "libiomp", "libnvomp", "libcraymp", "libxlsmp"],
    name: "OpenMP",
    variable: "OMP_NUM_THREADS",
};

/// The numerical libraries come first, since they may run their threads through OpenMP.
pub const THREAD_LIBRARIES: [ThreadLibrary; 4] = [
    ThreadLibrary { files: &["libopenblas", "libscipy_openblas"], name: "OpenBLAS", variable: "OPENBLAS_NUM_THREADS" },
    ThreadLibrary { files: &["libmkl_"], name: "MKL", variable: "MKL_NUM_THREADS" },
    ThreadLibrary { files: &["libblis"], name: "BLIS", variable: "BLIS_NUM_THREADS" },
    OPENMP,
];

impl ThreadLibrary {
    pub fn owns(&self, module_path: &str) -> bool {
        let file = crate::words::file_name(module_path);
        self.files.iter().any(|beginning| file.starts_with(beginning))
    }
}

//! Compiles the programs of c_tests/, and keeps them until their inputs change.

use crate::artifacts::succeed;
use crate::{Mpi, root, target_directory};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

/// In the order in which they claim the link of a mixed program, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Language {
    C,
    Cxx,
    Fortran,
}

impl Language {
    fn of(source: &Path) -> Self {
        match source.extension().and_then(OsStr::to_str) {
            Some("c") => Self::C,
            Some("cc" | "cpp") => Self::Cxx,
            Some("f" | "F" | "f90" | "F90") => Self::Fortran,
            _ => panic!("{} is not C, C++ or Fortran", source.display()),
        }
    }
}

/// A program or shared library, named after its first source. Warnings are errors; include/ and c_tests/ are searched
/// for headers.
#[derive(Clone)]
#[must_use]
pub struct Build<'a> {
    mpi: &'a Mpi,
    sources: Vec<PathBuf>,
    flags: Vec<(Option<Language>, OsString)>,
    link_args: Vec<OsString>,
    shared: bool,
    with_mpi: bool,
}

impl<'a> Build<'a> {
    pub(crate) fn new(mpi: &'a Mpi) -> Self {
        Self { mpi, sources: Vec::new(), flags: Vec::new(), link_args: Vec::new(), shared: false, with_mpi: true }
    }

    /// Adds a source in any of the three languages. They compile in order, so a Fortran module goes before its use.
    pub fn source(mut self, source: impl AsRef<Path>) -> Self {
        self.sources.push(root().join("c_tests").join(source));
        self
    }

    /// Adds a flag to every compilation and to the link.
    pub fn flag(mut self, flag: impl AsRef<OsStr>) -> Self {
        self.flags.push((None, flag.as_ref().into()));
        self
    }

    /// Adds a flag that only Fortran understands.
    pub fn fortran_flag(mut self, flag: impl AsRef<OsStr>) -> Self {
        self.flags.push((Some(Language::Fortran), flag.as_ref().into()));
        self
    }

    /// Adds a library's path or a linker flag, after the objects and before the MPI.
    pub fn link(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.link_args.push(arg.as_ref().into());
        self
    }

    /// Makes libNAME.so.
    pub fn shared(mut self) -> Self {
        self.shared = true;
        self.flag("-fPIC").link("-shared")
    }

    /// Uses the system's compilers in place of the MPI's wrappers.
    pub fn without_mpi(mut self) -> Self {
        self.with_mpi = false;
        self
    }

    /// Builds it unless it is up to date, and gives its path.
    pub fn finish(self) -> PathBuf {
        let stem = self.sources[0].file_stem().expect("a source has a name").to_string_lossy();
        let name = if self.shared { format!("lib{stem}.so") } else { stem.to_string() };
        let cache = target_directory().join("c_tests").join(&self.mpi.name);
        let directory = cache.join(format!("{stem}-{:016x}", self.fingerprint()));
        if !directory.exists() {
            fs::create_dir_all(&cache).expect("the directory of compiled programs");
            let draft = tempfile::tempdir_in(&cache).expect("a directory to compile in");
            self.compile(draft.path(), &name);
            // Another test may have finished the same build first.
            if let Err(error) = fs::rename(draft.path(), &directory) {
                assert!(directory.exists(), "{}: {error}", directory.display());
            }
        }
        directory.join(name)
    }

    fn compile(&self, directory: &Path, name: &str) {
        let objects: Vec<_> = (0..self.sources.len()).map(|index| format!("{index}.o")).collect();
        for (source, object) in self.sources.iter().zip(&objects) {
            let mut compiler = self.compiler(Language::of(source), directory);
            compiler.args(header_directories().iter().flat_map(|directory| [Path::new("-I"), directory]));
            succeed(compiler.arg("-c").arg(source).args(["-o", object]));
        }
        let language = self.sources.iter().map(|source| Language::of(source)).max().expect("a build has a source");
        let mut linker = self.compiler(language, directory);
        succeed(linker.args(&objects).args(&self.link_args).args(&self.mpi.link_flags).args(["-lm", "-o", name]));
    }

    fn compiler(&self, language: Language, directory: &Path) -> Command {
        let (wrapper, plain) = match language {
            Language::C => (&self.mpi.cc, "cc"),
            Language::Cxx => (&self.mpi.cxx, "c++"),
            Language::Fortran => (&self.mpi.fortran, "gfortran"),
        };
        let mut compiler = Command::new(if self.with_mpi { wrapper } else { Path::new(plain) });
        compiler.current_dir(directory).envs(self.mpi.env.clone());
        compiler.args(["-g", "-Wall", "-Wextra", "-Werror", "-pthread"]);
        if language == Language::Cxx {
            // The C++ bindings, which MPI 3 removed, do not compile without warnings.
            compiler.args(["-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"]);
        }
        compiler
            .args(self.flags.iter().filter(|(only, _)| only.is_none_or(|only| only == language)).map(|flag| &flag.1));
        compiler
    }

    /// Covers the commands, the sources, the headers that they may include, and the files that they link.
    fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for source in &self.sources {
            format!("{:?}", self.compiler(Language::of(source), Path::new("."))).hash(&mut hasher);
        }
        (&self.link_args, &self.mpi.link_flags).hash(&mut hasher);

        let beside_sources = self.sources.iter().filter_map(|source| Some(source.parent()?.to_owned()));
        let directories = header_directories().into_iter().chain(beside_sources);
        let mut headers: Vec<_> = directories.flat_map(fs::read_dir).flatten().flatten().map(|at| at.path()).collect();
        headers.retain(|path| path.extension().is_some_and(|extension| extension == "h" || extension == "inc"));
        headers.sort();
        for path in self.sources.iter().chain(&headers) {
            let text = fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            (path, text).hash(&mut hasher);
        }
        for linked in self.link_args.iter().flat_map(fs::metadata) {
            linked.modified().ok().hash(&mut hasher);
        }
        hasher.finish()
    }
}

fn header_directories() -> [PathBuf; 2] {
    [root().join("include"), root().join("c_tests")]
}

//! An installed MPI: how to compile for it and launch on it.

use crate::{Build, Job};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    OpenMpi,
    /// MPICH and its descendants, all launched by Hydra.
    Mpich,
}

#[derive(Clone, Debug)]
pub struct Mpi {
    /// Names its directory of compiled programs.
    pub name: String,
    pub family: Family,
    pub cc: PathBuf,
    pub cxx: PathBuf,
    pub fortran: PathBuf,
    pub launcher: PathBuf,
    pub launcher_args: Vec<String>,
    /// Set for the compilers and the launcher.
    pub env: Vec<(String, String)>,
    /// Added to every link.
    pub link_flags: Vec<String>,
}

impl Mpi {
    /// Debian's Open MPI.
    pub fn openmpi() -> Self {
        Self::new("openmpi", Family::OpenMpi, |tool| format!("{tool}.openmpi").into())
    }

    /// Debian's MPICH.
    pub fn mpich() -> Self {
        Self::new("mpich", Family::Mpich, |tool| format!("{tool}.mpich").into())
    }

    /// An MPI whose `mpicc`, `mpicxx`, `mpif90` and `mpirun` are where `locate` says. Its jobs stay on this machine and
    /// on the loopback interface, and are bound to no core: jobs that run at once would all choose the same.
    pub fn new(name: &str, family: Family, locate: impl Fn(&str) -> PathBuf) -> Self {
        let (launcher_args, env): (&[&str], &[(&str, &str)]) = match family {
            Family::OpenMpi => (
                &["--oversubscribe", "--bind-to", "none"],
                &[
                    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
                    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
                    ("OMPI_MCA_ras", "^slurm,tm,lsf,gridengine"),
                    ("OMPI_MCA_oob_tcp_if_include", "lo"),
                    ("OMPI_MCA_btl_tcp_if_include", "lo"),
                    ("OMPI_MCA_pml", "ob1"),
                    ("OMPI_MCA_btl", "self,vader,tcp"),
                    ("OMPI_MCA_osc", "^ucx"),
                    ("OMPI_MCA_mpi_yield_when_idle", "1"),
                ],
            ),
            Family::Mpich => (
                &["-launcher", "fork", "-hosts", "127.0.0.1"],
                &[("UCX_TLS", "self,sm"), ("FI_PROVIDER", "shm"), ("HYDRA_BINDING", "none")],
            ),
        };
        Self {
            name: name.into(),
            family,
            cc: locate("mpicc"),
            cxx: locate("mpicxx"),
            fortran: locate("mpif90"),
            launcher: locate("mpirun"),
            launcher_args: launcher_args.iter().map(|&arg| arg.into()).collect(),
            env: env.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            link_flags: Vec::new(),
        }
    }

    /// Compiles one source file, named from c_tests/, and gives the program's path.
    pub fn compile(&self, source: impl AsRef<Path>) -> PathBuf {
        self.build(source).finish()
    }

    /// Begins a build that needs more than [`Mpi::compile`] offers.
    pub fn build(&self, source: impl AsRef<Path>) -> Build<'_> {
        Build::new(self).source(source)
    }

    /// A profiled job of `program` in a new temporary directory.
    pub fn job(&self, program: impl AsRef<OsStr>, ranks: u32) -> Job {
        Job::launched(self, program.as_ref(), ranks)
    }

    /// A profiled job that takes the steps of c_tests/script.c, such as `repeat 5 [ on 1 sleep 20 barrier ]`.
    pub fn script(&self, ranks: u32, steps: &str) -> Job {
        self.job(self.compile("script.c"), ranks).args(steps.split_whitespace())
    }
}

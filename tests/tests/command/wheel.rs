//! The Python wheel, in a fresh virtual environment outside the checkout.

use crate::{assert_holds, tool};
use fpmpi_tests::{Job, Mpi, Scratch, command, root};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

const PYTHON: &str = "/usr/bin/python3";

/// Packs the command under test, and installs the wheel with `pip_arguments`. Gives the environment's bin/.
fn install(scratch: &Scratch, venv_arguments: &[&str], pip_arguments: &[&str]) -> PathBuf {
    let (packages, venv) = (scratch.temporary().join("packages"), scratch.temporary().join("venv"));
    tool(scratch, &[&root().join("tools/package"), &"--command", &command(), &packages]);
    let mut files = fs::read_dir(packages).unwrap().map(|file| file.unwrap().path());
    let wheel = files.find(|path| path.extension().is_some_and(|extension| extension == "whl")).unwrap();
    Job::command(PYTHON).args(["-m", "venv"]).args(venv_arguments).arg(&venv).run();
    let pip = Job::command(venv.join("bin/python")).args(["-m", "pip", "install", "--only-binary", ":all:"]);
    pip.arg(wheel).args(pip_arguments).timeout(Duration::from_secs(1200)).run();
    venv.join("bin")
}

/// Runs `job`, which starts two ranks of Python, with c_tests/python/regions.py, and then the module's own tests.
fn assert_profiles_regions(job: Job, bin: &Path) {
    let scratch = job.scratch().clone();
    let cache = scratch.temporary().join("cache");
    let job = job.arg(root().join("c_tests/python/regions.py")).unprofiled().env("XDG_CACHE_HOME", &cache);
    let plain = job.run();
    assert_eq!((plain.stdout.as_str(), plain.files()), ("solve 42\n", vec![]));

    let profiled = job.prefix([bin.join("fpmpi")]).prefix(["run", "--"]).run_with_warnings();
    assert_holds(&profiled.stdout, "solve 42\n");
    assert_eq!(fs::read_dir(cache.join("fpmpi")).into_iter().flatten().count(), 0, "the wheel's library is preloaded");
    // Isolated, Python imports the installed module and not the one beside the tests.
    tool(&scratch, &[&bin.join("python"), &"-I", &root().join("python/test_fpmpi.py")]);
}

#[test]
fn the_wheel_profiles_regions_with_debians_mpi4py() {
    let scratch = Scratch::default();
    let bin = install(&scratch, &["--system-site-packages", "--without-pip"], &["--no-index"]);
    assert_profiles_regions(Mpi::openmpi().job(bin.join("python"), 2).in_scratch(&scratch), &bin);
}

#[test]
#[ignore = "fetches an MPI, mpi4py and pandas from PyPI"]
fn the_wheel_profiles_regions_with_an_mpi_from_pypi() {
    let scratch = Scratch::default();
    let bin = install(&scratch, &[], &["mpi4py", "mpich", "pandas"]);
    let mpiexec = Job::command(bin.join("mpiexec")).args(["-launcher", "fork", "-hosts", "127.0.0.1", "-n", "2"]);
    let job = mpiexec.arg(bin.join("python")).env("PATH", &bin).env("UCX_TLS", "self,sm").env("FI_PROVIDER", "shm");
    assert_profiles_regions(job.in_scratch(&scratch), &bin);
}

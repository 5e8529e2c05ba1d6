//! mpi4py, and what interpreters do in general: open an MPI with local scope, and probe for routines.

use fpmpi_tests::{Family, Figures, Job, Mpi, Profile, each_mpi, root};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

/// Debian's interpreter, which has Debian's mpi4py.
const PYTHON: &str = "/usr/bin/python3";
const WHEEL: &str = "mpi4py==4.1.2";

/// A directory that holds the wheel, which is fetched once.
fn wheel() -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(WHEEL);
    if !directory.exists() {
        let draft = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("a directory to install in");
        let pip = Job::command(PYTHON).args(["-m", "pip", "install", "--no-deps", "--only-binary", ":all:", WHEEL]);
        pip.arg("--target").arg(draft.path()).run();
        // Another test may have been quicker.
        assert!(fs::rename(draft.path(), &directory).is_ok() || directory.exists());
    }
    directory
}

fn exchange(mpi: &Mpi) -> Job {
    mpi.job(PYTHON, 2).arg(root().join("c_tests/python/exchange.py"))
}

/// Gives mpi4py's major version.
fn check_exchange(job: &Job) -> u64 {
    let run = job.run_unharmed();
    let printed: Vec<u64> = run.stdout.split_whitespace().map(|word| word.parse().expect("a number")).collect();
    let [version, pickle_bytes] = printed[..] else { panic!("{run}") };
    let rows = [
        ("MPI_Send", (10, 8_000, 0)),
        ("MPI_Recv", (10, 0, 8_000)),
        ("MPI_Isend", (2, 56, 0)),
        ("MPI_Irecv", (2, 0, 56)),
        ("MPI_Irecv(posted)", (2, 0, 160)),
        ("MPI_Waitall", (2, 0, 0)),
        ("MPI_Allreduce", (2, 56, 56)),
        ("MPI_Bcast", (2, 80, 80)),
        ("MPI_Allgatherv", (2, 20, 40)),
        ("MPI_Ssend", (5, 5 * pickle_bytes, 0)),
        ("MPI_Mprobe", (5, 0, 0)),
        ("MPI_Mrecv", (5, 0, 5 * pickle_bytes)),
    ];
    let profile = run.profile();
    assert_eq!(all_totals(&profile), rows.into());
    assert_eq!(profile.edge_list(), [(0, 1, 11, 8_028), (1, 0, 6, 28 + 5 * pickle_bytes)]);
    assert!(profile.complete);
    version
}

fn all_totals(profile: &Profile) -> BTreeMap<&str, (u64, u64, u64)> {
    profile.routines.keys().map(|name| (name.as_str(), profile.totals(name))).collect()
}

/// A job of a host that is linked with no MPI.
fn host(mpi: &Mpi) -> Job {
    mpi.job(mpi.build("python/host.c").without_mpi().finish(), 2)
}

/// What traffic.c does, and probing.c's `probing_traffic`.
const TRAFFIC: [(&str, (u64, u64, u64)); 4] = [
    ("MPI_Send", (10, 4_000, 0)),
    ("MPI_Irecv", (10, 0, 4_000)),
    ("MPI_Irecv(posted)", (10, 0, 4_000)),
    ("MPI_Wait", (10, 0, 0)),
];

/// Debian builds it for Open MPI only.
#[test]
fn debians_mpi4py_is_counted_exactly() {
    assert!(check_exchange(&exchange(&Mpi::openmpi())) >= 3);
}

each_mpi! {
    fn the_mpi4py_4_wheel_is_counted_exactly(mpi) {
        let mut job = exchange(mpi).env("PYTHONPATH", wheel()).env("MPI4PY_MPIABI", &mpi.name);
        if mpi.family == Family::Mpich {
            // The wheel asks for MPICH by the name that it has everywhere but in Debian.
            let found = Job::command(&mpi.cc).arg("-print-file-name=libmpich.so.12").run().stdout;
            let directory = job.scratch().temporary();
            symlink(found.trim_end(), directory.join("libmpi.so.12")).expect("a link in a new directory");
            job = job.env("LD_LIBRARY_PATH", directory);
        }
        assert_eq!(check_exchange(&job), 4);
    }

    fn an_mpi_opened_with_local_scope_is_found(mpi) {
        let plug_in = mpi.build("fortran/traffic.c").shared().finish();
        let profile = host(mpi).arg(plug_in).args(["c_init", "c_traffic", "c_finalize"]).run().profile();
        assert_eq!(all_totals(&profile), TRAFFIC.into());
    }

    fn a_plug_in_that_probes_for_large_counts_works_whenever_it_is_loaded(mpi) {
        let [traffic, probing] = ["fortran/traffic.c", "python/probing.c"].map(|file| mpi.build(file).shared().finish());
        let before = host(mpi).arg(&traffic).arg(&probing).arg("c_init");
        let after = host(mpi).arg(&traffic).arg("c_init").arg(&probing);
        let mut rows = BTreeMap::from(TRAFFIC);
        rows.extend([("MPI_Allgatherv", (2, 20, 40)), ("MPI_Pack", (2, 40, 0))]);
        for job in [before, after] {
            let profile = job.args(["probing_traffic", "probing_arrays", "c_finalize"]).run().profile();
            assert_eq!(all_totals(&profile), rows);
        }
    }
}

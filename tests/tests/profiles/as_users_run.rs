//! Jobs without the conveniences that the harness gives all others.

use fpmpi_tests::{Figures, Mpi, each_mpi, known, library, portable_library};

each_mpi! {
    fn with_ranks_that_spin(mpi) {
        let job = mpi.job(mpi.compile("all_pair.c"), 2).env("OMPI_MCA_mpi_yield_when_idle", "0");
        known::all_pair(&job.env("LD_PRELOAD", library()).run());
    }

    fn with_the_build_for_other_processors(mpi) {
        let job = mpi.job(mpi.compile("all_pair.c"), 2).unprofiled().preload(portable_library());
        known::all_pair(&job.run());
    }
}

/// The job has a /dev/shm of its own, so that it meets no other job's ledgers.
#[test]
fn with_ledgers_in_the_default_place() {
    let script =
        r#"mount -t tmpfs tmpfs /dev/shm && unset FPMPI_LEDGER_DIR && "$@" && find /dev/shm -name '*.ledger' >after"#;
    let job =
        Mpi::mpich().script(2, "barrier on 0 system").arg("LD_PRELOAD= ls /dev/shm/fpmpi-0 >during").arg("barrier");
    let run = job.prefix(["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]).run();
    let ledgers = |list| std::fs::read_to_string(run.path(list)).unwrap().matches(".ledger\n").count();
    assert_eq!((ledgers("during"), ledgers("after"), run.profile().calls("MPI_Barrier")), (2, 0, 4));
}

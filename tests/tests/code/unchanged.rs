//! Walking the stack at every call changes no result. `TEST_FPMPI_PATHS=all` has any other test do it too.

use crate::assert_paths_add_up;
use fpmpi_tests::{Figures, Profile, each_mpi, known};

/// No time is left to sampling, and every path has callers above its site.
fn assert_every_call_was_seen(profile: &Profile) {
    assert_paths_add_up(profile);
    for path in profile.code.paths.iter().filter(|path| path.time_s.sum > 0.0) {
        assert!(path.time_sampled_s < 1e-7 && profile.code.stack(path).count() > 2, "{path:?}");
    }
}

each_mpi! {
    fn a_fortran_program_has_a_path_for_every_call(mpi) {
        let program = mpi.build("fortran/binding.F90").source("fortran/all_pair.F90").flag("-O0");
        let run = mpi.job(program.fortran_flag("-DUSE_MPI_F08").finish(), 2).env("FPMPI_PATHS", "all").run();
        known::all_pair(&run);
        assert_every_call_was_seen(&run.profile());
    }

    fn threads_have_a_path_for_every_call(mpi) {
        let profile = mpi.job(mpi.compile("coverage/threads.c"), 2).arg("churn").env("FPMPI_PATHS", "all").run().profile();
        assert_eq!(profile.totals("MPI_Sendrecv"), (16_000, 288_000, 288_000));
        assert_every_call_was_seen(&profile);
    }
}

//! Jobs with more than one MPI_COMM_WORLD, with none, or with ranks that differ.

use fpmpi_tests::model::RankRange;
use fpmpi_tests::{Figures, Mpi, Profile, each_mpi, read_profile};

each_mpi! {
    fn ranks_may_use_different_routines_and_programs(mpi) {
        let twin = mpi.build("script.c").flag("-O2").finish();
        let job = mpi
            .script(1, "send 1 40 irecv 1 poll barrier")
            .and(twin, 1)
            .args(["recv", "0", "send", "0", "8", "barrier"]);
        let profile = job.and(mpi.compile("script.c"), 1).arg("barrier").run_unharmed().profile();
        let (sends, receives) = (profile.routine("MPI_Send").calls, profile.routine("MPI_Recv").bytes_received);
        assert_eq!((sends.sum, sends.min, sends.min_rank, sends.max_rank), (2, 0, 2, 0));
        assert_eq!((receives.sum, receives.min_rank, receives.max_rank), (40, 0, 1));
        assert_eq!((profile.totals("MPI_Irecv"), profile.sites_of("MPI_Barrier").len()), ((1, 0, 8), 2));
    }

    fn only_some_ranks_may_be_profiled(mpi) {
        let program = mpi.compile("ring.c");
        let job = mpi.job(&program, 1).arg("2000").rank_unprofiled().and(&program, 2).arg("2000");
        // Barriers that were asked for must be left out too.
        let run = job.env("FPMPI_SYNC_METHOD", "barrier").compare();
        assert!(run.status.success(), "{run}");
        let profile = run.profile();
        assert_eq!((profile.complete, &profile.missing_ranks[..]), (false, &[RankRange { first: 0, last: 0 }][..]));
        assert_eq!(profile.edge_list(), [(1, 2, 2000, 800_000), (2, 0, 2000, 800_000)]);
    }
}

/// Checks one world of spawn.c, whose ranks sent `inside` bytes to each other and `outside` bytes to the other world.
#[track_caller]
fn assert_world(profile: &Profile, inside: u64, outside: u64) {
    assert!(profile.complete);
    assert_eq!(profile.edge_list(), [(0, 1, 1, inside), (1, 0, 1, inside)]);
    assert_eq!((profile.locality.outside_world.messages, profile.locality.outside_world.bytes), (2, 2 * outside));
    assert_eq!(profile.calls("MPI_Allreduce"), 4000);
}

/// Debian's MPICH, built on UCX, cannot spawn.
#[test]
fn each_spawned_world_has_its_own_profile() {
    let mpi = Mpi::openmpi();
    let run = mpi.job(mpi.compile("faults/spawn.c"), 2).run_unharmed();
    assert_world(&run.profile(), 4, 40);
    assert_eq!(run.profile().calls("MPI_Comm_spawn"), 2);

    let files = run.files();
    assert!(files.len() == 4 && files[1].starts_with("fpmpi_profile.spawn-"), "{files:?}");
    assert_world(&read_profile(run.path(&files[1])), 8, 80);
}

#[test]
fn an_unprofiled_child_may_join_a_merged_communicator() {
    let mpi = Mpi::openmpi();
    for method in ["batch", "barrier"] {
        let job = mpi.job(mpi.compile("faults/spawn.c"), 2).args(["env", "-u", "LD_PRELOAD"]);
        let run = job.env("FPMPI_SYNC_METHOD", method).run();
        assert_eq!((run.sorted_lines().len(), run.files().len()), (4, 2));
        assert_world(&run.profile(), 4, 40);
    }
}

/// Open MPI 4 has no sessions.
#[test]
fn a_session_without_init_is_profiled_through_files() {
    let mpi = Mpi::mpich();
    let run = mpi.job(mpi.compile("faults/session.c"), 3).compare();
    assert!(run.status.success() && run.stdout.contains("rank 0: sum 3, initialized 0"), "{run}");
    assert!(run.warnings().is_empty() && run.files().len() == 2, "{run}");
    let profile = run.profile();
    assert!(profile.complete);
    assert_eq!(profile.edge_list(), [(0, 1, 1, 40), (1, 2, 1, 40), (2, 0, 1, 40)]);
    assert_eq!(profile.totals("MPI_Allreduce"), (3, 12, 12));
}

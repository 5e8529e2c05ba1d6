//! Collectives at the edges of the standard.

use fpmpi_tests::{Figures, Mpi, each_mpi};

#[test]
fn open_mpis_persistent_collectives_are_counted_under_the_standard_names() {
    let mpi = Mpi::openmpi();
    let profile = mpi.job(mpi.compile("faults/extension.c"), 2).run().profile();
    assert_eq!(profile.totals("MPI_Allreduce_init"), (2, 8_000, 8_000));
    assert_eq!(profile.totals("MPI_Bcast_init"), (2, 400, 400));
    let profile = mpi.job(mpi.compile("faults/extension.f90"), 2).run().profile();
    assert_eq!(profile.totals("MPI_Allreduce_init"), (2, 8_000, 8_000));
}

each_mpi! {
    fn the_only_member_of_a_communicator_waits_for_nobody(mpi) {
        let profile = mpi.job(mpi.compile("faults/one_member.c"), 2).run().profile();
        assert_eq!(profile.calls("MPI_Allreduce"), 24);
        let waits = Vec::from_iter(profile.ranks.iter().map(|rank| rank.wait_s));
        assert_eq!(waits, [0.0; 2]);
    }
}

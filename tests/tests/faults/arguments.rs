//! Arguments that the standard ignores.

use crate::profile_of;
use fpmpi_tests::{Figures, each_mpi};

each_mpi! {
    fn bytes_come_from_the_arguments_that_count(mpi) {
        let profile = profile_of(mpi, "ignored_arguments.c", 3, "in_place");
        // Blocks are 40 bytes, or 40, 80 and 120; the last column counts the calls that enter a bin.
        for (name, sent, received, messages) in [
            ("MPI_Allgather", 120, 360, 3),
            ("MPI_Allgatherv", 240, 720, 3),
            ("MPI_Gather", 120, 120, 3),
            ("MPI_Gatherv", 240, 240, 3),
            ("MPI_Scatter", 120, 120, 1),
            ("MPI_Scatterv", 240, 240, 1),
            ("MPI_Alltoall", 360, 360, 3),
            ("MPI_Alltoallv", 108, 108, 3),
            ("MPI_Alltoallw", 216, 216, 3),
            ("MPI_Reduce_scatter", 720, 240, 3),
            ("MPI_Reduce_scatter_block", 360, 120, 3),
            ("MPI_Reduce", 120, 40, 3),
            ("MPI_Bcast", 40, 80, 1),
            ("MPI_Allreduce", 120, 120, 3),
            ("MPI_Scan", 120, 120, 3),
            ("MPI_Exscan", 120, 80, 3),
        ] {
            assert_eq!(profile.totals(name), (3, sent, received), "{name}");
            assert_eq!(profile.routine(name).messages_by_bin.iter().sum::<u64>(), messages, "{name}");
        }
        let (gathered, scattered) =
            (profile.routine("MPI_Gatherv").bytes_received, profile.routine("MPI_Scatterv").bytes_sent);
        assert_eq!([(gathered.max, gathered.max_rank), (scattered.max, scattered.max_rank)], [(240, 1); 2]);
    }

    fn a_null_type_is_not_asked_about_when_the_count_is_zero(mpi) {
        let profile = profile_of(mpi, "ignored_arguments.c", 3, "zero_counts");
        for name in ["MPI_Send", "MPI_Sendrecv", "MPI_Alltoallw"] {
            assert_eq!(profile.totals(name), (3, 0, 0), "{name}");
        }
    }
}

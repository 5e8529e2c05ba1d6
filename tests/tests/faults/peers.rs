//! Peers are world ranks, senders and sizes are the real ones, and nothing is stale.

use crate::profile_of;
use fpmpi_tests::{Figures, each_mpi};

each_mpi! {
    fn a_reversed_communicator_gives_world_ranks(mpi) {
        assert_eq!(profile_of(mpi, "peers.c", 3, "reversed").edge_list(), [(1, 0, 1, 80), (2, 1, 1, 40)]);
    }

    fn wildcards_with_the_status_ignored_give_the_real_sender_and_size(mpi) {
        let profile = profile_of(mpi, "peers.c", 3, "wildcards");
        assert_eq!((profile.totals("MPI_Recv"), profile.totals("MPI_Irecv")), ((8, 0, 4 * 28), (4, 0, 4 * 44)));
        assert_eq!(profile.totals("MPI_Irecv(posted)"), (4, 0, 4 * 4000));
        for routine in ["MPI_Recv", "MPI_Waitall"] {
            let site = profile.sites_of(routine).into_iter().find(|site| site.calls.max_rank == 1).unwrap();
            assert_eq!(site.late_ranks.iter().map(|late| late.rank).collect::<Vec<_>>(), [0], "{routine}");
        }
    }

    fn matched_receives_give_what_arrived(mpi) {
        let profile = profile_of(mpi, "peers.c", 3, "matched_probes");
        assert_eq!((profile.totals("MPI_Mrecv"), profile.totals("MPI_Imrecv")), ((2, 0, 20), (1, 0, 1200)));
        assert_eq!((profile.bins("MPI_Mrecv"), profile.calls("MPI_Mprobe")), (vec![(0, 1), (4, 1)], 2));
        assert_eq!(profile.edge_list(), [(2, 1, 2, 1220)]);
    }

    fn a_shift_off_an_open_edge_has_no_bytes_and_no_peer(mpi) {
        let profile = profile_of(mpi, "peers.c", 3, "open_edges");
        for (name, sent, received, bin) in
            [("MPI_Sendrecv", 80, 80, 5), ("MPI_Isend", 160, 0, 6), ("MPI_Irecv", 0, 160, 6)]
        {
            assert_eq!(
                (profile.totals(name), profile.bins(name)),
                ((3, sent, received), vec![(0, 1), (bin, 2)]),
                "{name}"
            );
        }
        assert_eq!(profile.edge_list(), [(0, 1, 1, 40), (1, 0, 1, 80), (1, 2, 1, 40), (2, 1, 1, 80)]);
    }

    fn an_intercommunicator_names_the_remote_group(mpi) {
        let profile = profile_of(mpi, "peers.c", 3, "intercommunicator");
        assert_eq!(profile.edge_list(), [(0, 1, 1, 8), (0, 2, 1, 4)]);
        for (name, sent, received) in [
            ("MPI_Bcast", 40, 40),
            ("MPI_Reduce", 80, 80),
            ("MPI_Scatter", 240, 240),
            ("MPI_Gather", 320, 320),
            ("MPI_Allgather", 600, 800),
            ("MPI_Alltoall", 960, 960),
        ] {
            assert_eq!(profile.totals(name), (3, sent, received), "{name}");
        }
        let (broadcast, reduction) = (profile.routine("MPI_Bcast"), profile.routine("MPI_Reduce"));
        assert_eq!((broadcast.bytes_sent.max_rank, broadcast.bytes_received.max_rank), (2, 0));
        assert_eq!((reduction.bytes_sent.max_rank, reduction.bytes_received.max_rank), (0, 2));

        let rows = profile.communicators.iter().filter(|row| row.name.as_deref() == Some("inter"));
        assert_eq!(rows.map(|row| (row.size, row.remote_size)).collect::<Vec<_>>(), [(1, Some(2))]);
    }

    fn a_handle_freed_under_a_pending_receive_and_reused_leaves_nothing_stale(mpi) {
        let profile = profile_of(mpi, "peers.c", 3, "reused_handles");
        assert_eq!(profile.edge_list(), [(0, 1, 3, 4 * (1 + 3 + 5)), (2, 1, 3, 4 * (2 + 4 + 6))]);
        assert_eq!((profile.totals("MPI_Irecv"), profile.totals("MPI_Irecv(posted)")), ((6, 0, 84), (6, 0, 8400)));
        assert_eq!(profile.bins("MPI_Irecv"), [(1, 1), (2, 1), (3, 2), (4, 2)]);
        assert_eq!(profile.ranks[1].pending_requests, 0);
    }
}

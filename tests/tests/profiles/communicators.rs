//! The rows of communicators, and declared topologies.

use fpmpi_tests::model::Communicator;
use fpmpi_tests::{Mpi, Outcome, Profile, each_mpi};

fn run(mpi: &Mpi, scenario: &str) -> Outcome {
    mpi.job(mpi.compile("communicators.c"), 4).arg(scenario).run()
}

fn named<'a>(profile: &'a Profile, name: &str) -> &'a Communicator {
    let found = profile.communicators.iter().find(|row| row.name.as_deref() == Some(name));
    found.unwrap_or_else(|| panic!("no {name} in {:#?}", profile.communicators))
}

each_mpi! {
    fn each_communicator_has_its_name_size_origin_and_traffic(mpi) {
        let run = run(mpi, "several");
        let profile = run.profile();
        let figures = |row: &Communicator| (row.size, row.first_rank, row.bytes_sent, row.bytes_received);

        // A constructor's call belongs to the communicator that it was given.
        let (world, solver) = (named(&profile, "MPI_COMM_WORLD"), named(&profile, "solver"));
        assert_eq!((figures(world), world.calls), ((4, 0, 100, 300), 8));
        assert_eq!((figures(solver), solver.calls), ((4, 0, 480, 480), 16));
        assert_eq!(solver.origin.as_deref(), Some("MPI_Comm_dup"));
        assert!(solver.origin_location.as_ref().unwrap().module.as_ref().unwrap().ends_with("/communicators"));
        assert!(solver.time_s > 0.0 && run.report().rest.contains("solver"));

        let halves = profile.communicators.iter().filter(|row| row.origin.as_deref() == Some("MPI_Comm_split"));
        let mut halves: Vec<_> = halves.map(figures).collect();
        halves.sort_unstable();
        assert_eq!(halves, [(2, 0, 800, 800), (2, 2, 1600, 1600)]);

        let own = named(&profile, "MPI_COMM_SELF");
        assert_eq!((figures(own), own.count), ((1, 0, 16, 16), 4));
        assert_eq!(profile.communicators.len(), 5);
    }

    fn constructors_are_counted_by_what_they_start_from(mpi) {
        let report = run(mpi, "parents").report();
        let calls: Vec<_> = report.rows.iter().map(|(name, row)| (name.as_str(), row.calls)).collect();
        assert_eq!(
            calls,
            [
                ("MPI_Comm_dup", 16),
                ("MPI_Comm_dup(MPI_COMM_SELF)", 4),
                ("MPI_Comm_dup(MPI_COMM_WORLD)", 8),
                ("MPI_Comm_split", 8),
                ("MPI_Comm_split(MPI_COMM_WORLD)", 4),
            ]
        );
    }

    fn distances_wrap_around_only_on_a_periodic_axis(mpi) {
        let profile = run(mpi, "lines").profile();
        for (name, by_distance) in [("open", &[0, 3, 0, 1][..]), ("periodic", &[0, 4])] {
            let topology = named(&profile, name).cartesian.as_ref().unwrap();
            assert_eq!((&topology.dims[..], &topology.ranks_by_distance[..]), (&[1, 4, 1][..], by_distance), "{name}");
        }
        let (locality, within) = (profile.locality, profile.locality.within_nodes);
        assert_eq!((locality.nodes, within.messages, within.bytes, locality.between_nodes.messages), (1, 8, 32, 0));
    }
}

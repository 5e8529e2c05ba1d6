//! Every routine is wrapped or excluded, and what is wrapped is counted exactly.

mod counted;
mod prototypes;
mod symbols;
#[allow(dead_code, reason = "the build uses more of it")]
#[path = "../../../codegen/table.rs"]
mod table;
mod tally;
mod threads;

use counted::Counts;
use fpmpi_tests::{Figures, Mpi, each_mpi};
use std::env;
use std::ops::Range;

/// The seeds of the random programs: `TEST_FPMPI_SEEDS=100..400` takes others.
fn seeds() -> Range<u32> {
    let text = env::var("TEST_FPMPI_SEEDS").unwrap_or_else(|_| "0..4".into());
    let range = text.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    range.filter(|range| !range.is_empty()).unwrap_or_else(|| panic!("TEST_FPMPI_SEEDS={text} is not like 100..400"))
}

each_mpi! {
    fn every_c_routine_is_wrapped_or_excluded(mpi) {
        symbols::check_c(mpi);
    }

    fn every_wrapped_routine_has_its_fortran_names(mpi) {
        symbols::check_fortran(mpi);
    }

    fn the_table_agrees_with_the_header(mpi) {
        prototypes::check(mpi);
    }

    fn every_routine_is_counted_exactly(mpi) {
        counted::every_size(mpi, Counts::Int);
    }

    fn a_request_is_booked_once_however_it_ends(mpi) {
        let (_, profile) = counted::every(mpi, Counts::Int, &["requests"]);
        assert_eq!(profile.totals("MPI_Isend"), (4 * 800, 4 * 800 * 8, 0));
        assert_eq!(profile.totals("MPI_Send_init"), (4, 4 * 50 * 12, 0));
        assert_eq!(profile.bins("MPI_Recv_init"), [(3, 4 * 51)]);
    }

    fn a_random_program_and_its_profile_agree(mpi) {
        counted::random(mpi, Counts::Int, seeds());
    }

    fn threads_are_counted_exactly(mpi) {
        threads::exchanges(mpi);
    }

    fn one_thread_finishes_what_another_posted(mpi) {
        threads::handover(mpi);
    }

    fn threads_that_poll_many_requests_count_each_once(mpi) {
        threads::polling(mpi);
    }

    fn threads_run_collectives_at_once(mpi) {
        threads::collectives(mpi);
    }

    fn threads_reuse_each_others_handles(mpi) {
        threads::churn(mpi);
    }

    fn threads_that_wait_together_share_one_wall_time(mpi) {
        threads::waiting(mpi);
    }
}

// Debian's Open MPI has no large counts, and its MPICH cannot open a port.

#[test]
fn every_large_count_routine_is_counted_exactly() {
    counted::every_size(&Mpi::mpich(), Counts::Large);
}

#[test]
fn a_random_program_with_large_counts_and_its_profile_agree() {
    counted::random(&Mpi::mpich(), Counts::Large, seeds());
}

#[test]
fn connected_groups_of_one_world_make_edges() {
    counted::every(&Mpi::openmpi(), Counts::Int, &["connection"]);
}

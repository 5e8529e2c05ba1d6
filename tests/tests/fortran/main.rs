//! Fortran programs, under each binding: every call counts once, at its caller's address.

mod binding;
mod checks;
mod restart;
mod sites;

use binding::Binding::{MpifH, UseMpi, UseMpiF08};
use fpmpi_tests::each_mpi;

/// Makes the tests `NAME::BINDING::MPI` of each `NAME: CHECK`.
macro_rules! each_binding {
    ($($name:ident: $check:path,)*) => {$(
        mod $name {
            use super::*;

            each_mpi! {
                fn mpif_h(mpi) {
                    $check(mpi, MpifH);
                }

                fn use_mpi(mpi) {
                    $check(mpi, UseMpi);
                }

                fn use_mpi_f08(mpi) {
                    $check(mpi, UseMpiF08);
                }
            }
        }
    )*};
}

each_binding! {
    sends_count_once_preloaded_or_relinked: checks::alone,
    sends_count_once_when_c_and_fortran_share_a_job: checks::mixed_with_c,
    a_library_loaded_after_init_is_profiled: checks::loaded_after_init,
    sentinels_names_and_indices_are_untouched: checks::sentinels,
    pcontrol_takes_one_argument: checks::pcontrol,
    regions_and_phases_take_fortran_strings: checks::regions,
    all_pair_gives_the_figures_of_the_c_program: checks::all_pair,
    user_operations_get_handles_of_their_own_language: checks::operations,
    handles_pass_between_the_languages: checks::handles,
}

each_mpi! {
    fn restart_traffic_goes_through_the_channel_ranks(mpi) {
        restart::through_channels(mpi, MpifH);
    }

    fn restart_through_mpi_io_shows_the_file_bytes(mpi) {
        restart::through_mpi_io(mpi, UseMpiF08);
    }
}

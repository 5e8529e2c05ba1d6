//! A program that does random things sees no difference. `TEST_FPMPI_SEEDS=0..2000` runs more of them.

use crate::{plug_in, upper_library};
use fpmpi_tests::{Figures, each_mpi};

const SEEDS_PER_JOB: usize = 40;

each_mpi! {
    fn a_random_process_observes_the_same_with_and_without_the_library(mpi) {
        let seeds = std::env::var("TEST_FPMPI_SEEDS").unwrap_or("0..6".into());
        let (first, end) = seeds.split_once("..").expect("TEST_FPMPI_SEEDS is FIRST..END");
        let (first, end): (usize, usize) = (first.parse().unwrap(), end.parse().unwrap());
        let program = mpi.build("guest/random.c").link("-ldl").link("-Wl,-z,now").finish();
        for first in (first..end).step_by(SEEDS_PER_JOB) {
            let end = end.min(first + SEEDS_PER_JOB);
            let job = mpi.job(&program, 2).args([first, end].map(|seed| seed.to_string()));
            let run = job.args([plug_in(mpi, "work"), upper_library(mpi)]).run_unharmed();
            assert_eq!(run.stdout.lines().count(), 2 * (end - first), "{run}");
            assert!(run.profile().complete && run.profile().calls("MPI_Allreduce") > 0);
        }
    }
}

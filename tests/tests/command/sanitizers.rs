//! Programs whose runtime insists on being the first library.

use crate::{assert_holds, tool, under_run};
use fpmpi_tests::{Figures, Job, Mpi, each_mpi};

fn sanitized(mpi: &Mpi, source: &str) -> Job {
    let program = mpi.build(source).flag("-fsanitize=address").link("-fsanitize=address").finish();
    // Both MPIs leak.
    mpi.job(program, 2).env("ASAN_OPTIONS", "detect_leaks=0")
}

each_mpi! {
    fn a_program_with_address_sanitizer_is_profiled(mpi) {
        let run = under_run(sanitized(mpi, "ring.c").arg("5")).run_with_warnings();
        assert_eq!(run.profile().totals("MPI_Sendrecv"), (10, 4000, 4000));
    }
}

#[test]
fn the_sanitizer_still_finds_a_fault() {
    let run = under_run(sanitized(&Mpi::mpich(), "jobs/overflow.c")).outcome();
    assert_holds(&run.stderr, "heap-buffer-overflow");
    assert!(!run.status.success() && !run.profile().complete, "{run}");
}

/// As for Python with an instrumented extension.
#[test]
fn a_preloaded_runtime_stays_first() {
    let job = Job::command("printenv").arg("LD_PRELOAD").env("ASAN_OPTIONS", "detect_leaks=0:verify_asan_link_order=1");
    let runtime = tool(job.scratch(), &[&"gcc", &"-print-file-name=libasan.so"]);
    let run = under_run(job.env("LD_PRELOAD", runtime.trim())).run_with_warnings();
    assert!(run.stdout.starts_with(runtime.trim()) && run.stdout.contains("libfpmpi"), "{run}");
}

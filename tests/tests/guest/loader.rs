//! The program's loader: constructors, pending errors, its libraries, and those that come and go.

use crate::{habit, plug_in, unnoticed, upper_library};
use fpmpi_tests::{Figures, Job, Mpi, Scratch, each_mpi};
use std::path::PathBuf;
use std::time::Duration;

each_mpi! {
    fn constructors_that_call_mpi_run_in_their_order(mpi) {
        let linked = mpi.build("guest/constructors.c").link("-Wl,--no-as-needed").link(upper_library(mpi)).finish();
        let opened = mpi.job(mpi.compile("guest/constructors.c"), 2).arg(upper_library(mpi));
        for job in [mpi.job(linked, 2), opened] {
            let run = unnoticed(&job);
            assert_eq!((run.sorted_lines(), run.profile().calls("MPI_Allreduce")), (vec!["2 ranks"; 2], 4));
        }
    }

    fn the_loaders_pending_error_outlasts_a_call(mpi) {
        let run = unnoticed(&habit(mpi, 1, "pending_error").arg(plug_in(mpi, "work")));
        assert_eq!(run.stdout, "the reason is there\n");
    }

    fn a_library_at_the_address_of_a_closed_one_keeps_its_own_samples_and_calls(mpi) {
        // Left to choose, the kernel takes the highest gap that fits, and other threads open and close gaps.
        let at_one_address = mpi.build("guest/plug_in.c").shared().link("-Wl,-Ttext-segment=0x2000000000");
        let libraries = ["busy", "idle"].map(|name| at_one_address.clone().flag(format!("-DNAME={name}")).finish());
        let run = habit(mpi, 1, "same_address").args(&libraries).run();
        assert_eq!(run.stdout, "same address: 1\n");
        let profile = run.profile();
        let figures = libraries.map(|library| {
            let is_in_it = |module: &Option<String>| module.as_deref() == library.to_str();
            let sites = profile.sites.iter().filter(|site| is_in_it(&site.location.module));
            let functions = profile.code.functions.iter().filter(|function| is_in_it(&function.location.module));
            (sites.map(|site| site.calls.sum).sum::<u64>(), functions.map(|function| function.time_s.sum).sum::<f64>())
        });
        let [(3, busy_s), (5, idle_s)] = figures else { panic!("{figures:?}") };
        assert!(busy_s > 0.05 && idle_s < 0.01, "{figures:?}");
    }
}

/// The work for each new library must not grow with those that were there, which made this job 10 times as slow.
#[test]
fn only_the_libraries_that_are_new_are_looked_at() {
    let mpi = Mpi::mpich();
    let job = habit(&mpi, 1, "many_libraries").arg(plug_in(&mpi, "work"));
    let (plain, profiled) = (job.clone().unprofiled().in_scratch(&Scratch::default()).run(), job.run());
    assert_eq!(profiled.profile().calls("MPI_Barrier"), 1200);
    let [plain_s, profiled_s] = [plain, profiled].map(|run| run.measurements("seconds")[0]);
    assert!(profiled_s < 4.0 * plain_s + 0.2, "{profiled_s} s on a core, for {plain_s} s");
}

fn without_mpi(part: &str, link: &[&str]) -> PathBuf {
    let mpi = Mpi::mpich();
    let build = mpi.build("guest/without_mpi.c").without_mpi().flag(format!("-D{part}"));
    let build = link.iter().fold(build, |build, argument| build.link(argument));
    if part == "PROGRAM" { build.finish() } else { build.shared().finish() }
}

#[test]
fn setting_a_handler_neither_clears_the_pending_error_nor_waits_for_a_constructor() {
    let open = |library| Job::command(without_mpi("PROGRAM", &[])).arg(library).preload_library();
    assert_eq!(unnoticed(&open(PathBuf::from("/no/such/library.so"))).stdout, "failed, with a reason\n");
    assert_eq!(unnoticed(&open(without_mpi("PLUG_IN", &[])).timeout(Duration::from_secs(60))).stdout, "opened\n");
}

#[test]
fn a_library_may_bring_its_own_libgcc() {
    let runtime = without_mpi("RUNTIME", &["-nostdlib", "-Wl,-soname,libgcc_s.so.1"]);
    let scratch = Scratch::default();
    std::os::unix::fs::symlink(&runtime, scratch.work().join("libgcc_s.so.1")).unwrap();
    let solver = without_mpi("SOLVER", &["-nostdlib", runtime.to_str().unwrap(), "-Wl,--enable-new-dtags,-rpath,."]);
    let program = without_mpi("PROGRAM", &["-Wl,--no-as-needed,--allow-shlib-undefined", solver.to_str().unwrap()]);
    assert_eq!(Job::command(program).preload_library().in_scratch(&scratch).run().stdout, "solved: 42\n");
}

//! Each caller reaches the MPI, or the stand-in, that it would have reached without the library.

use fpmpi_tests::{Figures, Job, Mpi, Outcome, each_mpi, library};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

/// The libraries that the steps of c_tests/loader/host.c name with `@`.
fn plug_in(mpi: &Mpi, name: &str) -> PathBuf {
    let plain = |file: &str| mpi.build(format!("loader/{file}.c")).without_mpi().shared();
    let build = match name {
        "c" => mpi.build("fortran/traffic.c").shared(),
        "fortran" => {
            let module = mpi.build("fortran/binding.F90").source("fortran/traffic.F90").flag("-DUSE_MPI");
            module.fortran_flag("-fallow-argument-mismatch").fortran_flag("-w").shared()
        }
        "by_handle" => mpi.build("loader/by_handle.c").shared(),
        "solver" => plain("solver").link(plain("stand_in").finish()),
        "solver_with_stand_ins" => plain("solver").source("loader/stand_in.c"),
        // The solver does not name the stand-ins' library; the plug-in that brings the solver does.
        "package" => {
            plain("probe").link("-Wl,--no-as-needed").link(plain("solver").finish()).link(plain("stand_in").finish())
        }
        _ => plain(name),
    };
    build.finish()
}

fn steps(mpi: &Mpi, steps: &str) -> Vec<OsString> {
    let word = |word: &str| word.strip_prefix('@').map_or(word.into(), |name| plug_in(mpi, name).into());
    steps.split_whitespace().map(word).collect()
}

fn host(mpi: &Mpi, words: &str) -> Job {
    mpi.job(mpi.build("loader/host.c").without_mpi().finish(), 2).args(steps(mpi, words))
}

/// One process with the library preloaded, and no launcher.
fn serial(program: impl AsRef<Path>) -> Job {
    Job::command(program.as_ref()).preload_library()
}

/// The profile holds `times` the traffic of fortran/traffic.c, and nothing else.
#[track_caller]
fn assert_traffic(run: &Outcome, times: u64) {
    let calls = ["MPI_Send", "MPI_Irecv", "MPI_Irecv(posted)", "MPI_Wait"].map(|name| (name, 10 * times));
    let profile = run.profile();
    assert_eq!((profile.all_calls(), profile.edge_list()), (calls.into(), vec![(0, 1, 10 * times, 4_000 * times)]));
}

#[track_caller]
fn assert_solved(run: &Outcome, times: usize) {
    let count = |line| run.stdout.lines().filter(|printed| *printed == line).count();
    assert_eq!((count("C: 15 41"), count("Fortran: -15 51")), (times, times), "{run}");
}

each_mpi! {
    fn stand_ins_that_come_after_the_mpi_keep_their_callers(mpi) {
        for solver in ["now @solver", "lazy @solver_with_stand_ins", "lazy @package"] {
            let words = format!("now @fortran fortran_init fortran_traffic {solver} solve_in_fortran fortran_traffic");
            let run = host(mpi, &format!("{words} solve_in_fortran fortran_finalize")).run();
            assert_eq!(run.sorted_lines(), ["Fortran: -15 51"; 4]);
            assert_traffic(&run, 2);
        }
    }

    fn stand_ins_that_come_before_the_mpi_keep_their_callers(mpi) {
        for (mode, before) in [("now", "solve_from_start_to_end solve_in_fortran"), ("global", "")] {
            let mpi_job = "fortran_init fortran_traffic solve_in_c solve_in_fortran fortran_traffic fortran_finalize";
            let run = host(mpi, &format!("now @solver {before} {mode} @fortran {mpi_job}")).run_unharmed();
            assert_solved(&run, if before.is_empty() { 2 } else { 4 });
            assert_traffic(&run, 2);
        }
    }

    fn stand_ins_that_are_linked_before_the_mpi_hide_it(mpi) {
        let host = mpi.build("loader/host.c").link("-Wl,--no-as-needed").link(plug_in(mpi, "solver"));
        let program = host.link(plug_in(mpi, "stand_in")).finish();
        let run = serial(program).args(["solve_from_start_to_end", "solve_in_fortran"]).run_unharmed();
        assert_solved(&run, 1);
        assert_eq!((run.files(), run.ledgers()), (vec![], vec![]));
    }

    fn a_deeply_bound_library_is_named_in_the_profile(mpi) {
        let note = |run: &Outcome| run.profile().notes.concat().contains("RTLD_DEEPBIND");
        let run = host(mpi, "now @c c_init c_traffic deep @fortran fortran_traffic c_finalize").run_unharmed();
        assert_traffic(&run, 1);
        assert!(note(&run));
        assert!(!note(&host(mpi, "now @c c_init c_traffic lazy @fortran fortran_traffic c_finalize").run()));
    }

    fn calls_through_a_handle_get_no_false_cause(mpi) {
        let run = host(mpi, "now @by_handle init_by_handle finalize_by_handle").run_with_warnings();
        assert!(run.only_warning().contains("handle from dlopen") && !run.stderr.contains("other tools"), "{run}");
        let run = host(mpi, "now @by_handle init_by_handle now @c c_traffic c_finalize").run_with_warnings();
        assert!(run.stderr.contains("MPI_Init bypassed") && !run.stderr.contains("defines"), "{run}");
    }

    fn of_two_copies_of_the_library_only_the_first_profiles(mpi) {
        let job = host(mpi, "now @c now @fortran c_init c_traffic fortran_traffic c_finalize");
        let copy = job.scratch().temporary().join("libcopy.so");
        fs::copy(library(), &copy).unwrap();
        let run = job.preload(copy).run();
        assert_eq!((run.files().len(), run.ledgers()), (2, vec![]), "{:?}", run.files());
        assert_traffic(&run, 2);
    }

    fn a_library_may_be_loaded_while_slots_are_set(mpi) {
        let build = mpi.build("loader/slow_to_load.c");
        let plug_in = build.clone().without_mpi().shared().link("-Wl,-z,now,-z,relro").finish();
        let run = mpi.job(build.flag("-DPROGRAM").finish(), 1).arg(plug_in).run_with_warnings();
        assert_eq!(run.profile().calls("MPI_Barrier"), 1);
    }
}

/// Open MPI puts itself in the global scope as it starts, and so hides later stand-ins from C even without us.
#[test]
fn stand_ins_in_c_keep_their_callers_while_mpich_runs_and_afterwards() {
    for words in [
        "now @solver solve_from_start_to_end solve_in_fortran c_traffic c_finalize",
        "lazy @solver_with_stand_ins solve_in_c solve_in_fortran c_traffic c_finalize",
        "c_traffic c_finalize now @solver solve_in_c solve_in_fortran",
    ] {
        let run = host(&Mpi::mpich(), &format!("now @c c_init c_traffic {words}")).run_unharmed();
        assert_solved(&run, 2);
        assert_traffic(&run, 2);
    }
}

#[test]
fn a_second_mpi_keeps_its_callers() {
    let (mpi, second) = (Mpi::openmpi(), Mpi::mpich().build("loader/second_mpi.c").shared().finish());
    let job = host(&mpi, "now").arg(second).args(steps(&mpi, "now @c c_init c_traffic"));
    let run = job.args(["run_second_mpi", "c_traffic", "c_finalize"]).run_unharmed();
    assert_eq!(run.sorted_lines(), ["a world of 1 has 7"; 2]);
    assert_traffic(&run, 2);
}

#[test]
fn a_program_without_mpi_finds_none() {
    let mpi = Mpi::mpich();
    let program = mpi.build("loader/host.c").source("loader/probe.c").without_mpi().link("-rdynamic").finish();
    assert_eq!(serial(&program).arg("probe_weakly").run_unharmed().stdout, "C absent, Fortran absent\n");
    let run = serial(&program).arg("probe_by_name").compare();
    assert!(
        run.status.success() && run.stdout == "serial\n" && run.only_warning().contains("returns an error"),
        "{run}"
    );
}

#[test]
fn a_librarys_variable_may_be_named_like_a_routine() {
    let mpi = Mpi::mpich();
    let build = mpi.build("loader/variable.c").without_mpi();
    let program = build.flag("-DPROGRAM").link(plug_in(&mpi, "variable")).finish();
    assert_eq!(serial(program).run_unharmed().stdout, "2.5, 11 to 4\n");
}

#[test]
fn a_layer_over_mpich_is_not_taken_for_it() {
    let mpi = Mpi::mpich();
    let build = mpi.build("loader/layer.c").without_mpi();
    let version = r#"-DVERSION="MPIwrapper 2.11.0, using MPIABI 2.10.0, wrapping:\nMPICH Version:\t4.0.2""#;
    let program = build.clone().flag("-DPROGRAM").link(build.flag(version).shared().finish()).finish();
    let run = serial(program).compare();
    assert!(run.stdout == "status 9\n" && run.only_warning().contains("unknown MPI library \"MPIwrapper"), "{run}");
}

#[test]
fn hpes_mpi_with_the_abi_of_mpich_is_profiled() {
    let mpi = Mpi::mpich();
    let run = host(&mpi, "now @c c_init c_traffic c_finalize").preload(plug_in(&mpi, "renamed")).run();
    assert_traffic(&run, 1);
    assert!(format!("{:?}", run.profile().job).contains("HPE HMPT 2.23"));
}

//! Causes that slow every rank alike get the first finding or warning, and their healthy twins get none.
//!
//! These jobs need the two cores to themselves, so they run one at a time. What the machine takes from them all the same
//! is a true lack of cores, and is passed over unless it was planted. Savings are measured by `tools/bench diagnosis`.

use fpmpi_tests::model::{Finding, FindingKind, Location, Part, SampleKind, WarningKind};
use fpmpi_tests::{
    Family, Job, Mpi, Outcome, Profile, Scratch, Signal, command, each_mpi, read_profile, root, take_the_cores,
};
use std::{fs, thread, time::Duration};

/// Idle ranks spin here as they do for users, since sleeping would add a cause of its own.
fn as_users_run(job: Job) -> Job {
    job.env("LD_PRELOAD", fpmpi_tests::library()).env("OMPI_MCA_mpi_yield_when_idle", "0")
}

fn scenario(mpi: &Mpi, ranks: u32, name: &str) -> Job {
    take_the_cores();
    as_users_run(mpi.job(mpi.build("findings/shared.c").flag("-O2").flag("-fopenmp").finish(), ranks).arg(name))
}

fn python(name: &str, blas_threads: &str) -> Job {
    take_the_cores();
    let job = Mpi::openmpi().job("/usr/bin/python3", 2).arg(root().join("c_tests/findings/shared.py")).arg(name);
    as_users_run(job).env("OPENBLAS_NUM_THREADS", blas_threads)
}

/// The job's profile, with the lines that `fpmpi report` finds.
fn resolved(run: &Outcome) -> Profile {
    let report = Job::command(command()).args(["report", "--format", "json", "-o", "resolved.json"]);
    report.in_scratch(&run.scratch).run_with_warnings();
    read_profile(run.path("resolved.json"))
}

fn profile(job: &Job) -> Profile {
    resolved(&job.run())
}

/// The findings that the machine cannot have caused. One of two virtual cores may run a third slower than the other, and
/// its rank then truly computes longer.
fn beside_cores(profile: &Profile) -> Vec<&Finding> {
    let of_the_machine = [FindingKind::SharedCores, FindingKind::SlowRank];
    profile.analysis.findings.iter().filter(|finding| !of_the_machine.contains(&finding.kind)).collect()
}

/// The first finding, which has this kind and these words.
#[track_caller]
fn first(profile: &Profile, kind: FindingKind, words: &[&str]) -> Finding {
    let is_meant = |finding: &&Finding| finding.kind != FindingKind::SharedCores || finding.kind == kind;
    let found = profile.analysis.findings.iter().find(is_meant).filter(|finding| finding.kind == kind);
    let found = found.filter(|finding| words.iter().all(|word| finding.summary.contains(word)));
    found.unwrap_or_else(|| panic!("no {kind:?} with {words:?}: {:#?}", profile.analysis)).clone()
}

#[track_caller]
fn assert_healthy(job: &Job) {
    let profile = profile(job);
    assert!(beside_cores(&profile).is_empty() && profile.analysis.warnings.is_empty(), "{:#?}", profile.analysis);
}

/// The code is the line of a file in c_tests/findings that has this mark.
#[track_caller]
fn assert_at(code: &Option<Location>, file: &str, mark: &str) {
    let source = fs::read_to_string(root().join("c_tests/findings").join(file)).unwrap();
    let line = source.lines().position(|line| line.contains(&format!("line: {mark}"))).unwrap() as u32 + 1;
    let code = code.as_ref().expect("the finding names code");
    assert!(code.line == Some(line) && code.file.as_ref().is_some_and(|path| path.ends_with(file)), "{line}: {code:?}");
}

fn seconds_in(profile: &Profile, part: Part) -> f64 {
    profile.analysis.budget.iter().filter(|entry| entry.part == part).map(|entry| entry.seconds).sum()
}

fn over_tcp(mpi: &Mpi, job: Job) -> Job {
    match mpi.family {
        Family::OpenMpi => job.env("OMPI_MCA_btl", "self,tcp").env("OMPI_MCA_btl_tcp_if_include", "lo"),
        _ => job.env("UCX_TLS", "self,tcp").env("UCX_NET_DEVICES", "lo").env("MPIR_CVAR_NOLOCAL", "1"),
    }
}

each_mpi! {
    fn one_rank_formats_a_dump_in_every_step(mpi) {
        let found = profile(&scenario(mpi, 2, "dump"));
        let finding = first(&found, FindingKind::FileIo, &["Rank 0 writes to cells.txt", "write_dump", "of 4.00 KiB"]);
        assert_at(&finding.code, "shared.c", "dump");
        let bytes = found.ranks[0].io.as_ref().unwrap().bytes_written;
        assert!((80 * 20_000 * 24..80 * 20_000 * 24 + 100).contains(&bytes), "{bytes}");
        assert_healthy(&scenario(mpi, 2, "dump").arg("healthy"));
    }

    fn all_ranks_format_what_one_writes(mpi) {
        let found = profile(&scenario(mpi, 2, "gathered_dump"));
        assert_at(&first(&found, FindingKind::FileIo, &["to cells.txt"]).code, "shared.c", "format");
        let formatting_s: f64 = found.ranks.iter().map(|rank| rank.sampled.as_ref().unwrap().file_io_s).sum();
        assert!(seconds_in(&found, Part::FileIo) > 0.9 * formatting_s / 2.0, "{:#?}", found.analysis);
    }

    fn standard_output_blocks_even_where_nothing_is_sampled(mpi) {
        let found = profile(&scenario(mpi, 1, "print").env("FPMPI_SAMPLING", "no"));
        let finding = first(&found, FindingKind::FileIo, &["standard output", "writes of"]);
        // MPI may write once to wake a thread of its own.
        assert!((500..=502).contains(&found.ranks[0].io.as_ref().unwrap().writes), "{finding:?}");
        assert_at(&finding.code, "shared.c", "print");
        assert!(seconds_in(&found, Part::FileIo) > 10.0 * seconds_in(&found, Part::Blocked), "{:#?}", found.analysis);
        assert_healthy(&scenario(mpi, 1, "print").arg("healthy"));
    }

    fn an_uneven_loop_and_a_serial_part_leave_threads_idle(mpi) {
        for (name, words, policy) in [("uneven", "parallel region of uneven", "passive"), ("serial", "alone", "active")] {
            let job = scenario(mpi, 1, name).env("OMP_WAIT_POLICY", policy);
            let found = profile(&job);
            assert_at(&first(&found, FindingKind::IdleThreads, &[words]).code, "shared.c", name);
            let cores = found.analysis.cores.unwrap();
            assert!(cores.allotted == 2 && cores.useful < 1.4, "{cores:?}");
            assert_healthy(&job.arg("healthy"));
        }
    }

    fn a_problem_is_too_small_for_its_ranks(mpi) {
        first(&profile(&scenario(mpi, 2, "small_problem")), FindingKind::TooLittleWork, &["Use fewer ranks"]);
        assert_healthy(&scenario(mpi, 2, "small_problem").arg("healthy"));
    }

    fn unoptimized_code_is_named_with_its_file(mpi) {
        take_the_cores();
        let program = mpi.build("findings/shared.c").flag("-fopenmp").finish();
        let warnings = profile(&as_users_run(mpi.job(program, 1).arg("compute"))).analysis.warnings;
        assert!(matches!(&warnings[..], [it] if it.kind == WarningKind::UnoptimizedBuild && it.summary.starts_with("shared.c ")));
        assert_healthy(&scenario(mpi, 1, "compute"));
    }

    fn a_launcher_of_another_mpi_starts_worlds_of_one(mpi) {
        take_the_cores();
        let other = if mpi.family == Family::OpenMpi { Mpi::mpich() } else { Mpi::openmpi() };
        let job = other.job(mpi.compile("ring.c"), 2).envs(mpi.env.clone()).env("FPMPI_FILENAME_PATTERN", "%p.txt");
        let by_files = job.clone().in_scratch(&Scratch::default()).env("FPMPI_GATHER", "files").run().files();
        assert_eq!(by_files.iter().filter(|name| name.ends_with(".json")).count(), 2, "{by_files:?}");
        let log = tempfile::tempdir().unwrap();
        let job = job.env("FPMPI_LOG_DIR", log.path()).env("FPMPI_LOG_MIN_SECONDS", "0");
        let run = as_users_run(job).run();
        let profiles: Vec<_> = run.files().into_iter().filter(|name| name.ends_with(".json")).collect();
        let first_warnings = profiles.iter().map(|name| read_profile(run.path(name)).analysis.warnings.remove(0));
        assert_eq!(Vec::from_iter(first_warnings.map(|warning| warning.kind)), [WarningKind::LaunchMismatch; 2]);
        let sums = Job::command(command()).args(["jobs", "--format", "csv"]).arg(log.path()).run().stdout;
        assert!(sums.contains(",warned_launch_mismatch_jobs") && sums.trim_end().ends_with(",2"), "{sums}");
        assert_healthy(&mpi.job(mpi.compile("ring.c"), 1).env("SLURM_STEP_NUM_TASKS", "8"));
    }

    fn tcp_within_a_node_is_named_with_its_setting_even_after_a_kill(mpi) {
        // Debian's MPICH can hang in its own MPI_Finalize over TCP, so the job is killed in any case.
        let job = over_tcp(mpi, scenario(mpi, 2, "endless_halo")).env("API_TOKEN", "secret");
        let mut running = job.start();
        running.wait_for_output("running", 2);
        thread::sleep(Duration::from_millis(1500));
        running.signal_ranks(Signal::TERM);
        let found = running.wait().merged_ledgers();
        let setting = if mpi.family == Family::OpenMpi { "OMPI_MCA_btl=self,tcp" } else { "MPIR_CVAR_NOLOCAL=1" };
        first(&found, FindingKind::SlowTransport, &["within a node", setting]);
        assert!(!found.job.settings.values().any(|value| value == "secret"), "{:?}", found.job.settings);
        assert!(found.ranks[0].io.as_ref().unwrap().writes < 1000, "{:?}", found.ranks[0]);
        assert_healthy(&scenario(mpi, 2, "halo"));
    }
}

#[test]
fn threads_that_are_made_anew_in_each_step_share_their_core() {
    let job = scenario(&Mpi::mpich(), 1, "new_threads");
    for work_percent in ["100", "400"] {
        let bound = job.clone().prefix(["taskset", "-c", "0"]).env("WORK_PERCENT", work_percent);
        first(&profile(&bound), FindingKind::SharedCores, &["the 2 busy threads", "bound to"]);
    }
    assert_healthy(&job);
}

#[test]
fn the_rings_of_128_busy_threads_fit_an_ordinary_users_locked_memory() {
    let run = scenario(&Mpi::mpich(), 1, "many_threads").run();
    let profile = run.profile();
    let sampled = profile.ranks[0].sampled.as_ref().unwrap();
    assert!(sampled.other_threads > 64 && profile.code.omissions.is_empty(), "{sampled:?} {:?}", profile.notes);
    // A user may lock 516 KiB for each core, and so this much on a node of four.
    assert!(run.measurements("rings")[0] <= 4.0 * 516.0 * 1024.0, "{run}");
}

#[test]
fn blas_threads_on_every_rank_name_their_library_and_its_variable() {
    first(
        &profile(&python("multiply", "2").prefix(["taskset", "-c", "0,1"])),
        FindingKind::SharedCores,
        &["OPENBLAS_NUM_THREADS=1"],
    );
    assert_healthy(&python("multiply", "1"));
}

#[test]
fn a_pickled_array_names_the_method_for_buffers() {
    let finding =
        first(&profile(&python("pickle", "1")), FindingKind::Pickling, &["allreduce", "Allreduce", "15.3 MiB"]);
    assert_at(&finding.code, "shared.py", "pickle");
    let healthy = profile(&python("pickle", "1").arg("healthy"));
    // Its messages are still large.
    assert!(
        beside_cores(&healthy).iter().all(|finding| finding.kind == FindingKind::LargeTransfers),
        "{:#?}",
        healthy.analysis
    );
}

#[test]
fn time_in_a_blas_kernel_and_in_memcpy_rolls_up_to_the_programs_own_caller() {
    take_the_cores();
    let mpi = Mpi::mpich();
    let program = mpi.build("findings/blas.c").flag("-O2").link("-l:libopenblas.so.0").finish();
    let code = profile(&mpi.job(program, 1).env("OPENBLAS_NUM_THREADS", "1")).code;
    let under = |caller: &str| {
        let name = |frame: u32| code.frames[frame as usize].location.function.as_deref();
        let rows =
            code.computing.iter().filter(|row| code.frames_from(row.node).skip(1).any(|it| name(it) == Some(caller)));
        rows.filter(|row| row.kind == SampleKind::Computing).map(|row| row.time_s.sum).sum::<f64>()
    };
    let all_s: f64 = code.functions.iter().map(|function| function.time_s.sum).sum();
    let [multiply_s, copy_s] = ["multiply", "copy"].map(under);
    assert!(
        multiply_s.min(copy_s) > 0.05 * all_s && multiply_s + copy_s > 0.75 * all_s,
        "{multiply_s} + {copy_s} of {all_s}"
    );
}

#[test]
#[ignore = "needs PETSc, from Debian's libpetsc-real-dev"]
fn values_set_in_other_ranks_rows_name_the_assembly_and_its_line() {
    take_the_cores();
    let mpi = Mpi::openmpi();
    let flags = Job::command("pkg-config").args(["--cflags", "--libs", "PETSc"]).run().stdout;
    let build = mpi.build("findings/assembly.c").flag("-O2");
    let job = as_users_run(
        mpi.job(
            flags
                .split_whitespace()
                .fold(build, |build, flag| if flag.starts_with("-I") { build.flag(flag) } else { build.link(flag) })
                .finish(),
            2,
        ),
    );
    assert_at(&first(&profile(&job), FindingKind::LargeTransfers, &["MatAssembly"]).code, "assembly.c", "assembly");
    assert_healthy(&job.arg("healthy"));
}

//! The scenes of c_tests/code/scenes.c.

use crate::{assert_paths_add_up, path_where};
use fpmpi_profile::ledger::Ledger;
use fpmpi_profile::merge::Partial;
use fpmpi_tests::model::{CallPath, Location, OmissionKind, StackFrame};
use fpmpi_tests::{Figures, Job, Mpi, Profile, command, each_mpi, root, wait_until};
use std::fs;

fn scene(mpi: &Mpi, name: &str, ranks: u32) -> Job {
    mpi.job(mpi.build("code/scenes.c").flag("-O2").link("-rdynamic").link("-ldl").finish(), ranks).arg(name)
}

fn name(frame: &StackFrame) -> &str {
    frame.location.function.as_deref().unwrap_or("?")
}

fn through<'a>(profile: &'a Profile, function: &str) -> (u32, &'a CallPath) {
    path_where(profile, "MPI_Allreduce", |frame| name(frame) == function)
}

fn names(profile: &Profile, path: &CallPath) -> Vec<String> {
    profile.code.stack(path).map(|frame| name(frame).to_owned()).collect()
}

fn function(profile: &Profile, name: &str) -> Option<u32> {
    let found = profile.code.functions.iter().position(|row| row.location.function.as_deref() == Some(name));
    found.map(|index| index as u32)
}

fn omissions(profile: &Profile) -> Vec<OmissionKind> {
    profile.code.omissions.iter().map(|omission| omission.kind).collect()
}

each_mpi! {
    fn with_all_paths_each_has_an_exact_count_of_calls(mpi) {
        let profile = scene(mpi, "late", 1).env("FPMPI_PATHS", "all").run().profile();
        let calls = ["cheap_sum", "total_energy", "after_output"].map(|name| through(&profile, name).1.calls.unwrap().sum);
        assert_eq!(calls, [10_000, 10, 10]);

        let profile = mpi.job(mpi.compile("spin.c"), 2).arg("probing").env("FPMPI_PATHS", "all").run().profile();
        let by_path: u64 = profile.code.paths.iter().map(|path| path.calls.unwrap().sum).sum();
        assert_eq!(by_path, profile.sites.iter().map(|site| site.calls.sum).sum::<u64>());
    }

    fn a_late_rank_shows_its_function_and_the_others_where_they_wait(mpi) {
        let profile = scene(mpi, "late", 2).run().profile();
        let code = &profile.code;
        assert_paths_add_up(&profile);
        assert_eq!((profile.sites.len(), profile.calls("MPI_Allreduce"), omissions(&profile)), (1, 20_040, vec![]));
        let ((energy, path), (output, _)) = (through(&profile, "total_energy"), through(&profile, "after_output"));
        assert_eq!(names(&profile, path)[..5], ["reduce", "layer", "total_energy", "late", "main"]);
        assert_eq!(name(&code.frames[code.telling_frames()[energy as usize][0] as usize]), "total_energy");
        assert!(through(&profile, "cheap_sum").1.wait_s.sum < path.wait_s.sum);
        assert_eq!(path.previous, Some(through(&profile, "cheap_sum").0));

        let (waiting, late) = (code.rank(0).unwrap(), code.rank(1).unwrap());
        assert!(late.path(energy).unwrap().compute_s >= 0.399 && late.path(energy).unwrap().blocked_s < 0.05, "{late:#?}");
        // Where a rank both sleeps and loses its core in one interval, the split between the two is an estimate.
        let asleep = late.path(output).unwrap();
        assert!(asleep.blocked_s + asleep.queued_s >= 0.09 && asleep.blocked_s >= 0.05, "{late:#?}");
        let cores = profile.ranks[1].cores.as_ref().unwrap();
        assert!(cores.compute_blocked_s + cores.stolen_s >= 0.05, "{cores:?}");

        let refine = function(&profile, "refine").unwrap();
        assert_eq!((waiting.function(refine), late.function(refine).unwrap().before), (None, Some(energy)));
        assert!((0.12..0.4).contains(&late.function(refine).unwrap().time_s), "{late:#?}");
        let sampled_s: f64 = waiting.functions.iter().map(|row| row.time_s).sum();
        let stencil_s = waiting.function(function(&profile, "stencil").unwrap()).unwrap().time_s;
        assert!(stencil_s > 0.75 * sampled_s, "a spinning wait is no function: {:#?}", code.functions);
    }

    fn foreign_and_damaged_stacks_give_shorter_paths(mpi) {
        let profile = scene(mpi, "foreign", 1).env("FPMPI_PATHS", "all").run().profile();
        let above = |function| names(&profile, through(&profile, function).1).split_off(3);
        assert_eq!(above("in_jit"), ["in_jit"]);
        assert_eq!(above("in_fiber"), ["in_fiber", "?"]);
        assert_eq!(above("above_damaged"), ["in_damaged", "above_damaged"]);
        assert_eq!(above("descend"), ["descend"; 62]);
        assert_eq!(profile.calls("MPI_Allreduce"), 15);
    }
}

#[test]
fn a_killed_job_keeps_its_paths_its_functions_and_where_it_was() {
    let job = scene(&Mpi::mpich(), "stuck", 2);
    let ledgers = || {
        let directories = fs::read_dir(job.scratch().ledgers()).unwrap().flatten();
        let files = directories.flat_map(|directory| fs::read_dir(directory.path()).into_iter().flatten().flatten());
        let mut ledgers: Vec<_> = files.filter_map(|file| Ledger::open(&file.path()).ok()).collect();
        ledgers.sort_by_key(|ledger| ledger.facts.rank);
        ledgers
    };
    let profile = || Some(Partial::merge_all(ledgers().iter().map(Partial::from_ledger)).0?.finish());
    let has_all = |profile: Profile| {
        let sampled_s = profile.code.functions.first().map_or(0.0, |function| function.time_s.max);
        // The time since the last call is known only up to the latest heartbeat, so it lags behind the samples.
        let computed_s = profile.code.rank(1).map_or(0.0, |rank| rank.final_compute_s);
        let deep_paths = profile.code.paths.iter().filter(|path| profile.code.stack(path).count() > 5).count();
        sampled_s > 0.3 && computed_s > 0.3 && deep_paths == 2
    };
    let mut running = job.start();
    wait_until("the stuck call has a path, and the other rank samples", || profile().is_some_and(has_all));
    running.kill();
    let profile = profile().unwrap();
    assert_eq!((profile.code.functions[0].time_s.max_rank, profile.calls("MPI_Allreduce")), (1, 4000));
    assert!(profile.ranks[1].cores.is_some() && has_all(profile));
}

#[test]
fn threads_that_share_a_core_are_queued() {
    let run = scene(&Mpi::mpich(), "confined", 1).run();
    let cores = run.profile().ranks[0].cores.clone().unwrap();
    assert_eq!((cores.allowed.as_str(), cores.allowed_count), (run.stdout.trim(), 1));
    assert!((0.1..0.15).contains(&cores.running_s) && (0.19..0.25).contains(&cores.others_running_s), "{cores:?}");
    assert!(cores.busy_threads >= 3 && cores.queued_s + cores.others_queued_s > 0.25, "{cores:?}");
}

#[test]
fn what_runs_while_recording_is_off_is_neither_work_nor_a_function() {
    let profile = scene(&Mpi::mpich(), "paused", 1).run().profile();
    assert_eq!((function(&profile, "stencil"), function(&profile, "refine")), (Some(0), None));
    let compute_s = profile.sites[0].compute_s.sum;
    assert!((0.05..profile.ranks[0].wall_s - 0.1).contains(&compute_s), "{compute_s} of {:?}", profile.ranks);
}

#[test]
fn past_the_limit_paths_lose_callers_and_no_time() {
    let profile = scene(&Mpi::mpich(), "branches", 1).env("FPMPI_PATHS", "all").run().profile();
    assert_paths_add_up(&profile);
    assert_eq!((omissions(&profile), profile.notes.len()), (vec![OmissionKind::PathsFull], 1));
    assert!((500..=1792).contains(&profile.code.paths.len()));
    assert!(profile.code.paths.iter().any(|path| profile.code.stack(path).count() == 7));
}

#[test]
fn where_sampling_is_refused_the_rest_works_and_one_note_says_what_to_ask_for() {
    let brief = |answer| scene(&Mpi::mpich(), "brief", 1).arg(answer);
    for job in [brief("kill"), brief("refuse").env("FPMPI_SAMPLING", "yes")] {
        let profile = job.run().profile();
        assert_eq!((omissions(&profile), profile.code.functions.len()), (vec![OmissionKind::SamplingRefused], 0));
        assert!(matches!(&profile.notes[..], [note] if note.contains("perf_event_paranoid")));
        assert!(through(&profile, "brief").1.compute_s.sum >= 0.05 && profile.ranks[0].cores.is_some());
    }
}

#[test]
fn each_part_has_its_switch() {
    let cases = [
        ("FPMPI_PATHS", Some(OmissionKind::PathsOff), [false, true, true]),
        ("FPMPI_SAMPLING", Some(OmissionKind::SamplingOff), [true, false, true]),
        ("FPMPI_CORES", Some(OmissionKind::CoresOff), [true, true, false]),
        ("FPMPI_HEARTBEAT", None, [true; 3]),
    ];
    for (name, omission, parts) in cases {
        let profile = scene(&Mpi::mpich(), "brief", 1).env(name, "no").run().profile();
        let found =
            [!profile.code.paths.is_empty(), !profile.code.functions.is_empty(), profile.ranks[0].cores.is_some()];
        assert_eq!((found, omissions(&profile), profile.notes.len()), (parts, Vec::from_iter(omission), 0), "{name}");
    }
}

#[test]
fn the_command_gives_frames_and_functions_their_lines() {
    let run = scene(&Mpi::mpich(), "brief", 1).run();
    let report = Job::command(command()).args(["report", "--format", "json"]).in_scratch(&run.scratch);
    let profile: Profile = serde_json::from_str(&report.run_with_warnings().stdout).unwrap();
    let source = fs::read_to_string(root().join("c_tests/code/scenes.c")).unwrap();
    let text = |place: &Location| source.lines().nth(place.line.unwrap() as usize - 1).unwrap();
    let caller = profile.code.stack(through(&profile, "brief").1).nth(1).unwrap();
    assert!(text(&caller.location).contains("void layer("));
    assert!(text(&profile.code.functions[0].location).contains("void stencil("), "not what is inlined into it");
}

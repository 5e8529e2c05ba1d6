//! The tree of callers, and folded paths.

use super::Format;
use super::samples::*;
use super::summary::summary;
use fpmpi_profile::model::{CallerNode, Code, ComputingPath, ComputingShare, Frame, FunctionShare};
use fpmpi_profile::model::{Omission, OmissionKind, Profile, Spread, StackFrame};
use fpmpi_profile::report::tree::{self, CallTree, Detail};
use fpmpi_profile::report::{Cell, Row, Table, ranks};
use insta::assert_snapshot;

fn tree_table(profile: &Profile) -> Table {
    tree::table(profile, &CallTree::of(profile, &ranks::late(profile)), Detail { rows: 30, width: 100 })
}

/// Each row's label, with a dash for each level, and its cells under `titles`.
fn tree_rows(profile: &Profile, titles: &[&str]) -> Vec<String> {
    let table = tree_table(profile);
    let line = |(row, cells): (Row, &Vec<_>)| {
        let (name, figures): (&Cell, Vec<_>) = (&cells[0], titles.iter().map(|title| row.text(title)).collect());
        format!("{}{}: {}", "-".repeat(name.depth), name.text, figures.join(" | "))
    };
    table.named_rows().zip(&table.rows).map(line).collect()
}

fn folded(profile: &Profile) -> Vec<String> {
    rendered(profile, Format::Folded).lines().map(String::from).collect()
}

/// [`wrapped`], with all that is outside the wrapper in Python.
fn in_python() -> Profile {
    let mut profile = wrapped();
    for frame in profile.code.frames.iter_mut().filter(|frame| frame.location.offset >= 30) {
        (frame.python, frame.location.module, frame.location.file) = (true, None, Some("/home/a/run.py".into()));
    }
    profile
}

#[test]
fn the_text_and_the_summary_tell_one_story() {
    let text = rendered(&wrapped(), Format::Text);
    let summary = plain(&summary(&wrapped(), 100));
    assert_snapshot!(format!("{}\n{summary}", &text[text.find("\nWhere the time went\n").unwrap()..]));
}

#[test]
fn folded_lines_hold_all_the_time_in_microseconds() {
    assert_eq!(
        folded(&wrapped()),
        [
            "main;MPI_Barrier 40000",
            "main;solve;residual;reduce;global_sum;MPI_Allreduce 2000000",
            "main;total_energy;reduce;global_sum;MPI_Allreduce 12400000",
        ]
    );
    let line = "main (run.py:90);total_energy (run.py:30);reduce;global_sum;MPI_Allreduce 12400000";
    assert!(folded(&in_python()).contains(&line.into()), "{:#?}", folded(&in_python()));
    // A profile without paths has its sites.
    assert!(folded(&solver()).contains(&"solve;MPI_Allreduce 12400000".into()), "{:#?}", folded(&solver()));
}

#[test]
fn folded_lines_have_inlined_functions_and_no_separator_in_a_name() {
    let mut profile = wrapped();
    let frame = profile.code.frames.iter_mut().find(|frame| frame.location.offset == 30).unwrap();
    frame.location.function = Some("sum<[f64; 3]>\nx".into());
    frame.location.inlined_in = vec![Frame { function: Some("outer(int)".into()), ..Frame::default() }];
    assert!(folded(&profile).contains(&r"main;outer;sum<[f64: 3]>\nx;reduce;global_sum;MPI_Allreduce 12400000".into()));
}

#[test]
fn the_tree_has_the_whole_run_and_the_late_rank_beside_the_others() {
    assert_eq!(
        tree_rows(&wrapped(), &["Time", "Waiting", "Rank 2", "Others"]),
        [
            "sampled functions: ~6.00 s |  | ~9.00 s | ~5.00 s",
            "-relax: ~5.00 s |  | ~5.00 s | ~5.00 s",
            "-refine_patches: ~1.00 s |  | ~4.00 s | ",
            "main: 3.61 s | 3.00 s | ~610 ms | 4.61 s",
            "-total_energy > reduce > global_sum > MPI_Allreduce at app.c:10: 3.10 s | 3.00 s | 100 ms | 4.10 s",
            "-solve > residual > reduce > global_sum > MPI_Allreduce at app.c:10: ~500 ms |  | ~500 ms | ~500 ms",
            "not sampled, such as system calls and page faults: 390 ms |  | 390 ms | 390 ms",
        ]
    );
}

/// [`wrapped`] with the callers of its samples. Those of `relax` end at `solve`, as where a sample's copy of the stack
/// does, and a second thread ran it too.
fn with_callers_of_samples() -> Profile {
    let mut profile = wrapped();
    let code = &mut profile.code;
    let frame =
        |code: &Code, offset| code.frames.iter().position(|frame| frame.location.offset == offset).unwrap() as u32;
    for (index, (caller, other_threads_s)) in [(50, 8.0), (90, 0.0)].into_iter().enumerate() {
        let function = code.functions[index].clone();
        code.frames.push(StackFrame { location: function.location, python: false });
        code.nodes.push(CallerNode { caller: None, frame: frame(code, caller) });
        let node = code.nodes.len() as u32;
        code.nodes.push(CallerNode { caller: Some(node - 1), frame: code.frames.len() as u32 - 1 });
        let other_threads_s = Spread { sum: other_threads_s, ..Spread::default() };
        code.computing.push(ComputingPath {
            node,
            ranks: function.ranks,
            time_s: function.time_s,
            other_threads_s,
            samples: function.samples,
            ..ComputingPath::default()
        });
    }
    for rank in &mut code.ranks {
        let same =
            |row: &FunctionShare| ComputingShare { index: row.index, time_s: row.time_s, ..ComputingShare::default() };
        rank.breakdown.computing = rank.breakdown.functions.iter().map(same).collect();
    }
    profile
}

#[test]
fn computing_and_mpi_share_their_callers() {
    let profile = with_callers_of_samples();
    assert_eq!(
        tree_rows(&profile, &["Of run", "Rank 2"])[..6],
        [
            "main: 96% | ~9.61 s",
            "-solve: 55% | ~5.50 s",
            "--relax: 50% | ~5.00 s",
            "--residual > reduce > global_sum > MPI_Allreduce at app.c:10: 5.0% | ~500 ms",
            "-total_energy > reduce > global_sum > MPI_Allreduce at app.c:10: 31% | 100 ms",
            "-refine_patches: 10% | ~4.00 s",
        ]
    );
    let threads = tree::other_threads(&profile, 9);
    assert_eq!(
        threads.named_rows().map(|row| [row.text("Code"), row.text("Time")]).collect::<Vec<_>>(),
        [["solve > relax", "~2.00 s"]]
    );
}

#[test]
fn folded_lines_have_the_computing_only_on_request() {
    let added = |profile: &Profile| {
        let mut bytes = Vec::new();
        super::folded::write(profile, true, &mut bytes).unwrap();
        let lines = String::from_utf8(bytes).unwrap();
        lines
            .lines()
            .filter(|line| !folded(profile).iter().any(|usual| usual == line))
            .map(String::from)
            .collect::<Vec<_>>()
    };
    assert_eq!(folded(&with_callers_of_samples()), folded(&wrapped()));
    assert_eq!(added(&with_callers_of_samples()), ["main;refine_patches 4000000", "solve;relax 28000000"]);
    assert_eq!(added(&wrapped()), ["refine_patches 4000000", "relax 20000000"]);
}

#[test]
fn without_samples_the_time_outside_mpi_is_named_after_the_call_that_ends_it() {
    let mut profile = wrapped();
    profile.code.functions.clear();
    assert_eq!(
        tree_rows(&profile, &["Rank 2", "Others"])[..3],
        [
            "outside MPI: 9.39 s | 5.39 s",
            "-before MPI_Allreduce under total_energy (app.c:30): 8.00 s | 4.00 s",
            "-before MPI_Allreduce under residual (app.c:40): 1.00 s | 1.00 s",
        ]
    );
}

#[test]
fn a_rank_that_slept_shows_where_and_not_its_samples() {
    let mut profile = wrapped();
    let late = &mut profile.code.ranks[2].breakdown;
    late.functions.retain(|function| function.time_s > 4.5);
    late.paths[0].blocked_s = 4.0;
    let rows = tree_rows(&profile, &["Rank 2"]);
    assert!(rows.contains(&"blocked > before MPI_Allreduce under total_energy (app.c:30): 4.00 s".into()), "{rows:#?}");
}

#[test]
fn time_off_a_core_after_the_last_call_and_pauses_have_their_rows() {
    let mut profile = wrapped();
    profile.code.functions.truncate(1);
    let late = &mut profile.ranks[2];
    (late.cores.as_mut().unwrap().blocked_s, late.paused_s) = (4.61, 1.0);
    let rows = tree_rows(&profile, &["Rank 2"]);
    assert!(rows.contains(&"blocked: 3.00 s".into()) && rows.contains(&"recording paused: 1.00 s".into()), "{rows:#?}");
}

#[test]
fn every_tree_adds_up_to_the_wall_time() {
    let mut unsampled = wrapped();
    unsampled.code.functions.clear();
    // As in a log, which keeps no paths and only some sites.
    let logged = Profile { code: Default::default(), sites: Vec::new(), ..wrapped() };
    for profile in [wrapped(), with_callers_of_samples(), unsampled, logged, in_python(), solver(), hung()] {
        let tree = CallTree::of(&profile, &ranks::late(&profile));
        assert!((tree.means().all.total_s() - 10.0).abs() < 1e-3, "{:#?}", tree_rows(&profile, &["Time"]));
        assert!(tree.chosen.is_empty() || (tree.means().chosen.total_s() - 10.0).abs() < 1e-3);
    }
}

#[test]
fn several_calls_from_one_line_of_python_are_one_place() {
    let mut profile = in_python();
    let code = &mut profile.code;
    code.frames.iter_mut().find(|frame| frame.location.offset == 92).unwrap().location.line = Some(30);
    code.paths[0].previous = Some(2);
    fpmpi_profile::analyze(&mut profile);
    let evidence = &profile.analysis.findings[0].evidence;
    assert!(evidence.contains("between calls of MPI that all come from run.py:30."), "{evidence}");
}

#[test]
fn a_caller_of_a_wrapper_has_calls_only_where_paths_were_counted() {
    let mut profile = wrapped();
    let calls = |profile: &Profile| {
        tree_rows(profile, &["Calls"]).into_iter().find(|row| row.starts_with("-total_energy")).unwrap()
    };
    assert!(calls(&profile).ends_with(": "));
    profile.code.paths[0].calls = Some(Spread { sum: 400, ..Spread::default() });
    assert!(calls(&profile).ends_with(": 400"));
}

#[test]
fn the_tree_says_what_was_capped() {
    let mut profile = wrapped();
    let capped = |profile: &Profile| tree_table(profile).about.concat().contains("the limit");
    assert!(!capped(&profile));
    profile.code.omissions = vec![Omission { kind: OmissionKind::PathsFull, ranks: 1, first_rank: 0 }];
    assert!(capped(&profile));
}

#[test]
fn a_stripped_program_gets_one_hint() {
    let hints = |profile: &Profile| rendered(profile, Format::Text).matches("build it with -g").count();
    let mut profile = wrapped();
    assert_eq!(hints(&profile), 0);
    for location in profile.locations_mut() {
        (location.function, location.file, location.line) = (None, None, None);
    }
    assert_eq!(hints(&profile), 1);
}

#[test]
fn hostile_names_of_functions_stay_text() {
    let profile = hostile(&serde_json::to_string(&wrapped()).unwrap());
    for format in [Format::Summary, Format::Html, Format::Folded] {
        assert_inert(&rendered(&profile, format));
    }
    assert_inert(&rendered(&profile, Format::Text).replace('\t', " "));
    for table in &every_csv(&profile) {
        assert_inert(table);
    }
    assert!(!rendered(&profile, Format::Html).contains("<img"));
}

//! The views of call paths, functions and cores.

use super::Format;
use super::samples::*;
use super::summary::summary;
use fpmpi_profile::model::{Frame, Omission, OmissionKind, Profile};
use fpmpi_profile::report::{Table, paths, work};
use insta::assert_snapshot;

fn column(table: &Table, title: &str) -> Vec<String> {
    table.named_rows().map(|row| row.text(title).to_owned()).collect()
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
fn the_text_and_the_summary_lead_with_the_callers_of_a_wrapper() {
    let text = rendered(&wrapped(), Format::Text);
    let tables = &text[text.find("\nCallers\n").unwrap()..text.find("\nCommunicators\n").unwrap()];
    let summary = plain(&summary(&wrapped(), 100));
    assert_snapshot!(format!("{tables}\n{}", &summary[summary.find("\nRoutine").unwrap()..]));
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
fn the_tree_forks_where_the_callers_differ() {
    let tree = |profile| {
        let rows = paths::tree(&profile, 100).rows.into_iter();
        rows.map(|row| format!("{}{}: {}", "-".repeat(row[0].depth), row[0].text, row[1].text)).collect::<Vec<_>>()
    };
    assert_eq!(
        tree(wrapped()),
        [
            "MPI_Allreduce: 3.60 s",
            "-app.c:10 in global_sum < app.c:20 in reduce: 3.60 s",
            "--app.c:30 in total_energy < app.c:90 in main: 3.10 s",
            "--app.c:40 in residual < app.c:50 in solve < app.c:91 in main: ~500 ms",
        ]
    );
    assert_eq!(tree(in_python())[1], "-run.py:30 in total_energy < run.py:90 in main: 3.10 s");
}

#[test]
fn a_wrapper_in_python_is_shown_with_its_callers() {
    let mut profile = in_python();
    let wrapper = profile.code.frames.iter_mut().find(|frame| frame.location.offset == 20).unwrap();
    (wrapper.python, wrapper.location.file) = (true, Some("run.py".into()));
    assert_eq!(
        column(&paths::callers(&profile, 2), "Caller"),
        ["run.py:20 in reduce < run.py:30 in total_energy", "run.py:20 in reduce < run.py:40 in residual"]
    );
}

#[test]
fn the_late_rank_is_set_beside_the_others_without_itself() {
    let table = work::late_rank_functions(&wrapped(), 10);
    assert_eq!(column(&table, "Function"), ["refine_patches", "relax"]);
    assert_eq!(column(&table, "Rank 2"), ["~4.00 s", "~5.00 s"]);
    assert_eq!(column(&table, "Others"), ["", "~5.00 s"]);
    assert_eq!(column(&table, "Difference")[0], "~4.00 s more");
    let summary = &wrapped().analysis.findings[0].summary;
    assert!(summary.contains("4.00 s more") && summary.contains("refine_patches"), "{summary}");
}

#[test]
fn a_table_says_what_was_capped() {
    let mut profile = wrapped();
    let capped = |profile: &Profile| {
        [paths::paths(profile, 9), work::functions(profile, 9)].map(|table| table.about.concat().contains("the limit"))
    };
    assert_eq!(capped(&profile), [false, false]);
    let kinds = [OmissionKind::PathsFull, OmissionKind::FunctionsFull];
    profile.code.omissions = kinds.map(|kind| Omission { kind, ranks: 1, first_rank: 0 }).into();
    assert_eq!(capped(&profile), [true, true]);
}

#[test]
fn hostile_names_of_functions_stay_text() {
    let profile = hostile(&serde_json::to_string(&wrapped()).unwrap());
    for format in [Format::Summary, Format::Html, Format::Folded] {
        assert_inert(&rendered(&profile, format));
    }
    assert_inert(&rendered(&profile, Format::Text).replace('\t', " "));
    every_csv(&profile).iter().for_each(|table| assert_inert(table));
    assert!(!rendered(&profile, Format::Html).contains("<img"));
}

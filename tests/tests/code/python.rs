//! Lines of Python, from c_tests/code/lines.py.

use crate::{assert_paths_add_up, path_where};
use fpmpi_tests::model::{OmissionKind, StackFrame};
use fpmpi_tests::{Job, Mpi, Profile, root};
use std::{env, fs};

fn job(python: &str) -> Job {
    Mpi::openmpi().job(python, 2).arg(root().join("c_tests/code/lines.py"))
}

/// The line that has `@LABEL` as its comment.
fn line(label: &str) -> Option<u32> {
    let source = fs::read_to_string(root().join("c_tests/code/lines.py")).unwrap();
    source.lines().position(|line| line.ends_with(&format!("# @{label}"))).map(|index| index as u32 + 1)
}

/// Before 3.11 a method's name lacks its class.
fn place(frame: &StackFrame) -> (&str, Option<u32>) {
    assert!(frame.location.file.as_ref().unwrap().ends_with("/lines.py"));
    (frame.location.function.as_deref().unwrap().trim_start_matches("Solver."), frame.location.line)
}

fn assert_lines(profile: &Profile) {
    assert_paths_add_up(profile);
    assert_eq!(profile.code.omissions, []);
    let mut modules = profile.code.frames.iter().filter_map(|frame| frame.location.module.as_ref());
    assert!(!modules.any(|module| module.contains("libfpmpi")), "mpi4py calls MPI from a callback that fpmpi relays");
    let stacks = [
        [("__init__", line("first")), ("steps", line("constructs")), ("<module>", line("loops"))],
        [("énergie", line("second")), ("steps", line("maps")), ("<module>", line("loops"))],
    ];
    for expected in stacks {
        let (index, path) = path_where(profile, "MPI_Recv", |frame| frame.python && place(frame) == expected[0]);
        let mut frames = profile.code.stack(path).peekable();
        assert!(frames.peek().unwrap().location.module.as_ref().unwrap().contains("mpi4py"));
        let lines = frames.skip_while(|frame| !frame.python).take_while(|frame| frame.python);
        assert_eq!(lines.map(place).collect::<Vec<_>>(), expected);
        assert_eq!(place(&profile.code.frames[profile.code.telling_frames()[index as usize][0] as usize]), expected[0]);
    }
}

#[test]
fn two_reductions_on_different_lines_are_told_apart() {
    assert_lines(&job("/usr/bin/python3").run().profile());
}

fn interpreters(variable: &str) -> Vec<String> {
    let list = env::var(variable).unwrap_or_else(|_| panic!("{variable} must list interpreters, with colons between"));
    list.split(':').map(String::from).collect()
}

#[test]
#[ignore = "needs TEST_FPMPI_PYTHONS: interpreters from 3.9 to 3.14 that have mpi4py"]
fn every_known_version_gives_the_same_lines() {
    for python in interpreters("TEST_FPMPI_PYTHONS") {
        eprintln!("{python}");
        assert_lines(&job(&python).run().profile());
    }
}

#[test]
#[ignore = "needs TEST_FPMPI_OTHER_PYTHONS: other interpreters that have mpi4py, such as a free-threaded one"]
fn an_unknown_interpreter_gets_native_frames_and_a_note() {
    for python in interpreters("TEST_FPMPI_OTHER_PYTHONS") {
        let profile = job(&python).run().profile();
        assert_eq!(profile.code.omission(OmissionKind::PythonUnknown).map(|omission| omission.ranks), Some(2));
        assert!(profile.notes.iter().any(|note| note.contains("no Python lines")));
        assert!(profile.code.frames.len() > 10 && profile.code.frames.iter().all(|frame| !frame.python));
    }
}

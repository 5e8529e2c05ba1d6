//! `fpmpi report`, `diff` and `scaling` as a shell meets them: streams, files and exit statuses.

use serde_json::Value;
use std::fs::{self, File};
use std::process::{Command, Output};
use tempfile::TempDir;

const SOLVER: &str = include_str!("fixtures/solver.json");

/// A directory with a job's two files, and `slower.json`, whose wall time is 20% longer.
fn directory() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let mut slower: Value = serde_json::from_str(SOLVER).unwrap();
    slower["ranks"][0]["wall_s"] = 12.into();
    for (name, content) in [
        ("fpmpi_profile.json", SOLVER),
        ("fpmpi_profile.txt", "the job's report"),
        ("slower.json", &slower.to_string()),
        ("hung.json", include_str!("fixtures/hung.json")),
        ("two.json", include_str!("fixtures/fixed_fields.json")),
    ] {
        fs::write(directory.path().join(name), content).unwrap();
    }
    directory
}

fn fpmpi(directory: &TempDir, words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fpmpi"));
    command.current_dir(directory).args(words.split(' '));
    command.env_remove("NO_COLOR").env_remove("CLICOLOR").env_remove("CLICOLOR_FORCE");
    command
}

/// The exit status, standard output and standard error.
fn run(command: &mut Command) -> (Option<i32>, String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    (status.code(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

const COLOURED: [&str; 3] = ["report", "diff . slower.json", "scaling . two.json"];

#[test]
fn only_a_terminal_that_wants_colour_gets_it() {
    let directory = directory();
    for words in COLOURED {
        // util-linux's `script` gives the command a terminal.
        let on_terminal = |no_color: &str| {
            let mut script = Command::new("script");
            script.args(["--quiet", "--return", "--command", &format!("\"$COMMAND\" {words}"), "/dev/null"]);
            script.current_dir(&directory).env_clear().env("COMMAND", env!("CARGO_BIN_EXE_fpmpi"));
            run(script.envs([("TERM", "xterm"), ("NO_COLOR", no_color)]))
        };
        let outcomes = [on_terminal(""), on_terminal("1"), run(&mut fpmpi(&directory, words))];
        assert!(outcomes.iter().all(|(status, text, _)| *status == Some(0) && text.contains("ranks")), "{outcomes:?}");
        assert_eq!(outcomes.map(|(_, text, _)| text.contains("\x1b[1m")), [true, false, false], "{words}");
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let directory = directory();
    let others = ["report -f text", "report -f json", "report -f csv", "report -f html", "schema"];
    for words in COLOURED.into_iter().chain(others) {
        let (_, writer) = std::io::pipe().unwrap();
        assert_eq!(run(fpmpi(&directory, words).stdout(writer)), (Some(0), String::new(), String::new()), "{words}");
    }
    let (_, writer) = std::io::pipe().unwrap();
    assert_eq!(run(fpmpi(&directory, "diff . slower.json --fail-over 10%").stdout(writer)).0, Some(3));
}

#[test]
fn a_full_disk_is_an_error() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    let (status, _, message) = run(fpmpi(&directory(), "report").stdout(full));
    assert_eq!(status, Some(1));
    assert!(message.starts_with("fpmpi: cannot write standard output: No space left"), "{message}");
}

#[test]
fn the_name_of_the_output_chooses_the_format() {
    let directory = directory();
    for (words, name, start) in [
        ("report", "a.HTML", "<!DOCTYPE html>"),
        ("report", "a.csv", "routine,kind,calls,"),
        ("report", "a.txt", "./solver --steps 100\n"),
        ("report --table edges", "a", "from,to,messages,bytes,block_ranks\n0,1,1000,65536000,1\n"),
        ("report --format text", "a.html", "MPI Routine Statistics"),
        ("diff . slower.json", "a.json", "{\n  \"rank_count\""),
        ("diff . slower.json", "a.html", "<!DOCTYPE html>"),
        ("scaling . two.json", "a.svg", "<svg "),
    ] {
        let outcome = run(fpmpi(&directory, words).args(["-o", name]).env("CLICOLOR_FORCE", "1"));
        let (status, output, message) = outcome;
        // The two profiles are of different programs, which `scaling` warns of.
        assert_eq!(
            (status, output.as_str(), message.is_empty()),
            (Some(0), "", !words.starts_with("scaling")),
            "{words}"
        );
        assert!(fs::read_to_string(directory.path().join(name)).unwrap().starts_with(start), "{words} -o {name}");
    }
}

#[test]
fn a_report_does_not_replace_its_profile() {
    let directory = directory();
    for words in [
        "report -f html -o ./fpmpi_profile.json",
        "report -o fpmpi_profile.txt",
        "diff slower.json . -o fpmpi_profile.json",
    ] {
        let (status, _, message) = run(&mut fpmpi(&directory, words));
        assert!(status == Some(1) && message.contains("would overwrite the profile"), "{words}: {message}");
    }
    assert_eq!(fs::read_to_string(directory.path().join("fpmpi_profile.json")).unwrap(), SOLVER);
}

#[test]
fn the_exit_status_tells_a_regression_from_an_error() {
    let directory = directory();
    for (words, status, message) in [
        ("diff . slower.json", 0, ""),
        ("diff . slower.json --fail-over 10%", 3, "Wall time grew from 10.0 s to 12.0 s (+20%)"),
        ("diff . slower.json --fail-over 20%", 0, ""),
        ("diff slower.json . --fail-over 10%", 0, ""),
        ("diff . slower.json --fail-over 0% --metric calls,bytes", 0, ""),
        ("diff . hung.json --fail-over 10%", 1, "cannot judge hung.json, which is incomplete"),
        ("diff . absent.json --fail-over 10%", 1, "cannot read absent.json"),
        ("diff . slower.json --fail-over much", 2, "expected a percentage"),
        ("diff . slower.json -o changes.svg", 1, "makes no svg; its formats are table, html and json"),
        ("report --computing", 0, ""),
        ("report --computing -o a.html", 1, "--computing applies only to --format folded"),
        ("scaling . slower.json", 1, "two or more rank counts"),
        ("scaling two.json hung.json", 1, "hung.json is incomplete"),
    ] {
        let outcome = run(&mut fpmpi(&directory, words));
        assert_eq!((outcome.0, outcome.2.is_empty()), (Some(status), message.is_empty()), "{words}: {outcome:?}");
        assert!(outcome.2.contains(message), "{words}: {outcome:?}");
    }
}

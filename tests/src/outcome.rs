//! What a job left behind.

use crate::{Profile, Report, Scratch, assert_consistent, assert_same_figures};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::{fmt, fs};

/// A job that has ended. Its `Display` shows the command and all output, for assertion messages.
#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    pub scratch: Scratch,
    pub(crate) description: String,
}

impl Outcome {
    /// A path in the directory where the job started.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.scratch.work().join(name)
    }

    /// See [`Scratch::files`].
    pub fn files(&self) -> Vec<String> {
        self.scratch.files()
    }

    /// The node-local ledgers that remain.
    pub fn ledgers(&self) -> Vec<String> {
        self.scratch.ledger_files()
    }

    /// The lines that the library printed.
    pub fn warnings(&self) -> Vec<&str> {
        self.stderr.lines().filter(|line| line.starts_with("fpmpi: ")).collect()
    }

    /// The one line that the library printed.
    #[track_caller]
    pub fn only_warning(&self) -> &str {
        let [warning] = self.warnings()[..] else { panic!("expected one line from the library: {self}") };
        warning
    }

    /// The lines of stdout in an order that does not depend on which rank was first.
    pub fn sorted_lines(&self) -> Vec<&str> {
        let mut lines: Vec<_> = self.stdout.lines().collect();
        lines.sort_unstable();
        lines
    }

    /// The profile under the default name, checked as by [`read_profile`].
    #[track_caller]
    pub fn profile(&self) -> Profile {
        let path = self.path("fpmpi_profile.json");
        assert!(path.exists(), "no profile among {:?}: {self}", self.files());
        read_profile(path)
    }

    /// The profile that the ledgers saved beside the output add up to.
    #[track_caller]
    pub fn merged_ledgers(&self) -> Profile {
        assert!(!self.files().is_empty(), "nothing was saved: {self}");
        self.scratch.merged_ledgers()
    }

    /// The numbers that follow `label` on lines of stderr, where programs print what differs from run to run.
    pub fn measurements(&self, label: &str) -> Vec<f64> {
        self.stderr.lines().filter_map(|line| line.strip_prefix(label)?.trim().parse().ok()).collect()
    }

    /// The text report under the default name, parsed.
    #[track_caller]
    pub fn report(&self) -> Report {
        Report::parse(&self.text())
    }

    /// The text report under the default name.
    #[track_caller]
    pub fn text(&self) -> String {
        fs::read_to_string(self.path("fpmpi_profile.txt")).unwrap_or_else(|error| panic!("no report, {error}: {self}"))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}\n{}\n--- stdout\n{}--- stderr\n{}", self.description, self.status, self.stdout, self.stderr)
    }
}

/// Reads a JSON profile, and checks that its tables agree with each other and with the text report beside it, if any.
#[track_caller]
pub fn read_profile(path: impl AsRef<Path>) -> Profile {
    let path = path.as_ref();
    let json = fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let profile = serde_json::from_slice(&json).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    assert_consistent(&profile);
    if let Ok(text) = fs::read_to_string(path.with_extension("txt")) {
        assert_same_figures(&Report::parse(&text), &profile);
    }
    profile
}

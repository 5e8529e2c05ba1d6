//! The settings by which a centre logs every job, and keeps the volume down.

use super::Settings;
use fpmpi_profile::{program, words};
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LogSettings {
    pub directory: Option<Vec<u8>>,
    pub min_wall_ms: Option<u64>,
    /// `FPMPI_SKIP`, as it was given.
    pub skipped: String,
    pub disabled: bool,
}

impl LogSettings {
    /// Whether the list names this program; for an interpreter, either its script or itself.
    pub fn skips(&self, command: &[String]) -> bool {
        let names = [program::name(command), command.first().map_or("", |executable| words::file_name(executable))];
        let patterns = self.skipped.split(|mark: char| ",;:\"'".contains(mark) || mark.is_whitespace());
        (patterns.map(words::file_name).filter(|pattern| !pattern.is_empty()))
            .any(|pattern| names.iter().any(|name| WildMatch::new(pattern).matches(name)))
    }
}

impl Settings {
    /// The job is logged, and its user has asked for nothing.
    pub fn only_logs(&self) -> bool {
        let names = [&self.filename, &self.mpi_filename, &self.pattern, &self.directory];
        let wants_output =
            self.run_id.is_some() || self.trace.scope.is_some() || names.iter().any(|name| name.is_some());
        self.log.directory.is_some() && !wants_output
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_names_whole_programs_scripts_or_interpreters() {
        let command = ["/usr/bin/python3", "runs/train.py", "data"].map(String::from);
        let skips = |list: &str| LogSettings { skipped: list.into(), ..LogSettings::default() }.skips(&command);
        for list in ["train.py", "a, 'python3'", "a:t*.py;", "/usr/bin/python?", "*"] {
            assert!(skips(list), "{list}");
        }
        for list in ["", ",", "train", "python", "data", "runs"] {
            assert!(!skips(list), "{list}");
        }
    }
}

//! Reads the settings from the environment. docs/settings.md describes them.

use super::{CollectorSettings, LogSettings, PathSetting, SamplingSetting, TraceSettings, trace};
use crate::routines::{self, ROUTINES};
use fpmpi_profile::model::{Gather, Options, SyncMethod, VolumeLayout};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

const MAX_STALL_SECONDS: u64 = 1_000_000_000;
/// A warning quotes no more of a value.
const QUOTED_CHARACTERS: usize = 60;

/// Paths are bytes, since they need not be UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub options: Options,
    pub code: CollectorSettings,
    pub trace: TraceSettings,
    pub log: LogSettings,
    pub filename: Option<Vec<u8>>,
    pub mpi_filename: Option<Vec<u8>>,
    pub pattern: Option<Vec<u8>>,
    pub directory: Option<Vec<u8>>,
    pub ledger_directory: Option<Vec<u8>>,
    pub run_log: Option<Vec<u8>>,
    pub run_id: Option<String>,
    pub stall_ms: Option<u64>,
    pub overrules_roll_call: bool,
    pub exact_polls: bool,
    pub no_heartbeat: bool,
    pub debug: bool,
    pub must_panic: bool,
}

/// What a value should have been.
pub(super) type Expected = &'static str;

/// A value without what editors and job scripts leave around it: a byte order mark, spaces, line ends and quotes.
fn cleaned(mut value: &[u8]) -> &[u8] {
    let blanks = [" ", "\t", "\r", "\n", "\u{a0}", "\u{feff}"].map(str::as_bytes);
    loop {
        let trimmed = blanks.iter().find_map(|blank| value.strip_prefix(*blank).or_else(|| value.strip_suffix(*blank)));
        let unquoted = || [b"\"", b"'"].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
        match trimmed.or_else(unquoted) {
            Some(shorter) => value = shorter,
            None => return value,
        }
    }
}

fn choice<T: Copy>(text: &str, choices: &[(&str, T)], expected: Expected) -> Result<T, Expected> {
    choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, value)| *value).ok_or(expected)
}

pub(super) fn boolean(text: &str) -> Result<bool, Expected> {
    let words = ["no", "yes", "false", "true", "off", "on", "0", "1"];
    let index = words.iter().position(|word| word.eq_ignore_ascii_case(text));
    index.map(|index| index % 2 == 1).ok_or("yes or no")
}

/// A number times the factor of the unit after it, to the nearest thousandth of that unit.
pub(super) fn measure(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let (number, unit) =
        text.split_at(text.find(|digit: char| !digit.is_ascii_digit() && digit != '.').unwrap_or(text.len()));
    let factor = choice(unit.trim_start(), units, "").ok()?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let thousandths: u64 =
        format!("{whole}{:0<3.3}", fraction).parse().ok().filter(|_| number.contains(|c| c != '.'))?;
    u64::try_from(u128::from(thousandths) * u128::from(factor) / 1000).ok().filter(|_| !fraction.contains('.'))
}

pub(super) fn size(text: &str) -> Result<u64, Expected> {
    let [k, m, g] = [1 << 10, 1 << 20, 1 << 30];
    let units = [
        ("", 1),
        ("b", 1),
        ("k", k),
        ("kb", k),
        ("kib", k),
        ("m", m),
        ("mb", m),
        ("mib", m),
        ("g", g),
        ("gb", g),
        ("gib", g),
    ];
    measure(text, &units).ok_or("a size in bytes, such as 4096 or 4K")
}

fn milliseconds(text: &str) -> Result<Option<u64>, Expected> {
    let units = [("", 1000), ("s", 1000), ("m", 60_000), ("min", 60_000), ("h", 3_600_000)];
    let ms = measure(text, &units).filter(|ms| ms / 1000 <= MAX_STALL_SECONDS);
    ms.map(|ms| (ms > 0).then_some(ms)).ok_or("a number of seconds, such as 600 or 0.5")
}

fn quoted(text: &str) -> String {
    let start: String = text.chars().take(QUOTED_CHARACTERS).collect();
    format!("\"{start}{}\"", if start.len() < text.len() { "..." } else { "" })
}

impl Settings {
    /// The settings, and a warning for each variable that could not be used.
    pub fn read(environment: impl IntoIterator<Item = (OsString, OsString)>) -> (Self, Vec<String>) {
        let (mut settings, mut warnings) = (Self::default(), Vec::new());
        for (name, value) in environment {
            let (name, bytes) = (name.to_string_lossy(), cleaned(value.as_bytes()));
            if !name.starts_with("FPMPI_") && !name.starts_with("MPI_PROFILE_") {
                continue;
            }
            let text = String::from_utf8_lossy(bytes);
            match settings.set(&name, bytes, &text, &mut warnings) {
                Some(Err(expected)) if !bytes.is_empty() => {
                    warnings.push(format!("{name} is {}, but should be {expected}; using the default", quoted(&text)));
                }
                None if name.starts_with("FPMPI_") => {
                    warnings.push(format!("{name} is not a setting of fpmpi, and is ignored"));
                }
                _ => {}
            }
        }
        (settings, warnings)
    }

    /// `None` for an unknown name.
    fn set(
        &mut self,
        name: &str,
        bytes: &[u8],
        text: &str,
        warnings: &mut Vec<String>,
    ) -> Option<Result<(), Expected>> {
        fn assign<T>(setting: &mut T, value: Result<T, Expected>) -> Result<(), Expected> {
            value.map(|value| *setting = value)
        }
        let (options, path) = (&mut self.options, Ok((!bytes.is_empty()).then(|| bytes.to_vec())));
        Some(match name {
            "FPMPI_PROF" => assign(&mut options.recording, boolean(text)),
            "FPMPI_PROF_COLLSYNC" => assign(&mut options.sync, boolean(text)),
            "FPMPI_SYNC_METHOD" => {
                let methods = [("batch", SyncMethod::Batch), ("barrier", SyncMethod::Barrier)];
                assign(&mut options.sync_method, choice(text, &methods, "batch or barrier"))
            }
            "FPMPI_PROF_COLLSYNC_ALT" => assign(&mut options.sync_rooted, boolean(text)),
            "FPMPI_PROF_DESTS" => assign(&mut options.partners, boolean(text)),
            "FPMPI_PROF_DESTVOL" => assign(&mut options.volumes, boolean(text)),
            "FPMPI_PROF_DESTVOL_OUTPUT" => {
                let layouts = [("byrow", VolumeLayout::Byrow), ("coo", VolumeLayout::Coo)];
                assign(&mut options.volume_layout, choice(text, &layouts, "byrow or coo"))
            }
            "FPMPI_PROF_WAITTIME" => assign(&mut options.wait_estimates, boolean(text)),
            "FPMPI_PROF_WAITTIME_SIZE" => assign(&mut options.wait_min_bytes, size(text)),
            "FPMPI_DETAILED_PARTNER" => {
                assign(&mut options.partner_list_ranks, text.parse().or(Err("a number of ranks")))
            }
            // FPMPI-2 asked only whether it was set.
            "FPMPI_NO_HEADER" => {
                assign(&mut options.legend, if text.is_empty() { Ok(false) } else { boolean(text).map(|no| !no) })
            }
            "FPMPI_EXCLUDE" => assign(&mut options.excluded, Ok(excluded(text, warnings))),
            "FPMPI_GATHER" => {
                let ways =
                    [("auto", (Gather::Mpi, false)), ("mpi", (Gather::Mpi, true)), ("files", (Gather::Files, false))];
                choice(text, &ways, "auto, mpi or files").map(|way| (options.gather, self.overrules_roll_call) = way)
            }
            "FPMPI_PATHS" if text.eq_ignore_ascii_case("all") => assign(&mut self.code.paths, Ok(PathSetting::All)),
            "FPMPI_PATHS" => {
                let setting = |is_on| if is_on { PathSetting::Sampled } else { PathSetting::Off };
                assign(&mut self.code.paths, boolean(text).map(setting).or(Err("yes, no or all")))
            }
            "FPMPI_SAMPLING" => {
                let setting = |is_on| if is_on { SamplingSetting::On } else { SamplingSetting::Off };
                assign(&mut self.code.sampling, boolean(text).map(setting))
            }
            "FPMPI_CORES" => assign(&mut self.code.cores, boolean(text)),
            "FPMPI_IO" => assign(&mut self.code.io, boolean(text)),
            "FPMPI_TRANSPORT" => assign(&mut self.code.transport, boolean(text)),
            "FPMPI_TRACE" => assign(&mut self.trace.scope, trace::scope(text)),
            "FPMPI_TRACE_SIZE" => assign(&mut self.trace.bytes, trace::ring_bytes(text)),
            "FPMPI_STALL_SECONDS" => assign(&mut self.stall_ms, milliseconds(text)),
            "FPMPI_EXACT_POLLS" => assign(&mut self.exact_polls, boolean(text)),
            "FPMPI_HEARTBEAT" => assign(&mut self.no_heartbeat, boolean(text).map(|is_on| !is_on)),
            "FPMPI_PROF_DEBUG" if text == "panic" => assign(&mut self.must_panic, Ok(true)),
            "FPMPI_PROF_DEBUG" => assign(&mut self.debug, boolean(text)),
            "FPMPI_FILENAME" => assign(&mut self.filename, path),
            "MPI_PROFILE_FILE_NAME" => assign(&mut self.mpi_filename, path),
            "FPMPI_FILENAME_PATTERN" => {
                warnings.extend(unknown_token(text));
                assign(&mut self.pattern, path)
            }
            "MPI_PROFILE_DIR" => assign(&mut self.directory, path),
            "FPMPI_LOG_DIR" => assign(&mut self.log.directory, path),
            "FPMPI_LOG_MIN_SECONDS" => assign(&mut self.log.min_wall_ms, milliseconds(text)),
            "FPMPI_SKIP" => assign(&mut self.log.skipped, Ok(text.to_owned())),
            "FPMPI_DISABLE" => assign(&mut self.log.disabled, boolean(text)),
            "FPMPI_LEDGER_DIR" => assign(&mut self.ledger_directory, path),
            "FPMPI_RUN_LOG" => assign(&mut self.run_log, path),
            "FPMPI_RUN_ID" => assign(&mut self.run_id, Ok((!text.is_empty()).then(|| text.to_owned()))),
            _ => return None,
        })
    }
}

fn unknown_token(pattern: &str) -> Option<String> {
    let (mut rest, known) = (pattern.chars(), "Ejsupnt%");
    while rest.any(|character| character == '%') {
        let letter = rest.next();
        if !letter.is_some_and(|letter| known.contains(letter)) {
            let letter = String::from_iter(letter);
            return Some(format!(
                "FPMPI_FILENAME_PATTERN has %{letter}, which stays as it is: the tokens are %E %j %s %u %p %n %t %%"
            ));
        }
    }
    None
}

fn excluded(list: &str, warnings: &mut Vec<String>) -> Vec<String> {
    let names =
        list.split(|mark: char| ",;:\"'".contains(mark) || mark.is_whitespace()).filter(|name| !name.is_empty());
    let (known, unknown): (Vec<_>, Vec<_>) = names.partition(|name| routines::find(name).is_some());
    if !unknown.is_empty() {
        warnings.push(format!(
            "FPMPI_EXCLUDE names {}, which is no routine that fpmpi records",
            quoted(&unknown.join(", "))
        ));
    }
    let names = known.into_iter().filter_map(routines::find).map(|id| ROUTINES[id].name.to_owned());
    names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str, value: &str) -> (Settings, Vec<String>) {
        Settings::read([(name.into(), value.into())])
    }

    #[test]
    fn values_work_as_people_type_them() {
        for value in ["no", "NO", " False ", "off\r\n", "0", "\"no\"", " 'No' ", "\u{feff}no\u{a0}"] {
            let (settings, warnings) = read("FPMPI_PROF", value);
            assert!(!settings.options.recording && warnings.is_empty(), "{value:?}");
        }
        for (value, bytes) in [("4096", 4096), ("4K", 4096), ("1.5 MiB", 3 << 19), ("0", 0)] {
            assert_eq!(read("FPMPI_PROF_WAITTIME_SIZE", value).0.options.wait_min_bytes, bytes, "{value}");
        }
        for (value, ms) in [("600", Some(600_000)), (".5", Some(500)), ("10 min", Some(600_000)), ("0", None)] {
            assert_eq!(read("FPMPI_STALL_SECONDS", value), (Settings { stall_ms: ms, ..Settings::default() }, vec![]));
        }
        assert_eq!(read("FPMPI_EXCLUDE", " mpi_wait, Iprobe;MPI_Wait,").0.options.excluded, ["MPI_Iprobe", "MPI_Wait"]);
    }

    #[test]
    fn a_bad_value_or_name_gets_one_warning_and_the_default() {
        let cases = [
            ("FPMPI_PROF", "maybe"),
            ("FPMPI_GATHER", "file"),
            ("FPMPI_STALL_SECONDS", "1,5"),
            ("FPMPI_STALL_SECONDS", "1.2.3"),
            ("FPMPI_STALL_SECONDS", "."),
            ("FPMPI_PROF_WAITTIME_SIZE", "-1"),
            ("FPMPI_PROF_WAITTIME_SIZE", "99999999999999999999"),
            ("FPMPI_DETAILED_PARTNER", "1.5"),
            ("FPMPI_EXCLUDE", "MPI_Sned"),
            ("FPMPI_PORF", "yes"),
        ];
        for (name, value) in cases {
            let (settings, warnings) = read(name, value);
            assert_eq!(settings, Settings::default(), "{name}={value}");
            assert!(matches!(&warnings[..], [warning] if warning.starts_with(name)), "{name}={value}: {warnings:?}");
        }
    }

    #[test]
    fn an_empty_value_is_unset_except_that_it_drops_the_legend() {
        assert_eq!(read("FPMPI_PROF", ""), (Settings::default(), vec![]));
        assert_eq!(read("FPMPI_FILENAME", " "), (Settings::default(), vec![]));
        assert!(!read("FPMPI_NO_HEADER", "").0.options.legend);
    }
}

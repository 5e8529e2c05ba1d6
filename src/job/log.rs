//! A rank's part in a centre's log: whether it takes part at all, and the one write at the end.

use super::errand::Errand;
use super::start::Plan;
use crate::config::Settings;
use crate::messages::{self, debug};
use crate::os::process;
use fpmpi_profile::ledger::submission::LogRequest;
use fpmpi_profile::log::Record;
use fpmpi_profile::model::Profile;
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// With the time to make the file, this keeps the cost of a log that hangs below two seconds.
const WRITE_DEADLINE: Duration = Duration::from_millis(1500);

static STANDS_ASIDE: AtomicBool = AtomicBool::new(false);

/// Applies what each process decides from its own environment, before it says or records anything.
pub fn decide_own_part() {
    let (settings, _) = Settings::read(std::env::vars_os());
    // `fpmpi run` is a wish for a profile, which a centre's list does not override.
    let stands_aside = settings.log.disabled || (settings.run_id.is_none() && settings.log.skips(&process::command()));
    if (stands_aside || settings.only_logs()) && !settings.debug {
        messages::silence();
    }
    STANDS_ASIDE.store(stands_aside, Relaxed);
}

/// The rank is disabled or skipped, and so is to the others as one without the library.
pub fn stands_aside() -> bool {
    STANDS_ASIDE.load(Relaxed)
}

pub(super) fn request(settings: &Settings) -> Option<LogRequest> {
    let directory = settings.log.directory.as_deref().filter(|_| !settings.log.skips(&process::command()))?;
    Some(LogRequest {
        directory: OsString::from(super::output::user_path(directory)).into_vec(),
        min_wall_ms: settings.log.min_wall_ms.unwrap_or(0),
        is_only_output: settings.only_logs(),
    })
}

/// A failure costs the job's entry and nothing else: no user can mend a centre's log.
pub(super) fn write(plan: &Plan, profile: &Profile) {
    // Where each node has merged its own ledgers, the epilogs join them.
    let is_one_nodes_part = plan.only_logs() && !plan.is_on_one_node && !profile.missing_ranks.is_empty();
    if let Some(request) = plan.log.as_ref().filter(|_| !is_one_nodes_part)
        && let Err(error) = write_in_time(request, profile)
    {
        debug(|| format!("cannot log the job in {}: {error}", request.directory().display()));
    }
}

fn write_in_time(request: &LogRequest, profile: &Profile) -> io::Result<()> {
    let record = Record::of(profile)?;
    if !record.ran_for(request.min_wall_ms) {
        return Ok(());
    }
    let log = request.directory().to_owned();
    // The errand's thread blocks all signals, and so also the one that a limit on file sizes would kill the job with.
    let errand = Errand::start(move || record.write(&log, process::uid()));
    errand.result(WRITE_DEADLINE).ok_or(io::ErrorKind::TimedOut)?.map(drop)
}

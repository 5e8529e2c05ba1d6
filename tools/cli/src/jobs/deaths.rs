//! The core-hours of jobs that died, by cause.

use fpmpi_profile::log::Accounting;
use fpmpi_profile::model::Fate;

/// The cause under which a job counts, if it died. One that only lacks some ranks' figures did not.
pub fn cause(job: &Accounting) -> Option<Fate> {
    job.fate.filter(|_| !job.complete)
}

/// The name in CSV columns, which is that in the JSON.
pub fn name(fate: Fate) -> String {
    serde_json::json!(fate).as_str().unwrap_or_default().to_owned()
}

pub fn in_words(fate: Fate) -> &'static str {
    match fate {
        Fate::OutOfMemory => "out of memory",
        Fate::Killed => "killed or crashed",
        Fate::Crashed => "crashed",
        Fate::MpiError => "fatal MPI error",
        Fate::Aborted => "MPI_Abort",
        Fate::Exited => "exit without MPI_Finalize",
        Fate::ScriptEnded => "Python script ended early",
        Fate::Hung => "hung",
        Fate::TimeLimit => "time limit, or cancelled",
        Fate::Stopped => "interrupted",
        Fate::Unknown => "not known",
    }
}

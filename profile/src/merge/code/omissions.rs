//! What is missing from the call paths, functions and cores, as data and as notes for the reader.

use crate::ledger::code_layout::omission;
use crate::merge::rows::{Least, Row, Sides, row};
use crate::model::{Omission, OmissionKind, Profile};
use crate::words;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const BITS: [(u64, OmissionKind); 10] = [
    (omission::PATHS_OFF, OmissionKind::PathsOff),
    (omission::SAMPLING_OFF, OmissionKind::SamplingOff),
    (omission::CORES_OFF, OmissionKind::CoresOff),
    (omission::SAMPLING_REFUSED, OmissionKind::SamplingRefused),
    (omission::SCHEDULER_UNKNOWN, OmissionKind::SchedulerUnknown),
    (omission::PYTHON_UNKNOWN, OmissionKind::PythonUnknown),
    (omission::PATHS_FULL, OmissionKind::PathsFull),
    (omission::FUNCTIONS_FULL, OmissionKind::FunctionsFull),
    (omission::THREADS_FULL, OmissionKind::ThreadsFull),
    (omission::SAMPLES_LOST, OmissionKind::SamplesLost),
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Ranks {
    count: u64,
    first: Least<u32>,
}
row!(Ranks { count, first });

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Omissions(BTreeMap<OmissionKind, Ranks>);

impl Omissions {
    pub fn of(rank: u32, bits: u64) -> Self {
        let kinds = BITS.into_iter().filter(|(bit, _)| bits & bit != 0);
        Self(kinds.map(|(_, kind)| (kind, Ranks { count: 1, first: Least(rank) })).collect())
    }

    pub fn merge(&mut self, other: Self) {
        self.0.absorb(other.0, Sides::NONE);
    }

    /// Notes a limit that the merge itself has reached, which concerns all the ranks of the profile.
    pub fn add_for_all(&mut self, kind: OmissionKind) {
        self.0.insert(kind, Ranks { count: u64::MAX, first: Least(0) });
    }

    pub fn finish(self, profile: &mut Profile) {
        let lowest = profile.ranks.first().map_or(0, |row| row.rank);
        for (kind, Ranks { count, first: Least(first) }) in self.0 {
            let (count, first_rank) = (count.min(profile.ranks.len() as u64), first.max(lowest));
            profile.code.omissions.push(Omission { kind, ranks: count as u32, first_rank });
            let place = match count {
                _ if count == profile.ranks.len() as u64 => String::new(),
                1 => format!(" on rank {first_rank}"),
                _ => format!(" on {} ranks (the first is {first_rank})", words::count(count)),
            };
            profile.notes.extend(note(kind, &place));
        }
    }
}

/// What the user switched off needs no note.
fn note(kind: OmissionKind, place: &str) -> Option<String> {
    Some(match kind {
        OmissionKind::PathsOff | OmissionKind::SamplingOff | OmissionKind::CoresOff | OmissionKind::Other => {
            return None;
        }
        OmissionKind::SamplingRefused => format!(
            "Functions outside MPI were not sampled{place}: ask for kernel.perf_event_paranoid=2 or lower, and in a \
             container for perf_event_open to be allowed, with FPMPI_SAMPLING=yes."
        ),
        OmissionKind::SchedulerUnknown => {
            format!("The kernel gives no /proc/self/schedstat{place}, so the time spent queued for a core is unknown.")
        }
        OmissionKind::PythonUnknown => format!(
            "Call paths have no Python lines{place}: fpmpi reads those of CPython 3.9 to 3.14, unless it is free-threaded."
        ),
        OmissionKind::PathsFull => {
            format!("The table of call paths was full{place}, so some paths lack callers. Sites' totals are exact.")
        }
        OmissionKind::FunctionsFull => {
            format!("The table of functions was full{place}, so some of them share the row (other functions).")
        }
        OmissionKind::RolesFull => {
            "The ranks use too many different sets of call sites, so only the largest groups are compared.".into()
        }
        OmissionKind::ThreadsFull => {
            format!("There were too many threads{place}, so the later ones' functions or cores are left out.")
        }
        OmissionKind::SamplesLost => format!("Some samples were lost{place}, so functions' times are too low."),
    })
}

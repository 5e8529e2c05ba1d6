//! The limits that ranks reached, as notes for the reader.

use super::rows::{Least, row};
use crate::ledger::Ledger;
use crate::ledger::layout::flag;
use crate::model::Profile;
use crate::words;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Notice {
    Failed,
    Full,
    FileShort,
    Paused,
    Preceded,
    BoundDirectly,
    RegionsFull,
    UnseenReceives,
    UnmatchedRegionEnds,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Noticed {
    times: u64,
    ranks: u64,
    lowest_rank: Least<u32>,
}
row!(Noticed { times, ranks, lowest_rank });

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notices(pub BTreeMap<Notice, Noticed>);

impl Notices {
    pub fn of(ledger: &Ledger) -> Self {
        let flagged = |bit: u64| u64::from(ledger.facts.flags & bit != 0);
        let all = [
            (Notice::Failed, flagged(flag::FAILED)),
            (Notice::Full, flagged(flag::FULL)),
            (Notice::FileShort, flagged(flag::FILE_SHORT)),
            (Notice::Paused, flagged(flag::PAUSED)),
            (Notice::Preceded, flagged(flag::PRECEDED)),
            (Notice::BoundDirectly, flagged(flag::BOUND_DIRECTLY)),
            (Notice::RegionsFull, flagged(flag::REGIONS_FULL)),
            (Notice::UnseenReceives, ledger.header.unseen_receives.get()),
            (Notice::UnmatchedRegionEnds, ledger.header.unmatched_region_ends.get()),
        ];
        let noticed = |(notice, times)| (notice, Noticed { times, ranks: 1, lowest_rank: Least(ledger.facts.rank) });
        Self(all.into_iter().filter(|&(_, times)| times > 0).map(noticed).collect())
    }

    pub fn finish(self, profile: &mut Profile) {
        for (notice, Noticed { times, ranks, lowest_rank: Least(lowest) }) in self.0 {
            let who = match ranks {
                1 => format!("rank {lowest}"),
                _ if ranks == u64::from(profile.job.ranks) => "all ranks".into(),
                _ => format!("{} ranks (the first is {lowest})", words::count(ranks)),
            };
            profile.notes.push(match notice {
                Notice::Failed => format!("The profiler failed on {who}; later calls there are not counted."),
                Notice::Full => format!("The ledger was full on {who}, so some calls are not counted."),
                Notice::FileShort => {
                    format!("The ledger's file could not grow on {who}, so some calls are not counted.")
                }
                Notice::Paused => format!(
                    "Recording was off or reduced for part of the run on {who}. Wall times cover the whole run."
                ),
                Notice::Preceded => format!(
                    "The program or another tool defines MPI routines before fpmpi on {who}. Calls that it does not pass \
                     on to fpmpi are not counted."
                ),
                Notice::BoundDirectly => format!(
                    "A library on {who} is bound straight to MPI, as RTLD_DEEPBIND does. Its calls are not counted, and \
                     their time shows as computing."
                ),
                Notice::RegionsFull => {
                    format!("The table of regions and phases was full on {who}; later names share the row (other).")
                }
                Notice::UnseenReceives => format!(
                    "The program freed {} before completion, on {who}; what arrived there is not counted.",
                    words::counted(times, "receive")
                ),
                Notice::UnmatchedRegionEnds => {
                    format!("fpmpi_region_end found no open region in {}, on {who}.", words::counted(times, "call"))
                }
            });
        }
    }
}

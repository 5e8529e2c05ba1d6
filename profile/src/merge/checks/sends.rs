//! Cycles of blocking sends, which return only because MPI buffers their messages.
//!
//! Each rank notes the first `MPI_Send` of each site at which it has no receive posted. One such send *waits for*
//! another if the other's rank is its destination, and had provably not received it on making its own send. If MPI
//! buffered nothing, no send in a cycle of these could return.

use super::MAX_CASES;
use crate::ledger::Ledger;
use crate::ledger::units::Nanos;
use crate::merge::calls::ModuleKey;
use crate::model::{BlockingSend, Location, Profile};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

/// The ranks of a job carry about this many sends in all, and each at least one.
const MAX_SENDS: u32 = 1 << 16;

/// With these, a message may have left its sender, or have been matched, without a receive that the ledger shows.
const HIDING_ROUTINES: [&str; 5] = ["MPI_Bsend", "MPI_Ibsend", "MPI_Bsend_init", "MPI_Mprobe", "MPI_Improbe"];

/// As [`FirstSend`](crate::ledger::checks::FirstSend).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Send {
    site: u64,
    to: u32,
    number: u64,
    receives: u64,
    start_ns: Nanos,
    quiet_since_ns: Nanos,
}

/// By rank, in the order in which they were made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FirstSends(BTreeMap<u32, Vec<Send>>);

/// A rank, and an index into its sends.
type SendId = (u32, usize);

fn site_key(location: &Location) -> u64 {
    let mut hasher = DefaultHasher::new();
    (ModuleKey::of(location), location.offset).hash(&mut hasher);
    hasher.finish()
}

impl FirstSends {
    pub fn of(ledger: &Ledger) -> Self {
        // Another thread may receive while one sends, and a receive that was freed may still be posted.
        let has_one_thread = ledger.records.threads.len() == 1;
        if !has_one_thread || ledger.header.unseen_receives.get() != 0 || ledger.has_called(&HIDING_ROUTINES) {
            return Self::default();
        }
        let sends = ledger.records.checks.first_sends.iter().filter_map(|record| {
            // Messages without data are never too large to buffer.
            let site =
                ledger.records.site_counters.get(&record.site_id.get()).filter(|site| site.bytes_sent.get() > 0)?;
            Some(Send {
                site: site_key(&ledger.location(site)),
                to: ledger.world_rank(&record.peer)?,
                number: record.number.get(),
                receives: record.receives.get(),
                start_ns: record.start_ns.get(),
                quiet_since_ns: record.quiet_since_ns.get(),
            })
        });
        let sends: Vec<_> = sends.take((MAX_SENDS / ledger.facts.ranks).max(1) as usize).collect();
        Self(BTreeMap::from_iter((!sends.is_empty()).then_some((ledger.facts.rank, sends))))
    }

    pub fn merge(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }

    fn send(&self, (rank, index): SendId) -> Send {
        self.0[&rank][index]
    }

    /// The latest send of the destination that this one waits for.
    fn awaited(&self, profile: &Profile, id: SendId) -> Option<SendId> {
        let send = self.send(id);
        let share_a_clock = profile.rank(id.0)?.host == profile.rank(send.to)?.host;
        let had_not_received =
            |theirs: &Send| theirs.receives < send.number || (share_a_clock && theirs.quiet_since_ns < send.start_ns);
        Some((send.to, self.0.get(&send.to)?.iter().rposition(had_not_received)?))
    }

    /// Searches depth first from a send, which can return only after the one that it waits for and after its rank's
    /// send before it. Gives the sends of one cycle that wait for the next.
    fn cycle_from(&self, profile: &Profile, start: SendId, visited: &mut BTreeSet<SendId>) -> Option<Vec<SendId>> {
        // Each with how many of those two have been followed.
        let mut path = vec![(start, 0)];
        let mut on_path = BTreeMap::from([(start, 0)]);
        while let Some((id, followed)) = path.last_mut() {
            *followed += 1;
            let next = match *followed {
                1 => self.awaited(profile, *id),
                2 => id.1.checked_sub(1).map(|before| (id.0, before)),
                _ => {
                    on_path.remove(id);
                    path.pop();
                    None
                }
            };
            let Some(next) = next else { continue };
            if let Some(&first) = on_path.get(&next) {
                return Some(path[first..].iter().filter(|(_, followed)| *followed == 1).map(|(id, _)| *id).collect());
            } else if visited.insert(next) {
                on_path.insert(next, path.len());
                path.push((next, 0));
            }
        }
        None
    }

    pub fn finish(self, profile: &mut Profile) {
        let sites = (0..).zip(&profile.sites).filter(|(_, site)| site.routine == "MPI_Send");
        let sites: BTreeMap<u64, u32> = sites.map(|(index, site)| (site_key(&site.location), index)).collect();
        let blocking = |id: SendId| {
            Some(BlockingSend { from: id.0, to: self.send(id).to, site: *sites.get(&self.send(id).site)? })
        };
        let (mut visited, mut reported_sites) = (BTreeSet::new(), BTreeSet::new());
        for start in self.0.iter().flat_map(|(&rank, sends)| (0..sends.len()).map(move |index| (rank, index))) {
            if !visited.insert(start) {
                continue;
            }
            let Some(cycle) = self.cycle_from(profile, start, &mut visited) else { continue };
            let Some(cycle) = cycle.into_iter().map(blocking).collect::<Option<Vec<_>>>() else { continue };
            let is_new = reported_sites.insert(BTreeSet::from_iter(cycle.iter().map(|send| send.site)));
            if is_new && profile.checks.send_cycles.len() < MAX_CASES {
                profile.checks.send_cycles.push(cycle);
            }
        }
    }
}

//! The rows of communicators.

use super::calls::{ModuleKey, SiteFigures};
use super::rows::{FromLowest, Row, Sides, TotalNanos, add, row, seconds};
use crate::ledger::layout::{self, OTHER_COMMUNICATORS};
use crate::ledger::{CommunicatorFact, Ledger, communicator_key};
use crate::model::{Cartesian, CollectiveCount, Communicator, Location, Profile, RankRange};
use crate::words;
use serde::{Deserialize, Serialize};
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

/// In a job with more communicators, those of the same size that were made at the same place share a row.
pub const MAX_COMMUNICATORS: usize = 1024;

const PREDEFINED: [&str; 2] = ["MPI_COMM_WORLD", "MPI_COMM_SELF"];
const OTHERS: &str = "(other)";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Usage {
    calls: u64,
    time: TotalNanos,
    bytes_sent: u64,
    bytes_received: u64,
}
row!(Usage { calls, time, bytes_sent, bytes_received });

/// A communicator as one member sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Description {
    origin: String,
    origin_location: Option<Location>,
    size: u32,
    remote_size: Option<u32>,
    cartesian: Option<Vec<(u32, bool)>>,
}

impl Description {
    fn processes(&self) -> u64 {
        u64::from(self.size) + u64::from(self.remote_size.unwrap_or(0))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct CommunicatorRow {
    description: FromLowest<Description>,
    name: FromLowest<String>,
    members: u64,
    usage: Usage,
    members_by_distance: BTreeMap<u32, u64>,
}
row!(CommunicatorRow { description, name, members, usage, members_by_distance });

impl CommunicatorRow {
    /// `None` for a predefined communicator that was never used.
    fn finish(self, key: Option<u64>) -> Option<Communicator> {
        let (first_rank, description) = self.description.0?;
        let predefined = PREDEFINED.contains(&description.origin.as_str());
        if predefined && self.usage == Usage::default() {
            return None;
        }
        let others = description.origin == OTHERS;
        let count = if others { 1 } else { self.members.div_ceil(description.processes().max(1)) };
        let name = self.name.value().filter(|_| key.is_some() || count == 1);
        let cartesian = description.cartesian.map(|dimensions| {
            let (dims, periodic) = dimensions.into_iter().unzip();
            let farthest = self.members_by_distance.keys().last().copied().unwrap_or(0);
            let members = |distance| self.members_by_distance.get(&distance).map_or(0, |&members| members as u32);
            Cartesian { dims, periodic, ranks_by_distance: (0..=farthest).map(members).collect() }
        });
        Some(Communicator {
            name: name.or_else(|| (predefined || others).then(|| description.origin.clone())),
            size: description.size,
            remote_size: description.remote_size,
            first_rank,
            origin: Some(description.origin).filter(|origin| !predefined && !others && !origin.is_empty()),
            origin_location: description.origin_location,
            count,
            calls: self.usage.calls,
            time_s: seconds(self.usage.time.0),
            bytes_sent: self.usage.bytes_sent,
            bytes_received: self.usage.bytes_received,
            cartesian,
            key: key.map(communicator_key),
        })
    }
}

/// The counts of the members that reached `MPI_Finalize`, in rank order. A healthy job has one run of them.
impl Row for Vec<CollectiveCount> {
    fn absorb(&mut self, other: Self, _: Sides) {
        self.extend(other);
        self.sort_by_key(|run| run.ranks.first);
        self.dedup_by(|next, kept| {
            let joins = next.collectives == kept.collectives && next.ranks.first == kept.ranks.last.saturating_add(1);
            if joins {
                kept.ranks.last = next.ranks.last;
            }
            joins
        });
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct KeyedRow {
    row: CommunicatorRow,
    finalized: Vec<CollectiveCount>,
}
row!(KeyedRow { row, finalized });

/// What the communicators that may share a row have in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Class {
    origin: String,
    place: Option<(ModuleKey, u64)>,
    processes: u64,
    cartesian: Option<Vec<(u32, bool)>>,
}

impl Class {
    fn of(description: &Description) -> Self {
        Self {
            origin: description.origin.clone(),
            place: description.origin_location.as_ref().map(|location| (ModuleKey::of(location), location.offset)),
            processes: description.processes(),
            cartesian: description.cartesian.clone(),
        }
    }
}

/// Every communicator is in both tables, so that the order of merging cannot change which rows are shared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Communicators {
    /// Dropped once there are too many.
    by_key: Option<BTreeMap<u64, KeyedRow>>,
    by_class: BTreeMap<Class, CommunicatorRow>,
}

fn join<K: Ord, T: Row>(rows: &mut BTreeMap<K, T>, key: K, row: T) {
    match rows.entry(key) {
        Entry::Vacant(place) => _ = place.insert(row),
        Entry::Occupied(mut kept) => kept.get_mut().absorb(row, Sides::NONE),
    }
}

fn name_of(record: &layout::Communicator) -> Option<String> {
    let bytes: Vec<u8> = record.name.iter().flat_map(|word| word.get().to_le_bytes()).take_while(|&b| b != 0).collect();
    (!bytes.is_empty()).then(|| String::from_utf8_lossy(&bytes).into_owned())
}

fn description_of(ledger: &Ledger, fact: &CommunicatorFact) -> Description {
    Description {
        origin: fact.origin.clone(),
        origin_location: ledger
            .records
            .site_counters
            .get(&fact.origin_site_id)
            .map(|counters| ledger.location(counters)),
        size: fact.size,
        remote_size: fact.remote_size,
        cartesian: fact.cartesian.clone(),
    }
}

impl Communicators {
    pub fn of(ledger: &Ledger, site_counters: &[SiteFigures]) -> Self {
        let rank = ledger.facts.rank;
        let mut usages = BTreeMap::new();
        for SiteFigures { counters, sums, .. } in site_counters {
            let time = sums.ns.saturating_add(ledger.clock.ns(counters.completion_ticks.get())).into();
            let (calls, bytes_sent, bytes_received) = (sums.calls, sums.bytes_sent, sums.bytes_received);
            add(&mut usages, counters.communicator.get(), Usage { calls, time, bytes_sent, bytes_received });
        }
        let row_of = |id: u64, description: Description| {
            let record = ledger.records.communicators.get(&id);
            let distance = record.map_or(0, |record| record.distance.get().saturating_sub(1) as u32);
            CommunicatorRow {
                members_by_distance: description.cartesian.iter().map(|_| (distance, 1)).collect(),
                description: FromLowest::new(rank, Some(description)),
                name: FromLowest::new(rank, record.and_then(name_of)),
                members: 1,
                usage: usages.get(&id).copied().unwrap_or_default(),
            }
        };

        let (mut by_key, mut by_class) = (BTreeMap::new(), BTreeMap::new());
        let counts = ledger.collectives();
        for (&id, fact) in &ledger.records.communicator_facts {
            let description = description_of(ledger, fact);
            let (class, row) = (Class::of(&description), row_of(id, description));
            let count = counts.get(&id).filter(|_| ledger.facts.ending.is_none());
            let ranks = RankRange { first: rank, last: rank };
            let finalized = count.map(|&collectives| CollectiveCount { ranks, collectives });
            join(&mut by_key, fact.key, KeyedRow { row: row.clone(), finalized: finalized.into_iter().collect() });
            join(&mut by_class, class, row);
        }
        if usages.contains_key(&OTHER_COMMUNICATORS) {
            let others = Description { origin: OTHERS.into(), ..Description::default() };
            join(&mut by_class, Class::of(&others), row_of(OTHER_COMMUNICATORS, others));
        }
        Self { by_key: Some(by_key).filter(|rows| rows.len() <= MAX_COMMUNICATORS), by_class }
    }

    pub fn merge(&mut self, other: Self, sides: Sides) {
        self.by_class.absorb(other.by_class, sides);
        self.by_key = self.by_key.take().zip(other.by_key).and_then(|(mut rows, theirs)| {
            rows.absorb(theirs, sides);
            (rows.len() <= MAX_COMMUNICATORS).then_some(rows)
        });
    }

    #[cfg(feature = "synthetic")]
    pub fn shift(&mut self, by: u32) {
        for run in self.by_key.iter_mut().flat_map(BTreeMap::values_mut).flat_map(|keyed| &mut keyed.finalized) {
            run.ranks = RankRange { first: run.ranks.first + by, last: run.ranks.last + by };
        }
    }

    pub fn finish(mut self, profile: &mut Profile) {
        let stuck_on: BTreeSet<String> =
            profile.ranks.iter().filter_map(|rank| rank.in_call.as_ref()?.communicator.clone()).collect();
        for state in profile.ranks.iter_mut().filter_map(|rank| rank.unfinished.as_mut()) {
            state.collectives.retain(|key, _| stuck_on.contains(key));
        }

        if self.by_key.is_some() {
            self.by_class.retain(|class, _| class.origin == OTHERS);
        } else {
            profile.notes.push(format!(
                "The job had more than {} communicators, so those of one size from one place share a row.",
                words::count(MAX_COMMUNICATORS as u64)
            ));
        }
        for (key, KeyedRow { row, finalized }) in self.by_key.into_iter().flatten() {
            profile.communicators.extend(row.finish(Some(key)));
            if !finalized.is_empty() && stuck_on.contains(&communicator_key(key)) {
                profile.finalized_members.insert(communicator_key(key), finalized);
            }
        }
        profile.communicators.extend(self.by_class.into_values().filter_map(|row| row.finish(None)));
        profile.communicators.sort_by(|a, b| b.time_s.total_cmp(&a.time_s).then(a.first_rank.cmp(&b.first_rank)));
    }
}

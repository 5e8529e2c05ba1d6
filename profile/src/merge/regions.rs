//! The rows of regions and phases.

use super::calls::{SiteFigures, Sums, Tallies};
use super::rows::{Least, Row, Sides, Tally, add, row};
use crate::ledger::Ledger;
use crate::ledger::units::{Nanos, Ticks};
use crate::model::{Profile, Region, RegionRoutine};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RegionRow {
    /// Ids rise as a rank meets new regions, so this gives the order of the program.
    id: Least<u64>,
    ranks: u64,
    visits: Tally,
    wall_ns: Tally,
    mpi_ns: Tally,
    routines: BTreeMap<String, Tallies>,
}
row!(RegionRow { id, ranks, visits, wall_ns, mpi_ns, routines });

/// One rank's figures of a region.
#[derive(Default)]
struct Visited<'a> {
    visits: u64,
    wall_ns: Nanos,
    routines: BTreeMap<&'a str, Sums>,
}
row!(Visited<'_> { visits, wall_ns, routines });

/// By whether it is a phase, and by the names of the enclosing regions and its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Regions(pub BTreeMap<(bool, Vec<String>), RegionRow>);

impl Regions {
    pub fn of(ledger: &Ledger, site_counters: &[SiteFigures]) -> Self {
        let (rank, facts) = (ledger.facts.rank, &ledger.records.region_facts);
        let mut by_name = BTreeMap::<_, (u64, Visited)>::new();
        for (id, visited) in visited_by_id(ledger, site_counters) {
            let entry = by_name.entry((facts[&id].phase, &facts[&id].path)).or_insert((id, Visited::default()));
            entry.1.absorb(visited, Sides::NONE);
        }
        let rows = by_name.into_iter().map(|((phase, path), (id, visited))| {
            let row = RegionRow {
                id: Least(id),
                ranks: 1,
                visits: Tally::of(rank, visited.visits),
                wall_ns: Tally::of_time(rank, visited.wall_ns),
                mpi_ns: Tally::of_time(
                    rank,
                    visited.routines.values().map(|sums| sums.ns).fold(Nanos::ZERO, Nanos::saturating_add),
                ),
                routines: visited.routines.iter().map(|(&name, sums)| (name.into(), Tallies::of(rank, sums))).collect(),
            };
            ((phase, path.clone()), row)
        });
        Self(rows.collect())
    }

    pub fn finish(self, profile: &mut Profile) {
        // In the order of the keys, the ancestors of a row are the latest rows of each lesser depth.
        let mut ancestors = Vec::new();
        let mut ordered = Vec::new();
        for (index, ((phase, mut parents), row)) in self.0.into_iter().enumerate() {
            let name = parents.pop().unwrap_or_default();
            ancestors.truncate(parents.len());
            ancestors.push((row.id.0, index));
            let routine = |tallies: Tallies| RegionRoutine {
                calls: tallies.calls.counts(),
                time_s: tallies.ns.seconds(),
                bytes_sent: tallies.bytes_sent.counts(),
                bytes_received: tallies.bytes_received.counts(),
                wait_s: (!phase).then(|| tallies.wait_ns.seconds().sum),
            };
            let region = Region {
                name,
                parents,
                phase,
                ranks: row.ranks as u32,
                visits: row.visits.counts(),
                wall_s: row.wall_ns.seconds(),
                mpi_s: row.mpi_ns.seconds(),
                routines: row.routines.into_iter().map(|(name, tallies)| (name, routine(tallies))).collect(),
            };
            ordered.push(((phase, ancestors.clone()), region));
        }
        ordered.sort_by(|a, b| a.0.cmp(&b.0));
        profile.regions = ordered.into_iter().map(|(_, region)| region).collect();
    }
}

fn visited_by_id<'a>(ledger: &'a Ledger, site_counters: &[SiteFigures<'a>]) -> BTreeMap<u64, Visited<'a>> {
    let (records, clock) = (&ledger.records, &ledger.clock);
    let mut visited = BTreeMap::<u64, Visited>::new();
    for region in &records.regions {
        let open_ticks = match region.entered_ticks.get() {
            Ticks::ZERO => Ticks::ZERO,
            entered => clock.end_ticks().saturating_sub(entered),
        };
        let wall_ns = clock.ns(region.ticks.get().saturating_add(open_ticks));
        add(&mut visited, region.id.get(), Visited { visits: region.visits.get(), wall_ns, ..Visited::default() });
    }
    for counters in site_counters {
        let mut id = counters.counters.region.get();
        while let Some(fact) = records.region_facts.get(&id) {
            add(&mut visited.entry(id).or_default().routines, &counters.routine.name, counters.sums);
            id = fact.parent;
        }
    }
    for row in &records.phase_rows {
        let sums = Sums {
            calls: row.calls.get(),
            ns: clock.ns(row.ticks.get()),
            bytes_sent: row.bytes_sent.get(),
            bytes_received: row.bytes_received.get(),
            ..Sums::default()
        };
        add(&mut visited.entry(row.region.get()).or_default().routines, &ledger.routine(&row.routine).name, sums);
    }
    visited
}

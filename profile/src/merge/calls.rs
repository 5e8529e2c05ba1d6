//! The rows of routines and call sites.

use super::latency::Latencies;
use super::rows::{FromLowest, Least, Row, Sides, Tally, TotalNanos, add, row, seconds};
use crate::bins::BINS;
use crate::ledger::layout::{Bin, Histograms, SiteCounters, Waiting};
use crate::ledger::units::{Nanos, Ticks};
use crate::ledger::{Ledger, RoutineFact};
use crate::model::{Kind, LateRank, Location, Options, Profile, Routine, Site};
use crate::words;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// While ranks are merged, a site keeps this many of the ranks that were waited for, and drops the least.
pub const MAX_LATE_RANKS: usize = 256;
/// How many of them the profile lists.
const LISTED_LATE_RANKS: usize = 8;

/// The routine whose posted sizes get a row of their own.
const POSTING: &str = "MPI_Irecv";

/// Some calls of one rank.
#[derive(Clone, Copy, Default)]
pub struct Sums {
    pub calls: u64,
    pub ns: Nanos,
    pub bytes_sent: u64,
    pub bytes_received: u64,
    pub wait_ns: Nanos,
    pub estimated_ns: Nanos,
    pub successes: u64,
    pub compute_ns: Nanos,
}
row!(Sums { calls, ns, bytes_sent, bytes_received, wait_ns, estimated_ns, successes, compute_ns });

/// The wait for one rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Lateness {
    measured: TotalNanos,
    estimated: TotalNanos,
}
row!(Lateness { measured, estimated });

impl Lateness {
    fn total_ns(&self) -> u128 {
        self.measured.0.saturating_add(self.estimated.0)
    }
}

/// A site in nanoseconds, with its waiting.
pub struct SiteFigures<'a> {
    pub counters: &'a SiteCounters,
    pub routine: &'a RoutineFact,
    pub sums: Sums,
    late: Vec<(u32, Lateness)>,
}

impl<'a> SiteFigures<'a> {
    /// The sites that have counted something.
    pub fn of(ledger: &'a Ledger) -> Vec<Self> {
        let mut waitings: Vec<&Waiting> = ledger.records.waitings.iter().collect();
        waitings.sort_by_key(|waiting| waiting.site_id.get());
        let counted = |counters: &&SiteCounters| {
            counters.calls.get() | counters.bytes_sent.get() | counters.bytes_received.get() != 0
        };
        let figures = |counters: &'a SiteCounters| {
            let from = waitings.partition_point(|waiting| waiting.site_id.get() < counters.id.get());
            let to = waitings.partition_point(|waiting| waiting.site_id.get() <= counters.id.get());
            Self::new(ledger, counters, &waitings[from..to])
        };
        ledger.records.site_counters.values().filter(counted).map(figures).collect()
    }

    fn new(ledger: &'a Ledger, counters: &'a SiteCounters, waitings: &[&Waiting]) -> Self {
        let (routine, clock) = (ledger.routine(&counters.routine), &ledger.clock);
        let total = |of: fn(&Waiting) -> Ticks| {
            waitings.iter().map(|waiting| of(waiting)).fold(Ticks::ZERO, Ticks::saturating_add)
        };
        let measured = waitings.iter().map(|waiting| waiting.measured_ns.get());
        let ns = clock.ns(counters.ticks.get());
        // Waiting is part of the time, also where the process stopped between two stores.
        let failed_polls_ns =
            if routine.polls { clock.ns(crate::polling::failed_ticks(counters)) } else { Nanos::ZERO };
        let (timed_polls_ns, untimed_polls_ns) = if counters.untimed_polls.get() == 0 {
            (failed_polls_ns, Nanos::ZERO)
        } else {
            (Nanos::ZERO, failed_polls_ns)
        };
        let known_ns = measured.fold(timed_polls_ns, Nanos::saturating_add).min(ns);
        let standing_ticks = total(|waiting| waiting.estimated_ticks.get())
            .saturating_sub(total(|waiting| waiting.withdrawn_ticks.get()));
        let estimated_ns = clock.ns(standing_ticks).saturating_add(untimed_polls_ns).min(ns - known_ns);

        let late = waitings.iter().filter_map(|waiting| {
            let ticks = waiting.estimated_ticks.get().saturating_sub(waiting.withdrawn_ticks.get());
            let lateness = Lateness {
                measured: waiting.measured_ns.get().min(known_ns).into(),
                estimated: clock.ns(ticks).min(estimated_ns).into(),
            };
            Some((ledger.world_rank(&waiting.peer)?, lateness)).filter(|_| lateness.total_ns() > 0)
        });
        let sums = Sums {
            calls: counters.calls.get(),
            ns,
            bytes_sent: counters.bytes_sent.get(),
            bytes_received: counters.bytes_received.get(),
            wait_ns: known_ns + estimated_ns,
            estimated_ns,
            successes: counters.successes.get().min(counters.calls.get()),
            compute_ns: clock.ns(counters.compute_ticks.get()),
        };
        Self { counters, routine, sums, late: late.collect() }
    }
}

/// [`Sums`] over ranks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tallies {
    pub calls: Tally,
    pub ns: Tally,
    pub bytes_sent: Tally,
    pub bytes_received: Tally,
    pub wait_ns: Tally,
    pub estimated: TotalNanos,
}
row!(Tallies { calls, ns, bytes_sent, bytes_received, wait_ns, estimated });

impl Tallies {
    pub fn of(rank: u32, sums: &Sums) -> Self {
        Self {
            calls: Tally::of(rank, sums.calls),
            ns: Tally::of_time(rank, sums.ns),
            bytes_sent: Tally::of(rank, sums.bytes_sent),
            bytes_received: Tally::of(rank, sums.bytes_received),
            wait_ns: Tally::of_time(rank, sums.wait_ns),
            estimated: sums.estimated_ns.into(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Traits {
    kind: Kind,
    sized: bool,
    polls: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct RoutineRow {
    traits: FromLowest<Traits>,
    tallies: Tallies,
    successes: Tally,
    messages_by_bin: [u64; BINS],
    bytes_by_bin: [u64; BINS],
    latency: Latencies,
    on_world: u64,
    on_self: u64,
}
row!(RoutineRow { traits, tallies, successes, messages_by_bin, bytes_by_bin, latency, on_world, on_self });

impl RoutineRow {
    fn new(rank: u32, traits: Traits, sums: &Sums) -> Self {
        Self {
            traits: FromLowest::new(rank, Some(traits)),
            tallies: Tallies::of(rank, sums),
            successes: Tally::of(rank, sums.successes),
            messages_by_bin: [0; BINS],
            bytes_by_bin: [0; BINS],
            latency: Latencies::default(),
            on_world: 0,
            on_self: 0,
        }
    }

    fn add_sizes(&mut self, bins: &[Bin; BINS]) {
        self.messages_by_bin.absorb(bins.each_ref().map(|bin| bin.messages.get()), Sides::NONE);
        self.bytes_by_bin.absorb(bins.each_ref().map(|bin| bin.bytes.get()), Sides::NONE);
    }

    fn add_histograms(&mut self, histograms: &Histograms, tick_ns: f64) {
        self.add_sizes(&histograms.sizes);
        self.on_world = self.on_world.saturating_add(histograms.on_world.get());
        self.on_self = self.on_self.saturating_add(histograms.on_self.get());
        self.latency.add(histograms, tick_ns);
    }

    fn finish(self, name: &str, options: &Options) -> Routine {
        let Traits { kind, sized, polls } = self.traits.value().unwrap_or_default();
        let has_sync = match kind {
            Kind::Synchronizing => options.sync,
            _ => options.sync_rooted && (kind == Kind::Rooted || matches!(name, "MPI_Scan" | "MPI_Exscan")),
        };
        let (time_s, wait_s) = (self.tallies.ns.seconds(), self.tallies.wait_ns.seconds());
        Routine {
            calls: self.tallies.calls.counts(),
            time_s,
            bytes_sent: self.tallies.bytes_sent.counts(),
            bytes_received: self.tallies.bytes_received.counts(),
            sync_s: has_sync.then_some(wait_s),
            messages_by_bin: self.messages_by_bin,
            bytes_by_bin: self.bytes_by_bin,
            kind,
            sized,
            wait_s,
            wait_estimated_s: seconds(self.tallies.estimated.0),
            successful: polls.then(|| self.successes.counts()),
            latency: self.latency.finish(time_s.max),
            calls_on_world: self.on_world,
            calls_on_self: self.on_self,
        }
    }
}

/// What makes a module the same on every rank.
#[derive(Clone, Debug, Hash, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ModuleKey {
    Unknown,
    BuildId(String),
    Path(String),
}

impl ModuleKey {
    pub fn of(location: &Location) -> Self {
        match location {
            Location { build_id: Some(id), .. } => Self::BuildId(id.clone()),
            Location { module: Some(path), .. } => Self::Path(path.clone()),
            _ => Self::Unknown,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SiteRow {
    tallies: Tallies,
    late: BTreeMap<u32, Lateness>,
    compute: Tally,
    ranks: u64,
}
row!(SiteRow { tallies, late, compute, ranks });

impl SiteRow {
    fn latest(&self, count: usize) -> Vec<(u32, Lateness)> {
        let mut ranks: Vec<_> = self.late.iter().map(|(&rank, &lateness)| (rank, lateness)).collect();
        ranks.sort_by_key(|(_, lateness)| Reverse(lateness.total_ns()));
        ranks.truncate(count);
        ranks
    }

    fn finish(self, routine: String, location: Location) -> Site {
        let late_ranks = self.latest(LISTED_LATE_RANKS).into_iter().map(|(rank, lateness)| LateRank {
            rank,
            wait_s: seconds(lateness.total_ns()),
            estimated: lateness.estimated > lateness.measured,
        });
        Site {
            routine,
            location,
            calls: self.tallies.calls.counts(),
            time_s: self.tallies.ns.seconds(),
            bytes_sent: self.tallies.bytes_sent.counts().sum,
            bytes_received: self.tallies.bytes_received.counts().sum,
            wait_s: self.tallies.wait_ns.seconds(),
            wait_estimated_s: seconds(self.tallies.estimated.0),
            late_ranks: late_ranks.collect(),
            compute_s: self.compute.seconds(),
            ranks: self.ranks as u32,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct ModuleRow {
    path: Least<Option<String>>,
    /// By offset and routine.
    sites: BTreeMap<(u64, String), SiteRow>,
}
row!(ModuleRow { path, sites });

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Calls {
    routines: BTreeMap<String, RoutineRow>,
    modules: BTreeMap<ModuleKey, ModuleRow>,
    /// The estimated wait for each rank, over all sites.
    blamed: BTreeMap<u32, TotalNanos>,
}

impl Calls {
    pub fn of(ledger: &Ledger, site_counters: &[SiteFigures]) -> Self {
        let mut calls = Self::default();
        calls.add_routines(ledger, site_counters);
        calls.add_sites(ledger, site_counters);
        for (rank, lateness) in
            site_counters.iter().flat_map(|counters| &counters.late).filter(|(_, late)| late.estimated.0 > 0)
        {
            add(&mut calls.blamed, *rank, lateness.estimated);
        }
        calls.drop_least_late();
        calls
    }

    fn add_routines(&mut self, ledger: &Ledger, site_counters: &[SiteFigures]) {
        let rank = ledger.facts.rank;
        let mut by_name = BTreeMap::<&str, (&RoutineFact, Sums)>::new();
        for counters in site_counters {
            by_name
                .entry(&counters.routine.name)
                .or_insert((counters.routine, Sums::default()))
                .1
                .absorb(counters.sums, Sides::NONE);
        }
        for (&name, &(&RoutineFact { kind, sized, polls, .. }, ref sums)) in &by_name {
            self.routines.insert(name.into(), RoutineRow::new(rank, Traits { kind, sized, polls }, sums));
        }
        let named = || ledger.records.histograms.iter().map(|record| (&ledger.routine(&record.routine).name, record));
        for (name, histograms) in named() {
            if let Some(row) = self.routines.get_mut(name) {
                row.add_histograms(histograms, ledger.clock.tick_ns);
            }
        }

        if let Some((_, sums)) = by_name.get(POSTING) {
            let traits = Traits { kind: Kind::Extra, sized: true, polls: false };
            let mut row = RoutineRow::new(rank, traits, &Sums { calls: sums.calls, ..Sums::default() });
            for (_, histograms) in named().filter(|(name, _)| *name == POSTING) {
                row.add_sizes(&histograms.posted);
            }
            row.tallies.bytes_received = Tally::of(rank, row.bytes_by_bin.into_iter().fold(0, u64::saturating_add));
            self.routines.insert(format!("{POSTING}(posted)"), row);
        }
    }

    fn add_sites(&mut self, ledger: &Ledger, site_counters: &[SiteFigures]) {
        // A module that was loaded twice has two ids and one key.
        let mut keys = BTreeMap::new();
        for SiteFigures { counters, .. } in site_counters {
            keys.entry(counters.module.get()).or_insert_with(|| {
                let location = ledger.location(counters);
                let key = ModuleKey::of(&location);
                let row = ModuleRow { path: Least(location.module), sites: BTreeMap::new() };
                self.modules.entry(key.clone()).or_insert(row);
                key
            });
        }
        let mut sites = BTreeMap::<_, (Sums, BTreeMap<u32, Lateness>)>::new();
        for SiteFigures { counters, routine, sums, late } in site_counters {
            let site = sites.entry((&keys[&counters.module.get()], counters.offset.get(), &routine.name)).or_default();
            site.0.absorb(*sums, Sides::NONE);
            for &(rank, lateness) in late.iter() {
                add(&mut site.1, rank, lateness);
            }
        }
        for ((key, offset, routine), (sums, late)) in sites {
            if let Some(module) = self.modules.get_mut(key) {
                let (rank, compute_ns) = (ledger.facts.rank, sums.compute_ns);
                let row = SiteRow {
                    tallies: Tallies::of(rank, &sums),
                    late,
                    compute: Tally::of_time(rank, compute_ns),
                    ranks: 1,
                };
                module.sites.insert((offset, routine.clone()), row);
            }
        }
    }

    fn drop_least_late(&mut self) {
        let sites = self.modules.values_mut().flat_map(|module| module.sites.values_mut());
        for site in sites.filter(|site| site.late.len() > MAX_LATE_RANKS) {
            site.late = site.latest(MAX_LATE_RANKS).into_iter().collect();
        }
    }

    pub fn merge(&mut self, other: Self, sides: Sides) {
        self.routines.absorb(other.routines, sides);
        self.modules.absorb(other.modules, sides);
        self.blamed.absorb(other.blamed, sides);
        self.drop_least_late();
    }

    #[cfg(feature = "synthetic")]
    pub fn shift(&mut self, moved: impl Fn(u32) -> u32) {
        self.blamed = self.blamed.iter().map(|(&rank, &wait)| (moved(rank), wait)).collect();
        for site in self.modules.values_mut().flat_map(|module| module.sites.values_mut()) {
            site.late = site.late.iter().map(|(&rank, &lateness)| (moved(rank), lateness)).collect();
        }
    }

    pub fn finish(self, profile: &mut Profile) {
        for (name, row) in self.routines {
            let routine = row.finish(&name, &profile.job.options);
            profile.routines.insert(name, routine);
        }
        for (key, ModuleRow { path, sites }) in self.modules {
            let build_id = if let ModuleKey::BuildId(id) = key { Some(id) } else { None };
            let module = Location { module: path.0, build_id, ..Location::default() };
            for ((offset, routine), row) in sites {
                profile.sites.push(row.finish(routine, Location { offset, ..module.clone() }));
            }
        }
        profile.sites.sort_by(|a, b| b.time_s.sum.total_cmp(&a.time_s.sum));
        for rank in &mut profile.ranks {
            rank.caused_wait_estimated_s = self.blamed.get(&rank.rank).map_or(0.0, |wait| seconds(wait.0));
        }
        profile.notes.extend(full_table_note(profile));
        profile.notes.extend(unsettled_note(profile));
    }
}

fn full_table_note(profile: &Profile) -> Option<String> {
    let past_table = |site: &&Site| site.location.module.is_none() && site.location.offset == Location::OTHER_SITES;
    let calls = profile.sites.iter().filter(past_table).map(|site| site.calls.sum).reduce(u64::saturating_add)?;
    let calls = words::counted(calls, "call");
    Some(format!("The table of call sites was full, so (other sites) stands for {calls}. Routines' totals are exact."))
}

fn unsettled_note(profile: &Profile) -> Option<String> {
    let synced = profile.routines.values().filter_map(|row| Some((row.sync_s?.sum, row.wait_estimated_s)));
    let (sync_s, estimated_s) = synced.fold((0.0, 0.0), |sums, row| (sums.0 + row.0, sums.1 + row.1));
    (estimated_s > 0.01 * sync_s).then(|| {
        let share = words::percent(estimated_s / sync_s);
        format!("{share} of the sync time is an estimate, because the ranks did not compare the times of those calls.")
    })
}

//! Joining ranks' ledgers into a profile.
//!
//! A [`Partial`] holds the figures of any set of ranks. All that it adds up are integers, so the order of merging
//! makes no difference; the one exception is a site with more than [`MAX_LATE_RANKS`] late ranks. Its size grows with
//! the number of ranks and never with their square.

mod calls;
mod checks;
mod code;
mod communicators;
mod edges;
mod last_sends;
mod latency;
mod memory;
mod notes;
mod regions;
mod rows;
mod timeline;

pub use calls::MAX_LATE_RANKS;
pub use code::{MAX_BREAKDOWNS, MAX_FUNCTIONS, MAX_PATHS, MAX_ROLES};
pub use communicators::MAX_COMMUNICATORS;
pub use edges::MAX_EDGES;
pub use timeline::MAX_TIMELINE_ROWS;

use crate::analyze;
use crate::ledger::layout::flag;
use crate::ledger::layout::{SiteCounters, cost};
use crate::ledger::units::{Nanos, Ticks};
use crate::ledger::{Ledger, communicator_key};
use crate::model::{Ending, FORMAT, Job, Profile, Rank, RankRange, Unfinished};
use calls::{Calls, SiteFigures};
use checks::Evidence;
use code::CodeRows;
use communicators::Communicators;
use edges::Edges;
use last_sends::LastSends;
use memory::MemoryCurves;
use notes::Notices;
use regions::Regions;
use rows::{Row, Sides, seconds};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;
use timeline::Timelines;

/// Why figures cannot be merged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    DuplicateRank(u32),
    JobSize {
        expected: u32,
        found: u32,
    },
    /// The bytes were not made by [`Partial::to_bytes`] of this version.
    Unreadable,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DuplicateRank(rank) => write!(f, "rank {rank} has two ledgers"),
            Self::JobSize { expected, found } => {
                write!(f, "a ledger is from a job of {found} ranks, and the others from one of {expected}")
            }
            Self::Unreadable => write!(f, "a rank's figures are damaged, or from another version of fpmpi"),
        }
    }
}

impl std::error::Error for Error {}

/// The figures of one or more ranks of a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partial {
    /// As the lowest rank describes it.
    job: Job,
    /// In rank order, and never empty.
    ranks: Vec<Rank>,
    calls: Calls,
    code: CodeRows,
    edges: Edges,
    communicators: Communicators,
    regions: Regions,
    timelines: Timelines,
    last_sends: LastSends,
    memory: MemoryCurves,
    evidence: Evidence,
    notices: Notices,
}

impl Partial {
    pub fn from_ledger(ledger: &Ledger) -> Self {
        let site_counters = SiteFigures::of(ledger);
        let mut rank = rank_of(ledger, &site_counters);
        Self {
            job: job_of(ledger),
            code: CodeRows::of(ledger, &site_counters, &mut rank),
            ranks: vec![rank],
            calls: Calls::of(ledger, &site_counters),
            communicators: Communicators::of(ledger, &site_counters),
            regions: Regions::of(ledger, &site_counters),
            timelines: Timelines::of(ledger),
            notices: Notices::of(ledger),
            edges: Edges::of(ledger),
            last_sends: LastSends::of(ledger),
            memory: MemoryCurves::of(ledger),
            evidence: Evidence::of(ledger),
        }
    }

    /// How many ranks it holds.
    pub fn rank_count(&self) -> usize {
        self.ranks.len()
    }

    /// Adds the figures of other ranks. After an error, `self` is as it was.
    pub fn merge(&mut self, other: Self) -> Result<(), Error> {
        if other.job.ranks != self.job.ranks {
            return Err(Error::JobSize { expected: self.job.ranks, found: other.job.ranks });
        }
        let sides = Sides { ours: self.ranks[0].rank, theirs: other.ranks[0].rank };
        let in_order = self.ranks[self.ranks.len() - 1].rank < sides.theirs;
        let held = |rank: &u32| self.ranks.binary_search_by_key(rank, |row| row.rank).is_ok();
        if !in_order && let Some(rank) = other.ranks.iter().map(|row| row.rank).find(held) {
            return Err(Error::DuplicateRank(rank));
        }

        if sides.theirs < sides.ours {
            self.job = other.job;
        }
        self.ranks.extend(other.ranks);
        if !in_order {
            self.ranks.sort_by_key(|row| row.rank);
        }
        self.calls.merge(other.calls, sides);
        self.code.merge(other.code, sides, self.job.ranks);
        self.edges.merge(other.edges);
        self.communicators.merge(other.communicators, sides);
        self.regions.0.absorb(other.regions.0, sides);
        self.timelines.merge(other.timelines, sides);
        self.last_sends.merge(other.last_sends);
        self.memory.merge(other.memory);
        self.evidence.merge(other.evidence);
        self.notices.0.absorb(other.notices.0, sides);
        Ok(())
    }

    /// Merges any number of single ranks in any order, quickly. Those that do not fit the ones before them are left
    /// out, with an error each.
    pub fn merge_all(partials: impl IntoIterator<Item = Self>) -> (Option<Self>, Vec<Error>) {
        let (mut stack, mut errors, mut held) = (Vec::<Self>::new(), Vec::new(), BTreeSet::new());
        for mut next in partials {
            if let Some(first) = stack.first().filter(|first| first.job.ranks != next.job.ranks) {
                errors.push(Error::JobSize { expected: first.job.ranks, found: next.job.ranks });
            } else if let Some(row) = next.ranks.iter().find(|row| held.contains(&row.rank)) {
                errors.push(Error::DuplicateRank(row.rank));
            } else {
                held.extend(next.ranks.iter().map(|row| row.rank));
                // Only parts of like size are joined, as in a tree.
                while let Some(mut earlier) = stack.pop_if(|earlier| earlier.ranks.len() <= next.ranks.len()) {
                    errors.extend(earlier.merge(next).err());
                    next = earlier;
                }
                stack.push(next);
            }
        }
        let whole = stack.into_iter().rev().reduce(|later, mut earlier| {
            errors.extend(earlier.merge(later).err());
            earlier
        });
        (whole, errors)
    }

    /// The form in which it travels between the ranks of one job. It is no format for keeping.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("every collection in a partial profile knows its length")
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let (partial, rest): (Self, _) = postcard::take_from_bytes(bytes).map_err(|_| Error::Unreadable)?;
        let sound = rest.is_empty()
            && partial.ranks.is_sorted_by(|before, after| before.rank < after.rank)
            && partial.ranks.last().is_some_and(|last| last.rank < partial.job.ranks)
            && partial.edges.is_sound()
            && partial.timelines.is_sound();
        if sound { Ok(partial) } else { Err(Error::Unreadable) }
    }

    /// Moves finished ranks up by `by`, with their partners and whom they waited for, and names their hosts anew. So
    /// one subtree can stand for another in a simulation. `by` is a power of two, at least the size of an edge's block.
    #[cfg(feature = "synthetic")]
    pub fn shift(&mut self, by: u32, host_of: impl Fn(u32) -> String) {
        let ranks = self.job.ranks;
        for row in &mut self.ranks {
            row.rank += by;
            row.host = host_of(row.rank);
        }
        self.calls.shift(|rank| (rank + by) % ranks);
        self.edges.shift(|rank| (rank + by) % ranks);
        self.code.shift(by);
        self.communicators.shift(by);
        self.timelines.shift(by, ranks);
    }

    /// The profile of these ranks, with its analysis.
    pub fn finish(self) -> Profile {
        let mut profile = self.figures();
        analyze(&mut profile);
        profile
    }

    /// The profile without its analysis, for a caller that names its places first.
    pub fn figures(self) -> Profile {
        let mut profile = Profile { format: FORMAT, job: self.job, ranks: self.ranks, ..Profile::default() };
        profile.missing_ranks = missing_ranks(&profile);
        profile.complete = profile.missing_ranks.is_empty() && profile.ranks.iter().all(|row| row.unfinished.is_none());
        self.notices.finish(&mut profile);
        self.calls.finish(&mut profile);
        self.code.finish(&mut profile);
        self.edges.finish(&mut profile);
        self.communicators.finish(&mut profile);
        self.regions.finish(&mut profile);
        self.timelines.finish(&mut profile);
        self.memory.finish(&mut profile);
        self.evidence.finish(&mut profile);
        self.last_sends.finish(&mut profile);
        profile
    }
}

fn job_of(ledger: &Ledger) -> Job {
    let (process, launch) = (&ledger.process, &ledger.records.process.launch);
    Job {
        command: process.command.clone(),
        ranks: ledger.facts.ranks,
        mpi: process.mpi.clone(),
        fpmpi: process.version.clone(),
        start_unix_s: ledger.facts.start_unix_ns / Nanos::SECOND,
        id: format!("{:016x}", ledger.facts.job),
        run_id: process.run_id.clone(),
        options: process.options.clone(),
        program: crate::program::name(&process.command).to_owned(),
        user: process.submission.user.clone(),
        uid: process.submission.uid,
        cores: process.submission.cores(ledger.facts.ranks),
        batch: process.submission.batch.clone(),
        launcher: None,
        // A spawned world has the variables of its parent's launcher.
        requested_size: launch.launcher.clone().filter(|_| !process.spawned),
        settings: launch.settings.clone(),
    }
}

/// An estimate of what the calls' wrappers have cost.
fn timing_ticks(ledger: &Ledger) -> Ticks {
    let of_site = |site: &SiteCounters| {
        let untimed = site.untimed_polls.get().min(site.calls.get());
        u128::from(site.calls.get() - untimed) * u128::from(cost::CALL)
            + u128::from(untimed) * u128::from(cost::UNTIMED_POLL)
    };
    let extras = ledger.records.threads.iter().map(|thread| u128::from(thread.extra_cost.get()));
    let units: u128 = ledger.records.site_counters.values().map(of_site).chain(extras).sum();
    let milliticks = units.saturating_mul(ledger.header.call_cost_milliticks.get().into()) / u128::from(cost::CALL);
    u64::try_from(milliticks / 1000).map_or(Ticks::MAX, Ticks)
}

fn rank_of(ledger: &Ledger, site_counters: &[SiteFigures]) -> Rank {
    let (header, totals) = (&ledger.header, ledger.totals());
    let (partners, distance) = edges::partners_and_distance(ledger);
    let timing_ticks = timing_ticks(ledger);
    Rank {
        rank: ledger.facts.rank,
        host: ledger.process.host.clone(),
        wall_s: totals.wall_s,
        mpi_s: seconds(site_counters.iter().map(|counters| u128::from(counters.sums.ns)).sum::<u128>()),
        distance,
        caused_wait_s: seconds(header.caused_wait_ns.get()),
        in_call: ledger.in_call().map(Box::new),
        mpi_share: totals.mpi_share,
        wait_s: seconds(site_counters.iter().map(|counters| u128::from(counters.sums.wait_ns)).sum::<u128>()),
        caused_wait_estimated_s: 0.0,
        threads: ledger.records.threads.len() as u32,
        partners,
        init_s: seconds(header.start.monotonic_ns.get().saturating_sub(header.origin.monotonic_ns.get())),
        user_s: seconds(header.user_ns.get()),
        system_s: seconds(header.system_ns.get()),
        max_rss_kb: header.max_rss_kb.get(),
        profiler_s: seconds(
            ledger
                .clock
                .ns(timing_ticks.saturating_add(header.own_work_ticks.get()))
                .saturating_add(ledger.code_cost_ns()),
        ),
        pending_requests: ledger.pending_requests(),
        paused_s: seconds(ledger.paused_ns()),
        paused: ledger.facts.flags & flag::PAUSED != 0,
        memory: ledger.memory().map(Box::new),
        unfinished: ledger.facts.ending.map(|ending| Box::new(unfinished(ledger, ending))),
        physical_core: ledger.physical_core(),
        sampled: ledger.sampled_time().map(Box::new),
        io: ledger.io_use().map(Box::new),
        tcp: ledger.tcp_use().map(Box::new),
        ..Rank::default()
    }
}

/// With the counts of all its communicators: which of them matter shows only once all ranks are in.
fn unfinished(ledger: &Ledger, ending: Ending) -> Unfinished {
    let (counts, facts) = (ledger.collectives(), ledger.records.communicator_facts.iter());
    let collectives = facts.filter_map(|(id, fact)| Some((communicator_key(fact.key), *counts.get(id)?)));
    Unfinished {
        ending,
        code: matches!(ending, Ending::Signal | Ending::Abort).then(|| ledger.header.ending_code.get() as i32),
        last_call: ledger.last_call(),
        collectives: collectives.collect(),
        receives: ledger.receives(),
        stack: None,
        activity: ledger.activity(),
        function: ledger.running_function(),
        end_unix_s: seconds(ledger.facts.start_unix_ns.saturating_add(ledger.clock.wall_ns())),
        has_heartbeat: ledger.has_heartbeat(),
        signal: ledger.recent_signal(),
        invalid_argument: ledger.invalid_argument(),
    }
}

fn missing_ranks(profile: &Profile) -> Vec<RankRange> {
    let (mut missing, mut expected) = (Vec::new(), 0);
    for rank in profile.ranks.iter().map(|row| row.rank).chain([profile.job.ranks]) {
        if rank > expected {
            missing.push(RankRange { first: expected, last: rank - 1 });
        }
        expected = rank.saturating_add(1);
    }
    missing
}

//! Divides the ranks' time outside MPI into the phases of a step, so that ranks can be compared phase by phase.
//!
//! Two ranks that are late in different phases both delay the job, although their totals may be equal. A phase is the
//! compute interval before a call path that all ranks use. Ranks at the edge of a grid, or of another role, end the
//! same work with other calls; such paths are joined under their nearest caller that all ranks pass through.

use super::code::own_compute_s;
use super::run::{Member, Run};
use crate::analysis::share;
use crate::model::{CallShare, Kind};
use std::collections::{BTreeMap, BTreeSet};

/// A phase in which no rank spends this share of the run is part of [`Phase::Rest`].
const MIN_SHARE: f64 = 0.01;
/// Phases are not told apart if several ranks queued for a core for more than this share of their computing.
const MOST_QUEUEING: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// The intervals before one of `Run::rows`.
    Before(u32),
    /// Those before all calls under one of `code.nodes`.
    Under(u32),
    /// The interval that MPI_Finalize ends.
    Last,
    Rest,
}

pub struct Phases {
    /// The phase of each row, unless that is the rest.
    of_rows: BTreeMap<u32, Phase>,
    pub of_last_interval: Phase,
    /// For each of `Run::breakdowns`, the share of the time outside MPI that lies in each phase.
    shares: Vec<BTreeMap<Phase, f64>>,
}

impl Phases {
    pub fn of(run: &Run) -> Self {
        // One worker for each breakdown: the rank whose own it is, or else the first that it stands for.
        let mut owners = BTreeMap::<usize, &Member>::new();
        for (index, worker) in run.workers.iter().filter_map(|worker| Some((worker.breakdown?, worker))) {
            if !owners.contains_key(&index) || run.profile.code.rank(worker.rank.rank).is_some() {
                owners.insert(index, worker);
            }
        }
        let mut phases = Self::align(run, &owners);
        phases.shares = vec![BTreeMap::new(); run.breakdowns.len()];
        for (&index, owner) in &owners {
            let breakdown = run.breakdowns[index];
            let mut times = BTreeMap::<Phase, f64>::new();
            // The rank's total of queueing is better known than that of its rows.
            let not_queued =
                1.0 - share(owner.states.queued_s, run.rows(breakdown).iter().map(|row| row.queued_s).sum());
            for row in run.rows(breakdown) {
                let own_s = own_compute_s(run, breakdown, row) + not_queued * row.queued_s;
                *times.entry(phases.of_row(row.index)).or_default() += own_s;
            }
            if owner.rank.unfinished.is_none() {
                let with_a_core = share(owner.states.own_s(), owner.states.own_s() + owner.states.queued_s);
                *times.entry(phases.of_last_interval).or_default() += breakdown.final_compute_s * with_a_core;
            }
            // A breakdown leaves out its shortest rows.
            let listed_s: f64 = times.values().sum();
            let all_s = listed_s.max(owner.states.own_s());
            *times.entry(Phase::Rest).or_default() += all_s - listed_s;
            phases.shares[index] = times.into_iter().map(|(phase, seconds)| (phase, share(seconds, all_s))).collect();
        }
        phases
    }

    fn align(run: &Run, owners: &BTreeMap<usize, &Member>) -> Self {
        let (mut users_of_rows, mut users_of_nodes) = (BTreeMap::<u32, usize>::new(), BTreeMap::<u32, usize>::new());
        let mut heavy = BTreeSet::new();
        for rows in owners.keys().map(|&index| run.rows(run.breakdowns[index])) {
            for row in rows {
                *users_of_rows.entry(row.index).or_default() += 1;
            }
            for node in rows.iter().flat_map(|row| run.callers(row.index)).collect::<BTreeSet<_>>() {
                *users_of_nodes.entry(node).or_default() += 1;
            }
            heavy.extend(rows.iter().filter(|row| row.compute_s >= MIN_SHARE * run.wall_s).map(|row| row.index));
        }

        let one_phase = Self { of_rows: BTreeMap::new(), of_last_interval: Phase::Rest, shares: Vec::new() };
        // A rank's queueing is measured as a whole, and only sampled by phase. Much of it makes equal phases look uneven.
        let is_starved = |worker: &Member| worker.states.queued_s > MOST_QUEUEING * worker.states.own_s();
        if run.workers.iter().any(|worker| worker.breakdown.is_none())
            || run.workers.iter().filter(|it| is_starved(it)).count() > 1
        {
            return one_phase;
        }
        // The last rank of a chain sends nothing, so its work runs on into the next phase.
        let waits_in_a_chain = |row: &CallShare| {
            let receives = run.site_of_row(row.index).is_some_and(|site| site.routine.kind == Kind::Receive);
            receives && users_of_rows[&row.index] < owners.len() && row.wait_s >= MIN_SHARE * run.wall_s
        };
        let has_a_chain = owners.keys().flat_map(|&index| run.rows(run.breakdowns[index])).any(waits_in_a_chain);
        if has_a_chain && run.least_waiting_s() > run.mean(|worker| worker.states.waiting_s) / 2.0 {
            return one_phase;
        }
        let mut joints = BTreeSet::new();
        for &row in heavy.iter().filter(|row| users_of_rows[row] < owners.len()) {
            let joint = run.callers(row).find(|node| users_of_nodes[node] == owners.len());
            // Under the program's outermost function, the last interval too may be some rank's part of this work.
            match joint.filter(|&joint| heavy.iter().any(|&other| !run.callers(other).any(|node| node == joint))) {
                Some(joint) => joints.insert(joint),
                None => return one_phase,
            };
        }
        let phase = |&row: &u32| match run.callers(row).filter(|node| joints.contains(node)).last() {
            Some(joint) => Some((row, Phase::Under(joint))),
            None => heavy.get(&row).map(|&row| (row, Phase::Before(row))),
        };
        Self { of_rows: users_of_rows.keys().filter_map(phase).collect(), of_last_interval: Phase::Last, ..one_phase }
    }

    pub fn all(&self) -> BTreeSet<Phase> {
        self.of_rows.values().copied().chain([self.of_last_interval, Phase::Rest]).collect()
    }

    pub fn of_row(&self, row: u32) -> Phase {
        self.of_rows.get(&row).copied().unwrap_or(Phase::Rest)
    }

    /// A worker's time outside MPI in these phases, without what it queued for a core.
    pub fn time_s(&self, worker: &Member, phases: &[Phase]) -> f64 {
        let share_of = |phase: &Phase| match worker.breakdown {
            Some(index) => self.shares[index].get(phase).copied().unwrap_or(0.0),
            None => f64::from(*phase == Phase::Rest),
        };
        worker.states.own_s() * phases.iter().map(share_of).sum::<f64>()
    }
}

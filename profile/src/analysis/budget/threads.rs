//! How much useful work a rank's threads do.

use super::run::{Member, Run};
use crate::model::{CoresUsed, Profile, SampleKind};
use crate::runtimes::{THREAD_LIBRARIES, ThreadLibrary};
use std::collections::BTreeMap;

/// One rank's threads.
#[derive(Clone, Copy, Debug)]
pub struct Team {
    /// Those that were busy, and the one that calls MPI.
    pub threads: u32,
    /// The computing of the thread that calls MPI, without its waiting for the others; and the part in OpenMP regions.
    pub own_s: f64,
    pub own_parallel_s: f64,
    /// The computing of all the others.
    pub others_s: f64,
}

impl Team {
    pub fn of(member: &Member) -> Self {
        let computing_s = member.states.computing_s;
        let alone = Self { threads: 1, own_s: computing_s, own_parallel_s: 0.0, others_s: 0.0 };
        let Some(cores) = &member.rank.cores else { return alone };
        // A thread that sleeps until its team is done counts as computing in the budget.
        let asleep_s = (cores.compute_blocked_s - member.states.blocked_s - member.states.blocked_on_files_s).max(0.0);
        let sampled = member.rank.sampled.as_deref().cloned().unwrap_or_default();
        // What was not sampled may all have been useful.
        let idle_s = (sampled.other_threads_s - sampled.other_threads_useful_s).max(0.0);
        Self {
            threads: cores.busy_threads.max(sampled.other_threads + 1),
            own_s: (computing_s - asleep_s - sampled.idle_s).max(0.0),
            own_parallel_s: sampled.parallel_s,
            others_s: (cores.others_running_s - idle_s).max(0.0),
        }
    }

    pub fn useful_s(self) -> f64 {
        self.own_s + self.others_s
    }
}

/// None without the scheduler's figures.
pub fn cores_used(run: &Run) -> Option<CoresUsed> {
    let (mut by_node, mut useful_s) = (BTreeMap::<&str, (u64, u64)>::new(), 0.0);
    for member in run.workers.iter().chain(&run.servers) {
        let (cores, team) = (member.rank.cores.as_deref()?, Team::of(member));
        let node = by_node.entry(&member.rank.host).or_insert((0, cores.node_cores.into()));
        node.0 += u64::from(team.threads.min(cores.allowed_count));
        useful_s += team.useful_s();
    }
    let occupied: u64 = by_node.values().map(|&(threads, node_cores)| threads.min(node_cores)).sum();
    let allotted = if run.profile.missing_ranks.is_empty() { occupied.max(run.profile.job.cores) } else { occupied };
    Some(CoresUsed { allotted, useful: (useful_s / run.wall_s).min(allotted as f64) })
}

/// The modules of a sample's frames, innermost first.
pub fn modules_of(profile: &Profile, node: u32) -> impl Iterator<Item = &str> {
    let frames = profile.code.frames_from(node).filter_map(|frame| profile.code.frames.get(frame as usize));
    frames.filter_map(|frame| frame.location.module.as_deref())
}

/// The library under which the threads that do not call MPI spend most of their time.
pub fn owner_of_threads(profile: &Profile) -> Option<&'static ThreadLibrary> {
    let rows = || profile.code.computing.iter().filter(|row| row.other_threads_s.sum > 0.0);
    let all_s: f64 = rows().map(|row| row.other_threads_s.sum).sum();
    let is_owner = |library: &&ThreadLibrary| {
        let under_it = rows().filter(|row| modules_of(profile, row.node).any(|module| library.owns(module)));
        under_it.map(|row| row.other_threads_s.sum).sum::<f64>() > all_s / 2.0
    };
    THREAD_LIBRARIES.iter().find(is_owner)
}

/// Whether the other threads share the first one's work, and are not there for a job of their own, such as output.
pub fn are_a_team(profile: &Profile) -> bool {
    let frame_of = |node: u32| profile.code.frames_from(node).next();
    let mut by_function = BTreeMap::<_, (f64, f64)>::new();
    for row in profile.code.computing.iter().filter(|row| row.kind == SampleKind::Computing) {
        let sums = by_function.entry(frame_of(row.node)).or_default();
        *sums = (sums.0 + row.time_s.sum, sums.1 + row.other_threads_s.sum);
    }
    let others_s = |is_chosen: fn(f64, f64) -> bool| {
        by_function.values().filter(|&&(own_s, others_s)| is_chosen(own_s, others_s)).map(|sums| sums.1).sum::<f64>()
    };
    let in_common_s = others_s(|own_s, others_s| own_s > others_s / 1000.0 && own_s < 20.0 * others_s);
    owner_of_threads(profile).is_some() || in_common_s > others_s(|_, _| true) / 2.0
}

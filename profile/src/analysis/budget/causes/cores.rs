//! Ranks and threads that were ready to run and had no core.

use super::stall;
use crate::analysis::budget::books::Books;
use crate::analysis::budget::run::{Member, Run, TIME_SLICE_S};
use crate::analysis::budget::{MIN_SHARE_WITHOUT_A_SURE_SAVING, greatest, greatest_by, threads};
use crate::analysis::evidence::{CoreShortage, Cores, Diagnosis, Evidence};
use crate::analysis::share;
use crate::model::{Bounds, CoreUse, FindingKind, Part};
use std::collections::BTreeSet;

/// No machine has more, and a damaged profile must not fill the memory.
const MAX_CORES: usize = 1 << 16;

pub fn charge(run: &Run, books: &mut Books) {
    let most = |of: fn(&Member) -> f64| greatest(run.workers.iter().map(of));
    let queued_s = books.charge(FindingKind::SharedCores, Part::Queued, f64::INFINITY);
    // A rank waits for its partner's queueing too. Queueing inside MPI costs nothing while the rank would only spin,
    // so it delays each call by a time slice at most, unless all ranks are seen to stand in one for longer.
    let for_partners_s = 2.0 * most(|rank| rank.states.queued_s) - queued_s;
    let blocking = run.sites(|row| row.site.wait_s.sum > 0.0);
    let calls = blocking.iter().map(|row| row.routine.successful.map_or(row.site.calls.max, |found| found.max) as f64);
    let longest_delay_s = calls.sum::<f64>() * TIME_SLICE_S + stall::without_a_core_s(run);
    let in_calls_s = (2.0 * most(|rank| rank.states.all_queued_s - rank.states.queued_s)).min(longest_delay_s);
    let waiting_s = books.charge(FindingKind::SharedCores, Part::Waiting, for_partners_s + in_calls_s);
    let off_core = run.mean(|rank| share(rank.states.all_queued_s, rank.rank.wall_s));
    let transfer_with_cores_s = (1.0 - off_core) * books.left_s(Part::Transfer);
    // A call that loses its core usually counts as waiting, and only the rest of that queueing lies in transfers.
    let in_transfers_s = run.mean(|rank| rank.states.all_queued_s) - queued_s - waiting_s;
    let transfer_s = books.charge(FindingKind::SharedCores, Part::Transfer, in_transfers_s);
    let lost_s = queued_s + waiting_s + transfer_s;

    let is_outside_mpi = most(|rank| rank.states.queued_s) > lost_s / 2.0;
    let severity = |rank: &&Member| if is_outside_mpi { rank.states.queued_s } else { rank.states.all_queued_s };
    let Some(worst) = greatest_by(&run.workers, severity) else { return };
    let Some(cores) = worst.rank.cores.as_deref().filter(|_| lost_s > 0.0) else { return };
    let mut starved: Vec<&Member> =
        run.workers.iter().filter(|rank| rank.states.all_queued_s >= worst.states.all_queued_s / 2.0).collect();
    starved.sort_by(|a, b| severity(b).total_cmp(&severity(a)));

    let on_node: Vec<&Member> =
        run.workers.iter().chain(&run.servers).filter(|rank| rank.rank.host == worst.rank.host).collect();
    let reason = reason(run, worst, cores, &on_node);
    // A loss inside MPI is inferred. And more ranks than cores do little harm where they mostly sleep or spin.
    let is_doubtful = !is_outside_mpi || matches!(reason, CoreShortage::TooManyRanks { .. });
    if is_doubtful && lost_s < MIN_SHARE_WITHOUT_A_SURE_SAVING * run.wall_s {
        return;
    }
    // However the ranks and threads are bound, the node's cores still have all their computing to do.
    let saving_with = |computing_s: fn(&Member, &CoreUse) -> f64| {
        let ranks = on_node.iter().filter_map(|rank| Some((rank, rank.rank.cores.as_deref()?)));
        let all_s: f64 = ranks.map(|(rank, cores)| computing_s(rank, cores) + cores.others_running_s).sum();
        let shortest_run_s = all_s / f64::from(cores.node_cores.max(1)) + transfer_with_cores_s;
        lost_s.min(run.wall_s - shortest_run_s).max(0.0)
    };
    // A thread that sleeps until its team is done counts as computing, but takes no core.
    let most_s = saving_with(|rank, cores| rank.states.computing_s.min(cores.running_s));
    let (saving_s, bounds) = match reason {
        // Threads that are set free would only meet the other ranks, which spin while they wait.
        CoreShortage::ConfinedThreads { fits: false } => (0.0, None),
        // The library's threads spin in ways that samples cannot tell from work, so only the rank's own time is sure.
        CoreShortage::LibraryThreads { .. } => {
            let without_queueing_s = lost_s.min(most(|rank| rank.states.all_queued_s)).max(most_s);
            ((most_s + without_queueing_s) / 2.0, Some(Bounds { least_s: most_s, most_s: without_queueing_s }))
        }
        // Ranks that hand their cores to each other in every call may have computed in what was sampled as queueing.
        CoreShortage::TooManyRanks { .. } => {
            let least_s =
                saving_with(|rank, cores| (rank.states.computing_s + rank.states.queued_s).min(cores.running_s));
            let least_s = least_s.min(most_s);
            ((least_s + most_s) / 2.0, Some(Bounds { least_s, most_s }))
        }
        // A rank's own queueing is measured, and its waiting for that of its partners is inferred.
        _ => (most_s, Some(Bounds { least_s: most(|rank| rank.states.all_queued_s).min(most_s), most_s })),
    };
    let evidence = Cores { reason, queued_s: worst.states.all_queued_s, queued_outside_s: worst.states.queued_s };
    books.diagnoses.push(Diagnosis {
        saving_s,
        bounds,
        ranks: starved.iter().map(|rank| rank.rank.rank).collect(),
        ..Diagnosis::new(FindingKind::SharedCores, lost_s, Evidence::Cores(evidence))
    });
}

fn core_set(cores: &CoreUse) -> impl Iterator<Item = u32> {
    cores.allowed_ranges().flatten().take(MAX_CORES)
}

fn reason(run: &Run, worst: &Member, cores: &CoreUse, on_node: &[&Member]) -> CoreShortage {
    let accounts_for_it = |seconds: f64| seconds >= worst.states.all_queued_s / 2.0;
    let own: BTreeSet<u32> = core_set(cores).collect();
    let on_node: Vec<&CoreUse> = on_node.iter().filter_map(|other| other.rank.cores.as_deref()).collect();
    let rivals: Vec<&CoreUse> =
        on_node.iter().copied().filter(|other| core_set(other).any(|core| own.contains(&core))).collect();
    let threads = |ranks: &[&CoreUse]| ranks.iter().map(|cores| u64::from(cores.busy_threads.max(1))).sum::<u64>();
    let their_cores = rivals.iter().flat_map(|cores| core_set(cores)).collect::<BTreeSet<_>>().len() as u64;
    let fits = threads(&on_node) <= u64::from(cores.node_cores);
    let are_threads_the_excess = !fits && rivals.len() > 1 && rivals.len() as u64 <= their_cores;

    if cores.throttled_s.is_some_and(accounts_for_it) {
        CoreShortage::Quota
    } else if accounts_for_it(cores.stolen_s) {
        CoreShortage::Hypervisor
    } else if are_threads_the_excess && let Some(library) = threads::owner_of_threads(run.profile) {
        CoreShortage::LibraryThreads { library, ranks: rivals.len() as u64, cores: their_cores }
    } else if cores.busy_threads > cores.allowed_count {
        CoreShortage::ConfinedThreads { fits }
    } else if threads(&rivals) <= their_cores && accounts_for_it(2.0 * cores.launcher_running_s) {
        // The kernel's own threads take about as long again to pass the output through a terminal.
        CoreShortage::Launcher { running_s: cores.launcher_running_s }
    } else if threads(&rivals) <= their_cores {
        CoreShortage::OtherProcesses
    } else if fits {
        CoreShortage::OverlappingBindings { ranks: rivals.len() as u64, cores: their_cores }
    } else {
        CoreShortage::TooManyRanks { ranks: on_node.len() as u64, threads: threads(&on_node) }
    }
}

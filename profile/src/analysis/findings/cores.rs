//! Ranks and threads that were ready to run and had no core.

use super::account::Account;
use super::code::Mean;
use super::run::Run;
use super::{Found, greatest_by, mean, names};
use crate::analysis::share;
use crate::model::{CoreUse, Finding, FindingKind};
use crate::words::{counted, percent, safe, seconds};
use std::collections::BTreeSet;

/// Less queueing than this share of the run is the noise of any busy node.
const MIN_QUEUED: f64 = 0.15;
/// A loss inside MPI is inferred and not measured, so it must be this share of the run.
const MIN_LOSS_IN_MPI: f64 = 0.3;

pub fn shared(run: &Run) -> Option<Found> {
    // The ranks that are waited for count. One that only spins in MPI loses nothing by queueing.
    let in_work_s = |account: &Account| account.work_s - account.own_s;
    let most_queued = greatest_by(&run.accounts, |account| account.queued_s)?;
    let slowest = greatest_by(&run.accounts, |account| account.work_s)?;
    let in_work_loss_s = slowest.work_s - run.busiest().own_s;
    let saving_s = in_work_loss_s + in_mpi_loss_s(run, slowest, most_queued.queued_s * 2.0 - in_work_loss_s);
    let is_in_work = in_work_loss_s > saving_s / 2.0;
    let worst = if is_in_work { slowest } else { most_queued };
    if worst.queued_s < MIN_QUEUED * run.wall_s || (!is_in_work && saving_s < MIN_LOSS_IN_MPI * run.wall_s) {
        return None;
    }

    let cores = worst.rank.cores.as_ref()?;
    let starved: Vec<&Account> = run.accounts.iter().filter(|other| other.queued_s >= worst.queued_s / 2.0).collect();
    let whom = names::ranks(run, starved.iter().map(|account| account.rank));
    let (reason, advice) = reason(run, worst, cores);
    let finding = Finding {
        kind: FindingKind::SharedCores,
        seconds: saving_s,
        summary: format!(
            "{} is lost because {whom} {} to queue for cores: {reason}.",
            run.part(saving_s),
            if starved.len() == 1 { "has" } else { "have" }
        ),
        evidence: format!(
            "Rank {} was ready to run but had no core for {} of its {}, {} of that outside MPI. It may use {}.",
            worst.rank.rank,
            seconds(worst.queued_s),
            seconds(worst.rank.wall_s),
            percent(share(in_work_s(worst), worst.queued_s)),
            core_list(cores),
        ),
        advice,
        ..Finding::default()
    };
    // With cores, the ranks would wait only for the differences in their own work.
    let own_lead_s = run.busiest().own_s - mean(run.workers().map(|account| account.own_s));
    let lead_s = slowest.work_s - mean(run.workers().map(|account| account.work_s));
    let explains_s = (saving_s - in_work_loss_s) + (lead_s - own_lead_s).max(0.0);
    Some(Found { finding: finding.about(starved.iter().map(|account| account.rank)), explains_s })
}

/// What the slowest rank lost inside MPI, to its own queueing and to that of its partners.
fn in_mpi_loss_s(run: &Run, slowest: &Account, limit_s: f64) -> f64 {
    let Some(cores) = &slowest.rank.cores else { return 0.0 };
    let on_core = share(cores.running_s, cores.running_s + cores.queued_s);
    let transfer_s = (slowest.rank.mpi_s - slowest.rank.wait_s).max(0.0) * on_core;
    // It may also have waited for ranks that slept, or whose turn it was to have more work.
    let others = run.accounts.iter().filter(|other| other.rank.rank != slowest.rank.rank);
    let delay_s = |other: &Account| {
        let is_listed = run.profile.code.rank(other.rank.rank).is_some();
        let uneven_s =
            if is_listed { Mean::of(run, [other]).calls.values().map(|row| row.uneven_s).sum() } else { 0.0 };
        other.blocked_s.max(uneven_s)
    };
    (run.idle_s(slowest) - transfer_s - others.map(delay_s).sum::<f64>()).min(limit_s).max(0.0)
}

/// `core 3`, or `cores 0-1`.
fn core_list(cores: &CoreUse) -> String {
    format!("{} {}", if cores.allowed_count == 1 { "core" } else { "cores" }, safe(&cores.allowed))
}

/// No machine has more, and a damaged profile must not fill the memory.
const MAX_CORES: usize = 1 << 16;

fn core_set(cores: &CoreUse) -> impl Iterator<Item = u32> {
    cores.allowed_ranges().flatten().take(MAX_CORES)
}

/// The launcher's options that give each rank so many cores of its own.
fn binding_options(run: &Run, threads: u32) -> String {
    let launcher = match (run.profile.job.mpi.contains("Open MPI"), threads) {
        (true, 1) => "mpirun --map-by core --bind-to core".into(),
        (true, _) => format!("mpirun --map-by slot:PE={threads} --bind-to core"),
        (false, 1) => "mpiexec -bind-to core".into(),
        (false, _) => format!("mpiexec -bind-to core:{threads}"),
    };
    format!("{launcher}, or srun --cpus-per-task={threads} --cpu-bind=cores")
}

/// Why a rank lacked cores, and what mends it.
fn reason(run: &Run, account: &Account, cores: &CoreUse) -> (String, String) {
    let (rank, node) = (account.rank.rank, names::node(&account.rank.host));
    if let Some(throttled_s) = cores.throttled_s.filter(|&throttled_s| throttled_s >= account.queued_s / 2.0) {
        let quota = cores.quota_cores.map_or("its quota".into(), |quota| format!("{quota:.1} cores' worth of time"));
        let reason =
            format!("the cgroup on {node} is limited to {quota}, and was throttled for {}", seconds(throttled_s));
        let advice = "Raise the limit on processor time (docker run --cpus, a pod's limits.cpu, or systemd's \
                      CPUQuota), or start no more ranks and threads than it allows.";
        return (reason, advice.into());
    }

    if cores.stolen_s >= account.queued_s / 2.0 {
        let reason =
            format!("{node} is a virtual machine, whose host took about {} from rank {rank}", seconds(cores.stolen_s));
        let advice = "Use a machine whose cores are not shared with others; top shows the time taken as st.";
        return (reason, advice.into());
    }

    let own: BTreeSet<u32> = core_set(cores).collect();
    let on_node = run.profile.ranks.iter().filter(|other| other.host == account.rank.host);
    let on_node: Vec<&CoreUse> = on_node.filter_map(|other| other.cores.as_deref()).collect();
    let rivals: Vec<&CoreUse> =
        on_node.iter().copied().filter(|other| core_set(other).any(|core| own.contains(&core))).collect();
    let threads_of = |ranks: &[&CoreUse]| ranks.iter().map(|cores| u64::from(cores.busy_threads.max(1))).sum::<u64>();
    let theirs: BTreeSet<u32> = rivals.iter().flat_map(|cores| core_set(cores)).collect();
    let (threads, node_cores) = (cores.busy_threads.max(1), u64::from(cores.node_cores));
    let (options, fits) = (binding_options(run, threads), threads_of(&on_node) <= node_cores);

    if threads > cores.allowed_count {
        let reason = format!("the {threads} busy threads of rank {rank} are bound to {}", core_list(cores));
        let fewer = format!("start no more threads than it has cores (OMP_NUM_THREADS={})", cores.allowed_count);
        let room = if fits { "" } else { ", with fewer ranks on each node" };
        (reason, format!("Give each rank a core for each thread{room} ({options}), or {fewer}."))
    } else if threads_of(&rivals) <= theirs.len() as u64 {
        let reason =
            format!("the job leaves {} free for rank {rank}, so other processes must be using", core_list(cores));
        let it = if cores.allowed_count == 1 { "it" } else { "them" };
        let advice = format!(
            "Look on {node} for other processes (ps -eLo psr,pcpu,user,comm), or ask for whole nodes (srun \
             --exclusive). Unbound ranks can also meet on one core: bind them ({options})."
        );
        (format!("{reason} {it}"), advice)
    } else if fits {
        let reason = format!(
            "{} are bound to {} of the {node_cores} cores of {node}",
            counted(rivals.len() as u64, "rank"),
            theirs.len()
        );
        let advice = format!(
            "Give each rank cores of its own: {options}. If the job was allotted only these cores, ask for more or \
             start fewer ranks."
        );
        (reason, advice)
    } else {
        let (ranks, all_threads) = (on_node.len() as u64, threads_of(&on_node));
        let with = if all_threads > ranks { format!(" with {all_threads} busy threads") } else { String::new() };
        let reason = format!("{node} runs {}{with} on {}", counted(ranks, "rank"), counted(node_cores, "core"));
        let most = (node_cores / u64::from(threads)).max(1);
        let is_open_mpi = run.profile.job.mpi.contains("Open MPI");
        let option =
            if is_open_mpi { format!("mpirun --map-by ppr:{most}:node") } else { format!("mpiexec -ppn {most}") };
        let advice = format!(
            "Start at most {} on such a node ({option}, or srun --ntasks-per-node={most}), and measure again.",
            counted(most, "rank")
        );
        (reason, advice)
    }
}

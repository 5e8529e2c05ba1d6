//! Sentences on ranks that lack cores.

use super::{Sentences, Writer, capital, node};
use crate::analysis::evidence::{CoreShortage, Cores};
use crate::analysis::share;
use crate::model::{CoreUse, Profile, Rank};
use crate::words::{counted, percent, safe, seconds};

pub fn shortage(writer: Writer, evidence: &Cores) -> Sentences {
    let unknown = (Rank::default(), CoreUse::default());
    let worst = writer.diagnosis.ranks.first().and_then(|&rank| writer.profile.rank(rank)).unwrap_or(&unknown.0);
    let cores = worst.cores.as_deref().unwrap_or(&unknown.1);
    let (reason, remedy, advice) = reason(writer, evidence.reason, worst, cores);
    let (lost_s, saving_s) = (writer.diagnosis.lost_s, writer.diagnosis.saving_s);
    let saving = if writer.diagnosis.bounds.map_or(saving_s, |bounds| bounds.most_s) < lost_s / 20.0 {
        "next to nothing".into()
    } else {
        writer.saving()
    };
    let with_more_cores =
        if saving_s < 0.8 * lost_s { format!(", and more cores {}", writer.percent(lost_s)) } else { String::new() };
    Sentences {
        summary: format!(
            "{} {} to queue for cores: {reason}. {remedy} would save {saving}{with_more_cores}.",
            capital(&Writer { is_brief: true, ..writer }.ranks()),
            writer.verb("has", "have"),
        ),
        evidence: format!(
            "Rank {} was ready to run but had no core for {} of its {}, {} of that outside MPI. It may use {}.",
            worst.rank,
            seconds(evidence.queued_s),
            seconds(worst.wall_s),
            percent(share(evidence.queued_outside_s, evidence.queued_s)),
            core_list(cores),
        ),
        advice,
        code: None,
    }
}

/// `core 3`, or `cores 0-1`.
fn core_list(cores: &CoreUse) -> String {
    format!("{} {}", if cores.allowed_count == 1 { "core" } else { "cores" }, safe(&cores.allowed))
}

fn is_open_mpi(profile: &Profile) -> bool {
    profile.job.mpi.contains("Open MPI")
}

/// The launcher's options that give each rank so many cores of its own.
fn binding_options(profile: &Profile, threads: u32) -> String {
    let launcher = match (is_open_mpi(profile), threads) {
        (true, 1) => "mpirun --map-by core --bind-to core".into(),
        (true, _) => format!("mpirun --map-by slot:PE={threads} --bind-to core"),
        (false, 1) => "mpiexec -bind-to core".into(),
        (false, _) => format!("mpiexec -bind-to core:{threads}"),
    };
    format!("{launcher}, or srun --cpus-per-task={threads} --cpu-bind=cores")
}

/// Why the worst rank lacked cores, what mends that in a few words, and the advice in full.
fn reason(writer: Writer, shortage: CoreShortage, worst: &Rank, cores: &CoreUse) -> (String, String, String) {
    let node = if writer.is_brief { "the node".into() } else { node(&worst.host) };
    let own_cores = if writer.is_brief { counted(cores.allowed_count.into(), "core") } else { core_list(cores) };
    let (threads, node_cores) = (cores.busy_threads.max(1), counted(cores.node_cores.into(), "core"));
    let options = binding_options(writer.profile, threads);
    match shortage {
        CoreShortage::Quota => {
            let quota =
                cores.quota_cores.map_or("its quota".into(), |quota| format!("{quota:.1} cores' worth of time"));
            let advice = "Raise the limit on processor time (docker run --cpus, a pod's limits.cpu, or systemd's \
                          CPUQuota), or start no more ranks and threads than it allows.";
            (format!("the cgroup on {node} is limited to {quota}"), "Lifting that limit".into(), advice.into())
        }
        CoreShortage::Hypervisor => (
            format!("{node} is a virtual machine, whose host took about {}", seconds(cores.stolen_s)),
            "Cores of its own".into(),
            "Use a machine whose cores are not shared with others; top shows the time taken as st.".into(),
        ),
        CoreShortage::ConfinedThreads { fits } => {
            let fewer = format!("start no more threads than it has cores (OMP_NUM_THREADS={})", cores.allowed_count);
            let room = if fits { "" } else { ", with fewer ranks on each node" };
            (
                format!("the {threads} busy threads of rank {} are bound to {own_cores}", worst.rank),
                if fits { "A core for each".into() } else { "Another binding".into() },
                format!("Give each rank a core for each thread{room} ({options}), or {fewer}."),
            )
        }
        CoreShortage::Launcher { running_s } => (
            format!("the launcher, which forwards the job's own output, ran for {}", seconds(running_s)),
            "Printing less".into(),
            "Print fewer lines, print from one rank only, or let each rank write to a file of its own.".into(),
        ),
        CoreShortage::OtherProcesses => {
            let mut advice = format!(
                "Look on {node} for other processes (ps -eLo psr,pcpu,user,comm), or ask for whole nodes (srun --exclusive)."
            );
            if cores.allowed_count > threads {
                advice += &format!(" Ranks that may use several cores can also meet on one: bind them ({options}).");
            }
            (
                format!("other processes must be using {own_cores}, which the job leaves free"),
                "A node of its own".into(),
                advice,
            )
        }
        CoreShortage::OverlappingBindings { ranks, cores } => (
            format!("{} are bound to {cores} of the {node_cores} of {node}", counted(ranks, "rank")),
            "Spreading them out".into(),
            format!(
                "Give each rank cores of its own: {options}. If the job was allotted only these cores, ask for more or \
                 start fewer ranks."
            ),
        ),
        CoreShortage::LibraryThreads { library, ranks, cores } => (
            format!(
                "{} runs {threads} threads on each of {ranks} ranks that share {}",
                library.name,
                counted(cores, "core")
            ),
            format!("{}={}", library.variable, cores / ranks),
            format!(
                "Set {}={} for the job, or bind each rank to cores of its own, which makes most such libraries start \
                 no more threads than those.",
                library.variable,
                cores / ranks
            ),
        ),
        CoreShortage::TooManyRanks { ranks, threads: all_threads } => {
            let with = if all_threads > ranks { format!(" with {all_threads} busy threads") } else { String::new() };
            let most = u64::from(cores.node_cores / threads).max(1);
            let option = if is_open_mpi(writer.profile) {
                format!("mpirun --map-by ppr:{most}:node")
            } else {
                format!("mpiexec -ppn {most}")
            };
            (
                format!("{node} runs {}{with} on {node_cores}", counted(ranks, "rank")),
                "Fewer ranks".into(),
                format!(
                    "Start at most {} on such a node ({option}, or srun --ntasks-per-node={most}).",
                    counted(most, "rank")
                ),
            )
        }
    }
}

//! Threads that have a core and nothing to do: beside a serial part, or in a loop whose work is shared unevenly.

use crate::analysis::budget::books::Books;
use crate::analysis::budget::run::{Member, Run};
use crate::analysis::budget::threads::{self, Team};
use crate::analysis::budget::{greatest, greatest_by};
use crate::analysis::evidence::{Diagnosis, Evidence, IdleThreads};
use crate::model::{FindingKind, Part, Profile, SampleKind};
use crate::runtimes::{OPENMP, THREAD_LIBRARIES};
use std::collections::BTreeMap;

/// With even work, a team still idles for less than this share of its time: threads take a while to wake, and cores
/// differ in speed.
const MIN_IDLE: f64 = 0.2;

/// The team of a rank whose threads were sampled, and have a core each.
fn team_with_cores(member: &Member, threads_by_node: &BTreeMap<&str, u32>) -> Option<Team> {
    let (cores, team) = (member.rank.cores.as_deref()?, Team::of(member));
    let fits = team.threads <= cores.allowed_count && threads_by_node[member.rank.host.as_str()] <= cores.node_cores;
    (fits && member.rank.sampled.as_ref()?.other_threads > 0).then_some(team)
}

/// The time for which a team may have stood idle because one of its threads had lost its core.
fn for_cores_s(member: &Member) -> f64 {
    member.rank.cores.as_ref().map_or(0.0, |cores| cores.others_queued_s / 2.0 + cores.stolen_s)
}

pub fn charge(run: &Run, books: &mut Books) {
    let mut threads_by_node = BTreeMap::<&str, u32>::new();
    for member in run.workers.iter().chain(&run.servers) {
        let threads = threads_by_node.entry(&member.rank.host).or_default();
        *threads = threads.saturating_add(Team::of(member).threads);
    }
    let team_of = |member: &Member| team_with_cores(member, &threads_by_node);
    let shared_evenly_s = |member: &Member| match team_of(member) {
        Some(team) => (team.useful_s() / f64::from(team.threads) + for_cores_s(member)).min(member.states.computing_s),
        None => member.states.computing_s,
    };
    let idle_s = |member: &Member| member.states.computing_s - shared_evenly_s(member);
    let Some((worst, team)) = greatest_by(&run.workers, |it| idle_s(it)).and_then(|it| Some((it, team_of(it)?))) else {
        return;
    };
    if idle_s(worst) < MIN_IDLE * worst.states.computing_s || !threads::are_a_team(run.profile) {
        return;
    }
    let lost_s = books.charge(FindingKind::IdleThreads, Part::Computing, run.mean(idle_s));
    // The run is as long as the rank that has most to compute, before and after.
    let longest_s = |of: &dyn Fn(&Member) -> f64| greatest(run.workers.iter().map(of));
    let saving_s = longest_s(&|member| member.states.computing_s) - longest_s(&shared_evenly_s);

    let threads = f64::from(team.threads);
    let serial_loss_s = (team.own_s - team.own_parallel_s) * (1.0 - 1.0 / threads);
    let is_serial = serial_loss_s >= idle_s(worst) / 2.0;
    let sample = if is_serial { serial_code(run.profile, threads) } else { uneven_region(run.profile, threads) };
    let useful_cores = team.useful_s() / worst.states.computing_s;
    let evidence = IdleThreads { threads: team.threads, useful_cores, is_serial, sample };
    let affected = run.workers.iter().filter(|member| idle_s(member) >= idle_s(worst) / 2.0);
    let ranks: Vec<u32> = affected.map(|member| member.rank.rank).collect();
    books.diagnoses.push(Diagnosis {
        saving_s,
        ranks: if 2 * ranks.len() <= run.workers.len() { ranks } else { Vec::new() },
        ..Diagnosis::new(FindingKind::IdleThreads, lost_s, Evidence::IdleThreads(evidence))
    });
}

/// The samples of one function or region: its longest node, and its time on the first thread and on the others.
#[derive(Default)]
struct Group {
    longest: (f64, u32),
    own_s: f64,
    others_s: f64,
}

/// The longest node of the group for which `excess` is greatest, given its time on the first thread and on each other.
fn chief_node(
    profile: &Profile,
    threads: f64,
    rows: impl Iterator<Item = (usize, u32)>,
    excess: fn(f64, f64) -> f64,
) -> Option<u32> {
    let mut groups = BTreeMap::<_, Group>::new();
    for (index, node) in rows {
        let (row, frame) = (&profile.code.computing[index], profile.code.frames_from(node).next()?);
        let place = &profile.code.frames.get(frame as usize)?.location;
        let function = place.inlined_in.last().map_or(&place.function, |outermost| &outermost.function);
        let group = groups.entry((&place.module, function.as_ref().ok_or(frame))).or_default();
        group.own_s += row.time_s.sum;
        group.others_s += row.other_threads_s.sum;
        let row_s = row.time_s.sum + row.other_threads_s.sum;
        if row_s > group.longest.0 {
            group.longest = (row_s, node);
        }
    }
    greatest_by(groups.values(), |group| excess(group.own_s, group.others_s / (threads - 1.0))).map(|it| it.longest.1)
}

/// The sampled function that the first thread runs most without the others.
fn serial_code(profile: &Profile, threads: f64) -> Option<u32> {
    let is_threaded = |node| {
        threads::modules_of(profile, node).any(|module| THREAD_LIBRARIES.iter().any(|library| library.owns(module)))
    };
    let rows = profile.code.computing.iter().enumerate();
    let serial = rows.filter(|(_, row)| row.kind == SampleKind::Computing && !is_threaded(row.node));
    chief_node(profile, threads, serial.map(|(index, row)| (index, row.node)), |own_s, each_other_s| {
        own_s - each_other_s
    })
}

/// The frame of the OpenMP region in which the first thread's work differs most from that of the others.
fn uneven_region(profile: &Profile, threads: f64) -> Option<u32> {
    let code = &profile.code;
    let caller = |node: u32| code.nodes.get(node as usize)?.caller.filter(|&caller| caller < node);
    let is_in_runtime = |node: u32| threads::modules_of(profile, node).next().is_some_and(|module| OPENMP.owns(module));
    let region_of = |node| {
        std::iter::successors(Some(node), |&node| caller(node)).find(|&node| caller(node).is_some_and(is_in_runtime))
    };
    let rows = code.computing.iter().enumerate().filter(|(_, row)| row.kind == SampleKind::Parallel);
    let regions = rows.filter_map(|(index, row)| Some((index, region_of(row.node)?)));
    chief_node(profile, threads, regions, |own_s, each_other_s| (own_s - each_other_s).abs())
}

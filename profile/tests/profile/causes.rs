//! Which cause the findings name, on made-up jobs with exact evidence of code and cores.

use crate::assert_near;
use crate::findings::found;
use fpmpi_profile::analyze;
use fpmpi_profile::model::FindingKind::*;
use fpmpi_profile::model::{
    Breakdown, CallPath, CallShare, CallerNode, CoreUse, Function, FunctionShare, Location, Outlier, Profile,
    RankBreakdown, StackFrame,
};
use fpmpi_profile::synthetic::{Builder, Calls, PROGRAM, name_lines, profile};

const WALL_S: f64 = 10.0;
const FUNCTIONS: [&str; 3] = ["relax_cells", "refine_patches", "spread_charges"];
const SAMPLE_S: f64 = 0.01;

/// The calls from one line, and the work before them.
#[derive(Clone, Copy, Default)]
struct Phase {
    routine: &'static str,
    line: u32,
    /// The line that calls the wrapper which `line` is in.
    caller: Option<u32>,
    to: Option<u32>,
    /// The time in each of [`FUNCTIONS`].
    running_s: [f64; 3],
    queued_s: f64,
    blocked_s: f64,
    /// So many steps are longer than the others, by all the time in `refine_patches`.
    long_steps: f64,
    wait_s: f64,
    late: u32,
}

impl Phase {
    fn compute_s(&self) -> f64 {
        self.running_s.iter().sum::<f64>() + self.queued_s + self.blocked_s
    }
}

fn phase(routine: &'static str, line: u32, running_s: [f64; 3], wait_s: f64, late: u32) -> Phase {
    Phase { routine, line, running_s, wait_s, late, ..Phase::default() }
}

/// Work, and then an `MPI_Allreduce` at line 212 for the rest of the run.
fn sum_after(running_s: [f64; 3], late: u32) -> Phase {
    phase("MPI_Allreduce", 212, running_s, WALL_S - running_s.iter().sum::<f64>(), late)
}

fn place(function: &str, line: u32) -> Location {
    let (module, function, file) = (Some(PROGRAM.into()), Some(function.into()), Some("solver.f90".into()));
    Location { module, function, file, line: Some(line), offset: line.into(), ..Location::default() }
}

/// The index of a phase's path, which is added if it is new.
fn path_of(profile: &mut Profile, phase: &Phase) -> (u32, u32) {
    let site = profile.sites.iter().position(|site| site.location.line == Some(phase.line)).unwrap() as u32;
    let code = &mut profile.code;
    let lines: Vec<u32> = [phase.line].into_iter().chain(phase.caller).collect();
    let is_it = |path: &CallPath| code.stack(path).map(|frame| frame.location.line.unwrap()).eq(lines.iter().copied());
    let known = code.paths.iter().position(is_it);
    let path = known.unwrap_or_else(|| {
        let node = lines.iter().rev().fold(None, |caller, &line| {
            let frame = code.frames.iter().position(|frame| frame.location.line == Some(line)).unwrap_or_else(|| {
                code.frames.push(StackFrame { location: place("advance", line), python: false });
                code.frames.len() - 1
            });
            code.nodes.push(CallerNode { caller, frame: frame as u32 });
            Some(code.nodes.len() as u32 - 1)
        });
        code.paths.push(CallPath { site, node: node.unwrap(), ..CallPath::default() });
        code.paths.len() - 1
    });
    (site, path as u32)
}

fn breakdown(profile: &mut Profile, phases: &[Phase]) -> Breakdown {
    let mut breakdown = Breakdown::default();
    let uneven_s = |phase: &Phase| if phase.long_steps > 0.0 { phase.running_s[1] } else { 0.0 };
    for (phase, before) in phases.iter().zip(phases.iter().cycle().skip(phases.len() - 1)) {
        let ((site, path), (_, previous)) = (path_of(profile, phase), path_of(profile, before));
        profile.code.paths[path as usize].previous = Some(previous);
        let row = CallShare {
            index: site,
            calls: 100.0,
            time_s: phase.wait_s,
            wait_s: phase.wait_s,
            compute_s: phase.compute_s(),
            queued_s: phase.queued_s,
            blocked_s: phase.blocked_s,
            uneven_s: uneven_s(phase),
            long_intervals: phase.long_steps,
            intervals: 100.0,
            intervals_s: phase.compute_s(),
        };
        breakdown.sites.push(row);
        breakdown.paths.push(CallShare { index: path, calls: 0.0, ..row });
    }
    for index in 0..FUNCTIONS.len() {
        let time_s: f64 = phases.iter().map(|phase| phase.running_s[index]).sum();
        let uneven_s = if index == 1 { phases.iter().map(uneven_s).sum() } else { 0.0 };
        let paths = phases.iter().zip(&breakdown.paths).map(|(phase, path)| (Some(path.index), phase.running_s[index]));
        let (before, before_s) = paths.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
        let row = FunctionShare { index: index as u32, time_s, samples: time_s / SAMPLE_S, uneven_s, before, before_s };
        breakdown.functions.extend((time_s > 0.0).then_some(row));
    }
    breakdown
}

/// A job of ten seconds on one node with 64 cores, of which each rank is bound to its own.
fn job(ranks: u32, phases: impl Fn(u32) -> Vec<Phase>) -> Profile {
    let mut profile = profile((0..ranks).map(|rank| {
        let mut ledger = Builder::new(rank, ranks, WALL_S);
        for Phase { routine, line, to, wait_s, late, .. } in phases(rank) {
            let calls = Calls::new(routine, line.into(), 100, wait_s);
            ledger.calls(Calls { sent: 1024, to, wait_s, late_rank: Some(late), ..calls });
        }
        let for_it =
            (0..ranks).flat_map(&phases).filter(|phase| phase.late == rank && phase.routine == "MPI_Allreduce");
        ledger.caused_wait(for_it.map(|phase| phase.wait_s).sum());
        ledger
    }));
    name_lines(&mut profile, "solver.f90");
    let functions = (1..).zip(FUNCTIONS).map(|(number, name)| place(name, 1000 * number));
    profile.code.functions = functions.map(|location| Function { location, ..Function::default() }).collect();
    for rank in 0..ranks {
        let phases = phases(rank);
        let breakdown = breakdown(&mut profile, &phases);
        profile.code.ranks.push(RankBreakdown { rank, breakdown });
        let [queued_s, blocked_s] = [|phase: &Phase| phase.queued_s, |phase: &Phase| phase.blocked_s]
            .map(|of| phases.iter().map(of).sum::<f64>());
        profile.ranks[rank as usize].cores = Some(Box::new(CoreUse {
            running_s: WALL_S - queued_s - blocked_s,
            queued_s,
            blocked_s,
            compute_queued_s: queued_s,
            compute_blocked_s: blocked_s,
            busy_threads: 1,
            allowed: rank.to_string(),
            allowed_count: 1,
            node_cores: 64,
            ..CoreUse::default()
        }));
    }
    analyze(&mut profile);
    profile
}

fn with_cores(mut profile: Profile, change: impl Fn(u32, &mut CoreUse)) -> Profile {
    for rank in &mut profile.ranks {
        change(rank.rank, rank.cores.as_mut().unwrap());
    }
    analyze(&mut profile);
    profile
}

fn without_sampling(mut profile: Profile) -> Profile {
    for rank in &mut profile.code.ranks {
        rank.breakdown.functions.clear();
    }
    analyze(&mut profile);
    profile
}

/// The sentence of the only finding.
#[track_caller]
fn sentence(profile: &Profile) -> &str {
    let [finding] = &profile.analysis.findings[..] else { panic!("{:#?}", profile.analysis.findings) };
    &finding.summary
}

/// Rank 2 refines before the second of two sums, which are made behind one wrapper.
fn refining() -> Profile {
    job(4, |rank| {
        let extra_s = if rank == 2 { 3.0 } else { 0.0 };
        vec![
            Phase { caller: Some(40), ..phase("MPI_Allreduce", 9, [6.0, 0.0, 0.0], 0.0, 0) },
            Phase { caller: Some(50), ..phase("MPI_Allreduce", 9, [1.0, extra_s, 0.0], 3.0 - extra_s, 2) },
        ]
    })
}

#[test]
fn the_function_that_differs_is_named_and_not_the_longest() {
    assert_eq!(
        sentence(&refining()),
        "Rank 2 computes 3.00 s longer than the others in refine_patches (solver.f90:2000). Sharing that work evenly would \
         save 22% of the run."
    );
    assert_eq!(refining().analysis.findings[0].code.as_ref().unwrap().line, Some(2000));
}

#[test]
fn without_sampling_the_compute_interval_between_two_calls_is_named() {
    let profile = without_sampling(refining());
    assert!(
        sentence(&profile).contains(" before MPI_Allreduce under advance (solver.f90:50)."),
        "{}",
        sentence(&profile)
    );
    let stretch =
        "between MPI_Allreduce under advance (solver.f90:40) and MPI_Allreduce under advance (solver.f90:50).";
    assert!(profile.analysis.findings[0].evidence.contains(stretch), "{:#?}", profile.analysis.findings);
    assert_eq!(profile.analysis.findings[0].code.as_ref().unwrap().line, Some(50));
}

#[test]
fn more_of_the_common_work_can_only_be_shared_out() {
    let profile = job(2, |rank| vec![sum_after([if rank == 0 { 10.0 } else { 2.0 }, 0.0, 0.0], 0)]);
    assert_eq!(found(&profile), [(SlowRank, Some(0), 212)]);
    assert_near(profile.analysis.findings[0].seconds, 4.0);
}

#[test]
fn a_few_samples_name_no_function() {
    let mut profile = refining();
    profile.code.ranks[2].breakdown.functions[1].samples = 3.0;
    analyze(&mut profile);
    assert!(!sentence(&profile).contains("refine_patches"));
}

#[test]
fn a_late_rank_that_did_not_run_is_blocked() {
    let profile = job(4, |rank| {
        let sum = sum_after([6.0, 0.0, 0.0], 1);
        vec![if rank == 1 { Phase { blocked_s: 4.0, wait_s: 0.0, ..sum } } else { sum }]
    });
    assert_eq!(found(&profile), [(Blocked, Some(1), 212)]);
    assert_near(profile.analysis.findings[0].seconds, 4.0);
}

/// Equal work, of which each rank had to queue for its own time.
fn queueing(queued_s: [f64; 4]) -> Profile {
    job(4, |rank| {
        let queued_s = queued_s[rank as usize];
        vec![Phase { queued_s, wait_s: 5.0 - queued_s, ..sum_after([5.0, 0.0, 0.0], 3) }]
    })
}

fn allow(cores: &mut CoreUse, allowed: &str, count: u32) {
    (cores.allowed, cores.allowed_count) = (allowed.into(), count);
}

#[test]
fn what_a_lack_of_cores_explains_is_not_imbalance() {
    let uneven = || queueing([2.6, 3.0, 3.5, 5.0]);
    let too_many = with_cores(uneven(), |_, cores| {
        allow(cores, "0-1", 2);
        cores.node_cores = 2;
    });
    assert_eq!(
        sentence(&too_many),
        "Ranks 0-3 have to queue for cores: node0 runs 4 ranks on 2 cores. Fewer ranks would save next to nothing, and more \
         cores 50%."
    );
    let overlapping = with_cores(uneven(), |_, cores| allow(cores, "0-1", 2));
    assert!(
        sentence(&overlapping)
            .contains(": 4 ranks are bound to 2 of the 64 cores of node0. Spreading them out would save 50% ")
    );
    assert!(overlapping.analysis.findings[0].advice.contains("-bind-to core"));
}

#[test]
fn a_rank_that_queues_for_a_core_of_its_own_has_an_intruder_or_a_quota() {
    let intruder = queueing([0.0, 0.0, 0.0, 5.0]);
    assert_eq!(found(&intruder), [(SharedCores, Some(3), 0)]);
    assert!(sentence(&intruder).contains("other processes must be using core 3"));
    assert!(!intruder.analysis.findings[0].advice.contains("bind"), "it is bound already");
    let printing = with_cores(queueing([0.0, 0.0, 0.0, 5.0]), |_, cores| cores.launcher_running_s = 4.0);
    assert!(
        sentence(&printing).contains("the job's own output")
            && !printing.analysis.findings[0].advice.contains("exclusive")
    );
    let throttled =
        with_cores(queueing([5.0; 4]), |_, cores| (cores.quota_cores, cores.throttled_s) = (Some(2.0), Some(20.0)));
    assert!(sentence(&throttled).contains("limited to 2.0 cores' worth of time"));
    assert_near(throttled.analysis.findings[0].seconds, 5.0);
}

#[test]
fn threads_on_one_core_are_found_in_a_job_that_never_waits() {
    let profile =
        job(2, |_| vec![Phase { queued_s: 4.0, blocked_s: 3.5, wait_s: 0.0, ..sum_after([2.5, 0.0, 0.0], 0) }]);
    let profile = with_cores(profile, |_, cores| {
        (cores.busy_threads, cores.others_running_s, cores.others_queued_s) = (4, 7.5, 12.0)
    });
    assert!(sentence(&profile).contains("4 busy threads of rank "), "{}", sentence(&profile));
    assert_near(profile.analysis.findings[0].seconds, 7.5);
    let on_a_full_node = with_cores(profile, |_, cores| cores.node_cores = 2);
    assert_eq!(on_a_full_node.analysis.findings[0].seconds, 0.0);
}

#[test]
fn ranks_that_only_spin_queue_harmlessly() {
    let profile = with_cores(refining(), |rank, cores| {
        if rank != 2 {
            (cores.queued_s, cores.running_s) = (2.5, 7.5);
        }
    });
    assert_eq!(found(&profile), [(SlowRank, Some(2), 9)]);
}

#[test]
fn a_root_is_serial_only_where_the_others_have_nothing_to_do() {
    let root = |others_s: f64| {
        job(4, move |rank| {
            let own_s = if rank == 0 { 9.0 } else { others_s };
            vec![
                phase("MPI_Bcast", 30, [0.0, own_s, 0.0], 9.0 - own_s, 0),
                phase("MPI_Allreduce", 212, [1.0, 0.0, 0.0], 0.0, 0),
            ]
        })
    };
    for change in [|profile| profile, without_sampling] {
        assert_eq!(found(&change(root(0.0))), [(SerialRoot, Some(0), 30)]);
        assert_eq!(found(&change(root(0.9))), [(SlowRank, Some(0), 30)]);
    }
}

#[test]
fn a_root_is_not_serial_where_the_others_do_the_same_work_before_another_call() {
    let profile = without_sampling(job(2, |rank| match rank {
        0 => vec![phase("MPI_Recv", 28, [9.0, 0.0, 0.0], 0.0, 1), phase("MPI_Bcast", 30, [0.0; 3], 0.0, 0)],
        _ => vec![phase("MPI_Send", 29, [2.0, 0.0, 0.0], 0.0, 0), phase("MPI_Bcast", 30, [0.0; 3], 7.0, 0)],
    }));
    assert_eq!(found(&profile), [(SlowRank, Some(0), 30)]);
}

#[test]
fn one_role_waits_for_another() {
    let profile = job(4, |rank| match rank {
        3 => vec![phase("MPI_Recv", 70, [0.0, 0.0, 2.0], 8.0, 0)],
        _ => vec![Phase { to: Some((rank + 1) % 3), ..phase("MPI_Sendrecv", 60, [9.9, 0.0, 0.0], 0.1, 0) }],
    });
    assert_eq!(found(&profile), [(LoadImbalance, Some(0), 70)]);
    assert_near(profile.analysis.findings[0].seconds, 7.9 / 4.0);
    assert!(profile.analysis.findings[0].advice.contains("between the roles"));
}

#[test]
fn the_function_named_for_a_role_lies_in_the_interval_in_which_it_is_late() {
    let profile = job(2, |rank| match rank {
        0 => vec![phase("MPI_Recv", 70, [0.0, 0.0, 2.7], 4.6, 1), phase("MPI_Recv", 71, [0.0, 0.0, 2.7], 0.0, 1)],
        _ => vec![phase("MPI_Send", 60, [2.8, 4.6, 0.0], 0.0, 0), phase("MPI_Send", 61, [2.6, 0.0, 0.0], 0.0, 0)],
    });
    assert!(sentence(&profile).contains("4.60 s longer than rank 0 in refine_patches"), "{}", sentence(&profile));
}

#[test]
fn equal_work_between_different_calls_is_no_lead() {
    let profile = job(2, |rank| {
        let (routine, line, compute_s) = if rank == 0 { ("MPI_Send", 60, 3.0) } else { ("MPI_Recv", 70, 3.1) };
        vec![
            phase(routine, line, [0.1, 0.0, 0.0], 0.0, 0),
            phase(routine, line + 1, [compute_s, 0.0, 0.0], 0.0, 0),
            phase("MPI_Allreduce", 212, [4.5, 0.0, 0.0], 5.4 - compute_s, 1 - rank),
        ]
    });
    assert_eq!(found(&profile), []);
}

#[test]
fn an_idle_master_is_no_fault_and_a_busy_one_is_serial() {
    let farm = |master_s: f64, worker_s: f64| {
        job(4, move |rank| match rank {
            0 => {
                let deal = |to| Phase { to: Some(to), ..phase("MPI_Send", 20, [0.0; 3], 0.0, to) };
                vec![phase("MPI_Recv", 21, [0.0, 0.0, master_s], WALL_S - master_s, 1), deal(1), deal(2), deal(3)]
            }
            _ => vec![
                Phase { to: Some(0), ..phase("MPI_Send", 30, [worker_s, 0.0, 0.0], 0.0, 0) },
                phase("MPI_Recv", 31, [0.0; 3], WALL_S - worker_s, 0),
            ],
        })
    };
    assert_eq!(found(&farm(1.0, 9.8)), []);
    assert_eq!(found(&farm(9.8, 3.0)), [(SerialRoot, Some(0), 31)]);
    assert_eq!(found(&farm(4.0, 6.0)), [(SerialRoot, Some(0), 31)], "the two work in alternation");
}

#[test]
fn ranks_that_take_turns_are_compared_with_their_other_steps() {
    let profile = job(4, |rank| vec![Phase { long_steps: 25.0, ..sum_after([6.0, 1.0, 0.0], (rank + 1) % 4) }]);
    assert_eq!(found(&profile), [(LoadImbalance, None, 212)]);
    assert!(sentence(&profile).contains("take turns at computing longer in refine_patches"));
    assert_near(profile.analysis.findings[0].seconds, 3.0);
}

#[test]
fn short_steps_are_not_taken_for_the_few_long_ones_that_lost_their_core() {
    let has_hot_spot = |intervals_s| {
        let mut profile = job(2, |rank| vec![Phase { queued_s: 1.0, ..sum_after([3.0, 0.0, 0.0], 1 - rank) }]);
        for RankBreakdown { breakdown, .. } in &mut profile.code.ranks {
            for row in breakdown.sites.iter_mut().chain(&mut breakdown.paths) {
                (row.intervals, row.intervals_s) = (10.0, intervals_s);
            }
        }
        analyze(&mut profile);
        found(&profile).iter().any(|found| found.0 == LoadImbalance)
    };
    assert_eq!([1.0, 4.0].map(has_hot_spot), [false, true]);
}

#[test]
fn waiting_that_no_work_explains_has_no_known_cause() {
    let profile = job(4, |rank| vec![sum_after([6.0, 0.0, 0.0], (rank + 1) % 4)]);
    assert_eq!(found(&profile), [(Unexplained, None, 212)]);
}

#[test]
fn two_ranks_that_are_late_in_different_phases_are_both_found_in_full() {
    let profile = job(2, |rank| {
        let [refining_s, blocked_s] = if rank == 0 { [5.0, 0.0] } else { [0.0, 2.0] };
        vec![
            phase("MPI_Allreduce", 40, [1.0, refining_s, 0.0], 5.0 - refining_s, 0),
            Phase { blocked_s, ..phase("MPI_Allreduce", 50, [2.0, 0.0, 0.0], 2.0 - blocked_s, 1) },
        ]
    });
    assert_eq!(found(&profile), [(SlowRank, Some(0), 40), (Blocked, Some(1), 50)]);
    assert_near(profile.analysis.findings[0].seconds, 2.5);
    assert_near(profile.analysis.findings[1].seconds, 2.0);
}

#[test]
fn the_manuals_example_has_the_budget_that_it_says() {
    let profile = job(4, |rank| {
        let (extra_s, blocked_s) = (if rank == 0 { 4.0 } else { 0.0 }, if rank == 1 { 2.0 } else { 0.0 });
        vec![
            phase("MPI_Allreduce", 40, [2.0, extra_s, 0.0], 4.0 - extra_s, 0),
            Phase { blocked_s, ..phase("MPI_Allreduce", 50, [2.0, 0.0, 0.0], 2.0 - blocked_s, 1) },
        ]
    });
    let mut lines = Vec::new();
    for entry in profile.analysis.budget.iter().filter(|entry| entry.seconds > 1e-6) {
        lines.push(format!("{:?} {:.2}", entry.part, entry.seconds));
        let causes = entry.causes.iter().filter(|cause| cause.seconds > 1e-6);
        lines.extend(causes.map(|cause| format!("for {:?} {:.2}", cause.cause, cause.seconds)));
    }
    assert_eq!(lines, ["Computing 5.00", "Blocked 0.50", "Waiting 4.50", "for SlowRank 3.00", "for Blocked 1.50"]);
    assert_near(profile.analysis.findings[0].seconds, 3.0);
    assert_near(profile.analysis.findings[1].seconds, 2.0);
}

#[test]
fn two_of_many_ranks_that_are_late_for_different_reasons_are_not_named_together() {
    for (is_blocked, kind) in [(true, Blocked), (false, SlowRank)] {
        let profile = job(6, |rank| {
            let [first_s, second_s] =
                [(3, 4.0), (4, 2.1)].map(|(late, extra_s)| if rank == late { extra_s } else { 0.0 });
            let [blocked_s, running_s] = if is_blocked { [second_s, 0.0] } else { [0.0, second_s] };
            vec![
                phase("MPI_Allreduce", 40, [2.0, first_s, 0.0], 4.0 - first_s, 3),
                Phase { blocked_s, ..phase("MPI_Allreduce", 50, [1.9, 0.0, running_s], 2.1 - second_s, 4) },
            ]
        });
        assert_eq!(found(&profile), [(SlowRank, Some(3), 40), (kind, Some(4), 50)]);
        assert_near(profile.analysis.findings[0].seconds, 4.0 * 5.0 / 6.0);
    }
}

#[test]
fn time_that_a_hypervisor_took_is_a_lack_of_cores_and_not_blocking() {
    let taken = |stolen_s: f64| {
        let profile = job(2, |rank| vec![sum_after([if rank == 1 { 10.0 } else { 6.0 }, 0.0, 0.0], 1)]);
        with_cores(profile, |rank, cores| {
            if rank == 1 {
                (cores.running_s, cores.blocked_s, cores.stolen_s) = (6.0, 4.0, stolen_s);
            }
        })
    };
    assert_eq!(found(&taken(0.0)), [(Blocked, Some(1), 212)]);
    assert_eq!(
        sentence(&taken(4.0)),
        "Rank 1 has to queue for cores: node0 is a virtual machine, whose host took about 4.00 s. Cores of its own would \
         save 40% of the run."
    );
}

#[test]
fn a_stall_is_not_counted_again_as_a_turn() {
    let mut profile = job(4, |rank| {
        let (stall_s, long_steps) = if rank == 2 { (3.0, 2.0) } else { (0.0, 0.0) };
        vec![Phase { long_steps, ..sum_after([5.0, stall_s, 0.0], if rank == 2 { 0 } else { 2 }) }]
    });
    profile.outliers.intervals =
        vec![Outlier { rank: 2, start_s: 4.5, seconds: 3.05, site: Some(0), ..Outlier::default() }];
    analyze(&mut profile);
    assert_eq!(found(&profile), [(Stall, Some(2), 212)]);
}

#[test]
fn one_long_interval_is_a_stall_at_its_time_and_several_are_not() {
    let with_gaps = |lengths_s: [f64; 2]| {
        let mut profile = refining();
        let gap = |seconds| Outlier { rank: 2, start_s: 4.5, seconds, site: Some(0), ..Outlier::default() };
        profile.outliers.intervals = lengths_s.map(gap).into();
        analyze(&mut profile);
        profile
    };
    assert_eq!(found(&with_gaps([1.9, 1.1])), [(SlowRank, Some(2), 9)]);
    let once = with_gaps([3.07, 0.08]);
    assert_eq!(found(&once), [(Stall, Some(2), 9)]);
    assert!(sentence(&once).starts_with("Once, 4.50 s into the run, rank 2 computes for 3.00 s in refine_patches"));

    let mut without_a_core = once;
    without_a_core.outliers.intervals[0].queued_s = 3.0;
    analyze(&mut without_a_core);
    assert_eq!(found(&without_a_core), [(SlowRank, Some(2), 9)]);
}

#[test]
fn a_slow_first_call_is_no_stall_in_the_budget() {
    let has_stall = |start_s| {
        let mut profile = job(2, |rank| vec![sum_after([9.6, 0.0, 0.0], 1 - rank)]);
        let outlier = |start_s, seconds| {
            [0, 1].map(|rank| Outlier { rank, start_s, seconds, site: Some(0), ..Outlier::default() })
        };
        (profile.outliers.intervals, profile.outliers.calls) =
            (outlier(0.0, 1.0).into(), outlier(start_s, 0.39).into());
        analyze(&mut profile);
        profile.analysis.budget.iter().flat_map(|entry| &entry.causes).any(|cause| cause.cause == Stall)
    };
    assert_eq!([1.0, 5.0].map(has_stall), [false, true]);
}

#[test]
fn queueing_that_was_sampled_in_the_wrong_phase_is_no_imbalance() {
    // Every rank computes for 2 s and queues for 2 s in each phase.
    let profile = job(4, |rank| {
        let error_s = if rank % 2 == 0 { 1.5 } else { -1.5 };
        let seen = |line, error_s: f64| Phase {
            queued_s: 2.0 - error_s,
            ..phase("MPI_Allreduce", line, [2.0 + error_s, 0.0, 0.0], 1.0, rank ^ 1)
        };
        vec![seen(212, error_s), seen(213, -error_s)]
    });
    assert!(
        found(&without_sampling(profile.clone())).iter().all(|found| found.0 == SharedCores),
        "{:#?}",
        profile.analysis
    );
}

#[test]
fn a_rank_that_is_stopped_inside_a_call_is_a_stall_and_one_that_queues_there_is_not() {
    let mut profile = job(2, |rank| vec![sum_after([2.0, 0.0, 0.0], 1 - rank)]);
    let call = |rank| Outlier { rank, start_s: 1.0, seconds: 7.9, site: Some(0), ..Outlier::default() };
    profile.outliers.calls = vec![call(0), call(1)];
    let stopped = with_cores(profile.clone(), |rank, cores| cores.blocked_s = 7.9 * f64::from(rank));
    assert_eq!(found(&stopped), [(Stall, Some(1), 212)]);
    let queued = with_cores(profile.clone(), |rank, cores| cores.queued_s = 7.9 * f64::from(rank));
    let stolen = with_cores(profile, |_, cores| (cores.blocked_s, cores.stolen_s) = (7.9, 7.9));
    for profile in [queued, stolen] {
        assert_eq!(found(&profile)[0].0, SharedCores, "{:#?}", profile.analysis);
    }
}

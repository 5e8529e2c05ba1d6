//! The analysis against the truth of simulated jobs, and the laws that it keeps on any of them.

use crate::simulator::Network;
use crate::simulator::program::*;
use fpmpi_profile::model::{Finding, FindingKind, Part, Profile};
use fpmpi_profile::words::ranges_of;
use std::collections::BTreeMap;

/// Of a perfect network's saving, as a share of the run: half of the last digit that a report shows.
const ROUNDING: f64 = 0.0005;

fn wall_s(profile: &Profile) -> f64 {
    profile.ranks.iter().map(|rank| rank.wall_s).fold(0.0, f64::max)
}

/// Whether a finding has the kind and the ranks of a planted cause.
fn names_cause(finding: &Finding, program: &Program, planted: &Planted) -> bool {
    let is = |kind, ranks: &[u32]| finding.kind == kind && finding.ranks == ranges_of(ranks.iter().copied());
    match planted.cause {
        Cause::MoreWork { ref ranks, .. } if ranks.len() == 1 => is(FindingKind::SlowRank, ranks),
        Cause::MoreWork { ref ranks, .. } => is(FindingKind::LoadImbalance, ranks),
        Cause::Slope => {
            let is_upper_part = finding.ranks.first().is_some_and(|range| range.first >= program.ranks / 2);
            finding.kind == FindingKind::LoadImbalance
                && is_upper_part
                && finding.ranks.last().unwrap().last == program.ranks - 1
        }
        Cause::SlowNode(ref ranks) => is(FindingKind::SlowNode, &ranks.clone().collect::<Vec<_>>()),
        Cause::Blocked(rank) => is(FindingKind::Blocked, &[rank]),
        Cause::Stall(rank) => is(FindingKind::Stall, &[rank]),
        Cause::SerialRoot(rank) => is(FindingKind::SerialRoot, &[rank]),
        Cause::BusyMaster => is(FindingKind::SerialRoot, &[0]),
        Cause::HotSpot { .. } => is(FindingKind::LoadImbalance, &[]),
        Cause::Chain => is(FindingKind::SerialChain, &[]),
        Cause::TinyMessages => is(FindingKind::TinyMessages, &[]),
        Cause::LargeTransfers => is(FindingKind::LargeTransfers, &[]),
    }
}

/// The function that samples must show, if any, and the lines of the calls that follow the planted code.
fn code_of(program: &Program, planted: &Planted) -> (Option<u64>, Vec<u64>) {
    // A wavefront has only one caller of its exchange, so the calls themselves are named.
    let phase = if program.pattern == Pattern::Wavefront { vec![220, 221] } else { vec![PHASE_LINES[planted.phase]] };
    match planted.cause {
        Cause::MoreWork { function, .. } => (Some(function), phase),
        Cause::Slope => (Some(RELAX), phase),
        Cause::SlowNode(ref ranks) => {
            let is_second_role = program.pattern == Pattern::TwoRoles && ranks.start >= program.ranks / 2;
            (Some(if is_second_role { MOVE_PARTICLES } else { RELAX }), [&phase, &PHASE_LINES[..]].concat())
        }
        Cause::Blocked(_) => (None, phase),
        Cause::Stall(_) | Cause::HotSpot { .. } => (Some(PLANTED), phase),
        Cause::SerialRoot(_) => (Some(PLANTED), vec![BROADCAST_LINE]),
        Cause::BusyMaster => (Some(PLANTED), PHASE_LINES.into()),
        Cause::Chain if program.pattern == Pattern::Pipeline => (Some(PLANTED), phase),
        Cause::Chain if program.pattern == Pattern::Wavefront => (Some(RELAX), phase),
        // Both roles are links of that chain.
        Cause::Chain => (None, vec![RELAX, MOVE_PARTICLES, PHASE_LINES[planted.phase]]),
        Cause::TinyMessages => (None, vec![TINY_LINE]),
        Cause::LargeTransfers => (None, vec![LARGE_LINE]),
    }
}

/// How many jobs passed each check, and how many it applied to.
#[derive(Default, Debug)]
struct Score(BTreeMap<&'static str, (u32, u32)>);

impl Score {
    fn check(&mut self, check: &'static str, passed: bool, details: impl Fn() -> String) {
        let counts = self.0.entry(check).or_default();
        *counts = (counts.0 + u32::from(passed), counts.1 + 1);
        if !passed {
            println!("not {check}: {}", details());
        }
    }

    fn add_job(&mut self, seed: u64, most_ranks: u32) {
        let (program, is_sampled) = (Program::random(seed, most_ranks), !seed.is_multiple_of(5));
        let profile = program.profile(is_sampled);
        let (findings, wall_s) = (&profile.analysis.findings, wall_s(&profile));
        let savings: Vec<f64> = (0..program.planted.len()).map(|index| program.saving_s(index)).collect();
        let details = || {
            let causes: Vec<String> =
                program.planted.iter().map(|planted| format!("{:.70}", format!("{:?}", planted.cause))).collect();
            let said: Vec<String> = findings
                .iter()
                .map(|found| format!("\n    {:.2} s {:?}: {}", found.seconds, found.kind, found.summary))
                .collect();
            let Program { ranks, pattern, .. } = program;
            format!(
                "seed {seed}, {ranks} ranks, {pattern:?}, {causes:?} save {savings:.2?} of {wall_s:.2} s{}",
                said.concat()
            )
        };
        let line = |finding: &Finding| finding.code.as_ref().map(|code| code.offset);
        let is_its_code = |finding: &Finding, planted: &Planted, needs_function: bool| match code_of(&program, planted)
        {
            (Some(function), _) if needs_function => line(finding) == Some(function),
            (function, lines) => line(finding).is_some_and(|line| function == Some(line) || lines.contains(&line)),
        };

        // Of two causes that save about as much, either may come first.
        let greatest_s = savings.iter().copied().fold(0.0, f64::max);
        let chief = program.planted.iter().zip(&savings).filter(|&(_, &saving_s)| saving_s >= 0.8 * greatest_s);
        let first = findings.first().and_then(|first| {
            Some(first).zip(chief.clone().find(|(planted, _)| names_cause(first, &program, planted)))
        });
        let is_right = first.is_some_and(|(first, (planted, _))| is_its_code(first, planted, is_sampled));
        self.check("right first", is_right || (findings.is_empty() && savings.is_empty()), details);

        let is_planted = |finding: &Finding| {
            let mut causes = program.planted.iter().filter(|planted| names_cause(finding, &program, planted));
            causes.any(|planted| line(finding).is_none() || is_its_code(finding, planted, false))
        };
        self.check(
            "only true causes",
            findings.iter().all(|found| found.kind == FindingKind::Unexplained || is_planted(found)),
            details,
        );
        if !savings.is_empty() {
            let is_near = first.is_some_and(|(first, (_, saving_s))| (first.seconds / saving_s - 1.0).abs() <= 0.2);
            self.check("saving within 20%", is_near, details);
        }

        let (bounds, true_s) = (profile.analysis.perfect_network.unwrap(), wall_s - program.wall_s(Network::PERFECT));
        let is_within = (bounds.least_s - ROUNDING * wall_s..=bounds.most_s + ROUNDING * wall_s).contains(&true_s);
        self.check("network within bounds", is_within, || format!("{true_s:.4} s for {bounds:.4?}, {}", details()));
        self.check("network bounds within 10% of the run", bounds.most_s - bounds.least_s <= 0.1 * wall_s, String::new);
        assert_adds_up(&profile);
        assert!(findings.iter().all(|finding| finding.summary.chars().count() <= 200), "{}", details());
    }

    #[track_caller]
    fn assert_good(&self) {
        println!("{self:?}");
        let rate = |check| f64::from(self.0[check].0) / f64::from(self.0[check].1);
        assert!(rate("right first") >= 0.97 && rate("only true causes") > 0.99, "{self:?}");
        assert!(rate("saving within 20%") >= 0.9 && rate("network within bounds") >= 0.95, "{self:?}");
    }
}

#[track_caller]
fn assert_adds_up(profile: &Profile) {
    let budget = &profile.analysis.budget;
    crate::assert_near(budget.iter().map(|entry| entry.seconds).sum(), wall_s(profile));
    for entry in budget {
        let charged_s: f64 = entry.causes.iter().map(|cause| cause.seconds).sum();
        assert!(charged_s <= entry.seconds * (1.0 + 1e-9), "{entry:?}");
        if entry.part == Part::Waiting {
            crate::assert_near(charged_s, entry.seconds);
        }
    }
}

#[test]
fn small_simulated_jobs_get_the_true_verdict() {
    let mut score = Score::default();
    for seed in 0..48 {
        score.add_job(seed, 32);
    }
    score.assert_good();
}

#[test]
fn jobs_of_a_thousand_ranks_get_the_true_verdict() {
    let is_large = |seed: &u64| Program::unplanted(*seed, 1024).ranks >= 768;
    let mut score = Score::default();
    for seed in (200..).filter(is_large).take(3) {
        score.add_job(seed, 1024);
    }
    score.assert_good();
}

#[test]
fn jitter_in_all_functions_blames_no_code() {
    for (seed, pattern) in [(1, Pattern::Reduction), (2, Pattern::Halo), (3, Pattern::Pipeline)] {
        let program =
            Program { pattern, ranks: 64, steps: 60, jitter: 0.15, reduces: true, ..Program::unplanted(seed, 64) };
        let analysis = program.profile(true).analysis;
        let waiting = analysis.budget.iter().find(|entry| entry.part == Part::Waiting).unwrap();
        assert!(waiting.seconds > 0.15 * program.wall_s(program.network), "{waiting:?}");
        assert_eq!((waiting.causes[0].cause, analysis.findings), (FindingKind::Jitter, Vec::new()), "{program:?}");
    }
}

#[test]
#[ignore = "takes minutes; use --release"]
fn a_thousand_simulated_jobs_get_the_true_verdict() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (first, mut score) = (setting("TEST_FIRST_SEED", 1_000_000), Score::default());
    for seed in first..first + setting("TEST_JOBS", 1000) {
        score.add_job(seed, setting("TEST_MOST_RANKS", 4096) as u32);
    }
    score.assert_good();
}

/// Programs of up to eight ranks, with a planted cause each.
fn faulty_programs(count: usize) -> impl Iterator<Item = Program> {
    (100..).filter(|seed| seed % 4 != 0).map(|seed| Program::random(seed, 8)).take(count)
}

#[test]
fn renumbering_the_ranks_changes_only_the_numbers() {
    for program in faulty_programs(24) {
        let mut numbers: Vec<u32> = (0..program.ranks).collect();
        fastrand::Rng::with_seed(program.seed).shuffle(&mut numbers);
        let (before, after) =
            (program.profile(true).analysis, program.profile_of_copies(true, &[numbers.clone()]).analysis);
        let causes = |budget: &[fpmpi_profile::model::BudgetEntry]| -> Vec<String> {
            let all = budget.iter().flat_map(|entry| entry.causes.iter().map(|cause| (entry.part, cause)));
            all.filter(|(_, cause)| cause.seconds > 1e-6).map(|(part, cause)| format!("{part:?} {cause:.6?}")).collect()
        };
        assert_eq!(causes(&before.budget), causes(&after.budget), "{program:?}");
        assert_eq!(before.findings.len(), after.findings.len(), "{program:?}");
        for (before, after) in before.findings.iter().zip(&after.findings) {
            let mut ranks: Vec<u32> = before
                .ranks
                .iter()
                .flat_map(|range| range.first..=range.last)
                .map(|rank| numbers[rank as usize])
                .collect();
            ranks.sort_unstable();
            assert_eq!(
                (before.kind, ranges_of(ranks), &before.code),
                (after.kind, after.ranks.clone(), &after.code),
                "{program:?}"
            );
            crate::assert_near(after.seconds, before.seconds);
        }
    }
}

#[test]
fn repeating_the_ranks_64_times_changes_neither_the_cause_nor_its_share() {
    // One rank with more to compute is a slow rank, and several are an imbalance.
    let cause = |finding: &Finding| match finding.kind {
        FindingKind::SlowRank => (FindingKind::LoadImbalance, finding.code.clone()),
        kind => (kind, finding.code.clone()),
    };
    for program in faulty_programs(16).filter(|program| program.steps <= 32) {
        let copies: Vec<Vec<u32>> =
            (0..64).map(|copy| (copy * program.ranks..(copy + 1) * program.ranks).collect()).collect();
        let (one, many) =
            (program.profile(true).analysis.findings, program.profile_of_copies(true, &copies).analysis.findings);
        assert_eq!(
            one.iter().map(cause).collect::<Vec<_>>(),
            many.iter().map(cause).collect::<Vec<_>>(),
            "{program:?}"
        );
        for (one, many) in one.iter().zip(&many) {
            assert!((many.seconds / one.seconds - 1.0).abs() < 0.02, "{one:#?} became {many:#?} in {program:?}");
        }
    }
}

#[test]
fn more_of_a_cause_never_gives_a_smaller_saving() {
    for mut program in faulty_programs(24) {
        let mut saving_s = 0.0;
        for _ in 0..4 {
            let findings = program.profile(true).analysis.findings;
            let finding = findings.iter().find(|finding| names_cause(finding, &program, &program.planted[0]));
            let greater_s = finding.unwrap_or_else(|| panic!("{findings:#?} for {program:?}")).seconds;
            assert!(greater_s >= saving_s, "{greater_s} after {saving_s} for {program:?}");
            saving_s = greater_s;
            program.planted[0].size *= 1.3;
        }
    }
}

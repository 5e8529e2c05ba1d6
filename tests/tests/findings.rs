//! Each planted fault of performance is the first finding, with its rank and line.
//!
//! On a loaded machine the ranks truly lack cores as well, so that finding is passed over unless it was planted.

use fpmpi_tests::model::{Finding, FindingKind, OmissionKind};
use fpmpi_tests::{Job, Mpi, Profile, command, each_mpi, read_profile, root};
use std::fs;

const SOURCE: &str = "findings/planted.c";

fn planted(mpi: &Mpi, scenario: &str, ranks: u32) -> Job {
    mpi.job(mpi.compile(SOURCE), ranks).arg(scenario)
}

/// The job's profile, with the lines that `fpmpi report` finds.
fn resolved(job: &Job) -> Profile {
    let run = job.run();
    Job::command(command()).args(["report", "--format", "json", "-o", "resolved.json"]).in_scratch(&run.scratch).run();
    let profile = read_profile(run.path("resolved.json"));
    let wall_s = profile.ranks.iter().map(|rank| rank.wall_s).fold(0.0, f64::max);
    let budget_s: f64 = profile.analysis.budget.iter().map(|entry| entry.seconds).sum();
    assert!((budget_s - wall_s).abs() < 1e-6, "{:#?} is no budget of {wall_s} s", profile.analysis.budget);
    for finding in &profile.analysis.findings {
        assert!(finding.summary.chars().count() <= 200, "{finding:#?}");
        if let Some((before, _)) = finding.summary.split_once("% of the run") {
            let percent: f64 = before.rsplit([' ', '<']).next().unwrap().parse().unwrap();
            let most_s = finding.bounds.map_or(finding.seconds, |bounds| bounds.most_s);
            let agrees = |seconds: f64| (percent - 100.0 * seconds / wall_s).abs() <= 0.5;
            assert!(agrees(finding.seconds) || agrees(most_s), "two figures in {finding:#?}");
        }
        let names = |rank| finding.summary.to_lowercase().contains(&format!("rank {rank}"));
        assert!(finding.rank.is_none_or(|rank| names(rank) || is_about_several(finding)), "{finding:#?}");
    }
    profile
}

fn is_about_several(finding: &Finding) -> bool {
    finding.ranks.iter().map(|range| range.last - range.first + 1).sum::<u32>() > 1
}

fn beside_cores(profile: &Profile) -> Vec<&Finding> {
    profile.analysis.findings.iter().filter(|finding| finding.kind != FindingKind::SharedCores).collect()
}

/// The line of the source that has this mark.
fn line_of(mark: &str) -> u32 {
    let source = fs::read_to_string(root().join("c_tests").join(SOURCE)).unwrap();
    source.lines().position(|line| line.ends_with(&format!("/* line: {mark} */"))).unwrap() as u32 + 1
}

/// Gives the first finding, after checking its kind and rank, and that its site and its sentences name the marked line.
#[track_caller]
fn first_of(profile: &Profile, kind: FindingKind, rank: Option<u32>, mark: &str) -> Finding {
    let Profile { analysis, sites, .. } = profile;
    let first = *beside_cores(profile).first().unwrap_or_else(|| panic!("no finding: {analysis:#?}"));
    let line = first.site.and_then(|site| sites[site as usize].location.line);
    assert_eq!((first.kind, first.rank, line), (kind, rank, Some(line_of(mark))), "{analysis:#?}");
    let place = format!("planted.c:{}", line_of(mark));
    let is_named = first.summary.contains(&place) || first.evidence.contains(&place);
    assert!(is_named || first.evidence.contains("MPI_Finalize"), "{first:#?}");
    first.clone()
}

#[track_caller]
fn first_finding(job: &Job, kind: FindingKind, rank: Option<u32>, mark: &str) -> Finding {
    first_of(&resolved(job), kind, rank, mark)
}

/// The sentence of the job's only finding, which is a lack of cores.
#[track_caller]
fn lack_of_cores(job: &Job) -> String {
    let findings = resolved(job).analysis.findings;
    assert!(matches!(findings[..], [Finding { kind: FindingKind::SharedCores, .. }]), "{findings:#?}");
    findings[0].summary.clone()
}

/// Samples name the function, where the kernel allows them.
#[track_caller]
fn assert_names(profile: &Profile, finding: &Finding, function: &str) {
    let is_sampled = profile.code.omission(OmissionKind::SamplingRefused).is_none();
    assert_eq!(finding.summary.contains(&format!(" in {function}")), is_sampled, "{finding:#?}");
}

#[track_caller]
fn assert_saves(finding: &Finding, seconds: f64) {
    assert!((finding.seconds / seconds - 1.0).abs() <= 0.2, "it saves {seconds} s: {finding:#?}");
}

/// Open MPI forwards output through a terminal. MPICH's pipes cost less than the kernel's clock tick.
#[test]
fn the_launchers_time_for_the_jobs_own_output_is_recorded() {
    let launcher_s = |scenario| {
        let profile = resolved(&planted(&Mpi::openmpi(), scenario, 2));
        profile.ranks[0].cores.as_ref().unwrap().launcher_running_s
    };
    let (printing_s, silent_s) = (launcher_s("chatter"), launcher_s("rising_sleep"));
    assert!(printing_s > silent_s, "{printing_s} s for 80,000 lines, and {silent_s} s for none");
}

each_mpi! {
    fn a_balanced_job_has_no_finding(mpi) {
        assert_eq!(beside_cores(&resolved(&planted(mpi, "balanced", 4))), [] as [&Finding; 0]);
    }

    fn an_idle_master_is_no_fault(mpi) {
        assert_eq!(beside_cores(&resolved(&planted(mpi, "idle_master", 3))), [] as [&Finding; 0]);
    }

    fn balanced_ranks_on_one_core_lack_cores(mpi) {
        let summary = lack_of_cores(&planted(mpi, "ranks_on_one_core", 4));
        assert!(summary.contains("Ranks 0-3 have to queue") && summary.contains("4 ranks"), "{summary}");
    }

    fn threads_on_one_core_are_blamed_on_their_binding(mpi) {
        let summary = lack_of_cores(&planted(mpi, "threads_on_one_core", 1));
        assert!(summary.contains("the 4 busy threads of rank 0 are bound to core "), "{summary}");
    }

    fn ranks_that_take_turns_at_being_late(mpi) {
        let finding = first_finding(&planted(mpi, "taking_turns", 2), FindingKind::Blocked, None, "sum");
        assert!(finding.summary.contains("take turns"), "{finding:#?}");
    }

    fn more_work_on_rank_0_is_not_serial_work(mpi) {
        let profile = resolved(&planted(mpi, "slow_rank", 2));
        let finding = first_of(&profile, FindingKind::SlowRank, Some(0), "sum");
        assert_names(&profile, &finding, "refine");
        assert_saves(&finding, 0.135);
    }

    fn a_sender_and_a_receiver_that_run_one_function_have_one_role(mpi) {
        let profile = resolved(&planted(mpi, "send_after_unequal_work", 2));
        let finding = first_of(&profile, FindingKind::SlowRank, Some(0), "unequal");
        assert_saves(&finding, 0.12);
        let is_sampled = profile.code.omission(OmissionKind::SamplingRefused).is_none();
        assert_eq!(finding.advice.contains("roles"), !is_sampled, "{finding:#?}");
    }

    fn sleep_that_rises_from_rank_to_rank_can_only_be_evened_out(mpi) {
        let profile = resolved(&planted(mpi, "rising_sleep", 4));
        assert_eq!(beside_cores(&profile)[0].kind, FindingKind::Blocked);
        assert_saves(beside_cores(&profile)[0], 0.225);
    }

    fn a_late_sender_that_feeds_a_busy_receiver_is_a_chain(mpi) {
        let profile = resolved(&planted(mpi, "late_sender", 2));
        assert_names(&profile, &first_of(&profile, FindingKind::SerialChain, None, "chain"), "assemble");
    }

    fn a_hot_spot_that_moves_between_ranks_is_named(mpi) {
        let profile = resolved(&planted(mpi, "moving_hot_spot", 2));
        let finding = first_of(&profile, FindingKind::LoadImbalance, None, "moving");
        assert_names(&profile, &finding, "refine");
        assert_saves(&finding, 0.2);
    }

    fn detaching_a_buffer_waits_for_the_receiver(mpi) {
        let profile = resolved(&planted(mpi, "late_receiver_of_a_buffer", 2));
        first_of(&profile, FindingKind::Blocked, Some(1), "detach");
        assert!(profile.routines["MPI_Buffer_detach"].wait_s.sum > 0.2, "{:#?}", profile.routines);
    }

    fn a_lack_of_cores_does_not_hide_a_slow_rank(mpi) {
        let profile = resolved(&planted(mpi, "slow_rank_on_a_shared_core", 2));
        first_of(&profile, FindingKind::SlowRank, Some(0), "sum");
        // The ranks begin each step together, so one of them queues while the other computes for 5 ms or more.
        assert!(profile.outliers.intervals.iter().any(|interval| interval.queued_s > 0.001), "{:#?}", profile.outliers);
    }

    fn without_sampling_the_stretch_is_named(mpi) {
        let job = planted(mpi, "slow_rank", 2).env("FPMPI_SAMPLING", "no");
        let finding = first_finding(&job, FindingKind::SlowRank, Some(0), "sum");
        assert_eq!(finding.code.and_then(|code| code.line), Some(line_of("sum")));
    }

    fn one_stall_is_given_its_moment(mpi) {
        let finding = first_finding(&planted(mpi, "stall", 2), FindingKind::Stall, Some(1), "sum");
        let moment = finding.summary.split_once(" into the run").unwrap().0.rsplit_once(", ").unwrap().1;
        // Ten steps of 20 ms come first, and a loaded machine adds to them.
        let moment_ms: f64 = moment.strip_suffix(" ms").unwrap().parse().unwrap();
        assert!((190.0..600.0).contains(&moment_ms) && (0.3..0.5).contains(&finding.seconds), "{finding:#?}");
    }

    fn blame_follows_a_halo_to_the_blocked_rank(mpi) {
        let profile = resolved(&planted(mpi, "blocked_in_a_halo", 4));
        first_of(&profile, FindingKind::Blocked, Some(3), "halo");
        let late = &profile.analysis.late_ranks;
        let all_s: f64 = late.iter().map(|late| late.wait_s).sum();
        let direct_s = profile.ranks[3].caused_wait_estimated_s;
        assert!(late[0].rank == 3 && late[0].wait_s > 0.6 * all_s && direct_s < 0.5 * all_s, "{late:#?}");
    }

    fn one_role_waits_for_another(mpi) {
        let finding = first_finding(&planted(mpi, "two_roles", 2), FindingKind::SlowRank, Some(1), "receive");
        assert!(finding.summary.starts_with("Rank 1 computes "), "{finding:#?}");
    }

    fn slow_node(mpi) {
        let job = planted(mpi, "slow_node", 2).rank_env("TEST_HOST_NAME", "c3");
        let job = job.and(mpi.compile(SOURCE), 2).arg("slow_node").rank_env("TEST_HOST_NAME", "c4");
        let job = job.preload(mpi.build("findings/host_name.c").shared().without_mpi().finish());
        let profile = resolved(&job);
        let busiest = beside_cores(&profile)[0].rank.filter(|rank| [2, 3].contains(rank));
        let finding = first_of(&profile, FindingKind::SlowNode, busiest.or(Some(2)), "sum");
        assert_eq!(finding.host.as_deref(), Some("c4"));
        assert!(finding.summary.starts_with("Ranks 2-3 on node c4 "), "{finding:#?}");
    }

    fn serial_root(mpi) {
        first_finding(&planted(mpi, "serial_root", 2), FindingKind::SerialRoot, Some(1), "broadcast");
    }

    fn polls_wait_for_the_rank_that_is_late(mpi) {
        first_finding(&planted(mpi, "heavy_polling", 2), FindingKind::Blocked, Some(0), "poll");
    }

    fn tiny_messages(mpi) {
        first_finding(&planted(mpi, "tiny_messages", 1), FindingKind::TinyMessages, None, "tiny");
    }

    fn large_transfers(mpi) {
        let finding = first_finding(&planted(mpi, "large_transfers", 1), FindingKind::LargeTransfers, None, "large");
        assert!(finding.evidence.contains("iB/s") && finding.evidence.contains("4.00 MiB"), "{finding:#?}");
    }

    fn many_communicators(mpi) {
        first_finding(&planted(mpi, "many_communicators", 2), FindingKind::ManyCommunicators, None, "dup");
    }

    fn file_io(mpi) {
        first_finding(&planted(mpi, "file_io", 4), FindingKind::FileIo, Some(1), "write");
    }
}

//! Each planted fault of performance is the first finding, with its rank and line.

use fpmpi_tests::model::{Finding, FindingKind};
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
    read_profile(run.path("resolved.json"))
}

/// The line of the source that has this mark.
fn line_of(mark: &str) -> u32 {
    let source = fs::read_to_string(root().join("c_tests").join(SOURCE)).unwrap();
    source.lines().position(|line| line.ends_with(&format!("/* line: {mark} */"))).unwrap() as u32 + 1
}

/// Gives the first finding, after checking its kind and that its site and its sentence name the marked line.
#[track_caller]
fn first_finding(job: &Job, kind: FindingKind, mark: &str) -> Finding {
    let Profile { analysis, sites, .. } = resolved(job);
    let first = analysis.findings.first().unwrap_or_else(|| panic!("no finding: {analysis:#?}"));
    let line = first.site.and_then(|site| sites[site as usize].location.line);
    assert_eq!((first.kind, line), (kind, Some(line_of(mark))), "{analysis:#?}");
    assert!(first.summary.contains(&format!(" at planted.c:{}", line_of(mark))), "{first:#?}");
    first.clone()
}

each_mpi! {
    fn a_balanced_job_has_no_finding(mpi) {
        assert_eq!(resolved(&planted(mpi, "balanced", 4)).analysis.findings, []);
    }

    fn load_imbalance(mpi) {
        let finding = first_finding(&planted(mpi, "load_imbalance", 4), FindingKind::LoadImbalance, "sum");
        assert_eq!(finding.rank, Some(3));
    }

    fn ranks_that_take_turns_at_being_late(mpi) {
        let finding = first_finding(&planted(mpi, "taking_turns", 4), FindingKind::LoadImbalance, "sum");
        assert_eq!(finding.rank, None);
    }

    fn slow_rank(mpi) {
        let finding = first_finding(&planted(mpi, "slow_rank", 4), FindingKind::SlowRank, "sum");
        assert!(finding.rank == Some(2) && finding.summary.contains("of it for rank 2 on node "), "{finding:#?}");
    }

    fn late_sender(mpi) {
        let finding = first_finding(&planted(mpi, "late_sender", 2), FindingKind::SlowRank, "receive");
        assert!(finding.rank == Some(1) && finding.summary.starts_with("An estimated "), "{finding:#?}");
    }

    fn slow_node(mpi) {
        let job = planted(mpi, "slow_node", 2).rank_env("TEST_HOST_NAME", "c3");
        let job = job.and(mpi.compile(SOURCE), 2).arg("slow_node").rank_env("TEST_HOST_NAME", "c4");
        let job = job.preload(mpi.build("findings/host_name.c").shared().without_mpi().finish());
        let finding = first_finding(&job, FindingKind::SlowNode, "sum");
        assert_eq!(finding.host.as_deref(), Some("c4"));
        assert!(finding.summary.ends_with("ranks 2-3 on node c4."), "{finding:#?}");
    }

    fn serial_root(mpi) {
        let finding = first_finding(&planted(mpi, "serial_root", 4), FindingKind::SerialRoot, "broadcast");
        assert_eq!(finding.rank, Some(1));
    }

    fn heavy_polling(mpi) {
        let finding = first_finding(&planted(mpi, "heavy_polling", 2), FindingKind::HeavyPolling, "poll");
        assert_eq!(finding.rank, Some(1));
    }

    fn tiny_messages(mpi) {
        let finding = first_finding(&planted(mpi, "tiny_messages", 2), FindingKind::TinyMessages, "tiny");
        assert_eq!(finding.rank, Some(1));
    }

    fn many_communicators(mpi) {
        let finding = first_finding(&planted(mpi, "many_communicators", 2), FindingKind::ManyCommunicators, "dup");
        assert_eq!(finding.rank, None);
    }

    fn file_io(mpi) {
        let finding = first_finding(&planted(mpi, "file_io", 4), FindingKind::FileIo, "write");
        assert_eq!(finding.rank, Some(1));
    }
}

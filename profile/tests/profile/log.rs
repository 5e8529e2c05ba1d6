//! A job's file in a centre's log.

use crate::assert_near;
use flate2::read::GzDecoder;
use fpmpi_profile::analyze;
use fpmpi_profile::log::{Accounting, Record, read_accounting};
use fpmpi_profile::model::{Batch, Finding, FindingKind, Profile};
use fpmpi_profile::synthetic::{self, Builder, Calls};
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};

/// Some of four ranks with eight cores each, which spend half an hour of one in MPI, and half of that waiting.
fn job(ranks: std::ops::Range<u32>) -> Profile {
    synthetic::profile(ranks.map(|rank| {
        let mut ledger = Builder::new(rank, 4, 3600.0);
        ledger.process.submission.cores_per_rank = 8;
        ledger.process.submission.batch =
            Some(Batch { job: "../7".into(), step: Some("0".into()), ..Batch::default() });
        ledger.calls(Calls { wait_s: 900.0, ..Calls::new("MPI_Allreduce", 0x10, 100, 1800.0) });
        ledger
    }))
}

#[test]
fn core_hours_are_those_of_the_ranks_in_the_profile() {
    let mut profile = job(0..4);
    let finding = |seconds| Finding { kind: FindingKind::SlowRank, seconds, ..Finding::default() };
    profile.analysis.findings = vec![finding(360.0), finding(90.0)];
    let whole = Accounting::of(&profile);
    assert_eq!((whole.program.as_str(), whole.cores, whole.findings.len()), ("solver", 32, 1));
    let figures = [whole.core_hours, whole.mpi_core_hours, whole.wait_core_hours, whole.findings[0].core_hours];
    for (figure, expected) in figures.into_iter().zip([32.0, 16.0, 8.0, 4.0]) {
        assert_near(figure, expected);
    }
    assert_eq!(whole.findings[0].kind, "slow_rank");

    let part = Accounting::of(&job(1..2));
    assert_eq!((part.ranks, part.logged_ranks, part.complete), (4, 1, false));
    assert_near(part.core_hours, 8.0);
}

#[test]
fn the_file_is_private_and_is_a_profile_whose_findings_stand() {
    let mut profile = synthetic::profile((0..64).map(|rank| synthetic::stencil(rank, 64)));
    profile.analysis.findings = vec![Finding { site: Some(150), ..Finding::default() }];
    let log = tempfile::tempdir().unwrap();
    let uid = log.path().metadata().unwrap().uid();
    let path = Record::of(&profile).unwrap().write(log.path(), uid).unwrap();

    let accounting = read_accounting(&path).unwrap();
    assert_eq!(accounting, Accounting::of(&profile));
    assert_eq!(path.parent().unwrap(), log.path().join(format!("uid={uid}/date={}", accounting.date)));
    let modes: Vec<_> = path.ancestors().take(3).map(|path| path.metadata().unwrap().mode() & 0o777).collect();
    assert_eq!(modes, [0o600, 0o700, 0o700]);
    assert!(path.metadata().unwrap().len() < 16 << 10);

    let mut logged: Profile = serde_json::from_reader(GzDecoder::new(File::open(path).unwrap())).unwrap();
    analyze(&mut logged);
    assert_eq!(logged.sites[logged.analysis.findings[0].site.unwrap() as usize], profile.sites[150]);
    assert_eq!(logged.routines["MPI_Isend"].bytes_sent, profile.routines["MPI_Isend"].bytes_sent);
}

#[test]
fn only_a_file_with_more_ranks_covers_a_job() {
    let log = tempfile::tempdir().unwrap();
    let (log, uid) = (log.path(), log.path().metadata().unwrap().uid());
    let [whole, first, last] = [0..4, 0..2, 2..4].map(|ranks| Record::of(&job(ranks)).unwrap());
    let path = first.write(log, uid).unwrap();
    assert!(path.file_name().unwrap().to_str().unwrap().starts_with("7.0-"), "{path:?}");
    assert!(!last.is_covered(log, uid));
    assert_eq!(whole.write(log, uid).unwrap(), path);
    assert!(last.is_covered(log, uid));
}

#[test]
fn nothing_is_written_through_a_link_or_where_the_log_is_missing() {
    let (log, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (record, uid) = (Record::of(&job(0..4)).unwrap(), log.path().metadata().unwrap().uid());
    symlink(&elsewhere, log.path().join(format!("uid={uid}"))).unwrap();
    assert!(record.write(log.path(), uid).unwrap_err().to_string().ends_with("not a directory of this user alone"));
    assert!(record.write(&elsewhere.path().join("missing"), uid).is_err());
    assert_eq!(fs::read_dir(elsewhere).unwrap().count(), 0);
}

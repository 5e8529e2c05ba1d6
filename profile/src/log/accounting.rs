//! The figures of one job that a centre adds up.

use crate::model::{Fate, Profile, Rank};
use crate::report::figures::Split;
use crate::words;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// A name is cut to this many characters.
const MAX_NAME_CHARACTERS: usize = 256;

/// One job, as a row. Released fields keep their names and meanings, and a new one needs a default.
///
/// Core-hours are those of the ranks in the profile, so the parts of a job that was logged in parts add up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Accounting {
    pub id: String,
    pub program: String,
    pub user: String,
    pub uid: Option<u32>,
    pub account: Option<String>,
    pub batch_job: Option<String>,
    pub step: Option<String>,
    pub array_job: Option<String>,
    pub array_task: Option<String>,
    /// The day of the start, in UTC, as `2026-03-09`.
    pub date: String,
    pub start_unix_s: u64,
    pub mpi: String,
    pub complete: bool,
    pub ranks: u32,
    /// Fewer than `ranks` where some left no ledger.
    pub logged_ranks: u32,
    pub nodes: u32,
    pub cores: u64,
    /// Of the rank that ran longest.
    pub wall_s: f64,
    pub core_hours: f64,
    /// The part of `core_hours` inside MPI.
    pub mpi_core_hours: f64,
    /// The part of `mpi_core_hours` that was waiting. Calls that never returned are not in it.
    pub wait_core_hours: f64,
    pub findings: Vec<Stake>,
    /// The kinds of its warnings.
    #[serde(default)]
    pub warnings: BTreeSet<String>,
    /// What ended a job that did not finish.
    #[serde(default)]
    pub fate: Option<Fate>,
}

/// What the findings of one kind could save.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stake {
    /// As text, so that kinds of later versions keep their names.
    pub kind: String,
    pub core_hours: f64,
}

pub(super) fn cut(name: &str) -> String {
    name.chars().take(MAX_NAME_CHARACTERS).collect()
}

fn name_of(kind: impl Serialize) -> String {
    serde_json::json!(kind).as_str().unwrap_or_default().to_owned()
}

impl Accounting {
    pub fn of(profile: &Profile) -> Self {
        let (job, batch) = (&profile.job, profile.job.batch.as_ref());
        let cores = if job.cores == 0 { job.ranks.into() } else { job.cores };
        let cores_per_rank = cores as f64 / f64::from(job.ranks.max(1));
        let core_hours = |rank_seconds: f64| rank_seconds * cores_per_rank / 3600.0;
        let total = |of: &dyn Fn(&Rank) -> f64| core_hours(profile.ranks.iter().map(of).sum());
        // A rank's cores are held until the last rank ends.
        let wall_s = profile.ranks.iter().map(|rank| rank.wall_s).fold(0.0, f64::max);

        let mut findings: Vec<Stake> = Vec::new();
        for finding in &profile.analysis.findings {
            let kind = name_of(finding.kind);
            let core_hours = total(&|_| finding.seconds);
            match findings.iter_mut().find(|stake| stake.kind == kind) {
                Some(stake) => stake.core_hours += core_hours,
                None => findings.push(Stake { kind, core_hours }),
            }
        }
        Self {
            id: cut(&job.id),
            program: cut(&job.program),
            user: cut(&job.user),
            uid: job.uid,
            account: batch.and_then(|batch| batch.account.as_deref()).map(cut),
            batch_job: batch.map(|batch| cut(&batch.job)),
            step: batch.and_then(|batch| batch.step.as_deref()).map(cut),
            array_job: batch.and_then(|batch| batch.array_job.as_deref()).map(cut),
            array_task: batch.and_then(|batch| batch.array_task.as_deref()).map(cut),
            date: words::date(job.start_unix_s).split(' ').next().unwrap_or_default().to_owned(),
            start_unix_s: job.start_unix_s,
            mpi: cut(&job.mpi),
            complete: profile.complete,
            ranks: job.ranks,
            logged_ranks: profile.ranks.len() as u32,
            nodes: profile.locality.nodes,
            cores,
            wall_s,
            core_hours: total(&|_| wall_s),
            mpi_core_hours: total(&|rank| rank.wall_s * rank.mpi_share),
            wait_core_hours: total(&|rank| Split::of_rank(rank).waiting),
            findings,
            warnings: profile.analysis.warnings.iter().map(|warning| name_of(warning.kind)).collect(),
            fate: profile.analysis.hang.as_ref().and_then(|hang| hang.fate),
        }
    }
}

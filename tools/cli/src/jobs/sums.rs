//! Adds jobs up by program, user or account.

use super::deaths;
use super::scan::Skipped;
use fpmpi_profile::log::Accounting;
use fpmpi_profile::model::{Fate, FindingKind, WarningKind};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use std::collections::BTreeMap;
use std::str::FromStr;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Key {
    #[value(alias = "programs")]
    Program,
    #[value(alias = "users")]
    User,
    #[value(alias = "accounts")]
    Account,
}

impl Key {
    /// Empty where the job has none.
    pub fn of(self, job: &Accounting) -> &str {
        match self {
            Self::Program => &job.program,
            Self::User => &job.user,
            Self::Account => job.account.as_deref().unwrap_or_default(),
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Program => "Program",
            Self::User => "User",
            Self::Account => "Account",
        }
    }
}

/// The core-hours by which groups are ranked.
#[derive(Clone)]
pub enum Order {
    Total,
    Mpi,
    Waiting,
    AtStake,
    /// Those of jobs that died.
    Lost,
    Finding(String),
}

const OTHER_KIND: &str = "other";

/// Kinds become columns, so those that this version does not know share one.
fn known_kind<Kind: Serialize + DeserializeOwned>(name: &str) -> &str {
    let is_known = serde_json::from_value::<Kind>(json!(name)).is_ok_and(|kind| json!(kind) == name);
    if is_known { name } else { OTHER_KIND }
}

impl FromStr for Order {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text.trim().to_lowercase().replace(['-', ' '], "_").as_str() {
            "total" | "core_hours" => Self::Total,
            "mpi" => Self::Mpi,
            "waiting" | "wait" => Self::Waiting,
            "lost" => Self::Lost,
            "at_stake" => Self::AtStake,
            kind if known_kind::<FindingKind>(kind) == kind => Self::Finding(kind.into()),
            _ => {
                return Err(
                    "it should be mpi, waiting, total, at-stake, lost, or a kind of finding such as load_imbalance",
                );
            }
        })
    }
}

#[derive(Clone, Copy, Default)]
pub struct KindSum {
    pub jobs: u64,
    pub core_hours: f64,
}

#[derive(Default)]
pub struct Group {
    pub jobs: u64,
    pub unfinished_jobs: u64,
    pub core_hours: f64,
    pub mpi_core_hours: f64,
    pub wait_core_hours: f64,
    /// By kind.
    pub findings: BTreeMap<String, KindSum>,
    /// The jobs with a warning and all their core-hours, by its kind.
    pub warnings: BTreeMap<String, KindSum>,
    /// The jobs that died and all their core-hours, by cause.
    pub deaths: BTreeMap<Fate, KindSum>,
}

impl Group {
    fn add(&mut self, job: &Accounting) {
        self.jobs += 1;
        self.unfinished_jobs += u64::from(!job.complete);
        self.core_hours += job.core_hours;
        self.mpi_core_hours += job.mpi_core_hours;
        self.wait_core_hours += job.wait_core_hours;
        if let Some(cause) = deaths::cause(job) {
            let sum = self.deaths.entry(cause).or_default();
            sum.jobs += 1;
            sum.core_hours += job.core_hours;
        }
        for kind in &job.warnings {
            let sum = self.warnings.entry(known_kind::<WarningKind>(kind).into()).or_default();
            sum.jobs += 1;
            sum.core_hours += job.core_hours;
        }
        for stake in &job.findings {
            let sum = self.findings.entry(known_kind::<FindingKind>(&stake.kind).into()).or_default();
            sum.jobs += 1;
            sum.core_hours += stake.core_hours;
        }
    }

    pub fn figure(&self, order: &Order) -> f64 {
        match order {
            Order::Total => self.core_hours,
            Order::Mpi => self.mpi_core_hours,
            Order::Waiting => self.wait_core_hours,
            Order::AtStake => self.findings.values().fold(0.0, |all, sum| all + sum.core_hours),
            Order::Lost => self.lost(),
            Order::Finding(kind) => self.in_kind(kind),
        }
    }

    pub fn in_kind(&self, kind: &str) -> f64 {
        self.findings.get(kind).map_or(0.0, |sum| sum.core_hours)
    }

    pub fn lost_to(&self, cause: Fate) -> f64 {
        self.deaths.get(&cause).map_or(0.0, |sum| sum.core_hours)
    }

    pub fn lost(&self) -> f64 {
        self.deaths.values().fold(0.0, |all, sum| all + sum.core_hours)
    }

    /// Its kinds of finding, most core-hours first.
    pub fn kinds(&self) -> Vec<&str> {
        let mut kinds: Vec<_> = self.findings.keys().map(String::as_str).collect();
        kinds.sort_by(|a, b| self.in_kind(b).total_cmp(&self.in_kind(a)));
        kinds
    }
}

pub struct Sums {
    key: Key,
    all: Group,
    groups: BTreeMap<String, Group>,
    days: Option<(String, String)>,
}

pub struct Ranking {
    pub key: Key,
    pub order: Order,
    pub all: Group,
    /// Greatest first, and by name at a tie.
    pub groups: Vec<(String, Group)>,
    /// The first and the last on which a job started.
    pub days: Option<(String, String)>,
    pub skipped: Skipped,
}

impl Sums {
    pub fn new(key: Key) -> Self {
        Self { key, all: Group::default(), groups: BTreeMap::new(), days: None }
    }

    pub fn add(&mut self, job: &Accounting) {
        self.all.add(job);
        self.groups.entry(self.key.of(job).into()).or_default().add(job);
        let (first, last) = self.days.take().unwrap_or_else(|| (job.date.clone(), job.date.clone()));
        self.days = Some((first.min(job.date.clone()), last.max(job.date.clone())));
    }

    pub fn rank(self, order: Order, skipped: Skipped) -> Ranking {
        let mut groups: Vec<_> = self.groups.into_iter().collect();
        groups.sort_by(|(_, a), (_, b)| b.figure(&order).total_cmp(&a.figure(&order)));
        Ranking { key: self.key, order, all: self.all, groups, days: self.days, skipped }
    }
}

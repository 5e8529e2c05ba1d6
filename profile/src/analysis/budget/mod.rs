//! Where the time went, and what changing it would save. docs/diagnosis.md explains the method.
//!
//! Every second of every rank is in one state ([`states`]), and the mean over the ranks is the budget. Each cause in
//! [`causes`] then charges the seconds that its evidence covers ([`books`]), so no second has two causes. The largest
//! charges are the findings.

mod books;
mod causes;
mod code;
mod network;
mod own_io;
mod phases;
mod roles;
mod run;
mod states;
mod threads;

use super::evidence::Diagnosis;
use crate::model::{Bounds, BudgetEntry, CoresUsed, FindingKind, Profile};
use books::Books;

use run::Run;

/// A shorter run is mostly start-up, and has no findings.
pub const MIN_RUN_S: f64 = 0.1;
/// A finding saves at least this share of the run, and this time.
const MIN_SHARE: f64 = 0.1;
const MIN_SAVING_S: f64 = 0.03;
/// A loss of which nothing is sure to be saved is a finding from this share of the run.
const MIN_SHARE_WITHOUT_A_SURE_SAVING: f64 = 0.25;

#[derive(Default)]
pub struct Accounts {
    pub budget: Vec<BudgetEntry>,
    pub perfect_network: Option<Bounds>,
    pub cores: Option<CoresUsed>,
    /// Those that are worth reporting, the greatest saving first.
    pub diagnoses: Vec<Diagnosis>,
}

pub fn of(profile: &Profile) -> Accounts {
    let Some(run) = Run::of(profile) else { return Accounts::default() };
    let mut books = Books::open(&run);
    for charge in causes::IN_ORDER {
        charge(&run, &mut books);
    }
    let (budget, perfect_network) = (books.budget(&run), Some(network::saving(&run, &books)));
    Accounts {
        budget,
        perfect_network,
        cores: threads::cores_used(&run),
        diagnoses: worth_reporting(&run, books.diagnoses),
    }
}

fn worth_reporting(run: &Run, mut diagnoses: Vec<Diagnosis>) -> Vec<Diagnosis> {
    let recorded_s = run.wall_s - run.mean(|rank| rank.states.paused_s);
    if recorded_s < MIN_RUN_S {
        return Vec::new();
    }
    let matters = |diagnosis: &Diagnosis, run_s: f64| {
        diagnosis.sure_saving_s() >= MIN_SAVING_S.max(MIN_SHARE * run_s)
            || diagnosis.lost_s >= MIN_SAVING_S.max(MIN_SHARE_WITHOUT_A_SURE_SAVING * run_s)
    };
    // A lack of cores stretches the whole run, and must not hide the faults of the program.
    let is_cores = |diagnosis: &Diagnosis| diagnosis.kind == FindingKind::SharedCores;
    let for_cores_s: f64 = diagnoses.iter().filter(|found| is_cores(found)).map(|found| found.lost_s).sum();
    diagnoses.retain(|found| matters(found, if is_cores(found) { recorded_s } else { recorded_s - for_cores_s }));
    diagnoses.sort_by(|a, b| b.saving_s.total_cmp(&a.saving_s));
    diagnoses
}

fn greatest_by<T>(items: impl IntoIterator<Item = T>, of: impl Fn(&T) -> f64) -> Option<T> {
    items.into_iter().reduce(|best, next| if of(&next) > of(&best) { next } else { best })
}

/// 0 for no values.
fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (count, sum) = values.into_iter().fold((0, 0.0), |(count, sum), value| (count + 1, sum + value));
    sum / f64::from(count.max(1))
}

/// 0 for no values.
fn greatest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(0.0, f64::max)
}

/// 0 for no values.
fn least(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().reduce(f64::min).unwrap_or(0.0)
}

//! Who is late, and by how much.
//!
//! A rank that was late because it waited has no more work than the others, so comparing work goes straight to the
//! origin of a chain of waiting. Time queued for a core is left out of that work.

use super::account::Account;
use super::code::{self, Mean};
use super::reason::Pack;
use super::run::Run;
use super::{greatest_by, mean, roles};
use crate::analysis::blame;
use crate::model::{FindingKind, Kind};

/// Ranks stand apart if the gap below them is this share of their lead over the others' mean.
const MIN_GAP: f64 = 0.6;
/// Lateness matters only if it costs the mean rank this share of the run, which allows for the noise in two ranks.
const MIN_MEAN_LOSS: f64 = 0.07;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// The late ranks stand apart from the rest of their role.
    Apart,
    /// Work rises from rank to rank, and the late one is merely the last.
    Slope,
    /// The late ranks are a whole role, and the others have different ones.
    Role,
}

pub struct Lateness<'a> {
    pub shape: Shape,
    pub late: Vec<&'a Account<'a>>,
    /// The ranks that they are compared with.
    pub others: Vec<&'a Account<'a>>,
    /// How much longer a late rank works than one of the others.
    pub lead_s: f64,
}

fn mean_own_s(accounts: &[&Account]) -> f64 {
    mean(accounts.iter().map(|account| account.own_s))
}

impl<'a> Lateness<'a> {
    fn new(shape: Shape, late: &[&'a Account<'a>], others: &[&'a Account<'a>]) -> Self {
        Self { shape, late: late.into(), others: others.into(), lead_s: mean_own_s(late) - mean_own_s(others) }
    }

    /// The ranks with the most work, beside the rest of their role or else beside the other roles.
    pub fn of_the_busiest(run: &'a Run<'a>) -> Option<Self> {
        let (mut role, foreign): (Vec<_>, Vec<_>) = run.workers().partition(|other| other.role == run.busiest().role);
        role.sort_by(|a, b| b.own_s.total_cmp(&a.own_s));
        let most_foreign_s = foreign.iter().map(|account| account.own_s).fold(0.0, f64::max);
        // Another role that is nearly as busy would set the pace as soon as this one were quicker.
        let within = Self::within(run, &role).map(|found| found.at_most(mean_own_s(&found.late) - most_foreign_s));
        let between = (!foreign.is_empty()).then(|| {
            let whole = Self::new(Shape::Role, &role, &foreign);
            whole.at_most(mean_own_s(&role) - most_foreign_s)
        });
        let candidates = [within, between].into_iter().flatten().map(|found| found.with_hidden_lead(run));
        let mut candidates = candidates.filter_map(|found| found.limited_to_idle_time(run));
        // A late rank also raises its role's mean, so it is asked about first.
        let first = candidates.next()?;
        Some(candidates.next().filter(|role| role.saving_s() > 2.0 * first.saving_s()).unwrap_or(first))
    }

    /// A master that keeps even its busiest worker waiting, although it may have less work than that one.
    pub fn of_the_master(run: &'a Run<'a>) -> Option<Self> {
        let alone = |account: &Account| run.accounts.iter().filter(|other| other.role == account.role).count() == 1;
        let busiest = Some(run.busiest()).filter(|busiest| alone(busiest));
        let mut candidates = run.accounts.iter().filter(|account| account.serves).chain(busiest);
        let master = candidates.find(|account| {
            let partners = roles::partners(run.profile, account.rank.rank);
            partners.is_hub && partners.answered >= 2
        })?;
        let others: Vec<_> = run.accounts.iter().filter(|other| other.rank.rank != master.rank.rank).collect();
        let lead_s = others.iter().map(|other| other.rank.wait_s).fold(master.own_s, f64::min);
        Self { shape: Shape::Role, late: vec![master], others, lead_s }.limited_to_idle_time(run)
    }

    /// `role` is in falling order of work.
    fn within(run: &'a Run<'a>, role: &[&'a Account<'a>]) -> Option<Self> {
        let total_s: f64 = role.iter().map(|account| account.own_s).sum();
        let mut late_s = 0.0;
        let split = (1..role.len()).find(|&count| {
            late_s += role[count - 1].own_s;
            let lead_s = late_s / count as f64 - (total_s - late_s) / (role.len() - count) as f64;
            run.matters(lead_s) && role[count - 1].own_s - role[count].own_s >= MIN_GAP * lead_s
        });
        let shape = if split.is_some() || role.len() == 2 { Shape::Apart } else { Shape::Slope };
        let (late, others) = role.split_at_checked(split.unwrap_or(1))?;
        if others.is_empty() {
            return None;
        }
        if late.len() == 1 {
            return Some(Self::new(shape, late, others));
        }
        // A rank that is late for another reason than the latest is left to a finding of its own.
        let pack = Pack::of(run, others);
        let reason = pack.reason(late[0]);
        let (late, unlike): (Vec<_>, Vec<_>) = late.iter().partition(|account| !pack.reason(account).differs(&reason));
        Some(Self::new(shape, &late, &[&unlike, others].concat()))
    }

    /// A rank that the busiest one waits for in some other part of the step, although its total is smaller.
    pub fn behind(run: &'a Run<'a>) -> Option<Self> {
        let is_named =
            |rank| run.findings.iter().any(|found| found.kind != FindingKind::SharedCores && found.names(rank));
        let is_listed = |account: &&Account| run.profile.code.rank(account.rank.rank).is_some();
        let role = || run.workers().filter(|account| account.role == run.busiest().role);
        let blame_s = |account: &&Account| blame::direct_s(account.rank);
        let (pack, waited_s) = (Mean::of(run, role()), run.busiest().rank.wait_s);
        let excess_s = |account: &&'a Account<'a>| code::lead_in_one_stretch_s(run, &Mean::of(run, [*account]), &pack);
        let unnamed = role().filter(is_listed).filter(|account| !is_named(account.rank.rank));
        let suspect = greatest_by(unnamed.filter(|account| run.matters(blame_s(account))), excess_s)?;
        let others: Vec<_> = role().filter(|other| other.rank.rank != suspect.rank.rank).collect();
        let lead_s = code::lead_in_one_stretch_s(run, &Mean::of(run, [suspect]), &Mean::of(run, others.clone()));
        let found = Self { shape: Shape::Apart, late: vec![suspect], others, lead_s: lead_s.min(waited_s) };
        found.limited_to_idle_time(run).filter(|_| suspect.rank.rank != run.busiest().rank.rank)
    }

    fn at_most(&self, limit_s: f64) -> Self {
        Self { lead_s: self.lead_s.min(limit_s), late: self.late.clone(), others: self.others.clone(), ..*self }
    }

    /// Where the others are late in another part of the step, the totals hide some of the lead. One stretch shows it,
    /// as far as the late ranks did wait in their turn.
    fn with_hidden_lead(self, run: &'a Run<'a>) -> Self {
        if self.shape == Shape::Role {
            return self;
        }
        let (late, others) = (Mean::of(run, self.late.clone()), Mean::of(run, self.others.clone()));
        let in_one_s = code::lead_in_one_stretch_s(run, &late, &others);
        let waited_s = mean(self.late.iter().map(|account| account.rank.wait_s));
        Self { lead_s: in_one_s.min(self.lead_s + waited_s).max(self.lead_s), ..self }
    }

    /// Keeps as much of the lead as the others were idle for, if that matters.
    fn limited_to_idle_time(self, run: &Run) -> Option<Self> {
        // A rank's time in files has a finding of its own.
        let idle_s = mean(self.others.iter().map(|account| run.idle_s(account)));
        let in_files_s = run.time_s(&run.sites(|site| run.kind(site) == Kind::File)) * run.accounts.len() as f64;
        let found = Self { lead_s: self.lead_s.min(idle_s - in_files_s / self.others.len().max(1) as f64), ..self };
        // Ranks that share cores also share caches and the cores' units, so small differences mean nothing there.
        let is_computing = mean(found.late.iter().map(|account| account.running_s())) > found.lead_s / 2.0;
        let least = if is_computing && run.found(FindingKind::SharedCores).is_some() {
            3.0 * MIN_MEAN_LOSS
        } else {
            MIN_MEAN_LOSS
        };
        (run.matters(found.saving_s()) && found.mean_loss_s() >= least * run.wall_with_cores_s()).then_some(found)
    }

    /// What the mean rank waits for it, which is also what sharing the surplus among all would save.
    pub fn mean_loss_s(&self) -> f64 {
        self.lead_s * self.others.len() as f64 / (self.late.len() + self.others.len()) as f64
    }

    /// A few late ranks could be brought down to the others' work. Where most are late, it can only be shared out.
    pub fn saving_s(&self) -> f64 {
        if self.late.len() <= self.others.len() { self.lead_s } else { self.mean_loss_s() }
    }
}

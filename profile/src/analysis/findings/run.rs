//! The figures that all rules share.

use super::account::Account;
use super::{greatest_by, mean, roles};
use crate::analysis::share;
use crate::model::{Finding, FindingKind, Kind, Profile, Rank, Site, Spread};
use crate::words;
use std::cell::OnceCell;

/// A finding could save at least this share of the run, and this time.
const MIN_SHARE: f64 = 0.1;
const MIN_SAVING_S: f64 = 0.03;

/// A site, and its index in the profile.
pub type Indexed<'a> = (u32, &'a Site);

/// Times are means over the ranks, unless they say otherwise.
pub struct Run<'a> {
    pub profile: &'a Profile,
    /// Of the rank that ran longest.
    pub wall_s: f64,
    /// Turns a sum over ranks and threads into a mean of wall time.
    pub scale: f64,
    /// In rank order, and never empty.
    pub accounts: Vec<Account<'a>>,
    /// The place in `accounts` of the rank with the most work of its own.
    busiest: usize,
    /// What the rules have found so far, and the time in MPI that it accounts for.
    pub findings: Vec<Finding>,
    pub explained_s: f64,
    /// See `Code::telling_frames`.
    telling_frames: OnceCell<Vec<Vec<u32>>>,
}

impl<'a> Run<'a> {
    pub fn of(profile: &'a Profile) -> Option<Self> {
        let ranks = || profile.ranks.iter();
        let wall_s = ranks().map(|rank| rank.wall_s).fold(0.0, f64::max);
        let in_mpi_s: f64 = ranks().map(|rank| rank.mpi_s.min(rank.wall_s * rank.mpi_share)).sum();
        let mut accounts: Vec<_> = ranks().map(|rank| Account::of(profile, rank)).collect();
        let busiest = greatest_by(0..accounts.len(), |&index| accounts[index].own_s)?;
        roles::assign(profile, &mut accounts, busiest);
        Some(Self {
            profile,
            wall_s,
            scale: profile.mean(share(in_mpi_s, ranks().map(|rank| rank.mpi_s).sum())),
            accounts,
            busiest,
            findings: Vec::new(),
            explained_s: 0.0,
            telling_frames: OnceCell::new(),
        })
    }

    pub fn busiest(&self) -> &Account<'a> {
        &self.accounts[self.busiest]
    }

    /// The ranks whose waiting is a loss.
    pub fn workers(&self) -> impl Iterator<Item = &Account<'a>> + Clone {
        self.accounts.iter().filter(|account| !account.serves)
    }

    /// Time in calls that were not recorded looks like work, so ranks compare only if all or none paused.
    pub fn ranks_compare(&self) -> bool {
        self.accounts.iter().all(|account| account.rank.paused == self.accounts[0].rank.paused)
    }

    /// How long a rank did no work. One that is done early waits inside `MPI_Finalize`, after its wall time.
    pub fn idle_s(&self, account: &Account) -> f64 {
        let end_s = if self.profile.complete { self.wall_s } else { account.rank.wall_s };
        let is_hung = account.rank.unfinished.is_some();
        let idle_s = (end_s - account.work_s).max(0.0);
        if is_hung { idle_s.min(account.rank.mpi_s) } else { idle_s }
    }

    /// The idle time that no finding accounts for yet.
    pub fn unexplained_s(&self) -> f64 {
        (mean(self.workers().map(|account| self.idle_s(account))) - self.explained_s).max(0.0)
    }

    /// The waiting that is due to unequal totals of work or to what has been found, and so is no cost of the calls.
    pub fn wait_of_other_cause_s(&self) -> f64 {
        let surplus_s = self.busiest().work_s - mean(self.accounts.iter().map(|account| account.work_s));
        self.explained_s.max(if self.ranks_compare() { surplus_s } else { 0.0 })
    }

    pub fn found(&self, kind: FindingKind) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.kind == kind)
    }

    /// How long the run would be if it had cores, which is what other faults are measured against.
    pub fn wall_with_cores_s(&self) -> f64 {
        self.wall_s - self.found(FindingKind::SharedCores).map_or(0.0, |finding| finding.seconds)
    }

    pub fn matters(&self, saving_s: f64) -> bool {
        saving_s >= MIN_SAVING_S.max(MIN_SHARE * self.wall_with_cores_s())
    }

    /// `31% of the run`, with which every finding's sentence starts.
    pub fn part(&self, seconds: f64) -> String {
        format!("{} of the run", words::percent(share(seconds, self.wall_s)))
    }

    pub fn kind(&self, site: &Site) -> Kind {
        self.profile.routines.get(&site.routine).map_or(Kind::Other, |routine| routine.kind)
    }

    pub fn polls(&self, site: &Site) -> bool {
        self.profile.routines.get(&site.routine).is_some_and(|routine| routine.successful.is_some())
    }

    pub fn site(&self, index: u32) -> Option<&'a Site> {
        self.profile.sites.get(index as usize)
    }

    pub fn sites(&self, chosen: impl Fn(&Site) -> bool) -> Vec<Indexed<'a>> {
        (0..).zip(&self.profile.sites).filter(|(_, site)| chosen(site)).collect()
    }

    pub fn time_s(&self, sites: &[Indexed]) -> f64 {
        self.scale * sites.iter().map(|(_, site)| site.time_s.sum).sum::<f64>()
    }

    pub fn wait_s(&self, sites: &[Indexed]) -> f64 {
        self.scale * sites.iter().map(|(_, site)| site.wait_s.sum).sum::<f64>()
    }

    /// What all ranks but one have together, if each has this much.
    pub fn of_the_others(&self, mean_s: f64) -> f64 {
        mean_s * (self.accounts.len() - 1) as f64
    }

    /// The work of all ranks but one, which is the most that one rank can have waited for.
    pub fn others_work_s(&self) -> f64 {
        self.of_the_others(mean(self.accounts.iter().map(|account| account.work_s)))
    }

    /// The rank with the greatest figure, if that is well above the mean.
    pub fn standing_out(&self, spread: &Spread<f64>) -> Option<&'a Rank> {
        self.profile.rank(spread.max_rank).filter(|_| spread.max >= 1.5 * self.profile.mean(spread.sum))
    }

    pub fn telling_frames(&self, path: u32) -> &[u32] {
        let all = self.telling_frames.get_or_init(|| self.profile.code.telling_frames());
        all.get(path as usize).map_or(&[], Vec::as_slice)
    }
}

//! Findings about ranks that others wait for: what kept them, and in which code.

use super::account::Account;
use super::code::{self, Difference, Mean, own_work_s};
use super::lateness::{Lateness, Shape};
use super::names::{self, Place};
use super::run::Run;
use super::{Found, greatest_by, mean, roles, stall};
use crate::analysis::share;
use crate::model::{Finding, FindingKind, Kind};
use crate::words::{percent, seconds};

/// Without the scheduler's figures, a rank with less processor time than this share of its run did not just compute.
const MIN_PROCESSOR_SHARE: f64 = 0.75;
/// Ranks that poll where the late one does not, and work less than this share of the run, get the finding on polling.
const MAX_POLLER_WORK: f64 = 0.1;

/// A role whose lead is more than this share of its work cannot lose that lead and still do its job.
const MAX_ROLE_SURPLUS: f64 = 0.75;

pub fn latest(run: &Run) -> Option<Found> {
    let candidates = [Lateness::of_the_master(run), Lateness::of_the_busiest(run)].into_iter().flatten();
    let case = Case::of(run, greatest_by(candidates, Lateness::saving_s).filter(|_| run.ranks_compare())?);
    let late = case.lateness.late[0].rank.rank;
    let polls_too = |place: Place| run.profile.code.rank(late).is_some_and(|own| own.site(place.index).is_some());
    let only_poll = case.waiting.is_some_and(|place| run.polls(place.site) && !polls_too(place))
        && (run.profile.code.ranks.is_empty()
            || case.of_others(|account| account.own_s) < MAX_POLLER_WORK * run.wall_s);
    (!only_poll).then(|| case.found())
}

pub fn behind_the_latest(run: &Run) -> Option<Found> {
    Some(Case::of(run, Lateness::behind(run).filter(|_| run.ranks_compare())?).found())
}

pub struct Case<'a> {
    pub run: &'a Run<'a>,
    pub lateness: Lateness<'a>,
    /// Most of the lead is time in which the late ranks were neither running nor queued.
    pub is_blocked: bool,
    pub difference: Difference<'a>,
    /// Where the others wait; none if that is `MPI_Finalize` or all over the program.
    pub waiting: Option<Place<'a>>,
}

impl<'a> Case<'a> {
    fn of(run: &'a Run<'a>, lateness: Lateness<'a>) -> Self {
        let (late, others) = (Mean::of(run, lateness.late.clone()), Mean::of(run, lateness.others.clone()));
        let more_s = |of: fn(&Account) -> f64| {
            mean(lateness.late.iter().map(|account| of(account)))
                - mean(lateness.others.iter().map(|account| of(account)))
        };
        let (blocked_s, running_s) = (more_s(|account| account.blocked_s), more_s(|account| account.running_s()));
        let is_blocked = blocked_s > running_s && blocked_s >= lateness.lead_s / 3.0;
        let stretch = code::longer_stretch(run, &late, &others, own_work_s);
        // Another role runs none of these functions, so one that is far longer than the lead, or lies mostly in other
        // stretches, is just this role's work. That does not hold for a master, all of whose work may keep its
        // workers waiting.
        let is_master = lateness.late.len() == 1 && lateness.others.len() > 1;
        let is_comparable = lateness.shape != Shape::Role || is_master;
        let end = stretch.and_then(|stretch| stretch.of.before?.path).filter(|_| !is_comparable);
        let chief = end.map(|path| late.chiefly_before(path));
        let function =
            code::longer_function(run, chief.as_ref().unwrap_or(&late), |row| others.function(row.index).time_s);
        let function = function.filter(|function| is_comparable || function.seconds < 1.5 * lateness.lead_s);
        let difference = Difference { function: function.filter(|_| !is_blocked), stretch }.explaining(lateness.lead_s);
        let waiting = code::waiting_place(run, &others, &late, lateness.lead_s);
        Self { run, lateness, is_blocked, difference, waiting }
    }

    fn of_late(&self, figure: impl Fn(&Account) -> f64) -> f64 {
        mean(self.lateness.late.iter().map(|account| figure(account)))
    }

    fn of_others(&self, figure: impl Fn(&Account) -> f64) -> f64 {
        mean(self.lateness.others.iter().map(|account| figure(account)))
    }

    pub fn whom(&self) -> String {
        names::ranks(self.run, self.lateness.late.iter().map(|account| account.rank))
    }

    /// `the others`, or the one rank that there is.
    fn others(&self) -> String {
        match (&self.lateness.others[..], self.lateness.shape) {
            ([only], _) => format!("rank {}", only.rank.rank),
            (others, Shape::Role) => names::ranks(self.run, others.iter().map(|account| account.rank)),
            (others, _) if others.len() + self.lateness.late.len() < self.run.accounts.len() => {
                "the others of that role".into()
            }
            _ => "the others".into(),
        }
    }

    /// `; they wait in MPI_Allreduce at cg.c:88`, or nothing.
    pub fn where_they_wait(&self) -> String {
        let they = match &self.lateness.others[..] {
            [only] => format!("rank {} waits", only.rank.rank),
            _ => "the others wait".into(),
        };
        let early_s = self.run.wall_s - self.of_others(|account| account.rank.wall_s);
        match self.waiting {
            _ if self.run.profile.complete && early_s > self.lateness.lead_s / 2.0 => {
                format!("; {they} in MPI_Finalize")
            }
            Some(place) => format!("; {they} in {}", place.call()),
            None => String::new(),
        }
    }

    /// Whether the late rank does for all what nobody else does at all, while they have nothing to do.
    pub fn is_serial(&self) -> bool {
        let (run, [late]) = (self.run, &self.lateness.late[..]) else { return false };
        let (Some(waiting), rank) = (self.waiting, late.rank.rank) else { return false };
        let Difference { function, stretch } = self.difference;
        let only_it_runs = function.map(|function| function.is_exclusive());
        let others_skip_stretch = stretch.is_some_and(|stretch| stretch.is_exclusive());
        // Away from the root, the wait in a broadcast or scatter is put down to the root.
        let blamed = waiting.site.late_ranks.first().filter(|late| late.wait_s > waiting.site.wait_s.sum / 2.0);
        let is_root = run.kind(waiting.site) == Kind::Rooted && blamed.is_some_and(|late| late.rank == rank);
        let is_hub = self.lateness.shape == Shape::Role
            && self.lateness.others.len() > 1
            && roles::partners(run.profile, rank).is_hub;
        let holds_barrier = rank == 0 && waiting.site.routine == "MPI_Barrier" && others_skip_stretch;
        is_hub || ((is_root || holds_barrier) && only_it_runs.unwrap_or(others_skip_stretch))
    }

    /// Whether the surplus is part of the job's common work, which can be shared out but not dropped: more of what the
    /// others do too, or nearly all that a role does.
    fn is_common_work(&self) -> bool {
        let is_common = match self.lateness.shape {
            Shape::Role => self.lateness.lead_s > MAX_ROLE_SURPLUS * self.of_late(|account| account.own_s),
            Shape::Slope => true,
            Shape::Apart => self.difference.function.is_some_and(|function| !function.is_exclusive()),
        };
        is_common && !self.is_blocked && !self.is_serial() && !self.is_one_node()
    }

    fn saving_s(&self) -> f64 {
        if self.is_common_work() { self.lateness.mean_loss_s() } else { self.lateness.saving_s() }
    }

    /// Whether the late ranks are most of one node's, in a job on several.
    fn is_one_node(&self) -> bool {
        let (late, host) = (&self.lateness.late, &self.lateness.late[0].rank.host);
        let on_node = self.run.workers().filter(|account| account.rank.host == *host).count();
        let is_elsewhere = |account: &&Account| account.rank.host != *host;
        late.len() > 1
            && 4 * late.len() >= 3 * on_node
            && !late.iter().any(is_elsewhere)
            && self.lateness.others.iter().any(is_elsewhere)
    }

    /// Whether a late rank used little processor time, and nothing says if it was queued or blocked.
    fn is_unknown(&self) -> bool {
        self.lateness.late.iter().any(|Account { rank, .. }| {
            let processor_s = rank.user_s + rank.system_s;
            rank.cores.is_none() && processor_s > 0.0 && processor_s < MIN_PROCESSOR_SHARE * rank.wall_s
        })
    }

    fn kind_and_advice(&self) -> (FindingKind, String) {
        let Lateness { shape, late, .. } = &self.lateness;
        let shared = match self.saving_s() > self.lateness.mean_loss_s() {
            true => format!("If it can only be shared out, that saves {}.", seconds(self.lateness.mean_loss_s())),
            false => "The saving is that of sharing it evenly.".into(),
        };
        let (kind, advice) = match (shape, late.len()) {
            _ if self.is_unknown() => (
                FindingKind::Unexplained,
                "The cause is not known: that time was not all spent computing, and the profile cannot tell a lack of \
                 cores from files or sleep. Check the ranks' binding first."
                    .into(),
            ),
            _ if self.is_serial() => (
                FindingKind::SerialRoot,
                "Share out what this rank does alone, do it less often, or let the other ranks work meanwhile.".into(),
            ),
            _ if self.is_blocked => (
                FindingKind::Blocked,
                "Look there for reading or writing files, sleeping, a lock, a wait for a GPU or paging (strace -T shows \
                 the system calls), and do it less often or in the background."
                    .into(),
            ),
            (Shape::Role, count) => (
                if count == 1 { FindingKind::SlowRank } else { FindingKind::LoadImbalance },
                format!("Move work or ranks between the roles, so that each takes as long for a step. {shared}"),
            ),
            _ if self.is_one_node() => (
                FindingKind::SlowNode,
                "Run again without this node. If the same ranks are late elsewhere, they have more work; if not, the \
                 node's processors or memory are slow."
                    .into(),
            ),
            (Shape::Apart, 1) => (
                FindingKind::SlowRank,
                format!("Find out why this rank has more to do there, and drop that work or give some to the others. {shared}"),
            ),
            _ => (
                FindingKind::LoadImbalance,
                format!("Divide that work by its cost rather than its size, or in smaller pieces on demand. {shared}"),
            ),
        };
        (kind, advice)
    }

    pub fn evidence(&self) -> String {
        let (late_s, others_s) = (self.of_late(|account| account.work_s), self.of_others(|account| account.work_s));
        let on_average = |count: usize| if count > 1 { " on average" } else { "" };
        let mut evidence = format!(
            "Outside MPI, {} spent {}{}, and {} spent {}{}.",
            self.whom(),
            seconds(late_s),
            on_average(self.lateness.late.len()),
            self.others(),
            seconds(others_s),
            on_average(self.lateness.others.len()),
        );
        evidence += &if self.lateness.late.iter().all(|account| account.rank.cores.is_some()) {
            let part = |of: fn(&Account) -> f64| percent(share(self.of_late(of), late_s));
            format!(
                " Of the former, {} was on a core, {} queued for one and {} blocked.",
                part(|account| account.running_s()),
                part(|account| account.work_s - account.own_s),
                part(|account| account.blocked_s)
            )
        } else {
            " Whether that was on a core was not recorded.".into()
        };
        evidence + &self.difference.evidence()
    }

    fn summary(&self, kind: FindingKind) -> String {
        let (is_one, code) = (self.lateness.late.len() == 1, self.difference.words());
        let verb = |one: &'static str, several: &'static str| if is_one { one } else { several };
        let more = seconds(self.difference.seconds(self.lateness.lead_s));
        let does = match kind {
            FindingKind::SerialRoot if self.is_blocked => format!("is blocked alone for {more} {code}"),
            FindingKind::SerialRoot => format!("works alone for {more} {code}"),
            FindingKind::Blocked => {
                format!("{} blocked for {more} more than {} {code}", verb("is", "are"), self.others())
            }
            _ => format!("{} {more} more than {} {code}", verb("spends", "each spend"), self.others()),
        };
        let role = match self.lateness.shape {
            Shape::Role if kind != FindingKind::SerialRoot => verb("has another role and ", "have another role and "),
            _ => "",
        };
        let part = self.run.part(self.saving_s());
        format!("{part} is lost waiting for {}, which {role}{does}{}.", self.whom(), self.where_they_wait())
    }

    fn found(&self) -> Found {
        let finding = stall::in_work(self).unwrap_or_else(|| {
            let (kind, advice) = self.kind_and_advice();
            let (seconds, code) = (self.saving_s(), self.difference.location());
            Finding {
                kind,
                seconds,
                summary: self.summary(kind),
                evidence: self.evidence(),
                advice,
                code,
                ..Finding::default()
            }
        });
        let finding = Finding { site: self.waiting.map(|place| place.index), ..finding };
        // Ranks of other roles wait for the late ones too.
        let workers = self.run.workers().count() as f64;
        let explains_s = self.lateness.lead_s * (1.0 - self.lateness.late.len() as f64 / workers);
        let mut finding = finding.about(self.lateness.late.iter().map(|account| account.rank));
        if matches!(finding.kind, FindingKind::SlowNode | FindingKind::LoadImbalance) {
            finding.rank = greatest_by(&self.lateness.late, |account| account.own_s).map(|account| account.rank.rank);
        }
        Found { finding, explains_s }
    }
}

//! Where one rank's wall time went.

use crate::analysis::{share, useful_s};
use crate::model::{Breakdown, CoreUse, Profile, Rank};

/// The most that one turn of a loop around a poll is taken to need. Beyond that it is work.
const POLL_LOOP_S: f64 = 200e-9;

/// See [`Account::with_cores`].
const MIN_SEEN_BLOCKED: f64 = 0.3;

pub struct Account<'a> {
    pub rank: &'a Rank,
    /// The same for ranks that do the same job.
    pub role: usize,
    /// It hands out work or serves requests, so its waiting is no loss.
    pub serves: bool,
    /// Its time outside MPI.
    pub work_s: f64,
    /// What that would have been with a core for each of its threads.
    pub own_s: f64,
    /// The part of `own_s` in which none of its threads ran.
    pub blocked_s: f64,
    /// How long it was kept from a core, inside MPI or outside.
    pub queued_s: f64,
    /// The share that a hypervisor took of its time awake, from work and from spinning in MPI alike.
    pub stolen_share: f64,
}

impl<'a> Account<'a> {
    pub fn of(profile: &'a Profile, rank: &'a Rank) -> Self {
        // What follows the last call of an unfinished rank belongs to the hang.
        let last_call = rank.unfinished.as_ref().and_then(|state| state.last_call.as_ref());
        let hung_s = last_call.filter(|_| rank.in_call.is_none()).map_or(0.0, |call| call.seconds);
        let polling_s = profile.code.rank(rank.rank).map_or(0.0, |breakdown| poll_loops_s(profile, breakdown));
        let work_s = (useful_s(rank) - hung_s - polling_s).max(0.0);
        let (role, serves, blocked_s, queued_s, stolen_share) = Default::default();
        let account = Self { rank, role, serves, work_s, own_s: work_s, blocked_s, queued_s, stolen_share };
        match &rank.cores {
            Some(cores) => account.with_cores(cores, hung_s),
            None => account,
        }
    }

    fn with_cores(self, cores: &CoreUse, hung_s: f64) -> Self {
        let in_mpi_s = self.rank.wall_s - self.work_s;
        let blocked_s = (cores.blocked_s - cores.stolen_s).max(0.0);
        // Some kernels count a throttled thread as blocked.
        let throttled_s = cores.throttled_s.unwrap_or(0.0).min(cores.queued_s + blocked_s);
        let held_back_s = (throttled_s - cores.queued_s).max(0.0);
        let mut queued_s = cores.queued_s + held_back_s + cores.stolen_s;
        let stolen_share = share(cores.stolen_s, cores.stolen_s + cores.running_s);
        let work_stolen_s = stolen_share * (self.work_s - cores.work_blocked_s - cores.work_queued_s).max(0.0);
        let mut own_s = (self.work_s - (cores.work_queued_s + work_stolen_s).max(queued_s - in_mpi_s)).max(0.0);
        // Sampling misses some of the blocking in work. Most MPIs spin, so where it found much, all of it lies there.
        let is_in_work = cores.work_blocked_s >= MIN_SEEN_BLOCKED * blocked_s;
        let in_work_s = if is_in_work { blocked_s } else { cores.work_blocked_s };
        let not_running_s = (in_work_s - hung_s).max(blocked_s - in_mpi_s) - held_back_s;
        let not_running_s = not_running_s.clamp(0.0, own_s);
        // A thread that waits for its process's other threads is not blocked.
        let blocked_s = (not_running_s - cores.others_running_s - cores.others_queued_s).max(0.0);

        if cores.busy_threads > 1 {
            let each_other_s = cores.others_running_s / f64::from(cores.busy_threads - 1);
            let with_cores_s = (own_s - not_running_s).max(each_other_s) + blocked_s;
            let lost_s = (own_s - with_cores_s).clamp(0.0, cores.others_queued_s.max(0.0));
            (own_s, queued_s) = (own_s - lost_s, queued_s + lost_s);
        }
        Self { own_s, blocked_s, queued_s, stolen_share, ..self }
    }

    /// The part of `own_s` on a core.
    pub fn running_s(&self) -> f64 {
        self.own_s - self.blocked_s
    }
}

/// The time between polls that found nothing, which is waiting although it lies outside MPI.
fn poll_loops_s(profile: &Profile, breakdown: &Breakdown) -> f64 {
    let polls = |index: u32| {
        let routine = profile.sites.get(index as usize).and_then(|site| profile.routines.get(&site.routine));
        routine.is_some_and(|routine| routine.successful.is_some())
    };
    let sites = breakdown.sites.iter().filter(|site| polls(site.index));
    sites.map(|site| (site.work_s - site.uneven_s).max(0.0).min(site.calls * POLL_LOOP_S)).sum()
}

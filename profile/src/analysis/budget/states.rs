//! Splits one rank's time into states that exclude each other.

use super::own_io::OwnIo;
use crate::analysis::share;
use crate::model::{CallShare, CoreUse, Kind, Part, Profile, Rank};

/// The most that one turn of a loop around a poll is taken to need. Beyond that it is computing.
const POLL_LOOP_S: f64 = 200e-9;
/// Samples miss some of the blocking outside MPI. Most MPIs spin, so where they found this share, all of it lies there.
const MIN_SEEN_BLOCKED: f64 = 0.3;

/// One rank's time from MPI_Init to the end of the job's last rank. The fields up to `paused_s` add up to that.
#[derive(Clone, Copy, Debug, Default)]
pub struct States {
    pub computing_s: f64,
    pub file_io_s: f64,
    pub blocked_s: f64,
    pub queued_s: f64,
    pub transfer_s: f64,
    pub waiting_s: f64,
    /// In a job that did not finish: the call that never returned, and the time after this rank's end.
    pub unfinished_s: f64,
    pub paused_s: f64,
    /// The part of `waiting_s` that lies between polls, and so outside MPI.
    pub poll_loops_s: f64,
    /// The part of the time outside MPI that followed the last call of a rank that did not finish.
    pub after_last_call_s: f64,
    /// The part of `file_io_s` that lies outside MPI, and the part of that in which the rank was blocked.
    pub own_io_s: f64,
    pub blocked_on_files_s: f64,
    /// How long the rank was kept from a core, inside MPI or outside.
    pub all_queued_s: f64,
}

impl States {
    /// `wall_s` is the job's, and `polls` comes from [`polling_sites`].
    pub fn of(profile: &Profile, rank: &Rank, wall_s: f64, most_formatting_s: f64, polls: &[bool]) -> Self {
        let in_mpi_s = rank.wall_s * rank.mpi_share.clamp(0.0, 1.0);
        let unreturned_s = rank.in_call.as_ref().map_or(0.0, |call| call.seconds).min(in_mpi_s);
        let in_calls_s = in_mpi_s - unreturned_s;
        // With several threads, the sums over their calls are longer than the rank's time in MPI.
        let file_io_s = in_calls_s * share(mpi_io_s(profile, rank), rank.mpi_s);
        let waiting_s = (in_calls_s * share(waiting_s(profile, rank), rank.mpi_s)).min(in_calls_s - file_io_s);
        let paused_s = rank.paused_s.min(rank.wall_s - in_mpi_s);
        let outside_s = rank.wall_s - in_mpi_s - paused_s;
        let poll_loops_s = all_poll_loops_s(profile, rank, polls).min(outside_s);
        let last_call = rank.unfinished.as_ref().and_then(|state| state.last_call.as_ref());

        let mut states = Self {
            computing_s: outside_s - poll_loops_s,
            file_io_s,
            transfer_s: in_calls_s - file_io_s - waiting_s,
            waiting_s: waiting_s + poll_loops_s,
            unfinished_s: unreturned_s,
            paused_s,
            poll_loops_s,
            after_last_call_s: last_call.filter(|_| rank.in_call.is_none()).map_or(0.0, |call| call.seconds),
            ..Self::default()
        };
        if profile.complete {
            states.waiting_s += wall_s - rank.wall_s;
        } else {
            states.unfinished_s += wall_s - rank.wall_s;
        }
        if let Some(cores) = &rank.cores {
            states.split_off_time_without_a_core(cores, rank.wall_s, sampled_s(rank));
        }
        if let Some(io) = &rank.io {
            let OwnIo { on_core_s, blocked_s } =
                OwnIo::of(rank, io, states.computing_s, states.blocked_s, most_formatting_s);
            states.computing_s -= on_core_s;
            states.blocked_s -= blocked_s;
            states.blocked_on_files_s = blocked_s;
            states.own_io_s = on_core_s + blocked_s;
            states.file_io_s += states.own_io_s;
        }
        states
    }

    /// Moves the time that was queued or blocked out of `computing_s`.
    fn split_off_time_without_a_core(&mut self, cores: &CoreUse, wall_s: f64, sampled_s: f64) {
        let outside_s = self.computing_s;
        let elsewhere_s = wall_s - outside_s;
        // The kernel counts as blocked what a hypervisor took, and on some systems what a cgroup's quota held back.
        let all_blocked_s = (cores.blocked_s - cores.stolen_s).max(0.0);
        let throttled_s = cores.throttled_s.unwrap_or(0.0).min(cores.queued_s + all_blocked_s);
        let held_back_s = (throttled_s - cores.queued_s).max(0.0);
        self.all_queued_s = cores.queued_s + held_back_s + cores.stolen_s;

        // Between short calls, the queueing outside MPI is an estimate. Samples show what the rank surely ran there.
        let seen_queued_s = cores.compute_queued_s.min(outside_s - sampled_s).max(0.0);
        let awake_s = (outside_s - cores.compute_blocked_s - seen_queued_s).max(0.0);
        let stolen_s = awake_s * share(cores.stolen_s, cores.stolen_s + cores.running_s);
        self.queued_s = (seen_queued_s + stolen_s).max(self.all_queued_s - elsewhere_s).min(outside_s);

        let is_all_outside = self.paused_s == 0.0 && cores.compute_blocked_s >= MIN_SEEN_BLOCKED * all_blocked_s;
        let seen_s = if is_all_outside { all_blocked_s } else { cores.compute_blocked_s };
        let off_core_s =
            (seen_s.max(all_blocked_s - elsewhere_s) - held_back_s).min(outside_s - self.queued_s).max(0.0);
        // A thread that waits for its process's other threads is not blocked: the rank computes.
        self.blocked_s = (off_core_s - cores.others_running_s - cores.others_queued_s).max(0.0);

        if cores.busy_threads > 1 {
            let own_s = outside_s - self.queued_s;
            // The first thread may only start and join the busy ones.
            let is_busy_too = 10.0 * cores.running_s >= cores.others_running_s / f64::from(cores.busy_threads);
            let each_other_thread_s = cores.others_running_s / f64::from(cores.busy_threads - u32::from(is_busy_too));
            let with_cores_s = (own_s - off_core_s).max(each_other_thread_s) + self.blocked_s;
            let lost_s = (own_s - with_cores_s).min(cores.others_queued_s).max(0.0);
            self.queued_s += lost_s;
            self.all_queued_s += lost_s;
        }
        self.computing_s = (outside_s - self.queued_s - self.blocked_s).max(0.0);
    }

    /// What the rank has to do outside MPI, and would take as long for with a core to itself. The time after the last
    /// call of a rank that did not finish belongs to its hang.
    pub fn own_s(&self) -> f64 {
        (self.computing_s + self.blocked_s - self.after_last_call_s).max(0.0)
    }

    /// In the budget's order.
    pub fn parts(&self) -> [(Part, f64); 7] {
        [
            (Part::Computing, self.computing_s),
            (Part::FileIo, self.file_io_s),
            (Part::Blocked, self.blocked_s),
            (Part::Queued, self.queued_s),
            (Part::Transfer, self.transfer_s),
            (Part::Waiting, self.waiting_s + self.unfinished_s),
            (Part::Paused, self.paused_s),
        ]
    }
}

/// The time in sampled functions, if it is known to be that of one thread.
fn sampled_s(rank: &Rank) -> f64 {
    rank.sampled.as_ref().filter(|_| rank.threads <= 1).map_or(0.0, |sampled| sampled.time_s)
}

/// A profile with only the format's fixed fields has waiting by routine and none by rank, so each rank gets its share.
fn waiting_s(profile: &Profile, rank: &Rank) -> f64 {
    if !profile.job.fpmpi.is_empty() || rank.wait_s > 0.0 {
        return rank.wait_s;
    }
    let routines = || profile.called_routines().map(|(_, routine)| routine);
    rank.mpi_s * share(routines().map(|row| row.wait_s.sum).sum(), routines().map(|row| row.time_s.sum).sum())
}

/// The time in MPI-IO. Of a rank without a breakdown, it is only known whether it had the most in each routine.
fn mpi_io_s(profile: &Profile, rank: &Rank) -> f64 {
    if let Some(breakdown) = profile.code.rank(rank.rank) {
        let is_io = |site: u32| profile.routine_at(site).is_some_and(|routine| routine.kind == Kind::File);
        return breakdown.sites.iter().filter(|site| is_io(site.index)).map(|site| site.time_s).sum();
    }
    let others = (profile.ranks.len() as f64 - 1.0).max(1.0);
    let times = profile.routines.values().filter(|routine| routine.kind == Kind::File).map(|routine| routine.time_s);
    times.map(|time| if time.max_rank == rank.rank { time.max } else { (time.sum - time.max) / others }).sum()
}

/// The time between a site's polls that found nothing, which is waiting although it lies outside MPI.
pub fn poll_loops_s(site: &CallShare) -> f64 {
    (site.compute_s - site.uneven_s).max(0.0).min(site.calls * POLL_LOOP_S)
}

/// Whether each site polls. It is worked out once, since a job may have a million ranks.
pub fn polling_sites(profile: &Profile) -> Vec<bool> {
    let routines = profile.sites.iter().map(|site| profile.routines.get(&site.routine));
    routines.map(|routine| routine.is_some_and(|routine| routine.successful.is_some())).collect()
}

fn all_poll_loops_s(profile: &Profile, rank: &Rank, polls: &[bool]) -> f64 {
    let breakdown = profile.code.rank(rank.rank).or_else(|| Some(&profile.code.role(rank.role)?.mean));
    let polls = |site: u32| polls.get(site as usize) == Some(&true);
    let sites = breakdown.into_iter().flat_map(|breakdown| &breakdown.sites).filter(|site| polls(site.index));
    sites.map(poll_loops_s).sum()
}

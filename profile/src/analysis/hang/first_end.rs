//! Which rank of an unfinished job ended first.
//!
//! A rank that exits, aborts or gets a signal that it can catch writes that into its ledger. One that is killed or
//! crashes writes nothing, and a launcher may kill the others within a moment. So the evidence is weighed, strongest
//! first, and what is only likely is marked so.

use super::{RankState, state_of, stuck_call};
use crate::model::{Activity, Call, Ending, Gather, Kind, Profile, Rank, Unfinished};
use crate::words;

/// A rank marks its ledger four times a second. One whose marks stop this long before another's had ended by then.
const SILENCE_S: f64 = 0.9;
/// Ranks whose last signs of life are this close ended together.
const TOGETHER_S: f64 = 0.3;

/// A launcher that has lost a rank stops the others within this time.
const ABSENT_S: f64 = 2.0;

/// The status of the `timeout` command once it has stopped the launcher.
const TIMED_OUT: i32 = 124;

/// The error of a receive whose buffer is too small.
const TRUNCATION: &str = "MPI_ERR_TRUNCATE";

/// The signals by which a rank is killed or crashes.
const DEADLY_SIGNALS: [i32; 6] =
    [libc::SIGILL, libc::SIGABRT, libc::SIGBUS, libc::SIGFPE, libc::SIGKILL, libc::SIGSEGV];

pub enum FirstEnd<'a> {
    /// They called `MPI_Abort`, or exited.
    Left(Vec<&'a Rank>),
    /// They were killed, crashed, or were ended by MPI's error handler.
    Died { ranks: Vec<&'a Rank>, is_certain: bool },
    /// Their scripts ended, while the others still needed them.
    ScriptEnded(Vec<&'a Rank>),
    /// All that left ledgers were told to stop, and these few left none.
    Missing,
    /// The launcher's status or the cgroup shows that a rank died, and nothing shows which.
    Unknown,
}

impl FirstEnd<'_> {
    pub fn includes(&self, rank: u32) -> bool {
        match self {
            Self::Left(ranks) | Self::Died { ranks, .. } | Self::ScriptEnded(ranks) => {
                ranks.binary_search_by_key(&rank, |first| first.rank).is_ok()
            }
            Self::Missing | Self::Unknown => false,
        }
    }
}

fn unfinished(profile: &Profile) -> impl Iterator<Item = (&Rank, &Unfinished)> {
    profile.ranks.iter().filter_map(|rank| Some((rank, rank.unfinished.as_deref()?)))
}

/// The signal that told a rank to stop. Its handler may then have called `MPI_Abort` or exited.
pub fn stop_signal(state: &Unfinished) -> Option<i32> {
    state.signal.or(state.code.filter(|_| state.ending == Ending::Signal))
}

fn was_killed(state: &Unfinished) -> bool {
    state.ending == Ending::Killed && stop_signal(state).is_none()
}

fn is_open_mpi(profile: &Profile) -> bool {
    profile.job.mpi.contains("Open MPI")
}

/// The signal by which something outside the job is known to have ended it.
pub fn outside_signal(profile: &Profile) -> Option<i32> {
    let launcher = profile.job.launcher?;
    launcher.signal.or((launcher.status == Some(TIMED_OUT)).then_some(libc::SIGTERM))
}

fn was_stopped(profile: &Profile) -> bool {
    outside_signal(profile).is_some()
}

/// The status of a launcher that ended by itself.
pub fn launcher_status(profile: &Profile) -> Option<i32> {
    profile.job.launcher.filter(|_| !was_stopped(profile))?.status.filter(|status| *status != 0)
}

/// The signal of which a rank died, going by the launcher's status. Most launchers add 128 to it. Hydra does not, so
/// there a small number may also be an exit status or one of MPI's error classes; only two are taken for signals.
pub fn deadly_signal(profile: &Profile) -> Option<i32> {
    match launcher_status(profile)? {
        signal @ (libc::SIGKILL | libc::SIGSEGV) if !is_open_mpi(profile) => Some(signal),
        status => status.checked_sub(128).filter(|signal| DEADLY_SIGNALS.contains(signal)),
    }
}

/// The signal that Hydra's status is, unless it is an exit status or an error class.
pub fn possible_signal(profile: &Profile) -> Option<i32> {
    launcher_status(profile).filter(|status| !is_open_mpi(profile) && DEADLY_SIGNALS.contains(status))
}

/// The name of one of MPI's error classes, with which its fatal handler ends the launcher.
pub fn error_class(profile: &Profile) -> Option<&'static str> {
    Some(match launcher_status(profile)? {
        2 => "MPI_ERR_COUNT",
        3 => "MPI_ERR_TYPE",
        4 => "MPI_ERR_TAG",
        5 => "MPI_ERR_COMM",
        6 if is_open_mpi(profile) => "MPI_ERR_RANK",
        15 if is_open_mpi(profile) => TRUNCATION,
        14 if !is_open_mpi(profile) => TRUNCATION,
        _ => return None,
    })
}

/// Whether the kernel killed a process for lack of memory in the cgroup of some rank on this host, or on any.
pub fn has_oom_kill(profile: &Profile, host: Option<&str>) -> bool {
    let mut ranks = profile.ranks.iter().filter(|rank| host.is_none_or(|host| rank.host == host));
    ranks.any(|rank| rank.memory.as_ref().is_some_and(|memory| memory.oom_kills > 0))
}

/// Ranks start at slightly different times, and their nodes' clocks may differ, so both measures must agree.
fn ended_well_before((first, its): (&Rank, &Unfinished), (later, theirs): (&Rank, &Unfinished)) -> bool {
    later.wall_s - first.wall_s >= SILENCE_S && theirs.end_unix_s - its.end_unix_s >= SILENCE_S
}

fn earliest<'a>(ranks: impl Iterator<Item = &'a Rank>) -> Vec<&'a Rank> {
    let mut ranks: Vec<_> = ranks.collect();
    let first_s = ranks.iter().map(|rank| rank.wall_s).fold(f64::INFINITY, f64::min);
    ranks.retain(|rank| rank.wall_s <= first_s + TOGETHER_S);
    ranks
}

fn is_waiting(profile: &Profile, rank: &Rank) -> bool {
    stuck_call(profile, rank).is_some() || matches!(state_of(profile, rank), RankState::Polling(_))
}

pub fn of(profile: &Profile) -> Option<FirstEnd<'_>> {
    let died = |ranks| Some(FirstEnd::Died { ranks, is_certain: true });
    let killed = || unfinished(profile).filter(|(_, state)| was_killed(state));
    let has_left = |state: &Unfinished| matches!(state.ending, Ending::Abort | Ending::Exit) && state.signal.is_none();
    let left = || unfinished(profile).filter(|(_, state)| has_left(state));

    // Others may have aborted because they lost this rank, so it comes first if it was silent well before them.
    let by_time = |a: &(&Rank, _), b: &(&Rank, _)| a.0.wall_s.total_cmp(&b.0.wall_s);
    let witness = left().min_by(by_time).or_else(|| unfinished(profile).max_by(by_time))?;
    let silent = killed().filter(|&(rank, state)| state.has_heartbeat && ended_well_before((rank, state), witness));
    let silent = earliest(silent.map(|(rank, _)| rank));
    if !silent.is_empty() {
        return died(silent);
    }
    let rejected = unfinished(profile).filter(|(_, state)| state.invalid_argument.is_some());
    // Open MPI's launcher may stop a rank that has reported its error before that rank can exit.
    let rejected = earliest(rejected.filter(|(_, state)| state.has_ended()).map(|(rank, _)| rank));
    if !rejected.is_empty() {
        return died(rejected);
    }
    if left().next().is_some() {
        return Some(FirstEnd::Left(earliest(left().map(|(rank, _)| rank))));
    }
    let ended = profile.scripts.iter().filter(|script| script.has_ended).filter_map(|script| profile.rank(script.rank));
    let mut ended = earliest(ended);
    if !ended.is_empty() && profile.ranks.iter().any(|rank| is_waiting(profile, rank)) {
        ended.sort_by_key(|rank| rank.rank);
        return Some(FirstEnd::ScriptEnded(ended));
    }
    if was_stopped(profile) { None } else { by_circumstance(profile) }
}

/// For a job whose ranks all ended within a moment. A launcher that has lost a rank tells the others to stop, or kills
/// them, or does both so quickly that only some hear it.
fn by_circumstance(profile: &Profile) -> Option<FirstEnd<'_>> {
    let probably = |ranks| Some(FirstEnd::Died { ranks, is_certain: false });
    let killed: Vec<&Rank> = unfinished(profile).filter(|(_, state)| was_killed(state)).map(|(rank, _)| rank).collect();
    let signals: Vec<i32> = unfinished(profile).filter_map(|(_, state)| stop_signal(state)).collect();
    let is_known_death = launcher_status(profile).is_some() || has_oom_kill(profile, None);
    if profile.job.ranks == 1 {
        return (!killed.is_empty()).then_some(FirstEnd::Died { ranks: killed, is_certain: true });
    }
    if is_open_mpi(profile) && error_class(profile).is_some() && profile.missing_ranks.is_empty() {
        let suspect = likeliest(profile, unfinished(profile).map(|(rank, _)| rank).collect());
        return suspect.map_or(Some(FirstEnd::Unknown), |rank| probably(vec![rank]));
    }
    if killed.is_empty() {
        return lacks_a_victim(profile, signals.len()).then_some(FirstEnd::Missing);
    }
    // When a rank has died of a signal that it heard, Hydra kills the others and exits with that signal's number.
    if !is_open_mpi(profile) && launcher_status(profile).is_some_and(|status| signals.contains(&status)) {
        return None;
    }
    let busy: Vec<&Rank> = killed.iter().copied().filter(|rank| !is_waiting(profile, rank)).collect();
    if killed.len() <= signals.len() && !busy.is_empty() && (is_known_death || busy.len() == killed.len()) {
        return probably(busy);
    }
    match likeliest(profile, killed) {
        Some(rank) if is_known_death || is_growing(rank) => probably(vec![rank]),
        _ => is_known_death.then_some(FirstEnd::Unknown),
    }
}

/// Whether the few ranks without a ledger are likely to have died, and left it on their nodes.
fn lacks_a_victim(profile: &Profile, signalled: usize) -> bool {
    let missing = words::rank_count(&profile.missing_ranks) as usize;
    // A rank that has been outside MPI for long may be what the others wait for.
    let is_absent = |rank| matches!(state_of(profile, rank), RankState::Outside(last) if last.is_none_or(|call| call.seconds > ABSENT_S));
    profile.job.options.gather == Gather::Mpi
        && (1..=signalled).contains(&missing)
        && !profile.ranks.iter().any(is_absent)
}

fn is_growing(rank: &Rank) -> bool {
    rank.memory.as_ref().is_some_and(|memory| memory.growth_kb_per_s.is_some())
}

/// Of ranks that were all killed within a moment, the one that stands out.
fn likeliest<'a>(profile: &Profile, mut suspects: Vec<&'a Rank>) -> Option<&'a Rank> {
    let size = |rank: &Rank| rank.memory.as_ref().map_or(0, |memory| memory.resident_kb);
    let signal = deadly_signal(profile);
    // The kernel kills the largest process when memory runs out.
    if has_oom_kill(profile, None) || signal == Some(libc::SIGKILL) || launcher_status(profile).is_none() {
        let largest = suspects.iter().copied().max_by_key(|rank| size(rank))?;
        let stands_out = suspects.iter().all(|rank| rank.rank == largest.rank || 2 * size(rank) < size(largest));
        if stands_out && (is_growing(largest) || has_oom_kill(profile, Some(&largest.host))) {
            return Some(largest);
        }
    }
    // A rank that has been asleep can be killed, but does not fail by itself.
    let sleeps = |rank: &Rank| rank.unfinished.as_ref().is_some_and(|state| state.activity == Some(Activity::Blocked));
    suspects.retain(|rank| !is_waiting(profile, rank) && (signal.is_some() || !sleeps(rank)));
    if suspects.len() > 1 && error_class(profile) == Some(TRUNCATION) {
        let receives = |call: &Call| matches!(call.kind, Kind::Receive | Kind::SendReceive | Kind::Completion);
        suspects.retain(|rank| rank.in_call.as_deref().is_some_and(receives));
    }
    if suspects.len() > 1 && signal.is_some() {
        suspects.retain(|rank| rank.in_call.is_none());
    }
    let [only] = suspects[..] else { return None };
    Some(only)
}

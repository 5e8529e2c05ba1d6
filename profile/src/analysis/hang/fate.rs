//! The sentences on how an unfinished job ended.

use super::first_end::{
    FirstEnd, deadly_signal, error_class, has_oom_kill, launcher_status, outside_signal, possible_signal, stop_signal,
};
use super::stacks::{call_with_callers, stack_of};
use super::{RankState, state_of, stuck_call};
use crate::model::{Call, Ending, Fate, InvalidArgument, Profile, Rank};
use crate::names::Names;
use crate::words::{self, capitalized, kilobytes, seconds};
use std::collections::BTreeMap;

/// A job was making progress if no rank had been in one place for longer than this, or than this many times the
/// longest call or compute interval that some rank had twice; and never for more than this share of the run.
const SHORT_PAUSE_S: f64 = 0.5;
const USUAL_PAUSE_FACTOR: f64 = 1.5;
const LONGEST_PAUSE_SHARE: f64 = 0.3;

/// How a job ended, and the sentences that say so.
pub struct Story {
    pub fate: Fate,
    pub sentences: Vec<String>,
}

fn ranks_in(ranks: &[&Rank]) -> String {
    words::ranks(&words::ranges_of(ranks.iter().map(|rank| rank.rank)))
}

/// `leak.py:7` for a rank that runs Python, whose calls all lie in mpi4py.
fn script_line(profile: &Profile, rank: &Rank) -> Option<String> {
    let script = profile.scripts.iter().find(|script| script.rank == rank.rank)?;
    Some(Names::new(profile).of_call(script.stack)?.own.source_or_name())
}

/// Where a rank was, as a phrase that follows a comma; empty if that is not known.
pub fn position(profile: &Profile, rank: &Rank) -> String {
    let Some(state) = rank.unfinished.as_deref() else { return String::new() };
    let describe = |call: &Call| call_with_callers(&Names::new(profile), call, stack_of(rank));
    if let Some(call) = &rank.in_call {
        return format!(", in {}", describe(call));
    }
    let after = match (script_line(profile, rank), &state.last_call) {
        (Some(line), _) => format!(", last seen in MPI at {line}"),
        (None, Some(call)) => format!(", after {}", describe(call)),
        (None, None) => String::new(),
    };
    let function = state.function.as_ref().filter(|_| state.ending == Ending::Killed);
    match function.and_then(|function| function.function.as_deref()) {
        Some(name) => format!("{after}, and was last seen running {}", words::safe(&words::function(name))),
        None => after,
    }
}

/// The growth over the last quarter of a rank's run, if it is a tenth of its size or more.
fn recent_growth_kb_per_s(profile: &Profile, rank: &Rank) -> Option<f64> {
    let curve = profile.memory.iter().find(|curve| curve.rank == rank.rank)?;
    let recent = &curve.resident_kb[curve.resident_kb.len().checked_sub((curve.resident_kb.len() / 4).max(3))?..];
    let growth_kb = recent.last()?.checked_sub(recent[0]).filter(|kb| *kb >= recent[0] / 10 && *kb > 16 << 10)?;
    Some(growth_kb as f64 / ((recent.len() - 1) as f64 * curve.slice_s))
}

/// Such as `held 1.20 GiB, growing by 410 MiB a second, under a limit of 2.00 GiB`.
fn memory(profile: &Profile, rank: &Rank) -> Option<String> {
    let memory = rank.memory.as_deref()?;
    let mut text = format!("held {}", kilobytes(memory.resident_kb));
    if let Some(rate) = memory.growth_kb_per_s.or_else(|| recent_growth_kb_per_s(profile, rank)) {
        text += &format!(" and was growing by {} a second", kilobytes(rate as u64));
    }
    if let Some(limit) = memory.limit_kb {
        text += &format!(", in a cgroup with a limit of {}", kilobytes(limit));
    }
    Some(text)
}

/// What a death by `signal` is called.
fn death_by(signal: Option<i32>) -> (Fate, String) {
    match signal {
        Some(libc::SIGKILL) => (Fate::Killed, "was killed by SIGKILL".into()),
        Some(signal) => (Fate::Crashed, format!("crashed with {}", words::signal(signal))),
        None => (Fate::Killed, "was killed or crashed".into()),
    }
}

fn invalid_argument(argument: &InvalidArgument) -> String {
    match (argument.rank, argument.tag, argument.communicator_size) {
        (Some(rank), _, Some(size)) => format!("It named rank {rank} in a communicator of {size}"),
        (Some(rank), _, None) => format!("It named rank {rank}, which the communicator does not have"),
        (None, tag, _) => format!("Its tag was {}", tag.unwrap_or_default()),
    }
}

const OOM_KILL: &str = "the kernel killed a process of its cgroup for lack of memory";

fn death(profile: &Profile, ranks: &[&Rank], is_certain: bool) -> Story {
    let rank = ranks.iter().copied().max_by_key(|rank| rank.memory.as_ref().map(|memory| memory.resident_kb));
    let Some((rank, state)) = rank.and_then(|rank| Some((rank, rank.unfinished.as_deref()?))) else {
        return Story { fate: Fate::Killed, sentences: Vec::new() };
    };
    let first = match (profile.job.ranks, is_certain) {
        (1, _) => "ended",
        (_, true) => "ended first",
        (_, false) => "probably ended first",
    };
    let mut text = capitalized(&format!("{} {first}, {} into the run", ranks_in(ranks), seconds(rank.wall_s)));
    let it = if ranks.len() == 1 { "it".into() } else { format!("rank {}", rank.rank) };
    let (signal, place) = (deadly_signal(profile), position(profile, rank));
    // MPI checks arguments as a call begins, but finds other errors at any time.
    let is_fresh_call = stuck_call(profile, rank).is_none() && launcher_status(profile).is_some();
    let is_mpi_error = rank.in_call.is_some() && signal.is_none() && (is_fresh_call || error_class(profile).is_some());

    let fate = if let Some(argument) = &state.invalid_argument {
        text += &format!(": {it} gave MPI an invalid argument{place}. {}", invalid_argument(argument));
        text += ", and MPI's fatal error handler ended the job.";
        return Story { fate: Fate::MpiError, sentences: vec![text] };
    } else if has_oom_kill(profile, Some(&rank.host)) && signal.is_none_or(|signal| signal == libc::SIGKILL) {
        text += &format!(": {it} ran out of memory{place}. {}.", capitalized(OOM_KILL));
        Fate::OutOfMemory
    } else if is_mpi_error {
        let class = error_class(profile).map(|class| format!(", and the launcher's status is {class}"));
        text += &format!("{place}. MPI's fatal error handler does that{}.", class.unwrap_or_default());
        text += " Look for its message in the job's output.";
        return Story { fate: Fate::MpiError, sentences: vec![text] };
    } else {
        let (fate, how) = death_by(signal);
        text += &format!(": {it} {how}{place}.");
        fate
    };
    if let Some(memory) = memory(profile, rank).filter(|_| fate != Fate::Crashed) {
        text += &format!(" It {memory}.");
    }
    Story { fate, sentences: vec![text] }
}

fn departure(profile: &Profile, ranks: &[&Rank]) -> Story {
    let first = ranks.iter().copied().min_by(|a, b| a.wall_s.total_cmp(&b.wall_s));
    let Some((rank, state)) = first.and_then(|rank| Some((rank, rank.unfinished.as_deref()?))) else {
        return Story { fate: Fate::Exited, sentences: Vec::new() };
    };
    let time = seconds(rank.wall_s);
    let (fate, mut text) = if state.ending == Ending::Exit && rank.in_call.is_some() {
        let how = "as it does in a fatal error handler";
        (Fate::MpiError, format!("Rank {} exited {time} into the run{}, {how}.", rank.rank, position(profile, rank)))
    } else {
        let fate = if state.ending == Ending::Abort { Fate::Aborted } else { Fate::Exited };
        (fate, format!("Rank {} {}, {time} into the run{}.", rank.rank, words::ending(state), position(profile, rank)))
    };
    let others: Vec<&Rank> = ranks.iter().copied().filter(|other| other.rank != rank.rank).collect();
    if !others.is_empty() {
        text += &format!(" Within a moment, {} ended likewise.", ranks_in(&others));
    }
    Story { fate, sentences: vec![text] }
}

fn early_script(profile: &Profile, ranks: &[&Rank]) -> Story {
    let after = script_line(profile, ranks[0]).map(|line| format!(", and was last seen in MPI at {line}"));
    let cause = format!(
        "The Python script of {} ended early, {} into the run{}. An uncaught exception or sys.exit does that; look for a \
         traceback. Under `python -m mpi4py`, an exception aborts the job in place of hanging it.",
        ranks_in(ranks),
        seconds(ranks[0].wall_s),
        after.unwrap_or_default()
    );
    Story { fate: Fate::ScriptEnded, sentences: vec![cause] }
}

/// For a death whose rank is not known, or has no ledger.
fn nameless_death(profile: &Profile, who: &str, why_unknown: &str) -> Story {
    let (mut fate, mut how) = death_by(deadly_signal(profile));
    if has_oom_kill(profile, None) {
        (fate, how) = (Fate::OutOfMemory, format!("ran out of memory: {OOM_KILL}"));
    } else if let Some(status) = launcher_status(profile).filter(|_| deadly_signal(profile).is_none()) {
        (fate, how) = (Fate::Unknown, format!("failed, and the launcher exited with status {status}"));
        let meanings: Vec<String> = error_class(profile)
            .map(String::from)
            .into_iter()
            .chain(possible_signal(profile).map(words::signal))
            .collect();
        if !meanings.is_empty() {
            how += &format!(", which may stand for {}", meanings.join(" or "));
        }
    }
    let mut text = capitalized(&format!("{who} {how}. {why_unknown}"));
    let largest = profile.ranks.iter().max_by_key(|rank| rank.memory.as_ref().map(|memory| memory.resident_kb));
    if matches!(fate, Fate::OutOfMemory | Fate::Killed)
        && let Some((rank, memory)) = largest.and_then(|rank| Some((rank.rank, memory(profile, rank)?)))
    {
        text += &format!(" The largest with a ledger, rank {rank}, {memory}.");
    }
    Story { fate, sentences: vec![text] }
}

pub fn of_first_end(profile: &Profile, first: &FirstEnd) -> Story {
    let mut story = match first {
        FirstEnd::Left(ranks) => departure(profile, ranks),
        FirstEnd::Died { ranks, is_certain } => death(profile, ranks, *is_certain),
        FirstEnd::ScriptEnded(ranks) => early_script(profile, ranks),
        FirstEnd::Missing => {
            let who = format!("probably {}", words::ranks(&profile.missing_ranks));
            let why = "The other ranks saved their ledgers when they were told to stop, and no ledger came from there.";
            return nameless_death(profile, &who, why);
        }
        FirstEnd::Unknown => {
            let why = "All ranks ended within a moment, so only the launcher's own message can say which was first.";
            return nameless_death(profile, "a rank", why);
        }
    };
    let is_left_waiting = |rank: &&Rank| {
        matches!(state_of(profile, rank), RankState::Inside(_) | RankState::Polling(_)) && !first.includes(rank.rank)
    };
    let waiting: Vec<&Rank> = profile.ranks.iter().filter(is_left_waiting).collect();
    if !waiting.is_empty() {
        let verb = if waiting.len() == 1 { "was" } else { "were" };
        story.sentences.push(format!("As a result, {} {verb} left waiting in MPI.", ranks_in(&waiting)));
    }
    story
}

/// The longest call or compute interval that some rank had at least twice.
fn usual_pause_s(profile: &Profile) -> f64 {
    let mut longest = 0.0_f64;
    for outliers in [&profile.outliers.calls, &profile.outliers.intervals] {
        // They come longest first.
        let mut seen = BTreeMap::<u32, u32>::new();
        let second =
            outliers.iter().find(|outlier| *seen.entry(outlier.rank).and_modify(|n| *n += 1).or_insert(1) == 2);
        longest = longest.max(second.map_or(0.0, |outlier| outlier.seconds));
    }
    longest
}

/// How long the rank that had gone longest without a call's start or end had done so, if that shows progress. Polls
/// show nothing, since a rank that is stuck makes them too.
fn pause_of_progress_s(profile: &Profile, wall_s: f64) -> Option<f64> {
    let pauses = profile.ranks.iter().filter_map(|rank| match state_of(profile, rank) {
        RankState::Inside(call) | RankState::Outside(Some(call)) | RankState::Gone(Some(call)) => Some(call.seconds),
        RankState::Outside(None) | RankState::Gone(None) => Some(rank.wall_s),
        RankState::Finalized | RankState::Polling(_) => None,
    });
    let usual_s = SHORT_PAUSE_S.max(USUAL_PAUSE_FACTOR * usual_pause_s(profile));
    pauses.reduce(f64::max).filter(|pause_s| *pause_s <= usual_s.min(LONGEST_PAUSE_SHARE * wall_s))
}

/// For a job in which no rank ended before the others, and that has no deadlock. `None` if it was not making progress.
pub fn of_progress(profile: &Profile) -> Option<Story> {
    let wall_s = profile.ranks.iter().map(|rank| rank.wall_s).fold(0.0, f64::max);
    let pause = seconds(pause_of_progress_s(profile, wall_s)?);
    let mut signals = profile.ranks.iter().filter_map(|rank| stop_signal(rank.unfinished.as_deref()?));
    let signal = outside_signal(profile).or_else(|| signals.next());
    let (fate, how, advice) = match signal {
        Some(signal @ (libc::SIGTERM | libc::SIGXCPU)) => (
            Fate::TimeLimit,
            format!("stopped by {}", words::signal(signal)),
            " If that was its time limit, it needs more time.",
        ),
        Some(signal) => (Fate::Stopped, format!("stopped by {}", words::signal(signal)), ""),
        None => (Fate::Killed, "killed, or a rank crashed,".into(), ""),
    };
    let cause = format!(
        "The job was {how} after {} while it was still making progress: no rank had been in one place for more than \
         {pause}.{advice}",
        seconds(wall_s)
    );
    Some(Story { fate, sentences: vec![cause] })
}

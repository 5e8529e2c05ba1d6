//! What the reports call the parts of the budget and their causes, and what they say of a faster network.

use crate::analysis::share;
use crate::model::{FindingKind, Part, Profile};
use crate::words::percent;

/// MPI matters from this share of the run.
const MPI_MATTERS: f64 = 0.05;

/// A part of the budget, in lower case.
pub fn part(part: Part) -> &'static str {
    match part {
        Part::Computing => "computing",
        Part::FileIo => "file I/O",
        Part::Blocked => "blocked outside MPI",
        Part::Queued => "queued for a core",
        Part::Transfer => "transfer in MPI",
        Part::Waiting => "waiting in MPI",
        Part::Paused => "recording paused",
        Part::Other => "other",
    }
}

/// A cause, as a noun in lower case that can follow "due to".
pub fn cause(cause: FindingKind) -> &'static str {
    match cause {
        FindingKind::LoadImbalance => "load imbalance",
        FindingKind::SlowRank => "a rank with more to compute",
        FindingKind::SlowNode => "a slow node",
        FindingKind::TinyMessages => "tiny messages",
        FindingKind::HeavyPolling => "polls that find nothing",
        FindingKind::SerialRoot => "work that one rank does alone",
        FindingKind::ManyCommunicators => "making communicators",
        FindingKind::FileIo => "file I/O",
        FindingKind::SharedCores => "a lack of cores",
        FindingKind::Blocked => "ranks that are blocked",
        FindingKind::LargeTransfers => "large messages",
        FindingKind::Stall => "one stall",
        FindingKind::SerialChain => "ranks that work one after another",
        FindingKind::IdleThreads => "idle threads",
        FindingKind::SlowTransport => "messages over TCP",
        FindingKind::TooLittleWork => "too little work for each message",
        FindingKind::Pickling => "pickling",
        FindingKind::Jitter => "small variations between steps",
        FindingKind::IdleServer => "a master that waits for its workers",
        FindingKind::Unfinished => "the job not finishing",
        FindingKind::Unexplained => "no known cause",
        FindingKind::Other => "another cause",
    }
}

/// Answers whether a faster network would help, unless the job hardly spends time in MPI or did not finish.
pub fn faster_network(profile: &Profile) -> Option<String> {
    let budget = &profile.analysis.budget;
    let wall_s: f64 = budget.iter().map(|entry| entry.seconds).sum();
    let in_mpi = budget.iter().filter(|entry| matches!(entry.part, Part::Transfer | Part::Waiting));
    if !profile.complete || share(in_mpi.map(|entry| entry.seconds).sum(), wall_s) < MPI_MATTERS {
        return None;
    }
    let bounds = profile.analysis.perfect_network?;
    let (least, most) = (share(bounds.least_s, wall_s), share(bounds.most_s, wall_s));
    let saving = if most < 0.01 {
        return Some("A faster network would not help: even a perfect one would save under 1% of the run.".into());
    } else if least < 0.01 {
        format!("at most {}", percent(most))
    } else if percent(least) == percent(most) {
        percent(most)
    } else {
        format!("between {} and {}", percent(least), percent(most))
    };
    Some(format!("A perfect network, on which messages take no time, would save {saving} of the run."))
}

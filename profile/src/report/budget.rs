//! Where the time went: the parts of the budget as every view shows them.

use super::figures::{self, greatest_first, mostly_estimated};
use super::{Cell, Table, Tone, budget_words};
use crate::analysis::share;
use crate::model::{FindingKind, Part, Profile};
use crate::words::{self, percent};

/// A part is shown from the first of these shares of the run, a cause from the second, and the headline names a part
/// from the third.
const LEAST_PART: f64 = 0.005;
const LEAST_CAUSE: f64 = 0.01;
const LEAST_IN_HEADLINE: f64 = 0.05;

/// From this share of the run, a sentence gives the causes of waiting.
const MUCH_WAITING: f64 = 0.1;

/// The headline names this many parts, and a sentence this many causes.
const NAMED: usize = 3;

/// One part of the budget's bar.
pub struct Slice {
    /// `None` for the end of an unfinished job, which the budget counts as waiting.
    pub part: Option<Part>,
    pub name: &'static str,
    pub seconds: f64,
    pub share: f64,
    pub estimated: bool,
    /// Largest first, each with its seconds.
    pub causes: Vec<(&'static str, f64)>,
}

impl Slice {
    /// The character that draws it. Marks differ as well as colours, so that a bar reads without colour.
    pub fn mark(&self) -> char {
        match self.part {
            Some(Part::Computing) => '=',
            Some(Part::FileIo) => 'f',
            Some(Part::Blocked) => 'b',
            Some(Part::Queued) => 'q',
            Some(Part::Transfer) => 't',
            Some(Part::Waiting) => 'w',
            Some(Part::Paused | Part::Other) => '.',
            None => 'X',
        }
    }

    /// Such as `waiting in MPI ~32%`.
    pub fn label(&self) -> String {
        format!("{} {}{}", self.name, if self.estimated { "~" } else { "" }, percent(self.share))
    }
}

/// In the budget's order.
pub fn slices(profile: &Profile) -> Vec<Slice> {
    let wall_s = figures::wall_s(profile);
    let slice = |part, name, seconds| Slice {
        part,
        name,
        seconds,
        share: share(seconds, wall_s),
        estimated: false,
        causes: Vec::new(),
    };
    let (mut slices, mut unfinished_s) = (Vec::new(), 0.0);
    for entry in &profile.analysis.budget {
        let mut part = slice(Some(entry.part), name(profile, entry.part), entry.seconds);
        for cause in &entry.causes {
            if cause.cause == FindingKind::Unfinished {
                unfinished_s += cause.seconds;
                part.seconds -= cause.seconds;
            } else if cause.seconds >= LEAST_CAUSE * wall_s && !only_repeats(entry.part, cause.cause) {
                part.causes.push((budget_words::cause(cause.cause), cause.seconds));
            }
        }
        let estimated = entry.part == Part::Waiting && waiting_is_estimated(profile);
        slices.push(Slice { estimated, share: share(part.seconds, wall_s), ..part });
    }
    let unfinished = match share(figures::rank_mean(profile, figures::unreturned_s), unfinished_s) {
        0.9.. => "in calls that had not returned",
        ..0.1 => "after a rank had ended",
        _ => "in unfinished calls or ended",
    };
    slices.push(slice(None, unfinished, unfinished_s));
    slices.retain(|slice| slice.share >= LEAST_PART);
    slices
}

fn only_repeats(part: Part, cause: FindingKind) -> bool {
    matches!(
        (part, cause),
        (Part::Queued, FindingKind::SharedCores)
            | (Part::FileIo, FindingKind::FileIo)
            | (Part::Blocked, FindingKind::Blocked)
    )
}

/// Without the scheduler's figures, computing cannot be told from sleep or I/O.
pub fn name(profile: &Profile, part: Part) -> &'static str {
    match part {
        Part::Computing if profile.ranks.iter().all(|rank| rank.cores.is_none()) => "outside MPI",
        _ => budget_words::part(part),
    }
}

fn waiting_is_estimated(profile: &Profile) -> bool {
    let wait_s = figures::routine_sum(profile, |row| row.wait_s.sum);
    mostly_estimated(wait_s, figures::routine_sum(profile, |row| row.wait_estimated_s))
}

/// How many characters of a bar of `length` each slice gets.
pub fn bar_lengths(slices: &[Slice], length: usize) -> Vec<usize> {
    let edge = |share: f64| (share.min(1.0) * length as f64).round() as usize;
    let (mut lengths, mut before) = (Vec::new(), 0.0);
    for slice in slices {
        lengths.push(edge(before + slice.share) - edge(before));
        before += slice.share;
    }
    lengths
}

/// Such as `The ranks spent 61% of the run computing and 32% waiting in MPI.`
pub fn headline(profile: &Profile) -> String {
    let mut slices = greatest_first(slices(profile), |slice| slice.share);
    slices.retain(|slice| slice.share >= LEAST_IN_HEADLINE);
    let clause = |(index, slice): (usize, &Slice)| {
        let activity = match slice.part {
            Some(Part::FileIo) => "in file I/O",
            Some(Part::Transfer) => "transferring data in MPI",
            Some(Part::Paused) => "with recording paused",
            Some(Part::Other) => "otherwise",
            _ => slice.name,
        };
        let about = if slice.estimated { "about " } else { "" };
        format!("{about}{}{} {activity}", percent(slice.share), if index == 0 { " of the run" } else { "" })
    };
    let clauses: Vec<_> = slices.iter().take(NAMED).enumerate().map(clause).collect();
    let has_calls =
        profile.called_routines().next().is_some() || profile.ranks.iter().any(|rank| rank.in_call.is_some());
    let who = if profile.job.ranks == 1 { "The program" } else { "The ranks" };
    match has_calls {
        true if !clauses.is_empty() => format!("{who} spent {}.{}", words::list(&clauses), idle_threads(profile)),
        true => "No time was recorded.".into(),
        false => "No completed MPI call was recorded.".into(),
    }
}

/// A rank counts as computing while any of its threads does, so the headline must say if others had nothing to do.
fn idle_threads(profile: &Profile) -> String {
    let causes = profile.analysis.budget.iter().flat_map(|entry| &entry.causes);
    let idle_s = causes.filter(|cause| cause.cause == FindingKind::IdleThreads).map(|cause| cause.seconds).sum();
    match share(idle_s, figures::wall_s(profile)) {
        idle @ LEAST_IN_HEADLINE.. => format!(" Threads were idle for {} of their time.", percent(idle)),
        _ => String::new(),
    }
}

/// Such as `Waiting is due to a slow node (30% of the run) and one stall (4.0%).`, where there is much waiting.
pub fn causes_of_waiting(profile: &Profile) -> Option<String> {
    let waiting = slices(profile).into_iter().find(|slice| slice.part == Some(Part::Waiting))?;
    let wall_s = figures::wall_s(profile);
    let clause = |(index, &(name, seconds)): (usize, &(&str, f64))| {
        format!("{name} ({}{})", percent(share(seconds, wall_s)), if index == 0 { " of the run" } else { "" })
    };
    let clauses: Vec<_> = waiting.causes.iter().take(NAMED).enumerate().map(clause).collect();
    if waiting.share >= MUCH_WAITING && !clauses.is_empty() {
        Some(format!("Waiting is due to {}.", words::list(&clauses)))
    } else {
        None
    }
}

/// Each part, and under it its causes.
pub fn table(profile: &Profile) -> Table {
    let wall_s = figures::wall_s(profile);
    let mut rows = Vec::new();
    for slice in slices(profile) {
        let name = Cell::text(format!("{} {}", slice.mark(), slice.name));
        rows.push(vec![name, Cell::percent(slice.share), Cell::wait(slice.seconds, slice.estimated)]);
        for (cause, seconds) in slice.causes {
            let name = Cell::text(format!("due to {cause}")).indented(2).with_tone(Tone::Faint);
            rows.push(vec![name, Cell::percent(share(seconds, wall_s)), Cell::wait(seconds, slice.estimated)]);
        }
    }
    Table { is_tree: true, ..Table::new(&["*Mean rank", "Of run", "Time"], rows.into_iter(), usize::MAX) }
}

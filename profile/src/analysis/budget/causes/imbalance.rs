//! Waiting for ranks that have more to do outside MPI than the others.
//!
//! A rank that was late because it waited has no more to do than the others, so comparing the time outside MPI goes
//! straight to the origin of a chain of waiting. Time queued for a core is left out.

use super::{hot_spot, late_ranks};
use crate::analysis::budget::books::Books;
use crate::analysis::budget::phases::{Phase, Phases};
use crate::analysis::budget::run::{Member, Run};
use crate::analysis::budget::{greatest, mean};
use crate::analysis::share;
use crate::model::{FindingKind, Part};

/// A lead is real if it is this share of the late rank's time there. Equal work on two cores differs by less.
const MIN_LEAD: f64 = 0.1;
/// Ranks stand apart if the gap below them is this share of their lead. Otherwise the time rises from rank to rank.
const MIN_GAP: f64 = 0.6;

/// The ranks that take longest in some phases.
pub struct Lead<'a> {
    pub phases: Vec<Phase>,
    /// The latest first.
    pub late: Vec<&'a Member<'a>>,
    pub others: Vec<&'a Member<'a>>,
    /// How much longer the latest rank takes than the mean of the others, and than the longest of them.
    pub lead_s: f64,
    pub over_the_next_s: f64,
    /// The same over the mean of all. The mean rank waits that long, and sharing the work evenly would save it.
    pub loss_s: f64,
    /// The others' mean time in these phases.
    pub others_s: f64,
    pub stands_apart: bool,
    /// The share of the lead that was blocked.
    pub blocked_share: f64,
}

impl<'a> Lead<'a> {
    /// None if the ranks are level.
    fn of(run: &'a Run<'a>, all_phases: &Phases, phases: Vec<Phase>) -> Option<Self> {
        let times: Vec<(&Member, f64)> =
            run.workers.iter().map(|rank| (rank, all_phases.time_s(rank, &phases))).collect();
        let mean_of = |ranks: &[(&Member, f64)]| mean(ranks.iter().map(|&(_, seconds)| seconds));
        let (longest_s, mean_s) = (greatest(times.iter().map(|&(_, seconds)| seconds)), mean_of(&times));
        // The late ranks are those that are nearer to the latest than to the early ones, however many they are.
        let early_s = mean(times.iter().map(|&(_, seconds)| seconds).filter(|&seconds| seconds <= mean_s));
        let (mut late, others): (Vec<_>, Vec<_>) =
            times.into_iter().partition(|&(_, seconds)| seconds > (longest_s + early_s) / 2.0);
        late.sort_by(|a, b| b.1.total_cmp(&a.1));
        let (latest, others_s) = (late.first()?, mean_of(&others));
        // Not all queueing is placed exactly, so a lead must show both without it and with it.
        let with_queueing = |&(rank, seconds): &(&Member, f64)| {
            seconds * (1.0 + rank.states.queued_s / rank.states.own_s().max(f64::MIN_POSITIVE))
        };
        let is_clear = |latest_s: f64, others_s: f64| latest_s - others_s >= MIN_LEAD * latest_s;
        if others.is_empty()
            || !is_clear(longest_s, others_s)
            || !is_clear(with_queueing(latest), mean(others.iter().map(with_queueing)))
        {
            return None;
        }
        let lead_s = longest_s - others_s;
        let next_s = greatest(others.iter().map(|&(_, seconds)| seconds));
        let stands_apart = late[late.len() - 1].1 - next_s >= MIN_GAP * (mean_of(&late) - others_s);

        // A rank that computes while the latest is blocked, or the other way round, is late for another reason.
        let others_blocked_s = mean(others.iter().map(|(rank, _)| rank.states.blocked_s));
        let blocked_share =
            |&(rank, seconds): &(&Member, f64)| share(rank.states.blocked_s - others_blocked_s, seconds - others_s);
        let of_latest = blocked_share(&late[0]);
        let (late, unlike): (Vec<_>, Vec<_>) =
            late.into_iter().partition(|rank| (blocked_share(rank) - of_latest).abs() <= 0.5);
        Some(Self {
            phases,
            late: late.into_iter().map(|(rank, _)| rank).collect(),
            others: others.into_iter().chain(unlike).map(|(rank, _)| rank).collect(),
            lead_s,
            over_the_next_s: longest_s - next_s,
            loss_s: longest_s - mean_s,
            others_s,
            stands_apart,
            blocked_share: of_latest,
        })
    }

    fn has(&self, rank: &Member) -> bool {
        self.late.iter().any(|late| late.rank.rank == rank.rank.rank)
    }
}

/// One lead for each set of late ranks, over all the phases in which they are late.
fn leads<'a>(run: &'a Run<'a>, phases: &Phases) -> Vec<Lead<'a>> {
    let mut singles: Vec<Lead> =
        phases.all().into_iter().filter_map(|phase| Lead::of(run, phases, vec![phase])).collect();
    singles.sort_by(|a, b| b.loss_s.total_cmp(&a.loss_s));
    let mut joined: Vec<Lead> = Vec::new();
    for single in singles {
        match joined.iter_mut().find(|lead| lead.has(single.late[0]) && single.has(lead.late[0])) {
            Some(lead) => lead.phases.extend(single.phases),
            None => joined.push(single),
        }
    }
    let over_its_phases =
        |lead: Lead<'a>| if lead.phases.len() == 1 { Some(lead) } else { Lead::of(run, phases, lead.phases) };
    let mut leads: Vec<Lead> = joined.into_iter().filter_map(over_its_phases).collect();
    // The others wait for the busiest rank whether or not the phases end in step.
    let busiest = run.busiest();
    leads.sort_by(|a, b| b.has(busiest).cmp(&a.has(busiest)).then(b.loss_s.total_cmp(&a.loss_s)));
    leads
}

pub fn charge(run: &Run, books: &mut Books) {
    if !run.ranks_compare {
        return;
    }
    let (phases, busiest) = (Phases::of(run), run.busiest().states);
    // A rank with time to spare loses nothing by queueing, or by calls that take longer than the busiest rank's.
    let spare = [(Part::Waiting, 0.0), (Part::Transfer, busiest.transfer_s), (Part::Queued, busiest.queued_s)];
    let mut uncharged_s = busiest.own_s() - run.mean(|rank| rank.states.own_s());
    for lead in leads(run, &phases) {
        if hot_spot::moves_on(run, &phases, &lead) {
            uncharged_s -= lead.loss_s;
            continue;
        }
        let spare_s: f64 = spare.iter().map(|&(part, needed_s)| (books.left_s(part) - needed_s).max(0.0)).sum();
        let diagnosis = late_ranks::diagnose(run, &phases, &lead, lead.loss_s.min(spare_s));
        let mut lost_s = diagnosis.lost_s;
        for (part, needed_s) in spare {
            lost_s -= books.charge(diagnosis.kind, part, lost_s.min(books.left_s(part) - needed_s));
        }
        uncharged_s -= diagnosis.lost_s;
        books.diagnoses.push(diagnosis);
    }
    // Differences that are too small to single out any rank.
    books.charge(FindingKind::LoadImbalance, Part::Waiting, uncharged_s);
}

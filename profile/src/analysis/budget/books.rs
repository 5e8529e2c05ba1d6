//! The seconds of the budget that have no cause yet, and those that have been charged to one.

use super::run::{Member, Run};
use crate::analysis::evidence::Diagnosis;
use crate::model::{BudgetEntry, CauseShare, FindingKind, Part};
use std::collections::BTreeMap;

/// All seconds are means over the workers, which are the ranks that do not just serve others.
pub struct Books {
    left: BTreeMap<Part, f64>,
    charges: BTreeMap<(Part, FindingKind), f64>,
    /// How much of the waiting that is charged to the program's own order of work could be messages under way.
    pub maybe_network_s: f64,
    pub diagnoses: Vec<Diagnosis>,
}

fn sums(members: &[Member]) -> BTreeMap<Part, f64> {
    let mut sums = BTreeMap::new();
    for (part, seconds) in members.iter().flat_map(|member| member.states.parts()) {
        *sums.entry(part).or_default() += seconds;
    }
    sums
}

impl Books {
    pub fn open(run: &Run) -> Self {
        let left = sums(&run.workers).into_iter().map(|(part, sum)| (part, sum / run.workers.len() as f64)).collect();
        let mut books = Self { left, charges: BTreeMap::new(), maybe_network_s: 0.0, diagnoses: Vec::new() };
        books.charge(FindingKind::Unfinished, Part::Waiting, run.mean(|rank| rank.states.unfinished_s));
        books
    }

    /// The seconds of a part that have no cause yet.
    pub fn left_s(&self, part: Part) -> f64 {
        self.left.get(&part).copied().unwrap_or(0.0)
    }

    /// The seconds of a part that the chosen causes have been charged.
    pub fn charged_s(&self, part: Part, chosen: impl Fn(FindingKind) -> bool) -> f64 {
        self.charges.iter().filter(|((of, cause), _)| *of == part && chosen(*cause)).map(|(_, seconds)| seconds).sum()
    }

    /// Charges a cause with as much of `seconds` as is left of the part, and returns that.
    pub fn charge(&mut self, cause: FindingKind, part: Part, seconds: f64) -> f64 {
        let seconds = seconds.max(0.0).min(self.left_s(part));
        if seconds > 0.0 {
            *self.left.entry(part).or_default() -= seconds;
            *self.charges.entry((part, cause)).or_default() += seconds;
        }
        seconds
    }

    /// The budget, as means over all ranks.
    pub fn budget(&self, run: &Run) -> Vec<BudgetEntry> {
        let ranks = run.profile.ranks.len() as f64;
        let mut charges = self.charges.clone();
        for seconds in charges.values_mut() {
            *seconds *= run.workers.len() as f64;
        }
        for Member { states, .. } in &run.servers {
            *charges.entry((Part::Waiting, FindingKind::IdleServer)).or_default() += states.waiting_s;
            *charges.entry((Part::Waiting, FindingKind::Unfinished)).or_default() += states.unfinished_s;
        }

        let of_servers = sums(&run.servers);
        let entry = |(part, sum): (Part, f64)| {
            let seconds = (sum + of_servers.get(&part).unwrap_or(&0.0)) / ranks;
            // What rounding leaves over is no cause.
            let of_part = charges.iter().filter(|&(&(of, _), &sum)| of == part && sum / ranks > seconds * 1e-12);
            let mut causes: Vec<_> =
                of_part.map(|(&(_, cause), sum)| CauseShare { cause, seconds: sum / ranks }).collect();
            causes.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
            BudgetEntry { part, seconds, causes }
        };
        sums(&run.workers).into_iter().map(entry).filter(|entry| entry.seconds > 0.0).collect()
    }
}

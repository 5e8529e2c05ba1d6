//! Where the time went: every second of every rank has one place.

mod states;

use crate::model::{Bounds, BudgetEntry, CauseShare, FindingKind, Part, Profile};
use states::States;

/// The budget, and what a perfect network would save.
pub fn of(profile: &Profile) -> (Vec<BudgetEntry>, Option<Bounds>) {
    let wall_s = profile.ranks.iter().map(|rank| rank.wall_s).fold(0.0, f64::max);
    let ranks: Vec<States> = profile.ranks.iter().map(|rank| States::of(profile, rank, wall_s)).collect();
    let mean = |of: &dyn Fn(&States) -> f64| profile.mean(ranks.iter().map(of).sum());
    let least = |of: &dyn Fn(&States) -> f64| ranks.iter().map(of).fold(wall_s, f64::min);

    let mut budget = Vec::new();
    for (index, (part, _)) in States::default().parts().into_iter().enumerate() {
        budget.push(BudgetEntry { part, seconds: mean(&|rank| rank.parts()[index].1), causes: Vec::new() });
    }
    budget.retain(|entry| entry.seconds > 0.0);
    if let Some(waiting) = budget.iter_mut().find(|entry| entry.part == Part::Waiting) {
        let least_s = least(&|rank| rank.waiting_s);
        let causes = [
            (FindingKind::LoadImbalance, mean(&|rank| rank.waiting_s) - least_s),
            (FindingKind::Unexplained, least_s),
            (FindingKind::Unfinished, mean(&|rank| rank.unfinished_s)),
        ];
        waiting.causes.extend(causes.map(|(cause, seconds)| CauseShare { cause, seconds }));
        waiting.causes.retain(|cause| cause.seconds > 0.0);
        waiting.causes.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    }
    let network =
        Bounds { least_s: least(&|rank| rank.transfer_s), most_s: least(&|rank| rank.transfer_s + rank.waiting_s) };
    (budget, Some(network).filter(|_| wall_s > 0.0))
}

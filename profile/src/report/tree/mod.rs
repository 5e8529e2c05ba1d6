//! The tree of callers, which holds the whole run: computing, MPI, and the time that no sample or call accounts for.
//!
//! Every time in it is a mean over all ranks, so that a row is also a share of the run. Beside that, it can hold the
//! times of some chosen ranks, such as the late one.

mod build;
mod known_callers;
mod steps;
mod table;

pub use steps::{Step, StepKind};
pub use table::{Detail, other_threads, table};

use crate::model::{Profile, RankRange};
use crate::report::figures::{greatest_first, mostly_estimated};
use std::collections::BTreeMap;

/// However few rows there are, the outermost ones leave out no more than this share of the run.
const LEAST_REST: f64 = 0.03;

/// Seconds of a rank. The first four do not overlap.
#[derive(Clone, Copy, Default)]
pub struct Times {
    pub outside_s: f64,
    /// In completed MPI calls, and not known to be waiting.
    pub transfer_s: f64,
    pub waiting_s: f64,
    /// In the calls that were in progress when an unfinished job ended.
    pub unreturned_s: f64,
    /// How much of the total comes from sampling, and how much of the waiting is an estimate.
    pub sampled_s: f64,
    pub waiting_estimated_s: f64,
}

impl Times {
    /// In the order of [`Split::NAMES`](crate::report::figures::Split::NAMES).
    pub fn parts(self) -> [f64; 4] {
        [self.outside_s, self.transfer_s, self.waiting_s, self.unreturned_s]
    }

    pub fn total_s(self) -> f64 {
        self.parts().iter().sum()
    }

    pub fn is_sampled(self) -> bool {
        mostly_estimated(self.total_s(), self.sampled_s)
    }

    /// These times plus `factor` times the others, and none below 0.
    fn plus(self, factor: f64, other: Self) -> Self {
        let sum = |ours: f64, theirs: f64| (ours + factor * theirs).max(0.0);
        Self {
            outside_s: sum(self.outside_s, other.outside_s),
            transfer_s: sum(self.transfer_s, other.transfer_s),
            waiting_s: sum(self.waiting_s, other.waiting_s),
            unreturned_s: sum(self.unreturned_s, other.unreturned_s),
            sampled_s: sum(self.sampled_s, other.sampled_s),
            waiting_estimated_s: sum(self.waiting_estimated_s, other.waiting_estimated_s),
        }
    }
}

/// The mean times of all ranks and of the chosen ones.
#[derive(Clone, Copy, Default)]
pub struct Means {
    pub all: Times,
    pub chosen: Times,
}

impl Means {
    fn plus(self, factor: f64, other: Self) -> Self {
        Self { all: self.all.plus(factor, other.all), chosen: self.chosen.plus(factor, other.chosen) }
    }

    /// What decides whether a row is shown. One late rank of a thousand hardly moves the mean of all.
    fn weight_s(self) -> f64 {
        self.all.total_s().max(self.chosen.total_s())
    }
}

#[derive(Default)]
struct Node {
    step: Step,
    /// Of this and all below it.
    means: Means,
    /// For an MPI routine, the time that each of the profile's `sites` has here, summed over the ranks.
    sites: BTreeMap<u32, f64>,
    /// The calls of its paths, where those were counted by path.
    path_calls: u64,
    /// By their names, and the lines that call them.
    callees: BTreeMap<(String, Option<String>), Node>,
}

impl Node {
    /// Adds times at the end of a path, and gives that end.
    fn insert(&mut self, steps: Vec<Step>, means: Means) -> &mut Self {
        let mut node = self;
        node.means = node.means.plus(1.0, means);
        for step in steps {
            let key = (step.name.clone(), step.at.clone());
            node = node.callees.entry(key).or_insert_with(|| Node { step, ..Node::default() });
            node.means = node.means.plus(1.0, means);
        }
        node
    }

    /// Those of `least_s` or more, and what they leave if that is as much or `least_rest_s`.
    fn branches(&self, least_s: f64, least_rest_s: f64) -> Vec<Branch> {
        let shown: Vec<_> = self.callees.values().filter(|node| node.means.weight_s() >= least_s).collect();
        let has_namesake = |node: &Node| shown.iter().filter(|other| other.step.name == node.step.name).count() > 1;
        let branches = shown.iter().map(|node| node.branch(has_namesake(node), least_s));
        let mut branches = greatest_first(branches.collect(), |branch| branch.means.all.total_s());

        let rest = branches.iter().fold(self.means, |rest, branch| rest.plus(-1.0, branch.means));
        if !shown.is_empty() && rest.weight_s() >= least_s.min(least_rest_s) {
            let own = self.callees.values().fold(self.means, |own, node| own.plus(-1.0, node.means));
            let is_own = self.step.kind != StepKind::Remark && own.weight_s() >= 0.8 * rest.weight_s();
            let step = Step::remark(if is_own { "(itself)" } else { "(the rest)" });
            branches.push(Branch { steps: vec![step], means: rest, is_rest: true, ..Branch::default() });
        }
        branches
    }

    fn branch(&self, has_namesake: bool, least_s: f64) -> Branch {
        let first = Step { shows_line: self.step.shows_line || has_namesake, ..self.step.clone() };
        let (mut steps, mut last) = (vec![first], self);
        let has_nearly_all =
            |node: &&Node| node.means.weight_s() >= least_s && self.means.plus(-1.0, node.means).weight_s() < least_s;
        while let Some(only) = last.callees.values().find(has_nearly_all) {
            steps.push(only.step.clone());
            last = only;
        }
        Branch {
            steps,
            means: last.means,
            sites: last.sites.clone(),
            path_calls: last.path_calls,
            branches: last.branches(least_s, least_s),
            is_rest: false,
        }
    }
}

/// A row of the tree as it is shown: a chain of calls without a fork, and what the last of them calls.
#[derive(Default)]
pub struct Branch {
    /// Outermost first. There is at least one.
    pub steps: Vec<Step>,
    /// Those of the last step.
    pub means: Means,
    /// Longest first.
    pub branches: Vec<Branch>,
    /// It stands for all that its caller has beside the other branches.
    pub is_rest: bool,
    path_calls: u64,
    sites: BTreeMap<u32, f64>,
}

fn count(branches: &[Branch]) -> usize {
    branches.iter().map(|branch| 1 + count(&branch.branches)).sum()
}

pub struct CallTree {
    root: Node,
    /// The job's wall time, and how many ranks the means are taken over.
    pub wall_s: f64,
    ranks: usize,
    /// Empty if no ranks are set beside the others.
    pub chosen: Vec<RankRange>,
}

impl CallTree {
    /// The tree of the threads that call MPI. It sets `chosen` beside the other ranks if the profile has their own
    /// figures; if it has those of only some, the first of these stands for them.
    pub fn of(profile: &Profile, chosen: &[RankRange]) -> Self {
        build::tree(profile, chosen)
    }

    pub fn means(&self) -> Means {
        self.root.means
    }

    /// The mean times of the ranks that are not chosen.
    pub fn others(&self, means: Means) -> Times {
        let (all, chosen) = (self.ranks as f64, crate::words::rank_count(&self.chosen) as f64);
        Times::default().plus(all / (all - chosen), means.all).plus(-chosen / (all - chosen), means.chosen)
    }

    /// The outermost branches, with at most `most` in all, and the share of the run that a branch had to have. That is
    /// `least` or more.
    pub fn branches(&self, most: usize, least: f64) -> (Vec<Branch>, f64) {
        let mut least = least;
        loop {
            let branches = self.root.branches((least * self.wall_s).max(f64::MIN_POSITIVE), LEAST_REST * self.wall_s);
            if count(&branches) <= most || least >= 1.0 {
                return (branches, least);
            }
            // Round shares read better in the caption.
            let step = 10_f64.powf((least * 1.001).log10().floor());
            least += step;
        }
    }
}

//! The waiting that is left: jitter as far as that can go, and the rest without a known cause.

use super::hot_spot;
use crate::analysis::budget::books::Books;
use crate::analysis::budget::run::Run;
use crate::analysis::evidence::{Diagnosis, Evidence};
use crate::model::{FindingKind, Part};

/// Compute intervals are recorded in groups whose lengths differ by this share, so a smaller variation is not seen.
const UNSEEN_VARIATION: f64 = 0.2;

/// The most waiting that the variation of the ranks' compute intervals can have caused.
pub fn most_jitter_s(run: &Run) -> f64 {
    let own_s = run.mean(|worker| worker.states.own_s());
    UNSEEN_VARIATION * own_s + hot_spot::most_waiting_for_variation_s(run).min(own_s)
}

pub fn charge(run: &Run, books: &mut Books) {
    if run.ranks_compare && run.workers.len() > 1 {
        books.charge(FindingKind::Jitter, Part::Waiting, most_jitter_s(run));
    }
    let lost_s = books.charge(FindingKind::Unexplained, Part::Waiting, f64::INFINITY);
    // Ranks that lack cores wait in ways that cannot be followed, and so do those that wait for a paused rank.
    let for_cores_s = books.charged_s(Part::Waiting, |cause| cause == FindingKind::SharedCores);
    if for_cores_s > lost_s / 2.0 || !run.ranks_compare {
        return;
    }
    let has_cores = run.workers.iter().all(|worker| worker.rank.cores.is_some());
    let queued_s = Some(run.mean(|worker| worker.states.all_queued_s)).filter(|_| has_cores);
    let diagnosis = Diagnosis::new(FindingKind::Unexplained, lost_s, Evidence::Unexplained { queued_s });
    books.diagnoses.push(Diagnosis { call: run.chief_wait(&run.sites(|_| true)), ..diagnosis.at_most() });
}

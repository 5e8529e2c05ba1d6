//! Workers that wait while their master is busy.

use crate::analysis::budget::books::Books;
use crate::analysis::budget::code::{self, MeanCode};
use crate::analysis::budget::run::Run;
use crate::analysis::budget::{mean, network};
use crate::analysis::evidence::{Diagnosis, Evidence, LateRanks};
use crate::analysis::share;
use crate::model::{FindingKind, Part};

pub fn charge(run: &Run, books: &mut Books) {
    if run.servers.is_empty() || !run.ranks_compare {
        return;
    }
    let master_s = mean(run.servers.iter().map(|server| server.states.own_s()));
    let lost_s = books.charge(FindingKind::SerialRoot, Part::Waiting, master_s);

    let long_waits_s = run.long_waits_s(&run.sites(|_| true), network::slowest_latency_s(run));
    books.maybe_network_s += (lost_s - long_waits_s).max(0.0);

    let (masters, workers) = (MeanCode::of(run, &run.servers), MeanCode::of(run, &run.workers));
    let blocked_share = share(mean(run.servers.iter().map(|server| server.states.blocked_s)), master_s);
    let is_blocked = blocked_share > 0.5;
    let mut code = code::difference(run, (&masters, &MeanCode::default()), master_s, |_| true);
    code.function = code.function.filter(|_| !is_blocked);

    // The workers have to take over what the master computes beyond their own share.
    let worker_s = run.mean(|worker| worker.states.own_s());
    let surplus_s = (master_s * (1.0 - blocked_share) - worker_s).max(0.0);
    let taken_over_s = run.profile.mean(surplus_s * run.servers.len() as f64);
    let evidence = LateRanks {
        code,
        share_in_code: share(masters.time_in_s(code), master_s),
        lead_s: master_s,
        late_s: master_s,
        others_s: worker_s,
        only_other: Some(run.workers[0].rank.rank).filter(|_| run.workers.len() == 1),
        is_blocked,
        is_dropped: is_blocked,
        is_role: true,
        waits_at_the_end: false,
        stall_start_s: None,
    };
    books.diagnoses.push(Diagnosis {
        saving_s: (lost_s - taken_over_s).max(0.0),
        ranks: run.servers.iter().map(|server| server.rank.rank).collect(),
        call: code::waiting_call(run, &workers, &MeanCode::default(), lost_s),
        ..Diagnosis::new(FindingKind::SerialRoot, lost_s, Evidence::LateRanks(evidence))
    });
}

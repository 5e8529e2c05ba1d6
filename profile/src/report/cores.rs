//! What the reports say of the ranks' cores.

use super::figures::greatest_first;
use super::{Cell, Table};
use crate::analysis::share;
use crate::model::{CoreUse, Profile, Rank};
use crate::words;

/// Queuing for cores is worth saying from this share of the time.
const NOTABLE_QUEUING: f64 = 0.05;

fn observed_s(cores: &CoreUse) -> f64 {
    cores.running_s + cores.queued_s + cores.blocked_s
}

fn with_cores(profile: &Profile) -> Vec<(&Rank, &CoreUse)> {
    profile.ranks.iter().filter_map(|rank| Some((rank, rank.cores.as_deref()?))).collect()
}

/// Every rank if they are within `limit`; otherwise those that went longest without running.
pub fn table(profile: &Profile, limit: usize) -> Table {
    let mut ranks = with_cores(profile);
    let too_many = ranks.len() > limit;
    if too_many {
        ranks = greatest_first(ranks, |(_, cores)| cores.queued_s + cores.blocked_s + cores.others_queued_s);
    }
    let rows = ranks.into_iter().map(|(rank, cores)| {
        let with_compute =
            |time_s, compute_s| Cell::seconds(time_s).tip(format!("{} outside MPI", words::seconds(compute_s)));
        let threaded = |cell| if cores.busy_threads > 1 { cell } else { Cell::default() };
        let allowed =
            format!("{} of the node's {}", cores.allowed_count, words::counted(cores.node_cores.into(), "core"));
        vec![
            Cell::rank(rank.rank),
            Cell::text(&rank.host),
            Cell::text(&cores.allowed).tip(allowed),
            Cell::seconds(cores.running_s),
            with_compute(cores.queued_s, cores.compute_queued_s),
            with_compute(cores.blocked_s - cores.stolen_s, cores.compute_blocked_s),
            if cores.stolen_s > 0.0 { Cell::seconds(cores.stolen_s) } else { Cell::default() },
            threaded(Cell::count(cores.busy_threads.into()).tip(format!("of {}", cores.threads))),
            threaded(Cell::seconds(cores.others_running_s)),
            threaded(Cell::seconds(cores.others_queued_s)),
            cores.quota_cores.map(|quota| Cell::number(format!("{quota:.2} cores"), quota)).unwrap_or_default(),
            cores.throttled_s.filter(|&time_s| time_s > 0.0).map(Cell::seconds).unwrap_or_default(),
        ]
    });
    let titles = [
        "Rank",
        "<Node",
        "<Allowed cores",
        "Running",
        "Queued",
        "Blocked",
        "Stolen",
        "Busy threads",
        "Others running",
        "Others queued",
        "Quota",
        "Throttled",
    ];
    let table = Table::new(&titles, rows, limit);
    let threaded = table.named_rows().any(|row| !row.text("Busy threads").is_empty());
    let is_virtual = table.named_rows().any(|row| !row.text("Stolen").is_empty());
    table
        .about("Each rank's first thread: on a core, queued for one, or blocked (in files, sleep, locks or paging).")
        .about_if(is_virtual.then_some("Stolen time is an estimate of what a hypervisor took."))
        .about_if(threaded.then_some("Its other threads are added together."))
        .about_if(too_many.then_some("The ranks that went longest without running come first."))
}

/// Such as `each rank may use 1 core; queued for a core 41% of the time, in MPI or outside`.
pub fn binding(profile: &Profile) -> Option<String> {
    let ranks = with_cores(profile);
    let counts = || ranks.iter().map(|(_, cores)| cores.allowed_count);
    let (least, most) = (counts().min()?, counts().max()?);
    let cores = words::counted(most.into(), "core");
    let binding = if ranks.iter().all(|(_, cores)| cores.allowed_count >= cores.node_cores) {
        format!("not bound, on nodes of {}{cores}", if least == most { "" } else { "up to " })
    } else if least == most {
        format!("each rank may use {cores}")
    } else {
        format!("a rank may use {least} to {cores}")
    };
    let total = |of: fn(&CoreUse) -> f64| ranks.iter().map(|(_, cores)| of(cores)).sum::<f64>();
    let queued_s = total(|cores| cores.queued_s + cores.others_queued_s);
    let queued = share(queued_s, total(|cores| observed_s(cores) + cores.others_running_s + cores.others_queued_s));
    Some(match queued {
        NOTABLE_QUEUING.. => {
            format!("{binding}; queued for a core {} of the time, in MPI or outside", words::percent(queued))
        }
        _ => binding,
    })
}

/// How many of the job's cores did useful work, for a job with threads or with more cores than ranks.
pub fn usefulness(profile: &Profile) -> Option<String> {
    let cores = profile.analysis.cores.filter(|cores| cores.allotted > profile.ranks.len() as u64)?;
    Some(format!(
        "{:.1} of the job's {} were computing on average",
        cores.useful,
        words::counted(cores.allotted, "core")
    ))
}

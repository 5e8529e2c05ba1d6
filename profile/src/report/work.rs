//! The tables of what the ranks did outside MPI: the work before each call, their functions and their cores.

use super::figures::greatest_first;
use super::stacks::{Stack, stacks};
use super::{Cell, Table, Tone, calls, ranks};
use crate::analysis::{peers, share};
use crate::model::{Breakdown, CoreUse, Location, OmissionKind, Profile, Rank, Site, Spread};
use crate::words;

/// A rank is named as having the most of something if it has this much more than the mean.
const STANDS_OUT: f64 = 1.1;

/// The summary speaks of a function, and of a wait for cores, from these shares of the time.
const NOTABLE_FUNCTION: f64 = 0.02;
const NOTABLE_QUEUING: f64 = 0.05;

/// The mean over the `ranks` that have a figure, its greatest, and the rank with that if it stands out.
fn across_ranks(time_s: &Spread<f64>, ranks: u32, sampled: bool) -> [Cell; 3] {
    let mean_s = time_s.sum / f64::from(ranks.max(1));
    let stands_out = ranks == 1 || time_s.max >= STANDS_OUT * mean_s;
    let rank = if stands_out { Cell::rank(time_s.max_rank) } else { Cell::default() };
    [Cell::wait(mean_s, sampled), Cell::wait(time_s.max, sampled), rank]
}

/// Makes the cells that say how many ranks have each row. They are empty if all ranks have all of `rows`.
fn rank_counts(profile: &Profile, mut rows: impl Iterator<Item = u32>) -> fn(u32) -> Cell {
    match rows.all(|ranks| ranks as usize == profile.ranks.len()) {
        true => |_| Cell::default(),
        false => |ranks| Cell::count(ranks.into()),
    }
}

fn wall_sum_s(profile: &Profile) -> f64 {
    profile.ranks.iter().map(|rank| rank.wall_s).sum()
}

/// For each site, the time since the call before it.
pub fn before_calls(profile: &Profile, limit: usize) -> Table {
    let sites = profile.sites.iter().filter(|site| site.work_s.sum > 0.0).collect();
    let sites = greatest_first(sites, |site| site.work_s.sum);
    let (stacks, wall_s) = (if sites.is_empty() { Vec::new() } else { stacks(profile) }, wall_sum_s(profile));
    let chief_caller = |site: &Site| {
        let own = stacks.iter().filter(|stack| std::ptr::eq(stack.site, site));
        own.max_by(|a, b| a.times.work_s.total_cmp(&b.times.work_s)).filter(|stack| stack.is_behind_a_wrapper())
    };
    let with_share = |stack: &Stack| {
        let (place, part) = (calls::place(stack.lead().location), share(stack.times.work_s, stack.site.work_s.sum));
        Cell { text: format!("{} (~{})", stack.lead().brief(), words::percent(part)), ..place }
    };
    let rank_count = rank_counts(profile, sites.iter().take(limit).map(|site| site.ranks));
    let rows = sites.into_iter().map(|site| {
        let [mean, most, rank] = across_ranks(&site.work_s, site.ranks, false);
        // A rank that never called from here counts as 0 in the spread.
        let of_all = site.ranks as usize == profile.ranks.len();
        vec![
            Cell::text(&site.routine),
            calls::place(&site.location),
            mean,
            Cell::percent(share(site.work_s.sum, wall_s)),
            if of_all { Cell::seconds(site.work_s.min) } else { Cell::default() },
            most,
            rank,
            rank_count(site.ranks),
            chief_caller(site).map(with_share).unwrap_or_default(),
        ]
    });
    let titles = ["<Before", "*At", "Mean", "Of run", "Least", "Most", "On rank", "Ranks", "*Chiefly from"];
    Table::new(&titles, rows, limit)
        .about("The time outside MPI since the call before, over the ranks that call from each site.")
        .about_if(calls::about_threads(profile))
}

/// A sampled function, with its file and module as details.
fn function(location: &Location) -> Cell {
    let label = match location {
        Location { function: Some(name), .. } => words::function(name),
        Location { module: None, offset: Location::OTHER_SITES, .. } => "(other functions)".into(),
        Location { module: None, .. } => "(unknown code)".into(),
        _ => words::location(location),
    };
    Cell { tips: calls::place(location).tips, ..Cell::text(label) }
}

/// Its source file, or else its module.
fn home(location: &Location) -> Cell {
    let path = location.file.as_deref().or(location.module.as_deref().filter(|_| location.function.is_some()));
    Cell::text(path.map_or("", words::file_name))
}

fn about_samples(table: Table, profile: &Profile) -> Table {
    let omitted = |kind, sentence| profile.code.omission(kind).map(|_| sentence);
    let threads = "Times add up over a rank's threads, so they can exceed the run.";
    let threaded = profile.ranks.iter().filter_map(|rank| rank.cores.as_ref()).any(|cores| cores.busy_threads > 1);
    table
        .about_if(threaded.then_some(threads))
        .about_if(omitted(OmissionKind::FunctionsFull, "Past the limit on functions, the rest share a row."))
        .about_if(omitted(OmissionKind::SamplesLost, "Some samples were lost, so these times are too low."))
}

/// [`functions`], without those that are too short to matter.
pub fn chief_functions(profile: &Profile, limit: usize) -> Table {
    let least_s = NOTABLE_FUNCTION * wall_sum_s(profile);
    functions(profile, limit.min(profile.code.functions.iter().take_while(|row| row.time_s.sum >= least_s).count()))
}

pub fn functions(profile: &Profile, limit: usize) -> Table {
    let wall_s = wall_sum_s(profile);
    let rank_count = rank_counts(profile, profile.code.functions.iter().take(limit).map(|row| row.ranks));
    let rows = profile.code.functions.iter().map(|row| {
        let [mean, most, rank] = across_ranks(&row.time_s, row.ranks, true);
        vec![
            function(&row.location),
            home(&row.location),
            mean,
            Cell::share_of(wall_s, row.time_s.sum, 0.0),
            most,
            rank,
            rank_count(row.ranks),
            Cell::count(row.samples),
        ]
    });
    let table = Table::new(&["*Function", "<In", "Mean", "Of run", "Most", "On rank", "Ranks", "Samples"], rows, limit)
        .about("Each function's own time on a core outside MPI, by sampling, over the ranks that ran it.");
    about_samples(table, profile)
}

/// The functions of the rank that the reports name as late, the greatest excess over its peers first.
pub fn late_rank_functions(profile: &Profile, limit: usize) -> Table {
    let code = &profile.code;
    let late = ranks::the_late_rank(profile).filter(|_| !code.functions.is_empty());
    let compared = late.and_then(|rank| Some((rank, code.rank(rank)?, peers(profile, rank)?)));
    let Some((rank, own, others)) = compared else { return Table::default() };
    let time_s = |of: &Breakdown, index| of.function(index).map_or(0.0, |share| share.time_s);
    let rows = (0..).zip(&code.functions).map(|(index, row)| (row, time_s(own, index), time_s(&others, index)));
    let rows = rows.filter(|(_, own_s, others_s)| own_s + others_s > 0.0).collect();
    let rows = greatest_first(rows, |(_, own_s, others_s)| own_s - others_s);
    let rows = rows.into_iter().map(|(row, own_s, others_s)| {
        let excess_s = own_s - others_s;
        let size = words::seconds(excess_s.abs());
        let difference = match excess_s {
            1e-6.. => Cell::number(format!("~{size} more"), excess_s).with_tone(Tone::Waiting),
            ..-1e-6 => Cell::number(format!("~{size} less"), excess_s),
            _ => Cell::default(),
        };
        vec![
            function(&row.location),
            home(&row.location),
            Cell::wait(own_s, true),
            Cell::wait(others_s, true),
            difference,
        ]
    });
    let titles = ["*Function", "<In", &format!("Rank {rank}"), "Others", "Difference"];
    let about = format!("The sampled time of rank {rank}, beside the mean of the ranks that it is compared with.");
    about_samples(Table::new(&titles, rows, limit).about(about), profile)
}

fn observed_s(cores: &CoreUse) -> f64 {
    cores.running_s + cores.queued_s + cores.blocked_s
}

fn with_cores(profile: &Profile) -> Vec<(&Rank, &CoreUse)> {
    profile.ranks.iter().filter_map(|rank| Some((rank, rank.cores.as_deref()?))).collect()
}

/// Every rank if they are within `limit`; otherwise those that went longest without running.
pub fn cores(profile: &Profile, limit: usize) -> Table {
    let mut ranks = with_cores(profile);
    let too_many = ranks.len() > limit;
    if too_many {
        ranks = greatest_first(ranks, |(_, cores)| cores.queued_s + cores.blocked_s + cores.others_queued_s);
    }
    let rows = ranks.into_iter().map(|(rank, cores)| {
        let with_work = |time_s, work_s| Cell::seconds(time_s).tip(format!("{} outside MPI", words::seconds(work_s)));
        let threaded = |cell| if cores.busy_threads > 1 { cell } else { Cell::default() };
        let allowed =
            format!("{} of the node's {}", cores.allowed_count, words::counted(cores.node_cores.into(), "core"));
        vec![
            Cell::rank(rank.rank),
            Cell::text(&rank.host),
            Cell::text(&cores.allowed).tip(allowed),
            Cell::seconds(cores.running_s),
            with_work(cores.queued_s, cores.work_queued_s),
            with_work(cores.blocked_s - cores.stolen_s, cores.work_blocked_s),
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

/// Such as `each rank bound to 1 core of 64; queued for one 41% of the time`.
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
        NOTABLE_QUEUING.. => format!("{binding}; queued for a core {} of the time", words::percent(queued)),
        _ => binding,
    })
}

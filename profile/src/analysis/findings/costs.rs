//! Findings about what the calls themselves cost.

use super::names::{self, Place};
use super::run::{Indexed, Run};
use super::{Found, greatest_by};
use crate::bins::bin_of;
use crate::model::{Finding, FindingKind, Kind, Rank, Routine, Site, Spread};
use crate::words::{bytes, count, counted, seconds};

/// Fewer failed polls on any rank are no busy loop.
const MIN_FAILED_POLLS: u64 = 100;
/// Fewer calls of constructors on any rank are set-up.
const MIN_CONSTRUCTIONS: u64 = 100;
const TINY_BYTES: u64 = 256;
/// For each rank, on average.
const MIN_TINY_MESSAGES: f64 = 500.0;
/// The most that making a communicator or passing a tiny message is taken to cost. Time beyond has another cause.
const MAX_CONSTRUCTION_S: f64 = 10e-3;
const MAX_TINY_MESSAGE_S: f64 = 100e-6;

/// The routines that make communicators, without `MPI_`, by the start of their names.
const CONSTRUCTORS: [&str; 10] = [
    "Comm_dup",
    "Comm_idup",
    "Comm_split",
    "Comm_create",
    "Cart_create",
    "Cart_sub",
    "Graph_create",
    "Dist_graph_create",
    "Intercomm_create",
    "Intercomm_merge",
];

pub fn total(sites: &[Indexed], of: impl Fn(&Site) -> u64) -> u64 {
    sites.iter().map(|(_, site)| of(site)).fold(0, u64::saturating_add)
}

/// `, most of all by rank 3 on node c4`, or nothing.
pub fn most_of_all(run: &Run, rank: Option<&Rank>) -> String {
    rank.map(|rank| format!(", most of all by {}", names::ranks(run, [rank]))).unwrap_or_default()
}

impl Finding {
    /// For a finding on the calls of one place.
    pub(super) fn at(self, place: Place, rank: Option<&Rank>) -> Option<Found> {
        Self { site: Some(place.index), code: Some(place.lead().clone()), ..self }.about(rank).of_every_rank()
    }
}

/// The time at some sites, less the waiting that unequal work explains, and within a limit.
fn own_cost_s(run: &Run, sites: &[Indexed], limit_s: f64) -> f64 {
    let time_s = run.time_s(sites);
    // The limit gives way where the other ranks did too little else to have caused the delay.
    let without_other_cause_s = time_s - run.of_the_others(run.wall_s - time_s);
    let own_s = time_s - run.wait_s(sites).min(run.wait_of_other_cause_s());
    own_s.min(limit_s.max(without_other_cause_s)).min(run.unexplained_s())
}

fn most_calls<'a>(run: &Run<'a>, site: &Site) -> Option<&'a Rank> {
    let Spread { sum, max, max_rank, .. } = site.calls;
    run.standing_out(&Spread { sum: sum as f64, max: max as f64, max_rank, ..Spread::default() })
}

pub fn file_io(run: &Run) -> Option<Found> {
    let sites = run.sites(|site| run.kind(site) == Kind::File);
    let (index, site) = greatest_by(sites.iter().copied(), |(_, site)| site.time_s.sum)?;
    let place = Place::of_site(run, index)?;
    let (time_s, rank) = (run.time_s(&sites), run.standing_out(&site.time_s));
    // Where one rank does the I/O, the others' waiting for it could be saved too.
    let others_wait_s = run.wait_s(&run.sites(|site| run.kind(site) != Kind::File && !run.polls(site)));
    let held_up_s = rank.map_or(0.0, |_| (site.time_s.max - run.profile.mean(site.time_s.sum)).min(others_wait_s));
    let saving_s = (time_s + held_up_s).min(run.wall_s);

    let (written, read) = (total(&sites, |site| site.bytes_sent), total(&sites, |site| site.bytes_received));
    let calls = total(&sites, |site| site.calls.sum);
    let each = written.saturating_add(read) / calls.max(1);
    let advice = if rank.is_some() {
        "Share the I/O among all ranks, by collective calls such as MPI_File_write_at_all, or overlap it with work."
    } else if each < 1 << 20 {
        "Read and write in fewer, larger pieces, with collective calls such as MPI_File_write_at_all and a file view."
    } else {
        "Write less or less often, overlap I/O with work, and check the file's striping and the MPI-IO hints."
    };
    let finding = Finding {
        kind: FindingKind::FileIo,
        seconds: saving_s,
        summary: format!(
            "{} goes to MPI-IO{}, chiefly {}{}.",
            run.part(saving_s),
            if held_up_s > 0.1 * saving_s { " and to waiting for it" } else { "" },
            place.call(),
            most_of_all(run, rank),
        ),
        evidence: format!(
            "{} wrote {} and read {}, {} a call, in {} for each rank.",
            counted(calls, "call"),
            bytes(written),
            bytes(read),
            bytes(each),
            seconds(time_s),
        ),
        advice: advice.into(),
        ..Finding::default()
    };
    finding.at(place, rank)
}

pub fn polling(run: &Run) -> Option<Found> {
    let sites = run.sites(|site| run.polls(site));
    let (index, site) = greatest_by(sites.iter().copied(), |(_, site)| site.wait_s.sum)?;
    let place = Place::of_site(run, index)?;
    let routine = run.profile.routines.get(&site.routine)?;
    let successes = routine.successful?;
    if routine.calls.max.saturating_sub(successes.max) < MIN_FAILED_POLLS {
        return None;
    }
    // A master of several workers has nothing better to do.
    let servers = run.accounts.iter().filter(|account| account.serves && run.accounts.len() > 2);
    let serving_s = run.profile.mean(servers.map(|account| account.rank.wait_s).sum());
    let saving_s = run.wait_s(&sites) - serving_s - run.explained_s;
    let rank = run.standing_out(&site.wait_s);
    let finding = Finding {
        kind: FindingKind::HeavyPolling,
        seconds: saving_s,
        summary: format!(
            "{} is polling that finds nothing, chiefly {}{}.",
            run.part(saving_s),
            place.call(),
            most_of_all(run, rank)
        ),
        evidence: format!(
            "That routine was called {}, and found something {}.",
            counted(routine.calls.sum, "time"),
            counted(successes.sum, "time")
        ),
        advice:
            "Give the rank work to do between its polls. If it has none, the time is lost to whoever it polls for: \
                 wait with MPI_Wait or MPI_Probe, and the profile names that rank."
                .into(),
        ..Finding::default()
    };
    finding.at(place, rank)
}

pub fn communicators(run: &Run) -> Option<Found> {
    let constructs = |site: &Site| {
        let name = site.routine.trim_start_matches("MPI_");
        CONSTRUCTORS.iter().any(|start| name.starts_with(start))
            && !name.ends_with("keyval")
            && !name.ends_with("errhandler")
    };
    let made = run.sites(constructs);
    let (index, site) = greatest_by(made.iter().copied(), |(_, site)| site.calls.sum as f64)?;
    let place = Place::of_site(run, index)?;
    if total(&made, |site| site.calls.max) < MIN_CONSTRUCTIONS {
        return None;
    }
    let calls = run.profile.mean(total(&made, |site| site.calls.sum) as f64);
    let sites = run.sites(|site| constructs(site) || site.routine == "MPI_Comm_free");
    let saving_s = own_cost_s(run, &sites, calls * MAX_CONSTRUCTION_S);
    let finding = Finding {
        kind: FindingKind::ManyCommunicators,
        seconds: saving_s,
        summary: format!("{} goes to making communicators, chiefly by {}.", run.part(saving_s), place.call()),
        evidence: format!(
            "On average a rank made {}, at {} each.",
            counted(calls.round() as u64, "communicator"),
            seconds(saving_s / calls.max(1.0))
        ),
        advice: "Make each communicator once and keep it, or cache it as an attribute of its parent.".into(),
        ..Finding::default()
    };
    finding.at(place, most_calls(run, site))
}

pub fn tiny_messages(run: &Run) -> Option<Found> {
    let sends = |kind| matches!(kind, Kind::Send | Kind::SendReceive);
    let spreads = |kind| matches!(kind, Kind::Synchronizing | Kind::Rooted | Kind::Collective | Kind::OneSided);
    let routines = |of_kind: fn(Kind) -> bool| {
        run.profile.routines.iter().filter(move |(_, routine)| routine.sized && of_kind(routine.kind))
    };
    let is_tiny = |site: &Site| {
        run.profile.routines.get(&site.routine).is_some_and(|routine| routine.sized)
            && site.bytes_sent.max(site.bytes_received) <= site.calls.sum.saturating_mul(TINY_BYTES)
    };
    let sum = |counts: &[u64]| counts.iter().map(|&count| count as f64).sum::<f64>();
    // A site that also sends large messages is not charged, since its time may be theirs. So its tiny ones are left out.
    let charged = |(name, routine): (&String, &Routine)| {
        let mixed = run.sites(|site| site.routine == *name && !is_tiny(site));
        let tiny_bins = routine.messages_by_bin.len().min(bin_of(TINY_BYTES) + 1);
        (sum(&routine.messages_by_bin[..tiny_bins]) - total(&mixed, |site| site.calls.sum) as f64).max(0.0)
    };
    let tiny_sent: f64 = routines(sends).map(charged).sum();
    let tiny = tiny_sent + routines(spreads).map(charged).sum::<f64>();
    if run.profile.mean(tiny) < MIN_TINY_MESSAGES {
        return None;
    }

    // The Wait calls are charged only where nearly all that they can be waiting for is tiny.
    let sent: f64 = routines(sends).map(|(_, routine)| sum(&routine.messages_by_bin)).sum();
    let sent_bytes: f64 = routines(sends).map(|(_, routine)| routine.bytes_sent.sum as f64).sum();
    let nearly_all = tiny_sent > 0.9 * sent && sent_bytes <= sent * TINY_BYTES as f64;
    let serves_requests = |site: &Site| {
        !run.polls(site)
            && (matches!(run.kind(site), Kind::Completion | Kind::Probe) || site.routine.starts_with("MPI_Start"))
    };
    let sites = run.sites(|site| match run.kind(site) {
        kind if sends(kind) || spreads(kind) || kind == Kind::Receive => is_tiny(site),
        _ => nearly_all && serves_requests(site),
    });
    let saving_s = own_cost_s(run, &sites, run.profile.mean(tiny) * MAX_TINY_MESSAGE_S);

    // The place to change is where the messages are made.
    let makers = sites
        .iter()
        .copied()
        .filter(|(_, site)| !matches!(run.kind(site), Kind::Receive | Kind::Completion | Kind::Probe));
    let (index, site) = greatest_by(makers, |(_, site)| site.calls.sum as f64)?;
    let place = Place::of_site(run, index)?;
    let rank = most_calls(run, site);
    let finding = Finding {
        kind: FindingKind::TinyMessages,
        seconds: saving_s,
        summary: format!(
            "{} goes to tiny messages, chiefly from {}{}.",
            run.part(saving_s),
            place.call(),
            most_of_all(run, rank)
        ),
        evidence: format!(
            "{} messages of at most {} cost {} each. That site made {}.",
            count(tiny as u64),
            bytes(TINY_BYTES),
            seconds(saving_s / run.profile.mean(tiny)),
            counted(site.calls.sum, "call"),
        ),
        advice: if spreads(run.kind(site)) {
            "Pass several values in one call, or overlap the call with work by its nonblocking form."
        } else {
            "Collect what goes to one rank in a buffer or a derived datatype, and send it as one message."
        }
        .into(),
        ..Finding::default()
    };
    finding.at(place, rank)
}

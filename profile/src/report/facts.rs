//! The gist of the larger tables and charts, a line for each. A fact that would tell nothing is left out.

use super::figures::{self, Blocks, caused_wait_s};
use super::{Chapter, cores, memory, placement, ranks};
use crate::analysis::share;
use crate::model::{Edge, Profile};
use crate::words::{self, percent};

/// The most shares in the chart of a fact.
const CHART_WIDTH: usize = 32;

/// Shares of the run that differ by less than this, or are smaller, are not worth a line.
const NOTABLE: f64 = 0.05;

/// How many routines are named.
const ROUTINES: usize = 3;

pub struct Fact {
    pub name: &'static str,
    /// Shares from 0 to 1 for a small chart before the text; none where a rank is missing or had ended.
    pub chart: Vec<Option<f64>>,
    /// It is [`words::safe`].
    pub text: String,
}

pub fn of(profile: &Profile, chapter: Chapter) -> Vec<Fact> {
    let plain = |name, text: Option<String>| Some(Fact { name, chart: Vec::new(), text: text? });
    let facts = match chapter {
        Chapter::Code => Vec::new(),
        Chapter::Ranks => {
            vec![
                balance(profile),
                plain("Waited for", late_ranks(profile)),
                plain("Efficiency", efficiency(profile)),
                plain("Cores", cores::binding(profile)),
                memory::fact(profile),
                plain("Threads", cores::usefulness(profile)),
                plain("Settings", settings(profile)),
            ]
        }
        Chapter::Messages => vec![
            plain("Routines", routines(profile)),
            plain("Sends", sends(profile)),
            plain("Placement", placement::large_gain(profile)),
        ],
    };
    facts.into_iter().flatten().collect()
}

/// The recorded variables of MPI and of thread libraries, without those that a launcher sets by itself.
fn settings(profile: &Profile) -> Option<String> {
    let chosen =
        profile.job.settings.iter().filter(|(name, _)| !name.contains("_policy") && !name.starts_with("SLURM"));
    let all = Vec::from_iter(chosen.map(|(name, value)| format!("{name}={value}"))).join(" ");
    (!all.is_empty()).then(|| words::clipped(&words::safe(&all), 200))
}

fn balance(profile: &Profile) -> Option<Fact> {
    let shares = || profile.ranks.iter().map(|rank| rank.mpi_share);
    let (least, most) = (shares().reduce(f64::min)?, shares().reduce(f64::max)?);
    if most - least < NOTABLE {
        return None;
    }
    let blocks = Blocks::of_ranks(profile, 1, CHART_WIDTH);
    let chart = blocks.members(profile).map(|ranks| figures::mean(ranks.iter().map(|rank| rank.mpi_share))).collect();
    let with_ranks = |shown: String| {
        let tied = profile.ranks.iter().filter(|rank| percent(rank.mpi_share) == shown);
        match &words::ranges_of(tied.map(|rank| rank.rank))[..] {
            few @ ([_] | [_, _]) => format!("{shown} on {}", words::ranks(few)),
            many => format!("{shown} on {}", words::counted(words::rank_count(many), "rank")),
        }
    };
    let text = format!("from {} to {}", with_ranks(percent(least)), with_ranks(percent(most)));
    Some(Fact { name: "In MPI", chart, text })
}

/// A finding weighs more evidence, so this speaks only where none names ranks.
fn late_ranks(profile: &Profile) -> Option<String> {
    let all_s = profile.ranks.iter().map(caused_wait_s).sum();
    if !ranks::named_by_findings(profile).is_empty() || profile.mean(all_s) < NOTABLE * figures::wall_s(profile) {
        return None;
    }
    let blame = ranks::blame(profile);
    let late =
        ranks::most_waited_for(blame.iter().map(|late| (late.rank, share(late.wait_s, all_s))), profile.ranks.len())?;
    Some(format!("{late} of the waiting that could be traced to a rank"))
}

/// The POP efficiencies of a finished job with several ranks, as one product.
fn efficiency(profile: &Profile) -> Option<String> {
    let of = profile.analysis.efficiency.filter(|_| profile.complete && profile.ranks.len() > 1)?;
    let communication = match of.serialisation.zip(of.transfer) {
        Some((serialisation, transfer)) => {
            format!("serialisation {} x transfer {}", percent(serialisation), percent(transfer))
        }
        None => format!("communication {}", percent(of.communication)),
    };
    Some(format!("{} outside MPI = load balance {} x {communication}", percent(of.parallel), percent(of.load_balance)))
}

/// Such as `MPI_Allreduce 31% of the run, MPI_Recv 5.0%; 18,014 calls in all`.
fn routines(profile: &Profile) -> Option<String> {
    let (wall_s, routines) = (figures::wall_s(profile), figures::routines_by_time(profile));
    let mut named = Vec::new();
    for (name, routine) in routines.iter().take(ROUTINES) {
        let part = share(profile.mean(routine.time_s.sum), wall_s);
        if named.is_empty() {
            named.push(format!("{} {} of the run", words::safe(name), percent(part)));
        } else if part >= 0.001 {
            named.push(format!("{} {}", words::safe(name), percent(part)));
        }
    }
    let calls = routines.iter().map(|(_, routine)| routine.calls.sum).fold(0, u64::saturating_add);
    if calls > 0 { Some(format!("{}; {} in all", named.join(", "), words::counted(calls, "call"))) } else { None }
}

/// Such as `8,000 messages with 251 MiB, on average 32.1 KiB; 0.4% of the data went between nodes`.
fn sends(profile: &Profile) -> Option<String> {
    let sum = |of: fn(&Edge) -> u64| profile.edges.iter().map(of).fold(0, u64::saturating_add);
    let (messages, bytes) = (Some(sum(|edge| edge.messages)).filter(|&messages| messages > 0)?, sum(|edge| edge.bytes));
    let (data, each) = (words::bytes(bytes), words::bytes(bytes / messages));
    let mut text = format!("{} with {data}, on average {each}", words::counted(messages, "message"));
    let locality = &profile.locality;
    if locality.nodes > 1 {
        let at_least = if locality.unknown.bytes > 0 { "at least " } else { "" };
        let part = percent(share(locality.between_nodes.bytes as f64, bytes as f64));
        text += &format!("; {at_least}{part} of the data went between nodes");
    }
    Some(text)
}

//! The gist of the larger tables and charts, a line for each.

use super::figures::{self, Blocks, Sizes, caused_wait_s};
use super::{Cell, Table, Tone, ranks, traffic, verdict, work};
use crate::analysis::share;
use crate::bins::{BINS, bin_of};
use crate::model::Profile;
use crate::words::{self, percent};

/// The most shares in the chart of a fact.
const CHART_WIDTH: usize = 32;

pub struct Fact {
    pub name: &'static str,
    /// Shares from 0 to 1 for a small chart before the text; none where a rank is missing or had ended.
    pub chart: Vec<Option<f64>>,
    /// It is [`words::safe`].
    pub text: String,
}

pub fn facts(profile: &Profile) -> Vec<Fact> {
    let plain = |name, text: Option<String>| Some(Fact { name, chart: Vec::new(), text: text? });
    let facts = [
        balance(profile),
        timeline(profile),
        plain("Waited for", late_ranks(profile)),
        plain("Efficiency", efficiency(profile)),
        plain("Cores", work::binding(profile)),
        plain("Sends", sends(profile)),
        plain("Busiest", communicator(profile)),
        plain("Topology", topology(profile)),
        plain("Placement", super::placement::large_gain(profile)),
    ];
    facts.into_iter().flatten().collect()
}

/// The job's messages and bytes in six classes of size.
pub fn sizes(profile: &Profile) -> Table {
    const TITLES: [&str; 7] = ["<Size up to", "64 B", "1 KiB", "16 KiB", "256 KiB", "4 MiB", "larger"];
    let ends = [64, 1 << 10, 16 << 10, 256 << 10, 4 << 20].map(|edge| bin_of(edge) + 1);
    let sizes = Sizes::of_job(profile);
    let row = |name: &str, by_bin: [u64; BINS]| {
        let total: u64 = by_bin.iter().sum();
        let classes = [0].into_iter().chain(ends).zip(ends.into_iter().chain([BINS]));
        let cells = classes.map(|(start, end)| match by_bin[start..end].iter().sum::<u64>() {
            0 => Cell::text("-").with_tone(Tone::Faint),
            sum => Cell::percent(share(sum as f64, total as f64)),
        });
        (total > 0).then(|| [Cell::text(name)].into_iter().chain(cells).collect())
    };
    let rows: Vec<_> = [row("messages", sizes.messages), row("bytes", sizes.bytes)].into_iter().flatten().collect();
    Table::new(&TITLES, rows.into_iter(), usize::MAX)
}

fn balance(profile: &Profile) -> Option<Fact> {
    let blocks = Blocks::of_ranks(profile, 1, CHART_WIDTH);
    let chart = blocks.members(profile).map(|ranks| figures::mean(ranks.iter().map(|rank| rank.mpi_share))).collect();
    let shares = || profile.ranks.iter().map(|rank| rank.mpi_share);
    let [least, most] = [shares().reduce(f64::min)?, shares().reduce(f64::max)?].map(percent);
    let with_ranks = |shown: &str| {
        let tied = profile.ranks.iter().filter(|rank| percent(rank.mpi_share) == shown);
        match &words::ranges_of(tied.map(|rank| rank.rank))[..] {
            few @ ([_] | [_, _]) => format!("{shown} ({})", words::ranks(few)),
            many => format!("{shown} ({})", words::counted(words::rank_count(many), "rank")),
        }
    };
    let text = match least == most {
        true => format!("{most} on each rank"),
        false => format!("{} to {}", with_ranks(&least), with_ranks(&most)),
    };
    (profile.ranks.len() > 1).then_some(Fact { name: "In MPI", chart, text })
}

fn timeline(profile: &Profile) -> Option<Fact> {
    let timeline = profile.timeline.as_ref()?;
    let columns = figures::timeline_columns(timeline, CHART_WIDTH);
    let chart: Vec<_> =
        (0..columns.count()).map(|at| figures::timeline_share(&timeline.percent, columns, at)).collect();
    let extreme = |pick: fn(f64, f64) -> f64| chart.iter().flatten().copied().reduce(pick).map(percent);
    let (least, most) = (extreme(f64::min)?, extreme(f64::max)?);
    let range = if least == most { least } else { format!("{least} to {most}") };
    Some(Fact { name: "Over time", chart, text: format!("{range} in MPI") })
}

/// A finding weighs more evidence, so where one names ranks, this names no others beside them.
fn late_ranks(profile: &Profile) -> Option<String> {
    let (blame, all_s) = (ranks::blame(profile), profile.ranks.iter().map(caused_wait_s).sum());
    let shares = blame.iter().map(|late| (late.rank, share(late.wait_s, all_s)));
    let leaders = figures::leaders(shares.clone());
    let named = ranks::Named::by_findings(profile);
    if !leaders.iter().all(|&(rank, _)| named.agrees_on(rank)) {
        return None;
    }
    let known = if blame.first()?.estimated { "an estimated cause" } else { "a known cause" };
    Some(format!("{}, counting the waits with {known}", ranks::most_waited_for(shares)?))
}

fn efficiency(profile: &Profile) -> Option<String> {
    let [balance, communication, parallel] = verdict::efficiencies(profile)?.map(|efficiency| efficiency.value);
    Some(format!("{parallel} parallel = {balance} load balance × {communication} communication"))
}

fn sends(profile: &Profile) -> Option<String> {
    let messages = profile.edges.iter().map(|edge| edge.messages).sum();
    let bytes = profile.edges.iter().map(|edge| edge.bytes).sum();
    let locality = &profile.locality;
    let between = match locality.nodes {
        0 | 1 => String::new(),
        _ => {
            let at_least = if locality.unknown.bytes > 0 { "at least " } else { "" };
            let part = percent(share(locality.between_nodes.bytes as f64, bytes as f64));
            format!(", {at_least}{part} of it between nodes")
        }
    };
    (messages > 0).then(|| format!("{}, {}{between}", words::counted(messages, "message"), words::bytes(bytes)))
}

/// Such as `3 x 3, periodic; farthest send at distance 1 for 9 ranks`.
fn topology(profile: &Profile) -> Option<String> {
    let mut declared = profile.communicators.iter().filter_map(|row| row.cartesian.as_ref());
    let cartesian = declared.find(|cartesian| traffic::has_sends(cartesian))?;
    let wraps = match cartesian.periodic.iter().filter(|&&wraps| wraps).count() {
        0 => "",
        count if count == cartesian.periodic.len() => ", periodic",
        _ => ", partly periodic",
    };
    Some(format!("{}{wraps}; farthest send at distance {}", traffic::grid(cartesian), traffic::distances(cartesian)))
}

/// Said only of a job that spends time on more than one.
fn communicator(profile: &Profile) -> Option<String> {
    let [first, second, ..] = &profile.communicators[..] else { return None };
    let part = share(first.time_s, figures::routine_sum(profile, |routine| routine.time_s.sum));
    (second.time_s > first.time_s / 100.0)
        .then(|| format!("communicator {}: {} of MPI", words::communicator(first), percent(part)))
}

//! One screen on where a job's time went.

use super::figures::{self, Blocks, Sizes, Split};
use super::table::{Cell, Table};
use super::tables;
use super::terminal::{ALARM, FAINT, STRONG, Screen, TRANSFER, WAITING, clipped, sparkline, styled};
use clap::builder::styling::Style;
use fpmpi_profile::analysis::share;
use fpmpi_profile::bins::{BINS, bin_of};
use fpmpi_profile::model::{Profile, Rank};
use fpmpi_profile::words::{self, percent, safe};

/// How many rows of each kind are shown.
const ROUTINES: usize = 5;
const SITES: usize = 3;
const REGIONS: usize = 3;
const FINDINGS: usize = 3;
const HANG_GROUPS: usize = 8;
const NOTES: usize = 3;

const SPARKLINE_WIDTH: usize = 32;
const PLAIN: Style = Style::new();

pub fn summary(profile: &Profile, width: usize) -> String {
    let mut screen = Screen::new(width);
    screen.line(styled(STRONG, clipped(&words::command(&profile.job.command), width)));
    screen.line(styled(FAINT, clipped(&figures::job_line(profile), width)));
    unfinished(profile, &mut screen);
    verdict(profile, &mut screen);
    // Why a job hung must not scroll away behind how well it ran.
    let hung = profile.analysis.hang.as_ref().is_some_and(|hang| !hang.causes.is_empty());
    if !hung {
        findings(profile, &mut screen);
    }
    let routine_columns = ["Routine", "Time", "Of MPI", "Waiting", "Calls", "Sent", "Received"];
    tables::routines(profile, ROUTINES).only(&routine_columns).print(&mut screen);
    if hung {
        screen.gap();
    } else {
        details(profile, &mut screen);
    }
    closing(profile, &mut screen);
    screen.finish()
}

fn details(profile: &Profile, screen: &mut Screen) {
    tables::sites(profile, SITES).only(&["Call site", "Routine", "Time", "Waited for"]).print(screen);
    tables::regions(profile, REGIONS).only(&["Region", "Time", "In MPI", "Top routine"]).print(screen);
    sizes(profile, screen);
    screen.gap();
    let facts = [
        ("In MPI", balance(profile)),
        ("Over time", timeline(profile)),
        ("Waited for", late_rank(profile)),
        ("Efficiency", efficiency(profile)),
        ("Sends", traffic(profile)),
        ("Busiest", communicator(profile)),
        ("Topology", topology(profile)),
    ];
    for (name, fact) in facts {
        if let Some(fact) = fact {
            screen.paragraph(&format!("{name:<12}"), PLAIN, &fact);
        }
    }
}

fn more(screen: &mut Screen, all: usize, shown: usize, noun: &str) {
    if all > shown {
        let rest = words::counted((all - shown) as u64, &format!("more {noun}"));
        screen.line(styled(FAINT, format!("The text and HTML reports have {rest}.")));
    }
}

fn unfinished(profile: &Profile, screen: &mut Screen) {
    let Some(reason) = figures::incompleteness(profile) else { return };
    screen.gap();
    screen.paragraph("", ALARM, &format!("This profile is incomplete. {reason}"));
    let Some(hang) = &profile.analysis.hang else { return };
    for group in hang.groups.iter().take(HANG_GROUPS) {
        screen.paragraph("  ", PLAIN, &format!("{}: {}", words::ranks(&group.ranks), safe(&group.state)));
    }
    more(screen, hang.groups.len(), HANG_GROUPS, "place");
    for cause in hang.causes.iter().take(FINDINGS) {
        screen.paragraph("Why: ", STRONG, &safe(cause));
    }
    more(screen, hang.causes.len(), FINDINGS, "cause");
}

fn verdict(profile: &Profile, screen: &mut Screen) {
    // The marks differ as well as the colours, so that the bar reads without colour.
    const LOOKS: [(&str, Style); 4] = [("░", FAINT), ("▒", TRANSFER), ("█", WAITING), ("▓", ALARM)];
    screen.gap();
    screen.paragraph("", STRONG, &figures::verdict(profile));
    let length = screen.width.min(80) as f64;
    let (mut bar, mut key, mut before) = (String::new(), Vec::new(), 0.0);
    for ((part, name), (mark, style)) in Split::of_job(profile).parts().into_iter().zip(Split::NAMES).zip(LOOKS) {
        if part > 0.0 {
            let marks = ((before + part) * length).round() - (before * length).round();
            bar += &styled(style, mark.repeat(marks as usize));
            key.push(format!("{} {name} {}", styled(style, mark), percent(part)));
            before += part;
        }
    }
    screen.line(bar);
    let per_line = if screen.width < 80 { 3 } else { 4 };
    key.chunks(per_line).for_each(|line| screen.line(line.join("  ")));
}

fn findings(profile: &Profile, screen: &mut Screen) {
    let findings = &profile.analysis.findings;
    screen.gap();
    for (number, finding) in (1..).zip(findings.iter().take(FINDINGS)) {
        screen.paragraph(&format!("{number}. "), WAITING, &safe(&finding.summary));
        if number == 1 {
            screen.paragraph("   ", PLAIN, &safe(&finding.evidence));
            screen.paragraph("   Try: ", PLAIN, &safe(&finding.advice));
        }
    }
    more(screen, findings.len(), FINDINGS, "finding");
}

fn sizes(profile: &Profile, screen: &mut Screen) {
    const TITLES: [&str; 7] = ["<Size up to", "64 B", "1 KiB", "16 KiB", "256 KiB", "4 MiB", "larger"];
    let ends = [64, 1 << 10, 16 << 10, 256 << 10, 4 << 20].map(|edge| bin_of(edge) + 1);
    let sizes = Sizes::of_job(profile);
    let row = |name: &str, by_bin: [u64; BINS]| {
        let total: u64 = by_bin.iter().sum();
        let classes = [0].into_iter().chain(ends).zip(ends.into_iter().chain([BINS]));
        let cells = classes.map(|(start, end)| match by_bin[start..end].iter().sum::<u64>() {
            0 => Cell::text("-").with_style(FAINT),
            sum => Cell::percent(share(sum as f64, total as f64)),
        });
        (total > 0).then(|| [Cell::text(name)].into_iter().chain(cells).collect())
    };
    let rows: Vec<_> = [row("messages", sizes.messages), row("bytes", sizes.bytes)].into_iter().flatten().collect();
    Table::new(&TITLES, rows.into_iter(), usize::MAX).print(screen);
}

/// The first rank with the most of something.
fn most(profile: &Profile, figure: impl Fn(&Rank) -> f64) -> Option<&Rank> {
    profile.ranks.iter().rev().max_by(|a, b| figure(a).total_cmp(&figure(b)))
}

fn balance(profile: &Profile) -> Option<String> {
    let blocks = Blocks::of_ranks(profile, 1, SPARKLINE_WIDTH);
    let shares = blocks.members(profile).map(|ranks| figures::mean(ranks.iter().map(|rank| rank.mpi_share)));
    let (least, most) = (most(profile, |rank| -rank.mpi_share)?, most(profile, |rank| rank.mpi_share)?);
    let [least, most] = [least, most].map(|rank| format!("{} (rank {})", percent(rank.mpi_share), rank.rank));
    (profile.ranks.len() > 1).then(|| format!("{} {least} to {most}", sparkline(shares)))
}

fn timeline(profile: &Profile) -> Option<String> {
    let timeline = profile.timeline.as_ref()?;
    let columns = figures::timeline_columns(timeline, SPARKLINE_WIDTH);
    let shares: Vec<_> =
        (0..columns.count()).map(|at| figures::timeline_share(&timeline.percent, columns, at)).collect();
    let extreme = |pick: fn(f64, f64) -> f64| shares.iter().flatten().copied().reduce(pick).map(percent);
    let (least, most) = (extreme(f64::min)?, extreme(f64::max)?);
    let range = if least == most { least } else { format!("{least} to {most}") };
    Some(format!("{} {range} in MPI", sparkline(shares)))
}

fn late_rank(profile: &Profile) -> Option<String> {
    let late = most(profile, figures::caused_wait_s).filter(|rank| figures::caused_wait_s(rank) > 0.0)?;
    let part = share(figures::caused_wait_s(late), profile.ranks.iter().map(figures::caused_wait_s).sum());
    let estimate = if late.caused_wait_estimated_s > late.caused_wait_s { "~" } else { "" };
    let (rank, host) = (late.rank, safe(&late.host));
    (part >= tables::NOTABLE_SHARE)
        .then(|| format!("rank {rank} on {host} most: {estimate}{} of the waits with a known cause", percent(part)))
}

fn efficiency(profile: &Profile) -> Option<String> {
    let efficiency = profile.analysis.efficiency?;
    let [parallel, balance, communication] =
        [efficiency.parallel, efficiency.load_balance, efficiency.communication].map(percent);
    Some(format!("{parallel} parallel = {balance} load balance × {communication} communication"))
}

fn traffic(profile: &Profile) -> Option<String> {
    let messages = profile.edges.iter().map(|edge| edge.messages).sum();
    let bytes = profile.edges.iter().map(|edge| edge.bytes).sum();
    let locality = &profile.locality;
    let between = match locality.nodes {
        0 | 1 => String::new(),
        _ => {
            let at_least = if locality.unknown.bytes > 0 { "at least " } else { "" };
            format!(
                ", {at_least}{} of it between nodes",
                percent(share(locality.between_nodes.bytes as f64, bytes as f64))
            )
        }
    };
    (messages > 0).then(|| format!("{}, {}{between}", words::counted(messages, "message"), words::bytes(bytes)))
}

fn topology(profile: &Profile) -> Option<String> {
    let mut declared = profile.communicators.iter().filter_map(|row| row.cartesian.as_ref());
    declared.find(|cartesian| figures::has_sends(cartesian)).map(figures::topology)
}

/// Said only of a job that spends time on more than one.
fn communicator(profile: &Profile) -> Option<String> {
    let [first, second, ..] = &profile.communicators[..] else { return None };
    let part = share(first.time_s, figures::routine_sum(profile, |routine| routine.time_s.sum));
    (second.time_s > first.time_s / 100.0)
        .then(|| format!("communicator {}: {} of MPI", words::communicator(first), percent(part)))
}

fn closing(profile: &Profile, screen: &mut Screen) {
    for note in profile.notes.iter().take(NOTES) {
        screen.paragraph("Note        ", PLAIN, &safe(note));
    }
    more(screen, profile.notes.len(), NOTES, "note");
    let cost = match profile.analysis.profiler_share {
        0.0 => String::new(),
        part => format!(" Profiling cost: {} of the run.", percent(part)),
    };
    screen.gap();
    screen.paragraph("", FAINT, &format!("Times are per rank; ~ marks an estimate.{cost}"));
}

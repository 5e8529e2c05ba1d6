//! A snapshot as lines of text, with colour codes.

use super::watch::{JobState, RankState};
use clap::builder::styling::{AnsiColor, Style};
use fpmpi_profile::report::{Cell, Table, Tone, hang_tree, layout};
use fpmpi_profile::words;

const BOLD: Style = Style::new().bold();
const ALARM: Style = AnsiColor::Red.on_default().bold();

/// Each title is as wide as its column's usual figures, so that the columns stay in place from one update to the next.
const TITLES: [&str; 9] =
    ["rank", "    pid", " MPI", "MPI now", "calls/s", "sends/s", "  sent/s", "  memory", "*where"];

pub fn lines(jobs: &[JobState], by_share: bool) -> Vec<String> {
    let mut lines = Vec::new();
    for job in jobs {
        if !lines.is_empty() {
            lines.push(String::new());
        }
        let stalled = match job.ranks.iter().filter(|rank| rank.stalled).count() {
            0 => String::new(),
            count => format!(", {ALARM}{count} stalled{ALARM:#}"),
        };
        let (here, wall, command) = (job.ranks.len(), words::seconds(job.wall_s), words::command(&job.command));
        lines.push(format!("{here} of {} ranks here, for {wall}{stalled}: {BOLD}{command}{BOLD:#}", job.size));

        let mut ranks: Vec<_> = job.ranks.iter().collect();
        if by_share {
            let share = |rank: &RankState| rank.recent.map_or(rank.mpi_share, |recent| recent.mpi_share);
            ranks.sort_by(|left, right| share(right).total_cmp(&share(left)));
        }
        lines.extend(laid_out(&Table::new(&TITLES, ranks.into_iter().map(rank_row), usize::MAX)));
        lines.extend(memory_line(job));
        lines.extend(job.causes.iter().map(|cause| words::safe(cause).into()));
        if !job.tree.is_empty() {
            lines.extend(laid_out(&hang_tree::table(&job.tree, usize::MAX)));
        }
    }
    lines
}

/// What the ranks here hold together, if they have a limit or some grow steadily.
fn memory_line(job: &JobState) -> Option<String> {
    let ranks = || job.ranks.iter().filter_map(|rank| Some((rank.rank, rank.memory?)));
    let mut clauses = Vec::new();
    if let Some(limit) = ranks().filter_map(|(_, memory)| memory.limit_kb).min() {
        clauses.push(format!("the cgroup's limit is {}", words::kilobytes(limit)));
    }
    let growing = ranks().filter_map(|(rank, memory)| Some((rank, memory.growth_kb_per_s?)));
    if let Some((rank, rate)) = growing.max_by(|a, b| a.1.total_cmp(&b.1)) {
        clauses.push(format!("{ALARM}rank {rank} grows by {} a second{ALARM:#}", words::kilobytes(rate as u64)));
    }
    let held = words::kilobytes(ranks().map(|(_, memory)| memory.resident_kb).fold(0, u64::saturating_add));
    (!clauses.is_empty()).then(|| format!("These ranks hold {held}; {}.", clauses.join("; ")))
}

/// Lines keep their whole length, since the terminal cuts what does not fit.
fn laid_out(table: &Table) -> Vec<String> {
    layout::lines(table, u32::MAX as usize, |tone, text| match tone {
        Tone::Faint => format!("{BOLD}{text}{BOLD:#}"),
        Tone::Alarm => format!("{ALARM}{text}{ALARM:#}"),
        _ => text,
    })
}

fn rank_row(rank: &RankState) -> Vec<Cell> {
    let [recent, calls, sends, bytes] = match rank.recent {
        Some(rates) => [
            words::percent(rates.mpi_share),
            rate(rates.calls_per_s),
            rate(rates.messages_per_s),
            words::bytes(rates.bytes_sent_per_s.round() as u64),
        ],
        None => ["-"; 4].map(String::from),
    };
    let (number, pid, share) = (rank.rank.to_string(), rank.pid.to_string(), words::percent(rank.mpi_share));
    let memory = rank.memory.map_or("-".into(), |memory| words::kilobytes(memory.resident_kb));
    let place = Cell::text(place(rank)).with_tone(if rank.stalled { Tone::Alarm } else { Tone::Plain });
    [number, pid, share, recent, calls, sends, bytes, memory].into_iter().map(Cell::text).chain([place]).collect()
}

/// In at most seven columns.
fn rate(per_s: f64) -> String {
    if per_s < 99_999.5 { words::count(per_s.round() as u64) } else { format!("{:.2}M", per_s / 1e6) }
}

/// The time comes first, since a narrow terminal cuts the end.
fn place(rank: &RankState) -> String {
    let outside = words::outside(rank.activity, rank.function.as_ref());
    match (&rank.in_call, &rank.last_call) {
        _ if rank.finalizing => "in MPI_Finalize".into(),
        (Some(call), _) | (_, Some(call)) if rank.polling => format!("polling with {}", words::call(call)),
        (Some(call), _) => {
            let mark = if rank.stalled { "STALLED " } else { "" };
            format!("{mark}{} in {}", words::seconds(call.seconds), words::call(call))
        }
        (_, Some(call)) => format!("{} {outside}, after {}", words::seconds(call.seconds), words::call(call)),
        (None, None) => outside,
    }
}

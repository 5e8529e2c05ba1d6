//! `fpmpi diff`: what changed between two runs.

use super::changes::{Changes, Pair};
use super::gate::{self, Metric};
use crate::render::output::Destination;
use crate::render::terminal::{self, FAINT, STRONG, Screen, clipped, styled};
use anyhow::{Result, ensure};
use fpmpi_profile::model::Profile;
use fpmpi_profile::report::{Cell, Table, Tone, verdict};
use fpmpi_profile::words;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if all is well, 1 for an error, 2 for a wrong command line, 3 past --fail-over."
)]
pub struct DiffArgs {
    /// The earlier profile: its .json or .txt file, or its directory
    before: PathBuf,
    /// The later profile
    after: PathBuf,
    /// Exit with status 3 if a figure of --metric grew by more than this, such as 10%
    #[arg(long, value_name = "PERCENT", value_parser = gate::parse_limit, allow_hyphen_values = true)]
    fail_over: Option<f64>,
    /// The figures that --fail-over judges, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "wall,mpi", ignore_case = true, requires = "fail_over")]
    metric: Vec<Metric>,
    /// How many rows each table shows
    #[arg(long, value_name = "ROWS", default_value_t = 8)]
    top: usize,
    /// What to make [default: table, unless --output ends in .json]
    #[arg(short, long, ignore_case = true)]
    format: Option<Format>,
    #[command(flatten)]
    output: Destination,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Tables for the terminal
    Table,
    /// Every change, with exact figures
    Json,
}

pub fn diff(args: DiffArgs) -> Result<ExitCode> {
    let open = |path| -> Result<_> {
        let (name, mut profile) = super::open(path, &args.output)?;
        // A job that was cut short would pass as a fast one.
        ensure!(profile.complete || args.fail_over.is_none(), "--fail-over cannot judge {name}, which is incomplete");
        crate::symbols::resolve(&mut profile);
        Ok((name, profile))
    };
    let runs = Pair { before: open(&args.before)?, after: open(&args.after)? };
    let changes = Changes::between(runs.as_ref().map(|(_, profile)| profile));
    match args.format.or(args.output.implied_format()).unwrap_or(Format::Table) {
        Format::Table => args.output.write_styled(tables(&runs, &changes, args.top, terminal::width()).as_bytes())?,
        Format::Json => args.output.write((serde_json::to_string_pretty(&changes)? + "\n").as_bytes())?,
    }
    let Some(limit) = args.fail_over else { return Ok(ExitCode::SUCCESS) };
    let regressed: Vec<_> = args.metric.iter().filter(|metric| metric.regressed(&changes, limit)).collect();
    for metric in &regressed {
        let figure = metric.of(&changes);
        let Pair { before, after } = figure.map(|amount| metric.worded(amount));
        let (name, growth) = (metric.name(), growth(figure).text);
        crate::message::say(format!("past --fail-over: {name} grew from {before} to {after} ({growth})"));
    }
    Ok(if regressed.is_empty() { ExitCode::SUCCESS } else { gate::REGRESSION_STATUS.into() })
}

/// A change with its sign, which tells more from less without the colour.
fn signed(change: f64, size: String) -> Cell {
    match change {
        0.0 => Cell::default(),
        ..0.0 => Cell::text(format!("-{size}")).with_tone(Tone::Transfer),
        _ => Cell::text(format!("+{size}")).with_tone(Tone::Waiting),
    }
}

fn time_change(time_s: Pair<f64>) -> Cell {
    signed(time_s.change_s(), words::seconds(time_s.change().abs()))
}

fn growth(figure: Pair<f64>) -> Cell {
    match figure.growth() {
        f64::INFINITY => Cell::text("new").with_tone(Tone::Waiting),
        -1.0 => Cell::text("gone").with_tone(Tone::Transfer),
        growth if growth >= 9.0 => {
            Cell::text(format!("×{}", words::count((growth + 1.0).round() as u64))).with_tone(Tone::Waiting)
        }
        growth if growth != 0.0 && growth.abs() < 0.0005 => Cell::percent(growth.abs()),
        growth => signed(growth, words::percent(growth.abs())),
    }
}

fn count_growth(count: Pair<u64>) -> Cell {
    growth(count.map(|count| count as f64))
}

pub(super) fn tables(runs: &Pair<(String, Profile)>, changes: &Changes, top: usize, width: usize) -> String {
    let mut screen = Screen::new(width);
    for (lead, (name, profile)) in [("Before  ", &runs.before), ("After   ", &runs.after)] {
        let partial = if profile.complete { "" } else { "INCOMPLETE, " };
        screen.paragraph(lead, STRONG, &format!("{name}: {partial}{}", verdict::job_line(profile)));
        screen.line(format!("        {}", clipped(&words::command(&profile.job.command), width - lead.len())));
    }
    let totals = Metric::ALL.into_iter().map(|metric| {
        let figure = metric.of(changes);
        let Pair { before, after } = figure.map(|amount| Cell::text(metric.worded(amount)));
        let change = signed(figure.change(), metric.worded(figure.change().abs()));
        vec![Cell::text(metric.name()), before, after, change, growth(figure)]
    });
    let routines = changes.routines.iter().map(|row| {
        let (figures, time) = (&row.figures, row.figures.time_s.map(Cell::seconds));
        let bytes = figures.bytes_sent.zip(figures.bytes_received).map(|(sent, received)| sent + received);
        let changes =
            [time_change(figures.time_s), growth(figures.time_s), count_growth(figures.calls), count_growth(bytes)];
        [Cell::text(&row.routine), time.before, time.after].into_iter().chain(changes).collect()
    });
    let sites = changes.sites.iter().map(|row| {
        let place = row.location.after.as_ref().or(row.location.before.as_ref()).map(words::location);
        let time_s = row.figures.time_s;
        let names = [Cell::text(place.unwrap_or_default()), Cell::text(&row.routine)];
        let figures =
            [Cell::seconds(time_s.after), time_change(time_s), growth(time_s), count_growth(row.figures.calls)];
        names.into_iter().chain(figures).collect()
    });
    let paths = changes.paths.iter().map(|row| {
        vec![
            Cell::text(row.callers.join(" < ")),
            Cell::text(&row.routine),
            Cell::wait(row.time_s.after, row.time_sampled),
            time_change(row.time_s),
            Cell::wait(row.work_s.after, row.work_sampled),
            time_change(row.work_s),
        ]
    });
    let ranks = changes.ranks.iter().map(|row| {
        let times = [row.outside_mpi_s, row.in_mpi_s, row.caused_wait_s].into_iter();
        let cells = times.flat_map(|time_s| [Cell::seconds(time_s.after), time_change(time_s)]);
        [Cell::rank(row.rank)].into_iter().chain(cells).collect()
    });
    for table in [
        Table::new(&["<Job", "Before", "After", "Change", ""], totals, usize::MAX),
        Table::new(&["<Routine", "Before", "After", "Change", "", "Calls", "Bytes"], routines, top),
        Table::new(&["*Call site", "<Routine", "After", "Change", "", "Calls"], sites, top),
        Table::new(&["*Call path", "<Routine", "In MPI", "Change", "Work before", "Change"], paths, top),
        Table::new(&["Rank", "Outside MPI", "Change", "In MPI", "Change", "Waited for", "Change"], ranks, top),
    ] {
        let table = table.without_empty_columns();
        screen.table(&table);
        if table.omitted > 0 && top > 0 {
            screen.line(styled(FAINT, format!("and {} more", words::count(table.omitted as u64))));
        }
    }
    screen.gap();
    if changes.routines.is_empty() && changes.sites.is_empty() && changes.paths.is_empty() && changes.ranks.is_empty() {
        screen.line("No routine, call site or rank changed.");
    }
    if changes.rank_count.before != changes.rank_count.after {
        screen.paragraph("", FAINT, "The rank counts differ, so ranks are not compared. See also `fpmpi scaling`.");
    }
    screen.paragraph("", FAINT, "Times are per rank; calls and bytes are for the whole job.");
    if changes.paths.iter().take(top).any(|row| row.time_sampled || row.work_sampled) {
        screen.paragraph("", FAINT, "~ marks a sampled time, which varies from run to run.");
    }
    screen.finish()
}

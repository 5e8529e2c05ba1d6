//! `fpmpi diff`: what changed between two runs.

use super::causes;
use super::changes::{Changes, Pair, RankChange, RoutineChange};
use super::gate::{self, Metric};
use crate::render::html;
use crate::render::output::Destination;
use crate::render::terminal::{self, FAINT, STRONG, Screen, styled};
use anyhow::{Result, ensure};
use clap::builder::styling::Style;
use fpmpi_profile::model::{Part, Profile};
use fpmpi_profile::report::{Cell, Table, Tone, verdict};
use fpmpi_profile::words::{self, clipped};
use std::path::PathBuf;
use std::process::ExitCode;

/// A change of time is shown from this share of the longer run.
const NOTABLE: f64 = 0.01;

/// How many parts of the budget, and how many pieces of code, the verdict names.
const NAMED: usize = 2;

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
    /// What to make [default: table, unless --output ends in .html or .json]
    #[arg(short, long, ignore_case = true)]
    format: Option<Format>,
    #[command(flatten)]
    output: Destination,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Tables for the terminal
    Table,
    /// The same as a web page
    #[value(alias = "htm")]
    Html,
    /// Every change, with exact figures
    Json,
}

pub fn diff(args: DiffArgs) -> Result<ExitCode> {
    let format = args.output.format(args.format, Format::Table)?;
    let open = |path| -> Result<_> {
        let (name, mut profile) = super::open(path, &args.output)?;
        // A job that was cut short would pass as a fast one.
        ensure!(profile.complete || args.fail_over.is_none(), "--fail-over cannot judge {name}, which is incomplete");
        crate::symbols::resolve(&mut profile);
        Ok((name, profile))
    };
    let runs = Pair { before: open(&args.before)?, after: open(&args.after)? };
    let changes = Changes::between(runs.as_ref().map(|(_, profile)| profile));
    match format {
        Format::Table => args.output.write_styled(tables(&runs, &changes, args.top, terminal::width()).as_bytes())?,
        Format::Html => args.output.write(page(&runs, &changes, args.top).as_bytes())?,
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

fn least_s(changes: &Changes) -> f64 {
    NOTABLE * changes.wall_s.before.max(changes.wall_s.after)
}

/// How the wall time changed, which parts of the budget made it so, and in which code.
fn verdict(changes: &Changes) -> String {
    let is_notable = |time_s: &Pair<f64>| time_s.change_s().abs() > least_s(changes);
    let Pair { before, after } = changes.wall_s.map(words::seconds);
    let mut verdict = match changes.wall_s.change() {
        _ if !is_notable(&changes.wall_s) => format!("The run takes about as long as before, {after}"),
        ..0.0 => format!("The run is faster, {after} in place of {before} ({})", growth(changes.wall_s).text),
        _ => format!("The run is slower, {after} in place of {before} ({})", growth(changes.wall_s).text),
    };
    let mut parts: Vec<_> = changes.budget.iter().filter(|row| is_notable(&row.seconds)).collect();
    parts.sort_by(|a, b| b.seconds.change().abs().total_cmp(&a.seconds.change().abs()));
    let part = |row: &&causes::PartChange| {
        let direction = if row.seconds.change() > 0.0 { "more" } else { "less" };
        format!("{} {direction} {}", words::seconds(row.seconds.change().abs()), row.name)
    };
    let named: Vec<_> = parts.iter().take(NAMED).map(part).collect();
    if !named.is_empty() {
        verdict += &format!(", with {}", words::list(&named));
    }
    // Waiting follows from computing elsewhere, so the code outside MPI comes first.
    let (calls, functions): (Vec<_>, Vec<_>) =
        changes.code.iter().filter(|row| is_notable(&row.seconds)).partition(|row| row.in_mpi);
    let largest_s = parts.first().map_or(0.0, |row| row.seconds.change().abs());
    let is_chief =
        |row: &&causes::PartChange| row.part == Part::Computing && row.seconds.change().abs() >= largest_s / 4.0;
    let (side, code) =
        if parts.iter().any(is_chief) && !functions.is_empty() { ("Outside", functions) } else { ("Inside", calls) };
    let code: Vec<_> =
        code.iter().take(NAMED).map(|row| format!("{} ({})", row.name, time_change(row.seconds).text)).collect();
    if code.is_empty() {
        verdict + "."
    } else {
        format!("{verdict}. {side} MPI, the change is greatest in {}.", words::list(&code))
    }
}

/// The tables, without the rows whose time hardly changed.
fn all_tables(changes: &Changes, top: usize) -> Vec<Table> {
    let least_s = least_s(changes);
    let timed = |name: &str, time_s: Pair<f64>, sampled: bool| {
        let Pair { before, after } =
            time_s.map(|time_s| if time_s > 0.0 { Cell::wait(time_s, sampled) } else { Cell::seconds(0.0) });
        vec![Cell::text(name), before, after, time_change(time_s), growth(time_s)]
    };
    let parts = changes.budget.iter().filter(|row| row.seconds.before.max(row.seconds.after) >= least_s / 10.0);
    let parts: Vec<_> = parts.map(|row| timed(row.name, row.seconds, false)).collect();
    let code = changes.code.iter().filter(|row| row.seconds.change().abs() >= least_s);
    let code: Vec<_> = code.map(|row| timed(&row.name, row.seconds, row.sampled)).collect();
    let totals = Metric::ALL.into_iter().map(|metric| {
        let figure = metric.of(changes);
        let Pair { before, after } = figure.map(|amount| Cell::text(metric.worded(amount)));
        let change = signed(figure.change(), metric.worded(figure.change().abs()));
        vec![Cell::text(metric.name()), before, after, change, growth(figure)]
    });
    let routine = |row: &RoutineChange| {
        let bytes = row.figures.bytes_sent.zip(row.figures.bytes_received).map(|(sent, received)| sent + received);
        [timed(&row.routine, row.figures.time_s, false), vec![count_growth(row.figures.calls), count_growth(bytes)]]
            .concat()
    };
    let routines = changes
        .routines
        .iter()
        .filter(|row| row.figures.time_s.change().abs() >= least_s || row.figures.counts_changed());
    let routines: Vec<_> = routines.map(routine).collect();
    let rank = |row: &RankChange| {
        let cells = [row.outside_mpi_s, row.in_mpi_s]
            .into_iter()
            .flat_map(|time_s| [Cell::seconds(time_s.after), time_change(time_s)]);
        [Cell::rank(row.rank)].into_iter().chain(cells).collect()
    };
    let ranks: Vec<_> = changes.ranks.iter().filter(|row| row.size() >= least_s).map(rank).collect();
    let tables = [
        Table::new(&["<Where the time went", "Before", "After", "Change", ""], parts.into_iter(), usize::MAX),
        Table::new(&["*Code", "Before", "After", "Change", ""], code.into_iter(), top),
        Table::new(&["<Job", "Before", "After", "Change", ""], totals, usize::MAX),
        Table::new(&["<Routine", "Before", "After", "Change", "", "Calls", "Bytes"], routines.into_iter(), top),
        Table::new(&["Rank", "Outside MPI", "Change", "In MPI", "Change"], ranks.into_iter(), top),
    ];
    tables.into_iter().filter(|table| !table.rows.is_empty()).map(Table::without_empty_columns).collect()
}

fn description(name: &str, profile: &Profile) -> String {
    format!("{name}: {}{}", if profile.complete { "" } else { "INCOMPLETE, " }, verdict::job_line(profile))
}

fn legend(changes: &Changes) -> String {
    let ranks = match changes.rank_count.before == changes.rank_count.after {
        true => "",
        false => " The rank counts differ, so ranks are not compared; see also `fpmpi scaling`.",
    };
    format!(
        "Times are per rank, and ~ marks a sampled one; calls and bytes are for the whole job. Changes under {} of the \
         run are left out.{ranks}",
        words::percent(NOTABLE)
    )
}

pub(super) fn tables(runs: &Pair<(String, Profile)>, changes: &Changes, top: usize, width: usize) -> String {
    let mut screen = Screen::new(width);
    screen.paragraph("", STRONG, &verdict(changes));
    for line in causes::new_and_gone(runs.as_ref().map(|(_, profile)| profile)) {
        screen.paragraph("", Style::new(), &line);
    }
    screen.gap();
    for (lead, (name, profile)) in [("Before  ", &runs.before), ("After   ", &runs.after)] {
        screen.paragraph(lead, Style::new(), &description(name, profile));
        screen.line(format!("        {}", clipped(&words::command(&profile.job.command), width - lead.len())));
    }
    for table in all_tables(changes, top) {
        screen.table(&table);
        if table.omitted > 0 {
            screen.line(styled(FAINT, format!("and {} more", words::count(table.omitted as u64))));
        }
    }
    screen.gap();
    screen.paragraph("", FAINT, &legend(changes));
    screen.finish()
}

pub(super) fn page(runs: &Pair<(String, Profile)>, changes: &Changes, top: usize) -> String {
    let body = maud::html! {
        p.verdict { (verdict(changes)) }
        @for line in causes::new_and_gone(runs.as_ref().map(|(_, profile)| profile)) { p.card { (line) } }
        @for (lead, (name, profile)) in [("Before: ", &runs.before), ("After: ", &runs.after)] {
            p { b { (lead) } (description(name, profile)) br; code { (words::command(&profile.job.command)) } }
        }
        @for table in all_tables(changes, top) { (html::table(&table)) }
        p.faint { (legend(changes)) }
    };
    html::page("fpmpi: what changed", body)
}

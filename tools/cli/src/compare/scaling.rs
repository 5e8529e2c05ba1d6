//! `fpmpi scaling`: one program at several rank counts.

use super::growth::{LEAST_FITTED, Point, Run, Study};
use super::{best_count, plot};
use crate::render::output::Destination;
use crate::render::terminal::{self, ALARM, FAINT, STRONG, Screen};
use crate::render::{csv, html};
use anyhow::{Result, ensure};
use clap::builder::styling::Style;
use fpmpi_profile::report::{Cell, Table, budget_words};
use fpmpi_profile::words;
use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

/// The table of routines has a column for at most this many of the rank counts, the first and the last among them.
const TERMINAL_COLUMNS: usize = 5;

/// The shortest wall time that can be measured.
pub const SHORTEST_S: f64 = 1e-9;

#[derive(clap::Args)]
pub struct ScalingArgs {
    /// Profiles of one program, in any order; runs with the same rank count are averaged
    #[arg(required = true, value_name = "PROFILE")]
    profiles: Vec<PathBuf>,
    /// The problem grew in proportion to the ranks, so the ideal is a constant time
    #[arg(long)]
    weak: bool,
    /// How many routines the table shows
    #[arg(long, value_name = "ROWS", default_value_t = 8)]
    top: usize,
    /// What to make [default: table, unless --output ends in .svg, .html, .csv or .json]
    #[arg(short, long, ignore_case = true)]
    format: Option<Format>,
    #[command(flatten)]
    output: Destination,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Tables for the terminal
    Table,
    /// The plot
    Svg,
    /// A web page with the plot and the tables
    #[value(alias = "htm")]
    Html,
    /// A line for each rank count
    Csv,
    /// All figures
    Json,
}

pub fn scaling(args: ScalingArgs) -> Result<ExitCode> {
    let read = |path: &PathBuf| {
        let (name, mut profile) = super::open(path, &args.output)?;
        ensure!(profile.complete, "{name} is incomplete, so its time cannot be compared");
        crate::symbols::resolve_quietly(&mut profile);
        let run = Run::of(&name, &profile);
        ensure!(run.wall_s >= SHORTEST_S, "{name} has no wall time");
        Ok(run)
    };
    let study = Study::of(args.profiles.iter().map(read).collect::<Result<_>>()?, args.weak);
    ensure!(
        study.points.len() > 1,
        "scaling needs profiles of two or more rank counts, and these have only {}; `fpmpi diff` compares like runs",
        words::counted(study.points[0].ranks.into(), "rank")
    );
    let format = args.output.format(args.format, Format::Table)?;
    // The tables have the warnings themselves.
    if !matches!(format, Format::Table) {
        for warning in warnings(&study) {
            crate::message::warn(warning);
        }
    }
    match format {
        Format::Table => args.output.write_styled(tables(&study, args.top, terminal::width()).as_bytes()),
        Format::Svg => args.output.write((plot::svg(&study).into_string() + "\n").as_bytes()),
        Format::Html => args.output.write(page(&study).as_bytes()),
        Format::Csv => args.output.write(&spreadsheet(&study)?),
        Format::Json => args.output.write((serde_json::to_string_pretty(&study)? + "\n").as_bytes()),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// Why the study may mislead. A warning that several runs have in the same words is given once.
fn warnings(study: &Study) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let of_runs = study.runs.iter().flat_map(|run| run.warnings.iter().map(move |warning| (run, warning)));
    let of_runs = of_runs.filter(|&(_, warning)| seen.insert(warning));
    let worded = |(run, warning): (&Run, &String)| {
        format!(
            "The run on {} ({}) may not be typical: {warning}",
            words::counted(run.ranks.into(), "rank"),
            run.profile
        )
    };
    study.warning.iter().cloned().chain(of_runs.map(worded)).collect()
}

const LEGEND: &str = "Times are per rank. A trend of n^1 doubles with the ranks, and n^-1 halves.";

fn points(study: &Study) -> Table {
    let ratio = |ratio: f64| Cell::number(format!("{ratio:.2}"), ratio);
    let repeated = study.points.iter().any(|point| point.runs > 1);
    let rows = study.points.iter().map(|point| {
        vec![
            Cell::count(point.ranks.into()),
            if repeated { Cell::count(point.runs as u64) } else { Cell::default() },
            Cell::seconds(point.wall_s),
            ratio(point.speedup),
            Cell::percent(point.efficiency),
            Cell::percent(point.mpi_share),
            point.load_balance.map(Cell::percent).unwrap_or_default(),
        ]
    });
    let titles = ["Ranks", "Runs", "Wall time", "Speed-up", "Efficiency", "In MPI", "Load balance"];
    Table::new(&titles, rows, usize::MAX).without_empty_columns()
}

fn runs(study: &Study) -> Table {
    let rows = study.runs.iter().map(|run| {
        let (ranks, command) = (Cell::count(run.ranks.into()), words::command(&run.command));
        vec![Cell::text(&run.profile), ranks, Cell::seconds(run.wall_s), Cell::text(command)]
    });
    Table::new(&["*Profile", "Ranks", "Wall time", "*Command"], rows, usize::MAX)
}

/// The indices of the points that get a column, and the titles of those columns.
fn columns(study: &Study, most: usize) -> (Vec<usize>, Vec<String>) {
    let (last, columns) = (study.points.len() - 1, study.points.len().min(most));
    let shown: Vec<_> = (0..columns).map(|column| column * last / (columns - 1).max(1)).collect();
    let titles = shown.iter().map(|&point| words::counted(study.points[point].ranks.into(), "rank")).collect();
    (shown, titles)
}

fn budget(study: &Study, most_columns: usize) -> Table {
    let (shown, counts) = columns(study, most_columns);
    let mut parts = BTreeSet::new();
    for point in &study.points {
        parts.extend(
            point.budget_s.iter().filter(|&(_, &time_s)| time_s >= LEAST_FITTED * point.wall_s).map(|(&part, _)| part),
        );
    }
    let rows = parts.into_iter().map(|part| {
        let times = shown.iter().map(|&point| Cell::seconds(*study.points[point].budget_s.get(&part).unwrap_or(&0.0)));
        [Cell::text(budget_words::part(part))].into_iter().chain(times).collect()
    });
    Table::new(&[vec!["<Where the time went".into()], counts].concat(), rows, usize::MAX)
}

/// The routines that take 1% of the run at some count.
fn routines(study: &Study, most_rows: usize, most_columns: usize) -> Table {
    let (shown, counts) = columns(study, most_columns);
    let titles = [vec!["<Routine".into()], counts, vec!["Trend".into()]].concat();
    let matters = |times_s: &[f64]| {
        times_s.iter().zip(&study.points).any(|(&time_s, point)| time_s >= LEAST_FITTED * point.wall_s)
    };
    let routines: Vec<_> = study.routines.iter().filter(|routine| matters(&routine.time_s)).collect();
    let rows = routines.into_iter().map(|routine| {
        let times = shown.iter().map(|&point| Cell::seconds(routine.time_s[point]));
        // Adding zero turns a negative zero positive.
        let trend =
            routine.exponent.map(|power| Cell::number(format!("n^{:.1}", (power * 10.0).round() / 10.0 + 0.0), power));
        [Cell::text(&routine.routine)].into_iter().chain(times).chain([trend.unwrap_or_default()]).collect()
    });
    Table::new(&titles, rows, most_rows).without_empty_columns()
}

pub(super) fn tables(study: &Study, top: usize, width: usize) -> String {
    let mut screen = Screen::new(width);
    screen.paragraph("", STRONG, &best_count::recommendation(study));
    if let Some(sentence) = best_count::what_grows(study) {
        screen.paragraph("", Style::new(), &sentence);
    }
    for warning in warnings(study) {
        screen.paragraph("", ALARM, &warning);
    }
    for table in [points(study), budget(study, TERMINAL_COLUMNS), routines(study, top, TERMINAL_COLUMNS), runs(study)] {
        screen.table(&table);
    }
    screen.gap();
    screen.paragraph("", FAINT, LEGEND);
    screen.finish()
}

pub(super) fn page(study: &Study) -> String {
    let body = maud::html! {
        p.verdict { (best_count::recommendation(study)) }
        @if let Some(sentence) = best_count::what_grows(study) { p { (sentence) } }
        @for warning in warnings(study) { p.card.alarm { (warning) } }
        div.charts { @for panel in plot::panels(study) { figure { (panel) } } }
        (html::table(&points(study)))
        h2 { "What grows" }
        p.faint { (LEGEND) }
        (html::table(&budget(study, usize::MAX)))
        (html::table(&routines(study, usize::MAX, usize::MAX)))
        h2 { "Runs" }
        (html::table(&runs(study)))
    };
    html::page("fpmpi: scaling", body)
}

pub(super) fn spreadsheet(study: &Study) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    csv::write_rows(&mut bytes, &Point::default(), &study.points, |line, point| {
        line.number("ranks", point.ranks)
            .number("runs", point.runs)
            .number("wall_s", point.wall_s)
            .number("speedup", point.speedup)
            .number("efficiency", point.efficiency)
            .number("mpi_share", point.mpi_share)
            .number("wait_share", point.wait_share)
            .optional("load_balance", point.load_balance)
    })?;
    Ok(bytes)
}

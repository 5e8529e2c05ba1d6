//! `fpmpi scaling`: one program at several rank counts.

use super::growth::{Point, Run, Study};
use super::plot;
use crate::render::output::Destination;
use crate::render::terminal::{self, ALARM, FAINT, STRONG, Screen};
use crate::render::{csv, html};
use anyhow::{Result, ensure};
use fpmpi_profile::report::{Cell, Table};
use fpmpi_profile::words::{self, percent};
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

/// The table of routines has a column for at most this many of the rank counts, the first and the last among them.
const TERMINAL_COLUMNS: usize = 5;

/// The verdict names a routine whose growth is this share of the wall time at the most ranks.
const NOTABLE_SHARE: f64 = 0.01;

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
        let (name, profile) = super::open(path, &args.output)?;
        ensure!(profile.complete, "{name} is incomplete, so its time cannot be compared");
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
    let format = args.format.or(args.output.implied_format()).unwrap_or(Format::Table);
    // The tables have the warning themselves.
    study.warning.iter().filter(|_| !matches!(format, Format::Table)).for_each(crate::message::warn);
    match format {
        Format::Table => args.output.write_styled(tables(&study, args.top, terminal::width()).as_bytes()),
        Format::Svg => args.output.write((plot::svg(&study).into_string() + "\n").as_bytes()),
        Format::Html => args.output.write(page(&study).as_bytes()),
        Format::Csv => args.output.write(&spreadsheet(&study)?),
        Format::Json => args.output.write((serde_json::to_string_pretty(&study)? + "\n").as_bytes()),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn verdict(study: &Study) -> String {
    let [first, .., last] = &study.points[..] else { return String::new() };
    let (kind, ranks) =
        (if study.weak { "Weak" } else { "Strong" }, [first, last].map(|at| words::count(at.ranks.into())));
    let grows =
        study.routines.first().filter(|routine| routine.gain_s() > NOTABLE_SHARE * last.wall_s).map(|routine| {
            format!(" {} grows most, by {} per rank.", words::safe(&routine.routine), words::seconds(routine.gain_s()))
        });
    format!(
        "{kind} scaling from {} to {} ranks: speed-up {:.2}, efficiency {}.{}",
        ranks[0],
        ranks[1],
        last.speedup,
        percent(last.efficiency),
        grows.unwrap_or_default()
    )
}

const LEGEND: &str =
    "Routines show their time per rank, the greatest gain first. A trend of n^1 doubles with the ranks.";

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
            Cell::percent(point.wait_share),
            point.load_balance.map(Cell::percent).unwrap_or_default(),
        ]
    });
    let titles = ["Ranks", "Runs", "Wall time", "Speed-up", "Efficiency", "In MPI", "Waiting", "Load balance"];
    Table::new(&titles, rows, usize::MAX).without_empty_columns()
}

fn runs(study: &Study) -> Table {
    let rows = study.runs.iter().map(|run| {
        let (ranks, command) = (Cell::count(run.ranks.into()), words::command(&run.command));
        vec![Cell::text(&run.profile), ranks, Cell::seconds(run.wall_s), Cell::text(command)]
    });
    Table::new(&["*Profile", "Ranks", "Wall time", "*Command"], rows, usize::MAX)
}

fn routines(study: &Study, most_rows: usize, most_columns: usize) -> Table {
    let (last, columns) = (study.points.len() - 1, study.points.len().min(most_columns));
    let shown: Vec<_> = (0..columns).map(|column| column * last / (columns - 1).max(1)).collect();
    let counts = shown.iter().map(|&point| words::counted(study.points[point].ranks.into(), "rank"));
    let titles: Vec<_> = ["<Routine".into()].into_iter().chain(counts).chain(["Trend".into()]).collect();
    let rows = study.routines.iter().map(|routine| {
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
    screen.paragraph("", STRONG, &verdict(study));
    study.warning.iter().for_each(|warning| screen.paragraph("", ALARM, warning));
    screen.table(&runs(study));
    screen.table(&points(study));
    screen.table(&routines(study, top, TERMINAL_COLUMNS));
    screen.gap();
    screen.paragraph("", FAINT, LEGEND);
    screen.finish()
}

pub(super) fn page(study: &Study) -> String {
    let body = maud::html! {
        p.verdict { (verdict(study)) }
        @if let Some(warning) = &study.warning { p.card.alarm { (warning) } }
        div.charts { @for panel in plot::panels(study) { figure { (panel) } } }
        (html::table(&points(study)))
        h2 { "Routines" }
        p.faint { (LEGEND) }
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

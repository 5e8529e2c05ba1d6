//! A centre's log. `fpmpi jobs` adds it up, and `fpmpi epilog` brings killed jobs into it.

mod dates;
mod deaths;
mod epilog;
mod parts;
mod scan;
mod sums;
mod views;

pub use epilog::{EpilogArgs, epilog, log_ledgers};

use crate::files;
use crate::render::output::Destination;
use anyhow::{Result, ensure};
use dates::Dates;
use fpmpi_profile::log::Accounting;
use std::borrow::Cow;
use std::path::PathBuf;
use std::process::ExitCode;
use sums::{Key, Order, Sums};

#[derive(clap::Args)]
pub struct JobsArgs {
    /// The log, as FPMPI_LOG_DIR names it, or any directory inside it
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// What to add up by
    #[arg(short, long, ignore_case = true, default_value = "program")]
    by: Key,
    /// Rank by the core-hours in `mpi`, in `waiting`, in `total`, `lost` in jobs that died, `at-stake` in all
    /// findings, or in one kind of finding, such as `load_imbalance`
    #[arg(short, long, value_name = "FIGURE", default_value = "mpi")]
    sort: Order,
    /// Only jobs that started on or after this day or month, in UTC: 2026-03-09 or 2026-03
    #[arg(long, value_name = "DATE", value_parser = dates::first_day)]
    since: Option<String>,
    /// Only jobs that started on or before this day or month
    #[arg(long, value_name = "DATE", value_parser = dates::last_day)]
    until: Option<String>,
    /// Only the jobs of this program
    #[arg(long, value_name = "NAME")]
    program: Option<String>,
    /// Only the jobs of this user
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only the jobs of this account
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// How many rows to show [default: 20 in a table, 1,000 on a page, all in CSV]
    #[arg(long, value_name = "ROWS")]
    top: Option<usize>,
    /// What to make [default: table, unless --output ends in .html, .csv or .jsonl]
    #[arg(short, long, ignore_case = true)]
    format: Option<Format>,
    #[command(flatten)]
    output: Destination,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// The ranking, for the terminal
    Table,
    /// The ranking, with exact figures
    Csv,
    /// The ranking, as one web page that works offline
    #[value(alias = "htm")]
    Html,
    /// A line of JSON for each job
    #[value(alias = "ndjson")]
    Jsonl,
}

#[derive(serde::Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    job: &'a Accounting,
    file: Cow<'a, str>,
}

impl JobsArgs {
    fn selects(&self, job: &Accounting) -> bool {
        let wanted = [(Key::Program, &self.program), (Key::User, &self.user), (Key::Account, &self.account)];
        wanted.iter().all(|(key, name)| name.as_ref().is_none_or(|name| name == key.of(job)))
    }
}

pub fn jobs(args: JobsArgs) -> Result<ExitCode> {
    let format = args.format.or(args.output.implied_format()).unwrap_or(Format::Table);
    ensure!(format != Format::Jsonl || args.top.is_none(), "--top applies to a ranking, and jsonl lists every job");
    let dates = Dates::new(args.since.clone(), args.until.clone())?;
    let (mut sums, mut bytes) = (Sums::new(args.by), Vec::new());
    let skipped = scan::each_job(&files::with_home(args.directory.clone()), &dates, |path, job| {
        match format {
            _ if !args.selects(&job) => {}
            Format::Jsonl => {
                serde_json::to_writer(&mut bytes, &Row { job: &job, file: path.to_string_lossy() })?;
                bytes.push(b'\n');
            }
            _ => sums.add(&job),
        }
        Ok(())
    })?;
    let ranking = sums.rank(args.sort, skipped);
    match format {
        Format::Table => args.output.write_styled(views::terminal(&ranking, args.top.unwrap_or(20)).as_bytes()),
        Format::Html => args.output.write(views::page(&ranking, args.top.unwrap_or(1000)).as_bytes()),
        Format::Csv => args.output.write(&views::csv(&ranking, args.top.unwrap_or(usize::MAX))?),
        Format::Jsonl => args.output.write(&bytes),
    }?;
    Ok(ExitCode::SUCCESS)
}

//! A ranking for the terminal, as a web page and as CSV.

use super::deaths;
use super::sums::{Group, Order, Ranking};
use crate::render::terminal::{self, FAINT, STRONG, Screen};
use crate::render::{csv, html};
use fpmpi_profile::analysis::share;
use fpmpi_profile::report::{Cell, Table};
use fpmpi_profile::words;
use std::io;

/// Whole from 100 on, and with three digits below.
fn hours(core_hours: f64) -> String {
    match core_hours {
        0.0 => "0".into(),
        ..0.000_01 => "<0.00001".into(),
        99.95.. => words::count(core_hours.round() as u64),
        _ => format!("{core_hours:.*}", (2.0 - core_hours.log10().floor()).min(5.0) as usize),
    }
}

fn hours_cell(core_hours: f64) -> Cell {
    if core_hours == 0.0 { Cell::default() } else { Cell::number(hours(core_hours), core_hours) }
}

fn name_cell(name: &str) -> Cell {
    Cell::text(if name.is_empty() { "(none)" } else { name })
}

fn kind_words(kind: &str) -> String {
    kind.replace("_io", " I/O").replace('_', " ")
}

fn headline(ranking: &Ranking) -> String {
    let (all, Some((first, last))) = (&ranking.all, &ranking.days) else { return "No jobs were found.".into() };
    let days = if first == last { format!("on {first}") } else { format!("from {first} to {last}") };
    let part = |part: f64| format!("{} ({})", hours(part), words::percent(share(part, all.core_hours)));
    let (jobs, total) = (words::counted(all.jobs, "job"), hours(all.core_hours));
    let (mpi, waiting) = (part(all.mpi_core_hours), part(all.wait_core_hours));
    format!("{jobs} {days} used {total} core-hours: {mpi} in MPI, including {waiting} waiting.")
}

fn caption(ranking: &Ranking) -> String {
    let figure = match &ranking.order {
        Order::Total => "in all".into(),
        Order::Mpi => "in MPI".into(),
        Order::Waiting => "in waiting".into(),
        Order::AtStake => "at stake in findings".into(),
        Order::Lost => "lost in jobs that died".into(),
        Order::Finding(kind) => format!("at stake in {}", kind_words(kind)),
    };
    format!("{}s by core-hours {figure}", ranking.key.title())
}

fn remarks(ranking: &Ranking, limit: usize) -> Vec<String> {
    let (groups, skipped) = (ranking.groups.len(), ranking.skipped);
    let remarks = [
        (groups > limit, format!("These are the first {limit} of {}; --top shows more.", words::count(groups as u64))),
        (
            ranking.all.unfinished_jobs > 0,
            format!("{} did not finish, or had ranks missing.", words::counted(ranking.all.unfinished_jobs, "job")),
        ),
        (skipped.files > 0, format!("The sums leave out {}.", words::counted(skipped.files, "skipped file"))),
        (
            skipped.private_directories > 0,
            format!("The sums leave out directories that you may not read: {}.", skipped.private_directories),
        ),
    ];
    remarks.into_iter().filter(|(applies, _)| *applies).map(|(_, remark)| remark).collect()
}

/// With a column for each of `kinds`.
fn groups_table(ranking: &Ranking, kinds: &[&str], limit: usize) -> Table {
    let mut titles = vec![format!("<{}", ranking.key.title())];
    titles.extend(["Jobs", "Core-hours", "In MPI", "Share", "Waiting", "At stake", "Lost"].map(String::from));
    titles.extend(kinds.iter().map(|kind| kind_words(kind)));
    titles.push("<Mostly in".into());
    let rows = ranking.groups.iter().map(|(name, group)| {
        let mut row = vec![name_cell(name), Cell::count(group.jobs), hours_cell(group.core_hours)];
        row.extend([hours_cell(group.mpi_core_hours), Cell::percent(share(group.mpi_core_hours, group.core_hours))]);
        row.extend([group.wait_core_hours, group.figure(&Order::AtStake), group.lost()].map(hours_cell));
        row.extend(kinds.iter().map(|kind| hours_cell(group.in_kind(kind))));
        row.push(Cell::text(kind_words(group.kinds().first().unwrap_or(&""))));
        row
    });
    Table::new(&titles, rows.take(limit), limit).without_empty_columns()
}

fn findings_table(ranking: &Ranking) -> Table {
    let rows = ranking.all.kinds().into_iter().map(|kind| {
        let sum = ranking.all.findings[kind];
        let greatest = ranking.groups.iter().rev().max_by(|(_, a), (_, b)| a.in_kind(kind).total_cmp(&b.in_kind(kind)));
        let (name, its) = greatest.map_or(("", 0.0), |(name, group)| (name.as_str(), group.in_kind(kind)));
        let kind = Cell::text(kind_words(kind));
        vec![kind, Cell::count(sum.jobs), hours_cell(sum.core_hours), name_cell(name), hours_cell(its)]
    });
    let most = format!("<{} with most", ranking.key.title());
    Table::new(&["<Finding", "Jobs", "Core-hours at stake", &most, "Its core-hours"], rows, usize::MAX)
}

fn warnings_table(ranking: &Ranking) -> Table {
    let mut kinds = Vec::from_iter(&ranking.all.warnings);
    kinds.sort_by(|(_, a), (_, b)| b.core_hours.total_cmp(&a.core_hours));
    let rows = kinds
        .into_iter()
        .map(|(kind, sum)| vec![Cell::text(kind_words(kind)), Cell::count(sum.jobs), hours_cell(sum.core_hours)]);
    Table::new(&["<Warning", "Jobs", "Their core-hours"], rows, usize::MAX)
}

fn deaths_table(ranking: &Ranking) -> Table {
    let mut causes = Vec::from_iter(&ranking.all.deaths);
    causes.sort_by(|(_, a), (_, b)| b.core_hours.total_cmp(&a.core_hours));
    let rows = causes.into_iter().map(|(&cause, sum)| {
        let groups = ranking.groups.iter().rev().map(|(name, group)| (name.as_str(), group.lost_to(cause)));
        let (name, its) = groups.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
        let cause = Cell::text(deaths::in_words(cause));
        vec![cause, Cell::count(sum.jobs), hours_cell(sum.core_hours), name_cell(name), hours_cell(its)]
    });
    let most = format!("<{} with most", ranking.key.title());
    Table::new(&["<Died of", "Jobs", "Core-hours lost", &most, "Its core-hours"], rows, usize::MAX)
}

pub fn terminal(ranking: &Ranking, limit: usize) -> String {
    let mut screen = Screen::new(terminal::width());
    screen.paragraph("", STRONG, &words::safe(&headline(ranking)));
    if !ranking.groups.is_empty() {
        screen.gap();
        screen.paragraph("", STRONG, &caption(ranking));
    }
    let sorted_kind = if let Order::Finding(kind) = &ranking.order { Some(kind.as_str()) } else { None };
    screen.table(&groups_table(ranking, sorted_kind.as_slice(), limit));
    screen.table(&findings_table(ranking));
    screen.table(&warnings_table(ranking));
    screen.table(&deaths_table(ranking));
    for (index, remark) in remarks(ranking, limit).iter().enumerate() {
        if index == 0 {
            screen.gap();
        }
        screen.paragraph("", FAINT, remark);
    }
    screen.finish()
}

pub fn page(ranking: &Ranking, limit: usize) -> String {
    let body = maud::html! {
        header { h1 { "Where the core-hours went" } p { (words::safe(&headline(ranking))) } }
        @if !ranking.groups.is_empty() {
            section { h2 { (caption(ranking)) } (html::table(&groups_table(ranking, &ranking.all.kinds(), limit))) }
        }
        @if !ranking.all.findings.is_empty() { section { h2 { "Findings" } (html::table(&findings_table(ranking))) } }
        @if !ranking.all.warnings.is_empty() { section { h2 { "Warnings" } (html::table(&warnings_table(ranking))) } }
        @if !ranking.all.deaths.is_empty() { section { h2 { "Jobs that died" } (html::table(&deaths_table(ranking))) } }
        @for remark in remarks(ranking, limit) { p.faint { (remark) } }
    };
    html::page("fpmpi: where the core-hours went", body)
}

pub fn csv(ranking: &Ranking, limit: usize) -> io::Result<Vec<u8>> {
    let (mut bytes, key) = (Vec::new(), ranking.key.title().to_lowercase());
    let rows = ranking.groups.iter().take(limit).map(|(name, group)| (name.as_str(), group));
    csv::write_rows(&mut bytes, ("", &Group::default()), rows, |line, (name, group)| {
        line.text(&key, name)
            .number("jobs", group.jobs)
            .number("unfinished_jobs", group.unfinished_jobs)
            .number("core_hours", group.core_hours)
            .number("mpi_core_hours", group.mpi_core_hours)
            .number("wait_core_hours", group.wait_core_hours)
            .number("at_stake_core_hours", group.figure(&Order::AtStake));
        let kinds = ranking.all.findings.keys();
        let line = kinds.fold(line, |line, kind| line.number(format_args!("{kind}_core_hours"), group.in_kind(kind)));
        for kind in ranking.all.warnings.keys() {
            line.number(format_args!("warned_{kind}_jobs"), group.warnings.get(kind).map_or(0, |sum| sum.jobs));
        }
        ranking.all.deaths.keys().fold(line, |line, &cause| {
            line.number(format_args!("lost_{}_core_hours", deaths::name(cause)), group.lost_to(cause))
        })
    })?;
    Ok(bytes)
}

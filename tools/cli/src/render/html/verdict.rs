//! The top of the page: what happened, in sentences and a few figures.

use super::{SPLIT_CLASSES, css_percent, key, table};
use crate::render::figures::{self, Split};
use crate::render::table::{Cell, Table};
use fpmpi_profile::model::{Hang, Profile};
use fpmpi_profile::words::{self, percent, safe, seconds};
use maud::{Markup, html};

const HANG_GROUPS: usize = 200;

pub fn verdict(profile: &Profile) -> Markup {
    let parts = SPLIT_CLASSES.into_iter().zip(Split::NAMES).zip(Split::of_job(profile).parts());
    let parts: Vec<_> = parts.filter(|&(_, part)| part > 0.0).collect();
    html! {
        section #verdict {
            @if let Some(reason) = figures::incompleteness(profile) {
                div.card.alarm {
                    h3 { "This profile is incomplete" }
                    p { (reason) }
                    @if let Some(hang) = &profile.analysis.hang { (stopped(hang)) }
                }
            }
            p.verdict { (figures::verdict(profile)) }
            div.split { @for ((class, _), part) in &parts { i class=(class) style={ "width:" (css_percent(*part)) } {} } }
            (key(parts.iter().map(|&((class, name), part)| (class, format!("{name} {}", percent(part))))))
            @for finding in &profile.analysis.findings {
                div.card {
                    span.stake.faint { (seconds(finding.seconds)) " per rank at stake" }
                    h3 { (safe(&finding.summary)) }
                    p { (safe(&finding.evidence)) }
                    p { b { "Try: " } (safe(&finding.advice)) }
                }
            }
            @if profile.complete && profile.analysis.findings.is_empty() {
                p { "No findings: the run shows none of the faults that fpmpi looks for." }
            }
            (tiles(profile))
        }
    }
}

fn stopped(hang: &Hang) -> Markup {
    let rows = hang.groups.iter().map(|group| vec![Cell::text(words::ranks(&group.ranks)), Cell::text(&group.state)]);
    html! {
        @for cause in &hang.causes { p { b { "Why: " } (safe(cause)) } }
        @if !hang.groups.is_empty() { (table(&Table::new(&["*Ranks",  "*Where they were"], rows, HANG_GROUPS))) }
    }
}

fn tiles(profile: &Profile) -> Markup {
    let analysis = &profile.analysis;
    let calls = profile.called_routines().map(|(_, routine)| routine.calls.sum).sum();
    let mut tiles = vec![
        ("Wall time", seconds(figures::wall_s(profile)), "From MPI_Init to MPI_Finalize, on the longest rank"),
        ("MPI calls", words::count(calls), "Summed over the ranks"),
    ];
    if let Some(efficiency) = analysis.efficiency {
        tiles.extend([
            (
                "Load balance",
                percent(efficiency.load_balance),
                "An efficiency: the mean time outside MPI, over the greatest",
            ),
            (
                "Communication",
                percent(efficiency.communication),
                "An efficiency: the greatest time outside MPI, over the wall time",
            ),
            ("Parallel efficiency", percent(efficiency.parallel), "Load balance times communication"),
        ]);
    }
    if analysis.profiler_share > 0.0 {
        tiles.push(("Profiling cost", percent(analysis.profiler_share), "An estimate, as a share of the run"));
    }
    html! { dl.tiles { @for (name, value, meaning) in tiles { div data-tip=(meaning) { dt { (name) } dd { (value) } } } } }
}

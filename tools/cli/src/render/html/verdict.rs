//! The top of the page: what happened, in sentences and a few figures.

use super::{SPLIT_CLASSES, css_percent, key, table};
use fpmpi_profile::model::Profile;
use fpmpi_profile::report::figures::{self, Split};
use fpmpi_profile::report::verdict;
use fpmpi_profile::words::{self, percent, seconds};
use maud::{Markup, html};

const HANG_TREE_ROWS: usize = 500;
const HANG_PLACES: usize = 200;

pub fn verdict(profile: &Profile) -> Markup {
    let parts = SPLIT_CLASSES.into_iter().zip(Split::NAMES).zip(Split::of_job(profile).parts());
    let parts: Vec<_> = parts.filter(|&(_, part)| part > 0.0).collect();
    html! {
        section #verdict {
            @if let Some(reason) = verdict::incompleteness(profile) {
                div.card.alarm {
                    h3 { "This profile is incomplete" }
                    p { (reason) }
                    @for cause in verdict::hang_causes(profile) { p { b { "Why: " } (cause) } }
                    @if let Some(hang) = profile.analysis.hang.as_ref().filter(|hang| !hang.groups.is_empty()) {
                        (table(&verdict::hang_places(hang, HANG_PLACES)))
                        @if !hang.tree.is_empty() { (table(&fpmpi_profile::report::moments::hang_tree(&hang.tree, HANG_TREE_ROWS))) }
                    }
                }
            }
            p.verdict { (verdict::headline(profile)) }
            div.split { @for ((class, _), part) in &parts { i class=(class) style={ "width:" (css_percent(*part)) } {} } }
            (key(parts.iter().map(|&((class, name), part)| (class, format!("{name} {}", percent(part))))))
            @for (number, finding) in (1..).zip(verdict::findings(profile)) {
                div.card.finding {
                    h3 { (number) ". " (finding.summary) }
                    p { b { "At stake: " } (verdict::stake(profile, &finding)) ". " (finding.evidence) }
                    p { b { "Try: " } (finding.advice) }
                }
            }
            @if profile.complete && profile.analysis.findings.is_empty() {
                p { "No findings: the run shows none of the faults that fpmpi looks for." }
            }
            (tiles(profile))
            @match verdict::notes(profile).len() as u64 {
                0 => {}
                notes => p.faint { "See " a href="#about" { (words::counted(notes, "note")) } " on these figures." },
            }
        }
    }
}

fn tiles(profile: &Profile) -> Markup {
    let analysis = &profile.analysis;
    let calls = profile.called_routines().map(|(_, routine)| routine.calls.sum).sum();
    let mut tiles = vec![
        ("Wall time", seconds(figures::wall_s(profile)), "From MPI_Init to MPI_Finalize, on the longest rank".into()),
        ("MPI calls", words::count(calls), "Summed over the ranks".to_owned()),
    ];
    for efficiency in verdict::efficiencies(profile).into_iter().flatten() {
        tiles.push((efficiency.full_name, efficiency.value, format!("100% is best: {}", efficiency.meaning)));
    }
    if analysis.profiler_share > 0.0 {
        tiles.push(("Profiling cost", percent(analysis.profiler_share), "An estimate, as a share of the run".into()));
    }
    html! { dl.tiles { @for (name, value, meaning) in tiles { div data-tip=(meaning) { dt { (name) } dd { (value) } } } } }
}

//! The top of the page: what happened, where the time went, and what to change.

use super::{css_percent, flame, folded, key, table};
use fpmpi_profile::model::{Part, Profile};
use fpmpi_profile::report::tree::CallTree;
use fpmpi_profile::report::verdict::{self, Advice};
use fpmpi_profile::report::{Cell, budget, budget_words, hang_tree};
use fpmpi_profile::words::seconds;
use maud::{Markup, html};

const HANG_TREE_ROWS: usize = 500;
const HANG_PLACES: usize = 200;

/// This many findings get flame graphs.
const COMPARED: usize = 5;

pub fn verdict(profile: &Profile) -> Markup {
    let advice = verdict::advice(profile);
    let warnings = advice.iter().filter(|item| item.is_warning).count();
    html! {
        section #verdict {
            (what_happened(profile))
            (where_the_time_went(profile))
            @for (index, item) in advice.iter().enumerate() { (card(profile, item, index.saturating_sub(warnings))) }
            @if let Some(sentence) = verdict::without_findings(profile) { p.card.healthy { (sentence) } }
            @for note in verdict::notes(profile) { p.faint { b { "Note: " } (note) } }
        }
    }
}

fn what_happened(profile: &Profile) -> Markup {
    html! {
        @if let Some(reason) = verdict::incompleteness(profile) {
            div.card.alarm {
                h3 { "This profile is incomplete" }
                p { (reason) }
                @for cause in verdict::hang_causes(profile) { p { b { "Why: " } (cause) } }
                @if let Some(hang) = profile.analysis.hang.as_ref().filter(|hang| !hang.groups.is_empty()) {
                    (table(&verdict::hang_places(hang, HANG_PLACES)))
                    @if !hang.tree.is_empty() {
                        (folded("The ranks by their call paths", table(&hang_tree::table(&hang.tree, HANG_TREE_ROWS))))
                    }
                }
            }
        }
    }
}

fn class(part: Option<Part>) -> &'static str {
    match part {
        Some(Part::Computing) => "outside",
        Some(Part::FileIo) => "file-io",
        Some(Part::Blocked) => "blocked",
        Some(Part::Queued) => "queued",
        Some(Part::Transfer) => "transfer",
        Some(Part::Waiting) => "waiting",
        Some(Part::Paused | Part::Other) => "paused",
        None => "unreturned",
    }
}

fn where_the_time_went(profile: &Profile) -> Markup {
    let slices = budget::slices(profile);
    let tip = |slice: &budget::Slice| {
        let causes = slice.causes.iter().map(|&(cause, time_s)| format!("\n{} due to {cause}", seconds(time_s)));
        let time = Cell::wait(slice.seconds, slice.estimated).text;
        format!("{}: {time} for each rank{}", slice.name, causes.collect::<String>())
    };
    let sentences = [budget::causes_of_waiting(profile), budget_words::faster_network(profile)];
    html! {
        p.verdict { (budget::headline(profile)) }
        div.split {
            @for slice in &slices {
                i class=(class(slice.part)) style={ "width:" (css_percent(slice.share)) } data-tip=(tip(slice)) {}
            }
        }
        (key(slices.iter().map(|slice| (class(slice.part), slice.label()))))
        p { (sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")) }
    }
}

/// `index` counts the findings from 0, and is 0 for a warning. Later findings have their details folded.
fn card(profile: &Profile, item: &Advice, index: usize) -> Markup {
    let mut comparison = None;
    if !item.late_ranks.is_empty() && index < COMPARED {
        comparison = Some(CallTree::of(profile, &item.late_ranks)).filter(|tree| !tree.chosen.is_empty());
    }
    let details = html! {
        @for (name, text) in [("Saving: ", &item.saving), ("Evidence: ", &item.evidence), ("Try: ", &item.advice)] {
            @if !text.is_empty() { p { b { (name) } (text) } }
        }
        @if let Some(tree) = comparison { (flame::side_by_side(&tree)) }
    };
    html! {
        div.card.finding[!item.is_warning].warning[item.is_warning] {
            h3 { span.label { (item.label) ": " } (item.summary) }
            @if index == 0 { (details) } @else { details { summary { "Evidence, and what to try" } (details) } }
        }
    }
}

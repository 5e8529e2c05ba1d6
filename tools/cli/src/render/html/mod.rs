//! One web page that needs nothing else. Its size is bounded whatever the job's: charts and tables have limits.
//!
//! `maud` escapes all text, and `words::safe` spells out the controls that escaping would leave active.

mod axis;
mod bars;
mod flame;
mod heat_map;
mod histograms;
mod ranks;
mod scale;
mod table;
mod traffic;
mod verdict;

pub use scale::Scale;
pub use table::table;

use super::terminal::clipped;
use fpmpi_profile::model::Profile;
use fpmpi_profile::report::{self as model, Chapter, SUBJECTS};
use fpmpi_profile::words;
use maud::{DOCTYPE, Markup, PreEscaped, html};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// The browser itself then refuses any request.
const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// A longer command is cut in the heading, and given whole at the end.
const HEADING_WIDTH: usize = 160;

/// A whole page around `body`.
pub fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                link rel="icon" href="data:,";
                title { (title) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                (body)
                div #tip role="tooltip" aria-live="polite" hidden {}
                div #cursor hidden {}
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string() + "\n"
}

pub fn report(profile: &Profile) -> String {
    let command = clipped(&words::command(&profile.job.command), HEADING_WIDTH);
    let chapters =
        Chapter::ALL.iter().filter_map(|&(which, id, title)| Some((id, title, chapter(profile, which, title)?)));
    let sections: Vec<_> = chapters.chain([("about", "About this profile", about(profile))]).collect();
    let body = html! {
        header {
            h1 { (command) }
            p.faint { (model::verdict::job_line(profile)) }
        }
        (verdict::verdict(profile))
        nav { @for (id, title, _) in &sections { a href={ "#" (id) } { (title) } } }
        @for (id, title, content) in &sections {
            section id=(id) { h2 { (title) } (content) }
        }
    };
    page(&format!("fpmpi: {command}"), body)
}

/// A chapter's charts and then its tables, unless it has neither.
fn chapter(profile: &Profile, chapter: Chapter, title: &str) -> Option<Markup> {
    let charts = match chapter {
        Chapter::Sizes => histograms::histograms(profile),
        Chapter::Ranks => Some(ranks::charts(profile)),
        Chapter::Timeline => ranks::timeline(profile),
        Chapter::Partners => traffic::charts(profile),
        Chapter::Paths => flame::flame_graph(profile),
        _ => None,
    };
    let subjects = SUBJECTS.iter().filter(|subject| subject.chapter == chapter);
    let tables: Vec<_> =
        subjects.filter_map(|subject| Some((subject.title, subject.of(profile, subject.page_rows)?))).collect();
    // A table right under a heading of its own name needs no other.
    let under_heading = tables.first().map(|&(first, _)| first).filter(|&first| charts.is_none() && first == title);
    (charts.is_some() || !tables.is_empty()).then(|| {
        html! {
            @if let Some(gain) = (chapter == Chapter::Partners).then(|| model::placement::large_gain(profile)).flatten() {
                p.card { (gain) }
            }
            @if let Some(charts) = charts { (charts) }
            @for (own_title, rows) in &tables {
                div.subject data-title=(own_title) {
                    @if under_heading != Some(own_title) { h3 { (own_title) } }
                    (table(rows))
                }
            }
        }
    })
}

fn about(profile: &Profile) -> Markup {
    let job = &profile.job;
    html! {
        @for note in model::verdict::notes(profile) { p.card { (note) } }
        p { "Command: " code { (words::command(&job.command)) } }
        @if job.start_unix_s > 0 { p { "Started: " (words::date(job.start_unix_s)) } }
        @for line in model::verdict::provenance(profile) { p { (line) } }
        @if !job.options.excluded.is_empty() { p { "Not recorded: " (words::safe(&job.options.excluded.join(", "))) } }
        @if !job.fpmpi.is_empty() { footer { "Recorded by fpmpi " (words::safe(&job.fpmpi)) } }
    }
}

/// A share from 0 to 1 as a CSS length.
fn css_percent(share: f64) -> String {
    format!("{:.2}%", share * 100.0)
}

/// The meanings of a chart's colours, as pairs of a class and a name.
fn key<T: maud::Render>(entries: impl IntoIterator<Item = (&'static str, T)>) -> Markup {
    html! { div.key { @for (class, name) in entries { span { i class=(class) {} (name) } } } }
}

/// The classes of the parts of a [`model::figures::Split`].
const SPLIT_CLASSES: [&str; 4] = ["outside", "transfer", "waiting", "unreturned"];

//! One web page that needs nothing else. Its size is bounded whatever the job's: charts and tables have limits.
//!
//! `maud` escapes all text, and `words::safe` spells out the controls that escaping would leave active.

mod axis;
mod bars;
mod flame;
mod heat_map;
mod histograms;
mod memory;
mod ranks;
mod scale;
mod table;
mod traffic;
mod verdict;

pub use scale::Scale;
pub use table::table;

use fpmpi_profile::model::Profile;
use fpmpi_profile::report::tree::{self, CallTree, Detail};
use fpmpi_profile::report::{self as model, Chapter, SUBJECTS, facts};
use fpmpi_profile::words::{self, clipped};
use maud::{DOCTYPE, Markup, PreEscaped, html};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// The browser itself then refuses any request.
const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// A longer command is cut in the heading, and given whole at the end.
const HEADING_WIDTH: usize = 160;

const TREE: Detail = Detail { rows: 200, width: 110 };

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
    let body = html! {
        header {
            h1 { (command) }
            p.faint { (model::verdict::job_line(profile)) }
        }
        (verdict::verdict(profile))
        @for which in Chapter::ALL { (chapter(profile, which)) }
        section #about { (folded("About this profile", about(profile))) }
    };
    page(&format!("fpmpi: {command}"), body)
}

/// A detail that stays closed until it is asked for.
fn folded(title: &str, content: Markup) -> Markup {
    html! { details.subject data-title=(title) { summary { (title) } (content) } }
}

/// A chapter opens with its gist, and its other charts and tables are folded. One with nothing to show is left out.
fn chapter(profile: &Profile, chapter: Chapter) -> Markup {
    let (id, gist, charts) = match chapter {
        Chapter::Code => ("code", code(profile), Vec::new()),
        Chapter::Ranks => (
            "ranks",
            ranks::charts(profile),
            vec![("Timeline", ranks::timeline(profile)), ("Memory", memory::plot(profile))],
        ),
        Chapter::Messages => {
            let sizes = ("Sizes and latency", histograms::histograms(profile));
            ("messages", None, vec![sizes, ("Partners", traffic::charts(profile))])
        }
    };
    let subjects = SUBJECTS.iter().filter(|subject| subject.chapter == chapter);
    let tables = subjects.map(|subject| (subject.title, subject.for_page(profile).map(|rows| table(&rows))));
    let details: Vec<_> =
        charts.into_iter().chain(tables).filter_map(|(title, content)| Some(folded(title, content?))).collect();
    html! {
        @if gist.is_some() || !details.is_empty() {
            section id=(id) {
                h2 { (chapter.title()) }
                @for fact in facts::of(profile, chapter) { p { b { (fact.name) ": " } (fact.text) } }
                @if let Some(gist) = gist { (gist) }
                @for detail in details { (detail) }
            }
        }
    }
}

fn code(profile: &Profile) -> Option<Markup> {
    let callers = CallTree::of(profile, &model::ranks::late(profile));
    let rows = Some(tree::table(profile, &callers, TREE)).filter(|table| !table.rows.is_empty())?;
    Some(html! {
        (flame::of_the_job(&callers))
        div data-title="Tree of callers" { (table(&rows)) }
    })
}

fn about(profile: &Profile) -> Markup {
    let job = &profile.job;
    html! {
        p { "Times are means over all ranks unless a table says otherwise, and ~ marks one that is estimated or sampled." }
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

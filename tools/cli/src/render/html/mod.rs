//! One web page that needs nothing else. Its size is bounded whatever the job's: charts and tables have limits.
//!
//! `maud` escapes all text, and `words::safe` spells out the controls that escaping would leave active.

mod axis;
mod bars;
mod calls;
mod heat_map;
mod ranks;
mod table;
mod traffic;
mod verdict;

pub use bars::round_up;
pub use calls::round_seconds;
pub use table::table;

use super::figures;
use super::terminal::clipped;
use fpmpi_profile::model::Profile;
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
                div #tip role="tooltip" hidden {}
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string() + "\n"
}

pub fn report(profile: &Profile) -> String {
    let command = clipped(&words::command(&profile.job.command), HEADING_WIDTH);
    let sections = [
        ("routines", "Routines", calls::routines(profile)),
        ("sizes", "Sizes and latency", calls::histograms(profile)),
        ("ranks", "Ranks", Some(ranks::ranks(profile))),
        ("timeline", "Timeline", ranks::timeline(profile)),
        ("partners", "Partners", traffic::partners(profile)),
        ("sites", "Call sites", calls::sites(profile)),
        ("regions", "Regions", calls::regions(profile)),
        ("communicators", "Communicators", traffic::communicators(profile)),
        ("about", "About this profile", Some(about(profile))),
    ];
    let sections: Vec<_> =
        sections.into_iter().filter_map(|(id, title, content)| Some((id, title, content?))).collect();
    let body = html! {
        header {
            h1 { (command) }
            p.faint { (figures::job_line(profile)) }
        }
        (verdict::verdict(profile))
        nav { @for (id, title, _) in &sections { a href={ "#" (id) } { (title) } } }
        @for (id, title, content) in &sections {
            section id=(id) { h2 { (title) } (content) }
        }
    };
    page(&format!("fpmpi: {command}"), body)
}

fn about(profile: &Profile) -> Markup {
    let job = &profile.job;
    let cost_s = figures::rank_mean(profile, |rank| rank.profiler_s);
    let init_s = figures::rank_mean(profile, |rank| rank.init_s);
    html! {
        @for note in &profile.notes { p.card { (words::safe(note)) } }
        p { "Command: " code { (words::command(&job.command)) } }
        p { "MPI library: " (words::safe(&job.mpi.split_whitespace().collect::<Vec<_>>().join(" "))) }
        @if job.start_unix_s > 0 { p { "Started: " (words::date(job.start_unix_s)) } }
        @if init_s > 0.0 {
            p { "Starting MPI took " (words::seconds(init_s)) " for each rank, which is not part of the wall time." }
        }
        @if cost_s > 0.0 { p { "Profiling cost an estimated " (words::seconds(cost_s)) " for each rank." } }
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

/// The classes of the parts of a [`figures::Split`].
const SPLIT_CLASSES: [&str; 4] = ["outside", "transfer", "waiting", "unreturned"];

//! The report model: which tables a report has, their rows, its sentences, and what is marked as an estimate.
//!
//! The text, the summary, the web page and the CSV only lay these out. To add a table, write a function that makes it
//! and list that in [`SUBJECTS`]; for a spreadsheet's table of exact figures, in [`sheets::SHEETS`].

pub mod budget_words;
pub mod calls;
pub mod facts;
pub mod figures;
pub mod moments;
pub mod paths;
pub mod placement;
pub mod ranks;
pub mod regions;
pub mod sheets;
pub mod stacks;
mod table;
pub mod traffic;
pub mod verdict;
pub mod work;

pub use table::{Breakdown, Cell, Column, Content, Row, Table, Tone};

use crate::model::Profile;

/// A part of the web page, with its charts and tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chapter {
    Routines,
    Sizes,
    Ranks,
    Timeline,
    Partners,
    Sites,
    Paths,
    Work,
    Regions,
    Communicators,
}

impl Chapter {
    /// In the page's order, each with its anchor and its title.
    pub const ALL: &[(Self, &str, &str)] = &[
        (Self::Routines, "routines", "Routines"),
        (Self::Sizes, "sizes", "Sizes and latency"),
        (Self::Ranks, "ranks", "Ranks"),
        (Self::Timeline, "timeline", "Timeline"),
        (Self::Partners, "partners", "Partners"),
        (Self::Sites, "sites", "Call sites"),
        (Self::Paths, "paths", "Call paths"),
        (Self::Work, "work", "Outside MPI"),
        (Self::Regions, "regions", "Regions"),
        (Self::Communicators, "communicators", "Communicators"),
    ];
}

/// One table of the reports, and how many of its rows each view has at most. A view with 0 leaves it out.
pub struct Subject {
    pub title: &'static str,
    pub chapter: Chapter,
    /// Makes the table with at most this many rows. One without rows is left out.
    pub table: fn(&Profile, usize) -> Table,
    pub text_rows: usize,
    pub page_rows: usize,
    pub summary_rows: usize,
    /// The columns for which the summary has room.
    pub summary_columns: &'static [&'static str],
}

impl Subject {
    const fn new(title: &'static str, chapter: Chapter, table: fn(&Profile, usize) -> Table) -> Self {
        Self { title, chapter, table, text_rows: 0, page_rows: 0, summary_rows: 0, summary_columns: &[] }
    }

    const fn text(self, text_rows: usize) -> Self {
        Self { text_rows, ..self }
    }

    const fn page(self, page_rows: usize) -> Self {
        Self { page_rows, ..self }
    }

    const fn summary(self, summary_rows: usize, summary_columns: &'static [&'static str]) -> Self {
        Self { summary_rows, summary_columns, ..self }
    }

    /// The table with at most `limit` rows, unless it has none.
    pub fn of(&self, profile: &Profile, limit: usize) -> Option<Table> {
        (limit > 0).then(|| (self.table)(profile, limit)).filter(|table| !table.rows.is_empty())
    }
}

/// Every table, in the order of the text and the summary. The text has the routines in FPMPI-2's own tables.
pub const SUBJECTS: &[Subject] = &[
    Subject::new("Routines", Chapter::Routines, calls::routines)
        .page(600)
        .summary(5, &["Routine", "Time", "Not returned", "Of MPI", "Waiting", "Calls", "Sent", "Received"]),
    Subject::new("Callers or call sites", Chapter::Sites, paths::callers_or_sites)
        .summary(3, &["Caller", "Call site", "Routine", "Time", "Not returned", "Waiting", "Waited for", "Through"]),
    Subject::new("Callers", Chapter::Sites, paths::callers).text(20).page(100),
    Subject::new("Call sites", Chapter::Sites, calls::sites).text(40).page(200),
    Subject::new("Call paths", Chapter::Paths, paths::paths).text(20).page(100),
    Subject::new("Tree of callers", Chapter::Paths, paths::tree).page(200),
    Subject::new("Late ranks", Chapter::Ranks, ranks::late).text(8).page(8),
    Subject::new("All ranks", Chapter::Ranks, ranks::all).page(128),
    Subject::new("The late rank's functions", Chapter::Work, work::late_rank_functions).text(10).page(15),
    Subject::new("Chief functions", Chapter::Work, work::chief_functions)
        .summary(3, &["Function", "Mean", "Of run", "Most", "On rank"]),
    Subject::new("Functions outside MPI", Chapter::Work, work::functions).text(15).page(100),
    Subject::new("Work before calls", Chapter::Work, work::before_calls).text(10).page(100),
    Subject::new("Cores", Chapter::Ranks, work::cores).text(16).page(128),
    Subject::new("Worst moments", Chapter::Timeline, moments::worst).text(8).page(20),
    Subject::new("Regions", Chapter::Regions, regions::regions)
        .text(200)
        .page(200)
        .summary(3, &["Region", "Time", "In MPI", "Top routine"]),
    Subject::new("Phases", Chapter::Regions, regions::phases)
        .text(200)
        .page(200)
        .summary(3, &["Phase", "Time", "In MPI", "Top routine"]),
    Subject::new("Communicators", Chapter::Communicators, traffic::communicators).text(20).page(100),
    Subject::new("Declared topologies", Chapter::Communicators, traffic::topologies).text(20).page(20),
    Subject::new("Busiest pairs", Chapter::Partners, traffic::busiest_pairs).page(100),
    Subject::new("Locality", Chapter::Partners, traffic::locality).text(4).page(4),
    Subject::new("One-sided volumes", Chapter::Partners, traffic::one_sided).text(64).page(64),
];

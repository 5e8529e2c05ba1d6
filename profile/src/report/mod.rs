//! The report model: what a report says, in which order, and what is marked as an estimate.
//!
//! Every view tells one story: what happened if the job did not finish, where the time went ([`budget`]), what to change
//! ([`verdict`]), and then the [`Chapter`]s. The text, the summary, the web page and the CSV only lay these out. To add
//! a table, write a function that makes it and list that in [`SUBJECTS`]; for a spreadsheet's table of exact figures,
//! in [`csv_tables::CSV_TABLES`].

pub mod budget;
pub mod budget_words;
pub mod calls;
pub mod cores;
pub mod csv_tables;
pub mod facts;
pub mod figures;
pub mod findings;
pub mod hang_tree;
pub mod hot_spots;
pub mod layout;
pub mod memory;
pub mod outliers;
pub mod placement;
pub mod ranks;
pub mod regions;
pub mod stacks;
mod table;
pub mod traffic;
pub mod tree;
pub mod verdict;

pub use table::{Breakdown, Cell, Column, Content, Row, Table, Tone};

use crate::model::Profile;

/// A part of the story that follows the findings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chapter {
    /// It begins with the [`tree`] of callers.
    Code,
    Ranks,
    Messages,
}

impl Chapter {
    pub const ALL: [Self; 3] = [Self::Code, Self::Ranks, Self::Messages];

    pub fn title(self) -> &'static str {
        match self {
            Self::Code => "Which code",
            Self::Ranks => "Which ranks",
            Self::Messages => "Which messages",
        }
    }
}

/// Makes a table with at most so many rows.
type MakeTable = fn(&Profile, usize) -> Table;

/// One table of the reports.
pub struct Subject {
    pub title: &'static str,
    pub chapter: Chapter,
    table: MakeTable,
    page_rows: usize,
    /// The text has its own, shorter form of some tables, and none of others.
    in_text: Option<(MakeTable, usize)>,
}

impl Subject {
    const fn new(title: &'static str, chapter: Chapter, table: MakeTable, page_rows: usize) -> Self {
        Self { title, chapter, table, page_rows, in_text: None }
    }

    const fn text(self, table: MakeTable, rows: usize) -> Self {
        Self { in_text: Some((table, rows)), ..self }
    }

    /// The table for the web page, which folds it until it is asked for. One without rows is left out.
    pub fn for_page(&self, profile: &Profile) -> Option<Table> {
        Some((self.table)(profile, self.page_rows)).filter(|table| !table.rows.is_empty())
    }

    /// The table for the text, if it has something to say.
    pub fn for_text(&self, profile: &Profile) -> Option<Table> {
        self.in_text.map(|(table, rows)| table(profile, rows)).filter(|table| !table.rows.is_empty())
    }
}

/// Every table but the tree of callers. The text has the routines in FPMPI-2's own tables.
pub const SUBJECTS: &[Subject] = &[
    Subject::new("Other threads", Chapter::Code, tree::other_threads, 100).text(tree::other_threads, 10),
    Subject::new("Regions", Chapter::Code, regions::regions, 200).text(regions::regions, 200),
    Subject::new("Phases", Chapter::Code, regions::phases, 200).text(regions::phases, 200),
    Subject::new("Ranks", Chapter::Ranks, ranks::all, 128).text(ranks::briefly, 8),
    Subject::new("Cores", Chapter::Ranks, cores::table, 128),
    Subject::new("Worst moments", Chapter::Ranks, outliers::worst, 20).text(outliers::standing_out, 5),
    Subject::new("Routines", Chapter::Messages, calls::routines, 600),
    Subject::new("Busiest pairs", Chapter::Messages, traffic::busiest_pairs, 100),
    Subject::new("Locality", Chapter::Messages, traffic::locality, 4),
    Subject::new("One-sided volumes", Chapter::Messages, traffic::one_sided, 64).text(traffic::one_sided, 16),
    Subject::new("Communicators", Chapter::Messages, traffic::communicators, 100)
        .text(traffic::chief_communicators, 10),
    Subject::new("Declared topologies", Chapter::Messages, traffic::topologies, 20).text(traffic::topologies, 5),
];

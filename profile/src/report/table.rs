//! A table of formatted figures, which every view can lay out.

use crate::analysis::share;
use crate::model::Spread;
use crate::words;

/// What a cell stands for, where a view has colours to show it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Faint,
    /// Also a change for the better.
    Transfer,
    /// Also a change for the worse.
    Waiting,
    Alarm,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Number,
    /// A short name, kept on one line.
    Name,
    /// Text of any length.
    Prose,
}

#[derive(Clone)]
pub struct Column {
    pub title: String,
    pub content: Content,
}

/// Text from the profile gets into a cell only through [`Cell::text`] and [`Cell::tip`], which make it safe.
#[derive(Clone, Default)]
pub struct Cell {
    pub text: String,
    /// What the column is sorted by; none in an empty cell and in text.
    pub value: Option<f64>,
    /// Lines of detail which the page shows on request.
    pub tips: Vec<String>,
    /// The lengths, from 0 to 1, of the parts of a bar, in the order of [`Split::NAMES`](super::figures::Split::NAMES).
    pub meter: Option<[f64; 4]>,
    pub tone: Tone,
    /// How many levels down a tree it is.
    pub depth: usize,
}

impl Cell {
    pub fn text(text: impl AsRef<str>) -> Self {
        Self { text: words::safe(text.as_ref()).into(), ..Self::default() }
    }

    pub fn number(text: impl AsRef<str>, value: f64) -> Self {
        Self { value: Some(value), ..Self::text(text) }
    }

    pub fn count(count: u64) -> Self {
        Self::number(words::count(count), count as f64)
    }

    pub fn rank(rank: u32) -> Self {
        Self::number(rank.to_string(), rank.into())
    }

    pub fn seconds(seconds: f64) -> Self {
        Self::number(words::seconds(seconds), seconds)
    }

    pub fn percent(share: f64) -> Self {
        Self::number(words::percent(share), share)
    }

    /// Empty for none.
    pub fn bytes(bytes: u64) -> Self {
        match bytes {
            0 => Self::default(),
            _ => Self::number(words::bytes(bytes), bytes as f64).tip(words::counted(bytes, "byte")),
        }
    }

    /// Empty for none, and marked with `~` if it is an estimate.
    pub fn wait(seconds: f64, estimated: bool) -> Self {
        match seconds {
            0.0 => Self::default(),
            _ => Self::number(format!("{}{}", if estimated { "~" } else { "" }, words::seconds(seconds)), seconds),
        }
    }

    /// Like [`Self::wait`], and also empty for a time that rounds to nothing beside `wall_s`.
    pub fn time(seconds: f64, estimated: bool, wall_s: f64) -> Self {
        if seconds < 0.0005 * wall_s { Self::default() } else { Self::wait(seconds, estimated) }
    }

    /// The share of `total_s` that is time in MPI, with a bar that tells transfer from waiting.
    pub fn share_of(total_s: f64, time_s: f64, wait_s: f64) -> Self {
        Self::split(total_s, [0.0, time_s - wait_s.min(time_s), wait_s.min(time_s), 0.0])
    }

    /// The share of `total_s` that some parts have together, with a bar of them.
    pub fn split(total_s: f64, parts_s: [f64; 4]) -> Self {
        let meter = Some(parts_s.map(|part_s| share(part_s, total_s)));
        Self { meter, ..Self::percent(share(parts_s.iter().sum(), total_s)) }
    }

    /// The greatest of the ranks' times, with both extremes as details.
    pub fn greatest(time_s: &Spread<f64>) -> Self {
        Self::seconds(time_s.max)
            .tip(format!("most: {} on rank {}", words::seconds(time_s.max), time_s.max_rank))
            .tip(format!("least: {} on rank {}", words::seconds(time_s.min), time_s.min_rank))
    }

    pub fn tip(mut self, line: impl AsRef<str>) -> Self {
        self.tips.push(words::safe(line.as_ref()).into());
        self
    }

    pub fn with_tone(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }

    pub fn indented(self, depth: usize) -> Self {
        Self { depth, ..self }
    }
}

#[derive(Clone, Default)]
pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<Cell>>,
    /// How many more rows there would be without a limit.
    pub omitted: usize,
    /// Sentences on how to read it.
    pub about: Vec<String>,
    /// For some tables, a table of its own under each row.
    pub breakdowns: Vec<Breakdown>,
    /// The order and the depths of the rows have a meaning, so they cannot be sorted.
    pub is_tree: bool,
}

/// What one row of a table is made of.
#[derive(Clone)]
pub struct Breakdown {
    pub title: String,
    /// The row in one line, for a view that shows the breakdowns in place of their table.
    pub headline: String,
    pub table: Table,
}

impl Table {
    /// The first `limit` of `rows`. The column of a title that starts with `<` holds names, and with `*` prose.
    pub fn new<T: AsRef<str>>(titles: &[T], rows: impl ExactSizeIterator<Item = Vec<Cell>>, limit: usize) -> Self {
        let column = |title: &T| {
            let (content, title) = match title.as_ref().split_at_checked(1) {
                Some(("<", title)) => (Content::Name, title),
                Some(("*", title)) => (Content::Prose, title),
                _ => (Content::Number, title.as_ref()),
            };
            Column { title: title.into(), content }
        };
        let omitted = rows.len().saturating_sub(limit);
        let (columns, rows) = (titles.iter().map(column).collect(), rows.take(limit).collect());
        Self { columns, rows, omitted, ..Self::default() }
    }

    fn retain_columns(mut self, keep: impl Fn(&Self, usize) -> bool) -> Self {
        for index in (0..self.columns.len()).rev() {
            if !keep(&self, index) {
                self.columns.remove(index);
                for row in &mut self.rows {
                    row.remove(index);
                }
            }
        }
        self
    }

    pub fn only(self, titles: &[&str]) -> Self {
        self.retain_columns(|table, index| titles.contains(&table.columns[index].title.as_str()))
    }

    pub fn without(self, titles: &[&str]) -> Self {
        self.retain_columns(|table, index| !titles.contains(&table.columns[index].title.as_str()))
    }

    pub fn without_empty_columns(self) -> Self {
        self.retain_columns(|table, index| table.rows.iter().any(|row| !row[index].text.is_empty()))
    }

    /// The first `limit` rows.
    pub fn first(mut self, limit: usize) -> Self {
        self.omitted += self.rows.len().saturating_sub(limit);
        self.rows.truncate(limit);
        self
    }

    /// Adds a sentence on how to read the table.
    pub fn about(mut self, sentence: impl AsRef<str>) -> Self {
        self.about.push(words::safe(sentence.as_ref()).into());
        self
    }

    /// Adds the sentence, if there is one.
    pub fn about_if(self, sentence: Option<impl AsRef<str>>) -> Self {
        sentence.into_iter().fold(self, Self::about)
    }

    /// What a view says of the rows that it leaves out.
    pub fn omission(&self) -> Option<String> {
        if self.omitted > 0 { Some(format!("The JSON has {} more.", words::count(self.omitted as u64))) } else { None }
    }

    pub fn named_rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.rows.iter().map(|cells| Row { columns: &self.columns, cells })
    }
}

/// A row whose cells are found by their columns' titles.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    columns: &'a [Column],
    cells: &'a [Cell],
}

impl<'a> Row<'a> {
    /// Empty if the table has no such column.
    pub fn text(self, title: &str) -> &'a str {
        self.columns.iter().zip(self.cells).find(|(column, _)| column.title == title).map_or("", |(_, cell)| &cell.text)
    }
}

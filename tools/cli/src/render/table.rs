//! A table of formatted figures, which the terminal and the web page both show.

use super::terminal::{FAINT, Screen, clipped, styled};
use clap::builder::styling::Style;
use fpmpi_profile::model::Spread;
use fpmpi_profile::words;
use unicode_width::UnicodeWidthStr;

/// A column of text is never squeezed below this.
const NARROWEST: usize = 16;
const GAP: &str = "  ";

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
    /// Lines of detail for the page to show on hover.
    pub tips: Vec<String>,
    /// The lengths, from 0 to 1, of a bar's transfer and waiting.
    pub meter: Option<(f64, f64)>,
    pub style: Style,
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

    /// The greatest of the ranks' times, with both extremes on hover.
    pub fn greatest(time_s: &Spread<f64>) -> Self {
        Self::seconds(time_s.max)
            .tip(format!("most: {} on rank {}", words::seconds(time_s.max), time_s.max_rank))
            .tip(format!("least: {} on rank {}", words::seconds(time_s.min), time_s.min_rank))
    }

    pub fn tip(mut self, line: impl AsRef<str>) -> Self {
        self.tips.push(words::safe(line.as_ref()).into());
        self
    }

    pub fn with_style(self, style: Style) -> Self {
        Self { style, ..self }
    }
}

#[derive(Clone)]
pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<Cell>>,
    /// How many more rows there would be without a limit.
    pub omitted: usize,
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
        Self { columns: titles.iter().map(column).collect(), rows: rows.take(limit).collect(), omitted }
    }

    fn retain_columns(mut self, keep: impl Fn(&Self, usize) -> bool) -> Self {
        for index in (0..self.columns.len()).rev() {
            if !keep(&self, index) {
                self.columns.remove(index);
                self.rows.iter_mut().for_each(|row| drop(row.remove(index)));
            }
        }
        self
    }

    pub fn only(self, titles: &[&str]) -> Self {
        self.retain_columns(|table, index| titles.contains(&table.columns[index].title.as_str()))
    }

    pub fn without_empty_columns(self) -> Self {
        self.retain_columns(|table, index| table.rows.iter().any(|row| !row[index].text.is_empty()))
    }

    /// Figures are never cut: where the screen is too narrow, the widest column of text gives way.
    pub fn print(&self, screen: &mut Screen) {
        if self.rows.is_empty() {
            return;
        }
        let titles: Vec<_> = self.columns.iter().map(|column| Cell::text(&column.title).with_style(FAINT)).collect();
        let lines = || [&titles].into_iter().chain(&self.rows);
        let natural = |index: usize| lines().map(|row| row[index].text.width()).max().unwrap_or(0).min(screen.width);
        let mut widths: Vec<_> = (0..self.columns.len()).map(natural).collect();
        while widths.iter().map(|width| width + GAP.len()).sum::<usize>() > screen.width + GAP.len() {
            let flexible = widths.iter_mut().zip(&self.columns).filter(|(_, column)| column.content != Content::Number);
            match flexible.map(|(width, _)| width).max() {
                Some(width) if *width > NARROWEST => *width -= 1,
                _ => break,
            }
        }
        screen.gap();
        for row in lines() {
            let cells = row.iter().zip(&widths).zip(&self.columns).map(|((cell, &width), column)| {
                let text = clipped(&cell.text, width);
                let padding = " ".repeat(width.saturating_sub(text.width()));
                let text = if text.is_empty() { text } else { styled(cell.style, text) };
                if column.content == Content::Number { padding + &text } else { text + &padding }
            });
            screen.line(cells.collect::<Vec<_>>().join(GAP));
        }
    }
}

//! Text for a terminal of a known width. What is passed in must already be safe.

use clap::builder::styling::{AnsiColor, Style};
use fpmpi_profile::report::{Cell, Content, Table, Tone};
use fpmpi_profile::words;
use std::fmt::Display;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const TRANSFER: Style = AnsiColor::Cyan.on_default();
pub const WAITING: Style = AnsiColor::Yellow.on_default();
pub const ALARM: Style = AnsiColor::Red.on_default().bold();

/// A table's column of text is never squeezed below this.
const NARROWEST: usize = 16;
const GAP: &str = "  ";

fn style_of(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Faint => FAINT,
        Tone::Transfer => TRANSFER,
        Tone::Waiting => WAITING,
        Tone::Alarm => ALARM,
    }
}

/// The columns to fill: those of `COLUMNS` or of the terminal, within what reads well.
pub fn width() -> usize {
    let chosen = std::env::var("COLUMNS").ok().and_then(|columns| columns.trim().parse().ok());
    chosen.or_else(|| terminal_size::terminal_size().map(|(width, _)| width.0.into())).unwrap_or(100).clamp(60, 120)
}

pub fn styled(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// `text`, or as much of it as fits with an ellipsis.
pub fn clipped(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// Lines of text that is being laid out.
pub struct Screen {
    text: String,
    pub width: usize,
}

impl Screen {
    pub fn new(width: usize) -> Self {
        Self { text: String::new(), width }
    }

    pub fn line(&mut self, line: impl AsRef<str>) {
        self.text.extend([line.as_ref().trim_end(), "\n"]);
    }

    /// An empty line, unless there already is one.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// Wraps `text` after `lead`, with later lines indented to match.
    pub fn paragraph(&mut self, lead: &str, style: Style, text: &str) {
        let room = self.width.saturating_sub(lead.width()).max(20);
        for (index, line) in textwrap::wrap(text, words::wrapping(room)).iter().enumerate() {
            let lead = if index == 0 { styled(FAINT, lead) } else { " ".repeat(lead.width()) };
            self.line(lead + &styled(style, line));
        }
    }

    /// Figures are never cut: where the screen is too narrow, the widest column of text gives way.
    pub fn table(&mut self, table: &Table) {
        if table.rows.is_empty() {
            return;
        }
        let titles: Vec<_> =
            table.columns.iter().map(|column| Cell::text(&column.title).with_tone(Tone::Faint)).collect();
        let lines = || [&titles].into_iter().chain(&table.rows);
        let indented = |cell: &Cell| GAP.repeat(cell.depth) + &cell.text;
        let natural =
            |index: usize| lines().map(|row| indented(&row[index]).width()).max().unwrap_or(0).min(self.width);
        let mut widths: Vec<_> = (0..table.columns.len()).map(natural).collect();
        while widths.iter().map(|width| width + GAP.len()).sum::<usize>() > self.width + GAP.len() {
            let flexible =
                widths.iter_mut().zip(&table.columns).filter(|(_, column)| column.content != Content::Number);
            match flexible.map(|(width, _)| width).max() {
                Some(width) if *width > NARROWEST => *width -= 1,
                _ => break,
            }
        }
        self.gap();
        for row in lines() {
            let cells = row.iter().zip(&widths).zip(&table.columns).map(|((cell, &width), column)| {
                let text = clipped(&indented(cell), width);
                let padding = " ".repeat(width.saturating_sub(text.width()));
                let text = if text.is_empty() { text } else { styled(style_of(cell.tone), text) };
                if column.content == Content::Number { padding + &text } else { text + &padding }
            });
            self.line(cells.collect::<Vec<_>>().join(GAP));
        }
    }

    pub fn finish(self) -> String {
        self.text
    }
}

/// One character for each share from 0 to 1, taller for more.
pub fn sparkline(shares: impl IntoIterator<Item = Option<f64>>) -> String {
    const STEPS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    shares.into_iter().map(|share| share.map_or('?', |share| STEPS[((share * 8.0) as usize).min(7)])).collect()
}

//! Text for a terminal of a known width. What is passed in must already be safe.

use clap::builder::styling::{AnsiColor, Style};
use fpmpi_profile::report::{Table, Tone, layout};
use fpmpi_profile::words;
use std::fmt::Display;

pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const TRANSFER: Style = AnsiColor::Cyan.on_default();
pub const WAITING: Style = AnsiColor::Yellow.on_default();
pub const ALARM: Style = AnsiColor::Red.on_default().bold();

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
        let room = self.width.saturating_sub(words::width(lead)).max(20);
        for (index, line) in textwrap::wrap(text, words::wrapping(room)).iter().enumerate() {
            let lead = if index == 0 { styled(FAINT, lead) } else { " ".repeat(words::width(lead)) };
            self.line(lead + &styled(style, line));
        }
    }

    pub fn table(&mut self, table: &Table) {
        if table.rows.is_empty() {
            return;
        }
        self.gap();
        for line in layout::lines(table, self.width, |tone, text| styled(style_of(tone), text)) {
            self.line(line);
        }
    }

    pub fn lines(&self) -> usize {
        self.text.lines().count()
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

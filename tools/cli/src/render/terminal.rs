//! Text for a terminal of a known width. What is passed in must already be safe.

use clap::builder::styling::{AnsiColor, Style};
use std::fmt::Display;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const TRANSFER: Style = AnsiColor::Cyan.on_default();
pub const WAITING: Style = AnsiColor::Yellow.on_default();
pub const ALARM: Style = AnsiColor::Red.on_default().bold();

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
        let mut lines = vec![String::new()];
        for word in text.split(' ').map(|word| clipped(word, room)) {
            match lines.last_mut() {
                Some(line) if line.is_empty() => *line = word,
                Some(line) if line.width() + word.width() < room => line.extend([" ", &word]),
                _ => lines.push(word),
            }
        }
        for (index, line) in lines.iter().enumerate() {
            let lead = if index == 0 { styled(FAINT, lead) } else { " ".repeat(lead.width()) };
            self.line(lead + &styled(style, line));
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

//! The columns of FPMPI-2's tables, which are as wide as they need to be.

use std::io::{self, Write};

pub struct Columns {
    /// Whether each column is aligned to the left.
    left: Vec<bool>,
    rows: Vec<Vec<String>>,
}

impl Columns {
    /// A heading that starts with `<` is that of a column of words; the others are of figures.
    pub fn new(headings: &[impl AsRef<str>]) -> Self {
        let headings = || headings.iter().map(AsRef::as_ref);
        let left = headings().map(|heading| heading.starts_with('<')).collect();
        Self { left, rows: vec![headings().map(|heading| heading.trim_start_matches('<').into()).collect()] }
    }

    /// A row may end before the last column.
    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
    }

    pub fn is_empty(&self) -> bool {
        self.rows.len() == 1
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        // One very long name is left to stick out, and does not widen every row.
        let width = |column: usize| {
            let cells = self.rows.iter().filter_map(|row| row.get(column));
            cells.map(|cell| cell.chars().count()).filter(|&width| width <= 72).max().unwrap_or(0)
        };
        let widths: Vec<usize> = (0..self.left.len()).map(width).collect();
        for row in &self.rows {
            let mut line = String::new();
            for ((cell, &width), &left) in row.iter().zip(&widths).zip(&self.left) {
                line += &if left { format!("{cell:<width$}  ") } else { format!("{cell:>width$}  ") };
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

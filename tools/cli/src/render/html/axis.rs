//! The labels along one side of a chart.

use super::css_percent;
use fpmpi_profile::report::figures::Blocks;
use maud::{Markup, html};

pub struct Axis {
    pub title: String,
    /// Places from 0 to 1, rightwards or downwards, and their labels.
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    /// Labels the middles of at most `most` of `cells` equal cells, evenly spaced.
    pub fn of_cells(title: &str, cells: usize, most: usize, label: impl Fn(usize) -> String) -> Self {
        let labelled = (0..cells).step_by(cells.div_ceil(most).max(1));
        Self {
            title: title.into(),
            ticks: labelled.map(|cell| ((cell as f64 + 0.5) / cells as f64, label(cell))).collect(),
        }
    }

    /// Labels blocks with their first items.
    pub fn of_blocks(title: &str, blocks: Blocks, most: usize) -> Self {
        Self::of_cells(title, blocks.count(), most, |block| blocks.range(block).first.to_string())
    }

    pub fn across(&self) -> Markup {
        html! {
            div.across { @for (place, label) in &self.ticks { span style={ "left:" (css_percent(*place)) } { (label) } } }
            @if !self.title.is_empty() { div.axis { (self.title) } }
        }
    }

    pub fn down(&self) -> Markup {
        html! {
            div.down {
                @for (place, label) in &self.ticks { span style={ "top:" (css_percent(*place)) } { (label) } }
                @if !self.title.is_empty() { b { (self.title) } }
            }
        }
    }
}

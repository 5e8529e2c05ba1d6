//! A grid of shaded cells, which the page's script draws on a canvas.

use super::axis::Axis;
use maud::{Markup, html};
use serde_json::json;
use std::collections::HashMap;

/// The most cells along a side: more could not be pointed at.
pub const MOST_CELLS: usize = 128;

pub const MISSING: &str = "missing: it left no ledger";

/// From this level the style sheet's colours are nearer to its ink than to its paper, in both themes.
const STRONG_FROM: f64 = 0.42;

/// The levels that are told apart.
const LEVELS: f64 = 200.0;

pub struct Shade {
    /// From 0 to 1; none where the figure is missing.
    pub level: Option<f64>,
    /// The exact value.
    pub tip: String,
    /// A short form to print in the cell, in a map small enough for that.
    pub label: Option<String>,
}

impl Shade {
    pub fn missing() -> Self {
        Self { level: None, tip: MISSING.into(), label: None }
    }
}

pub struct HeatMap<'a> {
    /// What the picture is, for those who cannot see it.
    pub description: &'a str,
    /// A cell's tip starts with its row's name and then its column's.
    pub row_names: Vec<String>,
    pub column_names: Vec<String>,
    pub down: Axis,
    pub across: Axis,
    /// Row by row.
    pub cells: Vec<Option<Shade>>,
    pub empty_tip: &'a str,
    /// What the lowest and the highest level stand for.
    pub scale: [String; 2],
    /// CSS for the map's height.
    pub shape: String,
}

impl HeatMap<'_> {
    /// Cells refer to a list of distinct values, which keeps a large map small.
    fn data(&self) -> String {
        let mut values = vec![(json!(null), self.empty_tip)];
        let mut known = HashMap::new();
        let mut index_of = |shade: &'_ Shade, tip| {
            let step = shade.level.map(|level| (level.clamp(0.0, 1.0) * LEVELS).round() as u8);
            *known.entry((step, tip)).or_insert_with(|| {
                values.push((step.map_or(json!("missing"), |step| json!(f64::from(step) / LEVELS)), tip));
                values.len() - 1
            })
        };
        let cells: Vec<_> = self
            .cells
            .iter()
            .map(|cell| cell.as_ref().map_or(0, |shade| index_of(shade, shade.tip.as_str())))
            .collect();
        json!({ "cells": cells, "columns": self.column_names, "rows": self.row_names, "values": values }).to_string()
    }

    pub fn markup(&self) -> Markup {
        html! {
            div.plot {
                (self.down.down())
                div.map style=(self.shape) {
                    canvas tabindex="0" role="img" aria-label=(self.description) data-map=(self.data()) { "This picture needs JavaScript." }
                    @if self.cells.iter().flatten().any(|shade| shade.label.is_some()) {
                        div.values style={ "grid-template-columns:repeat(" (self.column_names.len()) ",minmax(0,1fr))" } {
                            @for cell in &self.cells {
                                span.strong[cell.as_ref().is_some_and(|shade| shade.level > Some(STRONG_FROM))] {
                                    @if let Some(Shade { label: Some(label), .. }) = cell { (label) }
                                }
                            }
                        }
                    }
                }
                (self.across.across())
                div.scale {
                    (self.scale[0])
                    i {}
                    (self.scale[1])
                    @if self.cells.iter().flatten().any(|shade| shade.level.is_none()) { span { i.missing {} " missing" } }
                }
            }
        }
    }
}

//! A grid of shaded cells, which the page's script draws on a canvas.

use super::axis::Axis;
use maud::{Markup, html};
use std::collections::HashMap;

/// The most cells along a side: more could not be pointed at.
pub const MOST_CELLS: usize = 128;

/// Points of the viridis colour map, whose lightness rises evenly, so that it reads in grey and without colour vision.
const COLOURS: [[u8; 3]; 5] = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];

fn colour(level: f64) -> String {
    let place = level.clamp(0.0, 1.0) * (COLOURS.len() - 1) as f64;
    let below = (place as usize).min(COLOURS.len() - 2);
    let [red, green, blue] = [0, 1, 2].map(|channel| {
        let (from, to) = (f64::from(COLOURS[below][channel]), f64::from(COLOURS[below + 1][channel]));
        (from + (to - from) * (place - below as f64)).round() as u8
    });
    format!("#{red:02x}{green:02x}{blue:02x}")
}

pub struct Shade {
    /// From 0 to 1.
    pub level: f64,
    /// The exact value, for hover.
    pub tip: String,
    /// A short form to print in the cell, in a map small enough for that.
    pub label: Option<String>,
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
        let mut values = vec![(String::new(), self.empty_tip)];
        let mut known = HashMap::new();
        let mut index_of = |shade: &'_ Shade, tip| {
            *known.entry((colour(shade.level), tip)).or_insert_with_key(|value| {
                values.push(value.clone());
                values.len() - 1
            })
        };
        let cells: Vec<_> = self
            .cells
            .iter()
            .map(|cell| cell.as_ref().map_or(0, |shade| index_of(shade, shade.tip.as_str())))
            .collect();
        serde_json::json!({ "cells": cells, "columns": self.column_names, "rows": self.row_names, "values": values })
            .to_string()
    }

    pub fn markup(&self) -> Markup {
        let stops: Vec<_> = (0..COLOURS.len()).map(|stop| colour(stop as f64 / (COLOURS.len() - 1) as f64)).collect();
        html! {
            div.plot {
                (self.down.down())
                div.map style=(self.shape) {
                    canvas role="img" aria-label=(self.description) data-map=(self.data()) { "This picture needs JavaScript." }
                    @if self.cells.iter().flatten().any(|shade| shade.label.is_some()) {
                        div.values style={ "grid-template-columns:repeat(" (self.column_names.len()) ",minmax(0,1fr))" } {
                            @for cell in &self.cells {
                                span.on-light[cell.as_ref().is_some_and(|shade| shade.level > 0.5)] {
                                    @if let Some(Shade { label: Some(label), .. }) = cell { (label) }
                                }
                            }
                        }
                    }
                }
                (self.across.across())
                div.scale {
                    (self.scale[0])
                    i style={ "background:linear-gradient(to right," (stops.join(",")) ")" } {}
                    (self.scale[1])
                }
            }
        }
    }
}

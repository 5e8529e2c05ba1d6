//! A chart of stacked columns.

use super::axis::Axis;
use super::{Scale, css_percent};
use fpmpi_profile::analysis::share;
use maud::{Markup, html};

/// With more columns than this, there is no room between them.
const SPACED: usize = 64;

pub struct Bar {
    /// From the bottom up: each part's class and amount.
    pub parts: Vec<(&'static str, f64)>,
    pub tip: String,
}

/// `scale` makes the scale for the tallest bar.
pub fn chart(bars: &[Bar], across: &Axis, scale: fn(f64) -> Scale) -> Markup {
    let scale @ Scale { top, .. } =
        scale(bars.iter().map(|bar| bar.parts.iter().map(|part| part.1).sum()).fold(0.0, f64::max));
    let ticks = [0.0, 0.5, 1.0].map(|place| (place, scale.label(top * (1.0 - place))));
    let down = Axis { title: String::new(), ticks: ticks.into() };
    html! {
        div.plot {
            (down.down())
            div.bars.dense[bars.len() > SPACED] {
                @for bar in bars {
                    div data-tip=(bar.tip) {
                        @for (class, amount) in bar.parts.iter().filter(|part| part.1 > 0.0) {
                            i class=(class) style={ "height:" (css_percent(share(*amount, top))) } {}
                        }
                    }
                }
            }
            (across.across())
        }
    }
}

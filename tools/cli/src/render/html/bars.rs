//! A chart of stacked columns.

use super::axis::Axis;
use super::css_percent;
use fpmpi_profile::analysis::share;
use maud::{Markup, html};

/// With more columns than this, there is no room between them.
const SPACED: usize = 64;

pub struct Bar {
    /// From the bottom up: each part's class and amount.
    pub parts: Vec<(&'static str, f64)>,
    pub tip: String,
}

/// The least round number that is at least `value` and has a round half.
pub fn round_up(value: f64) -> f64 {
    if !value.is_normal() {
        return 1.0;
    }
    let decade = 10_f64.powf(value.log10().floor());
    let steps = [1.0, 1.2, 1.6, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0].map(|step| step * decade);
    steps.into_iter().find(|&top| top * (1.0 + 1e-9) >= value).unwrap_or(10.0 * decade)
}

/// `amount` words the figures of the scale.
pub fn chart(bars: &[Bar], across: &Axis, amount: fn(f64) -> String) -> Markup {
    let top = round_up(bars.iter().map(|bar| bar.parts.iter().map(|part| part.1).sum()).fold(0.0, f64::max));
    let down =
        Axis { title: String::new(), ticks: [0.0, 0.5, 1.0].map(|place| (place, amount(top * (1.0 - place)))).into() };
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

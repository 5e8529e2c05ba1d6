//! A scaling study as one SVG picture: speed-up, efficiency, and the routines that take longest at the most ranks.

use super::growth::{Point, Study};
use crate::render::html::Scale;
use fpmpi_profile::words::{self, clipped};
use maud::{Markup, PreEscaped, html};

/// As many as the style sheet has colours.
const ROUTINES: usize = 5;

/// A panel with its margins, and the edges of its plotting area, in pixels.
const PANEL_WIDTH: f64 = 360.0;
const HEIGHT: f64 = 372.0;
const LEFT: f64 = 62.0;
const RIGHT: f64 = 336.0;
const TOP: f64 = 42.0;
const BOTTOM: f64 = 262.0;

/// The least distance between two labels of rank counts.
const LABEL_SPACE: f64 = 44.0;

struct Series {
    name: String,
    class: String,
    values: Vec<f64>,
}

struct Panel {
    title: &'static str,
    series: Vec<Series>,
    /// The first and the last are the ends of the scale.
    ticks: Vec<f64>,
    logarithmic: bool,
    /// For the ticks, and for the points.
    label: Box<dyn Fn(f64) -> String>,
    worded: fn(f64) -> String,
}

impl Panel {
    fn linear(title: &'static str, series: Vec<Series>, scale: fn(f64) -> Scale, worded: fn(f64) -> String) -> Self {
        let scale = scale(series.iter().flat_map(|series| &series.values).copied().fold(0.0, f64::max));
        let ticks = (0..=4).map(|step| scale.top * f64::from(step) / 4.0).collect();
        Self { title, series, ticks, logarithmic: false, label: Box::new(move |tick| scale.label(tick)), worded }
    }

    /// With ticks at powers of two, on which the ideal is a straight line.
    fn logarithmic(title: &'static str, series: Vec<Series>, worded: fn(f64) -> String) -> Self {
        let powers = || series.iter().flat_map(|series| &series.values).map(|value| value.log2());
        let (low, high) = (powers().fold(0.0, f64::min).floor() as i32, powers().fold(1.0, f64::max).ceil() as i32);
        let stride = (high - low + 5) / 6;
        let ticks = (low..high + stride).step_by(stride as usize).map(|power| 2_f64.powi(power)).collect();
        Self { title, series, ticks, logarithmic: true, label: Box::new(worded), worded }
    }

    fn y(&self, value: f64) -> f64 {
        let place = |value: f64| if self.logarithmic { value.log2() } else { value };
        let (low, high) = (place(self.ticks[0]), place(self.ticks[self.ticks.len() - 1]));
        (BOTTOM - (BOTTOM - TOP) * (place(value) - low) / (high - low)).round()
    }

    fn markup(&self, points: &[Point]) -> Markup {
        let doublings = |point: &Point| (f64::from(point.ranks) / f64::from(points[0].ranks)).log2();
        let x = |point| (LEFT + (RIGHT - LEFT) * doublings(point) / doublings(&points[points.len() - 1])).round();
        let mut labelled: Vec<_> = points.iter().rev().collect();
        labelled.dedup_by(|fewer, more| x(more) - x(fewer) < LABEL_SPACE);
        html! {
            text.title x=(LEFT) y="24" { (self.title) }
            @for &tick in &self.ticks {
                line.rule x1=(LEFT) x2=(RIGHT) y1=(self.y(tick)) y2=(self.y(tick)) {}
                text x=(LEFT - 8.0) y=(self.y(tick) + 4.0) text-anchor="end" { ((self.label)(tick)) }
            }
            @for point in labelled { text x=(x(point)) y=(BOTTOM + 18.0) text-anchor="middle" { (point.ranks) } }
            text x=((LEFT + RIGHT) / 2.0) y=(BOTTOM + 35.0) text-anchor="middle" { "ranks" }
            @for (index, series) in self.series.iter().enumerate() {
                @let places = points.iter().zip(&series.values).map(|(point, &value)| format!("{},{}", x(point), self.y(value)));
                @let (key_x, key_y) = (24.0 + 168.0 * (index % 2) as f64, BOTTOM + 56.0 + 18.0 * (index / 2) as f64);
                g class=(series.class) {
                    polyline points=(places.collect::<Vec<_>>().join(" ")) {}
                    @for (point, &value) in points.iter().zip(&series.values) {
                        @let ranks = words::counted(point.ranks.into(), "rank");
                        @let tip = format!("{} on {ranks}: {}", series.name, (self.worded)(value));
                        circle cx=(x(point)) cy=(self.y(value)) r="3.5" data-tip=[(series.class != "ideal").then_some(&tip)] {
                            title { (tip) }
                        }
                    }
                    polyline points={ (key_x) "," (key_y) " " (key_x + 26.0) "," (key_y) } {}
                    text x=(key_x + 32.0) y=(key_y + 4.0) { (clipped(&series.name, 20)) }
                }
            }
        }
    }
}

/// The whole plot as one picture. The study must have two or more points.
pub fn svg(study: &Study) -> Markup {
    picture(study, &all_panels(study))
}

/// A picture for each panel, which a narrow page can put one under another.
pub fn panels(study: &Study) -> Vec<Markup> {
    all_panels(study).chunks(1).map(|panel| picture(study, panel)).collect()
}

fn all_panels(study: &Study) -> [Panel; 3] {
    let against_ideal = |measured: fn(&Point) -> f64, ideal: fn(&Point) -> f64| {
        let series = |name: &str, class: &str, figure| Series {
            name: name.into(),
            class: class.into(),
            values: study.points.iter().map(figure).collect(),
        };
        vec![series("measured", "series-0", measured), series("ideal", "ideal", ideal)]
    };
    let last = study.points.len() - 1;
    let mut longest: Vec<_> = study.routines.iter().collect();
    longest.sort_by(|a, b| b.time_s[last].total_cmp(&a.time_s[last]));
    let routines = longest.iter().take(ROUTINES).enumerate().map(|(index, routine)| Series {
        name: words::safe(&routine.routine).into(),
        class: format!("series-{index}"),
        values: routine.time_s.clone(),
    });
    let ratio = |ratio: f64| ((ratio * 100.0).round() / 100.0).to_string();
    [
        Panel::logarithmic("Speed-up", against_ideal(|point| point.speedup, |point| point.ideal_speedup), ratio),
        Panel::linear("Efficiency", against_ideal(|point| point.efficiency, |_| 1.0), Scale::of_shares, words::percent),
        Panel::linear("Time per rank, by routine", routines.collect(), Scale::of_seconds, words::seconds),
    ]
}

fn picture(study: &Study, panels: &[Panel]) -> Markup {
    let titles = panels.iter().map(|panel| panel.title).collect::<Vec<_>>().join("; ");
    let width = PANEL_WIDTH * panels.len() as f64;
    html! {
        svg.scaling xmlns="http://www.w3.org/2000/svg" width=(width) height=(HEIGHT) viewBox={ "0 0 " (width) " " (HEIGHT) }
            role="img" aria-label={ "Against the number of ranks: " (titles) } {
            style { (PreEscaped(include_str!("plot.css"))) }
            rect.paper width="100%" height="100%" {}
            @for (index, panel) in panels.iter().enumerate() {
                g transform={ "translate(" (PANEL_WIDTH * index as f64) ")" } { (panel.markup(&study.points)) }
            }
        }
    }
}

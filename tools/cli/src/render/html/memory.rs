//! The plot of the ranks' memory over time.

use super::axis::Axis;
use super::key;
use super::scale::{Scale, round_up};
use fpmpi_profile::model::{MemoryCurve, Profile};
use fpmpi_profile::report::memory::{curves, peak_kb};
use fpmpi_profile::words::{self, kilobytes};
use maud::{Markup, html};

/// The side of the square in which the lines are drawn; the page stretches it.
const SIDE: f64 = 1000.0;

pub fn plot(profile: &Profile) -> Option<Markup> {
    let curves = curves(profile);
    let highest = *curves.first()?;
    let wall_s = |curve: &MemoryCurve| profile.rank(curve.rank).map_or(0.0, |rank| rank.wall_s);
    let time = Scale::of_seconds(curves.iter().map(|curve| wall_s(curve)).fold(0.0, f64::max));
    let (unit_kb, unit) = if peak_kb(highest) >= 1 << 20 { (f64::from(1 << 20), "GiB") } else { (1024.0, "MiB") };
    let top = round_up(peak_kb(highest) as f64 / unit_kb);
    let label = |place: f64| format!("{} {unit}", (top * (1.0 - place) * 100.0).round() / 100.0);
    let down = Axis { title: String::new(), ticks: [0.0, 0.5, 1.0].map(|place| (place, label(place))).into() };
    let ticks = [0.0, 0.5, 1.0].map(|place| (place, time.label(place * time.top)));
    let across = Axis { title: "time since MPI_Init".into(), ticks: ticks.into() };

    let points = |curve: &MemoryCurve| {
        let point = |(slice, &kb): (u32, &u64)| {
            let time_s = (f64::from(slice) * curve.slice_s).min(wall_s(curve));
            format!("{:.0},{:.0}", SIDE * time_s / time.top, SIDE * (1.0 - kb as f64 / unit_kb / top))
        };
        Vec::from_iter((1..).zip(&curve.resident_kb).map(point)).join(" ")
    };
    let others = (curves.len() > 1).then(|| ("outside", words::counted(curves.len() as u64 - 1, "other rank")));
    Some(html! {
        figure {
            div.plot {
                (down.down())
                div.bars {
                    svg.curves viewBox="0 0 1000 1000" preserveAspectRatio="none" role="img" aria-label="Resident memory over time" {
                        @for curve in curves.iter().rev() {
                            polyline.highest[curve.rank == highest.rank] points=(points(curve))
                                data-tip={ "rank " (curve.rank) ": up to " (kilobytes(peak_kb(curve))) } {}
                        }
                    }
                }
                (across.across())
            }
            (key([("transfer", format!("rank {}", highest.rank))].into_iter().chain(others)))
            figcaption {
                "Resident memory, with what a rank shares with others."
                @if curves.len() < profile.ranks.len() { " These are the ranks that ended with the most." }
            }
        }
    })
}

//! Scales that end at a round figure and have round labels.

use fpmpi_profile::words;

/// The units of a scale of time, each with the least top for which it is used.
const UNITS: [(f64, f64, &str); 6] = [
    (7200.0, 3600.0, "h"),
    (120.0, 60.0, "min"),
    (1.0, 1.0, "s"),
    (1e-3, 1e-3, "ms"),
    (1e-6, 1e-6, "us"),
    (0.0, 1e-9, "ns"),
];

/// The least round number that is at least `value` and has a round half.
pub fn round_up(value: f64) -> f64 {
    if !value.is_normal() {
        return 1.0;
    }
    let decade = 10_f64.powf(value.log10().floor());
    let steps = [1.0, 1.2, 1.6, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0].map(|step| step * decade);
    steps.into_iter().find(|&top| top * (1.0 + 1e-9) >= value).unwrap_or(10.0 * decade)
}

/// A scale from 0, with all its labels in one unit.
#[derive(Clone, Copy)]
pub struct Scale {
    pub top: f64,
    pub unit: f64,
    /// None for percentages.
    unit_name: Option<&'static str>,
}

impl Scale {
    pub fn of_shares(most: f64) -> Self {
        Self { top: round_up(most), unit: 0.01, unit_name: None }
    }

    /// It is round in its own unit: 500 s would be 8.33 min.
    pub fn of_seconds(most_s: f64) -> Self {
        let (_, unit, name) = UNITS.into_iter().find(|&(from_s, ..)| most_s >= from_s).unwrap_or(UNITS[2]);
        Self { top: round_up(most_s / unit) * unit, unit, unit_name: Some(name) }
    }

    pub fn label(self, value: f64) -> String {
        let number = (value / self.unit * 1000.0).round() / 1000.0;
        self.unit_name.map_or_else(|| format!("{number}%"), |name| format!("{number} {name}"))
    }
}

/// A size on a scale, without the trailing zeros of a measurement: `4 KiB`.
pub fn round_bytes(bytes: u64) -> String {
    words::bytes(bytes).replace(".00 ", " ").replace(".0 ", " ")
}

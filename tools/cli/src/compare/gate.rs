//! `--fail-over`: whether a change is a regression.

use super::changes::{Changes, Pair};
use fpmpi_profile::words;

/// The exit status of a regression. An error gives 1, and a wrong command line 2.
pub const REGRESSION_STATUS: u8 = 3;

/// Growth of a part of the run is noise while it is below this share of the wall time.
const NOISE_SHARE: f64 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Metric {
    /// The wall time of the longest rank
    Wall,
    /// The mean time in MPI
    Mpi,
    /// The mean time waiting
    Wait,
    /// The number of MPI calls
    Calls,
    /// The bytes sent
    Bytes,
}

impl Metric {
    pub const ALL: [Self; 5] = [Self::Wall, Self::Mpi, Self::Wait, Self::Calls, Self::Bytes];

    pub fn name(self) -> &'static str {
        match self {
            Self::Wall => "Wall time",
            Self::Mpi => "Time in MPI",
            Self::Wait => "Waiting",
            Self::Calls => "Calls",
            Self::Bytes => "Bytes sent",
        }
    }

    pub fn of(self, changes: &Changes) -> Pair<f64> {
        match self {
            Self::Wall => changes.wall_s,
            Self::Mpi => changes.mpi.time_s,
            Self::Wait => changes.mpi.wait_s,
            Self::Calls => changes.mpi.calls.map(|calls| calls as f64),
            Self::Bytes => changes.mpi.bytes_sent.map(|bytes| bytes as f64),
        }
    }

    pub fn worded(self, amount: f64) -> String {
        match self {
            Self::Wall | Self::Mpi | Self::Wait => words::seconds(amount),
            Self::Calls => words::count(amount as u64),
            Self::Bytes => words::bytes(amount as u64),
        }
    }

    /// Whether it grew by more than the share `limit`.
    pub fn regressed(self, changes: &Changes, limit: f64) -> bool {
        let figure = self.of(changes);
        let noise =
            matches!(self, Self::Mpi | Self::Wait) && figure.change() < changes.wall_s.before * NOISE_SHARE.min(limit);
        // Growth of exactly the limit passes, however the division rounds.
        figure.growth() > limit * (1.0 + 1e-9) && !noise
    }
}

/// Reads `10%`, `2.5 %` or `10` as a share. A bare fraction is refused, since `0.1` could mean 10% or 0.1%.
pub fn parse_limit(text: &str) -> Result<f64, String> {
    let (number, has_sign) = text.trim().strip_suffix('%').map_or((text, false), |number| (number, true));
    match number.trim().parse::<f64>() {
        Ok(value) if !has_sign && value > 0.0 && value < 1.0 => {
            Err(format!("write {value}% or {}%", (value * 1e8).round() / 1e6))
        }
        Ok(value) if value.is_finite() && value >= 0.0 => Ok(value / 100.0),
        _ => Err("expected a percentage that is not negative, such as 10% or 2.5%".into()),
    }
}

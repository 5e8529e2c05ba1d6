//! The ranks and the time that the user asks for.

use std::ops::RangeInclusive;
use std::str::FromStr;

fn ends(text: &str) -> Option<(&str, &str)> {
    let (first, last) = ["..", "-", "\u{2013}", ":"].into_iter().find_map(|dash| text.split_once(dash))?;
    Some((first.trim(), last.trim()))
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ranks(Vec<RangeInclusive<u32>>);

impl Ranks {
    pub fn contains(&self, rank: u32) -> bool {
        self.0.iter().any(|range| range.contains(&rank))
    }
}

impl FromStr for Ranks {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let range = |part: &str| {
            let (first, last) = ends(part).unwrap_or((part.trim(), part.trim()));
            let range = first.parse().ok()?..=if last.is_empty() { u32::MAX } else { last.parse().ok()? };
            Some(range).filter(|range| !range.is_empty())
        };
        let ranges: Option<Vec<_>> = text.split(',').filter(|part| !part.trim().is_empty()).map(range).collect();
        ranges.filter(|ranges| !ranges.is_empty()).map(Self).ok_or("expected ranks such as 0-3,8")
    }
}

/// Nanoseconds since the first rank returned from `MPI_Init`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub from_ns: i64,
    pub until_ns: i64,
}

impl Span {
    pub const ALL: Self = Self { from_ns: i64::MIN, until_ns: i64::MAX };

    pub fn overlaps(self, start_ns: i64, end_ns: i64) -> bool {
        end_ns >= self.from_ns && start_ns <= self.until_ns
    }
}

impl FromStr for Span {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let ns = |text: &str, open: i64| match text.strip_suffix('s').unwrap_or(text).trim() {
            "" => Some(open),
            number => {
                number.parse::<f64>().ok().filter(|seconds| *seconds >= 0.0).map(|seconds| (seconds * 1e9) as i64)
            }
        };
        let span = |(from, until)| Some(Self { from_ns: ns(from, i64::MIN)?, until_ns: ns(until, i64::MAX)? });
        let span = ends(text).and_then(span).filter(|span| span.from_ns < span.until_ns);
        span.ok_or("expected a range of seconds such as 10-12.5, 10- or -2")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selections_work_as_people_type_them() {
        assert_eq!(" 0-3, 8,10..11,20-,".parse(), Ok(Ranks(vec![0..=3, 8..=8, 10..=11, 20..=u32::MAX])));
        assert!(["", "3-1", "-1", "a", "1;2"].iter().all(|text| text.parse::<Ranks>().is_err()));
        assert_eq!("0.5s - 2".parse(), Ok(Span { from_ns: 500_000_000, until_ns: 2_000_000_000 }));
        assert_eq!("-2".parse(), Ok(Span { until_ns: 2_000_000_000, ..Span::ALL }));
        assert!(["", "2", "2-1", "nan-1", "1,5-2"].iter().all(|text| text.parse::<Span>().is_err()));
    }
}

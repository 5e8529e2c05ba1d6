//! A range of days. Days are text in the form `2026-03-09`, which sorts as they do.

use anyhow::{Result, ensure};
use time::{Date, Month};

pub struct Dates {
    since: Option<String>,
    until: Option<String>,
}

impl Dates {
    pub fn new(since: Option<String>, until: Option<String>) -> Result<Self> {
        if let (Some(since), Some(until)) = (&since, &until) {
            ensure!(since <= until, "--since {since} is after --until {until}");
        }
        Ok(Self { since, until })
    }

    pub fn holds(&self, day: &str) -> bool {
        self.since.as_deref().is_none_or(|since| since <= day) && self.until.as_deref().is_none_or(|until| day <= until)
    }
}

pub fn first_day(text: &str) -> Result<String, &'static str> {
    day(text, |_, _| 1)
}

pub fn last_day(text: &str) -> Result<String, &'static str> {
    day(text, Month::length)
}

/// The year must come first: 01/02/2026 is one day in Europe and another in America.
fn day(text: &str, day_of_month: fn(Month, i32) -> u8) -> Result<String, &'static str> {
    let parse = || {
        let mut parts = text.trim().split(['-', '/', '.']);
        let year = parts.next().filter(|year| year.len() == 4)?.parse().ok()?;
        let month = Month::try_from(parts.next()?.parse::<u8>().ok()?).ok()?;
        let day = parts.next().map_or(Some(day_of_month(month, year)), |day| day.parse().ok())?;
        Date::from_calendar_date(year, month, day).ok().filter(|_| parts.next().is_none())
    };
    parse().map(|date| date.to_string()).ok_or("it should be a day or a month, such as 2026-03-09 or 2026-03")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_month_stands_for_all_its_days_and_an_ambiguous_day_is_refused() {
        assert_eq!((first_day("2028-02"), last_day("2028-02")), (Ok("2028-02-01".into()), Ok("2028-02-29".into())));
        assert_eq!(last_day(" 2026/3/9\r").as_deref(), Ok("2026-03-09"));
        for text in ["01/02/2026", "26-03-09", "2026-02-29", "2026-13", "2026", "2026-03-09-1", ""] {
            assert!(first_day(text).is_err(), "{text}");
        }
    }
}

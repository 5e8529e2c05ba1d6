//! Answers "how many ranks should I use?" from a scaling study.

use super::growth::{Point, Study};
use fpmpi_profile::model::Part;
use fpmpi_profile::report::budget_words;
use fpmpi_profile::words::{self, percent, seconds};

/// The efficiency that a rank count must keep to be worth its cores.
pub const WORTHWHILE: f64 = 0.7;

/// Above this efficiency, nothing is said of what grows.
const NEARLY_IDEAL: f64 = 0.9;

/// Code is named if it has this share of what a part of the budget grew by.
const CHIEF_SHARE: f64 = 0.3;

fn ranks(point: &Point) -> String {
    words::counted(point.ranks.into(), "rank")
}

/// Which count to use.
pub fn recommendation(study: &Study) -> String {
    let at = |ranks| study.points.iter().find(|point| point.ranks == ranks);
    let (Some(efficient), Some(fastest), [first, .., last]) =
        (at(study.efficient_ranks), at(study.fastest_ranks), &study.points[..])
    else {
        return String::new();
    };
    let (limit, efficiency) = (percent(WORTHWHILE), percent(efficient.efficiency));
    let advice = if efficient.ranks == first.ranks {
        format!("Use {}: no larger count that was tried keeps {limit} efficiency.", ranks(first))
    } else if efficient.ranks == last.ranks {
        format!(
            "Use {}, or try more: efficiency is still {efficiency} there, relative to {}.",
            ranks(last),
            ranks(first)
        )
    } else {
        format!(
            "Use {}, the largest count that keeps {limit} efficiency ({efficiency}, relative to {}).",
            ranks(efficient),
            ranks(first)
        )
    };
    let time = seconds(fastest.wall_s);
    if study.weak {
        advice
    } else if fastest.ranks == efficient.ranks {
        format!("{advice} That count is also the fastest, at {time}.")
    } else {
        let (other, efficiency) = (seconds(efficient.wall_s), percent(fastest.efficiency));
        format!(
            "{advice} The fastest is {}, at {time} in place of {other}, with {efficiency} efficiency.",
            ranks(fastest)
        )
    }
}

/// Which part of the budget keeps the largest count from the ideal, and in which code.
pub fn what_grows(study: &Study) -> Option<String> {
    let [first, .., last] = &study.points[..] else { return None };
    let ideal = if study.weak { 1.0 } else { 1.0 / last.ideal_speedup };
    let parts =
        last.budget_s.iter().map(|(part, time_s)| (*part, time_s - ideal * first.budget_s.get(part).unwrap_or(&0.0)));
    let (part, excess_s) = parts.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|_| last.efficiency < NEARLY_IDEAL)?;

    let before_s = |name: &String| first.code_s.get(&(part, name.clone())).unwrap_or(&0.0) * ideal;
    let in_part = last.code_s.iter().filter(|((its_part, _), _)| *its_part == part);
    let code = in_part.map(|((_, name), time_s)| (name, time_s - before_s(name))).max_by(|a, b| a.1.total_cmp(&b.1));
    let code = code.filter(|&(_, time_s)| time_s >= CHIEF_SHARE * excess_s);
    let code = code.map(|(name, time_s)| format!(", {} of it in {name}", percent((time_s / excess_s).min(1.0))));
    let name = if part == Part::Computing { "computing that is not shared out" } else { budget_words::part(part) };
    Some(format!(
        "On {} the run takes {} longer than it ideally would. The part that grows most is {name}, by {}{}.",
        ranks(last),
        seconds(last.wall_s - ideal * first.wall_s),
        seconds(excess_s),
        code.unwrap_or_default()
    ))
}

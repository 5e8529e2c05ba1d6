//! Whether two ranks are late for the same reason.

use super::account::Account;
use super::code::{self, Mean, Stretch, own_work_s};
use super::mean;
use super::names::Place;
use super::run::Run;

/// A reason is clear if it accounts for this share of a rank's lead.
const MIN_CLEAR: f64 = 0.75;

/// The ranks that are not late.
pub struct Pack<'a> {
    run: &'a Run<'a>,
    code: Mean,
    own_s: f64,
    blocked_s: f64,
}

/// What is clear about one rank's lead over the pack.
pub struct Reason<'a> {
    is_blocked: Option<bool>,
    stretch: Option<Stretch<'a>>,
}

impl<'a> Pack<'a> {
    pub fn of(run: &'a Run<'a>, ranks: &[&'a Account<'a>]) -> Self {
        let of = |figure: fn(&Account) -> f64| mean(ranks.iter().map(|account| figure(account)));
        let code = Mean::of(run, ranks.iter().copied());
        Self { run, code, own_s: of(|account| account.own_s), blocked_s: of(|account| account.blocked_s) }
    }

    pub fn reason(&self, account: &'a Account<'a>) -> Reason<'a> {
        let (lead_s, blocked_s) = (account.own_s - self.own_s, account.blocked_s - self.blocked_s);
        let is_clear = |part_s: f64| part_s >= MIN_CLEAR * lead_s;
        let listed = self.run.profile.code.rank(account.rank.rank).map(|_| Mean::of(self.run, [account]));
        let stretch = listed.and_then(|own| code::longer_stretch(self.run, &own, &self.code, own_work_s));
        Reason {
            is_blocked: (is_clear(blocked_s) || is_clear(lead_s - blocked_s)).then(|| is_clear(blocked_s)),
            stretch: stretch.filter(|stretch| is_clear(stretch.seconds)).map(|stretch| stretch.of),
        }
    }
}

impl Reason<'_> {
    pub fn differs(&self, other: &Self) -> bool {
        let id = |call: Option<Place>| call.map(|call| (call.index, call.path));
        // Ranks at the edge of a grid may start or end the same work with another call.
        let lie_apart = |(one, other): (Stretch, Stretch)| {
            id(one.before) != id(other.before) && (one.after.is_none() || id(one.after) != id(other.after))
        };
        self.is_blocked.zip(other.is_blocked).is_some_and(|(one, other)| one != other)
            || self.stretch.zip(other.stretch).is_some_and(lie_apart)
    }
}

//! Holds a profile against the count that its program kept (c_tests/coverage/tally.h).

use fpmpi_tests::{Outcome, Profile, model::Spread};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;

/// Figures by a name such as `MPI_Send: messages in bin 3`. Those that are 0 are left out.
type Figures = BTreeMap<String, u64>;

/// The inclusive upper edges of the size bins, written out so that the library's own arithmetic is no part of the test.
const UPPER_EDGES: [u64; 19] = {
    const K: u64 = 1024;
    [0, 4, 8, 16, 32, 64, 128, 256, 512, K, 4 * K, 8 * K, 16 * K, 32 * K, 64 * K, 128 * K, 256 * K, 512 * K, K * K]
};

#[derive(Default)]
pub struct Tally {
    sums: Figures,
    /// The figures that a profile gives as a spread over ranks.
    by_rank: BTreeMap<String, Vec<u64>>,
    /// A checksum of each rank's results.
    pub digests: Vec<u64>,
    pub routines: BTreeSet<String>,
}

impl Tally {
    pub fn read(run: &Outcome, ranks: u32) -> Self {
        let mut tally = Self::default();
        for rank in 0..ranks as usize {
            let text = fs::read_to_string(run.path(format!("tally.{rank}"))).expect("each rank leaves a tally");
            for line in text.lines() {
                tally.add_line(line, rank, ranks as usize);
            }
        }
        tally
    }

    fn add_line(&mut self, line: &str, rank: usize, ranks: usize) {
        let number = |word: &str| word.parse::<u64>().expect("a number");
        let mut add = |name: String, amount| *self.sums.entry(name).or_default() += amount;
        let mut spread = |name: String, amount| self.by_rank.entry(name).or_insert(vec![0; ranks])[rank] += amount;
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["calls", routine, calls, successes] => {
                spread(format!("{routine}: calls"), number(calls));
                spread(format!("{routine}: successes"), number(successes));
                self.routines.insert(routine.into());
            }
            ["bytes", routine, sent, received] => {
                spread(format!("{routine}: bytes sent"), number(sent));
                spread(format!("{routine}: bytes received"), number(received));
            }
            ["length", routine, bytes] => {
                let bin = UPPER_EDGES.iter().position(|&edge| number(bytes) <= edge).expect("at most 1 MiB");
                add(format!("{routine}: messages in bin {bin}"), 1);
                add(format!("{routine}: bytes in bin {bin}"), number(bytes));
            }
            ["edge", to, bytes] => {
                add(format!("edge {rank} to {to}: messages"), 1);
                add(format!("edge {rank} to {to}: bytes"), number(bytes));
            }
            ["one_sided", to, sent, received] => {
                add(format!("one-sided {rank} to {to}: calls"), 1);
                add(format!("one-sided {rank} to {to}: bytes sent"), number(sent));
                add(format!("one-sided {rank} to {to}: bytes received"), number(received));
            }
            ["digest", digest] => self.digests.push(number(digest)),
            _ => panic!("not a line of a tally: {line}"),
        }
    }

    fn figures(&self) -> Figures {
        let mut figures = self.sums.clone();
        for (name, amounts) in &self.by_rank {
            let (min, max) = (*amounts.iter().min().unwrap(), *amounts.iter().max().unwrap());
            let rank_with = |amount| amounts.iter().position(|&other| other == amount).unwrap() as u32;
            let sum = amounts.iter().sum();
            figures.extend(parts(name, &Spread { sum, min, max, min_rank: rank_with(min), max_rank: rank_with(max) }));
        }
        figures
    }

    /// The profile must hold every figure of the tally, and no other.
    #[track_caller]
    pub fn assert_equals(&self, profile: &Profile, what: &str) {
        let (expected, found) = (self.figures(), figures_of(profile));
        let amount = |figures: &Figures, name| figures.get(name).copied().unwrap_or(0);
        let differences: BTreeSet<_> = (expected.keys().chain(found.keys()))
            .filter(|&name| amount(&expected, name) != amount(&found, name))
            .map(|name| format!("{name} is {}, not {}\n", amount(&found, name), amount(&expected, name)))
            .collect();
        assert!(differences.is_empty(), "in the profile of {what}:\n{}", String::from_iter(differences));
    }
}

fn parts(name: &str, spread: &Spread<u64>) -> [(String, u64); 5] {
    let &Spread { sum, min, max, min_rank, max_rank } = spread;
    [("sum", sum), ("min", min), ("max", max), ("min rank", min_rank.into()), ("max rank", max_rank.into())]
        .map(|(part, amount)| (format!("{name}, {part}"), amount))
}

fn figures_of(profile: &Profile) -> Figures {
    let mut figures = Figures::new();
    for (name, routine) in &profile.routines {
        figures.extend(parts(&format!("{name}: calls"), &routine.calls));
        figures.extend(parts(&format!("{name}: successes"), &routine.successful.unwrap_or_default()));
        figures.extend(parts(&format!("{name}: bytes sent"), &routine.bytes_sent));
        figures.extend(parts(&format!("{name}: bytes received"), &routine.bytes_received));
        for (bin, (&messages, &bytes)) in routine.messages_by_bin.iter().zip(&routine.bytes_by_bin).enumerate() {
            figures.insert(format!("{name}: messages in bin {bin}"), messages);
            figures.insert(format!("{name}: bytes in bin {bin}"), bytes);
        }
    }
    for edge in &profile.edges {
        figures.insert(format!("edge {} to {}: messages", edge.from, edge.to), edge.messages);
        figures.insert(format!("edge {} to {}: bytes", edge.from, edge.to), edge.bytes);
    }
    for edge in &profile.one_sided_edges {
        let name = format!("one-sided {} to {}", edge.from, edge.to);
        figures.insert(format!("{name}: calls"), edge.calls);
        figures.insert(format!("{name}: bytes sent"), edge.bytes_sent);
        figures.insert(format!("{name}: bytes received"), edge.bytes_received);
    }
    for rank in &profile.ranks {
        figures.insert(format!("rank {}: pending requests", rank.rank), rank.pending_requests);
    }
    figures
}

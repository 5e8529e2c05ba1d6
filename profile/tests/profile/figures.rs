//! Bins, digit strings, the assumed grid, and figures in words.

use crate::seeded;
use fpmpi_profile::bins::{BINS, LATENCY_BUCKETS, bin_of, latency_bucket, latency_floor, upper_edge};
use fpmpi_profile::text::digit_string;
use fpmpi_profile::topology::Grid;
use fpmpi_profile::words;
use proptest::prelude::*;

/// Numbers of every magnitude, equally often.
fn any_magnitude() -> impl Strategy<Value = u64> {
    (any::<u64>(), 0..64).prop_map(|(bits, shift)| bits >> shift)
}

fn digits(amounts: &[u64]) -> String {
    digit_string(&std::array::from_fn(|bin| amounts.get(bin).copied().unwrap_or(0)))[..amounts.len()].into()
}

#[test]
fn bins_have_the_published_edges() {
    let (k, m) = (1 << 10, 1 << 20);
    let small = [0, 4, 8, 16, 32, 64, 128, 256, 512];
    let edges = [
        &small[..],
        &[1, 4, 8, 16, 32, 64, 128, 256, 512].map(|n| n * k),
        &[1, 4, 8, 16, 32, 64, 128, 256, 512, 1024].map(|n| n * m),
    ];
    for (bin, edge) in edges.concat().into_iter().enumerate() {
        assert_eq!((upper_edge(bin), bin_of(edge), bin_of(edge + 1)), (Some(edge), bin, bin + 1));
    }
    assert_eq!((upper_edge(BINS - 1), bin_of(u64::MAX)), (None, BINS - 1));
}

#[test]
fn digits_round_as_published() {
    assert_eq!(digits(&[1, 0, 5]), "208");
    assert_eq!(digits(&[96, 4]), "9.");
    assert_eq!(digits(&[15, 85]), "29");
    assert_eq!(digits(&[10, 90]), "19");
    assert_eq!(digits(&[99, 901]), ".9");
    assert_eq!(digits(&[0, 7]), "0*");
    assert_eq!(digits(&[u64::MAX, u64::MAX]), "55");
    assert_eq!(digits(&[0, 0]), "00");
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_length_is_in_the_first_bin_that_holds_it(length in any_magnitude()) {
        let first = (0..BINS).find(|&bin| upper_edge(bin).is_none_or(|edge| length <= edge));
        prop_assert_eq!(Some(bin_of(length)), first);
    }

    #[test]
    fn a_duration_lies_in_its_latency_bucket(duration in any_magnitude().prop_map(|ticks| (ticks >> 1).max(32))) {
        let bucket = latency_bucket(duration);
        let (from, to) = (latency_floor(bucket), latency_floor(bucket + 1));
        prop_assert!((bucket < LATENCY_BUCKETS || duration >> 47 > 0) && to <= from * 1.0625);
        // The duration passes through a float of 24 bits, which may round it up to an edge.
        prop_assert!(from <= duration as f64 * (1.0 + 1e-7) && (duration as f64) < to);
    }

    #[test]
    fn a_digit_is_within_half_a_tenth(amounts in prop::collection::vec(0..1000u64, 1..6)) {
        let total: u64 = amounts.iter().sum();
        for (digit, &amount) in digits(&amounts).chars().zip(&amounts) {
            let tenths = 10.0 * amount as f64 / total as f64;
            prop_assert!(match digit {
                '0' => amount == 0,
                '*' => amount == total,
                '.' => tenths > 0.0 && tenths < 1.0,
                '9' => (8.5..10.0).contains(&tenths),
                _ => tenths >= 1.0 && (-0.5..0.5).contains(&(tenths - f64::from(digit.to_digit(10).unwrap()))),
            }, "{digit} for {amount} of {total}");
        }
    }

    #[test]
    fn the_grid_is_the_most_nearly_square_and_shows_each_rank_once(ranks in 1..600u32) {
        let grid = Grid::of(ranks);
        prop_assert!(grid.long * grid.short == ranks && grid.long >= grid.short);
        prop_assert!((grid.short + 1..grid.long).all(|side| ranks % side != 0));
        let places = (0..grid.short).flat_map(|line| (0..grid.long).map(move |column| (line, column)));
        let mut shown: Vec<u32> = places.map(|(line, column)| grid.rank_shown_at(line, column)).collect();
        shown.sort_unstable();
        prop_assert!(shown.into_iter().eq(0..ranks));
    }

    #[test]
    fn distance_is_a_metric(ranks in 1..100_000u32, picks in any::<[u32; 3]>()) {
        let (grid, [a, b, c]) = (Grid::of(ranks), picks.map(|pick| pick % ranks));
        prop_assert_eq!(grid.distance(a, b), grid.distance(b, a));
        prop_assert_eq!(grid.distance(a, b) == 0, a == b);
        prop_assert!(grid.distance(a, c) <= grid.distance(a, b) + grid.distance(b, c));
        prop_assert!(grid.distance(a, b) <= grid.long + grid.short - 2);
    }
}

#[test]
fn figures_read_well() {
    let seconds = [0.0, 8.5e-7, 9.9996e-4, 0.0125, 3.2, 840.0, 9000.0].map(words::seconds);
    assert_eq!(seconds, ["0 s", "850 ns", "1.00 ms", "12.5 ms", "3.20 s", "14.0 min", "2.50 h"]);
    assert_eq!([0, 1023, 3 << 19, u64::MAX].map(words::bytes), ["0 B", "1023 B", "1.50 MiB", "16.0 EiB"]);
    assert_eq!([999, 8448, 1_000_005].map(words::count), ["999", "8,448", "1,000,005"]);
    assert_eq!([0.0, 1e-4, 0.042, 0.314, 1.0].map(words::percent), ["0%", "<0.1%", "4.2%", "31%", "100%"]);
    assert_eq!(
        [0, 1, 9, 10, 18, 28].map(words::bin),
        ["0 B", "1-4 B", "513-1024 B", "1-4 KiB", "512 KiB-1 MiB", ">1 GiB"]
    );
    assert_eq!(words::ranks(&words::ranges_of((0..64).filter(|&rank| rank != 3))), "ranks 0-2, 4-63");
    assert!(words::ranks(&words::ranges_of((0..200).step_by(2))).ends_with("20, 22 and 88 more"));
}

#[test]
fn dates_are_in_utc() {
    let dates = [0, 951_868_799, 4_107_542_400, 1_798_761_599].map(words::date);
    let expected = ["1970-01-01 00:00:00", "2000-02-29 23:59:59", "2100-03-01 00:00:00", "2026-12-31 23:59:59"];
    assert_eq!(dates, expected.map(|date| format!("{date} UTC")));
}

#[test]
fn user_text_cannot_steer_a_terminal() {
    assert_eq!(words::safe("a\n\x1b[2J\u{9b}\u{202e}é"), r"a\n\u{1b}[2J\u{9b}\u{202e}é");
    assert_eq!(words::command(&["./a", "", "it's $x", "-n=3"].map(String::from)), r"./a '' 'it'\''s $x' -n=3");
}

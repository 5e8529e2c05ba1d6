//! What must hold of the words that a rank wrote.
//!
//! The merge keeps a killed rank's figures within their bounds, so a profile cannot show that the library broke one.

use fpmpi_profile::ledger::Ledger;
use fpmpi_profile::ledger::layout::{Header, Histograms, Record, SiteCounters, Thread, Waiting, Word};
use fpmpi_profile::ledger::units::{Ticks, WordValue};
use std::fs;
use std::iter::Sum;
use std::path::Path;
use zerocopy::FromBytes;

fn records<R: Record>(bytes: &[u8], header: &Header) -> Vec<R> {
    let mut rest = &bytes[header.header_bytes.get() as usize..header.used.get() as usize];
    let mut found = Vec::new();
    while let Ok((word, after)) = u64::read_from_prefix(rest) {
        let payload;
        (payload, rest) = after.split_at(word as u32 as usize);
        if (word >> 32) as u32 == R::KIND {
            found.push(R::read_from_bytes(payload).unwrap_or_else(|_| panic!("a record of kind {}", R::KIND)));
        }
    }
    found
}

fn sum<'a, T: WordValue + Sum + 'a>(words: impl Iterator<Item = &'a Word<T>>) -> T {
    words.map(Word::get).sum()
}

/// Checks the ledger of a rank that reached `MPI_Finalize`, and gives the seconds of waiting that it holds.
pub fn assert_ledger_consistent(path: &Path) -> f64 {
    assert_eq!(Ledger::open(path).expect("a whole ledger").facts.ending, None);
    let bytes = fs::read(path).expect("the ledger just opened");
    let (header, _) = Header::read_from_prefix(&bytes).unwrap_or_else(|_| panic!("a header"));
    let (origin, seen) = (&header.origin, &header.seen[header.seen_count.get() as usize % 2]);
    let tick_ns = (seen.monotonic_ns.get() - origin.monotonic_ns.get()).as_f64()
        / (seen.ticks.get() - origin.ticks.get()).as_f64();
    let sites: Vec<SiteCounters> = records(&bytes, &header);
    let waitings: Vec<Waiting> = records(&bytes, &header);

    for thread in records::<Thread>(&bytes, &header) {
        let in_mpi = sum(sites.iter().filter(|site| site.thread.get() == thread.id.get()).map(|site| &site.ticks));
        assert!(in_mpi <= header.finalize_ticks.get() - header.start.ticks.get(), "more time in MPI than in all");
        let marks = thread.marks[..thread.mark_count.get() as usize].iter().map(Word::get);
        let marks: Vec<_> = [Ticks::ZERO].into_iter().chain(marks).collect();
        assert!(marks.is_sorted() && marks.last() <= Some(&in_mpi), "{marks:?} of {in_mpi:?}");
        assert!(marks.windows(2).all(|pair| pair[1] - pair[0] <= thread.slice_ticks.get()), "an overfull slice");
    }
    let histograms: Vec<Histograms> = records(&bytes, &header);
    let timed: u64 = histograms.iter().flat_map(Histograms::latencies).sum();
    assert_eq!(timed, sum(sites.iter().map(|site| &site.calls)), "calls in latency buckets");

    let waiting_s = |site: &SiteCounters| {
        let own: Vec<_> = waitings.iter().filter(|waiting| waiting.site_id.get() == site.id.get()).collect();
        let total = |word: fn(&Waiting) -> &Word<Ticks>| sum(own.iter().copied().map(word));
        assert!(site.successes.get() <= site.calls.get() && site.success_ticks.get() <= site.ticks.get(), "{site:?}");
        assert!(sum(own.iter().map(|waiting| &waiting.measured_calls)) <= site.calls.get(), "{own:?} of {site:?}");
        let standing = total(|waiting| &waiting.estimated_ticks).checked_sub(total(|waiting| &waiting.withdrawn_ticks));
        let standing = standing.unwrap_or_else(|| panic!("more was withdrawn than estimated: {own:?}"));
        let waiting_ns = sum(own.iter().map(|waiting| &waiting.measured_ns)).as_f64() + standing.as_f64() * tick_ns;
        // Waits are turned into nanoseconds as the job runs, when the length of a tick is less well known.
        assert!(waiting_ns <= site.ticks.get().as_f64() * tick_ns * 1.02 + 1e3, "{own:?} of {site:?}");
        waiting_ns / 1e9
    };
    sites.iter().map(waiting_s).sum()
}

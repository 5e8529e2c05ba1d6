//! The ledger reader, on sound and unsound input.

use crate::samples::{hung, varied};
use crate::{assert_near, seeded, text_of};
use fpmpi_profile::ledger::layout::{self, Header, Partner, SiteCounters, Waiting, ending, flag, record_word, tag};
use fpmpi_profile::ledger::units::{Nanos, Peer, SiteId, Ticks};
use fpmpi_profile::ledger::{Error, Ledger};
use fpmpi_profile::merge::Partial;
use fpmpi_profile::model::{Ending, Profile};
use fpmpi_profile::synthetic::{Awaited, Builder, Calls, profile};
use proptest::prelude::*;
use std::mem::offset_of;

fn with_word(mut bytes: Vec<u8>, offset: usize, value: u64) -> Vec<u8> {
    bytes[offset..offset + 8].copy_from_slice(&value.to_ne_bytes());
    bytes
}

fn refusal(bytes: &[u8]) -> String {
    Ledger::parse(bytes).unwrap_err().to_string()
}

#[test]
fn each_refusal_names_its_cause() {
    let with = |offset, value| refusal(&with_word(varied(0).bytes(), offset, value));
    assert_eq!(refusal(b"#!/bin/sh\nexit\n"), "not an fpmpi ledger");
    assert!(refusal(b"").contains("cut short"));
    assert!(with(0, layout::MAGIC.swap_bytes()).contains("byte order"));
    assert!(with(offset_of!(Header, version), layout::VERSION + 1).contains("newer fpmpi"));
    assert!(with(offset_of!(Header, used), 1 << 50).contains("past the limit"));
    assert!(with(offset_of!(Header, used), 8).contains("length is impossible"));
    assert!(with(offset_of!(Header, rank), 4).contains("rank"));
    assert!(with(offset_of!(Header, header_bytes), 16).contains("length is impossible"));
    assert!(with(offset_of!(Header, header_bytes), 1 << 29).contains("length is impossible"));
    assert!(with(offset_of!(Header, seen) + 8, u64::MAX).contains("clock"));
    assert!(with(size_of::<Header>(), record_word(layout::FACT, u32::MAX - 7)).contains("past its end"));

    let mut stray = varied(0);
    stray.record(|partner: &Partner| partner.peer.set(Peer(4)));
    assert!(refusal(&stray.bytes()).contains("partner"));
    let mut nameless = varied(0);
    nameless.record(|counters: &SiteCounters| counters.id.set(SiteId(500)));
    assert!(refusal(&nameless.bytes()).contains("routine has no name"));
}

#[test]
fn a_torn_ledger_is_refused_at_every_length() {
    let bytes = varied(0).bytes();
    for length in (0..bytes.len()).step_by(13) {
        assert!(matches!(Ledger::parse(&bytes[..length]), Err(Error::CutShort { .. })), "{length}");
    }
}

#[test]
fn a_file_that_could_not_grow_gives_what_it_has() {
    let mut ledger = varied(0);
    ledger.header.flags.set(flag::FILE_SHORT);
    ledger.calls(Calls::new("MPI_Barrier", 99, 5, 1e-3));
    let bytes = ledger.bytes();
    let finished = |bytes| Partial::from_ledger(&Ledger::parse(bytes).unwrap()).finish();
    let could_not_grow = |profile: &Profile| profile.notes.iter().any(|note| note.contains("could not grow on rank 0"));
    let short = finished(&bytes[..bytes.len() / 2]);
    assert!(could_not_grow(&short) && !could_not_grow(&finished(&bytes)));
    assert_eq!(short.routines["MPI_Barrier"].calls.sum, 7);
}

#[test]
fn unknown_records_spare_room_and_alignment_do_not_matter() {
    let mut bytes = varied(0).bytes();
    bytes.extend([record_word(77, 8), 5].map(u64::to_ne_bytes).concat());
    let used = bytes.len() as u64;
    let padded = [&[0][..], &with_word(bytes, offset_of!(Header, used), used), &[0xff; 100]].concat();
    assert_eq!(Partial::from_ledger(&Ledger::parse(&padded[1..]).unwrap()), varied(0).partial());
}

#[test]
fn open_reads_files_and_nothing_else() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("a.ledger");
    assert!(matches!(Ledger::open(&path), Err(Error::Io(_))));
    assert!(matches!(Ledger::open(directory.path()), Err(Error::Foreign)));
    std::fs::write(&path, varied(3).bytes()).unwrap();
    // The space that a live ledger has reserved is never read.
    std::fs::File::options().write(true).open(&path).unwrap().set_len(4 * layout::MAX_BYTES).unwrap();
    let ledger = Ledger::open(&path).unwrap();
    assert_eq!((ledger.facts.rank, ledger.facts.ranks, ledger.facts.ending), (3, 4, None));
    assert_eq!((ledger.totals().messages, ledger.totals().message_bytes), (100, 800_000));
}

#[test]
fn a_call_in_progress_counts_in_the_share_but_not_in_the_routine() {
    let mut ledger = Builder::new(0, 2, 10.0);
    ledger.calls(Calls::new("MPI_Recv", 41, 5, 1.0));
    ledger.stuck_in(Calls::new("MPI_Recv", 41, 1, 6.0), Peer(1), 9, &[]);
    let profile = profile([ledger]);
    let (rank, routine) = (&profile.ranks[0], &profile.routines["MPI_Recv"]);
    let call = rank.in_call.as_ref().unwrap();
    assert_eq!((call.routine.as_str(), call.peer, call.tag, call.seconds), ("MPI_Recv", Some(1), Some(9), 6.0));
    assert_eq!((routine.calls.sum, routine.time_s.sum, rank.mpi_s), (5, 1.0, 1.0));
    assert_near(rank.mpi_share, 0.7);
    assert_eq!(rank.unfinished.as_ref().unwrap().last_call, None);
    let row = &profile.timeline.unwrap().percent[0];
    assert_eq!((row[0], row[row.len() - 1]), (25, 100));
}

#[test]
fn a_running_rank_is_extended_to_the_present() {
    let mut ledger = Builder::new(0, 2, 10.0);
    let awaited = Awaited { routine: "MPI_Irecv", offset: 40, peer: Peer::ANY, tag: tag::NONE };
    ledger.stuck_in(Calls::new("MPI_Wait", 42, 1, 1.0), Peer(1), 7, &[awaited]);
    let mut ledger = ledger.ledger();
    assert_eq!(ledger.facts.ending, Some(Ending::Killed));
    ledger.observe_at(ledger.facts.seen_monotonic_ns + Nanos(2_000_000_000));
    let call = ledger.in_call().unwrap();
    assert_eq!((ledger.facts.ending, ledger.totals().wall_s, call.seconds), (Some(Ending::Running), 12.0, 3.0));
    // The thread's own peer and tag are stale in a Wait.
    assert_eq!((call.peer, call.tag, call.any_source, call.requests.len()), (None, None, true, 1));
}

#[test]
fn only_a_recent_poll_is_polling() {
    let polling = |routine, since_s| {
        let mut ledger = Builder::new(0, 2, 10.0);
        ledger.outside_after(Calls::new(routine, 1, 100, 0.1), Peer(1), 0, &[], since_s);
        ledger.ledger().is_polling()
    };
    assert_eq!(
        [polling("MPI_Iprobe", 1e-6), polling("MPI_Iprobe", 5.0), polling("MPI_Send", 1e-6)],
        [true, false, false]
    );
}

#[test]
fn the_busiest_thread_gives_the_share() {
    let mut ledger = Builder::new(0, 1, 10.0);
    for thread in 0..4 {
        _ = ledger.calls(Calls { thread, ..Calls::new("MPI_Recv", 1, 10, 5.0 + f64::from(thread)) })
    }
    let rank = &profile([ledger]).ranks[0];
    assert_eq!((rank.threads, rank.mpi_s), (4, 26.0));
    assert!((rank.mpi_share - 0.8).abs() < 0.01, "{}", rank.mpi_share);
}

#[test]
fn a_measurement_replaces_the_estimates_that_it_covers() {
    let mut ledger = Builder::new(0, 2, 10.0);
    let counters = ledger.calls(Calls { wait_s: 2.0, late_rank: Some(1), ..Calls::new("MPI_Barrier", 1, 10, 4.0) });
    ledger.record(|waiting: &Waiting| {
        waiting.site_id.set(counters);
        waiting.peer.set(Peer::NONE);
        waiting.estimated_ticks.set(Ticks(5_000_000_000));
        waiting.withdrawn_ticks.set(Ticks(4_000_000_000));
    });
    let profile = profile([ledger]);
    let barrier = &profile.routines["MPI_Barrier"];
    assert_eq!((barrier.sync_s.unwrap().sum, barrier.wait_estimated_s), (2.5, 0.5));
    assert!(profile.notes[0].starts_with("20% of the sync time is an estimate"));
}

#[test]
fn a_rank_that_died_inside_init_has_an_empty_profile() {
    let mut ledger = Builder::new(0, 1, 0.0);
    ledger.ending(ending::NONE, 0);
    for instant in [&ledger.header.start, &ledger.header.seen[0]].iter() {
        instant.ticks.set(Ticks::ZERO);
    }
    let profile = profile([ledger]);
    assert_eq!((profile.complete, profile.ranks[0].wall_s, profile.analysis.efficiency), (false, 0.0, None));
    assert_sound(&profile);
}

/// JSON has no NaN or infinity, so a profile that reads back equal has none.
fn assert_sound(profile: &Profile) {
    let again: Profile = serde_json::from_slice(&serde_json::to_vec(profile).unwrap()).unwrap();
    assert!(again == *profile);
    let text = text_of(profile);
    assert!(!text.contains("NaN") && !text.contains(" inf") && text.len() < 1 << 20);
}

fn harmful_word() -> impl Strategy<Value = u64> {
    prop_oneof![
        0..6u64,
        (0..64).prop_map(|power| 1u64 << power),
        (0..4u64).prop_map(|less| u64::MAX - less),
        any::<u64>()
    ]
}

/// Most of a ledger is empty histograms and names, so this aims at the words that hold figures, and those after them.
fn damage(bytes: &mut [u8], changes: &[(prop::sample::Index, usize, u64)]) {
    let is_figure = |word: &[u8]| word.contains(&0) && word != [0; 8];
    let figures: Vec<usize> = (0..bytes.len()).step_by(8).filter(|&at| is_figure(&bytes[at..at + 8])).collect();
    for &(index, after, value) in changes {
        let at = (index.get(&figures) + 8 * after).min(bytes.len() - 8);
        bytes[at..at + 8].copy_from_slice(&value.to_ne_bytes());
    }
}

#[test]
fn damaged_ledgers_give_an_error_or_a_sound_profile() {
    let (sound, partials): (Vec<_>, Vec<_>) = (0..3).map(|rank| (hung(rank).bytes(), hung(rank).partial())).unzip();
    let (accepted, refused) = (std::cell::Cell::new(0), std::cell::Cell::new(0));
    let changes = prop::collection::vec((any::<prop::sample::Index>(), 0..3usize, harmful_word()), 1..5);
    let flip = prop::option::weighted(0.2, (any::<prop::sample::Index>(), 0..8));
    let cases = std::env::var("PROPTEST_CASES").map_or(1000, |cases| cases.parse().unwrap());
    proptest!(seeded(cases), |(rank in 0..3usize, changes in changes, flip in flip)| {
        let mut bytes = sound[rank].clone();
        damage(&mut bytes, &changes);
        if let Some((index, bit)) = flip {
            bytes[index.index(4096)] ^= 1u8 << bit;
        }
        let Ok(ledger) = Ledger::parse(&bytes) else {
            refused.set(refused.get() + 1);
            return Ok(());
        };
        accepted.set(accepted.get() + 1);
        prop_assert!((0.0..=1.0).contains(&ledger.totals().mpi_share));
        let damaged = Partial::from_bytes(&Partial::from_ledger(&ledger).to_bytes()).unwrap();
        let others = (0..3).filter(|&other| other != rank).map(|other| partials[other].clone());
        assert_sound(&Partial::merge_all([damaged].into_iter().chain(others)).0.unwrap().finish());
    });
    assert!(accepted.get() > cases / 10 && refused.get() > cases / 10, "{accepted:?}, {refused:?}");
}

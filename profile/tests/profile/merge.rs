//! Merging: its laws, its limits, and the figures that it gives.

use crate::samples::{hung, varied};
use crate::{assert_near, seeded, text_of};
use fpmpi_profile::ledger::layout::{Fact, Partner, SiteCounters, flag};
use fpmpi_profile::ledger::units::{Peer, SiteId};
use fpmpi_profile::merge::{Error, MAX_COMMUNICATORS, MAX_EDGES, MAX_LATE_RANKS, Partial};
use fpmpi_profile::model::{Location, Profile, RankRange, Spread, Traffic};
use fpmpi_profile::synthetic::{Builder, Calls, profile};
use proptest::prelude::*;

const ROUTINES: [&str; 5] = ["MPI_Send", "MPI_Irecv", "MPI_Allreduce", "MPI_Test", "MPI_Put"];
const RANKS: u32 = 7;

/// An index into [`ROUTINES`], a site, a count, microseconds, a length and a peer.
type Drawn = (usize, u64, u64, u32, u64, u32);

#[derive(Clone, Debug)]
struct Plan {
    rank: u32,
    wall_ms: u32,
    finished: bool,
    calls: Vec<Drawn>,
}

impl Plan {
    fn partial(&self) -> Partial {
        let mut ledger = Builder::new(self.rank, RANKS, f64::from(self.wall_ms) / 1e3);
        ledger.process.host = format!("c{}", self.rank % 2);
        let half =
            ledger.communicator(u64::from(2 + self.rank % 2), "", Calls::new("MPI_Comm_split", 9, 1, 1e-5), 4, None);
        for &(routine, site, count, microseconds, sent, peer) in &self.calls {
            let (seconds, region) = (f64::from(microseconds) / 1e6, ledger.region(&format!("r{site}"), 0, 1, 1e-3));
            let (to, late_rank) = (Some(peer).filter(|_| routine % 4 == 0), Some(peer));
            let calls = Calls::new(ROUTINES[routine], site, count, seconds);
            let communicator = half * (peer % 2);
            ledger.calls(Calls { sent, to, wait_s: seconds / 3.0, late_rank, region, communicator, ..calls });
        }
        if !self.finished {
            ledger.stuck_in(Calls::new("MPI_Barrier", 7, 1, 1e-3), Peer::NONE, 0, &[]);
        }
        ledger.partial()
    }
}

/// Some ranks of a job, in any order.
fn plans() -> impl Strategy<Value = Vec<Plan>> {
    let calls = prop::collection::vec((0..ROUTINES.len(), 0..3u64, 1..4u64, 0..900u32, 0..5000u64, 0..RANKS), 0..6);
    let ranks = prop::sample::subsequence((0..RANKS).collect::<Vec<_>>(), 2..=RANKS as usize).prop_shuffle();
    (ranks, prop::collection::vec((10..5000u32, any::<bool>(), calls), RANKS as usize)).prop_map(|(ranks, drawn)| {
        let plan = |(rank, (wall_ms, finished, calls))| Plan { rank, wall_ms, finished, calls };
        ranks.into_iter().zip(drawn).map(plan).collect()
    })
}

fn in_rank_order(plans: &[Plan]) -> Partial {
    let mut plans = plans.to_vec();
    plans.sort_by_key(|plan| plan.rank);
    let join = |mut all: Partial, next| all.merge(next).map(|()| all).unwrap();
    plans.iter().map(Plan::partial).reduce(join).unwrap()
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn any_tree_in_any_order_gives_the_same_figures(plans in plans(), picks in any::<[(usize, usize); 6]>()) {
        let mut pool: Vec<Partial> = plans.iter().map(Plan::partial).collect();
        for &(from, to) in &picks[..plans.len() - 1] {
            let sent = pool.swap_remove(from % pool.len()).to_bytes();
            let to = to % pool.len();
            pool[to].merge(Partial::from_bytes(&sent).unwrap()).unwrap();
        }
        prop_assert!(pool[0] == in_rank_order(&plans));
    }

    #[test]
    fn spreads_equal_a_direct_count(plans in plans()) {
        let profile = Partial::merge_all(plans.iter().map(Plan::partial)).0.unwrap().finish();
        for (index, name) in ROUTINES.into_iter().enumerate() {
            let of_rank = |plan: &Plan| plan.calls.iter().filter(|calls| calls.0 == index).map(|calls| calls.2).sum();
            let totals: Vec<(u64, u32)> = plans.iter().map(|plan| (of_rank(plan), plan.rank)).collect();
            let &(min, min_rank) = totals.iter().min().unwrap();
            let &(max, max_rank) = totals.iter().max_by_key(|&&(total, rank)| (total, RANKS - rank)).unwrap();
            let expected = Spread { sum: totals.iter().map(|total| total.0).sum(), min, max, min_rank, max_rank };
            prop_assert_eq!(profile.routines.get(name).map(|row| row.calls), Some(expected).filter(|_| max > 0));

            let sites = profile.sites.iter().filter(|site| site.routine == name);
            let at_sites: u64 = sites.map(|site| site.calls.sum).sum();
            let buckets = profile.routines.get(name).into_iter().flat_map(|row| &row.latency.as_ref().unwrap().buckets);
            prop_assert_eq!((at_sites, buckets.map(|bucket| bucket.calls).sum()), (expected.sum, expected.sum));
        }
        let sent = profile.routines.get("MPI_Send").map_or(0, |row| row.bytes_sent.sum);
        let locality = profile.locality;
        prop_assert_eq!(profile.edges.iter().map(|edge| edge.bytes).sum::<u64>(), sent);
        prop_assert_eq!(locality.within_nodes.bytes + locality.between_nodes.bytes + locality.unknown.bytes, sent);
    }
}

#[test]
fn a_duplicate_rank_or_another_size_is_refused_and_changes_nothing() {
    let mut both = varied(0).partial();
    both.merge(varied(2).partial()).unwrap();
    let before = both.clone();
    assert_eq!(both.merge(varied(2).partial()), Err(Error::DuplicateRank(2)));
    assert_eq!(both.merge(Builder::new(1, 5, 1.0).partial()), Err(Error::JobSize { expected: 4, found: 5 }));
    assert!(both == before);

    let (whole, errors) = Partial::merge_all([0, 1, 0, 2].map(|rank| varied(rank).partial()));
    assert_eq!((whole.unwrap().rank_count(), errors), (3, vec![Error::DuplicateRank(0)]));
    let bytes = both.to_bytes();
    assert!((0..bytes.len()).step_by(37).all(|length| Partial::from_bytes(&bytes[..length]) == Err(Error::Unreadable)));
}

#[test]
fn a_varied_job_has_its_known_figures() {
    let profile = profile((0..4).map(varied));
    assert!(profile.complete && profile.last_sends.is_empty());
    let sync = profile.routines["MPI_Allreduce"].sync_s.unwrap();
    assert_eq!(sync, Spread { sum: 12.0, min: 0.0, max: 4.0, min_rank: 2, max_rank: 0 });
    assert_eq!(profile.routines["MPI_Send"].sync_s, None);
    let posted = &profile.routines["MPI_Irecv(posted)"];
    assert_eq!((posted.calls.sum, posted.length().sum, posted.time_s.sum), (400, 3_200_000, 0.0));
    assert_eq!(profile.ranks.iter().map(|rank| rank.distance).collect::<Vec<_>>(), [1, 2, 1, 2]);
    assert_eq!((profile.ranks[2].caused_wait_s, profile.ranks[2].caused_wait_estimated_s), (12.0, 0.1));
    let half = Traffic { messages: 200, bytes: 1_600_000 };
    assert_eq!(
        (profile.locality.nodes, profile.locality.within_nodes, profile.locality.between_nodes),
        (2, half, half)
    );

    let names: Vec<_> = profile.regions.iter().map(|region| (region.name.as_str(), region.phase)).collect();
    assert_eq!(names, [("step", false), ("halo", false), ("set-up", true)]);
    assert_near(profile.regions[0].mpi_s.sum, 12.04 + profile.regions[1].mpi_s.sum);
    let ring = profile.communicators.iter().find(|row| row.name.as_deref() == Some("ring")).unwrap();
    assert_eq!(
        (ring.calls, ring.count, &ring.cartesian.as_ref().unwrap().ranks_by_distance[..]),
        (800, 1, &[0, 4][..])
    );

    // The ranks work for 5.6645 s, but rank 2 for 4 s more and rank 1 for 4 ms less.
    let efficiency = profile.analysis.efficiency.unwrap();
    assert_near(efficiency.load_balance, 6.6635 / 9.6645);
    assert_near(efficiency.communication, 0.96645);
    assert_near(efficiency.parallel, 0.66635);
}

#[test]
fn missing_ranks_are_named_and_traffic_to_them_is_unknown() {
    let profile = profile((0..3).map(hung));
    assert_eq!((profile.complete, &profile.missing_ranks[..]), (false, &[RankRange { first: 3, last: 3 }][..]));
    assert_eq!(profile.locality.unknown.messages, 100);
    assert_eq!(profile.routines["MPI_Send"].calls.min, 100);
}

/// Adds a call from another module to a ledger that has made one call.
fn call_from(ledger: &mut Builder, module: u32, offset: u64) {
    ledger.record(|counters: &SiteCounters| {
        counters.id.set(SiteId(100 + u64::from(module)));
        counters.routine.set(1);
        counters.module.set(module.into());
        counters.offset.set(offset);
        counters.calls.set(1);
    });
}

#[test]
fn sites_merge_by_build_id_or_else_by_path() {
    let job = profile((0..2).map(|rank| {
        let mut ledger = Builder::new(rank, 2, 1.0);
        ledger.calls(Calls::new("MPI_Barrier", 5, 1, 0.1));
        let modules = [
            (format!("/copy{rank}/libsame.so"), Some("aa".to_string())),
            ("/lib/librebuilt.so".into(), Some(format!("b{rank}"))),
            ("/lib/libplain.so".into(), None),
        ];
        for (id, (path, build_id)) in (2..).zip(modules) {
            ledger.fact(&Fact::Module { id, path, build_id });
            call_from(&mut ledger, id, 5);
        }
        ledger
    }));
    let calls_in = |name: &str| -> Vec<u64> {
        let sites = job.sites.iter().filter(|site| site.location.module.as_ref().unwrap().ends_with(name));
        sites.map(|site| site.calls.sum).collect()
    };
    assert_eq!(
        [calls_in("libsame.so"), calls_in("librebuilt.so"), calls_in("libplain.so")],
        [vec![2], vec![1, 1], vec![2]]
    );
}

#[test]
fn every_limit_that_was_reached_gets_a_note() {
    let mut ledger = Builder::new(1, 2, 1.0);
    ledger.calls(Calls::new("MPI_Send", 5, 1, 0.1));
    call_from(&mut ledger, 0, Location::OTHER_SITES);
    ledger.record(|partner: &Partner| {
        partner.peer.set(Peer::OUTSIDE);
        partner.messages.set(3);
    });
    ledger.header.flags.set(flag::FULL | flag::PAUSED | flag::REGIONS_FULL | flag::FAILED);
    ledger.header.unseen_receives.set(4);
    ledger.header.unmatched_region_ends.set(5);
    let notes = profile([Builder::new(0, 2, 1.0), ledger]).notes;
    let topics = [
        "failed on rank 1",
        "ledger was full",
        "Recording was off",
        "regions",
        "4 receives",
        "5 calls",
        "(other sites)",
        "3 messages",
    ];
    assert!(
        notes.len() == topics.len() && notes.iter().zip(topics).all(|(note, topic)| note.contains(topic)),
        "{notes:#?}"
    );
    assert_eq!(profile([Builder::new(0, 1, 1.0)]).notes, [""; 0]);
}

/// Two ranks of a large job, each of which sends to every rank.
fn coarse_profile() -> Profile {
    let ranks = MAX_EDGES as u32 / 2 + 2;
    profile((0..2).map(|rank| {
        let mut ledger = Builder::new(rank, ranks, 1.0);
        for to in 0..ranks {
            ledger.record(|partner: &Partner| {
                partner.peer.set(Peer::of_rank(to));
                partner.messages.set(1);
                partner.bytes_sent.set(10);
            });
        }
        ledger
    }))
}

#[test]
fn too_many_edges_become_blocks_with_exact_totals() {
    let profile = coarse_profile();
    let ranks = u64::from(profile.job.ranks);
    assert_eq!((profile.edge_block, profile.edges.len() as u64), (2, ranks / 2));
    assert!(profile.edges.iter().all(|edge| (edge.from, edge.to % 2, edge.messages, edge.bytes) == (0, 0, 4, 40)));
    assert_eq!(u64::from(profile.ranks[1].partners), ranks);
    assert_eq!((profile.locality.within_nodes.messages, profile.locality.unknown.messages), (4, 2 * ranks - 4));
    assert!(text_of(&profile).contains("between blocks of 2 ranks"));
}

#[test]
fn a_large_job_has_bounded_timelines_communicators_and_late_ranks() {
    let ranks = MAX_COMMUNICATORS as u32 + 2;
    assert!(ranks as usize > MAX_LATE_RANKS);
    let profile = profile((0..ranks).map(|rank| {
        let mut ledger = Builder::new(rank, ranks, if rank == 0 { 8.0 } else { 1.0 });
        ledger.communicator(u64::from(2 + rank), "", Calls::new("MPI_Comm_split", 9, 1, 0.0), 1, None);
        let late_rank = Some(if rank % 10 == 0 { 17 } else { rank });
        ledger.calls(Calls {
            wait_s: 0.1,
            late_rank,
            ..Calls::new("MPI_Barrier", 5, 1, 0.2 * f64::from(1 + rank % 2))
        });
        ledger
    }));
    let timeline = profile.timeline.unwrap();
    assert_eq!((timeline.ranks_per_row, timeline.percent.len(), timeline.percent[1][0]), (4, 257, 30));
    assert_eq!((timeline.percent[0].len(), timeline.percent[1].len()), (120, 15));
    assert_eq!(profile.communicators.iter().map(|row| row.count).collect::<Vec<_>>(), [1, ranks.into()]);
    let late = &profile.sites[0].late_ranks;
    assert_eq!((late.len(), late[0].rank, late[0].wait_s), (8, 17, 10.4));
    assert_eq!(profile.notes.len(), 2);
}

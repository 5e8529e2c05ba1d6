//! The findings, on jobs whose times are exact.

use fpmpi_profile::ledger::layout::flag;
use fpmpi_profile::ledger::units::{Nanos, Peer};
use fpmpi_profile::model::{FindingKind, Part, Profile};
use fpmpi_profile::synthetic::{Builder, Calls, name_lines, profile, stencil};

/// A job of ten seconds with four ranks to a node.
fn job(ranks: u32, fill: impl Fn(u32, &mut Builder)) -> Profile {
    let mut profile = profile((0..ranks).map(|rank| {
        let mut ledger = Builder::new(rank, ranks, 10.0);
        ledger.process.host = format!("c{}", rank / 4);
        fill(rank, &mut ledger);
        ledger
    }));
    name_lines(&mut profile, "solver.f90");
    profile
}

fn waiting(routine: &str, wait_s: f64, late_rank: u32) -> Calls<'_> {
    Calls { sent: 8, wait_s, late_rank: Some(late_rank), ..Calls::new(routine, 212, 100, wait_s + 0.01) }
}

/// Each finding's kind, rank and line.
pub fn found(profile: &Profile) -> Vec<(FindingKind, Option<u32>, u32)> {
    let line = |site: Option<u32>| site.map_or(0, |site| profile.sites[site as usize].location.line.unwrap());
    profile.analysis.findings.iter().map(|finding| (finding.kind, finding.rank, line(finding.site))).collect()
}

#[test]
fn healthy_and_very_short_runs_have_none() {
    assert_eq!(found(&profile((0..8).map(|rank| stencil(rank, 8)))), []);
    let short = profile((0..2).map(|rank| {
        let mut ledger = Builder::new(rank, 2, 0.09);
        ledger.calls(waiting("MPI_Barrier", 0.07 * f64::from(rank), 0));
        ledger
    }));
    assert_eq!(found(&short), []);
}

#[test]
fn large_transfers_are_given_with_their_line_bytes_and_rate() {
    let sends = |time_s| {
        job(4, |_, ledger| _ = ledger.calls(Calls { sent: 1 << 20, ..Calls::new("MPI_Send", 5, 8192, time_s) }))
    };
    assert_eq!(found(&sends(2.0)), []);
    assert_eq!(found(&sends(8.0)), [(FindingKind::LargeTransfers, None, 5)]);
    assert_eq!(
        sends(8.0).analysis.findings[0].summary,
        "Large messages move 32.0 GiB, chiefly by MPI_Send at solver.f90:5. Sending less would save up to 80% of the run."
    );
    assert!(sends(8.0).analysis.findings[0].evidence.contains(" 1.00 GiB/s"));
}

#[test]
fn waiting_for_a_late_rank_in_a_large_message_is_no_transfer() {
    let profile = job(4, |rank, ledger| {
        ledger.calls(Calls { sent: 8 << 20, ..waiting("MPI_Sendrecv", if rank == 1 { 0.0 } else { 6.0 }, 1) });
    });
    assert_eq!(found(&profile), [(FindingKind::SlowRank, Some(1), 212)]);
}

#[test]
fn a_slow_rank_is_named_with_its_node_and_line() {
    let profile =
        job(32, |rank, ledger| _ = ledger.calls(waiting("MPI_Allreduce", if rank == 17 { 0.0 } else { 3.2 }, 17)));
    assert_eq!(found(&profile), [(FindingKind::SlowRank, Some(17), 212)]);
    let finding = &profile.analysis.findings[0];
    assert_eq!(
        finding.summary,
        "Rank 17 on node c4 works 3.20 s longer than the others outside MPI. Sharing that work evenly would save 31% of \
         the run."
    );
    crate::assert_near(finding.seconds, 3.1);
}

#[test]
fn a_slow_node_is_not_called_imbalance() {
    let profile = job(12, |rank, ledger| {
        let wait_s = if rank / 4 == 1 { 0.05 * f64::from(rank - 4) } else { 4.0 };
        ledger.calls(waiting("MPI_Allreduce", wait_s, 4 + rank % 4));
    });
    assert_eq!(found(&profile), [(FindingKind::SlowNode, Some(4), 212)]);
    assert!(profile.analysis.findings[0].summary.starts_with("Ranks 4-7 on node c1 "));
}

#[test]
fn a_slope_of_work_is_imbalance() {
    let slope = job(8, |rank, ledger| _ = ledger.calls(waiting("MPI_Barrier", f64::from(7 - rank), 7)));
    assert_eq!(found(&slope), [(FindingKind::LoadImbalance, Some(7), 212)]);
    crate::assert_near(slope.analysis.findings[0].seconds, 3.5);
}

#[test]
fn much_estimated_waiting_for_all_ranks_alike_has_no_known_cause() {
    let sends = |wait_s: f64| {
        job(4, move |rank, ledger| {
            _ = ledger.calls(Calls { sent: 30_000, ..waiting("MPI_Sendrecv", wait_s, rank ^ 1) })
        })
    };
    assert_eq!(found(&sends(2.5)), []);
    assert_eq!(found(&sends(9.0)), [(FindingKind::Unexplained, None, 212)]);
    assert!(sends(9.0).analysis.findings[0].summary.starts_with("88% of the run is waiting whose cause is not known"));
}

#[test]
fn without_the_schedulers_figures_a_late_rank_that_hardly_ran_has_no_known_cause() {
    let profile = job(4, |rank, ledger| {
        ledger.calls(waiting("MPI_Allreduce", if rank == 2 { 0.0 } else { 4.0 }, 2));
        ledger.header.user_ns.set(Nanos(5_000_000_000));
    });
    assert_eq!(found(&profile), [(FindingKind::Unexplained, Some(2), 212)]);
}

#[test]
fn a_late_root_is_not_called_serial_without_evidence() {
    for routine in ["MPI_Bcast", "MPI_Barrier"] {
        let profile = job(4, |rank, ledger| _ = ledger.calls(waiting(routine, if rank == 0 { 0.0 } else { 9.0 }, 0)));
        assert_eq!(found(&profile), [(FindingKind::SlowRank, Some(0), 212)]);
    }
}

#[test]
fn polling_for_a_slow_rank_is_waiting_for_it() {
    let profile = job(2, |rank, ledger| {
        let polls = Calls { successes: 10, wait_s: 7.0, ..Calls::new("MPI_Test", 33, 9_000_000, 7.0) };
        ledger.calls(if rank == 1 { polls } else { Calls::new("MPI_Send", 30, 10, 1e-4) });
    });
    assert_eq!(found(&profile), [(FindingKind::SlowRank, Some(0), 33)]);
}

#[test]
fn polling_that_no_rank_explains_names_the_messages_that_it_looks_for() {
    let profile = job(2, |rank, ledger| {
        ledger.calls(Calls { successes: 100_000, wait_s: 4.0, ..Calls::new("MPI_Testany", 33, 9_000_000, 4.1) });
        ledger.calls(Calls { sent: 8192, to: Some(1 - rank), ..Calls::new("MPI_Isend", 30, 100_000, 0.1) });
    });
    assert_eq!(found(&profile), [(FindingKind::HeavyPolling, None, 33)]);
    assert!(profile.analysis.findings[0].evidence.contains("MPI_Isend at solver.f90:30"));
}

#[test]
fn paused_time_is_in_no_efficiency() {
    let analysis = |paused_s: [f64; 2]| {
        let mut profile = job(2, |rank, ledger| _ = ledger.calls(waiting("MPI_Barrier", 2.0 * f64::from(rank), 0)));
        for (rank, paused_s) in profile.ranks.iter_mut().zip(paused_s) {
            (rank.paused, rank.paused_s) = (true, paused_s);
        }
        fpmpi_profile::analyze(&mut profile);
        profile.analysis
    };
    let alike = analysis([5.99, 5.99]);
    crate::assert_near(alike.efficiency.unwrap().load_balance, 0.75);
    crate::assert_near(alike.budget.iter().find(|entry| entry.part == Part::Paused).unwrap().seconds, 5.99);
    assert_eq!(analysis([6.0, 1.0]).efficiency, None, "the ranks recorded different parts of the run");
    assert_eq!(analysis([0.0, 0.0]).efficiency, None, "a stored profile does not say how long its pauses were");
}

#[test]
fn tiny_messages_are_blamed_on_the_send_unless_a_slow_rank_explains_the_time() {
    let tiny = |slow: bool| {
        job(4, move |rank, ledger| {
            ledger.calls(Calls { sent: 8, to: Some(rank ^ 1), ..Calls::new("MPI_Isend", 50, 1_000_000, 0.2) });
            ledger.calls(Calls { received: 8, ..Calls::new("MPI_Irecv", 51, 1_000_000, 0.2) });
            let wait_s = if slow && rank == 3 { 0.0 } else { 3.0 };
            ledger.calls(Calls { wait_s, late_rank: Some(3), ..Calls::new("MPI_Waitall", 52, 1000, wait_s + 0.1) });
        })
    };
    assert_eq!(found(&tiny(false)), [(FindingKind::TinyMessages, None, 50)]);
    assert_eq!(found(&tiny(true)), [(FindingKind::SlowRank, Some(3), 52)]);
}

#[test]
fn tiny_messages_are_not_charged_for_the_time_of_large_ones() {
    // The few large messages come from the same line as the tiny ones, or from another.
    for large_line in [50, 60] {
        let profile = job(4, |rank, ledger| {
            ledger.calls(Calls { sent: 8, to: Some(rank ^ 1), ..Calls::new("MPI_Isend", 50, 100_000, 0.02) });
            ledger.calls(Calls { sent: 8 << 20, to: Some(rank ^ 1), ..Calls::new("MPI_Isend", large_line, 900, 0.01) });
            ledger.calls(Calls { sent: 8, ..Calls::new("MPI_Allreduce", 70, 10, 0.001) });
            ledger.calls(Calls::new("MPI_Waitall", 52, 1000, 4.0));
        });
        assert!(found(&profile).iter().all(|found| found.0 != FindingKind::TinyMessages), "{large_line}");
    }
}

#[test]
fn many_communicators_count_only_when_making_them_is_the_cost() {
    let dups = |wait_s: f64| Calls { wait_s, late_rank: Some(1), ..Calls::new("MPI_Comm_dup", 12, 20_000, 4.0) };
    assert_eq!(found(&job(4, |_, ledger| _ = ledger.calls(dups(2.0)))), [(FindingKind::ManyCommunicators, None, 12)]);
    let late = job(4, |rank, ledger| {
        _ = ledger.calls(if rank == 1 { Calls { seconds: 0.1, ..dups(0.0) } } else { dups(3.9) })
    });
    assert_eq!(found(&late), [(FindingKind::SlowRank, Some(1), 12)]);
}

#[test]
fn io_on_one_rank_takes_the_others_waiting_with_it() {
    let profile = job(4, |rank, ledger| {
        ledger.calls(waiting("MPI_Barrier", if rank == 0 { 0.0 } else { 3.0 }, 0));
        if rank == 0 {
            ledger.calls(Calls { sent: 4096, ..Calls::new("MPI_File_write_at", 90, 1000, 3.0) });
        }
    });
    assert_eq!(found(&profile), [(FindingKind::FileIo, Some(0), 90)]);
    crate::assert_near(profile.analysis.findings[0].seconds, 3.0);
}

#[test]
fn separate_faults_are_ranked_by_their_seconds() {
    let profile = job(4, |rank, ledger| {
        ledger.calls(Calls { sent: 1 << 24, ..Calls::new("MPI_File_write_all", 90, 10, 1.5) });
        ledger.calls(waiting("MPI_Allreduce", if rank == 1 { 0.0 } else { 4.0 }, 1));
    });
    assert_eq!(found(&profile), [(FindingKind::SlowRank, Some(1), 212), (FindingKind::FileIo, None, 90)]);
}

#[test]
fn neither_a_pause_nor_a_hang_makes_a_rank_look_slow() {
    let paused = job(4, |rank, ledger| match rank {
        1 => ledger.header.flags.set(flag::PAUSED),
        _ => _ = ledger.calls(Calls { sent: 1 << 10, ..Calls::new("MPI_Alltoall", 5, 100, 5.0) }),
    });
    assert_eq!(found(&paused), []);
    let hung = job(4, |rank, ledger| {
        let calls = Calls { sent: 1 << 20, ..Calls::new("MPI_Alltoall", 5, 100, 2.0) };
        if rank == 1 {
            return ledger.outside_after(calls, Peer::NONE, 0, &[], 6.0);
        }
        ledger.calls(calls);
        ledger.stuck_in(Calls { seconds: 6.0, ..calls }, Peer::NONE, 0, &[]);
    });
    assert_eq!(found(&hung), []);
}

#[test]
fn blame_in_a_halo_goes_to_the_rank_that_began_the_delay() {
    let profile = job(10, |rank, ledger| {
        for (line, neighbour) in [(40, (rank + 9) % 10), (41, (rank + 1) % 10)] {
            ledger.calls(Calls { offset: line, ..waiting("MPI_Wait", if rank == 6 { 0.0 } else { 2.0 }, neighbour) });
        }
    });
    crate::assert_near(profile.ranks[6].caused_wait_estimated_s, 4.0);
    let [origin] = profile.analysis.late_ranks[..] else { panic!("{:?}", profile.analysis.late_ranks) };
    assert_eq!((origin.rank, origin.estimated), (6, true));
    crate::assert_near(origin.wait_s, 36.0);
}

#[test]
fn ranks_that_wait_alike_keep_their_blame() {
    let profile = job(4, |rank, ledger| _ = ledger.calls(waiting("MPI_Recv", 4.0, (rank + 1) % 4)));
    assert_eq!(profile.analysis.late_ranks.iter().map(|late| late.wait_s.round()).collect::<Vec<_>>(), [4.0; 4]);
}

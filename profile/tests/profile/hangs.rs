//! Explanations of unfinished jobs.

use fpmpi_profile::ledger::layout::{ending, flag, tag};
use fpmpi_profile::ledger::units::Peer;
use fpmpi_profile::model::{Activity, Fate, Hang, LauncherEnd};
use fpmpi_profile::synthetic::{Awaited, Builder, Calls, name_lines, profile};
use fpmpi_profile::words;

fn hang(ranks: u32, fill: impl Fn(u64, &mut Builder)) -> Hang {
    let mut profile = profile((0..ranks).map(|rank| {
        let mut ledger = Builder::new(rank, ranks, 900.0);
        ledger.calls(Calls::new("MPI_Allreduce", 88, 4, 0.1));
        fill(rank.into(), &mut ledger);
        ledger
    }));
    name_lines(&mut profile, "cg.c");
    profile.analysis.hang.unwrap()
}

/// A call that has lasted 14 minutes.
fn long(routine: &str, line: u64) -> Calls<'_> {
    Calls::new(routine, line, 1, 840.0)
}

fn in_allreduce(ledger: &mut Builder) {
    ledger.stuck_in(long("MPI_Allreduce", 88), Peer::NONE, tag::NONE, &[]);
}

fn outside(ledger: &mut Builder) {
    ledger.outside_after(Calls::new("MPI_Pack", 7, 1, 1e-6), Peer::NONE, tag::NONE, &[], 850.0);
}

fn receive(rank: u64) -> Awaited<'static> {
    Awaited { routine: "MPI_Irecv", offset: 38, peer: Peer(rank), tag: 9 }
}

fn lines(hang: &Hang) -> Vec<String> {
    hang.groups.iter().map(|group| format!("{}: {}", words::ranks(&group.ranks), group.state)).collect()
}

#[test]
fn ranks_are_grouped_by_place_and_the_absent_one_is_named() {
    let hang = hang(64, |rank, ledger| match rank {
        3 => ledger.stuck_in(long("MPI_Recv", 41), Peer(2), 9, &[]),
        _ => in_allreduce(ledger),
    });
    let third = "rank 3: MPI_Recv from 2, tag 9, at cg.c:41 for 14.0 min";
    assert_eq!(lines(&hang), ["ranks 0-2, 4-63: MPI_Allreduce at cg.c:88 for 14.0 min", third]);
    let waiting = "Ranks 0-2, 4-63 wait in MPI_Allreduce at cg.c:88, collective call 5 on MPI_COMM_WORLD";
    assert_eq!(hang.causes, [format!("{waiting}, but rank 3 never reached it ({third}).")]);
}

#[test]
fn a_cycle_of_receives_is_found_also_through_a_wait() {
    let hang = hang(4, |rank, ledger| match rank {
        0 => ledger.stuck_in(long("MPI_Recv", 41), Peer(1), 9, &[]),
        1 => ledger.stuck_in(long("MPI_Wait", 44), Peer::NONE, tag::NONE, &[receive(2)]),
        _ => ledger.stuck_in(long("MPI_Recv", 41), Peer(if rank == 2 { 1 } else { 0 }), 9, &[]),
    });
    assert_eq!(
        hang.causes,
        ["Deadlock of ranks 1-2 in a cycle of receives: rank 1 waits in MPI_Wait at cg.c:44 on MPI_Irecv from 2, \
          tag 9, at cg.c:38; rank 2 waits in MPI_Recv from 1, tag 9, at cg.c:41."]
    );
}

#[test]
fn a_long_cycle_of_sends_is_abridged() {
    let hang = hang(100, |rank, ledger| ledger.stuck_in(long("MPI_Send", 30), Peer((rank + 1) % 100), 0, &[]));
    assert_eq!(lines(&hang), ["ranks 0-99: MPI_Send at cg.c:30 for 14.0 min"]);
    let [cause] = &hang.causes[..] else { panic!("{hang:?}") };
    assert!(cause.starts_with("Deadlock of ranks 0-99 in a cycle of sends") && cause.ends_with("and so on."));
}

#[test]
fn a_young_call_proves_no_cycle() {
    let hang = hang(2, |rank, ledger| ledger.stuck_in(Calls::new("MPI_Recv", 41, 1, 1e-3), Peer(1 - rank), 9, &[]));
    assert_eq!((hang.groups.len(), hang.causes.len(), hang.fate), (2, 1, Some(Fate::Killed)));
    assert!(hang.causes[0].contains("still making progress"), "{hang:?}");
}

#[test]
fn a_waitall_is_in_a_cycle_only_if_nobody_could_release_it() {
    let halo = |idle: u64| {
        hang(4, move |rank, ledger| match rank == idle {
            true => outside(ledger),
            false => ledger.stuck_in(
                long("MPI_Waitall", 44),
                Peer(0),
                0,
                &[receive((rank + 3) % 4), receive((rank + 1) % 4)],
            ),
        })
    };
    assert!(halo(9).causes[0].starts_with("Deadlock of ranks 0-3"));
    let idle = "outside MPI for 14.2 min, after MPI_Pack at cg.c:7";
    assert_eq!(halo(3).causes, [format!("Ranks 0, 2 wait for rank 3, which did not answer ({idle}).")]);
}

#[test]
fn a_wrong_tag_is_no_cycle() {
    let hang = hang(2, |rank, ledger| match rank {
        0 => ledger.stuck_in(long("MPI_Ssend", 30), Peer(1), 7, &[]),
        _ => ledger.stuck_in(long("MPI_Recv", 41), Peer(0), 9, &[]),
    });
    assert_eq!(
        hang.causes,
        ["The tags differ, 7 sent and 9 expected: rank 0 waits in MPI_Ssend to 1, tag 7, at cg.c:30, but rank 1 \
          waits in MPI_Recv from 0, tag 9, at cg.c:41."]
    );
}

#[test]
fn a_wrong_tag_shows_after_the_send_has_returned() {
    let after = |received| {
        hang(2, move |rank, ledger| {
            if rank == 0 {
                ledger.calls(Calls { sent: 4, to: Some(1), tag: 7, ..Calls::new("MPI_Send", 30, 3, 1e-6) });
            } else {
                ledger.calls(Calls { received: 4, ..Calls::new("MPI_Recv", 41, received, 1e-6) });
                ledger.stuck_in(long("MPI_Recv", 41), Peer(0), 9, &[]);
            }
        })
    };
    let waits = "waits in MPI_Recv from 0, tag 9, at cg.c:41";
    assert_eq!(
        after(2).causes[0],
        format!(
            "The tags differ: rank 1 {waits}, and has not received 1 message sent to it; the last from rank 0 was \
             MPI_Send to 1, tag 7, at cg.c:30."
        )
    );
    assert_eq!(after(3).causes, [format!("Rank 1 {waits}, for rank 0, which had gone on to MPI_Finalize.")]);
}

#[test]
fn a_skipped_collective_is_found_wherever_the_rank_went() {
    let finalized = hang(4, |rank, ledger| {
        if rank != 2 {
            in_allreduce(ledger);
        }
    });
    assert_eq!(lines(&finalized)[1], "rank 2: reached MPI_Finalize");
    assert!(finalized.causes[0].ends_with("but rank 2 skipped this or an earlier one and went on to MPI_Finalize."));

    let next = hang(4, |rank, ledger| match rank {
        2 => ledger.stuck_in(long("MPI_Barrier", 95), Peer::NONE, tag::NONE, &[]),
        _ => in_allreduce(ledger),
    });
    assert!(next.causes[0].starts_with("The ranks disagree on collective call 5 on MPI_COMM_WORLD"));
    assert!(next.causes[0].ends_with("rank 2: MPI_Barrier at cg.c:95 for 14.0 min)."));

    let past = hang(4, |rank, ledger| match rank {
        2 => _ = ledger.calls(Calls::new("MPI_Bcast", 95, 1, 1e-6)),
        _ => in_allreduce(ledger),
    });
    assert!(past.causes[0].contains("rank 2 got past that count"), "{past:?}");
}

#[test]
fn only_members_can_be_absent_from_a_collective() {
    let hang = hang(4, |rank, ledger| {
        let half = ledger.communicator(2 + rank / 2, "half", Calls::new("MPI_Comm_split", 12, 1, 1e-4), 2, None);
        match rank {
            0 => ledger.stuck_in(Calls { communicator: half, ..long("MPI_Barrier", 60) }, Peer(0), 0, &[]),
            _ => outside(ledger),
        }
    });
    let [cause] = &hang.causes[..] else { panic!("{hang:?}") };
    assert!(
        cause.contains("call 1 on \"half\" from MPI_Comm_split at cg.c:12, but rank 1 never reached it"),
        "{cause}"
    );
}

#[test]
fn an_abort_comes_first_and_a_poller_is_polling() {
    let hang = hang(2, |rank, ledger| {
        if rank == 0 {
            ledger.outside_after(Calls::new("MPI_Test", 50, 1000, 0.1), Peer(0), 0, &[receive(1)], 1e-6);
        } else {
            outside(ledger);
            ledger.ending(ending::ABORT, 3);
        }
    });
    let first = "Rank 1 called MPI_Abort with code 3, 15.0 min into the run, after MPI_Pack at cg.c:7.";
    assert_eq!(hang.causes, [first, "As a result, rank 0 was left waiting in MPI."]);
    assert_eq!(lines(&hang)[0], "rank 0: polling with MPI_Test at cg.c:50 on MPI_Irecv from 1, tag 9, at cg.c:38");
}

#[test]
fn counts_of_collectives_are_not_trusted_after_a_pause() {
    let hang = hang(3, |rank, ledger| {
        ledger.header.flags.set(if rank == 0 { flag::PAUSED } else { 0 });
        ledger.calls(Calls::new("MPI_Bcast", 20, if rank == 0 { 1 } else { 9 }, 0.1));
        if rank == 2 { outside(ledger) } else { in_allreduce(ledger) }
    });
    let start =
        "Ranks 0-1 wait in MPI_Allreduce at cg.c:88, a collective call on MPI_COMM_WORLD, but rank 2 is elsewhere";
    assert!(hang.causes[0].starts_with(start), "{hang:?}");
}

#[test]
fn a_hung_job_that_is_killed_from_outside_has_no_rank_that_died() {
    let hang = |status, activity| {
        let mut profile = profile((0..2).map(|rank| {
            let mut ledger = Builder::new(rank, 2, 900.0);
            if rank == 0 {
                in_allreduce(&mut ledger)
            } else {
                outside(&mut ledger)
            }
            ledger
        }));
        profile.job.launcher = Some(LauncherEnd { status: Some(status), signal: None });
        profile.ranks[1].unfinished.as_mut().unwrap().activity = Some(activity);
        fpmpi_profile::analyze(&mut profile);
        profile.analysis.hang.unwrap()
    };
    // The command was `timeout`.
    assert_eq!(hang(124, Activity::Running).fate, Some(Fate::Hung));
    assert!(!hang(1, Activity::Blocked).causes[0].contains("Rank 1"));
    assert!(hang(139, Activity::Running).causes[0].starts_with("Rank 1 probably ended first"));
}

#[test]
fn the_launchers_status_tells_ranks_apart_that_were_all_busy() {
    let cause = |status| {
        let mut profile = profile((0..2).map(|rank| {
            let mut ledger = Builder::new(rank, 2, 900.0);
            let routine = if rank == 0 { "MPI_Allreduce" } else { "MPI_Recv" };
            ledger.stuck_in(Calls::new(routine, 41, 1, 0.001), Peer(0), 9, &[]);
            ledger
        }));
        profile.job.mpi = "MPICH Version: 4.0.2".into();
        profile.job.launcher = Some(LauncherEnd { status: Some(status), signal: None });
        fpmpi_profile::analyze(&mut profile);
        profile.analysis.hang.unwrap().causes.remove(0)
    };
    assert!(
        cause(14).starts_with("Rank 1 probably ended first") && cause(14).contains("MPI_ERR_TRUNCATE"),
        "{}",
        cause(14)
    );
    assert!(cause(6).contains("status 6, which may stand for SIGABRT."), "{}", cause(6));
}

/// PETSc's handler of SIGTERM does this on every rank.
#[test]
fn an_abort_in_answer_to_a_signal_is_no_cause() {
    let hang = hang(2, |_, ledger| {
        ledger.outside_after(Calls::new("MPI_Pack", 7, 1, 1e-6), Peer::NONE, tag::NONE, &[], 0.01);
        ledger.ending(ending::ABORT, 59);
        ledger.header.signal.set(15);
        ledger.header.signal_ticks.set(ledger.header.seen[0].ticks.get().max(ledger.header.seen[1].ticks.get()));
    });
    assert_eq!(hang.fate, Some(Fate::TimeLimit), "{hang:?}");
}

#[test]
fn a_rank_without_a_ledger_is_suspected_when_the_others_were_told_to_stop() {
    let stopped = |rank| {
        let mut ledger = Builder::new(rank, 4, 900.0);
        ledger.stuck_in(Calls::new("MPI_Allreduce", 88, 1, 1.0), Peer::NONE, tag::NONE, &[]);
        ledger.ending(ending::SIGNAL, 15);
        ledger
    };
    let hang = profile([0, 1, 3].map(stopped)).analysis.hang.unwrap();
    assert!(hang.causes[0].starts_with("Probably rank 2 was killed or crashed."), "{hang:?}");
}

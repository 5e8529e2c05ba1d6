//! Call paths, functions and roles, from ledgers to the profile.

use fpmpi_profile::ledger::code_layout::{Caller, omission};
use fpmpi_profile::ledger::{Error, Ledger};
use fpmpi_profile::merge::{MAX_FUNCTIONS, MAX_PATHS, Partial};
use fpmpi_profile::model::{CallPath, OmissionKind, Profile, RankRange};
use fpmpi_profile::synthetic::{Builder, Calls, SampledPath, profile, stencil_with_paths};

const SITE: u64 = 0x100;

fn rank(rank: u32, ranks: u32, calls: Calls) -> Builder {
    let mut ledger = Builder::new(rank, ranks, 100.0);
    ledger.with_code(0);
    ledger.calls(calls);
    ledger
}

fn reduction(seconds: f64) -> Calls<'static> {
    Calls::new("MPI_Allreduce", SITE, 1000, seconds)
}

fn through(frames: &[u64]) -> SampledPath<'_> {
    SampledPath { routine: "MPI_Allreduce", frames, ..SampledPath::default() }
}

fn offsets(profile: &Profile, path: &CallPath) -> Vec<u64> {
    profile.code.stack(path).map(|frame| frame.location.offset).collect()
}

#[test]
fn the_paths_of_a_site_add_up_to_it_and_merge_across_ranks() {
    let mut first = rank(0, 2, Calls { wait_s: 6.0, ..reduction(10.0) });
    first.path(SampledPath { seen_s: 6.0, wait_s: 6.0, ..through(&[SITE, 2, 9]) });
    first.path(SampledPath { sampled_s: 3.3, ..through(&[SITE, 3, 9]) });
    first.path(SampledPath { sampled_s: 1.1, ..through(&[SITE, 4, 9]) });
    let mut second = rank(1, 2, reduction(2.0));
    second.path(SampledPath { sampled_s: 1.0, ..through(&[SITE, 3, 9]) });

    let profile = profile([first, second]);
    let row = |path: &CallPath| {
        (offsets(&profile, path)[1], path.time_s.sum, path.time_sampled_s, path.wait_s.sum, path.ranks)
    };
    let rows: Vec<_> = profile.code.paths.iter().map(row).collect();
    assert_eq!(rows, [(2, 6.0, 0.0, 6.0, 1), (3, 5.0, 5.0, 0.0, 2), (4, 1.0, 1.0, 0.0, 1)]);
    assert_eq!((profile.code.nodes.len(), profile.code.frames.len(), profile.sites[0].ranks), (7, 5, 2));
    assert_eq!(profile.code.paths[0].time_s.min_rank, 1, "a rank without the path counts as 0");
}

#[test]
fn sleep_that_a_thread_took_for_queueing_is_corrected_by_the_kernels_total() {
    let mut ledger = rank(0, 1, Calls { compute_s: 90.0, ..reduction(10.0) });
    ledger.path(SampledPath { intervals: &[(1, 40.0)], queued_s: 30.0, blocked_s: 10.0, ..through(&[SITE, 2]) });
    ledger.path(SampledPath { intervals: &[(1, 50.0)], queued_s: 4.0, ..through(&[SITE, 3]) });
    ledger.cores(0, 56.0, 6.0, 38.0);

    let profile = profile([ledger]);
    let paths = profile.code.rank(0).unwrap().paths.iter();
    let mut rows =
        Vec::from_iter(paths.map(|path| [path.queued_s, path.blocked_s].map(|seconds| seconds.round() as u32)));
    rows.sort();
    assert_eq!(rows, [[2, 38], [4, 0]]);
}

#[test]
fn ranks_that_take_turns_show_the_function_of_their_long_stretches() {
    let mut ledger = rank(0, 1, Calls { compute_s: 6.0, ..reduction(1.0) });
    let path = ledger.path(SampledPath { intervals: &[(300, 0.01), (100, 0.03)], ..through(&[SITE, 9]) });
    ledger.samples(0x501, 3.0, path, 0.01);
    ledger.samples(0x501, 1.0, path, 0.03);
    ledger.samples(0x601, 2.0, path, 0.03);

    let profile = profile([ledger]);
    let breakdown = profile.code.rank(0).unwrap();
    assert_eq!(
        (breakdown.sites[0].compute_s, breakdown.sites[0].uneven_s, breakdown.paths[0].long_intervals),
        (6.0, 2.0, 100.0)
    );
    let functions = breakdown.functions.iter().map(|row| (row.time_s, row.uneven_s, row.before));
    assert_eq!(functions.collect::<Vec<_>>(), [(4.0, 0.0, Some(0)), (2.0, 2.0, Some(0))]);
}

#[test]
fn a_large_job_keeps_its_roles_and_the_ranks_that_stand_out() {
    let profile = profile((0..200).map(|number| {
        let worker = Calls { wait_s: if number == 150 { 0.1 } else { 1.0 }, compute_s: 4.0, ..reduction(2.0) };
        let mut ledger = rank(number, 200, if number < 199 { worker } else { Calls { offset: 0x200, ..worker } });
        ledger.calls(Calls::new("MPI_Bcast", 0x300 + u64::from(number % 2), 1, 0.1));
        ledger.caused_wait(if number == 170 { 9.0 } else { 0.0 });
        ledger
    }));
    let roles: Vec<_> = profile.code.roles.iter().map(|role| (role.count, role.ranks.clone())).collect();
    let only = |first, last| vec![RankRange { first, last }];
    assert_eq!(roles, [(199, only(0, 198)), (1, only(199, 199))], "a single call does not make a role");
    assert_eq!(profile.code.role(profile.ranks[7].role).unwrap().mean.sites[0].compute_s, 4.0);
    let kept: Vec<_> = profile.code.ranks.iter().map(|row| row.rank).collect();
    assert_eq!(kept, (0..23).chain([150, 170, 198, 199]).collect::<Vec<_>>());
}

#[test]
fn past_the_limits_the_lightest_rows_are_joined_and_no_time_is_lost() {
    let profile = profile((0..8).map(|number| {
        let mut ledger = rank(number, 8, reduction(15.0));
        for index in 0..1500 {
            let own = 0x1000 + 1500 * u64::from(number) + index;
            ledger.path(SampledPath { seen_s: 0.01, ..through(&[SITE, own]) });
            ledger.samples(own, 0.01, 0, 0.0);
        }
        ledger
    }));
    let code = &profile.code;
    assert!(code.paths.len() <= MAX_PATHS + 1 && code.functions.len() <= MAX_FUNCTIONS);
    assert_eq!((offsets(&profile, &code.paths[0]), code.functions[0].location.offset), (vec![SITE], 1));
    assert!((code.paths.iter().map(|path| path.time_s.sum).sum::<f64>() - 120.0).abs() < 1e-6);
    assert_eq!(code.functions.iter().map(|function| function.samples).sum::<u64>(), 12_000);
    let kinds: Vec<_> = code.omissions.iter().map(|omission| omission.kind).collect();
    assert_eq!((kinds, profile.notes.len()), (vec![OmissionKind::PathsFull, OmissionKind::FunctionsFull], 2));
}

#[test]
fn a_refusal_gets_one_note_and_a_setting_none() {
    let profile = profile((0..3).map(|number| {
        let mut ledger = rank(number, 3, reduction(1.0));
        ledger.with_code(omission::PATHS_OFF | if number == 2 { omission::SAMPLING_REFUSED } else { 0 });
        ledger
    }));
    assert_eq!((profile.code.paths.len(), profile.code.omissions.len(), profile.notes.len()), (0, 2, 1));
    assert!(
        profile.notes[0].contains("not sampled on rank 2: ask for kernel.perf_event_paranoid"),
        "{:?}",
        profile.notes
    );
}

#[test]
fn the_order_of_merging_and_the_trip_between_ranks_change_nothing() {
    let merged = |order: [u32; 4]| {
        let sent = order.map(|rank| Partial::from_bytes(&stencil_with_paths(rank, 4).partial().to_bytes()).unwrap());
        Partial::merge_all(sent).0.unwrap().finish()
    };
    let profile = merged([0, 1, 2, 3]);
    assert!(profile == merged([2, 0, 3, 1]));
    let cores = profile.ranks[3].cores.as_ref().unwrap();
    assert_eq!((profile.code.functions.len(), cores.allowed.as_str(), cores.blocked_s), (300, "3", 0.5));
}

#[test]
fn a_caller_that_calls_itself_is_damage() {
    let mut ledger = rank(0, 1, reduction(1.0));
    ledger.record(|caller: &Caller| caller.caller.set(1));
    assert!(matches!(Ledger::parse(&ledger.bytes()), Err(Error::Damaged("a caller comes after its callee"))));
}

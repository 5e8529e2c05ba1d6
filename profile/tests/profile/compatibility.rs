//! Files that real jobs left under earlier releases, which every later version must read. They are never replaced.
//! The JSON of a job that was killed is what that release's `fpmpi recover` made of its ledgers.
//!
//! With ledgers of layout 1: `cannon` is Cannon's product of 360 x 360 doubles on four ranks of MPICH. `killed` is
//! three ranks of c_tests/script.c, with the steps in its JSON, that hung and got SIGKILL.
//!
//! With layout 2 and call paths: `traced` is `traced rounds 20` of c_tests/jobs, with a trace in its ledgers and an
//! entry in `log/`. `layered` is c_tests/jobs/layered.cc, killed in its deadlock.

use crate::text_of;
use fpmpi_profile::bins::bin_of;
use fpmpi_profile::ledger::Ledger;
use fpmpi_profile::merge::Partial;
use fpmpi_profile::model::{Activity, Ending, Profile};
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};

const BLOCK_BYTES: u64 = 180 * 180 * 8;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/profile/fixtures").join(name)
}

fn saved_json(job: &str) -> Value {
    serde_json::from_slice(&fs::read(fixture(&format!("{job}.json"))).unwrap()).unwrap()
}

fn assert_is_cannon(profile: &Profile) {
    assert_eq!((profile.format, profile.complete, profile.ranks.len()), (1, true, 4));
    for (name, calls) in [("MPI_Sendrecv", 8), ("MPI_Sendrecv_replace", 4)] {
        let routine = &profile.routines[name];
        let figures = (routine.calls.sum, routine.messages_by_bin[bin_of(BLOCK_BYTES)], routine.bytes_received.sum);
        assert_eq!(figures, (calls, calls, calls * BLOCK_BYTES));
    }
    assert_eq!(profile.edges.iter().map(|edge| edge.bytes).sum::<u64>(), 12 * BLOCK_BYTES);
    assert!(text_of(profile).contains("1 for 4 ranks"));
}

fn assert_is_killed(profile: &Profile) {
    let totals = |name: &str| {
        let routine = &profile.routines[name];
        (routine.calls.sum, routine.bytes_sent.sum, routine.bytes_received.sum)
    };
    assert_eq!(["MPI_Allreduce", "MPI_Send", "MPI_Recv"].map(totals), [(30, 120, 120), (10, 4000, 0), (10, 0, 4000)]);
    let calls = profile.ranks.iter().map(|rank| rank.in_call.as_ref().map(|call| (call.routine.as_str(), call.peer)));
    assert_eq!(Vec::from_iter(calls), [Some(("MPI_Barrier", None)), Some(("MPI_Wait", Some(2))), None]);
    assert!(profile.ranks.iter().all(|rank| rank.unfinished.as_ref().unwrap().ending == Ending::Killed));
    assert!(!profile.complete && text_of(profile).contains("MPI_Irecv from 2, tag 0"));
}

/// The offsets of the frames that lead to a call, innermost first.
fn offsets(profile: &Profile, node: u32) -> Vec<u64> {
    profile.code.frames_from(node).map(|frame| profile.code.frames[frame as usize].location.offset).collect()
}

fn assert_is_traced(profile: &Profile) {
    let (sends, receives) = (&profile.routines["MPI_Send"], &profile.routines["MPI_Recv"]);
    assert_eq!((sends.calls.sum, sends.bytes_sent.sum, receives.bytes_received.sum), (20, 210, 210));
    let path_of = |routine: &str| {
        let path = profile.code.paths.iter().find(|path| profile.sites[path.site as usize].routine == routine).unwrap();
        (offsets(profile, path.node), (path.time_s.sum * 1e6).round(), (path.compute_s.sum * 1e6).round())
    };
    assert_eq!(path_of("MPI_Recv"), (vec![6447, 160_330, 160_517, 4593], 1_001_490.0, 607.0));
    assert_eq!(path_of("MPI_Send"), (vec![6209, 160_330, 160_517, 4593], 37.0, 1_000_754.0));
    assert!(profile.complete && text_of(profile).contains("tenth"));
}

fn assert_is_layered(profile: &Profile) {
    let state = |rank: usize| profile.ranks[rank].unfinished.as_deref().unwrap();
    assert_eq!(offsets(profile, state(0).stack.unwrap())[..4], [4685, 4703, 4498, 4617]);
    assert_eq!(offsets(profile, state(1).stack.unwrap())[..4], [4685, 4703, 4523, 4624]);
    assert_eq!([state(2).activity, state(3).activity], [Some(Activity::Blocked), Some(Activity::Running)]);
    let functions = profile.code.functions.iter().map(|function| (function.location.offset, function.samples));
    assert_eq!(Vec::from_iter(functions), [(4474, 585)]);
    assert!(profile.analysis.hang.as_ref().unwrap().causes[0].starts_with("Deadlock of ranks 0-1"));
}

type Check = fn(&Profile);
const JOBS: [(&str, u32, Check); 4] = [
    ("cannon", 4, assert_is_cannon),
    ("killed", 3, assert_is_killed),
    ("traced", 2, assert_is_traced),
    ("layered", 4, assert_is_layered),
];

/// Fields may be added, but every one that was there keeps its value, or a time to within `error_s`.
fn assert_keeps(new: &Value, old: &Value, error_s: f64, path: &str) {
    match (new, old) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, old) in fields.iter() {
                assert_keeps(&new[name], old, error_s, &format!("{path}.{name}"));
            }
        }
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            for (new, old) in new.iter().zip(old) {
                assert_keeps(new, old, error_s, &format!("{path}[]"));
            }
        }
        _ if new.is_f64() && old.is_f64() => {
            assert!((new.as_f64().unwrap() - old.as_f64().unwrap()).abs() <= error_s, "{path}: {new} for {old}");
        }
        _ => assert_eq!(new, old, "{path}"),
    }
}

#[test]
fn json_of_format_1_is_read_without_loss() {
    for (job, _, check) in JOBS {
        let profile: Profile = serde_json::from_value(saved_json(job)).unwrap();
        check(&profile);
        assert_keeps(&serde_json::to_value(&profile).unwrap(), &saved_json(job), 0.0, job);
    }
}

fn remove_fields(value: &mut Value, names: &[&str]) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| !names.contains(&name.as_str()));
            for field in fields.values_mut() {
                remove_fields(field, names);
            }
        }
        Value::Array(items) => {
            for item in items {
                remove_fields(item, names);
            }
        }
        _ => {}
    }
}

/// Percentiles are estimates from buckets that are up to an eighth wide, so they alone need not be equal.
fn assert_like_latencies(new: &Value, old: &Value) {
    let buckets = |latency: &Value| latency["buckets"].as_array().cloned().unwrap_or_default();
    let calls = |latency| buckets(latency).iter().filter_map(|bucket| bucket["calls"].as_u64()).sum::<u64>();
    assert_eq!(calls(new), calls(old));
    for field in ["p50_s", "p90_s", "p99_s", "max_s"].into_iter().filter(|_| !old.is_null()) {
        let ratio = new[field].as_f64().unwrap() / old[field].as_f64().unwrap();
        assert!((0.85..1.15).contains(&ratio), "{field} of {new} and {old}");
    }
}

#[test]
#[cfg(target_endian = "little")]
fn ledgers_of_earlier_releases_give_the_same_figures() {
    for (job, ranks, check) in JOBS {
        let partial = |rank| Partial::from_ledger(&Ledger::open(&fixture(&format!("{job}.{rank}.ledger"))).unwrap());
        let profile = Partial::merge_all((0..ranks).map(partial)).0.unwrap().finish();
        check(&profile);
        let (merged, mut saved) = (serde_json::to_value(&profile).unwrap(), saved_json(job));
        for (name, routine) in saved["routines"].as_object_mut().unwrap() {
            let latency = routine.as_object_mut().unwrap().remove("latency").unwrap();
            assert_like_latencies(&merged["routines"][name]["latency"], &latency);
        }
        // Names come from the program's files, which are gone.
        remove_fields(&mut saved, &["function", "file", "line", "inlined_in"]);
        // A trace is saved after the merge, with later readings of the clock and of the rank's usage.
        let mut error_s = 0.0;
        if job == "traced" {
            remove_fields(&mut saved, &["profiler_s", "max_rss_kb", "user_s", "system_s"]);
            error_s = 1e-6;
        }
        for field in ["job", "routines", "ranks", "edges", "locality", "sites", "regions", "timeline"] {
            assert_keeps(&merged[field], &saved[field], error_s, field);
        }
    }
}

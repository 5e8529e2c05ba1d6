//! Files that real jobs left under the first release, which every later version must read. They are never replaced.
//!
//! `cannon` is Cannon's product of 360 x 360 doubles on four ranks of MPICH. `killed` is three ranks of
//! c_tests/script.c, with the steps in its JSON, that hung and got SIGKILL; its JSON is what that release's
//! `fpmpi recover` made of its ledgers.

use crate::text_of;
use fpmpi_profile::bins::bin_of;
use fpmpi_profile::ledger::Ledger;
use fpmpi_profile::merge::Partial;
use fpmpi_profile::model::{Ending, Profile};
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

type Check = fn(&Profile);
const JOBS: [(&str, u32, Check); 2] = [("cannon", 4, assert_is_cannon), ("killed", 3, assert_is_killed)];

/// Fields may be added, but every one that was there keeps its value.
fn assert_keeps(new: &Value, old: &Value, path: &str) {
    match (new, old) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().for_each(|(name, old)| assert_keeps(&new[name], old, &format!("{path}.{name}")));
        }
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            new.iter().zip(old).for_each(|(new, old)| assert_keeps(new, old, &format!("{path}[]")));
        }
        _ => assert_eq!(new, old, "{path}"),
    }
}

#[test]
fn json_of_format_1_is_read_without_loss() {
    for (job, _, check) in JOBS {
        let profile: Profile = serde_json::from_value(saved_json(job)).unwrap();
        check(&profile);
        assert_keeps(&serde_json::to_value(&profile).unwrap(), &saved_json(job), job);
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
fn ledgers_of_layout_1_give_the_same_figures() {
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
        for site in saved["sites"].as_array_mut().unwrap() {
            let is_name = |field: &str| ["function", "file", "line", "inlined_in"].contains(&field);
            site.as_object_mut().unwrap().retain(|field, _| !is_name(field));
        }
        for field in ["job", "routines", "ranks", "edges", "locality", "sites", "regions", "timeline"] {
            assert_keeps(&merged[field], &saved[field], field);
        }
    }
}

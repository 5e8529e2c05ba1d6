//! Files that a real job left: Cannon's product of 360 x 360 doubles on four ranks of MPICH.
//!
//! Every later version must read the JSON. The ledgers are replaced only together with `layout::VERSION`.

use crate::text_of;
use fpmpi_profile::bins::bin_of;
use fpmpi_profile::ledger::Ledger;
use fpmpi_profile::merge::Partial;
use fpmpi_profile::model::Profile;
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};

const BLOCK_BYTES: u64 = 180 * 180 * 8;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/profile/fixtures").join(name)
}

fn saved_json() -> Value {
    serde_json::from_slice(&fs::read(fixture("cannon.json")).unwrap()).unwrap()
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
    let profile: Profile = serde_json::from_value(saved_json()).unwrap();
    assert_is_cannon(&profile);
    assert_keeps(&serde_json::to_value(&profile).unwrap(), &saved_json(), "");
}

#[test]
#[cfg(target_endian = "little")]
fn ledgers_of_layout_1_give_the_same_figures() {
    let partial = |rank| Partial::from_ledger(&Ledger::open(&fixture(&format!("cannon.{rank}.ledger"))).unwrap());
    let profile = Partial::merge_all((0..4).map(partial)).0.unwrap().finish();
    assert_is_cannon(&profile);
    let (merged, saved) = (serde_json::to_value(&profile).unwrap(), saved_json());
    for field in ["job", "routines", "ranks", "edges", "timeline"] {
        assert_keeps(&merged[field], &saved[field], field);
    }
}

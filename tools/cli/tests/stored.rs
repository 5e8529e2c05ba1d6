//! The command on the trace and the log that an earlier release stored. profile/tests/profile/compatibility.rs
//! describes the jobs.

use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{ffi::OsStr, fs};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../profile/tests/profile/fixtures").join(name)
}

/// Runs the command, which must succeed, and reads what it prints as JSON.
fn json_of(words: &[&dyn AsRef<OsStr>]) -> Value {
    let output = Command::new(env!("CARGO_BIN_EXE_fpmpi")).args(words).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
#[cfg(target_endian = "little")]
fn a_stored_trace_has_every_call_region_and_arrow() {
    let directory = tempfile::tempdir().unwrap();
    for name in ["traced.0.ledger", "traced.1.ledger"] {
        fs::copy(fixture(name), directory.path().join(name)).unwrap();
    }
    let trace = json_of(&[&"trace", &directory.path(), &"-o", &"-"]);
    let events = trace["traceEvents"].as_array().unwrap();
    for (routine, field) in [("MPI_Send", "bytes_sent"), ("MPI_Recv", "bytes_received")] {
        let calls = events.iter().filter(|event| event["name"] == routine);
        let sizes: Vec<_> = calls.map(|call| call["args"][field].as_u64().unwrap()).collect();
        assert_eq!(sizes, Vec::from_iter(1..=20), "{routine}");
    }
    let count = |field: &str, value: &str| events.iter().filter(|event| event[field] == value).count();
    assert_eq!([count("name", "tenth"), count("ph", "s"), count("ph", "f")], [4, 20, 20]);
}

#[test]
fn a_stored_log_has_its_row_and_its_profile() {
    let row = json_of(&[&"jobs", &fixture("log"), &"--format", &"jsonl"]);
    let fields = ["program", "user", "account", "batch_job", "ranks", "cores", "complete"];
    assert_eq!(json!(fields.map(|field| &row[field])), json!(["traced", "ann", "climate", "81", 2, 2, true]));
    assert_eq!(row["findings"][0]["kind"], "stall");

    let logged = json_of(&[&"report", &row["file"].as_str().unwrap(), &"--format", &"json"]);
    let whole: Value = serde_json::from_slice(&fs::read(fixture("traced.json")).unwrap()).unwrap();
    for field in ["calls", "time_s", "bytes_sent", "messages_by_bin"] {
        assert_eq!(logged["routines"]["MPI_Send"][field], whole["routines"]["MPI_Send"][field], "{field}");
    }
    let wall_s = |rank: usize| whole["ranks"][rank]["wall_s"].as_f64().unwrap();
    assert!((row["core_hours"].as_f64().unwrap() * 1800.0 - wall_s(0).max(wall_s(1))).abs() < 1e-9);
    assert_eq!(logged["analysis"]["findings"][0]["kind"], "stall");
}

//! What the first release offers is still there. The lists were taken from its build, and only ever grow.
//!
//! Its ledgers and profiles are in profile/tests/profile/fixtures.

use fpmpi_tests::model::{Gather, SyncMethod, VolumeLayout};
use fpmpi_tests::{Figures, Job, Mpi, command, library, read_profile};
use serde_json::Value;
use std::collections::BTreeSet;

#[track_caller]
fn assert_has_all<'a>(what: &str, present: impl IntoIterator<Item = &'a str>, released: &str) {
    let present: BTreeSet<_> = present.into_iter().collect();
    let lost: Vec<_> = released.split_whitespace().filter(|name| !present.contains(name)).collect();
    assert!(lost.is_empty() && !released.is_empty(), "{what} has lost {lost:?}");
}

#[test]
fn exports() {
    let symbols = Job::command("nm").args(["--dynamic", "--defined-only"]).arg(library()).run().stdout;
    assert_has_all("the library", symbols.split([' ', '@', '\n']), include_str!("exports.txt"));
}

#[test]
fn subcommands_flags_and_their_values() {
    for (subcommand, released) in [
        ("run", "-o --output --library -q --quiet"),
        ("report", "-f --format summary text json csv html -o --output -t --table"),
        ("report", "routines sizes sites ranks edges one-sided regions region-routines communicators"),
        ("diff", "--fail-over --metric wall mpi wait calls bytes --top -f --format table json -o --output"),
        ("scaling", "--weak --top -f --format table svg html csv json -o --output"),
        ("top", "--once --json -i --interval --stall"),
        ("recover", "-o --output --keep --collect"),
        ("install", "--prefix"),
        ("schema", "--help"),
    ] {
        let help = Job::command(command()).args([subcommand, "--help"]).run().stdout;
        // Descriptions are left out, since they may mention what is gone.
        let offered = help.lines().map(str::trim).flat_map(|line| match line.split_once("[possible values:") {
            Some((_, values)) => Some(values),
            None if line.starts_with("- ") => line.split(':').next(),
            None => line.split("  ").next().filter(|_| line.starts_with('-')),
        });
        assert_has_all(subcommand, offered.flat_map(|text| text.split([' ', ',', ']'])), released);
    }
}

/// The fields of an object's schema, or the values of an enumeration's.
fn names_in(schema: &Value) -> Vec<&str> {
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    let fields = schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys().map(String::as_str));
    let values = list("enum").chain([&schema["const"]]).filter_map(Value::as_str);
    fields.chain(values).chain(list("oneOf").flat_map(names_in)).collect()
}

#[test]
fn json_fields_and_values() {
    let schema: Value = serde_json::from_str(&Job::command(command()).arg("schema").run().stdout).unwrap();
    for (name, released) in include_str!("fields.txt").lines().map(|line| line.split_once(' ').unwrap()) {
        assert_has_all(name, names_in(if name == "Profile" { &schema } else { &schema["$defs"][name] }), released);
    }
}

/// The library warns of a name that it does not know, and of a value that it cannot use.
#[test]
fn settings() {
    let job = Mpi::mpich().script(1, "pcontrol 1 barrier allreduce").envs([
        ("FPMPI_PROF", "no"),
        ("FPMPI_PROF_COLLSYNC", "no"),
        ("FPMPI_SYNC_METHOD", "barrier"),
        ("FPMPI_PROF_COLLSYNC_ALT", "yes"),
        ("FPMPI_PROF_DESTS", "no"),
        ("FPMPI_PROF_DESTVOL", "no"),
        ("FPMPI_PROF_DESTVOL_OUTPUT", "coo"),
        ("FPMPI_PROF_WAITTIME", "no"),
        ("FPMPI_PROF_WAITTIME_SIZE", "4K"),
        ("FPMPI_DETAILED_PARTNER", "3"),
        ("FPMPI_NO_HEADER", ""),
        ("FPMPI_EXCLUDE", "Allreduce"),
        ("FPMPI_GATHER", "mpi"),
        ("FPMPI_STALL_SECONDS", "10 min"),
        ("FPMPI_HEARTBEAT", "no"),
        ("FPMPI_PROF_DEBUG", "no"),
        ("FPMPI_RUN_ID", "seven"),
        ("FPMPI_RUN_LOG", "/dev/null"),
    ]);
    for (name, value, json) in [
        ("FPMPI_FILENAME", "a.txt", "a.json"),
        ("MPI_PROFILE_FILE_NAME", "b.txt", "b.json"),
        ("FPMPI_FILENAME_PATTERN", "c%n.txt", "c1.json"),
        ("MPI_PROFILE_DIR", ".", "fpmpi_output.json"),
    ] {
        let profile = read_profile(job.clone().env(name, value).run().path(json));
        assert_eq!((profile.all_calls(), profile.job.run_id.as_deref()), ([("MPI_Barrier", 1)].into(), Some("seven")));
        let set = &profile.job.options;
        assert_eq!([set.recording, set.sync, !set.sync_rooted, set.partners, set.volumes], [false; 5]);
        assert_eq!([set.wait_estimates, set.legend], [false; 2]);
        assert_eq!(
            (set.sync_method, set.volume_layout, set.gather),
            (SyncMethod::Barrier, VolumeLayout::Coo, Gather::Mpi)
        );
        assert_eq!((set.wait_min_bytes, set.partner_list_ranks), (4096, 3));
    }
}

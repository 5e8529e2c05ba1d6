//! Profiles for the tests of the reader, the renderers and the comparisons.

use super::{Format, render};
use fpmpi_profile::model::{Edge, Profile, Rank};
use fpmpi_profile::report::csv_tables::CSV_TABLES;
use fpmpi_profile::synthetic::{self, Builder, Calls, SampledPath};
use serde_json::Value;

/// Four ranks on two nodes, with regions and a Cartesian communicator. All wait for rank 2.
pub const SOLVER: &str = include_str!("../../tests/fixtures/solver.json");

/// The same program, killed while ranks 0 and 1 receive from each other. Rank 3 left no ledger.
pub const HUNG: &str = include_str!("../../tests/fixtures/hung.json");

/// A profile with only the fields that the format fixes.
pub const FIXED_FIELDS: &str = include_str!("../../tests/fixtures/fixed_fields.json");

/// A formula, markup, quotes, an escape code, a line break, and controls of direction.
pub const HOSTILE: &str = "=1+1\"'></script><img src=x onerror=alert(1)>&amp;\x1b[31m\u{9b}\r\n\u{202e}\u{2066},";

/// As the command reads it, which gives a stored profile its budget.
fn stored(json: &str) -> Profile {
    let mut profile = serde_json::from_str(json).unwrap();
    fpmpi_profile::analyze(&mut profile);
    profile
}

pub fn solver() -> Profile {
    stored(SOLVER)
}

pub fn hung() -> Profile {
    stored(HUNG)
}

/// Four ranks whose reductions all pass through one wrapper. In `total_energy` they wait for rank 2, which alone runs
/// `refine_patches`; those in `residual` are short, and so sampled.
pub fn wrapped() -> Profile {
    let mut profile = synthetic::profile((0..4).map(|rank| {
        let mut ledger = Builder::new(rank, 4, 10.0);
        ledger.with_code(0);
        let (routine, wait_s) = ("MPI_Allreduce", if rank == 2 { 0.0 } else { 4.0 });
        let sums = Calls { sent: 8, wait_s, late_rank: Some(2), ..Calls::new(routine, 10, 2000, wait_s + 0.6) };
        ledger.calls(Calls { compute_s: 9.0 - wait_s, ..sums });
        ledger.caused_wait(if rank == 2 { 12.0 } else { 0.0 });
        let (path, intervals) = (SampledPath { routine, ..SampledPath::default() }, [(100, (8.0 - wait_s) / 100.0)]);
        let energy = SampledPath { frames: &[10, 20, 30, 90], seen_s: wait_s + 0.1, wait_s, ..path };
        let energy = ledger.path(SampledPath { intervals: &intervals, ..energy });
        ledger.path(SampledPath { frames: &[10, 20, 40, 50, 91], sampled_s: 0.5, intervals: &[(100, 0.01)], ..path });
        ledger.calls(Calls::new("MPI_Barrier", 92, 1, 0.01));
        ledger.samples(60, 5.0, energy, intervals[0].1);
        if rank == 2 {
            ledger.samples(70, 4.0, energy, intervals[0].1);
        }
        ledger.cores(rank, 9.9, 0.06, 0.04);
        ledger
    }));
    let functions =
        ["global_sum", "reduce", "total_energy", "residual", "solve", "relax", "refine_patches", "", "main"];
    for location in profile.locations_mut().filter(|location| (10..100).contains(&location.offset)) {
        location.function = Some(functions[location.offset as usize / 10 - 1].into());
    }
    synthetic::name_lines(&mut profile, "app.c");
    profile
}

/// `json` with [`HOSTILE`] as all free text, the names of routines included.
pub fn hostile(json: &str) -> Profile {
    const CHOICES: [&str; 7] = ["kind", "part", "cause", "ending", "sync_method", "volume_layout", "gather"];
    fn poison(value: &mut Value) {
        match value {
            Value::String(text) => *text = HOSTILE.into(),
            Value::Array(items) => {
                for item in items {
                    poison(item);
                }
            }
            Value::Object(fields) => {
                let renamed = |name: String| if name.starts_with("MPI_") { format!("{HOSTILE}{name}") } else { name };
                *fields = std::mem::take(fields).into_iter().map(|(name, value)| (renamed(name), value)).collect();
                let free = fields.iter_mut().filter(|(name, _)| !CHOICES.contains(&name.as_str()));
                for (_, value) in free {
                    poison(value);
                }
            }
            _ => {}
        }
    }
    let mut value = serde_json::to_value(stored(json)).unwrap();
    value["notes"] = vec![""].into();
    value["job"]["options"]["excluded"] = vec![""].into();
    poison(&mut value);
    serde_json::from_value(value).unwrap()
}

/// [`solver`] widened to a ring in which each rank sends 1,000 bytes in one message to the next.
pub fn ring(ranks: u32) -> Profile {
    let mut profile = solver();
    profile.job.ranks = ranks;
    profile.ranks = (0..ranks).map(|rank| Rank { rank, ..profile.ranks[0].clone() }).collect();
    profile.edges = (0..ranks).map(|from| Edge { from, to: (from + 1) % ranks, messages: 1, bytes: 1000 }).collect();
    profile
}

pub fn rendered(profile: &Profile, format: Format) -> String {
    String::from_utf8(render(profile, format, &CSV_TABLES[0]).unwrap()).unwrap()
}

pub fn every_csv(profile: &Profile) -> Vec<String> {
    let csv = |table| String::from_utf8(render(profile, Format::Csv, table).unwrap()).unwrap();
    CSV_TABLES.iter().map(csv).collect()
}

/// Without colour codes.
pub fn plain(styled: &str) -> String {
    anstream::adapter::strip_str(styled).to_string()
}

/// Fails on what a terminal would obey, other than line ends and the reports' own colours.
#[track_caller]
pub fn assert_inert(text: &str) {
    let own = ["0", "1", "2", "32", "33", "34", "35", "36", "1m\x1b[31"].iter().rev();
    let rest = own.fold(text.to_owned(), |rest, code| rest.replace(&format!("\x1b[{code}m"), ""));
    let active = rest.chars().find(|&c| c != '\n' && c.is_control() || matches!(c, '\u{202e}' | '\u{2066}'));
    assert_eq!(active, None, "{text}");
}

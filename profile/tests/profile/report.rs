//! The text report. `INSTA_UPDATE=always` rewrites the snapshots.

use crate::samples::{hung, varied};
use crate::text_of;
use fpmpi_profile::model::{Options, Profile, VolumeLayout};
use fpmpi_profile::synthetic::{Builder, Calls, name_lines, profile};

fn named(ranks: impl Iterator<Item = Builder>) -> Profile {
    let mut profile = profile(ranks);
    name_lines(&mut profile, "src/solver.f90");
    profile
}

/// The lines after the one that starts with `start`, up to an empty one.
fn after<'a>(text: &'a str, start: &str) -> Vec<&'a str> {
    text.lines().skip_while(|line| !line.starts_with(start)).skip(1).take_while(|line| !line.is_empty()).collect()
}

fn ring(ranks: u32) -> Profile {
    profile((0..ranks).map(|rank| {
        let mut ledger = Builder::new(rank, ranks, 1.0);
        ledger.calls(Calls { sent: 80, to: Some((rank + 1) % ranks), ..Calls::new("MPI_Send", 1, 1, 1e-5) });
        ledger
    }))
}

#[test]
fn a_complete_job() {
    insta::assert_snapshot!(text_of(&named((0..4).map(varied))));
}

#[test]
fn a_hung_job() {
    let mut profile = named((0..3).map(hung));
    profile.job.options.legend = false;
    insta::assert_snapshot!(text_of(&profile));
}

#[test]
fn a_job_without_calls() {
    let mut profile = profile([Builder::new(0, 1, 0.0)]);
    profile.job.options.legend = false;
    insta::assert_snapshot!(text_of(&profile));
}

#[test]
fn the_json_gives_the_same_text() {
    for profile in [named((0..4).map(varied)), named((0..3).map(hung))] {
        let again = serde_json::from_str(&serde_json::to_string(&profile).unwrap()).unwrap();
        assert_eq!(text_of(&again), text_of(&profile));
    }
}

#[test]
fn a_row_has_fpmpi2s_columns() {
    let profile = profile([(1, 13e-6), (4, 15e-6)].into_iter().zip(0..).map(|((count, seconds), rank)| {
        let mut ledger = Builder::new(rank, 2, 1.0);
        ledger.calls(Calls { sent: if rank == 0 { 1600 } else { 1866 }, ..Calls::new("MPI_Send", 1, count, seconds) });
        ledger.calls(Calls::new("MPI_Send", 2, rank.into(), 0.0));
        ledger
    }));
    let text = text_of(&profile);
    assert_eq!(
        after(&text, "Routine")[0],
        "MPI_Send      6  0.000014  0.000013  0.000015  4532.000000  1600.000000  7464.000000  \
         20000000008000000000000000000  0000000000*000000000000000000"
    );
}

#[test]
fn details_keep_the_shape_that_parsers_expect() {
    let text = text_of(&named((0..4).map(varied)));
    let details = after(&text, "Details for each MPI routine");
    assert!(details[..4].iter().all(|line| line.starts_with(' ')) && details[4] == "MPI_Allreduce:");
    let order = [
        "Calls     ",
        "Time      ",
        "Data Sent ",
        "SyncTime  ",
        "By bin    ",
        "          ",
        "Partners  ",
        "Latency   ",
        "Successful",
    ];
    for block in details[4..].split(|line| line.starts_with("MPI_") && line.ends_with(':')).skip(1) {
        let place = |line: &&str| order.iter().position(|label| line.starts_with(&format!("\t{label}: "))).unwrap();
        let places: Vec<usize> = block.iter().map(place).collect();
        assert!(places.starts_with(&[0, 1]) && places.is_sorted(), "{block:?}");
    }
    assert!(text.contains(&format!("{}\n\nSummary of target processes", details[details.len() - 1])));
}

#[test]
fn rings_have_the_published_grids() {
    let grid = |ranks| after(&text_of(&ring(ranks)), "1-norm distance")[1..].join(" / ");
    assert_eq!(grid(3), "1 1 2");
    assert_eq!(grid(6), "1 1 1 / 2 2 3");
    assert_eq!(grid(9), "1 1 3 / 1 1 3 / 1 1 4");
    assert_eq!(grid(12), "1 1 1 1 / 1 1 1 1 / 3 3 3 5");
    assert_eq!(grid(41).split_whitespace().collect::<Vec<_>>(), ["distance", "ranks", "/", "1", "40", "/", "40", "1"]);
}

#[test]
fn options_choose_the_partner_sections() {
    let with = |options: Options| {
        let mut profile = ring(2);
        profile.job.options = options;
        text_of(&profile)
    };
    let usual = with(Options::default());
    assert_eq!(after(&usual, "Detailed partner data"), ["Size of COMM_WORLD\t2", "0:1", "1:0"]);
    assert_eq!(after(&usual, "Data volume for each rank:"), ["0\t1\t80,", "1\t0\t80,"]);
    let coo = with(Options { volume_layout: VolumeLayout::Coo, partner_list_ranks: 1, ..Options::default() });
    assert_eq!(after(&coo, "Data volume for each rank in COO format"), ["0\t1\t80", "1\t0\t80"]);
    assert!(!coo.contains("Detailed partner data"));
    let bare = with(Options { partners: false, volumes: false, ..Options::default() });
    assert!(!bare.contains("1-norm distance") && !bare.contains("Data volume"));
    // pbdPROF takes all from the heading of the details to two lines before this one for routines.
    let details = after(&bare, "Details for each MPI routine");
    let end = format!("{}\n\nSummary of target processes for point-to-point", details[details.len() - 1]);
    assert!(bare.contains(&end), "{bare}");
}

#[test]
fn user_text_cannot_forge_a_line() {
    let forged = "x\nProcesses:\t99\x1b[2J";
    let mut profile = profile((0..4).map(|rank| {
        let mut ledger = varied(rank);
        (ledger.process.host, ledger.process.mpi) = (forged.into(), forged.into());
        ledger.process.command.push(forged.into());
        ledger.region(forged, 0, 1, 0.1);
        ledger.communicator(9, forged, Calls::new("MPI_Comm_dup", 3, 1, 0.0), 4, None);
        ledger
    }));
    name_lines(&mut profile, forged);
    let text = text_of(&profile);
    assert!(!text.contains('\x1b') && text.matches("\nProcesses:").count() == 1);
}

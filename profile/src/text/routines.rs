//! The three tables of routines, and the block of details for each routine.

use super::figures::{digit_string, exact_mean, significant};
use super::heading::extremes;
use super::table::Columns;
use crate::bins::upper_edge;
use crate::model::{Kind, Profile, Routine, Spread};
use crate::words;
use std::io::{self, Write};

const TIMES: [&str; 5] = ["<Routine", "Calls", "ave time", "min time", "max time"];
const LENGTHS: [&str; 3] = ["ave len", "min len", "max len"];
const SYNC: [&str; 3] = ["ave sync", "min sync", "max sync"];
const SIZES: [&str; 2] = ["<Calls by message size", "<% data by message size"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Synchronizing,
    Sized,
    Unsized,
}

/// Communicator constructors synchronize too, but FPMPI-2's place for them is the last table.
fn group(name: &str, routine: &Routine) -> Group {
    let synchronizing = routine.kind == Kind::Synchronizing || routine.sync_s.is_some();
    match routine.sized {
        sized if synchronizing && (sized || name == "MPI_Barrier") => Group::Synchronizing,
        true => Group::Sized,
        false => Group::Unsized,
    }
}

fn times(profile: &Profile, spread: &Spread<f64>) -> [String; 3] {
    [profile.mean(spread.sum), spread.min, spread.max].map(|seconds| format!("{seconds:.6}"))
}

pub fn write_tables(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut tables = [
        Columns::new(&[&TIMES[..], &LENGTHS, &SYNC, &SIZES].concat()),
        Columns::new(&[&TIMES[..], &LENGTHS, &SIZES].concat()),
        Columns::new(&TIMES),
    ];
    for (name, routine) in &profile.routines {
        let (group, name) = (group(name, routine), words::safe(name));
        let mut cells = vec![name.to_string(), routine.calls.sum.to_string()];
        cells.extend(times(profile, &routine.time_s));
        if group != Group::Unsized {
            let length = routine.length();
            let mean = exact_mean(length.sum, profile.ranks.len());
            cells.extend([mean, exact_mean(length.min, 1), exact_mean(length.max, 1)]);
            if group == Group::Synchronizing {
                cells.extend(routine.sync_s.map_or(["-"; 3].map(String::from), |sync| times(profile, &sync)));
            }
            cells.extend([&routine.messages_by_bin, &routine.bytes_by_bin].map(digit_string));
        }
        let table = &mut tables[group as usize];
        table.row(cells);
        for (on, calls) in [("MPI_COMM_WORLD", routine.calls_on_world), ("MPI_COMM_SELF", routine.calls_on_self)] {
            if calls > 0 {
                table.row([format!("{name}({on})"), calls.to_string()]);
            }
        }
    }
    for table in tables.iter().filter(|table| !table.is_empty()) {
        writeln!(out)?;
        table.write(out)?;
    }
    Ok(())
}

/// Parsers skip exactly four lines after the first.
const DETAILS_HEADING: &str = "
Details for each MPI routine
                    Each rank's total of all its calls:
                    the mean over ranks, then the           Calls by message size,
                    greatest and whose that is              from 0 B to over 1 GiB
                            mean        greatest [rank]     0........K........M........G.
";

pub fn write_details(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(DETAILS_HEADING.as_bytes())?;
    let mut routines: Vec<_> = profile.routines.iter().collect();
    routines.sort_by_key(|(name, routine)| group(name, routine));
    let partners = partners_line(profile);
    for (name, routine) in routines {
        writeln!(out, "{}:", words::safe(name))?;
        write_block(profile, routine, partners.as_deref(), out)?;
    }
    Ok(())
}

/// Partners are kept for each rank and not for each routine, and the line says so.
fn partners_line(profile: &Profile) -> Option<String> {
    let ((min, min_rank), (max, max_rank)) = extremes(profile, |rank| rank.partners);
    let mean = significant(profile.mean(profile.ranks.iter().map(|rank| f64::from(rank.partners)).sum()), 6);
    if max > 0 {
        Some(format!("{mean:>12} max {max}(at {max_rank}) min {min}(at {min_rank}) over all sends"))
    } else {
        None
    }
}

fn write_block(profile: &Profile, routine: &Routine, partners: Option<&str>, out: &mut dyn Write) -> io::Result<()> {
    let figures =
        |sum: f64, max: String, rank: u32| format!("{:>12} {max:>15} [{rank:>4}]", significant(profile.mean(sum), 6));
    let counts = |spread: &Spread<u64>| figures(spread.sum as f64, spread.max.to_string(), spread.max_rank);
    let seconds = |spread: &Spread<f64>| figures(spread.sum, significant(spread.max, 6), spread.max_rank);

    let sizes = if routine.sized { format!("     {}", digit_string(&routine.messages_by_bin)) } else { String::new() };
    writeln!(out, "\tCalls     : {}{sizes}", counts(&routine.calls))?;
    writeln!(out, "\tTime      : {}", seconds(&routine.time_s))?;
    if routine.sized {
        writeln!(out, "\tData Sent : {}", counts(routine.length()))?;
    }
    if let Some(sync) = &routine.sync_s {
        writeln!(out, "\tSyncTime  : {}", seconds(sync))?;
    }
    let mut label = "By bin";
    for (bin, &messages) in routine.messages_by_bin.iter().enumerate().filter(|&(_, &messages)| messages > 0) {
        let from = bin.checked_sub(1).and_then(upper_edge).map_or(0, |edge| edge + 1);
        let to = upper_edge(bin).unwrap_or(i64::MAX as u64);
        let (range, bytes) = (format!("{from}-{to}"), routine.bytes_by_bin[bin]);
        writeln!(out, "\t{label:<10}: {range:<17} messages {messages}, bytes {bytes}")?;
        label = "";
    }
    if let Some(partners) = partners.filter(|_| matches!(routine.kind, Kind::Send | Kind::SendReceive)) {
        writeln!(out, "\tPartners  : {partners}")?;
    }
    if let Some(latency) = &routine.latency {
        let [p50, p90, p99, max] = [latency.p50_s, latency.p90_s, latency.p99_s, latency.max_s].map(words::seconds);
        writeln!(out, "\tLatency   : p50 {p50}, p90 {p90}, p99 {p99}, max {max}")?;
    }
    if let Some(successful) = &routine.successful {
        writeln!(out, "\tSuccessful: {}", counts(successful))?;
    }
    Ok(())
}

//! The report's sentences: the verdict at the top, and the hang, findings, efficiencies and notes below.

use super::table::section;
use crate::analysis::share;
use crate::model::{Hang, Profile};
use crate::words::{self, percent, safe, seconds};
use std::io::{self, Write};

/// Sentences are broken into lines of about this length.
const WIDTH: usize = 110;
/// A hang lists this many places.
const MAX_GROUPS: usize = 40;

/// Writes a sentence after `lead`, with later lines indented to match.
fn paragraph(lead: &str, sentence: &str, out: &mut dyn Write) -> io::Result<()> {
    let mut line = String::from(lead);
    for word in safe(sentence).split(' ') {
        if line.len() > lead.len() && line.len() + word.len() > WIDTH {
            writeln!(out, "{}", line.trim_end())?;
            line = " ".repeat(lead.len());
        }
        line.extend([word, " "]);
    }
    writeln!(out, "{}", line.trim_end())
}

pub fn write_summary(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let analysis = &profile.analysis;
    writeln!(out)?;
    let mpi_s: f64 = profile.ranks.iter().map(|rank| rank.mpi_s).sum();
    match profile.called_routines().max_by(|a, b| a.1.time_s.sum.total_cmp(&b.1.time_s.sum)) {
        None => writeln!(out, "No completed MPI call was recorded.")?,
        Some((name, routine)) => {
            let (in_mpi, waiting) = (percent(analysis.mpi_share), percent(analysis.wait_share));
            // Only the first share includes the calls that never returned.
            let stuck = profile.ranks.iter().any(|rank| rank.in_call.is_some());
            let whole = if stuck { "the time in completed calls" } else { "the time in MPI" };
            writeln!(out, "The ranks spent {in_mpi} of the run in MPI, and {waiting} of {whole} was waiting.")?;
            let (time, part) = (seconds(profile.mean(routine.time_s.sum)), percent(share(routine.time_s.sum, mpi_s)));
            writeln!(out, "The top routine is {}: {time} for each rank, {part} of {whole}.", safe(name))?;
        }
    }
    if let Some(cause) = analysis.hang.as_ref().and_then(|hang| hang.causes.first()) {
        writeln!(out, "Why it stopped: {}", safe(cause))?;
    }
    if let Some(finding) = analysis.findings.first() {
        writeln!(out, "Main finding: {}", safe(&finding.summary))?;
    }
    if !profile.notes.is_empty() {
        writeln!(out, "See {} on these figures at the end.", words::counted(profile.notes.len() as u64, "note"))?;
    }
    Ok(())
}

pub fn write_diagnosis(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let analysis = &profile.analysis;
    if let Some(hang) = &analysis.hang {
        write_hang(hang, out)?;
    }
    section("Findings", out)?;
    if analysis.findings.is_empty() {
        writeln!(out, "None.")?;
    }
    for (number, finding) in (1..).zip(&analysis.findings) {
        writeln!(out, "{number}. {}", safe(&finding.summary))?;
        writeln!(out, "   At stake: {} for each rank.", seconds(finding.seconds))?;
        paragraph("   Evidence: ", &finding.evidence, out)?;
        paragraph("   Try:      ", &finding.advice, out)?;
    }
    if let Some(efficiency) = analysis.efficiency {
        section("Efficiency", out)?;
        for (name, value, meaning) in [
            ("Load balance", efficiency.load_balance, "the mean time outside MPI, over the greatest"),
            ("Communication", efficiency.communication, "the greatest time outside MPI, over the wall time"),
            ("Parallel", efficiency.parallel, "their product"),
        ] {
            writeln!(out, "{name:<13} {:>5}  {meaning}", percent(value))?;
        }
    }
    Ok(())
}

fn write_hang(hang: &Hang, out: &mut dyn Write) -> io::Result<()> {
    section("Where the ranks were", out)?;
    let (shown, rest) = hang.groups.split_at(hang.groups.len().min(MAX_GROUPS));
    for group in shown {
        writeln!(out, "{}: {}", words::ranks(&group.ranks), safe(&group.state))?;
    }
    if !rest.is_empty() {
        writeln!(out, "The JSON has {}.", words::counted(rest.len() as u64, "more place"))?;
    }
    if !hang.causes.is_empty() {
        section("Why they could not go on", out)?;
    }
    hang.causes.iter().try_for_each(|cause| writeln!(out, "- {}", safe(cause)))
}

pub fn write_notes(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    section("About this profile", out)?;
    writeln!(out, "MPI library: {}", safe(&profile.job.mpi.replace('\t', " ")))?;
    let init_s = profile.mean(profile.ranks.iter().map(|rank| rank.init_s).sum());
    writeln!(out, "Starting MPI took {} for each rank; that is not part of the wall time.", seconds(init_s))?;
    let cost_s = profile.mean(profile.ranks.iter().map(|rank| rank.profiler_s).sum());
    let part = percent(profile.analysis.profiler_share);
    writeln!(out, "Profiling cost an estimated {} for each rank, {part} of the run.", seconds(cost_s))?;
    profile.notes.iter().try_for_each(|note| writeln!(out, "Note: {}", safe(note)))
}

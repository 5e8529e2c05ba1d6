//! Lays out the report's sentences: the verdict at the top, and the hang, findings, efficiencies and notes below.

use super::table::{Columns, section};
use crate::model::{Hang, Profile};
use crate::report::{moments, verdict};
use crate::words;
use std::io::{self, Write};

/// Sentences are broken into lines of at most this length.
const WIDTH: usize = 110;
/// A hang lists this many places.
const MAX_PLACES: usize = 40;
const MAX_TREE_ROWS: usize = 200;

/// Writes a sentence after `lead`, with later lines indented to match. Names stay whole, so that they can be searched for.
pub fn paragraph(lead: &str, sentence: &str, out: &mut dyn Write) -> io::Result<()> {
    let indent = " ".repeat(lead.len());
    let options = words::wrapping(WIDTH).initial_indent(lead).subsequent_indent(&indent).break_words(false);
    writeln!(out, "{}", textwrap::fill(sentence, options))
}

pub fn write_summary(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "\n{}", verdict::overview(profile).join("\n"))?;
    if let Some(cause) = verdict::hang_causes(profile).first() {
        writeln!(out, "Why it stopped: {cause}")?;
    }
    if let Some(finding) = verdict::findings(profile).first() {
        writeln!(out, "Main finding: {}", finding.summary)?;
    }
    match verdict::notes(profile).len() as u64 {
        0 => Ok(()),
        notes => writeln!(out, "See {} on these figures at the end.", words::counted(notes, "note")),
    }
}

pub fn write_diagnosis(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    if let Some(hang) = &profile.analysis.hang {
        write_hang(profile, hang, out)?;
    }
    section("Findings", out)?;
    let findings = verdict::findings(profile);
    if findings.is_empty() {
        writeln!(out, "None.")?;
    }
    for (number, finding) in (1..).zip(&findings) {
        writeln!(out, "{number}. {}", finding.summary)?;
        writeln!(out, "   At stake: {}.", verdict::stake(profile, finding))?;
        paragraph("   Evidence: ", &finding.evidence, out)?;
        paragraph("   Try:      ", &finding.advice, out)?;
    }
    if let Some(efficiencies) = verdict::efficiencies(profile) {
        section("Efficiency", out)?;
        for row in efficiencies {
            writeln!(out, "{:<13} {:>5}  {}", row.name, row.value, row.meaning)?;
        }
    }
    Ok(())
}

fn write_hang(profile: &Profile, hang: &Hang, out: &mut dyn Write) -> io::Result<()> {
    section("Where the ranks were", out)?;
    let places = verdict::hang_places(hang, MAX_PLACES);
    for row in places.named_rows() {
        writeln!(out, "{}: {}", row.text("Ranks"), row.text("Where they were"))?;
    }
    places.omission().iter().try_for_each(|omission| writeln!(out, "{omission}"))?;
    let causes = verdict::hang_causes(profile);
    if !causes.is_empty() {
        section("Why they could not go on", out)?;
    }
    causes.iter().try_for_each(|cause| writeln!(out, "- {cause}"))?;

    let tree = moments::hang_tree(&hang.tree, MAX_TREE_ROWS);
    if tree.rows.is_empty() {
        return Ok(());
    }
    section("The ranks by their call paths", out)?;
    let mut columns = Columns::new(&["<Ranks", "<Call path"]);
    tree.rows.iter().for_each(|row| columns.row(row.iter().map(|cell| "  ".repeat(cell.depth) + &cell.text)));
    columns.write("", out)?;
    tree.omission().iter().try_for_each(|omission| writeln!(out, "{omission}"))
}

pub fn write_notes(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    section("About this profile", out)?;
    writeln!(out, "{}", verdict::provenance(profile).join("\n"))?;
    verdict::notes(profile).iter().try_for_each(|note| writeln!(out, "Note: {note}"))
}

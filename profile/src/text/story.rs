//! Lays out the report model: its gist in the heading, and the whole story after FPMPI-2's part.
//!
//! Tables are indented, so that only FPMPI-2's have a routine's name in the first column.

use super::timeline;
use crate::model::Profile;
use crate::report::tree::{self, CallTree, Detail};
use crate::report::{Chapter, SUBJECTS, Table, budget, budget_words, facts, hang_tree, layout, ranks, verdict};
use crate::words;
use std::io::{self, Write};

/// No line is longer, unless one word is.
const WIDTH: usize = 120;
const INDENT: &str = "  ";

const BAR_LENGTH: usize = 100;
const TREE: Detail = Detail { rows: 30, width: 70 };
const HANG_PLACES: usize = 40;
const HANG_TREE_ROWS: usize = 200;

/// How many routines a region lists.
const REGION_ROWS: usize = 8;

/// Writes a sentence after `lead`, with later lines indented to match. Names stay whole, so that they can be searched for.
fn paragraph(lead: &str, sentence: &str, out: &mut dyn Write) -> io::Result<()> {
    if sentence.is_empty() {
        return Ok(());
    }
    let indent = " ".repeat(lead.len());
    let options = words::wrapping(WIDTH).initial_indent(lead).subsequent_indent(&indent).break_words(false);
    writeln!(out, "{}", textwrap::fill(sentence, options))
}

fn section(title: &str, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "\n{title}\n{}", "-".repeat(title.len()))
}

fn rows(table: Table, indent: &str, out: &mut dyn Write) -> io::Result<()> {
    if table.rows.is_empty() {
        return Ok(());
    }
    let omission = table.omission();
    for line in
        layout::lines(&table.without_empty_columns(), WIDTH - indent.len(), |_, text| text).into_iter().chain(omission)
    {
        writeln!(out, "{indent}{line}")?;
    }
    Ok(())
}

/// A table under its title and its explanation. One with breakdowns shows those in place of its rows.
fn table(title: &str, table: Table, out: &mut dyn Write) -> io::Result<()> {
    paragraph("", format!("{title}{}", table.about.join(" ")).trim_end(), out)?;
    if table.breakdowns.is_empty() {
        return rows(table, INDENT, out);
    }
    let omission = table.omission().unwrap_or_default();
    for breakdown in table.breakdowns {
        paragraph(INDENT, &breakdown.headline, out)?;
        rows(breakdown.table.first(REGION_ROWS), &INDENT.repeat(3), out)?;
    }
    paragraph(INDENT, &omission, out)
}

/// Each of these lines stays whole, for `grep`.
pub fn write_summary(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "\n{}", budget::headline(profile))?;
    if let Some(cause) = verdict::hang_causes(profile).first() {
        writeln!(out, "Why it stopped: {cause}")?;
    }
    if let Some(warning) = profile.analysis.warnings.first() {
        writeln!(out, "Warning: {}", words::safe(&warning.summary))?;
    }
    if let Some(finding) = verdict::findings(profile).first() {
        writeln!(out, "Main finding: {}", finding.summary)?;
    }
    match verdict::notes(profile).len() as u64 {
        0 => Ok(()),
        notes => writeln!(out, "See {} on these figures at the end.", words::counted(notes, "note")),
    }
}

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    what_happened(profile, out)?;
    where_the_time_went(profile, out)?;
    what_to_change(profile, out)?;
    for which in Chapter::ALL {
        let blocks = chapter(profile, which)?;
        if !blocks.is_empty() {
            section(which.title(), out)?;
            out.write_all(&blocks.join(&b'\n'))?;
        }
    }
    section("About this profile", out)?;
    paragraph(
        "",
        "Times are means over all ranks unless a table says otherwise, and ~ marks one that is estimated or sampled.",
        out,
    )?;
    for line in verdict::provenance(profile) {
        paragraph("", &line, out)?;
    }
    for note in verdict::notes(profile) {
        paragraph("Note: ", &note, out)?;
    }
    Ok(())
}

fn what_happened(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let Some(incompleteness) = verdict::incompleteness(profile) else { return Ok(()) };
    section("What happened", out)?;
    paragraph("", &incompleteness, out)?;
    for cause in verdict::hang_causes(profile) {
        paragraph("Why: ", &cause, out)?;
    }
    let Some(hang) = profile.analysis.hang.as_ref().filter(|hang| !hang.groups.is_empty()) else { return Ok(()) };
    writeln!(out, "Where the ranks were:")?;
    let places = verdict::hang_places(hang, HANG_PLACES);
    for row in places.named_rows() {
        paragraph(INDENT, &format!("{}: {}", row.text("Ranks"), row.text("Where they were")), out)?;
    }
    paragraph(INDENT, &places.omission().unwrap_or_default(), out)?;
    if !hang.tree.is_empty() {
        table("The ranks by their call paths:", hang_tree::table(&hang.tree, HANG_TREE_ROWS), out)?;
    }
    Ok(())
}

fn where_the_time_went(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let slices = budget::slices(profile);
    if slices.is_empty() {
        return Ok(());
    }
    section("Where the time went", out)?;
    let lengths = slices.iter().zip(budget::bar_lengths(&slices, BAR_LENGTH));
    let bar: String = lengths.flat_map(|(slice, length)| std::iter::repeat_n(slice.mark(), length)).collect();
    writeln!(out, "{INDENT}|{bar}|")?;
    rows(budget::table(profile), INDENT, out)?;
    paragraph("", &budget_words::faster_network(profile).unwrap_or_default(), out)
}

fn what_to_change(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let (advice, healthy) = (verdict::advice(profile), verdict::without_findings(profile));
    if advice.is_empty() && healthy.is_none() {
        return Ok(());
    }
    section("What to change", out)?;
    for item in advice {
        paragraph(&format!("{}: ", item.label), &item.summary, out)?;
        paragraph("  Saving:   ", &item.saving, out)?;
        paragraph("  Evidence: ", &item.evidence, out)?;
        paragraph("  Try:      ", &item.advice, out)?;
    }
    paragraph("", &healthy.unwrap_or_default(), out)
}

/// The chapter's blocks of lines. It has none if there is nothing to say.
fn chapter(profile: &Profile, chapter: Chapter) -> io::Result<Vec<Vec<u8>>> {
    let mut tables = Vec::new();
    if chapter == Chapter::Code {
        let callers = tree::table(profile, &CallTree::of(profile, &ranks::late(profile)), TREE);
        tables.push((String::new(), callers.without(&["Calls", "Data"])));
    }
    for subject in SUBJECTS.iter().filter(|subject| subject.chapter == chapter) {
        tables.extend(subject.for_text(profile).map(|rows| (format!("{}. ", subject.title), rows)));
    }
    if chapter == Chapter::Ranks {
        tables.extend(timeline::table(profile).map(|rows| ("Timeline. ".into(), rows)));
    }

    let mut gist = Vec::new();
    // The table of ranks says what a chart of them would.
    for fact in facts::of(profile, chapter).into_iter().filter(|fact| fact.chart.is_empty()) {
        paragraph(&format!("{}: ", fact.name), &fact.text, &mut gist)?;
    }
    let mut blocks = vec![gist];
    for (title, rows) in tables.into_iter().filter(|(_, table)| !table.rows.is_empty()) {
        let mut block = Vec::new();
        table(&title, rows, &mut block)?;
        blocks.push(block);
    }
    blocks.retain(|block| !block.is_empty());
    Ok(blocks)
}

//! One screen on where a job's time went.

use super::terminal::{ALARM, FAINT, STRONG, Screen, TRANSFER, WAITING, clipped, sparkline, styled};
use clap::builder::styling::Style;
use fpmpi_profile::model::Profile;
use fpmpi_profile::report::figures::Split;
use fpmpi_profile::report::{Chapter, SUBJECTS, calls, facts, moments, verdict};
use fpmpi_profile::words::{self, percent};

/// How many of each are shown.
const FINDINGS: usize = 3;
const HANG_PLACES: usize = 8;
const HANG_TREE_ROWS: usize = 30;
const NOTES: usize = 3;
const COLUMNS: usize = 7;

const PLAIN: Style = Style::new();

pub fn summary(profile: &Profile, width: usize) -> String {
    let mut screen = Screen::new(width);
    screen.line(styled(STRONG, clipped(&words::command(&profile.job.command), width)));
    screen.line(styled(FAINT, clipped(&verdict::job_line(profile), width)));
    unfinished(profile, &mut screen);
    headline(profile, &mut screen);
    // Why a job hung must not scroll away behind how well it ran.
    let brief = !verdict::hang_causes(profile).is_empty();
    findings(profile, brief, &mut screen);
    for subject in SUBJECTS.iter().filter(|subject| !brief || subject.chapter == Chapter::Routines) {
        if let Some(table) = subject.of(profile, subject.summary_rows) {
            screen.table(&table.only(subject.summary_columns).without_empty_columns().first_columns(COLUMNS));
        }
    }
    if !brief {
        screen.table(&facts::sizes(profile));
        screen.gap();
        for fact in facts::facts(profile) {
            let text = format!("{} {}", sparkline(fact.chart), fact.text);
            screen.paragraph(&format!("{:<12}", fact.name), PLAIN, text.trim_start());
        }
    } else {
        screen.gap();
    }
    closing(profile, &mut screen);
    screen.finish()
}

fn more(screen: &mut Screen, all: usize, shown: usize, noun: &str) {
    if all > shown {
        let rest = words::counted((all - shown) as u64, &format!("more {noun}"));
        screen.line(styled(FAINT, format!("The text and HTML reports have {rest}.")));
    }
}

fn unfinished(profile: &Profile, screen: &mut Screen) {
    let Some(reason) = verdict::incompleteness(profile) else { return };
    screen.gap();
    screen.paragraph("", ALARM, &format!("This profile is incomplete. {reason}"));
    let Some(hang) = &profile.analysis.hang else { return };
    for row in verdict::hang_places(hang, HANG_PLACES).named_rows() {
        screen.paragraph("  ", PLAIN, &format!("{}: {}", row.text("Ranks"), row.text("Where they were")));
    }
    more(screen, hang.groups.len(), HANG_PLACES, "place");
    if !hang.tree.is_empty() {
        screen.table(&moments::hang_tree(&hang.tree, HANG_TREE_ROWS));
        more(screen, hang.tree.len(), HANG_TREE_ROWS, "frame");
        screen.gap();
    }
    let causes = verdict::hang_causes(profile);
    causes.iter().take(FINDINGS).for_each(|cause| screen.paragraph("Why: ", STRONG, cause));
    more(screen, causes.len(), FINDINGS, "cause");
}

fn headline(profile: &Profile, screen: &mut Screen) {
    // The marks differ as well as the colours, so that the bar reads without colour.
    const LOOKS: [(&str, Style); 4] = [("░", FAINT), ("▒", TRANSFER), ("█", WAITING), ("▓", ALARM)];
    screen.gap();
    screen.paragraph("", STRONG, &verdict::headline(profile));
    let length = screen.width.min(80) as f64;
    let (mut bar, mut key, mut before) = (String::new(), Vec::new(), 0.0);
    for ((part, name), (mark, style)) in Split::of_job(profile).parts().into_iter().zip(Split::NAMES).zip(LOOKS) {
        if part > 0.0 {
            let marks = ((before + part) * length).round() - (before * length).round();
            bar += &styled(style, mark.repeat(marks as usize));
            key.push(format!("{} {name} {}", styled(style, mark), percent(part)));
            before += part;
        }
    }
    screen.line(bar);
    let per_line = if screen.width < 80 { 3 } else { 4 };
    key.chunks(per_line).for_each(|line| screen.line(line.join("  ")));
}

fn findings(profile: &Profile, brief: bool, screen: &mut Screen) {
    let findings = verdict::findings(profile);
    screen.gap();
    for (number, finding) in (1..).zip(findings.iter().take(FINDINGS)) {
        screen.paragraph(&format!("{number}. "), WAITING, &finding.summary);
        if number == 1 && !brief {
            screen.paragraph("   ", PLAIN, &finding.evidence);
            screen.paragraph("   Try: ", PLAIN, &finding.advice);
        }
    }
    more(screen, findings.len(), FINDINGS, "finding");
}

fn closing(profile: &Profile, screen: &mut Screen) {
    let notes = verdict::notes(profile);
    notes.iter().take(NOTES).for_each(|note| screen.paragraph("Note        ", PLAIN, note));
    more(screen, notes.len(), NOTES, "note");
    let cost = match profile.analysis.profiler_share {
        0.0 => String::new(),
        part => format!(" Profiling cost: {} of the run.", percent(part)),
    };
    screen.gap();
    screen.paragraph("", FAINT, &format!("Times are per rank; ~ marks an estimate.{cost}"));
    calls::about_threads(profile).iter().for_each(|sentence| screen.paragraph("", FAINT, sentence));
}

//! One screen on where a job's time went.

use super::terminal::{ALARM, FAINT, STRONG, Screen, TRANSFER, WAITING, sparkline, styled};
use clap::builder::styling::{AnsiColor, Style};
use fpmpi_profile::model::{Part, Profile};
use fpmpi_profile::report::facts::Fact;
use fpmpi_profile::report::tree::{self, CallTree, Detail};
use fpmpi_profile::report::{Chapter, budget, budget_words, calls, facts, hang_tree, ranks, regions, verdict};
use fpmpi_profile::words::{self, clipped, percent};

/// The tree of callers gets the lines that the rest leaves of a screen, within bounds.
const SCREEN_LINES: usize = 30;
const TREE_ROWS: (usize, usize) = (6, 12);

/// Where the screen is full, these give way in this order. The text and the page have them.
const DISPENSABLE_FACTS: [&str; 6] = ["Settings", "Cores", "Efficiency", "Memory", "Sends", "Waited for"];

/// How many of each are shown.
const CAUSES: usize = 3;
const FINDINGS: usize = 3;
const WARNINGS: usize = 3;
const HANG_PLACES: usize = 8;
const HANG_TREE_ROWS: usize = 30;
const REGIONS: usize = 3;
const NOTES: usize = 3;

const PLAIN: Style = Style::new();

pub fn summary(profile: &Profile, width: usize) -> String {
    let mut screen = Screen::new(width);
    screen.line(styled(STRONG, clipped(&words::command(&profile.job.command), width)));
    screen.line(styled(FAINT, clipped(&verdict::job_line(profile), width)));
    what_happened(profile, &mut screen);
    where_the_time_went(profile, &mut screen);
    // Why a job hung must not scroll away behind how well it ran.
    let brief = !verdict::hang_causes(profile).is_empty();
    what_to_change(profile, brief, &mut screen);

    screen.gap();
    if brief {
        closing(profile, &mut screen);
        return screen.finish();
    }

    // The tree also has its headings and an empty line.
    let room = SCREEN_LINES.saturating_sub(screen.lines() + 2);
    let mut facts: Vec<_> = Chapter::ALL.into_iter().flat_map(|chapter| facts::of(profile, chapter)).collect();
    let mut ending = after_the_tree(profile, &facts, width);
    for name in DISPENSABLE_FACTS {
        if ending.lines() + TREE_ROWS.0 > room {
            facts.retain(|fact| fact.name != name);
            ending = after_the_tree(profile, &facts, width);
        }
    }
    which_code(profile, room.saturating_sub(ending.lines()).clamp(TREE_ROWS.0, TREE_ROWS.1), &mut screen);
    screen.finish() + &ending.finish()
}

fn after_the_tree(profile: &Profile, facts: &[Fact], width: usize) -> Screen {
    let mut screen = Screen::new(width);
    for table in [regions::regions(profile, REGIONS), regions::phases(profile, REGIONS)] {
        screen.table(&table.only(&["Region", "Phase", "Time", "In MPI", "Top routine"]).without_empty_columns());
    }
    screen.gap();
    for fact in facts {
        let text = format!("{} {}", sparkline(fact.chart.iter().copied()), fact.text);
        screen.paragraph(&format!("{:<12}", fact.name), PLAIN, text.trim_start());
    }
    closing(profile, &mut screen);
    screen
}

fn more(screen: &mut Screen, all: usize, shown: usize, noun: &str) {
    if all > shown {
        let rest = words::counted((all - shown) as u64, &format!("more {noun}"));
        screen.line(styled(FAINT, format!("The text and HTML reports have {rest}.")));
    }
}

fn what_happened(profile: &Profile, screen: &mut Screen) {
    let Some(reason) = verdict::incompleteness(profile) else { return };
    screen.gap();
    screen.paragraph("", ALARM, &format!("This profile is incomplete. {reason}"));
    let causes = verdict::hang_causes(profile);
    for cause in causes.iter().take(CAUSES) {
        screen.paragraph("Why: ", STRONG, cause);
    }
    more(screen, causes.len(), CAUSES, "cause");
    let Some(hang) = &profile.analysis.hang else { return };
    screen.gap();
    for row in verdict::hang_places(hang, HANG_PLACES).named_rows() {
        screen.paragraph("  ", PLAIN, &format!("{}: {}", row.text("Ranks"), row.text("Where they were")));
    }
    more(screen, hang.groups.len(), HANG_PLACES, "place");
    screen.table(&hang_tree::table(&hang.tree, HANG_TREE_ROWS));
    more(screen, hang.tree.len(), HANG_TREE_ROWS, "frame");
}

/// The marks differ as well as the colours, so that the bar reads without colour.
fn look(part: Option<Part>) -> (&'static str, Style) {
    match part {
        Some(Part::Computing) => ("░", FAINT),
        Some(Part::FileIo) => ("▚", AnsiColor::Green.on_default()),
        Some(Part::Blocked) => ("▄", AnsiColor::Magenta.on_default()),
        Some(Part::Queued) => ("▀", AnsiColor::Blue.on_default()),
        Some(Part::Transfer) => ("▒", TRANSFER),
        Some(Part::Waiting) => ("█", WAITING),
        Some(Part::Paused | Part::Other) => ("·", FAINT),
        None => ("▓", ALARM),
    }
}

fn where_the_time_went(profile: &Profile, screen: &mut Screen) {
    screen.gap();
    screen.paragraph("", STRONG, &budget::headline(profile));
    let slices = budget::slices(profile);
    if slices.is_empty() {
        return;
    }
    let (mut bar, mut key, mut used) = (String::new(), String::new(), 0);
    for (slice, length) in slices.iter().zip(budget::bar_lengths(&slices, screen.width.min(80))) {
        let ((mark, style), label) = (look(slice.part), slice.label());
        bar += &styled(style, mark.repeat(length));
        if used + 2 + label.len() > screen.width {
            (key, used) = (key.trim_end().to_owned() + "\n", 0);
        }
        key += &format!("{} {label}  ", styled(style, mark));
        used += label.len() + 4;
    }
    screen.line(bar);
    screen.line(key);
    // A finding names the cause better.
    let causes = budget::causes_of_waiting(profile).filter(|_| profile.analysis.findings.is_empty());
    let sentences: Vec<_> = causes.into_iter().chain(budget_words::faster_network(profile)).collect();
    if !sentences.is_empty() {
        screen.paragraph("", PLAIN, &sentences.join(" "));
    }
}

fn what_to_change(profile: &Profile, brief: bool, screen: &mut Screen) {
    screen.gap();
    let (warnings, findings): (Vec<_>, _) = verdict::advice(profile).into_iter().partition(|item| item.is_warning);
    for (items, most, style, noun) in [(warnings, WARNINGS, ALARM, "warning"), (findings, FINDINGS, WAITING, "finding")]
    {
        for (index, item) in items.iter().take(most).enumerate() {
            let lead = format!("{}: ", item.label);
            screen.paragraph(&lead, style, &item.summary);
            if index == 0 && !brief && !item.advice.is_empty() {
                screen.paragraph(&format!("{:>1$}", "Try: ", lead.len()), PLAIN, &item.advice);
            }
        }
        more(screen, items.len(), most, noun);
    }
    if let Some(sentence) = verdict::without_findings(profile) {
        screen.paragraph("", PLAIN, &sentence);
    }
}

fn which_code(profile: &Profile, rows: usize, screen: &mut Screen) {
    /// What a column of figures takes, with its gap.
    const FIGURE_WIDTH: usize = 10;
    let late = if screen.width < 80 { Vec::new() } else { ranks::late(profile) };
    let tree = CallTree::of(profile, &late);
    // The late rank's times take the place of the mean.
    let (omitted, figures) = if tree.chosen.is_empty() { ("", 3) } else { ("Time", 4) };
    let table = tree::table(profile, &tree, Detail { rows, width: screen.width - figures * FIGURE_WIDTH + 2 });
    screen.table(&table.without(&["Calls", "Data", "Not returned", omitted]).without_empty_columns());
    screen.gap();
}

fn closing(profile: &Profile, screen: &mut Screen) {
    let notes = verdict::notes(profile);
    for note in notes.iter().take(NOTES) {
        screen.paragraph("Note        ", PLAIN, note);
    }
    more(screen, notes.len(), NOTES, "note");
    let cost = match profile.analysis.profiler_share {
        0.0 => String::new(),
        part => format!(" Profiling cost {} of the run.", percent(part)),
    };
    let threads = calls::about_threads(profile).map(|sentence| format!(" {sentence}")).unwrap_or_default();
    screen.paragraph("", FAINT, &format!("Times are per rank; ~ marks an estimate.{cost}{threads}"));
}

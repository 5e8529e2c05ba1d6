//! What the page says first, and that it can be read at both widths, for jobs of each shape.

use crate::browser::{Browser, DESKTOP, PHONE};
use crate::page::{FAULTS, page, tab_to};
use fpmpi_profile::synthetic::{self, Builder, Calls, SampledPath};
use fpmpi_tests::{Profile, root};
use serde_json::json;
use std::fs;

/// Two nodes, regions and one-sided traffic; in `hung.json` also a hang and a missing rank.
fn fixture(name: &str) -> Profile {
    serde_json::from_slice(&fs::read(root().join("tools/cli/tests/fixtures").join(name)).unwrap()).unwrap()
}

/// A line of 100 ranks, in which each waits for its neighbour on the side of rank 77. That one sleeps for 4 s of 10.
fn chain() -> Profile {
    let mut profile = synthetic::profile((0..100).map(|rank| {
        let mut ledger = Builder::new(rank, 100, 10.0);
        ledger.with_code(0);
        let late_rank = (rank != 77).then(|| if rank < 77 { rank + 1 } else { rank - 1 });
        let (routine, wait_s) = ("MPI_Recv", if rank == 77 { 0.0 } else { 4.0 });
        let (seen_s, compute_s) = (wait_s + 0.1, 9.9 - wait_s);
        ledger.calls(Calls { wait_s, late_rank, compute_s, ..Calls::new(routine, 10, 100, seen_s) });
        ledger.path(SampledPath {
            routine,
            frames: &[10, 90],
            seen_s,
            wait_s,
            intervals: &[(100, compute_s / 100.0)],
            ..SampledPath::default()
        });
        ledger
    }));
    synthetic::name_lines(&mut profile, "line.c");
    profile
}

/// The width of the first flame box whose label starts so, as a percentage of its graph.
fn box_width(browser: &mut Browser, graph: &str, label: &str) -> u64 {
    let script = format!(
        "(box => box ? Math.round(100 * box.offsetWidth / box.parentElement.offsetWidth) : 0)
         (Array.from(document.querySelectorAll('{graph} button')).find((box) => box.textContent.startsWith('{label}')))"
    );
    browser.evaluate(&script).as_u64().unwrap()
}

fn the_origin_of_a_chain_is_named_everywhere(browser: &mut Browser) {
    browser.open(&page("report", &[chain()]));
    let finding = browser.texts(".finding h3").remove(0);
    assert!(finding.starts_with("Finding 1: ") && finding.to_lowercase().contains("rank 77"), "{finding}");
    let tallest = "Array.from(document.querySelectorAll('#late-ranks .bars i'))
        .reduce((best, bar) => bar.offsetHeight > best.offsetHeight ? bar : best).parentElement.dataset.tip";
    assert!(browser.evaluate(tallest).as_str().unwrap().starts_with("rank 77 on "));

    let [late, others] = [".finding .flame:first-child", ".finding .flame:last-child"];
    assert_eq!(browser.texts(".finding .flame button:first-child"), ["rank 77", "the mean of the other ranks"]);
    let widths = [late, others].map(|graph| ["outside MPI", "MPI_Recv"].map(|label| box_width(browser, graph, label)));
    assert_eq!(widths, [[99, 1], [59, 41]]);
    assert_eq!(box_width(browser, "#flame-graph", "outside MPI"), 59, "the graph has the whole run");
}

fn a_hang_shows_its_stuck_calls_first(browser: &mut Browser) {
    let mut profile = fixture("hung.json");
    for rank in &mut profile.ranks {
        rank.in_call.as_mut().unwrap().seconds += 990.0;
        rank.mpi_share = (rank.wall_s * rank.mpi_share + 990.0) / 1000.0;
        rank.wall_s = 1000.0;
    }
    browser.open(&page("report", &[profile]));
    assert!(browser.texts("#verdict > :first-child")[0].contains("Why: Deadlock of ranks 0-1"));
    assert_eq!(["MPI_Recv", "MPI_Allreduce"].map(|label| box_width(browser, "#flame-graph", label)), [66, 33]);
    assert_eq!(browser.texts("#code .tree tbody tr:first-child td")[..2], ["exchange > MPI_Recv at halo.c:47", "66%"]);
}

/// The tables that show no figure, or that are wider than the screen and do not say so.
const UNREADABLE_TABLES: &str = "Array.from(document.querySelectorAll('.scroll')).flatMap((scroller) => {
    const figure = scroller.querySelector('th:not(.text)');
    const cue = scroller.previousElementSibling;
    const name = scroller.querySelector('th').textContent;
    return [
        ...(figure?.getBoundingClientRect().right > scroller.getBoundingClientRect().right ? [`${name} shows no figure`] : []),
        ...(scroller.scrollWidth > scroller.clientWidth === cue.checkVisibility() ? [] : [`${name} has the wrong cue`]),
    ];
})";

const FOCUS_IS_IN_VIEW: &str = "((box) =>
    document.activeElement.contains(document.elementFromPoint(box.left + 2, box.top + box.height / 2))
)(document.activeElement.getBoundingClientRect())";

fn every_shape_of_job_is_readable(browser: &mut Browser) {
    let pages = [fixture("solver.json"), fixture("hung.json"), chain()].map(|profile| page("report", &[profile]));
    for screen in [DESKTOP, PHONE] {
        browser.resize(screen);
        for page in &pages {
            browser.open(page);
            assert_eq!(browser.texts("details.subject[open]").len(), 0, "details are folded");
            assert!(browser.screens() <= 4.0, "{} screens at {screen:?}", browser.screens());
            browser.unfold();
            assert_eq!(browser.evaluate(FAULTS), json!([]));
            assert_eq!(browser.evaluate(UNREADABLE_TABLES), json!([]), "{screen:?}");
        }
    }
    browser.open(&pages[0]);
    let titles = browser.texts("details.subject > summary");
    for title in ["Regions", "Locality", "One-sided volumes", "Declared topologies"] {
        assert!(titles.iter().any(|shown| shown == title), "no {title} in {titles:?}");
    }

    tab_to(browser, "[data-title=Routines] summary");
    browser.press("Enter");
    tab_to(browser, "[data-title=Routines] td");
    for key in ["ArrowRight"; 4].into_iter().chain(["ArrowLeft"; 4]) {
        browser.press(key);
        browser.press("Escape");
        assert_eq!(browser.evaluate(FOCUS_IS_IN_VIEW), true, "after {key}");
    }
}

#[test]
fn the_page_tells_the_story_first() {
    let mut browser = Browser::start();
    for step in
        [the_origin_of_a_chain_is_named_everywhere, a_hang_shows_its_stuck_calls_first, every_shape_of_job_is_readable]
    {
        step(&mut browser);
        assert_eq!(browser.complaints(), [""; 0]);
    }
}

//! The page by keyboard, by touch and on a narrow screen, for made-up jobs whose figures are known.

use crate::browser::{Browser, PHONE};
use fpmpi_profile::synthetic::{self, Builder, Calls, SampledPath};
use fpmpi_tests::{Job, Profile, command, root};
use serde_json::json;
use std::fs;

/// A ring in which rank 5 sends most, with reductions from two callers of one wrapper.
fn ring(ranks: u32) -> Profile {
    let mut profile = synthetic::profile((0..ranks).map(|rank| {
        let mut ledger = Builder::new(rank, ranks, 500.0);
        ledger.with_code(0);
        let sent = if rank == 5 { 9000 } else { 1000 };
        ledger.calls(Calls { sent, to: Some((rank + 1) % ranks), ..Calls::new("MPI_Send", 1, 1, 20.0) });
        ledger.calls(Calls { sent: 8, ..Calls::new("MPI_Allreduce", 2, 1000, 80.0) });
        for (frames, seen_s) in [([2, 30, 90], 60.0), ([2, 40, 90], 20.0)] {
            ledger.path(SampledPath { routine: "MPI_Allreduce", frames: &frames, seen_s, ..SampledPath::default() });
        }
        ledger
    }));
    synthetic::name_lines(&mut profile, "a_long_name_for_a_source_file.c");
    profile
}

/// The page that a subcommand makes of these profiles.
pub fn page(subcommand: &str, profiles: &[Profile]) -> String {
    let directory = tempfile::tempdir().unwrap();
    let save = |(index, profile)| {
        let path = directory.path().join(format!("{index}.json"));
        fs::write(&path, serde_json::to_vec(profile).unwrap()).unwrap();
        path
    };
    let paths: Vec<_> = profiles.iter().enumerate().map(save).collect();
    Job::command(command()).args([subcommand, "--format", "html"]).args(paths).run().stdout
}

pub fn tab_to(browser: &mut Browser, selector: &str) {
    let arrived = format!("document.activeElement.matches({selector:?})");
    let reached = (0..200).any(|_| {
        browser.press("Tab");
        browser.evaluate(&arrived) == true
    });
    assert!(reached, "the Tab key does not reach {selector}");
}

fn by_keyboard(browser: &mut Browser) {
    browser.open(&page("report", &[ring(8)]));
    browser.unfold();
    tab_to(browser, ".split i");
    assert_eq!(browser.tip().unwrap(), "outside MPI: 6.67 min for each rank");
    browser.press("Escape");
    assert_eq!(browser.tip(), None);

    tab_to(browser, ".flame button");
    for key in ["ArrowDown", "ArrowRight", "ArrowRight", "ArrowDown"] {
        browser.press(key);
    }
    assert!(browser.tip().unwrap().ends_with(".c:90\n60.0 s for each rank, 12% of the run"), "{:?}", browser.tip());
    browser.press("Enter");
    let widths = "Array.from(document.querySelectorAll('.flame button:not([hidden])'), (box) =>
        Math.round(100 * box.offsetWidth / box.parentElement.offsetWidth))";
    assert_eq!(browser.evaluate(widths), json!(vec![100; 4]), "only the chosen path is left");

    tab_to(browser, ".tree .fold");
    let shown = |browser: &mut Browser| browser.texts(".tree tbody tr:not([hidden])").len();
    assert_eq!(shown(browser), 5);
    browser.press("Enter");
    assert_eq!(shown(browser), 3);

    tab_to(browser, "#time-by-rank .bars div");
    browser.press("ArrowRight");
    assert!(browser.tip().unwrap().starts_with("rank 1 on "));

    tab_to(browser, "#matrix canvas");
    assert_eq!(browser.tip().unwrap(), "rank 5 to rank 6\n9,000 bytes in 1 message", "it starts at the heaviest");
    browser.press("ArrowUp");
    browser.press("ArrowLeft");
    assert_eq!(browser.tip().unwrap(), "rank 4 to rank 5\n1,000 bytes in 1 message");

    tab_to(browser, "[data-title=Routines] td");
    assert_eq!(browser.tip().unwrap(), "most: 80.0 s on rank 0\nleast: 80.0 s on rank 0");
    browser.press("ArrowDown");
    assert!(browser.tip().unwrap().starts_with("most: 20.0 s"));
    browser.press("ArrowRight");
    assert_eq!(browser.tip().unwrap(), "16,000 bytes");
}

/// How far in brightness the heaviest cell and a light one are from the paper.
const CONTRASTS: &str = "(() => {
    const picture = new OffscreenCanvas(1024, 1024).getContext('2d', { willReadFrequently: true });
    picture.drawImage(document.querySelector('#matrix canvas'), 0, 0);
    const brightness = ([red, green, blue]) => 0.3 * red + 0.6 * green + 0.1 * blue;
    const paper = brightness(getComputedStyle(document.body).backgroundColor.match(/\\d+/g));
    const cell = (row, column) => picture.getImageData(128 * column + 64, 128 * row + 64, 1, 1).data;
    return [cell(5, 6), cell(0, 1)].map((colour) => Math.abs(brightness(colour) - paper));
})()";

fn heavy_cells_stand_out(browser: &mut Browser) {
    for scheme in ["dark", "light"] {
        let features = [json!({ "name": "prefers-color-scheme", "value": scheme })];
        browser.call("Emulation.setEmulatedMedia", json!({ "features": features }));
        browser.settle();
        let [heavy, light]: [f64; 2] = serde_json::from_value(browser.evaluate(CONTRASTS)).unwrap();
        assert!(heavy > 180.0 && (20.0..heavy / 2.0).contains(&light), "{scheme}: {heavy} and {light}");
    }
}

fn the_busiest_pair_is_listed_and_sorting_starts_at_the_top(browser: &mut Browser) {
    const PAIRS: &str = "[data-title='Busiest pairs']";
    browser.open(&page("report", &[ring(200)]));
    browser.unfold();
    assert_eq!(browser.texts(&format!("{PAIRS} tbody tr:first-child td"))[..3], ["5", "6", "8.79 KiB"]);
    let scroller = format!("document.querySelector(\"{PAIRS} .scroll\")");
    assert_eq!(browser.evaluate(&format!("{scroller}.scrollTop = 900; {scroller}.scrollTop")), 900);
    browser.evaluate(&format!("{scroller}.querySelector('th button').click()"));
    assert_eq!(browser.evaluate(&format!("{scroller}.scrollTop")), 0);
    assert_eq!(browser.texts(&format!("{PAIRS} td"))[0], "99");
    assert_eq!(browser.texts("#time-by-rank .down span"), ["10 min", "5 min", "0 min"]);
}

/// What sticks out of the screen, is cut off, collides or is too small to read.
pub const FAULTS: &str = "(() => {
    const all = (selector) => Array.from(document.querySelectorAll(selector)).filter((each) => each.checkVisibility());
    const box = (element) => element.getBoundingClientRect();
    const labels = all('.across span');
    const collides = (label, at) =>
        labels[at + 1]?.parentElement === label.parentElement && box(labels[at + 1]).left < box(label).right;
    return [
        ...(document.documentElement.scrollWidth > screen.width ? ['the page scrolls sideways'] : []),
        ...all('.card .scroll').filter((table) => table.scrollWidth > table.clientWidth).map(() => 'a card is clipped'),
        ...labels.filter(collides).map((label) => `${label.textContent} collides`),
        ...all('svg text').filter((text) => box(text).height < 10).map((text) => `${text.textContent} is tiny`),
    ];
})()";

fn by_touch_on_a_phone(browser: &mut Browser) {
    browser.resize(PHONE);
    browser.call("Emulation.setTouchEmulationEnabled", json!({ "enabled": true }));
    browser.open(&page("report", &[ring(200)]));
    browser.unfold();
    assert_eq!(browser.evaluate(FAULTS), json!([]));
    let name_at = "const table = document.querySelector('[data-title=Routines] .scroll');
        table.scrollLeft = 150;
        [table.scrollLeft, table.querySelector('td').getBoundingClientRect().left - table.getBoundingClientRect().left]";
    assert_eq!(browser.evaluate(name_at), json!([150, 0]), "a row keeps its name");

    browser.tap("#code td[data-tip*=':30']", [0.5, 0.5]);
    assert!(browser.tip().unwrap().contains("a_long_name_for_a_source_file.c:30"));
    browser.evaluate("scrollBy(0, 20)");
    browser.settle();
    assert!(browser.tip().is_some(), "the details stay");
    browser.tap("#code h2", [0.5, 0.5]);
    assert_eq!(browser.tip(), None);

    let hung = fs::read(root().join("tools/cli/tests/fixtures/hung.json")).unwrap();
    browser.open(&page("report", &[serde_json::from_slice(&hung).unwrap()]));
    browser.unfold();
    assert_eq!(browser.evaluate(FAULTS), json!([]));
    browser.tap("#matrix canvas", [0.4, 0.9]);
    assert_eq!(browser.tip().unwrap(), "rank 3 to rank 1\nmissing: it left no ledger");
    browser.tap("#timeline canvas", [0.5, 0.9]);
    assert!(browser.tip().unwrap().ends_with("missing: it left no ledger"));

    browser.open(&page("scaling", &[ring(8), ring(16)]));
    assert_eq!(browser.texts("svg").len(), 3);
    assert_eq!(browser.evaluate(FAULTS), json!([]));
    browser.tap("svg circle", [0.5, 0.5]);
    assert_eq!(browser.tip().unwrap(), "measured on 8 ranks: 1");
}

/// One test, since starting a browser takes longest.
#[test]
fn the_page_works_without_a_mouse() {
    let mut browser = Browser::start();
    let steps = [
        by_keyboard,
        heavy_cells_stand_out,
        the_busiest_pair_is_listed_and_sorting_starts_at_the_top,
        by_touch_on_a_phone,
    ];
    for step in steps {
        step(&mut browser);
        assert_eq!(browser.complaints(), [""; 0]);
    }
}

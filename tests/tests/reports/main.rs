//! The reports of real jobs: the schema, the text, and the web page in a real browser.

mod browser;
mod names;
mod page;
mod story;

use browser::{Browser, DESKTOP, PHONE};
use fpmpi_profile::words;
use fpmpi_tests::{Job, Mpi, Outcome, command, each_mpi, root};
use serde_json::{Value, json};
use std::fs;
use std::path::Path;

/// What `fpmpi` prints in the directory of a job.
fn fpmpi(run: &Outcome, args: &[&str]) -> String {
    Job::command(command()).in_scratch(&run.scratch).args(args).run().stdout
}

/// Holds a file against the published schema, with Python's validator.
fn validate(profile: &Path) -> Outcome {
    let schema = root().join("schema/fpmpi_profile.schema.json");
    Job::command("/usr/bin/python3").args(["-m", "jsonschema", "--instance"]).args([profile, &schema]).outcome()
}

#[track_caller]
fn assert_valid_with_same_text(run: &Outcome) {
    let validation = validate(&run.path("fpmpi_profile.json"));
    assert!(validation.status.success(), "{validation}");
    assert_eq!(fpmpi(run, &["report", "--format", "text"]), run.text());
}

each_mpi! {
    fn profiles_are_valid_and_give_their_text_again(mpi) {
        assert_valid_with_same_text(&mpi.job(mpi.compile("all_pair.c"), 2).run());
        assert_valid_with_same_text(&mpi.job(mpi.compile("cannon.c"), 4).env("FPMPI_PROF_DESTVOL_OUTPUT", "coo").run());
    }
}

#[test]
fn the_schema_takes_the_fixed_fields_and_refuses_a_wrong_one() {
    let fixtures = root().join("tools/cli/tests/fixtures");
    for name in ["fixed_fields.json", "hung.json"] {
        let validation = validate(&fixtures.join(name));
        assert!(validation.status.success(), "{validation}");
    }
    let mut wrong: Value = serde_json::from_slice(&fs::read(fixtures.join("hung.json")).unwrap()).unwrap();
    wrong["edges"][0]["bytes"] = "many".into();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, wrong.to_string()).unwrap();
    let validation = validate(file.path());
    assert!(!validation.status.success() && validation.stderr.contains("'many' is not of type"), "{validation}");
}

#[test]
fn diff_follows_sites_into_another_build() {
    let mpi = Mpi::openmpi();
    let run = |flag| mpi.job(mpi.build("ring.c").flag("-g").flag(flag).finish(), 2).arg("5").run();
    let (before, after) = (run("-O0"), run("-O2"));
    let later = after.path("fpmpi_profile.txt");
    let changes: Value =
        serde_json::from_str(&fpmpi(&before, &["diff", ".", later.to_str().unwrap(), "-f", "json"])).unwrap();
    let sites = changes["sites"].as_array().unwrap();
    let exchange = sites.iter().find(|site| site["routine"] == "MPI_Sendrecv").unwrap();
    assert_eq!(exchange["calls"], json!({ "before": 10, "after": 10 }));
    assert_ne!(exchange["location"]["before"]["offset"], exchange["location"]["after"]["offset"]);
    assert!(sites.iter().all(|site| site["calls"]["before"] == site["calls"]["after"]), "{changes:#}");
}

/// Markup, quotes, an escape code and a formula, as the value of a variable that the input does not use.
const HOSTILE: &str = "=1+1\"'></title></script><img src=x onerror=alert(1)>\x1b[31m";

#[test]
fn the_reports_of_lammps_are_short() {
    let run = Mpi::openmpi().job("lmp", 2).args(["-in", "/usr/share/lammps/examples/melt/in.melt"]).run();
    // A note on sampling that the kernel refuses is not part of the report's usual length.
    let mut profile = run.profile();
    profile.notes.clear();
    fs::write(run.path("fpmpi_profile.json"), serde_json::to_vec(&profile).unwrap()).unwrap();

    let summary = Job::command(command()).in_scratch(&run.scratch).env("COLUMNS", "100").arg("report").run().stdout;
    assert!(summary.lines().count() <= 30, "{summary}");
    let text = fpmpi(&run, &["report", "--format", "text"]);
    let story = &text[text.find("\nWhere the time went\n").unwrap()..];
    assert!(story.lines().count() <= 100 && story.lines().all(|line| line.chars().count() <= 120), "{story}");
    let mut browser = Browser::start();
    for screen in [DESKTOP, PHONE] {
        browser.resize(screen);
        browser.open(&fpmpi(&run, &["report", "--format", "html"]));
        assert!(browser.screens() <= 4.0, "{} screens at {screen:?}", browser.screens());
    }
}

#[test]
fn the_page_of_lammps_works_in_a_browser() {
    let job = Mpi::openmpi().job("lmp", 4).args(["-in", "/usr/share/lammps/examples/melt/in.melt"]);
    let run = job.args(["-var", "unused", HOSTILE]).run();
    assert_valid_with_same_text(&run);
    let profile = run.profile();
    let mut browser = Browser::start();
    browser.open(&fpmpi(&run, &["report", "--format", "html"]));

    assert_eq!(browser.texts("h1"), [words::command(&profile.job.command)]);
    assert!(browser.texts("h1")[0].contains(r"<img src=x onerror=alert(1)>\u{1b}[31m"));
    assert_eq!(browser.texts("img").len(), 0);
    assert!(browser.texts("header + #verdict .verdict")[0].starts_with("The ranks spent "));
    browser.unfold();

    let mut routines: Vec<_> = profile.called_routines().collect();
    let mut shown_after_click_on = |title: &str| {
        let column = browser.texts("[data-title=Routines] th").iter().position(|heading| heading == title).unwrap() + 1;
        browser.click(&format!("[data-title=Routines] th:nth-child({column}) button"));
        browser.texts(&format!("[data-title=Routines] td:nth-child({column})"))
    };
    assert_eq!(shown_after_click_on("Routine"), routines.iter().map(|&(name, _)| name).collect::<Vec<_>>());
    routines.sort_by_key(|(_, routine)| routine.calls.sum);
    let calls: Vec<_> = routines.iter().map(|(_, routine)| words::count(routine.calls.sum)).collect();
    assert_eq!(shown_after_click_on("Calls"), calls.iter().rev().cloned().collect::<Vec<_>>());
    assert_eq!(shown_after_click_on("Calls"), calls);

    let middle = |rank: u32| (f64::from(rank) + 0.5) / 4.0;
    assert_eq!(profile.edges.len(), 8);
    for edge in &profile.edges {
        let (bytes, messages) = (words::count(edge.bytes), words::count(edge.messages));
        let expected = format!("rank {} to rank {}\n{bytes} bytes in {messages} messages", edge.from, edge.to);
        assert_eq!(browser.hover("#matrix canvas", [middle(edge.to), middle(edge.from)]), Some(expected));
    }
    assert!(browser.hover("#time-by-rank .bars", [middle(3), 0.5]).unwrap().starts_with("rank 3 on "));
    assert_eq!(browser.hover("#messages h2", [0.5, 0.5]), None);
    let opacities = "const picture = document.querySelector('#matrix canvas').getContext('2d');
        const pixels = picture.getImageData(0, 128, 1024, 1).data;
        [128, 384].map((x) => pixels[4 * x + 3])";
    assert_eq!(browser.evaluate(opacities), json!([0, 255]), "rank 0 sends to rank 1 and not to itself");

    let choose_second = "const select = document.querySelector('#messages select');
        select.selectedIndex = 1;
        select.dispatchEvent(new Event('change'));
        Array.from(document.querySelector('#histograms').children).flatMap((panel, at) => panel.checkVisibility() ? [at] : [])";
    assert_eq!(browser.evaluate(choose_second), json!([1]));

    for (media, scheme, paper) in [("screen", "light", 255), ("screen", "dark", 20), ("print", "dark", 255)] {
        let features = [json!({ "name": "prefers-color-scheme", "value": scheme })];
        browser.call("Emulation.setEmulatedMedia", json!({ "media": media, "features": features }));
        let colour = browser.evaluate("getComputedStyle(document.body).backgroundColor");
        assert!(colour.as_str().unwrap().starts_with(&format!("rgb({paper},")), "{media}, {scheme}: {colour}");
    }
    assert_eq!(browser.complaints(), [""; 0]);

    browser.open("<img src=absent.png><script>console.error('seen')</script>");
    let complaints = browser.complaints().concat();
    assert!(complaints.contains("seen") && complaints.contains("absent.png"), "the check is blind: {complaints}");
}

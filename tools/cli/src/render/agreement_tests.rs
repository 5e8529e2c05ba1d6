//! Every view of a random job gives the same figures, names the same ranks and marks the same estimates.
//!
//! What is expected comes from the job as it was made up, and what is shown is parsed from each view's output.

use super::Format;
use super::samples::{every_csv, plain, rendered};
use super::summary::summary;
use fastrand::Rng;
use fpmpi_profile::model::Profile;
use fpmpi_profile::report::sheets::SHEETS;
use fpmpi_profile::synthetic::{self, Builder, Calls, SampledPath};
use fpmpi_profile::words;
use std::collections::BTreeMap;

const WALL_S: f64 = 100.0;

/// Each routine is called from the line of its index plus one. Waits are measured in the first two.
const ROUTINES: [&str; 3] = ["MPI_Allreduce", "MPI_Barrier", "MPI_Recv"];

struct Site {
    /// Of each rank, beside its waiting.
    transfer_s: f64,
    /// Of each rank that is not late.
    wait_s: f64,
    /// One rank, or two that the others wait for equally.
    late: Vec<u32>,
}

struct Job {
    ranks: u32,
    sites: Vec<Site>,
}

impl Job {
    fn random(random: &mut Rng) -> Self {
        let ranks = random.choice([2, 4, 6, 10, 70]).unwrap();
        // Whole multiples of the ranks keep every mean exact, so that no view rounds the other way.
        let step_s = f64::from(ranks) / 128.0;
        let site = |_| {
            let mut late: Vec<_> =
                random.choose_multiple(0..ranks, if ranks > 2 && random.clone().bool() { 2 } else { 1 });
            late.sort();
            let most = (12.0 / step_s) as u32;
            let [transfer_s, wait_s] = [1, 2].map(|least| step_s * f64::from(random.u32(least..most)));
            Site { transfer_s, wait_s, late }
        };
        Self { ranks, sites: ROUTINES.map(site).into() }
    }

    fn wait_sum_s(&self, site: &Site) -> f64 {
        site.wait_s * f64::from(self.ranks - site.late.len() as u32)
    }

    fn time_sum_s(&self, site: &Site) -> f64 {
        site.transfer_s * f64::from(self.ranks) + self.wait_sum_s(site)
    }

    fn ledger(&self, rank: u32) -> Builder {
        let mut ledger = Builder::new(rank, self.ranks, WALL_S);
        ledger.with_code(0);
        let mut caused_s = 0.0;
        for ((line, routine), site) in (1..).zip(ROUTINES).zip(&self.sites) {
            let waiters_before = rank as usize - site.late.iter().filter(|&&late| late < rank).count();
            let late_rank = (!site.late.contains(&rank)).then(|| site.late[waiters_before % site.late.len()]);
            let wait_s = late_rank.map_or(0.0, |_| site.wait_s);
            let seen_s = site.transfer_s + wait_s;
            ledger.calls(Calls { wait_s, late_rank, ..Calls::new(routine, line, 100, seen_s) });
            ledger.path(SampledPath { routine, frames: &[line, 50], seen_s, wait_s, ..SampledPath::default() });
            if late_rank.is_none() && routine != "MPI_Recv" {
                caused_s += self.wait_sum_s(site) / site.late.len() as f64;
            }
        }
        ledger.caused_wait(caused_s);
        ledger
    }

    fn profile(&self) -> Profile {
        let mut profile = synthetic::profile((0..self.ranks).map(|rank| self.ledger(rank)));
        synthetic::name_lines(&mut profile, "a.c");
        profile
    }
}

/// Cells that are two or more spaces apart.
fn cells(line: &str) -> Vec<String> {
    line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).map(String::from).collect()
}

/// The rows of one of the text's tables, with its headings first.
fn text_table(text: &str, title: &str) -> Vec<Vec<String>> {
    let section = text.split_once(&format!("\n{title}\n")).unwrap().1.split("\n\n").next().unwrap();
    section.lines().filter(|line| line.starts_with("  ")).map(cells).collect()
}

/// Likewise for the summary's table whose first heading is `first`.
fn summary_table(summary: &str, first: &str) -> Vec<Vec<String>> {
    summary.split("\n\n").find(|block| block.starts_with(first)).unwrap().lines().map(cells).collect()
}

fn without_tags(markup: &str) -> String {
    let text: String = markup.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text)).collect();
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&")
}

fn page_table(page: &str, title: &str) -> Vec<Vec<String>> {
    let table = page.split_once(&format!("data-title=\"{title}\"")).unwrap().1.split_once("</table>").unwrap().0;
    let cells = |row: &str| row.replace("</th>", "</td>").split_inclusive("</td>").map(without_tags).collect();
    table.split("<tr>").skip(1).map(cells).collect()
}

fn csv_table(tables: &[String], name: &str) -> Vec<Vec<String>> {
    let table = &tables[SHEETS.iter().position(|sheet| sheet.name == name).unwrap()];
    csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(table.as_bytes())
        .deserialize()
        .map(Result::unwrap)
        .collect()
}

/// The cell under `heading` in the row that mentions `name`.
#[track_caller]
fn cell<'a>(table: &'a [Vec<String>], name: &str, heading: &str) -> &'a str {
    let column = table[0].iter().position(|title| title == heading).expect(heading);
    &table.iter().find(|row| row.iter().any(|cell| cell.starts_with(name))).expect(name)[column]
}

fn on_one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

struct Views {
    text: String,
    summary: String,
    page: String,
    csv: Vec<String>,
    folded: String,
}

fn check_sites(job: &Job, views: &Views) {
    let folded: BTreeMap<_, _> = views.folded.lines().map(|line| line.rsplit_once(' ').unwrap()).collect();
    let [text_sites, text_paths] = ["Call sites", "Call paths"].map(|title| text_table(&views.text, title));
    let [summary_routines, summary_sites] = ["Routine", "Call site"].map(|first| summary_table(&views.summary, first));
    let page = ["Routines", "Call sites", "Call paths"].map(|title| page_table(&views.page, title));
    for ((line, routine), site) in (1..).zip(ROUTINES).zip(&job.sites) {
        let (time_s, wait_s, ranks) = (job.time_sum_s(site), job.wait_sum_s(site), f64::from(job.ranks));
        let mark = if routine == "MPI_Recv" { "~" } else { "" };
        for table in [&text_sites, &text_paths, &summary_routines, &summary_sites].into_iter().chain(&page) {
            assert_eq!(cell(table, routine, "Time"), words::seconds(time_s / ranks), "{table:?}");
            assert_eq!(cell(table, routine, "Waiting"), format!("{mark}{}", words::seconds(wait_s / ranks)));
        }
        for table in ["routines", "sites", "paths"].map(|name| csv_table(&views.csv, name)) {
            for (heading, expected_s) in [("time_s", time_s), ("wait_s", wait_s)] {
                assert!(
                    (cell(&table, routine, heading).parse::<f64>().unwrap() - expected_s).abs() < 1e-6,
                    "{table:?}"
                );
            }
        }
        let microseconds: f64 = folded[&*format!("a.c:50;a.c:{line};{routine}")].parse().unwrap();
        assert!((microseconds - time_s * 1e6).abs() <= 1.0);

        let late = words::ranks(&words::ranges_of(site.late.iter().copied()));
        let late = format!("{late} ({})", if site.late.len() == 1 { "100%" } else { "50% each" });
        assert_eq!(cell(&summary_sites, routine, "Waited for"), late);
        assert_eq!(cell(&page[1], routine, "Waited for"), late);
        assert_eq!(cell(&text_sites, routine, "for rank"), late.split_once(' ').unwrap().1);
    }
}

/// Returns whether a finding named a rank.
fn check_verdict(job: &Job, profile: &Profile, views: &Views) -> bool {
    let prose = [on_one_line(&views.text), on_one_line(&views.summary), without_tags(&views.page)];
    let in_mpi_s: f64 = job.sites.iter().map(|site| job.time_sum_s(site)).sum();
    assert!((profile.analysis.mpi_share - in_mpi_s / WALL_S / f64::from(job.ranks)).abs() < 1e-6);
    let wait_s: f64 = job.sites.iter().map(|site| job.wait_sum_s(site)).sum();
    let estimated = if job.wait_sum_s(&job.sites[2]) > wait_s / 2.0 { "an estimated " } else { "" };
    let waiting = format!("in MPI, and {estimated}{} of ", words::percent(profile.analysis.wait_share));
    for view in &prose {
        assert!(view.contains(&format!("{} of the run ", words::percent(profile.analysis.mpi_share))), "{view}");
        assert!(view.contains(&waiting), "{waiting}: {view}");
        for (number, finding) in (1..=3).zip(&profile.analysis.findings) {
            assert!(view.contains(&format!("{number}. {}", finding.summary)), "{view}");
        }
    }
    for finding in &profile.analysis.findings {
        let stake = format!("At stake: {} of the run's 100 s.", words::seconds(finding.seconds));
        assert!(prose[0].contains(&stake) && prose[2].contains(&stake), "{stake}");
    }

    let (in_text, on_page) = (text_table(&views.text, "Late ranks"), page_table(&views.page, "Late ranks"));
    let ranks = |table: &[Vec<String>]| table[1..].iter().map(|row| row[0].clone()).collect::<Vec<_>>();
    assert_eq!(ranks(&in_text), ranks(&on_page));
    let Some(blamed) = profile.analysis.findings.iter().find_map(|finding| finding.rank) else { return false };
    assert_eq!(ranks(&in_text)[0], blamed.to_string());
    if let Some(line) = views.summary.lines().find(|line| line.starts_with("Waited for ")) {
        assert!(line.contains(&format!(" rank {blamed} (")), "{line}");
    }
    true
}

#[test]
fn all_views_agree() {
    let mut blamed = 0;
    for seed in 0..60 {
        // Shown only if the test fails.
        println!("seed {seed}");
        let job = Job::random(&mut Rng::with_seed(seed));
        let profile = job.profile();
        let views = Views {
            text: rendered(&profile, Format::Text),
            summary: plain(&summary(&profile, 120)),
            page: rendered(&profile, Format::Html),
            csv: every_csv(&profile),
            folded: rendered(&profile, Format::Folded),
        };
        check_sites(&job, &views);
        blamed += usize::from(check_verdict(&job, &profile, &views));
    }
    assert!(blamed >= 5, "only {blamed} jobs had a finding about a rank");
}

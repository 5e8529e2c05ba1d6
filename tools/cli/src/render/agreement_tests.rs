//! Every view of a random job gives the same figures, names the same ranks and marks the same estimates.
//!
//! What is expected comes from the job as it was made up, and what is shown is parsed from each view's output.

use super::Format;
use super::samples::{every_csv, plain, rendered};
use super::summary::summary;
use fastrand::Rng;
use fpmpi_profile::model::Profile;
use fpmpi_profile::report::csv_tables::CSV_TABLES;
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

/// The rows of the table in a text or a summary that has the column `last`, with its headings first. Its figures end
/// where their headings do.
fn aligned_table(view: &str, last: &str) -> Vec<Vec<String>> {
    let lines: Vec<_> =
        view.lines().skip_while(|line| !line.ends_with(last)).take_while(|line| !line.is_empty()).collect();
    let headings: Vec<_> = lines[0].split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect();
    let cells = |line: &&str| {
        let mut start = 0;
        let mut cell = |heading: &&str| {
            let end = if *heading == last {
                line.len()
            } else {
                start + lines[0][start..].find(heading).unwrap() + heading.len()
            };
            line[std::mem::replace(&mut start, end)..end].trim().to_owned()
        };
        headings.iter().map(&mut cell).collect()
    };
    lines.iter().map(cells).collect()
}

fn without_tags(markup: &str) -> String {
    let text: String = markup.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text)).collect();
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&")
}

fn page_table(page: &str, title: &str) -> Vec<Vec<String>> {
    let table = page.split_once(&format!("data-title=\"{title}\"")).unwrap().1.split_once("</table>").unwrap().0;
    let cells = |row: &str| row.replace("</th>", "</td>").split_inclusive("</td>").map(without_tags).collect();
    table.split("<tr").skip(1).map(|row| cells(row.split_once('>').unwrap().1)).collect()
}

fn csv_table(tables: &[String], name: &str) -> Vec<Vec<String>> {
    let table = &tables[CSV_TABLES.iter().position(|table| table.name == name).unwrap()];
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
    &table.iter().find(|row| row.iter().any(|cell| cell.contains(name))).expect(name)[column]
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
    let tables = [
        aligned_table(&views.text, "Code"),
        page_table(&views.page, "Tree of callers"),
        page_table(&views.page, "Routines"),
    ];
    let summary = aligned_table(&views.summary, "Code");
    for ((line, routine), site) in (1..).zip(ROUTINES).zip(&job.sites) {
        let (time_s, wait_s, ranks) = (job.time_sum_s(site), job.wait_sum_s(site), f64::from(job.ranks));
        let mark = if routine == "MPI_Recv" { "~" } else { "" };
        // Rows under 1% of the run fold away, and the summary has room only for the longest.
        if time_s / ranks >= 0.1 * WALL_S {
            assert_eq!(cell(&summary, routine, "Of run"), words::percent(time_s / ranks / WALL_S));
        }
        for table in tables.iter().filter(|_| time_s / ranks >= 0.01 * WALL_S) {
            assert_eq!(cell(table, routine, "Time"), words::seconds(time_s / ranks), "{table:?}");
            if wait_s / ranks >= 0.001 * WALL_S {
                assert_eq!(cell(table, routine, "Waiting"), format!("{mark}{}", words::seconds(wait_s / ranks)));
            }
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
    }
}

/// Returns whether a finding named a rank.
fn check_verdict(job: &Job, profile: &Profile, views: &Views) -> bool {
    let prose = [on_one_line(&views.text), on_one_line(&views.summary), without_tags(&views.page)];
    let in_mpi_s: f64 = job.sites.iter().map(|site| job.time_sum_s(site)).sum();
    assert!((profile.analysis.mpi_share - in_mpi_s / WALL_S / f64::from(job.ranks)).abs() < 1e-6);
    let wait_s: f64 = job.sites.iter().map(|site| job.wait_sum_s(site)).sum();
    let estimated = if job.wait_sum_s(&job.sites[2]) > wait_s / 2.0 { "about " } else { "" };
    let waiting = words::percent(wait_s / WALL_S / f64::from(job.ranks));
    for view in &prose {
        assert!(
            view.contains(&format!("{} of the run outside MPI", words::percent(1.0 - profile.analysis.mpi_share))),
            "{view}"
        );
        assert!(
            wait_s < 0.05 * WALL_S * f64::from(job.ranks)
                || view.contains(&format!("{estimated}{waiting} waiting in MPI")),
            "{view}"
        );
        for (number, finding) in (1..=3).zip(&profile.analysis.findings) {
            assert!(view.contains(&format!("Finding {number}: {}", finding.summary)), "{view}");
        }
    }
    for finding in profile.analysis.findings.iter().filter(|finding| finding.bounds.is_none()) {
        let saving = format!("Saving: {} of the run's 100 s", words::seconds(finding.seconds));
        assert!(prose[0].contains(&saving) && prose[2].contains(&saving), "{saving}");
    }

    let Some(finding) = profile.analysis.findings.iter().find(|finding| !finding.ranks.is_empty()) else {
        return false;
    };
    if words::rank_count(&finding.ranks) > 1 || profile.code.rank(finding.ranks[0].first).is_none() {
        return false;
    }
    let heading = format!("Rank {}", finding.ranks[0].first);
    let trees = [
        aligned_table(&views.text, "Code"),
        aligned_table(&views.summary, "Code"),
        page_table(&views.page, "Tree of callers"),
    ];
    assert!(trees.iter().all(|tree| tree[0].contains(&heading)), "{trees:?}");
    true
}

#[test]
fn all_views_agree() {
    let mut blamed = 0;
    for seed in 0..120 {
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

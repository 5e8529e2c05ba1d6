use super::changes::{Changes, Pair};
use super::gate::{Metric, parse_limit};
use super::growth::{Run, Study};
use super::{best_count, diff, plot, scaling, sites};
use crate::render::samples::*;
use fpmpi_profile::analyze;
use fpmpi_profile::model::{BudgetEntry, Finding, FindingKind, Location, Part, Profile, Site, Warning};
use fpmpi_profile::synthetic::{self, Builder, Calls};
use insta::assert_snapshot;

fn diff_tables(before: &Profile, after: &Profile) -> String {
    let runs = Pair { before: ("old.json".into(), before.clone()), after: ("new.json".into(), after.clone()) };
    diff::tables(&runs, &Changes::between(Pair { before, after }), 8, 80)
}

/// Puts a profile through both comparisons, for the reader's mutation test.
pub fn compare_with_solver(profile: &Profile) {
    let mut outputs = vec![diff_tables(profile, &solver()), diff_tables(&wrapped(), profile)];
    let runs = Pair { before: ("a.json".into(), profile.clone()), after: ("b.json".into(), solver()) };
    outputs.push(diff::page(&runs, &Changes::between(Pair { before: profile, after: &runs.after.1 }), 8));
    assert!(!outputs[2].contains("<img"));
    let run = Run::of("a.json", profile);
    if run.wall_s >= scaling::SHORTEST_S && run.ranks != 5 {
        let study = Study::of(vec![run, Run::of("b.json", &ring(5))], false);
        let page = scaling::page(&study);
        assert!(!page.contains("<img"), "{page}");
        outputs.extend([scaling::tables(&study, 8, 80), page]);
    }
    for output in outputs {
        assert_inert(&output);
        assert!(!output.contains("NaN"), "{output}");
    }
}

/// [`solver`] after an edit that moved every line, dropped its MPI_Put, and made rank 2 compute a second longer.
fn slower() -> Profile {
    let mut profile = solver();
    for rank in &mut profile.ranks {
        rank.wall_s += 1.0;
        rank.mpi_s += if rank.rank == 2 { 0.0 } else { 1.0 };
        rank.wait_s += if rank.rank == 2 { 0.0 } else { 1.0 };
        rank.mpi_share = rank.mpi_s / rank.wall_s;
    }
    profile.ranks[2].caused_wait_s += 3.0;
    let allreduce = profile.routines.get_mut("MPI_Allreduce").unwrap();
    allreduce.time_s.sum += 3.0;
    allreduce.wait_s.sum += 3.0;
    profile.sites[0].time_s.sum += 3.0;
    profile.routines.remove("MPI_Put");
    profile.sites.retain(|site| site.routine != "MPI_Put");
    for location in profile.locations_mut() {
        location.line = location.line.map(|line| line + 2);
        location.offset += 0x20;
        location.build_id = Some("ab".into());
    }
    analyze(&mut profile);
    profile
}

#[test]
fn diff_of_a_slower_build() {
    assert_snapshot!(plain(&diff_tables(&solver(), &slower())));
}

#[test]
fn a_profile_does_not_differ_from_itself() {
    let changes = Changes::between(Pair { before: &solver(), after: &solver() });
    assert_eq!((changes.routines.len(), changes.sites.len(), changes.ranks.len()), (0, 0, 0));
    assert!(Metric::ALL.iter().all(|metric| !metric.regressed(&changes, 0.0)));
}

#[test]
fn paths_match_across_builds_and_tell_the_callers_of_a_wrapper_apart() {
    let (before, mut after) = (wrapped(), wrapped());
    for location in after.locations_mut() {
        (location.line, location.offset) = (location.line.map(|line| line + 2), location.offset + 0x20);
    }
    assert_eq!(Changes::between(Pair { before: &before, after: &after }).paths.len(), 0);

    after.code.paths[1].time_s.sum += 1.0;
    let changes = Changes::between(Pair { before: &before, after: &after }).paths;
    let rows: Vec<_> = changes.iter().map(|row| (row.callers.join(" < "), row.time_s, row.time_sampled)).collect();
    assert_eq!(rows, [("app.c:42 in residual < app.c:52 in solve".into(), Pair { before: 0.5, after: 0.75 }, true)]);
    let table = plain(&diff_tables(&before, &after));
    assert!(
        table.lines().any(|line| line.contains("global_sum under residual") && line.contains("750 ms  +250 ms")),
        "{table}"
    );
    assert_eq!(Changes::between(Pair { before: &solver(), after: &after }).paths.len(), 0);
}

/// Two ranks that compute in `relax` between calls of `MPI_Sendrecv`, which take 0.2 s, and a tenth as long again.
fn relaxing(relax_s: f64) -> Profile {
    let mpi_s = 0.2 + relax_s / 10.0;
    let mut profile = synthetic::profile((0..2).map(|rank| {
        let mut ledger = Builder::new(rank, 2, relax_s + mpi_s);
        ledger.with_code(0);
        ledger.calls(Calls { compute_s: relax_s, ..Calls::new("MPI_Sendrecv", 10, 100, mpi_s) });
        let path = ledger.path(synthetic::SampledPath {
            routine: "MPI_Sendrecv",
            frames: &[10],
            seen_s: mpi_s,
            ..Default::default()
        });
        ledger.samples(60, relax_s, path, relax_s / 100.0);
        ledger.cores(rank, relax_s + mpi_s, 0.0, 0.0);
        ledger
    }));
    for location in profile.locations_mut().filter(|location| location.offset >= 60) {
        location.function = Some("relax".into());
    }
    profile
}

#[test]
fn diff_blames_slower_computing_on_its_function_and_not_on_the_call_after_it() {
    let table = plain(&diff_tables(&relaxing(2.0), &relaxing(6.0)));
    let verdict = table.split("\n\n").next().unwrap().replace('\n', " ");
    let expected = "The run is slower, 6.80 s in place of 2.40 s (+183%), with 4.00 s more computing and 400 ms more transfer \
                    in MPI. Outside MPI, the change is greatest in relax (+4.00 s).";
    assert!(verdict.starts_with(expected), "{verdict}");
    let noise = Changes::between(Pair { before: &relaxing(2.0), after: &relaxing(2.02) }).code;
    assert!(noise.iter().all(|row| row.in_mpi), "a difference of a few samples is none: {noise:?}");
}

#[test]
fn scaling_lists_its_runs_and_warns_of_other_programs() {
    let tables = |commands: [&str; 2]| {
        let run = |(command, ranks): (&str, u32)| {
            let mut profile = ring(ranks);
            profile.job.command = command.split(' ').map(String::from).collect();
            profile.job.program = command.strip_prefix("python3 ").unwrap_or_default().into();
            Run::of("run.json", &profile)
        };
        let study = Study::of(commands.into_iter().zip([4, 8]).map(run).collect(), false);
        let views = [plain(&scaling::tables(&study, 8, 120)), scaling::page(&study)];
        assert!(views.iter().all(|view| commands.iter().all(|command| view.contains(command))), "{views:?}");
        assert!(views.iter().all(|view| view.contains("These runs") == study.warning.is_some()));
        study.warning.unwrap_or_default()
    };
    assert_eq!(tables(["./lmp -in a", "/opt/lmp -in a"]), "");
    assert!(tables(["./lmp -in a", "./lmp -in b"]).contains("different arguments"));
    assert!(tables(["./lmp", "./gmx"]).contains("different programs (gmx, lmp)"));
    assert!(tables(["python3 a.py", "python3 b.py"]).contains("different programs (a.py, b.py)"));
}

#[test]
fn hostile_text_stays_text() {
    compare_with_solver(&hostile(SOLVER));
}

/// A site as its function, line and offset; an empty name and line 0 are unknown.
type SourceSite = (&'static str, u32, u64);

/// The offsets in each match, with the two profiles in `builds`.
fn matched(builds: [&str; 2], before: &[SourceSite], after: &[SourceSite]) -> Vec<(Vec<u64>, Vec<u64>)> {
    let sites = |build: &str, places: &[SourceSite]| -> Vec<Site> {
        let location = |&(function, line, offset): &SourceSite| Location {
            module: Some(format!("/{build}/app")),
            offset,
            function: (!function.is_empty()).then(|| function.into()),
            file: (line > 0).then(|| format!("/{build}/halo.c")),
            line: (line > 0).then_some(line),
            build_id: Some(build.into()),
            inlined_in: Vec::new(),
        };
        places
            .iter()
            .map(|place| Site { routine: "MPI_Send".into(), location: location(place), ..Site::default() })
            .collect()
    };
    let (before, after) = (sites(builds[0], before), sites(builds[1], after));
    let matches = sites::matches(Pair { before: &before, after: &after }).into_iter();
    let offsets = matches.map(|sites| sites.map(|sites| sites.iter().map(|site| site.location.offset).collect()));
    let mut offsets: Vec<_> = offsets.map(|Pair { before, after }| (before, after)).collect();
    offsets.sort();
    offsets
}

#[test]
fn sites_match_across_builds() {
    let rebuilt = |before, after| matched(["a", "b"], before, after);
    let pair = |before: &[u64], after: &[u64]| (before.to_vec(), after.to_vec());
    // Names count, though the addresses have changed places.
    assert_eq!(
        rebuilt(&[("f", 10, 1), ("g", 20, 2)], &[("f", 10, 2), ("g", 20, 1)]),
        [pair(&[1], &[2]), pair(&[2], &[1])]
    );
    // Lines that moved, one of them onto the other's number.
    assert_eq!(
        rebuilt(&[("f", 10, 1), ("f", 20, 2)], &[("f", 20, 5), ("f", 30, 6)]),
        [pair(&[1], &[5]), pair(&[2], &[6])]
    );
    // A new call, and an old one that the compiler copied.
    assert_eq!(
        rebuilt(&[("f", 10, 1)], &[("f", 5, 4), ("f", 10, 5), ("f", 10, 6)]),
        [pair(&[], &[4]), pair(&[1], &[5, 6])]
    );
    // A function that was renamed, and one that lost its lines.
    assert_eq!(
        rebuilt(&[("f", 10, 1), ("g", 20, 2)], &[("h", 10, 5), ("g", 0, 6)]),
        [pair(&[1], &[5]), pair(&[2], &[6])]
    );
    // Stripped programs.
    assert_eq!(rebuilt(&[("", 0, 1), ("", 0, 2)], &[("", 0, 2), ("", 0, 3)]), [pair(&[1], &[2]), pair(&[2], &[3])]);
    // An equal address in another build is no match.
    assert_eq!(rebuilt(&[("f", 10, 1)], &[("g", 20, 1)]), [pair(&[], &[1]), pair(&[1], &[])]);

    let rerun = |before, after| matched(["a", "a"], before, after);
    assert_eq!(rerun(&[("f", 10, 1)], &[("", 0, 1)]), [pair(&[1], &[1])]);
    assert_eq!(rerun(&[("f", 10, 1)], &[("f", 20, 2)]), [pair(&[], &[2]), pair(&[1], &[])]);
}

#[test]
fn the_limit_is_passed_only_by_more() {
    let mut changes = Changes::between(Pair { before: &solver(), after: &slower() });
    let regressed = |changes: &Changes, limit| -> Vec<_> {
        Metric::ALL.into_iter().filter(|metric| metric.regressed(changes, limit)).collect()
    };
    assert_eq!(regressed(&changes, 0.09), [Metric::Wall, Metric::Mpi, Metric::Wait]);
    assert_eq!(regressed(&changes, 0.10), [Metric::Mpi, Metric::Wait]);
    assert_eq!(regressed(&changes, 0.25), []);
    assert_eq!(
        regressed(&Changes::between(Pair { before: &slower(), after: &solver() }), 0.0),
        [Metric::Calls, Metric::Bytes]
    );

    // Ten times the time in MPI, but under 1% of the run.
    changes.mpi.time_s = Pair { before: 0.005, after: 0.05 };
    assert_eq!(regressed(&changes, 0.25), []);
}

#[test]
fn limits_are_read_as_people_type_them() {
    for text in ["10%", "10", " 10.0 % ", "+10%"] {
        assert_eq!(parse_limit(text), Ok(0.1), "{text}");
    }
    assert_eq!(parse_limit("0.5%"), Ok(0.005));
    assert_eq!(parse_limit("0.1"), Err("write 0.1% or 10%".into()));
    for text in ["", "%", "-5%", "nan", "inf%", "2,5%", "ten"] {
        assert!(parse_limit(text).is_err(), "{text}");
    }
}

/// Runs whose MPI_Allreduce takes a time in proportion to the ranks, and whose MPI_Recv the inverse.
fn study(runs: &[(u32, f64)], weak: bool) -> Study {
    let run = |&(ranks, wall_s): &(u32, f64)| {
        let mut profile = synthetic::profile((0..ranks).map(|rank| {
            let mut ledger = Builder::new(rank, ranks, wall_s);
            ledger.calls(Calls::new("MPI_Allreduce", 1, 10, 0.125 * f64::from(ranks)));
            ledger.calls(Calls::new("MPI_Recv", 2, 10, 2.0 / f64::from(ranks)));
            ledger.calls(Calls::new("MPI_Bcast", 3, 1, 1e-7 * f64::from(ranks).powi(3)));
            ledger
        }));
        synthetic::name_lines(&mut profile, "cg.c");
        Run::of(&format!("n{ranks}.json"), &profile)
    };
    Study::of(runs.iter().map(run).collect(), weak)
}

fn strong_study() -> Study {
    study(&[(16, 8.0), (4, 19.0), (8, 10.0), (4, 21.0)], false)
}

#[test]
fn speed_up_and_growth_are_exact() {
    let figures =
        |study: &Study| -> Vec<_> { study.points.iter().map(|at| (at.ranks, at.speedup, at.efficiency)).collect() };
    let strong = strong_study();
    assert_eq!(figures(&strong), [(4, 1.0, 1.0), (8, 2.0, 1.0), (16, 2.5, 0.625)]);
    assert_eq!(figures(&study(&[(4, 10.0), (16, 20.0)], true)), [(4, 1.0, 1.0), (16, 2.0, 0.5)]);
    let trends: Vec<_> = strong.routines.iter().map(|row| format!("{} {:.6?}", row.routine, row.exponent)).collect();
    assert_eq!(trends, ["MPI_Allreduce Some(1.000000)", "MPI_Bcast None", "MPI_Recv Some(-1.000000)"]);
}

#[test]
fn scaling_names_the_count_to_use() {
    let advice = |runs: &[(u32, f64)], weak| best_count::recommendation(&study(runs, weak));
    assert_eq!(
        advice(&[(4, 20.0), (8, 12.5), (16, 8.0), (32, 9.0)], false),
        "Use 8 ranks, the largest count that keeps 70% efficiency (80%, relative to 4 ranks). The fastest is 16 ranks, at 8.00 s in \
         place of 12.5 s, with 62% efficiency."
    );
    assert_eq!(
        advice(&[(1, 5.0), (2, 6.0)], false),
        "Use 1 rank: no larger count that was tried keeps 70% efficiency. That count is also the fastest, at 5.00 s."
    );
    assert_eq!(
        advice(&[(4, 10.0), (16, 12.5)], true),
        "Use 16 ranks, or try more: efficiency is still 80% there, relative to 4 ranks."
    );
    assert_eq!(best_count::what_grows(&study(&[(4, 20.0), (8, 10.0)], false)), None);
}

#[test]
fn scaling_carries_over_what_is_wrong_with_a_run() {
    let mut crowded = ring(8);
    crowded.analysis.findings =
        vec![Finding { kind: FindingKind::SharedCores, summary: "No cores.".into(), ..Finding::default() }];
    crowded.analysis.warnings = vec![Warning { summary: "Built with -O0.".into(), ..Warning::default() }];
    let mut queued = ring(4);
    queued.analysis.budget = vec![BudgetEntry { part: Part::Queued, seconds: 3.0, causes: Vec::new() }];
    assert_eq!(Run::of("n4.json", &queued).warnings, ["Its ranks were queued for a core for 30% of the run."]);
    let study = Study::of(vec![Run::of("n4.json", &ring(4)), Run::of("n8.json", &crowded)], false);
    for view in [plain(&scaling::tables(&study, 8, 120)), scaling::page(&study)] {
        for warning in ["No cores.", "Built with -O0."] {
            assert!(view.contains(&format!("The run on 8 ranks (n8.json) may not be typical: {warning}")), "{view}");
        }
    }
}

#[test]
fn scaling_tables() {
    let spreadsheet = String::from_utf8(scaling::spreadsheet(&strong_study()).unwrap()).unwrap();
    assert_snapshot!(plain(&scaling::tables(&strong_study(), 8, 80)) + "\n" + &spreadsheet);
}

#[test]
fn scaling_plot() {
    let svg = plot::svg(&strong_study()).into_string().replace(include_str!("plot.css"), "");
    assert_snapshot!(svg.replace("<g", "\n<g"));
}

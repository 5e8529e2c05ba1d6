use super::samples::*;
use super::summary::summary;
use super::{Format, html};
use fpmpi_profile::model::{LateRank, Profile, RankRange};
use fpmpi_profile::report::csv_tables::CSV_TABLES;
use fpmpi_profile::report::tree::{self, CallTree, Detail};
use fpmpi_profile::report::{Table, calls, ranks, regions};
use fpmpi_profile::words;
use insta::assert_snapshot;
use serde_json::Value;

/// The page's markup from `from` up to `to`, with a line for each block.
fn excerpt(page: &str, from: &str, to: &str) -> String {
    let rest = &page[page.find(from).unwrap()..];
    let blocks = ["<section", "<p", "<tr", "<figure", "<div class", "<details", "<canvas"].iter();
    blocks.fold(rest[..rest.find(to).unwrap()].to_owned(), |text, tag| text.replace(tag, &format!("\n{tag}")))
}

/// What the script is given to draw in the figure `id`.
fn heat_map(page: &str, id: &str) -> Value {
    let figure = page.split_once(&format!("id=\"{id}\"")).unwrap().1;
    let data = figure.split_once("data-map=\"").unwrap().1.split_once('"').unwrap().0;
    serde_json::from_str(&data.replace("&quot;", "\"")).unwrap()
}

/// What hovering over a cell shows.
fn tip(map: &Value, row: usize, column: usize) -> String {
    let cell = map["cells"][row * map["columns"].as_array().unwrap().len() + column].as_u64().unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    format!("{}{}: {}", text(&map["rows"][row]), text(&map["columns"][column]), text(&map["values"][cell as usize][1]))
}

#[test]
fn summary_of_a_finished_job() {
    assert_snapshot!(plain(&summary(&solver(), 80)));
}

#[test]
fn summary_of_a_hung_job() {
    assert_snapshot!(plain(&summary(&hung(), 80)));
}

#[test]
fn csv_tables() {
    let of_code = CSV_TABLES.iter().map(|table| ["paths", "functions", "cores"].contains(&table.name));
    let tables = every_csv(&solver()).into_iter().zip(every_csv(&wrapped())).zip(of_code);
    let tables: Vec<_> = tables.map(|((solver, wrapped), of_code)| if of_code { wrapped } else { solver }).collect();
    assert_snapshot!(tables.join("\n"));
}

#[test]
fn page_of_a_finished_job() {
    // The histograms of single routines repeat the form of the first.
    let page = html::report(&solver());
    let start = excerpt(&page, "<header", "<div class=\"charts\" hidden");
    assert_snapshot!(start + &excerpt(&page, "data-title=\"Partners\"", "<script"));
}

#[test]
fn page_of_a_hung_job() {
    assert_snapshot!(excerpt(&html::report(&hung()), "<header", "<section id=\"ranks\""));
}

#[test]
fn a_long_hang_leads_the_tables_and_draws_no_advice() {
    let mut profile = hung();
    for rank in &mut profile.ranks {
        rank.wall_s += 837.0;
        rank.in_call.as_mut().unwrap().seconds = 840.0;
    }
    // A routine and a site of which no call has ever returned.
    profile.ranks[2].in_call.as_mut().unwrap().routine = "MPI_Barrier".into();
    for rank in &mut profile.ranks {
        rank.mpi_share = (rank.mpi_s + 840.0) / rank.wall_s;
    }
    fpmpi_profile::analyze(&mut profile);
    let stuck = |table: &Table, name| -> Vec<_> {
        table.named_rows().map(|row| format!("{}: {}", row.text(name), row.text("Not returned"))).collect()
    };
    assert_eq!(stuck(&calls::routines(&profile, 2), "Routine"), ["MPI_Recv: 9.33 min", "MPI_Barrier: 4.67 min"]);
    assert_eq!(
        stuck(&tree::table(&profile, &CallTree::of(&profile, &[]), Detail { rows: 9, width: 80 }), "Code"),
        ["exchange > MPI_Recv at halo.c:47: 9.33 min", "solve > MPI_Barrier at cg.c:212: 4.67 min"]
    );
    for format in [Format::Summary, Format::Text, Format::Html] {
        let view = rendered(&profile, format);
        assert!(
            view.contains("99% of the run in calls that had not returned") && !view.contains("Finding 1"),
            "{view}"
        );
    }
}

#[test]
fn estimates_are_marked_by_rank_and_by_region() {
    let mut profile = solver();
    let waiting = |table: &Table| table.named_rows().map(|row| row.text("Waiting").to_owned()).collect::<Vec<_>>();
    assert_eq!(waiting(&ranks::all(&profile, 4)), ["4.20 s", "4.20 s", "~200 ms", "4.20 s"]);
    assert_eq!(waiting(&regions::regions(&profile, 1).breakdowns[0].table)[..2], ["3.00 s", "~200 ms"]);

    let explained = |profile: &Profile| rendered(profile, Format::Html).contains("add up over the threads");
    assert!(!explained(&profile));
    profile.ranks[1].threads = 4;
    assert!(explained(&profile));
}

#[test]
fn the_summary_keeps_to_the_width() {
    let mut profile = solver();
    let long = "長い名前".repeat(100);
    profile.job.command.push(long.clone());
    profile.sites[0].location.function = Some(long.clone());
    profile.regions[0].name = long.clone();
    profile.notes.push(long);
    for width in [72, 80, 120] {
        let text = plain(&summary(&profile, width));
        assert_eq!(text.lines().find(|line| words::width(line) > width), None);
    }
}

#[test]
fn a_job_without_calls_or_time_has_no_false_figures() {
    let mut profile = Profile { complete: true, ranks: vec![Default::default()], edge_block: 1, ..Profile::default() };
    profile.job.ranks = 1;
    for text in [summary(&profile, 80), excerpt(&html::report(&profile), "<header", "<script")] {
        assert!(text.contains("No completed MPI call was recorded."), "{text}");
        assert!(!text.contains("NaN") && !text.contains("inf"), "{text}");
    }
}

#[test]
fn hostile_text_cannot_drive_a_terminal() {
    for json in [SOLVER, HUNG] {
        let text = summary(&hostile(json), 120);
        assert_inert(&text);
        assert!(text.contains(&*words::safe(HOSTILE)), "{text}");
    }
}

#[test]
fn hostile_text_is_no_markup() {
    for json in [SOLVER, HUNG] {
        let page = html::report(&hostile(json));
        assert_inert(&page);
        assert_eq!((page.matches("<img").count(), page.matches("</script").count()), (0, 1));
        assert!(!page.contains("=1+1\""));
        assert!(page.contains(r"=1+1&quot;'&gt;&lt;/script&gt;&lt;img src=x onerror=alert(1)&gt;&amp;amp;\u{1b}[31m"));
    }
}

#[test]
fn hostile_text_is_no_formula() {
    let mut defused = 0;
    for table in [SOLVER, HUNG].iter().flat_map(|json| every_csv(&hostile(json))) {
        assert_inert(&table);
        // The reader also fails on a row of another length.
        for cell in csv::Reader::from_reader(table.as_bytes())
            .records()
            .flat_map(|row| row.unwrap().deserialize::<Vec<String>>(None).unwrap())
        {
            assert!(!cell.starts_with(['=', '+', '-', '@']), "{cell}");
            defused += usize::from(cell == format!("'{}", words::safe(HOSTILE)));
        }
    }
    assert!(defused > 50, "{defused}");

    for (name, cell) in
        [("+1", "'+1"), ("-2", "'-2"), ("@A1", "'@A1"), (" =1", "' =1"), ("\t=1", r"\t=1"), ("a=1", "a=1")]
    {
        let mut profile = solver();
        profile.ranks[0].host = name.into();
        assert!(every_csv(&profile).iter().any(|table| table.contains(&format!("\n0,{cell},10,"))), "{name}");
    }
}

#[test]
fn json_reads_back_the_same() {
    let profile = hostile(HUNG);
    assert_eq!(serde_json::from_str::<Profile>(&rendered(&profile, Format::Json)).unwrap(), profile);
}

#[test]
fn the_matrix_gives_exact_values() {
    let mut profile = solver();
    profile.edges[0].bytes = (1 << 53) + 1;
    let map = heat_map(&html::report(&profile), "matrix");
    assert_eq!(tip(&map, 0, 1), "rank 0 to rank 1: 9,007,199,254,740,993 bytes in 1,000 messages");
    assert_eq!(tip(&map, 0, 3), "rank 0 to rank 3: nothing");
}

#[test]
fn the_grid_is_laid_out_as_in_the_text() {
    for ranks in [6, 9, 12] {
        let map = heat_map(&html::report(&ring(ranks)), "grid");
        let grid = fpmpi_profile::topology::Grid::of(ranks);
        for (line, column) in (0..grid.short).flat_map(|line| (0..grid.long).map(move |column| (line, column))) {
            let shown = tip(&map, line as usize, column as usize);
            assert!(shown.contains(&format!(": rank {}:", grid.rank_shown_at(line, column))), "{shown}");
        }
    }
}

#[test]
fn a_large_job_is_drawn_by_blocks() {
    let mut profile = ring(65_536);
    profile.ranks[40_000].caused_wait_s = 90.0;
    profile.analysis.late_ranks = vec![LateRank { rank: 40_000, wait_s: 90.0, estimated: false }];
    let page = html::report(&profile);
    assert!(page.len() < 1 << 20, "{}", page.len());
    let map = heat_map(&page, "matrix");
    assert_eq!(tip(&map, 0, 0), "ranks 0-511 to ranks 0-511: 511,000 bytes in 511 messages");
    assert_eq!(tip(&map, 127, 0), "ranks 65024-65535 to ranks 0-511: 1,000 bytes in 1 message");
    assert!(page.contains("ranks 39936-40447\nmost by rank 40000: 90.0 s"));
    let all_ranks = page.split_once("data-title=\"Ranks\"").unwrap().1;
    let first_cells: Vec<_> = all_ranks.split("<tr><td data-value=\"").skip(1).take(2).collect();
    assert!(first_cells[0].starts_with("2\""), "the finding's rank comes first");
    assert!(first_cells[1].starts_with("40000\""));
}

#[test]
fn reports_grow_with_the_ranks_present_and_not_with_the_job() {
    let mut profile = hung();
    // A prime, so that the grid is one long line.
    profile.job.ranks = 16_777_213;
    profile.missing_ranks = vec![RankRange { first: 3, last: profile.job.ranks - 1 }];
    for format in [Format::Summary, Format::Text, Format::Html] {
        assert!(rendered(&profile, format).len() < 1 << 20, "{format:?}");
    }
}

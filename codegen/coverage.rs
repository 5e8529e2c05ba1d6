//! Writes docs/coverage.md.

use super::table::Row;

const INTRODUCTION: &str = "# Coverage

This page is generated from `src/routines/*.table`. Names leave out `MPI_`. Every routine below is served from C, C++ and
all three Fortran bindings. A `+` marks one whose large-count form (`MPI_Send_c`) is wrapped too, and reported under the
plain name. Nonblocking collectives book their bytes when posted, and persistent ones at each start. Open MPI's
`MPIX_` names for the persistent ones are wrapped too, and reported under the standard names.
";

pub fn page(rows: &[Row], excluded: &str) -> String {
    let counted = rows.iter().filter(|row| !row.is_watched()).count();
    let mut page = format!("{INTRODUCTION}\n{counted} routines are counted and timed.\n");
    for chapter in rows.chunk_by(|a, b| a.chapter == b.chapter) {
        page += &format!("\n## {}\n\n| Routines | Bytes |\n|---|---|\n", chapter[0].chapter);
        for section in chapter.chunk_by(|a, b| a.description == b.description) {
            let name = |row: &Row| format!("`{}`{}", row.name, if row.is("large") { "+" } else { "" });
            let names: Vec<_> = section.iter().map(name).collect();
            let rule = match section[0].description.as_str() {
                "" => "none".to_owned(),
                reason if section[0].is_watched() => format!("watched, not counted: {reason}"),
                rule => rule.to_owned(),
            };
            page += &format!("| {} | {rule} |\n", names.join(", "));
        }
    }
    page += "\n## Not wrapped\n\nThese neither communicate nor wait. `Pcontrol` is described in [api.md](api.md).\n\n";
    page += "| Routines | Each one |\n|---|---|\n";
    let lines = excluded.lines().filter(|line| !line.starts_with('#'));
    let patterns: Vec<_> = lines.filter_map(|line| line.split_once("  ")).collect();
    for group in patterns.chunk_by(|a, b| a.1 == b.1) {
        let names: Vec<_> = group.iter().map(|(pattern, _)| format!("`{pattern}`")).collect();
        page += &format!("| {} | {} |\n", names.join(", "), group[0].1);
    }
    page
}

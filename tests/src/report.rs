//! A parser of fpmpi_profile.txt, as strict about its layout as the scripts written for FPMPI-2's report.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::str::FromStr;

const TIME_COLUMNS: &str = "Routine Calls ave time min time max time";
const LENGTH_COLUMNS: &str = "ave len min len max len";
const SYNC_COLUMNS: &str = "ave sync min sync max sync";
const SIZE_COLUMNS: &str = "Calls by message size % data by message size";
const DETAILS: &str = "Details for each MPI routine";
const DETAIL_LABELS: [&str; 8] =
    ["Calls     ", "Time      ", "Data Sent ", "SyncTime  ", "By bin    ", "Partners  ", "Latency   ", "Successful"];

/// The three tables of routines, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Synchronizing,
    Sized,
    Unsized,
}

/// Each triple is ave, min and max.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub table: Table,
    pub calls: u64,
    /// Missing from rows such as `MPI_Comm_dup(MPI_COMM_WORLD)`.
    pub time_s: Option<[f64; 3]>,
    pub length_bytes: Option<[f64; 3]>,
    pub sync_s: Option<[f64; 3]>,
    pub calls_by_size: String,
    pub data_by_size: String,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The lines before the first table.
    pub heading: Vec<String>,
    pub rows: BTreeMap<String, Row>,
    /// For each routine, what follows each label of its block.
    pub details: BTreeMap<String, BTreeMap<String, String>>,
    /// The lines of the grid of distances, joined by ` / `.
    pub grid: Option<String>,
    pub partners: Option<BTreeMap<u32, Vec<u32>>>,
    /// Source, destination and bytes.
    pub volumes: Option<Vec<(u32, u32, u64)>>,
    /// All that FPMPI-2 did not have.
    pub rest: String,
}

impl Report {
    #[track_caller]
    pub fn parse(text: &str) -> Self {
        let lines: Vec<_> = text.lines().collect();
        let details = lines.iter().position(|&line| line == DETAILS).expect("the heading of the details");
        let tables = lines[..details].iter().position(|line| table_of(line).is_some()).unwrap_or(details);
        let mut report = Self { heading: lines[..tables].iter().map(|&line| line.into()).collect(), ..Self::default() };
        assert!(lines[0].starts_with("MPI Routine Statistics (FPMPI") && lines[1].starts_with("Options: "), "{text}");
        report.parse_tables(&lines[tables..details]);

        // The blocks begin after exactly four more lines of heading, and the first empty line ends them.
        let mut sections = lines[details + 5..].split(|line| line.is_empty());
        report.parse_details(sections.next().unwrap_or_default());
        for section in sections {
            report.parse_section(section);
        }
        report
    }

    #[track_caller]
    pub fn row(&self, name: &str) -> &Row {
        let Some(row) = self.rows.get(name) else { panic!("no {name} among {:?}", self.rows.keys()) };
        row
    }

    /// What follows `label` in the one line of the heading that starts with it.
    #[track_caller]
    pub fn field(&self, label: &str) -> &str {
        let found: Vec<_> = self.heading.iter().filter_map(|line| line.trim_start().strip_prefix(label)).collect();
        let [value] = found[..] else { panic!("expected one {label:?} in {:#?}", self.heading) };
        value
    }

    /// The mean, the maximum as it is written, and the rank, of a line such as `Calls` in a routine's block.
    #[track_caller]
    pub fn detail(&self, routine: &str, label: &str) -> (f64, &str, u32) {
        let (figures, rank) = self.details[routine][label].split_once('[').expect("a rank in brackets");
        let [mean, max] = words(figures)[..] else { panic!("expected a mean and a maximum: {figures}") };
        (number(mean), max, number(rank.split_once(']').expect("a closing bracket").0.trim()))
    }

    fn parse_tables(&mut self, lines: &[&str]) {
        let mut previous = None;
        for section in lines.split(|line| line.is_empty()).filter(|section| !section.is_empty()) {
            let table = table_of(section[0]).unwrap_or_else(|| panic!("not the head of a table: {}", section[0]));
            assert!(previous.replace(table) < Some(table), "the {table:?} table is out of order");
            let calls_end = section[0].find("Calls").expect("a column of calls") + "Calls".len();
            for line in &section[1..] {
                let (name, row) = parse_row(table, line);
                assert_eq!(words(&line[..calls_end]), [name, &row.calls.to_string()], "the calls do not line up");
                assert!(self.rows.insert(name.into(), row).is_none(), "two rows of {name}");
            }
        }
    }

    fn parse_details(&mut self, lines: &[&str]) {
        for block in lines.chunk_by(|_, next| next.starts_with('\t')) {
            let name = block[0].strip_suffix(':').filter(|name| name.starts_with("MPI_")).expect("a routine's name");
            let labelled = block[1..].iter().map(|line| line[1..].split_once(": ").expect("a label and a colon"));
            // A blank label continues the line above.
            let lines: Vec<_> = labelled.filter(|(label, _)| !label.trim().is_empty()).collect();
            let order = lines.iter().map(|line| DETAIL_LABELS.iter().position(|&label| label == line.0));
            let order: Vec<_> = order.map(|index| index.expect("a known label")).collect();
            assert!(order.starts_with(&[0, 1]) && order.is_sorted_by(|a, b| a < b), "lines out of order: {block:#?}");
            let lines = lines.into_iter().map(|(label, value)| (label.trim().into(), value.into()));
            self.details.insert(name.into(), lines.collect());
        }
    }

    fn parse_section(&mut self, lines: &[&str]) {
        let volumes_are_next = self.volumes.is_none() && self.rest.is_empty();
        match *lines {
            [
                "Summary of target processes for point-to-point communication:",
                "1-norm distance of point-to-point with an assumed 2-d topology",
                explanation,
                ref grid @ ..,
            ] if volumes_are_next && self.partners.is_none() => {
                assert!(explanation.starts_with('(') && explanation.ends_with(')'), "{explanation}");
                self.grid = Some(grid.iter().map(|line| words(line).join(" ")).collect::<Vec<_>>().join(" / "));
            }
            [
                "Summary of target processes for point-to-point communication:",
                "(Not collected: FPMPI_PROF_DESTS is off)",
            ] => {}
            ["Detailed partner data: source: dest1 dest2 ...", size, ref lists @ ..] if volumes_are_next => {
                assert_eq!(size, format!("Size of COMM_WORLD\t{}", self.field("Processes:\t")));
                let lists = lists.iter().map(|line| line.split_once(':').expect("a rank and a colon"));
                self.partners =
                    Some(lists.map(|(from, to)| (number(from), words(to).into_iter().map(number).collect())).collect());
            }
            ["Data volume for each rank: source<tab>dest<tab>bytes,...", ref rows @ ..] if volumes_are_next => {
                let pairs = rows.iter().flat_map(|row| {
                    let (from, pairs) = row.split_at(row.find('\t').unwrap_or(row.len()));
                    assert!(pairs.is_empty() || pairs.ends_with(','), "{row}");
                    pairs.split_terminator(',').map(move |pair| volume(&format!("{from}{pair}")))
                });
                self.volumes = Some(pairs.collect());
            }
            ["Data volume for each rank in COO format: source<tab>dest<tab>bytes", ref pairs @ ..]
                if volumes_are_next =>
            {
                self.volumes = Some(pairs.iter().copied().map(volume).collect());
            }
            _ => self.rest.extend(lines.iter().map(|line| format!("{line}\n"))),
        }
    }
}

/// A string of 29 digits, all `0` but those given by bin.
pub fn digits(by_bin: &[(usize, char)]) -> String {
    (0..29).map(|bin| by_bin.iter().find(|given| given.0 == bin).map_or('0', |given| given.1)).collect()
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

#[track_caller]
fn number<T: FromStr<Err: Debug>>(word: &str) -> T {
    word.parse().unwrap_or_else(|error| panic!("{word:?} is not a number: {error:?}"))
}

fn volume(line: &str) -> (u32, u32, u64) {
    let [from, to, bytes] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("not a volume: {line:?}") };
    (number(from), number(to), number(bytes))
}

fn table_of(line: &str) -> Option<Table> {
    let tables = [
        (Table::Synchronizing, [TIME_COLUMNS, LENGTH_COLUMNS, SYNC_COLUMNS, SIZE_COLUMNS].join(" ")),
        (Table::Sized, [TIME_COLUMNS, LENGTH_COLUMNS, SIZE_COLUMNS].join(" ")),
        (Table::Unsized, TIME_COLUMNS.into()),
    ];
    let head = words(line).join(" ");
    tables.into_iter().find(|table| table.1 == head).map(|table| table.0)
}

fn parse_row(table: Table, line: &str) -> (&str, Row) {
    let cells = words(line);
    let width = match table {
        Table::Synchronizing => 13,
        Table::Sized => 10,
        Table::Unsized if cells[0].contains("(MPI_COMM_") => 2,
        Table::Unsized => 5,
    };
    assert_eq!(cells.len(), width, "{line}");
    let decimal = |cell: &str| {
        assert!(cell.split_once('.').is_some_and(|(_, fraction)| fraction.len() == 6), "not six decimals: {line}");
        number(cell)
    };
    let triple = |at: usize| {
        let cells = cells.get(at..at + 3).filter(|&cells| cells != ["-"; 3])?;
        Some([0, 1, 2].map(|index| decimal(cells[index])))
    };
    let [calls_by_size, data_by_size] = [2, 1].map(|from_end| {
        let digits = if table == Table::Unsized { "" } else { cells[width - from_end] };
        assert!(digits.is_empty() || digits.len() == 29, "not 29 digits: {line}");
        digits.into()
    });
    let (time_s, length_bytes, sync_s) = (triple(2), triple(5), triple(8));
    (cells[0], Row { table, calls: number(cells[1]), time_s, length_bytes, sync_s, calls_by_size, data_by_size })
}

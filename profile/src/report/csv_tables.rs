//! Tables for a spreadsheet: every row, with exact figures in plain units.

use super::stacks::{Stack, sampled_names, stacks};
use crate::bins::{BINS, upper_edge};
use crate::model::{Location, Profile, Region, RegionRoutine, Routine, Spread};
use crate::words;
use std::fmt::Display;
use std::io;

/// Takes the lines of a table, the header first.
pub type Sink<'a> = dyn FnMut(&[Field]) -> io::Result<()> + 'a;

pub struct CsvTable {
    /// What `--table` calls it.
    pub name: &'static str,
    pub write: fn(&Profile, &mut Sink) -> io::Result<()>,
}

/// The first is the default.
pub const CSV_TABLES: &[CsvTable] = &[
    CsvTable { name: "routines", write: routines },
    CsvTable { name: "sizes", write: sizes },
    CsvTable { name: "sites", write: sites },
    CsvTable { name: "paths", write: paths },
    CsvTable { name: "functions", write: functions },
    CsvTable { name: "computing", write: computing },
    CsvTable { name: "cores", write: cores },
    CsvTable { name: "ranks", write: ranks },
    CsvTable { name: "edges", write: edges },
    CsvTable { name: "one-sided", write: one_sided },
    CsvTable { name: "regions", write: regions },
    CsvTable { name: "region-routines", write: region_routines },
    CsvTable { name: "communicators", write: communicators },
];

pub enum Field {
    /// A figure, or the name of a column. Empty for none.
    Plain(String),
    /// Text from the profile, made [`words::safe`].
    Text(String),
}

/// The cells of one line. The code that fills a row also names its columns, so the two cannot drift apart.
pub struct Line {
    is_header: bool,
    cells: Vec<Field>,
}

impl Line {
    fn push(&mut self, name: impl Display, value: impl FnOnce() -> Field) -> &mut Self {
        self.cells.push(if self.is_header { Field::Plain(name.to_string()) } else { value() });
        self
    }

    pub fn number(&mut self, name: impl Display, value: impl Display) -> &mut Self {
        self.push(name, || Field::Plain(value.to_string()))
    }

    pub fn optional(&mut self, name: impl Display, value: Option<impl Display>) -> &mut Self {
        self.push(name, || Field::Plain(value.map(|value| value.to_string()).unwrap_or_default()))
    }

    pub fn text<'a>(&mut self, name: &str, text: impl Into<Option<&'a str>>) -> &mut Self {
        self.push(name, || Field::Text(words::safe(text.into().unwrap_or_default()).into()))
    }

    /// The sum, under `name`, and the extremes.
    pub fn spread<T: Display + Copy>(&mut self, name: &str, spread: Option<&Spread<T>>) -> &mut Self {
        self.optional(name, spread.map(|spread| spread.sum))
            .optional(format_args!("min_{name}"), spread.map(|spread| spread.min))
            .optional(format_args!("max_{name}"), spread.map(|spread| spread.max))
    }

    pub fn location(&mut self, location: &Location) -> &mut Self {
        self.text("function", location.function.as_deref())
            .text("file", location.file.as_deref())
            .optional("line", location.line)
            .text("module", location.module.as_deref())
            .number("offset", location.offset)
    }
}

/// Writes a header, from the `blank` row, and then a line for each of `rows`.
pub fn write_rows<T>(
    out: &mut Sink,
    blank: T,
    rows: impl IntoIterator<Item = T>,
    fill: impl Fn(&mut Line, T) -> &mut Line,
) -> io::Result<()> {
    for (index, row) in [blank].into_iter().chain(rows).enumerate() {
        let mut line = Line { is_header: index == 0, cells: Vec::new() };
        out(&fill(&mut line, row).cells)?;
    }
    Ok(())
}

fn routines(profile: &Profile, out: &mut Sink) -> io::Result<()> {
    let rows = profile.routines.iter().map(|(name, routine)| (name.as_str(), routine));
    write_rows(out, ("", &Routine::default()), rows, |line, (name, routine)| {
        let latency = routine.latency.as_ref();
        line.text("routine", name)
            .text("kind", serde_json::json!(routine.kind).as_str())
            .spread("calls", Some(&routine.calls))
            .spread("time_s", Some(&routine.time_s))
            .number("max_time_rank", routine.time_s.max_rank)
            .spread("bytes_sent", Some(&routine.bytes_sent))
            .spread("bytes_received", Some(&routine.bytes_received))
            .spread("sync_s", routine.sync_s.as_ref())
            .number("wait_s", routine.wait_s.sum)
            .number("wait_estimated_s", routine.wait_estimated_s)
            .optional("successful", routine.successful.map(|successful| successful.sum))
            .optional("p50_s", latency.map(|latency| latency.p50_s))
            .optional("p90_s", latency.map(|latency| latency.p90_s))
            .optional("p99_s", latency.map(|latency| latency.p99_s))
            .optional("longest_call_s", latency.map(|latency| latency.max_s))
    })
}

fn sizes(profile: &Profile, out: &mut Sink) -> io::Result<()> {
    let rows = profile.routines.iter().flat_map(|(name, routine)| {
        (0..BINS).map(|bin| (name.as_str(), bin, routine.messages_by_bin[bin], routine.bytes_by_bin[bin]))
    });
    write_rows(out, ("", 0, 0, 0), rows.filter(|row| row.2 > 0), |line, (name, bin, messages, bytes)| {
        line.text("routine", name)
            .number("from_bytes", bin.checked_sub(1).and_then(upper_edge).map_or(0, |edge| edge + 1))
            .optional("to_bytes", upper_edge(bin))
            .number("messages", messages)
            .number("bytes", bytes)
    })
}

fn sites(profile: &Profile, out: &mut Sink) -> io::Result<()> {
    write_rows(out, &Default::default(), &profile.sites, |line, site| {
        let late = site.late_ranks.first();
        line.text("routine", site.routine.as_str())
            .location(&site.location)
            .spread("calls", Some(&site.calls))
            .spread("time_s", Some(&site.time_s))
            .number("bytes_sent", site.bytes_sent)
            .number("bytes_received", site.bytes_received)
            .number("wait_s", site.wait_s.sum)
            .number("wait_estimated_s", site.wait_estimated_s)
            .optional("late_rank", late.map(|late| late.rank))
            .optional("late_rank_wait_s", late.map(|late| late.wait_s))
            .spread("work_s", (site.ranks > 0).then_some(&site.compute_s))
    })
}

fn paths(profile: &Profile, out: &mut Sink) -> io::Result<()> {
    let (stacks, nowhere) = (stacks(profile), Location::default());
    write_rows(out, None, stacks.iter().map(Some), |line, stack: Option<&Stack>| {
        let times = stack.map(|stack| stack.times).unwrap_or_default();
        line.text("routine", stack.map(|stack| stack.site.routine.as_str()))
            .location(stack.map_or(&nowhere, |stack| stack.lead().location))
            .text("path", stack.map(|stack| stack.names().join(";")).as_deref())
            .spread("time_s", stack.map(|stack| stack.path.map_or(&stack.site.time_s, |path| &path.time_s)))
            .number("time_sampled_s", times.sampled_s)
            .number("wait_s", times.wait_s)
            .number("work_s", times.compute_s)
            .number("work_sampled_s", times.compute_sampled_s)
    })
}

fn functions(profile: &Profile, out: &mut Sink) -> io::Result<()> {
    write_rows(out, &Default::default(), &profile.code.functions, |line, function| {
        line.location(&function.location)
            .number("ranks", function.ranks)
            .spread("time_s", Some(&function.time_s))
            .number("max_time_rank", function.time_s.max_rank)
            .number("samples", function.samples)
    })
}

fn computing(profile: &Profile, out: &mut Sink) -> io::Result<()> {
    write_rows(out, &Default::default(), &profile.code.computing, |line, path| {
        line.text("path", sampled_names(profile, path).join(";").as_str())
            .number("ranks", path.ranks)
            .spread("time_s", Some(&path.time_s))
            .spread("other_threads_s", Some(&path.other_threads_s))
            .number("samples", path.samples)
    })
}

fn cores(profile: &Profile, out: &mut Sink) -> io::Result<()> {
    let rows = profile.ranks.iter().filter_map(|rank| Some((rank.rank, rank.cores.as_deref()?)));
    write_rows(out, (0, &Default::default()), rows, |line, (rank, cores)| {
        line.number("rank", rank)
            .text("allowed", cores.allowed.as_str())
            .number("allowed_count", cores.allowed_count)
            .number("node_cores", cores.node_cores)
            .number("running_s", cores.running_s)
            .number("queued_s", cores.queued_s)
            .number("blocked_s", cores.blocked_s)
            .number("threads", cores.threads)
            .number("busy_threads", cores.busy_threads)
            .number("others_running_s", cores.others_running_s)
            .number("others_queued_s", cores.others_queued_s)
            .optional("quota_cores", cores.quota_cores)
            .optional("throttled_s", cores.throttled_s)
            .number("stolen_s", cores.stolen_s)
    })
}

fn ranks(profile: &Profile, out: &mut Sink) -> io::Result<()> {
    write_rows(out, &Default::default(), &profile.ranks, |line, rank| {
        line.number("rank", rank.rank)
            .text("host", rank.host.as_str())
            .number("wall_s", rank.wall_s)
            .number("mpi_s", rank.mpi_s)
            .number("mpi_share", rank.mpi_share)
            .number("wait_s", rank.wait_s)
            .number("caused_wait_s", rank.caused_wait_s)
            .number("caused_wait_estimated_s", rank.caused_wait_estimated_s)
            .number("partners", rank.partners)
            .number("distance", rank.distance)
            .number("threads", rank.threads)
            .number("user_s", rank.user_s)
            .number("system_s", rank.system_s)
            .number("max_rss_kb", rank.max_rss_kb)
            .text("in_call", rank.in_call.as_deref().map(words::call).as_deref())
            .optional("in_call_s", rank.in_call.as_ref().map(|call| call.seconds))
    })
}

fn edges(profile: &Profile, out: &mut Sink) -> io::Result<()> {
    write_rows(out, &Default::default(), &profile.edges, |line, edge| {
        line.number("from", edge.from)
            .number("to", edge.to)
            .number("messages", edge.messages)
            .number("bytes", edge.bytes)
            .number("block_ranks", profile.edge_block)
    })
}

fn one_sided(profile: &Profile, out: &mut Sink) -> io::Result<()> {
    write_rows(out, &Default::default(), &profile.one_sided_edges, |line, edge| {
        line.number("from", edge.from)
            .number("to", edge.to)
            .number("calls", edge.calls)
            .number("bytes_sent", edge.bytes_sent)
            .number("bytes_received", edge.bytes_received)
            .number("block_ranks", profile.edge_block)
    })
}

fn region_cells<'a>(line: &'a mut Line, region: &Region) -> &'a mut Line {
    line.text("region", region.name.as_str())
        .text("inside", region.parents.join(" > ").as_str())
        .number("phase", region.phase)
}

fn regions(profile: &Profile, out: &mut Sink) -> io::Result<()> {
    write_rows(out, &Default::default(), &profile.regions, |line, region| {
        region_cells(line, region)
            .number("ranks", region.ranks)
            .number("visits", region.visits.sum)
            .spread("wall_s", Some(&region.wall_s))
            .spread("mpi_s", Some(&region.mpi_s))
    })
}

fn region_routines(profile: &Profile, out: &mut Sink) -> io::Result<()> {
    let regions = profile.regions.iter();
    let rows = regions.flat_map(|region| region.routines.iter().map(move |(name, row)| (region, name.as_str(), row)));
    write_rows(out, (&Region::default(), "", &RegionRoutine::default()), rows, |line, (region, name, routine)| {
        region_cells(line, region)
            .text("routine", name)
            .number("calls", routine.calls.sum)
            .spread("time_s", Some(&routine.time_s))
            .number("bytes_sent", routine.bytes_sent.sum)
            .number("bytes_received", routine.bytes_received.sum)
            .optional("wait_s", routine.wait_s)
    })
}

fn communicators(profile: &Profile, out: &mut Sink) -> io::Result<()> {
    write_rows(out, &Default::default(), &profile.communicators, |line, row| {
        line.text("name", row.name.as_deref())
            .text("origin", row.origin.as_deref())
            .text("made_at", row.origin_location.as_ref().map(words::location).as_deref())
            .number("size", row.size)
            .optional("remote_size", row.remote_size)
            .number("first_rank", row.first_rank)
            .number("count", row.count)
            .number("calls", row.calls)
            .number("time_s", row.time_s)
            .number("bytes_sent", row.bytes_sent)
            .number("bytes_received", row.bytes_received)
    })
}

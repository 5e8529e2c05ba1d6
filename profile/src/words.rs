//! Figures, ranks and places as people read them.

mod functions;

pub use functions::{MAIN_PROGRAM, function, lambda_among, without_parameters};

use crate::bins::upper_edge;
use crate::model::{Activity, AwaitedRequest, Call, Communicator, Ending, Kind, Location, RankRange, Unfinished};
use std::borrow::Cow;

/// Three significant digits of a value from 1 to 1,000.
fn three_digits(value: f64) -> String {
    let decimals = usize::from(value.abs() < 99.95) + usize::from(value.abs() < 9.995);
    format!("{value:.decimals$}")
}

/// A duration, such as `850 ns`, `12.5 ms`, `3.20 s` or `14.0 min`.
pub fn seconds(seconds: f64) -> String {
    let (value, unit) = match seconds.abs() {
        0.0 => return "0 s".into(),
        size if size < 999.5e-9 => return format!("{:.0} ns", seconds * 1e9),
        size if size < 999.5e-6 => (seconds * 1e6, "us"),
        size if size < 999.5e-3 => (seconds * 1e3, "ms"),
        size if size < 120.0 => (seconds, "s"),
        size if size < 7200.0 => (seconds / 60.0, "min"),
        _ => (seconds / 3600.0, "h"),
    };
    format!("{} {unit}", three_digits(value))
}

/// A size, such as `512 B` or `1.50 MiB`.
pub fn bytes(bytes: u64) -> String {
    if bytes < 1024 {
        return format!("{bytes} B");
    }
    let power = bytes.ilog2() / 10;
    let unit = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize - 1];
    format!("{} {unit}", three_digits(bytes as f64 / (1u64 << (10 * power)) as f64))
}

/// A whole number with its thousands marked: `8,448`.
pub fn count(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", self::count(count / 1000), count % 1000),
    }
}

/// A count and its noun: `1 call`, `8,448 calls`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// A share of 1 as a percentage: `31%`, `4.2%`, `<0.1%`.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".into(),
        value if (0.0..0.05).contains(&value) => "<0.1%".into(),
        value if value.abs() < 9.95 => format!("{value:.1}%"),
        value => format!("{value:.0}%"),
    }
}

/// The lengths in a size bin: `0 B`, `5-8 B`, `1-4 KiB`, `>1 GiB`. A range above 1 KiB leaves out its lower end.
pub fn bin(bin: usize) -> String {
    let in_unit = |edge: u64| {
        let power = edge.ilog2() / 10;
        (edge >> (10 * power), ["B", "KiB", "MiB", "GiB"][power as usize])
    };
    match (bin.checked_sub(1).and_then(upper_edge), upper_edge(bin)) {
        (_, None) => ">1 GiB".into(),
        (None, _) => "0 B".into(),
        (Some(low), Some(high)) if high <= 1024 => format!("{}-{high} B", low + 1),
        (Some(low), Some(high)) => match (in_unit(low), in_unit(high)) {
            ((low, low_unit), (high, unit)) if low_unit == unit => format!("{low}-{high} {unit}"),
            ((low, low_unit), (high, unit)) => format!("{low} {low_unit}-{high} {unit}"),
        },
    }
}

/// Joins ranks, which must come in rising order, into ranges.
pub fn ranges_of(ranks: impl IntoIterator<Item = u32>) -> Vec<RankRange> {
    let mut ranges: Vec<RankRange> = Vec::new();
    for rank in ranks {
        match ranges.last_mut() {
            Some(range) if rank <= range.last.saturating_add(1) => range.last = range.last.max(rank),
            _ => ranges.push(RankRange { first: rank, last: rank }),
        }
    }
    ranges
}

/// How many ranks the ranges hold.
pub fn rank_count(ranges: &[RankRange]) -> u64 {
    ranges.iter().map(|range| u64::from(range.last.saturating_sub(range.first)) + 1).sum()
}

/// `0-2, 4-63`. Past twelve ranges, the rest are only counted.
pub fn ranges(ranges: &[RankRange]) -> String {
    let (shown, rest) = ranges.split_at(ranges.len().min(12));
    let one = |&RankRange { first, last }| if first == last { first.to_string() } else { format!("{first}-{last}") };
    let list = shown.iter().map(one).collect::<Vec<_>>().join(", ");
    if rest.is_empty() { list } else { format!("{list} and {} more", count(rank_count(rest))) }
}

/// `rank 3`, or `ranks 0-2, 4-63`.
pub fn ranks(list: &[RankRange]) -> String {
    format!("{} {}", if rank_count(list) == 1 { "rank" } else { "ranks" }, ranges(list))
}

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// A module's file name. A library that was opened through a file descriptor has only that number as its name.
pub fn module_name(path: &str) -> &str {
    let by_descriptor = path.starts_with("/dev/fd/") || path.starts_with("/proc/") && path.contains("/fd/");
    if by_descriptor { "a library without a file name" } else { file_name(path) }
}

/// The shortest label that finds a place: `halo.c:41`, `exchange (app+0x1a2b)` or `app+0x1a2b`. It is [`safe`].
pub fn location(location: &Location) -> String {
    let label = match location {
        Location { file: Some(file), line: Some(line), .. } => format!("{}:{line}", file_name(file)),
        Location { module: Some(module), function: Some(name), offset, .. } => {
            format!("{} ({}+{offset:#x})", function(name), module_name(module))
        }
        Location { module: Some(module), offset, .. } => format!("{}+{offset:#x}", module_name(module)),
        Location { function: Some(name), .. } => function(name),
        Location { offset: Location::OTHER_SITES, .. } => "(other sites)".into(),
        _ => "(unknown place)".into(),
    };
    safe(&label).into_owned()
}

/// Such as ` from 2, tag 9`; empty where nothing is known.
fn envelope(preposition: &str, peer: Option<u32>, any_source: bool, tag: Option<u32>) -> String {
    let peer = match peer {
        Some(peer) => format!(" {preposition} {peer}"),
        None if any_source => " from any rank".into(),
        None => String::new(),
    };
    tag.map_or_else(|| peer.clone(), |tag| format!("{peer}, tag {tag}"))
}

/// Adds ` at halo.c:41` to a description, after a comma if that ends in a tag.
fn placed(what: String, tag: Option<u32>, place: Option<&Location>) -> String {
    match place.filter(|place| place.module.is_some() || place.file.is_some()) {
        Some(place) => format!("{what}{} at {}", if tag.is_some() { "," } else { "" }, location(place)),
        None => what,
    }
}

/// Whether a routine's peer is where its data comes from.
fn peer_is_source(routine: &str) -> bool {
    let name = routine.to_ascii_lowercase();
    name.contains("recv") || name.contains("probe")
}

/// The word before a routine's peer.
fn preposition(routine: &str) -> &'static str {
    let name = routine.to_ascii_lowercase();
    if peer_is_source(routine) {
        "from"
    } else if name.contains("send") {
        "to"
    } else if ["bcast", "gather", "scatter", "reduce"].iter().any(|rooted| name.contains(rooted)) {
        "with root"
    } else {
        "with rank"
    }
}

/// A request: `MPI_Irecv from 2, tag 9, at halo.c:38`. It is [`safe`].
pub fn request(request: &AwaitedRequest) -> String {
    let routine = request.routine.as_deref().unwrap_or(if request.receives { "a receive" } else { "a request" });
    let preposition = if request.receives { "from" } else { preposition(routine) };
    let what = format!("{}{}", safe(routine), envelope(preposition, request.peer, request.any_source, request.tag));
    placed(what, request.tag, request.location.as_ref())
}

/// A rank outside MPI: `running in solve outside MPI`, `blocked outside MPI`, or just `outside MPI`. It is [`safe`].
pub fn outside(activity: Option<Activity>, running: Option<&Location>) -> String {
    let name = |at: &Location| {
        let outermost = at.inlined_in.last().map_or(&at.function, |frame| &frame.function);
        outermost.as_deref().map_or_else(|| location(at), |name| safe(&function(name)).into())
    };
    match (activity, running) {
        (Some(Activity::Blocked), _) => "blocked outside MPI".into(),
        (_, Some(running)) => format!("running in {} outside MPI", name(running)),
        (Some(Activity::Running), None) => "running outside MPI".into(),
        _ => "outside MPI".into(),
    }
}

/// A call without its duration: `MPI_Recv from 2, tag 9, at halo.c:41`, or for a Wait
/// `MPI_Wait at halo.c:44 on MPI_Irecv from 2, tag 9, at halo.c:38`. It is [`safe`].
pub fn call(call: &Call) -> String {
    let routine = safe(&call.routine);
    if call.requests.is_empty() {
        let preposition = if call.kind == Kind::Send { "to" } else { preposition(&routine) };
        let what = format!("{routine}{}", envelope(preposition, call.peer, call.any_source, call.tag));
        return placed(what, call.tag, call.location.as_ref());
    }
    let (shown, rest) = call.requests.split_at(call.requests.len().min(3));
    let awaited = shown.iter().map(request).collect::<Vec<_>>().join(" and ");
    let more = if rest.is_empty() { "" } else { " and more" };
    format!("{} on {awaited}{more}", placed(routine.into_owned(), None, call.location.as_ref()))
}

/// How a rank ended, short of MPI_Finalize: `stopped by signal 15`, `killed or crashed`.
pub fn ending(state: &Unfinished) -> String {
    match (state.ending, state.code) {
        (Ending::Killed, _) => "killed or crashed".into(),
        (Ending::Running, _) => "still running".into(),
        (Ending::Signal, Some(signal)) => format!("stopped by signal {signal}"),
        (Ending::Signal, None) => "stopped by a signal".into(),
        (Ending::Abort, Some(code)) => format!("called MPI_Abort with code {code}"),
        (Ending::Abort, None) => "called MPI_Abort".into(),
        (Ending::Exit, _) => "exited without MPI_Finalize".into(),
        (Ending::Saved, _) => "as of MPI_Pcontrol(2)".into(),
        (Ending::Stalled, _) => "as of a stall".into(),
        (Ending::Other, _) => "did not reach MPI_Finalize".into(),
    }
}

/// Control characters, and those that end a line or turn its direction.
fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text from a user on one line, with whatever a terminal would obey spelled out, such as `\n` and `\u{1b}`.
pub fn safe(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut spelled = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if is_unsafe(character) {
            spelled.extend(character.escape_default());
        } else {
            spelled.push(character);
        }
    }
    spelled.into()
}

/// A command on one line, with quotes where a shell would need them. It is [`safe`].
pub fn command(arguments: &[String]) -> String {
    let quoted = |argument: &String| {
        let plain = !argument.is_empty() && argument.chars().all(|c| c.is_alphanumeric() || "%+,-./:=@_".contains(c));
        if plain { argument.clone() } else { format!("'{}'", safe(argument).replace('\'', r"'\''")) }
    };
    arguments.iter().map(quoted).collect::<Vec<_>>().join(" ")
}

/// Seconds since 1970 as `2026-03-09 14:05:00 UTC`.
pub fn date(unix_s: u64) -> String {
    let moment = i64::try_from(unix_s).ok().and_then(|unix_s| time::UtcDateTime::from_unix_timestamp(unix_s).ok());
    let Some(moment) = moment else { return "unknown".into() };
    let ((year, month, day), (hour, minute, second)) = (moment.to_calendar_date(), moment.as_hms());
    format!("{year}-{:02}-{day:02} {hour:02}:{minute:02}:{second:02} UTC", u8::from(month))
}

/// `a`, `a and b`, or `a, b and c`.
pub fn list(items: &[String]) -> String {
    match items {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        _ => items.concat(),
    }
}

/// The columns that text takes on a terminal.
pub fn width(text: &str) -> usize {
    textwrap::core::display_width(text)
}

/// `text`, or as much of it as fits `room` columns together with three dots.
pub fn clipped(text: &str, room: usize) -> String {
    if width(text) <= room {
        return text.into();
    }
    let mut used = 0;
    let fits = |character: &char| {
        used += width(character.encode_utf8(&mut [0; 4]));
        used + 3 <= room
    };
    text.chars().take_while(fits).chain("...".chars()).collect()
}

/// How sentences are broken into lines: only at spaces, so that an option such as `--bind-to` stays whole.
pub fn wrapping<'a>(width: usize) -> textwrap::Options<'a> {
    textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation)
}

/// A communicator: `MPI_COMM_WORLD`, or `"rows" from MPI_Comm_split at grid.c:30`. It is [`safe`].
pub fn communicator(row: &Communicator) -> String {
    let made = |origin: &String| placed(format!("from {}", safe(origin)), None, row.origin_location.as_ref());
    match (&row.name, row.origin.as_ref().map(made)) {
        (Some(name), Some(made)) => format!("\"{}\" {made}", safe(name)),
        (Some(name), None) => safe(name).into(),
        (None, Some(made)) => format!("one {made}"),
        (None, None) => "one of unknown origin".into(),
    }
}

/// As [`communicator`], where no heading says that it is one.
pub fn communicator_in_sentence(row: &Communicator) -> String {
    if row.name.is_some() { communicator(row) } else { communicator(row).replacen("one", "the communicator", 1) }
}

pub fn kilobytes(kb: u64) -> String {
    bytes(kb.saturating_mul(1024))
}

pub fn capitalized(sentence: &str) -> String {
    let mut characters = sentence.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// The name of a signal that ends jobs, or else its number.
pub fn signal(number: i32) -> String {
    let name = match number {
        libc::SIGHUP => "SIGHUP",
        libc::SIGINT => "SIGINT",
        libc::SIGILL => "SIGILL",
        libc::SIGABRT => "SIGABRT",
        libc::SIGBUS => "SIGBUS",
        libc::SIGFPE => "SIGFPE",
        libc::SIGKILL => "SIGKILL",
        libc::SIGSEGV => "SIGSEGV",
        libc::SIGTERM => "SIGTERM",
        libc::SIGXCPU => "SIGXCPU",
        _ => return format!("signal {number}"),
    };
    name.into()
}

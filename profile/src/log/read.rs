//! Reads the sums of a file in the log. Its user may have put anything there.

use super::Accounting;
use flate2::read::MultiGzDecoder;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// These hold a job of about half a million ranks.
pub const MAX_FILE_BYTES: u64 = 64 << 20;
pub const MAX_JSON_BYTES: u64 = 256 << 20;

/// The sums lie within this much of the start.
const HEAD_BYTES: u64 = 32 << 10;

/// More than ten million cores for a year, and far from where sums overflow.
const MAX_CORE_HOURS: f64 = 1e11;

/// The relative error allowed between sums of floats.
const ROUNDING: f64 = 1e-6;

/// An error is a clause, such as `it is a link`, and may quote the file.
pub fn read_accounting(path: &Path) -> Result<Accounting, String> {
    let mut json = MultiGzDecoder::new(open(path)?.take(MAX_FILE_BYTES));
    let damaged = |error: io::Error| match error.kind() {
        ErrorKind::UnexpectedEof => "it is cut short".to_owned(),
        _ => format!("it is damaged: {error}"),
    };
    let mut head = Vec::with_capacity(HEAD_BYTES as usize);
    json.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(damaged)?;
    let accounting = parse(&head)?;
    // The checksum at the end vouches for the rest, at a fraction of the cost of parsing it.
    let rest = io::copy(&mut json.take(MAX_JSON_BYTES), &mut io::sink()).map_err(damaged)?;
    if head.len() as u64 + rest > MAX_JSON_BYTES {
        return Err(format!("it unpacks to more than the limit of {} MiB", MAX_JSON_BYTES >> 20));
    }
    is_possible(&accounting).then_some(accounting).ok_or_else(|| "its figures are not possible".to_owned())
}

/// The file may have become a link or a pipe since its directory was listed.
fn open(path: &Path) -> Result<File, String> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = File::options().read(true).custom_flags(flags).open(path).map_err(|error| {
        if error.raw_os_error() == Some(libc::ELOOP) { "it is a link".to_owned() } else { error.to_string() }
    })?;
    match file.metadata().map_err(|error| error.to_string())? {
        found if !found.is_file() => Err("it is not a plain file".into()),
        found if found.len() > MAX_FILE_BYTES => {
            Err(format!("it is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20))
        }
        _ => Ok(file),
    }
}

fn parse(head: &[u8]) -> Result<Accounting, String> {
    let opening = [&b"{"[..], b"\"accounting\"", b":"];
    let value = opening.iter().try_fold(head, |rest, token| rest.trim_ascii_start().strip_prefix(*token));
    let value = value.ok_or("it does not begin with the field `accounting`, as a logged profile does")?;
    serde::Deserialize::deserialize(&mut serde_json::Deserializer::from_slice(value))
        .map_err(|error| format!("its `accounting` is not valid: {}", super::accounting::cut(&error.to_string())))
}

fn is_possible(job: &Accounting) -> bool {
    let is_within = |part: f64, whole: f64| (0.0..=whole * (1.0 + ROUNDING)).contains(&part);
    (1..=job.ranks).contains(&job.logged_ranks)
        && job.wall_s >= 0.0
        && is_within(job.core_hours, MAX_CORE_HOURS)
        && is_within(job.mpi_core_hours, job.core_hours)
        && is_within(job.wait_core_hours, job.mpi_core_hours)
        && job.findings.iter().all(|stake| is_within(stake.core_hours, MAX_CORE_HOURS))
}

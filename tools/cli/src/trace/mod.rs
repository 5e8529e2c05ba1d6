//! `fpmpi trace`: turns the rings in a job's ledgers into Chrome's trace-event JSON, which Perfetto opens.
//!
//! The threads' events are read side by side in the order of time, so memory holds only the messages in flight.

mod arrows;
mod chrome;
mod clocks;
mod export;
mod job_trace;
mod receives;
mod selection;
mod stream;

pub use job_trace::keep;

use crate::input::{progress, shown};
use crate::message::say;
use anyhow::{Context, Result, ensure};
use chrome::Chrome;
use clocks::Clocks;
use export::{Export, Meter, Outcome};
use flate2::{Compression, write::GzEncoder};
use fpmpi_profile::words;
use job_trace::JobTrace;
use selection::{Ranks, Span};
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(after_help = "A job records a trace when FPMPI_TRACE is set. Open the result at https://ui.perfetto.dev")]
pub struct TraceArgs {
    /// The profile of a traced job, or its directory [default: the current directory]
    profile: Option<PathBuf>,
    /// Where to write; a name that ends in .gz is compressed, and - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "trace.json")]
    output: PathBuf,
    /// Only these ranks, such as 0-3,8
    #[arg(long, value_name = "LIST")]
    ranks: Option<Ranks>,
    /// Only these seconds since MPI_Init returned, such as 10-12.5, 10- or -2
    #[arg(long, value_name = "FROM-TO", allow_hyphen_values = true)]
    time: Option<Span>,
}

pub fn trace(args: TraceArgs) -> Result<ExitCode> {
    let reading = progress::show("reading the ranks' ledgers".into());
    let trace = JobTrace::find(args.profile.as_deref(), args.ranks.as_ref())?;
    drop(reading);
    let output = args.output.canonicalize().ok();
    let is_input = |path: &Path| output.is_some() && path.canonicalize().ok() == output;
    ensure!(!trace.inputs().any(is_input), "--output would overwrite {}; choose another name", shown(&args.output));

    let mut clocks = Clocks::of(&trace);
    if clocks.count() > 1 {
        let meter = Meter::new("checking the clocks against the messages");
        let _progress = progress::follow(meter.clone());
        // No event lies in this span, so nothing is written.
        let (mut nowhere, span) = (io::sink(), Span { from_ns: i64::MAX, until_ns: i64::MIN });
        let outcome = Export::new(&trace, &clocks, span, Chrome::new(&mut nowhere, &trace)).run(&meter)?;
        clocks.obey(&outcome.quickest);
    }
    let meter = Meter::new(&format!("writing {}", shown(&args.output)));
    let writing = progress::follow(meter.clone());
    let written = write_to(&args.output, |out| {
        Export::new(&trace, &clocks, args.time.unwrap_or(Span::ALL), Chrome::new(out, &trace)).run(&meter)
    });
    drop(writing);
    let Outcome { events, arrows, notes, .. } = match written {
        // A reader that has seen enough, such as `head`, is no failure.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(ExitCode::SUCCESS),
        written => written.with_context(|| format!("cannot write {}", shown(&args.output)))?,
    };
    for note in &notes {
        say(note);
    }
    let [events, arrows] = [(events, "event"), (arrows, "arrow")].map(|(count, noun)| words::counted(count, noun));
    let place = if args.output == Path::new("-") { "standard output".into() } else { shown(&args.output) };
    say(format!("wrote {events} and {arrows} to {place}; https://ui.perfetto.dev opens it"));
    Ok(ExitCode::SUCCESS)
}

/// A plain file is replaced only once the new one is whole. Links, pipes and devices are written through.
fn write_to<T>(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<T>) -> io::Result<T> {
    let write = |out: &mut dyn Write| {
        if path.extension().is_none_or(|extension| extension != "gz") {
            return write(out);
        }
        let mut compressed = GzEncoder::new(out, Compression::fast());
        write(&mut compressed).and_then(|result| compressed.finish().map(|_| result))
    };
    if path == Path::new("-") {
        return write(&mut io::stdout().lock());
    }
    if path.symlink_metadata().is_ok_and(|earlier| !earlier.is_file()) {
        return write(&mut File::create(path)?);
    }
    let directory = path.parent().unwrap_or(Path::new("."));
    let mut builder = tempfile::Builder::new();
    let mut draft = builder.prefix(".fpmpi").permissions(Permissions::from_mode(0o666)).tempfile_in(directory)?;
    let result = write(draft.as_file_mut())?;
    draft.persist(path)?;
    Ok(result)
}

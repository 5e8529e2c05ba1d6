//! Writing the text report to something that cannot be renamed into place: a device, a pipe or an open descriptor.

use crate::model::Profile;
use crate::text;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// A pipe whose reader takes nothing for this long is given up.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// Whether the path stands for a file that the process has open.
pub fn names_descriptor(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/stdin", "/dev/fd", "/proc"].iter().any(|start| path.starts_with(start))
        && path.is_symlink()
}

pub fn is_stream(path: &Path) -> bool {
    names_descriptor(path) || fs::metadata(path).is_ok_and(|file| !file.is_file() && !file.is_dir())
}

pub fn write(profile: &Profile, path: &Path) -> io::Result<()> {
    let out: Box<dyn Write> = match path.to_str() {
        // Opened anew, a redirected stream would have a position of its own, and later output would overwrite ours.
        Some("/dev/stdout") => Box::new(io::stdout()),
        Some("/dev/stderr") => Box::new(io::stderr()),
        _ => Box::new(File::options().append(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?),
    };
    let mut out = BufWriter::new(Retrying(out));
    text::write(profile, &mut out)?;
    out.flush()
}

/// Waits for a full pipe, but not for ever.
struct Retrying<W>(W);

impl<W: Write> Write for Retrying<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let began = Instant::now();
        loop {
            match self.0.write(bytes) {
                Err(error) if error.kind() == ErrorKind::WouldBlock && began.elapsed() < LONGEST_WAIT => {
                    sleep(Duration::from_millis(1));
                }
                outcome => return outcome,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

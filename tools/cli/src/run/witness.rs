//! Tells a signal that was sent to the command alone from one that the job got too.
//!
//! A terminal, `timeout` and `scancel --full` signal a whole process group or cgroup, and a launcher takes a second
//! signal as an order to kill its ranks at once. Nothing in a signal says who else got it. So an idle process, the
//! witness, sits beside the job: what reached it has reached the job.

use nix::sys::signal::SigSet;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::Duration;
use std::{env, iter};

/// It is not called fpmpi, so that `pkill fpmpi` signals the command alone.
const NAME: &str = "signal-witness";
/// A witness that was stopped is given up after this long.
const LONGEST_SILENCE: Duration = Duration::from_secs(5);
/// The byte that asks, and that ends an answer. No signal has this number.
const END: u8 = 0;

/// The numbers of signals.
pub type Signals = BTreeSet<u8>;

/// Takes the signals that are waiting in a descriptor that does not block.
pub fn take_pending(signals: &SignalFd) -> Signals {
    iter::from_fn(|| signals.read_signal().ok()?).map(|received| received.ssi_signo as u8).collect()
}

pub struct Witness {
    process: Child,
    line: UnixStream,
}

impl Witness {
    /// It inherits the caller's blocked signals, and those are the ones that it reports.
    pub fn start() -> io::Result<Self> {
        let (line, other_end) = UnixStream::pair()?;
        line.set_read_timeout(Some(LONGEST_SILENCE))?;
        let other_end = OwnedFd::from(other_end);
        let mut command = Command::new("/proc/self/exe");
        command.arg0(NAME).stdin(other_end.try_clone()?).stdout(other_end).stderr(Stdio::null());
        Ok(Self { process: command.spawn()?, line })
    }

    /// The signals that it has got since it was last asked.
    pub fn ask(&mut self) -> io::Result<Signals> {
        self.line.write_all(&[END])?;
        let (mut signals, mut byte) = (Signals::new(), [END]);
        loop {
            self.line.read_exact(&mut byte)?;
            match byte {
                [END] => return Ok(signals),
                [signal] => signals.insert(signal),
            };
        }
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

/// If this process is a witness, it answers until the command is gone.
pub fn serve_if_witness() -> Option<ExitCode> {
    let serve = || -> io::Result<()> {
        let signals = SignalFd::with_flags(&SigSet::thread_get_mask()?, SfdFlags::SFD_NONBLOCK)?;
        while io::stdin().read(&mut [END])? > 0 {
            io::stdout().write_all(&Vec::from_iter(take_pending(&signals).into_iter().chain([END])))?;
            io::stdout().flush()?;
        }
        Ok(())
    };
    (env::args_os().next()? == NAME).then(|| serve().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

//! Runs the job as if the shell had started it: same streams, same process group, same signal dispositions.

#![allow(unsafe_code)]

use nix::libc::{SI_KERNEL, c_int};
use nix::sys::signal::{self, SigHandler, SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpid, getsid};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};

/// Those that users and batch systems send to end or warn a job.
const PASSED_ON: [Signal; 8] = {
    use Signal::*;
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU]
};

/// Passes signals on until `command` ends. They stay blocked afterwards: a batch system that sends one twice must not
/// cut the recovery short.
pub fn run(command: &mut Command) -> io::Result<ExitStatus> {
    let watched: SigSet = PASSED_ON.into_iter().chain([Signal::SIGCHLD]).collect();
    let inherited_mask = watched.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let signals = SignalFd::with_flags(&watched, SfdFlags::SFD_CLOEXEC)?;
    // SAFETY: no handler is installed. If SIGCHLD stayed ignored, the job's status would be lost.
    let inherited_sigchld = unsafe { signal::signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    // SAFETY: both calls are async-signal-safe, and a disposition inherited across exec is never a handler.
    unsafe {
        command.pre_exec(move || {
            signal::signal(Signal::SIGCHLD, inherited_sigchld)?;
            Ok(inherited_mask.thread_set_mask()?)
        });
    }
    let mut child = command.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        let Ok(Some(received)) = signals.read_signal() else { continue };
        let signal = Signal::try_from(received.ssi_signo as c_int)?;
        if signal != Signal::SIGCHLD && !reached_the_job_too(signal, received.ssi_code) {
            // The child has not been reaped, so the id is still its own.
            let _ = signal::kill(Pid::from_raw(child.id() as i32), signal);
        }
    }
}

/// A terminal signals the whole process group, and a launcher takes a second Ctrl-C as an order to skip its clean-up.
/// Only a hang-up goes to the session's leader alone.
fn reached_the_job_too(signal: Signal, origin: c_int) -> bool {
    let to_the_group = match signal {
        Signal::SIGINT | Signal::SIGQUIT => true,
        Signal::SIGHUP => getsid(None) != Ok(getpid()),
        _ => false,
    };
    origin == SI_KERNEL && to_the_group
}

/// The job's status as a shell reports it. A shell leaves a loop only if its child died of Ctrl-C, so this process
/// dies of it too.
pub fn pass_on(status: ExitStatus) -> ExitCode {
    if status.signal() == Some(Signal::SIGINT as c_int) {
        let _ = signal::raise(Signal::SIGINT);
        let _ = SigSet::from(Signal::SIGINT).thread_unblock();
    }
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

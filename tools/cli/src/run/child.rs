//! Runs the job as if the shell had started it: same streams, same process group, same signal dispositions.

#![allow(unsafe_code)]

use super::witness::{Signals, Witness, take_pending};
use nix::libc::{self, c_int};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{self, SigHandler, SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpgid, getpgrp};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::thread::sleep;
use std::time::Duration;

/// Faults and job control act on this process as on any other. All other signals are meant for the job.
const OUR_OWN: [Signal; 11] = {
    use Signal::*;
    [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPIPE, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT]
};

const STOPPING: [Signal; 5] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGXCPU, Signal::SIGHUP, Signal::SIGQUIT];

/// A sender that goes through a cgroup's processes one by one has reached the witness after this long.
const DELIVERY_TIME: Duration = Duration::from_millis(50);

/// Passes signals on until `command` ends. They stay blocked afterwards: a batch system that sends one twice must not
/// cut the recovery short. Beside its status, the answer has the signal that told the job to stop, if one did.
pub fn run(command: &mut Command) -> io::Result<(ExitStatus, Option<i32>)> {
    let mut watched = SigSet::all();
    for signal in OUR_OWN {
        watched.remove(signal);
    }
    let inherited_mask = watched.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let signals = SignalFd::with_flags(&watched, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
    // SAFETY: no handler is installed. If SIGCHLD stayed ignored, the job's status would be lost.
    let inherited_sigchld = unsafe { signal::signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    // SAFETY: both calls are async-signal-safe, and a disposition inherited across exec is never a handler.
    unsafe {
        command.pre_exec(move || {
            signal::signal(Signal::SIGCHLD, inherited_sigchld)?;
            Ok(inherited_mask.thread_set_mask()?)
        });
    }
    let mut witness = Witness::start().ok();
    // What the witness has seen so far came before the job existed.
    witnessed(&mut witness);
    let mut child = command.spawn()?;
    // The child is not reaped before the loop ends, so the id stays its own.
    let job = Pid::from_raw(child.id() as i32);
    let (mut waiting, mut stopped_by) = (Signals::new(), None);
    loop {
        let status = child.try_wait()?;
        if status.is_some() {
            waiting.extend(take_pending(&signals));
        }
        let stopping = STOPPING.into_iter().find(|&signal| waiting.contains(&(signal as u8)));
        stopped_by = stopped_by.or(stopping.map(|signal| signal as i32));
        if let Some(status) = status {
            return Ok((status, stopped_by));
        }
        waiting.remove(&(Signal::SIGCHLD as u8));
        if waiting.is_empty() {
            let _ = poll(&mut [PollFd::new(signals.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE);
            waiting = take_pending(&signals);
            continue;
        }
        sleep(DELIVERY_TIME);
        // A job that has made a process group of its own does not get what is sent to ours.
        let delivered =
            Some(witnessed(&mut witness)).filter(|_| getpgid(Some(job)) == Ok(getpgrp())).unwrap_or_default();
        for &signal in waiting.difference(&delivered) {
            // SAFETY: this has no preconditions. nix has no names for the real-time signals.
            unsafe { libc::kill(job.as_raw(), signal.into()) };
        }
        // `timeout` signals its child and then its group, so a signal that the job has may be pending here again.
        waiting = &take_pending(&signals) - &delivered;
    }
}

/// A witness that fails is not asked again, and then every signal is passed on.
fn witnessed(witness: &mut Option<Witness>) -> Signals {
    witness.as_mut().and_then(|witness| witness.ask().ok()).unwrap_or_else(|| {
        *witness = None;
        Signals::new()
    })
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

//! Facts about this process, and its hooks.

use super::backoff::Backoff;
use fpmpi_profile::ledger::units::Nanos;
use rustix::fs::FileType;
use std::ffi::{CStr, c_int};
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::time::Duration;

pub use fpmpi_profile::ledger::liveness::start_time;

pub fn uid() -> u32 {
    // SAFETY: this has no preconditions.
    unsafe { libc::geteuid() }
}

pub fn host() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the buffer has that length, and keeps a last zero.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

/// The program and its arguments, with invalid UTF-8 replaced.
pub fn command() -> Vec<String> {
    command_of("self")
}

/// Likewise, for the process with this name in /proc.
pub fn command_of(process: &str) -> Vec<String> {
    let line = std::fs::read(format!("/proc/{process}/cmdline")).unwrap_or_default();
    let arguments = line.strip_suffix(&[0]).unwrap_or(&line).split(|byte| *byte == 0);
    arguments.map(|argument| String::from_utf8_lossy(argument).into_owned()).collect()
}

/// The process at the other end of a local socket.
pub fn socket_peer(descriptor: c_int) -> Option<u32> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut length = size_of::<libc::ucred>() as libc::socklen_t;
    // SAFETY: the option is a ucred; any other descriptor gives an error.
    unsafe {
        libc::getsockopt(descriptor, libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &raw mut length)
    };
    u32::try_from(peer.pid).ok().filter(|pid| *pid != 0)
}

pub struct Usage {
    pub user_ns: Nanos,
    pub system_ns: Nanos,
    pub max_rss_kb: u64,
}

pub fn usage() -> Usage {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the pointer is to an rusage, which is valid as zeros.
    let usage = unsafe {
        libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr());
        usage.assume_init()
    };
    let ns = |time: libc::timeval| Nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000);
    Usage { user_ns: ns(usage.ru_utime), system_ns: ns(usage.ru_stime), max_rss_kb: usage.ru_maxrss as u64 }
}

/// Writes to standard error in one piece, so that ranks' lines do not mix.
pub fn write_error(text: &[u8]) {
    // SAFETY: the buffer has that length.
    let write = || unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
    super::stack::on_own_stack_with_signals(|| super::signals::without_write_signals(write));
}

/// Waits a little until the launcher has read all of standard error. Hydra drops what is left there at `MPI_Abort`.
pub fn wait_until_errors_are_read() {
    const PATIENCE: Duration = Duration::from_secs(1);
    // SAFETY: the descriptor is only asked about, and a closed one gives an error.
    let errors = unsafe { BorrowedFd::borrow_raw(libc::STDERR_FILENO) };
    let is_pipe = rustix::fs::fstat(errors).is_ok_and(|file| FileType::from_raw_mode(file.st_mode) == FileType::Fifo);
    let backoff = Backoff::new();
    while is_pipe && rustix::io::ioctl_fionread(errors).is_ok_and(|unread| unread > 0) && backoff.pause() < PATIENCE {}
}

/// Ends the process as the loader does when a symbol is missing.
pub fn exit_unlinked() -> ! {
    // SAFETY: this has no preconditions.
    unsafe { libc::_exit(127) }
}

/// Runs `action` with floating-point traps off, and leaves the program's flags and traps as they were.
pub fn with_own_floating_point<T>(action: impl FnOnce() -> T) -> T {
    /// Larger than `fenv_t` on any processor.
    type Environment = [u64; 16];
    #[link(name = "m")]
    unsafe extern "C" {
        fn feholdexcept(saved: *mut Environment) -> c_int;
        fn fesetenv(saved: *const Environment) -> c_int;
    }
    let mut saved: Environment = [0; 16];
    // SAFETY: the environment has room.
    let held = unsafe { feholdexcept(&raw mut saved) } == 0;
    let result = action();
    if held {
        // SAFETY: this restores what was saved above.
        unsafe { fesetenv(&raw const saved) };
    }
    result
}

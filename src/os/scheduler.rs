//! What the kernel's scheduler knows of this process's threads.

use fpmpi_profile::ledger::units::Nanos;
use std::fs::File;
use std::io::Read;
use std::mem::MaybeUninit;
use std::str::FromStr;

/// A thread's time since it began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ThreadTimes {
    pub running_ns: Nanos,
    /// Ready to run, and waiting for a core.
    pub queued_ns: Nanos,
}

pub fn this_thread() -> u32 {
    // SAFETY: this has no preconditions.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// The ids of the process's threads.
pub fn threads() -> Vec<u32> {
    super::files::numbers_in(c"/proc/self/task")
}

/// Whether a thread other than this one is running, or queued for a core.
pub fn is_another_thread_ready() -> bool {
    threads().into_iter().any(|thread| thread != this_thread() && is_ready(thread))
}

/// A field of the thread's `stat`, numbered as in proc(5), from 3 on.
fn stat_field<T: FromStr>(thread: u32, number: usize) -> Option<T> {
    let stat = std::fs::read(format!("/proc/self/task/{thread}/stat")).ok()?;
    // Field 2 is the thread's name, which is in brackets and may hold some.
    let after_name = stat.rsplit(|byte| *byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_whitespace().nth(number - 3)?.parse().ok()
}

fn is_ready(thread: u32) -> bool {
    stat_field(thread, 3) == Some('R')
}

/// Whether the thread is gone, or has begun to exit. The kernel marks it before it wakes the thread that joins it.
pub fn is_ending(thread: u32) -> bool {
    stat_field::<u32>(thread, 9).is_none_or(|flags| flags & libc::PF_EXITING as u32 != 0)
}

/// A thread's time on a core, to the nanosecond even while it runs; `None` once it has ended. Asking makes the
/// scheduler do its accounts, and so may end the thread's turn a little early.
pub fn running_ns(thread: u32) -> Option<Nanos> {
    // This is how the C library's `pthread_getcpuclockid` names the clock.
    read_clock((!(thread as i32) << 3) | 6)
}

/// That of the calling thread.
pub fn own_running_ns() -> Nanos {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or_default()
}

/// The time on cores of all the threads that the process has had.
pub fn process_running_ns() -> Nanos {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or_default()
}

fn read_clock(clock: libc::clockid_t) -> Option<Nanos> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a timespec.
    let succeeded = unsafe { libc::clock_gettime(clock, &raw mut time) } == 0;
    succeeded.then(|| Nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64))
}

/// A thread's time queued, up to the start of its latest turn; `None` if it has ended, or the kernel does not count.
fn queued_ns(thread: u32) -> Option<Nanos> {
    let mut text = [0; 80];
    let length = File::open(format!("/proc/self/task/{thread}/schedstat")).ok()?.read(&mut text).ok()?;
    let mut numbers = str::from_utf8(&text[..length]).ok()?.split_whitespace().map(|number| number.parse::<u64>().ok());
    // A kernel that has the file but does not count gives zeros, also for the number of turns on a core.
    let (queued_ns, turns) = (numbers.nth(1)??, numbers.next()??);
    (turns > 0).then_some(Nanos(queued_ns))
}

pub fn times(thread: u32) -> Option<ThreadTimes> {
    Some(ThreadTimes { running_ns: running_ns(thread)?, queued_ns: queued_ns(thread)? })
}

/// How often a thread has left its core.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Switches {
    /// Because it could not go on.
    pub blocked: u64,
    pub preempted: u64,
}

impl Switches {
    pub fn since(self, earlier: Self) -> Self {
        Self { blocked: self.blocked - earlier.blocked, preempted: self.preempted - earlier.preempted }
    }
}

/// Those of the calling thread.
pub fn switches() -> Switches {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the pointer is to an rusage, which is valid as zeros.
    let usage = unsafe {
        libc::getrusage(libc::RUSAGE_THREAD, usage.as_mut_ptr());
        usage.assume_init()
    };
    Switches { blocked: usage.ru_nvcsw as u64, preempted: usage.ru_nivcsw as u64 }
}

/// Sets the bit of each core that a thread may use.
pub fn add_allowed_cores<const WORDS: usize>(thread: u32, cores: &mut [u64; WORDS]) {
    let mut own = [0u64; WORDS];
    // SAFETY: the mask has that size. After a failure it is still empty.
    unsafe { libc::syscall(libc::SYS_sched_getaffinity, thread, size_of_val(&own), own.as_mut_ptr()) };
    for (all, own) in cores.iter_mut().zip(own) {
        *all |= own;
    }
}

pub fn online_cores() -> u64 {
    // SAFETY: this has no preconditions.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(0) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_is_listed_and_has_a_clock_until_it_ends() {
        let observe = || (this_thread(), threads().contains(&this_thread()), running_ns(this_thread()).is_some());
        let (id, is_listed, has_clock) = std::thread::spawn(observe).join().unwrap();
        assert!(id != this_thread() && is_listed && has_clock);
        assert!(is_ending(id) && !is_ending(this_thread()));
        assert_eq!(times(u32::MAX >> 4), None);
    }

    #[test]
    fn a_thread_that_waits_for_another_is_not_ready() {
        let waiting = this_thread();
        let observe = move || (is_ready(this_thread()), (0..1_000_000).any(|_| !is_ready(waiting)));
        let watcher = std::thread::Builder::new().name("a) S (b".into()).spawn(observe).unwrap();
        assert_eq!(watcher.join().unwrap(), (true, true));
    }
}

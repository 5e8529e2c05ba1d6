//! Decides which threads are sampled and how, within an ordinary user's locked memory, and opens their sources.

use super::{Stream, drain_all};
use crate::collectors::{Collector, Collectors};
use crate::config::SamplingSetting;
use crate::os::sampling::{self, Setup, Source};
use crate::os::scheduler::{self, running_ns};
use fpmpi_profile::ledger::code_layout::{OtherThreads, omission};
use fpmpi_profile::ledger::units::Nanos;
use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// A short job needs more samples a second than a long one. Neither period is a round number, as a loop's may be.
const EARLY_PERIOD_NS: Nanos = Nanos(2_477_000);
const LATER_PERIOD_NS: Nanos = Nanos(9_973_000);
const EARLY: Duration = Duration::from_secs(2);
/// A thread is sampled once it has run for this long.
const BUSY_NS: Nanos = Nanos(2_000_000);
/// Of the threads that are sampled at once, beside the first.
const MAX_THREADS: usize = 512;

/// 8 KiB of stack reach from inside `printf` to its caller. The ring is less than half full when it is emptied.
const FIRST_THREAD: Setup = Setup { period_ns: LATER_PERIOD_NS, ring_bytes: 256 << 10, sample_bytes: 8 << 10 };
/// The stacks of other threads are mostly shallow.
const OTHER_THREAD: Setup = Setup { period_ns: LATER_PERIOD_NS, ring_bytes: 64 << 10, sample_bytes: 2 << 10 };
const SMALLEST_RING_BYTES: usize = 4 << 10;

pub fn largest_ring_bytes(is_first_thread: bool) -> usize {
    if is_first_thread { FIRST_THREAD.ring_bytes } else { OTHER_THREAD.ring_bytes }
}

/// For each of this many busy threads. Past four, each gets a smaller ring and fewer samples, so that together they
/// take about as much memory and time as four.
fn setup_for(threads: usize) -> Setup {
    let divisor = threads.div_ceil(4).next_power_of_two().min(OTHER_THREAD.ring_bytes / SMALLEST_RING_BYTES);
    let period_ns = OTHER_THREAD.period_ns * divisor as u64;
    Setup { period_ns, ring_bytes: OTHER_THREAD.ring_bytes / divisor, ..OTHER_THREAD }
}

/// A filter of system calls may be set at any time, so this is asked before each source is opened.
fn may_open(collectors: &Collectors) -> bool {
    match collectors.settings.sampling {
        SamplingSetting::Off => false,
        SamplingSetting::UnlessFiltered => !sampling::is_filtered(),
        SamplingSetting::On => true,
    }
}

/// Opens a source, with a small ring and no stacks if the user's locked memory is short.
fn open(thread: u32, setup: Setup) -> io::Result<Source> {
    Source::open(thread, setup).or_else(|error| match error.raw_os_error() {
        Some(libc::EPERM | libc::ENOMEM) => {
            Source::open(thread, Setup { ring_bytes: SMALLEST_RING_BYTES, sample_bytes: 0, ..setup })
        }
        _ => Err(error),
    })
}

/// Samples a thread from now on, in place of how it was sampled before. Opening is slow, so no lock is held meanwhile.
fn sample(collectors: &Collectors, thread: u32, setup: Setup) -> io::Result<()> {
    if !may_open(collectors) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    collectors.with_stacks(|stacks, loaded| {
        if let Some(index) = stacks.threads.iter().position(|it| it.id == thread && it.samples.stream.is_some()) {
            drain_all(collectors, stacks, loaded);
            stacks.threads[index].samples.stream = None;
        }
    });
    let source = open(thread, setup)?;
    collectors.with_stacks(|stacks, loaded| match stacks.threads.iter_mut().find(|it| it.id == thread) {
        Some(calling_mpi) => {
            let source = calling_mpi.samples.ring.and_then(|ring| ring.adopt(source));
            calling_mpi.samples.stream = source.map(|source| Stream::new(source, loaded));
        }
        None => drop(stacks.samples.others.insert(thread, Stream::new(source, loaded))),
    });
    Ok(())
}

fn start_first_thread(collectors: &Collectors, setup: Setup) {
    if sample(collectors, collectors.first_thread, setup).is_err() {
        collectors.status.omit(omission::SAMPLING_REFUSED);
    }
}

/// For the background thread, as it starts.
pub fn sample_first_thread(collectors: &Collectors, may_open_files: bool) {
    if collectors.settings.sampling == SamplingSetting::Off {
        return;
    }
    if may_open_files {
        start_first_thread(collectors, Setup { period_ns: EARLY_PERIOD_NS, ..FIRST_THREAD });
    } else {
        collectors.status.omit(omission::SAMPLING_REFUSED);
    }
}

/// A thread's time on a core.
#[derive(Clone, Copy, Default)]
struct Watched {
    /// When the profile began, or at the latest update if the thread is sampled.
    running_ns: Nanos,
    is_sampled: bool,
}

struct Sources {
    collectors: &'static Collectors,
    record: &'static OtherThreads,
    is_early: bool,
    /// All threads but the first and our own.
    threads: BTreeMap<u32, Watched>,
    /// The time on cores of the threads that are not sampled, when the threads were last listed.
    unsampled_ns: Nanos,
    /// That of the sampled threads, while they were.
    sampled_ns: Nanos,
}

pub fn collector(collectors: &'static Collectors) -> Option<Box<dyn Collector>> {
    if collectors.settings.sampling == SamplingSetting::Off {
        collectors.status.omit(omission::SAMPLING_OFF);
        return None;
    }
    let record = collectors.ledger.append(|_| {});
    let threads = BTreeMap::new();
    Some(Box::new(Sources {
        collectors,
        record,
        is_early: true,
        threads,
        unsampled_ns: Nanos::ZERO,
        sampled_ns: Nanos::ZERO,
    }))
}

impl Sources {
    fn other_threads(&self) -> impl Iterator<Item = u32> + use<> {
        let known = [self.collectors.first_thread, self.collectors.background_thread.load(Relaxed)];
        scheduler::threads().into_iter().filter(move |thread| !known.contains(thread))
    }

    /// This takes three readings of a clock, where listing the threads takes a file.
    fn running_ns_of_unsampled_threads(&self) -> Nanos {
        let known = [self.collectors.first_thread, self.collectors.background_thread.load(Relaxed)];
        let known_ns: Nanos = known.into_iter().filter(|&thread| thread != 0).filter_map(running_ns).sum();
        scheduler::process_running_ns().saturating_sub(known_ns + self.sampled_ns)
    }

    /// Empties the rings, adds up the time that their threads ran, and closes the sources of those that have ended.
    fn book(&mut self) {
        let collectors = self.collectors;
        collectors.with_stacks(|stacks, loaded| {
            drain_all(collectors, stacks, loaded);
            self.threads.retain(|&thread, watched| {
                if !watched.is_sampled {
                    return true;
                }
                let Some(now_ns) = running_ns(thread) else {
                    stacks.samples.others.remove(&thread);
                    return false;
                };
                let ran_ns = now_ns.saturating_sub(std::mem::replace(&mut watched.running_ns, now_ns));
                self.sampled_ns += ran_ns;
                if !stacks.samples.others.contains_key(&thread) {
                    // It has begun to call MPI since, and then needs a source in its own ring.
                    let has_source = stacks.threads.iter().any(|it| it.id == thread && it.samples.stream.is_some());
                    watched.is_sampled = has_source;
                } else if !collectors.is_paused() {
                    self.record.sampled_ns.add(ran_ns);
                }
                true
            });
            self.record.most_at_once.set(self.record.most_at_once.get().max(stacks.samples.others.len() as u64));
        });
    }

    fn sample_busy_threads(&mut self) {
        let mut earlier = std::mem::take(&mut self.threads);
        self.threads =
            self.other_threads().map(|thread| (thread, earlier.remove(&thread).unwrap_or_default())).collect();
        // Those that have ended keep their sources until their last samples are booked.
        self.threads.extend(earlier.into_iter().filter(|(_, watched)| watched.is_sampled));
        let sampled = self.threads.values().filter(|watched| watched.is_sampled).count();
        let unsampled = self.threads.iter().filter(|(_, watched)| !watched.is_sampled);
        let ran = unsampled
            .filter_map(|(&thread, watched)| Some((thread, running_ns(thread)?.checked_sub(watched.running_ns)?)));
        let ran: Vec<_> = ran.collect();
        // Threads that share few cores each take long to show that they are busy.
        let setup = setup_for(sampled + ran.iter().filter(|&&(_, ns)| ns >= BUSY_NS / 8).count());
        for (count, (thread, _)) in (sampled..).zip(ran.into_iter().filter(|&(_, ns)| ns >= BUSY_NS)) {
            let outcome =
                if count < MAX_THREADS { sample(self.collectors, thread, setup) } else { Err(io::Error::other("")) };
            match outcome {
                Ok(()) => {
                    self.threads.insert(
                        thread,
                        Watched { running_ns: running_ns(thread).unwrap_or_default(), is_sampled: true },
                    );
                }
                // The thread has ended meanwhile.
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                Err(_) => return self.collectors.status.omit(omission::THREADS_FULL),
            }
        }
    }

    fn is_refused(&self) -> bool {
        self.collectors.status.omissions.get() & omission::SAMPLING_REFUSED != 0
    }
}

impl Collector for Sources {
    fn begin(&mut self) {
        if !self.collectors.has_background_thread.load(Relaxed) {
            // Nobody empties the ring of a thread that computes, so it must hold many samples.
            start_first_thread(self.collectors, Setup { sample_bytes: 0, ..FIRST_THREAD });
        }
        let watched = |thread| Some((thread, Watched { running_ns: running_ns(thread)?, is_sampled: false }));
        self.threads = self.other_threads().filter_map(watched).collect();
        self.unsampled_ns = self.running_ns_of_unsampled_threads();
        self.collectors.book_samples();
    }

    fn update(&mut self) {
        if self.is_refused() {
            return;
        }
        self.book();
        // Under a filter that has come since, the first source goes on.
        if self.is_early && self.collectors.age() >= EARLY && may_open(self.collectors) {
            self.is_early = false;
            if sample(self.collectors, self.collectors.first_thread, FIRST_THREAD).is_err() {
                self.collectors.status.omit(omission::SAMPLES_LOST);
            }
        }
        let unsampled_ns = self.running_ns_of_unsampled_threads();
        if unsampled_ns >= self.unsampled_ns + BUSY_NS {
            self.unsampled_ns = unsampled_ns;
            self.sample_busy_threads();
        }
    }

    fn update_period(&self, _: Duration) -> u64 {
        match (self.is_refused(), self.is_early) {
            (true, _) => 1 << 20,
            (false, true) => 1,
            (false, false) => 4,
        }
    }

    fn end(&mut self) {
        self.book();
        self.collectors.with_stacks(|stacks, _| {
            stacks.samples.others.clear();
            for thread in &mut stacks.threads {
                thread.samples.stop();
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rings_of_any_team_fit_what_a_user_may_lock_for_its_cores() {
        const PAGE_BYTES: usize = 4 << 10;
        for threads in 1..=MAX_THREADS {
            let bytes =
                PAGE_BYTES + FIRST_THREAD.ring_bytes + (threads - 1) * (PAGE_BYTES + setup_for(threads - 1).ring_bytes);
            assert!(bytes <= threads * (516 << 10) && bytes <= (540 + 8 * threads) << 10, "{threads}: {bytes}");
        }
    }
}

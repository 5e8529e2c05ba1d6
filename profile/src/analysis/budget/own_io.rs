//! A rank's time in file I/O outside MPI.

use super::greatest;
use crate::model::{IoUse, Profile, Rank};

/// The most that the kernel is taken to need for a read or write that does not block, and for each of its bytes.
const KERNEL_S_PER_CALL: f64 = 10e-6;
const KERNEL_BYTES_PER_S: f64 = 1e9;
/// Formatting counts as I/O only as far as the job's reads and writes can have needed it.
const FORMATTING_S_PER_CALL: f64 = 1e-3;
const FORMATTED_BYTES_PER_S: f64 = 1e6;

#[derive(Clone, Copy, Debug, Default)]
pub struct OwnIo {
    /// In the I/O functions of the language or a library, and in the kernel.
    pub on_core_s: f64,
    pub blocked_s: f64,
}

fn calls_and_bytes(io: &IoUse) -> (f64, f64) {
    (io.writes as f64 + io.reads as f64, io.bytes_written as f64 + io.bytes_read as f64)
}

/// The most time that a rank can have needed for formatting. One rank may write what all have formatted.
pub fn most_formatting_s(profile: &Profile) -> f64 {
    let all = profile.ranks.iter().filter_map(|rank| rank.io.as_deref()).map(calls_and_bytes);
    greatest(all.map(|(calls, bytes)| calls * FORMATTING_S_PER_CALL + bytes / FORMATTED_BYTES_PER_S))
}

impl OwnIo {
    /// The parts of the rank's time outside MPI, which was `computing_s` on a core and `blocked_s` off it.
    pub fn of(rank: &Rank, io: &IoUse, computing_s: f64, blocked_s: f64, most_formatting_s: f64) -> Self {
        let (calls, bytes) = calls_and_bytes(io);
        let blocked_s = blocked_s * io.blocked_share.clamp(0.0, 1.0);
        let (sampled_s, in_io_functions_s) = rank.sampled.as_ref().map_or((0.0, 0.0), |it| (it.time_s, it.file_io_s));
        let formatting_s = in_io_functions_s.min(most_formatting_s);
        // The kernel's time is not sampled, and also goes to page faults and to MPI. A call that blocks costs it more.
        let kernel_s = (calls * KERNEL_S_PER_CALL + bytes / KERNEL_BYTES_PER_S + blocked_s)
            .min(io.system_s)
            .min(computing_s - sampled_s)
            .max(0.0);
        Self { on_core_s: (formatting_s + kernel_s).clamp(0.0, computing_s), blocked_s }
    }
}

//! Computing that only prepares large messages, and that another way of writing the program would not need.

use super::messages::{LARGE_BYTES, carries_messages, total};
use crate::analysis::budget::books::Books;
use crate::analysis::budget::greatest_by;
use crate::analysis::budget::network::bytes_per_call;
use crate::analysis::budget::run::{Member, Run, SiteRow};
use crate::analysis::evidence::{Diagnosis, Evidence};
use crate::model::{FindingKind, Part, Profile};

/// An assembly that sends less for each second that it takes is busy with the rank's own rows.
const MIN_ASSEMBLY_BYTES_PER_S: f64 = 10e6;

/// The page faults of new memory take at most this many times as long as filling it.
const MOST_FAULTING: f64 = 5.0;

fn is_large(row: SiteRow) -> bool {
    carries_messages(row) && bytes_per_call(row) >= LARGE_BYTES
}

/// mpi4py's methods in lower case pickle their objects. Those for buffers take no time to speak of outside MPI, so time
/// under mpi4py beside large messages is pickling.
pub fn charge_pickling(run: &Run, books: &mut Books) {
    let is_of_mpi4py = |row: SiteRow| row.site.location.module.as_ref().is_some_and(|path| path.contains("/mpi4py/"));
    let large = run.sites(|row| is_of_mpi4py(row) && is_large(row));
    let Some(&chief) = greatest_by(&large, |row| row.site.bytes_sent as f64) else { return };
    let (calls, bytes) = (total(&large, |site| site.calls.sum), total(&large, |site| site.bytes_sent));
    // Pickling a byte takes far less than this, and the rest is mpi4py's work on small calls.
    let most_s = run.profile.mean(bytes as f64) / 100e6;
    let pickling_s = run.mean(time_under_mpi4py_s).min(most_s);
    if pickling_s < run.transfer_s(&large) / 4.0 {
        return;
    }
    let lost_s = books.charge(FindingKind::Pickling, Part::Computing, pickling_s)
        + books.charge(FindingKind::Pickling, Part::Waiting, run.waiting_s(&run.sites(is_of_mpi4py)).min(pickling_s));
    // mpi4py may send an object's length from the same site, so the size is that of the bin with most bytes.
    let bins = chief.routine.bytes_by_bin.iter().zip(chief.routine.messages_by_bin);
    let object_bytes = bins.max().map_or(0, |(bytes, messages)| bytes / messages.max(1));
    books.diagnoses.push(Diagnosis {
        call: Some(run.call_at(chief)),
        ..Diagnosis::new(FindingKind::Pickling, lost_s, Evidence::Pickling { calls, object_bytes })
    });
}

/// Each copy of an object is new memory. Its page faults are the kernel's time, which is not sampled.
fn time_under_mpi4py_s(member: &Member) -> f64 {
    let Some(sampled) = &member.rank.sampled else { return 0.0 };
    let system_s = member.rank.io.as_ref().map_or(0.0, |io| io.system_s);
    let kernel_s = (member.states.computing_s - sampled.time_s).min(system_s).max(0.0);
    sampled.mpi4py_s + kernel_s.min(MOST_FAULTING * sampled.mpi4py_s)
}

fn is_under_assembly(profile: &Profile, node: u32) -> bool {
    let frames = profile.code.frames_from(node).filter_map(|frame| profile.code.frames.get(frame as usize));
    let mut functions = frames.filter_map(|frame| frame.location.function.as_deref());
    functions.any(|name| name.starts_with("MatAssembly") || name.starts_with("VecAssembly"))
}

/// PETSc keeps the values that a rank sets in another rank's rows, and sorts, sends and inserts them at assembly.
pub fn charge_assembly(run: &Run, books: &mut Books) {
    let profile = run.profile;
    let paths = (0..).zip(&profile.code.paths).filter(|(_, path)| is_under_assembly(profile, path.node));
    let paths: Vec<_> = paths.collect();
    let large = run.sites(|row| is_large(row) && paths.iter().any(|(_, path)| path.site == row.index));
    let Some(&chief) = greatest_by(&large, |row| row.site.bytes_sent as f64) else { return };
    let samples = profile.code.computing.iter().filter(|row| is_under_assembly(profile, row.node));
    let (computing_s, bytes) = (samples.map(|row| row.time_s.sum).sum::<f64>(), total(&large, |site| site.bytes_sent));
    if (bytes as f64) < computing_s * MIN_ASSEMBLY_BYTES_PER_S {
        return;
    }
    let (time_s, wait_s) =
        paths.iter().fold((0.0, 0.0), |sum, (_, path)| (sum.0 + path.time_s.sum, sum.1 + path.wait_s.sum));
    let kind = FindingKind::LargeTransfers;
    let lost_s = books.charge(kind, Part::Computing, profile.mean(computing_s))
        + books.charge(kind, Part::Transfer, run.per_rank_s(time_s - wait_s))
        + books.charge(kind, Part::Waiting, run.per_rank_s(wait_s).min(run.least_waiting_s()));
    books.diagnoses.push(Diagnosis {
        call: Some(run.call_at(chief)),
        ..Diagnosis::new(kind, lost_s, Evidence::Assembly { bytes })
    });
}

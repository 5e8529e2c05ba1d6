//! Time in file I/O, through MPI or beside it, and the waiting for the ranks that spend most.

use crate::analysis::budget::books::Books;
use crate::analysis::budget::run::{Member, Run};
use crate::analysis::budget::{code, greatest, greatest_by};
use crate::analysis::evidence::{Diagnosis, Evidence, OwnFileIo};
use crate::ledger::process_layout::is_mostly_writing;
use crate::model::{FindingKind, IoUse, Kind, Part, SampleKind, Site};
use crate::names::{Names, Origin};
use std::collections::BTreeMap;

pub fn charge(run: &Run, books: &mut Books) {
    let mean_s = books.charge(FindingKind::FileIo, Part::FileIo, f64::INFINITY);
    if mean_s == 0.0 {
        return;
    }
    // I/O holds the job up as far as it makes the longest rank longer, or as even the busiest rank waits for it.
    let longest_s = greatest(run.workers.iter().map(|rank| rank.states.own_s() + rank.states.file_io_s));
    let most_s = greatest(run.workers.iter().map(|rank| rank.states.file_io_s));
    let held_up_s = (longest_s - run.busiest().states.own_s() + run.least_waiting_s()).min(most_s);
    let lost_s = mean_s + books.charge(FindingKind::FileIo, Part::Waiting, held_up_s - mean_s);

    let sites = run.sites(|row| row.routine.kind == Kind::File);
    let chief = greatest_by(&sites, |row| row.site.time_s.sum).copied();
    let (evidence, ranks) = match chief.filter(|_| run.mean(|rank| rank.states.own_io_s) < mean_s / 2.0) {
        Some(chief) => {
            let total = |of: fn(&Site) -> u64| sites.iter().map(|row| of(row.site)).fold(0, u64::saturating_add);
            let (written, read) = (total(|site| site.bytes_sent), total(|site| site.bytes_received));
            (
                Evidence::FileIo { calls: total(|site| site.calls.sum), written, read },
                run.standing_out(&chief.site.time_s),
            )
        }
        None => {
            let mut busy: Vec<_> = run.workers.iter().filter(|rank| rank.states.file_io_s >= most_s / 2.0).collect();
            busy.sort_by(|a, b| b.states.file_io_s.total_cmp(&a.states.file_io_s));
            let few = busy.iter().map(|rank| rank.rank.rank).filter(|_| 2 * busy.len() <= run.workers.len());
            (Evidence::OwnFileIo(own_file_io(run, &busy, lost_s)), few.collect())
        }
    };
    books.diagnoses.push(Diagnosis {
        saving_s: lost_s.min(held_up_s),
        ranks,
        call: chief.map(|chief| run.call_at(chief)),
        ..Diagnosis::new(FindingKind::FileIo, lost_s, evidence)
    });
}

/// `busy` has the ranks with most I/O, the busiest first.
fn own_file_io(run: &Run, busy: &[&Member], lost_s: f64) -> OwnFileIo {
    let all = || run.profile.ranks.iter().filter_map(|rank| rank.io.as_deref());
    let total = |of: fn(&IoUse) -> u64| all().map(of).fold(0, u64::saturating_add);
    let (writes, reads) =
        ((total(|io| io.writes), total(|io| io.bytes_written)), (total(|io| io.reads), total(|io| io.bytes_read)));
    let is_writing = is_mostly_writing(writes, reads);
    let (calls, bytes) = if is_writing { writes } else { reads };
    let ranks = busy.iter().map(|rank| rank.rank).chain(&run.profile.ranks);
    let mut files = ranks
        .filter_map(|rank| rank.io.as_deref())
        .filter(|io| is_mostly_writing((io.writes, io.bytes_written), (io.reads, io.bytes_read)) == is_writing)
        .filter_map(|io| io.file.as_ref());
    let file = files.next().cloned();
    let has_other_files = files.any(|other| Some(other) != file.as_ref());

    let breakdown = busy.first().and_then(|rank| rank.breakdown).map(|index| run.breakdowns[index]);
    let rows = breakdown.map_or(&[][..], |breakdown| run.rows(breakdown));
    let mostly_blocked = rows.iter().map(|row| row.blocked_s).sum::<f64>() >= lost_s / 2.0;
    let row = greatest_by(rows, |row| if mostly_blocked { row.blocked_s } else { row.compute_s });
    let interval = row.and_then(|row| code::interval_before(run, row.index));
    // Naming every sample is slow, and most jobs have a little I/O.
    let sample = if lost_s >= run.wall_s / 20.0 { chief_sample(run) } else { None };
    OwnFileIo { is_writing, calls, bytes, file, has_other_files, sample, interval }
}

/// The longest node of the user's function under which most I/O was sampled or found blocked.
fn chief_sample(run: &Run) -> Option<u32> {
    let (names, rows) = (Names::new(run.profile), &run.profile.code.computing);
    let blocked_s: f64 = run.workers.iter().map(|rank| rank.states.blocked_on_files_s).sum();
    let each_blocking_s = blocked_s / rows.iter().map(|row| row.times_blocked as f64).sum::<f64>().max(1.0);
    let mut by_function = BTreeMap::<String, (f64, f64, u32)>::new();
    for row in rows.iter().filter(|row| row.kind == SampleKind::FileIo) {
        let Some(place) = names.of_sample(row.node).filter(|place| place.own.origin == Origin::Own) else { continue };
        let row_s = row.time_s.sum + row.times_blocked as f64 * each_blocking_s;
        let (all_s, longest_s, node) = by_function.entry(place.own.name()).or_default();
        *all_s += row_s;
        if row_s >= *longest_s {
            (*longest_s, *node) = (row_s, row.node);
        }
    }
    greatest_by(by_function.values(), |&&(all_s, ..)| all_s).map(|&(.., node)| node)
}

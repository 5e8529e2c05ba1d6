//! Time in MPI-IO, and the waiting for the ranks that spend most.

use crate::analysis::budget::books::Books;
use crate::analysis::budget::run::Run;
use crate::analysis::budget::{greatest, greatest_by};
use crate::analysis::evidence::{Diagnosis, Evidence};
use crate::model::{FindingKind, Kind, Part, Site};

pub fn charge(run: &Run, books: &mut Books) {
    let sites = run.sites(|row| row.routine.kind == Kind::File);
    let Some(&chief) = greatest_by(&sites, |row| row.site.time_s.sum) else { return };
    let mean_s = books.charge(FindingKind::FileIo, Part::FileIo, f64::INFINITY);
    // I/O holds the job up as far as it makes the longest rank longer, or as even the busiest rank waits for it.
    let longest_s = greatest(run.workers.iter().map(|rank| rank.states.own_s() + rank.states.file_io_s));
    let most_s = greatest(run.workers.iter().map(|rank| rank.states.file_io_s));
    let held_up_s = (longest_s - run.busiest().states.own_s() + run.least_waiting_s()).min(most_s);
    let lost_s = mean_s + books.charge(FindingKind::FileIo, Part::Waiting, held_up_s - mean_s);

    let total = |of: fn(&Site) -> u64| sites.iter().map(|row| of(row.site)).fold(0, u64::saturating_add);
    let (written, read) = (total(|site| site.bytes_sent), total(|site| site.bytes_received));
    let evidence = Evidence::FileIo { calls: total(|site| site.calls.sum), written, read };
    books.diagnoses.push(Diagnosis {
        saving_s: lost_s.min(held_up_s),
        ranks: run.standing_out(&chief.site.time_s),
        call: Some(run.call_at(chief)),
        ..Diagnosis::new(FindingKind::FileIo, lost_s, evidence)
    });
}

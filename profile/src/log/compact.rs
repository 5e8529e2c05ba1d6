//! The part of a profile that is worth keeping for every job of a centre.

use super::accounting::cut;
use crate::model::Profile;

/// The longest are kept, and those that a finding names.
const MAX_SITES: usize = 16;
const MAX_REGIONS: usize = 16;
const MAX_ARGUMENTS: usize = 64;

const NOTE: &str = "This profile is from a log, which keeps the routines, the ranks, the findings and the longest call \
                    sites. It leaves out partners, communicators, the timeline and other detail.";

/// Tables are named one by one, so that a new one stays out of the log until someone decides otherwise.
pub fn of(whole: &Profile) -> Profile {
    let mut profile = Profile {
        format: whole.format,
        complete: whole.complete,
        job: whole.job.clone(),
        routines: whole.routines.clone(),
        ranks: whole.ranks.clone(),
        sites: whole.sites.iter().take(MAX_SITES).cloned().collect(),
        edge_block: 1,
        locality: whole.locality,
        regions: whole.regions.iter().take(MAX_REGIONS).cloned().collect(),
        missing_ranks: whole.missing_ranks.clone(),
        notes: whole.notes.iter().cloned().chain([NOTE.to_owned()]).collect(),
        abridged: true,
        analysis: whole.analysis.clone(),
        ..Profile::default()
    };
    profile.job.command = whole.job.command.iter().take(MAX_ARGUMENTS).map(|argument| cut(argument)).collect();
    // Reports then say nothing of partners, where they would say that no rank had any.
    (profile.job.options.partners, profile.job.options.volumes) = (false, false);
    for latency in profile.routines.values_mut().filter_map(|routine| routine.latency.as_mut()) {
        latency.buckets.clear();
    }

    let mut named: Vec<_> = profile.analysis.findings.iter().filter_map(|finding| finding.site).collect();
    named.retain(|&site| (MAX_SITES..whole.sites.len()).contains(&(site as usize)));
    named.sort_unstable();
    named.dedup();
    profile.sites.extend(named.iter().map(|&site| whole.sites[site as usize].clone()));
    for site in profile.analysis.findings.iter_mut().filter_map(|finding| finding.site.as_mut()) {
        *site = named.binary_search(site).map_or(*site, |index| (MAX_SITES + index) as u32);
    }
    profile
}

//! Call paths, Python lines, sampled functions and the use of cores, on programs whose answers are known.

mod native;
mod python;
mod unchanged;

use fpmpi_tests::Profile;
use fpmpi_tests::model::{CallPath, StackFrame};

/// The path of a routine that goes through a frame for which `wanted` holds.
#[track_caller]
fn path_where<'a>(profile: &'a Profile, routine: &str, wanted: impl Fn(&StackFrame) -> bool) -> (u32, &'a CallPath) {
    let fits = |(_, path): &(u32, &CallPath)| {
        profile.sites[path.site as usize].routine == routine && profile.code.stack(path).any(&wanted)
    };
    (0..).zip(&profile.code.paths).find(fits).unwrap_or_else(|| panic!("no such path in {:#?}", profile.code))
}

/// The paths of each site have all its time, waiting and work.
#[track_caller]
fn assert_paths_add_up(profile: &Profile) {
    for (index, site) in (0..).zip(&profile.sites) {
        let paths = || profile.code.paths.iter().filter(|path| path.site == index);
        let sum = |figure: fn(&CallPath) -> f64| paths().map(figure).sum::<f64>();
        let sums = [sum(|path| path.time_s.sum), sum(|path| path.wait_s.sum), sum(|path| path.compute_s.sum)];
        for (sum, whole) in sums.into_iter().zip([site.time_s.sum, site.wait_s.sum, site.compute_s.sum]) {
            assert!((sum - whole).abs() < 1e-6, "{sums:?} in the paths of {site:?}");
        }
    }
}

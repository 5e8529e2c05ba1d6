//! Checks call sites against the source text, by way of binutils' addr2line.

use fpmpi_tests::{Job, Profile};
use std::{env, fs};

/// Every site of the profile must be a line of a test program that names the site's routine. A build with the
/// `portable` feature knows no places, and is tested with `TEST_FPMPI_PORTABLE` set.
#[track_caller]
pub fn assert_sites_are_the_callers(profile: &Profile) {
    assert!(!profile.sites.is_empty());
    if env::var_os("TEST_FPMPI_PORTABLE").is_some() {
        assert!(profile.sites.iter().all(|site| site.location.module.is_none()), "this is not a portable build");
        return;
    }
    let mut sites: Vec<_> = profile.sites.iter().collect();
    sites.sort_by_key(|site| &site.location.module);
    for sites in sites.chunk_by(|left, right| left.location.module == right.location.module) {
        let module = sites[0].location.module.as_ref().unwrap_or_else(|| panic!("an unknown place: {:?}", sites[0]));
        let calls = sites.iter().map(|site| format!("{:#x}", site.location.offset - 1));
        let places = Job::command("addr2line").args(["-e", module]).args(calls).run().stdout;
        assert_eq!(places.lines().count(), sites.len());
        for (site, place) in sites.iter().zip(places.lines()) {
            let line = source_line(place).unwrap_or_default();
            let routine = &site.routine;
            assert!(line.contains(&format!("{routine}(")), "{routine} is placed in {module}, at {place}: {line}");
        }
    }
}

/// The text at `FILE:LINE` or `FILE:LINE (discriminator N)`.
fn source_line(place: &str) -> Option<String> {
    let (file, rest) = place.rsplit_once(':')?;
    let number: usize = rest.split(' ').next()?.parse().ok()?;
    let text = fs::read_to_string(file).ok()?;
    // gfortran 15 can give a call the line of the `do` before it.
    text.lines().skip(number.checked_sub(1)?).find(|line| line.trim() != "do").map(String::from)
}

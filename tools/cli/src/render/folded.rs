//! Call paths in the folded form that flame graph tools read: `outer;inner;MPI_Routine MICROSECONDS`.

use fpmpi_profile::model::Profile;
use fpmpi_profile::report::stacks::{Caller, sampled_names, stacks};
use std::collections::BTreeMap;
use std::io::{self, Write};

/// A line for each chain of functions, with its time in MPI summed over the ranks. With `computing`, the sampled time of
/// all threads has lines too.
pub fn write(profile: &Profile, computing: bool, out: &mut impl Write) -> io::Result<()> {
    let mut times_s = BTreeMap::<String, f64>::new();
    let mut add = |names: Vec<String>, time_s: f64| {
        // The format has no way to quote its separator.
        let names: Vec<_> = names.iter().map(|name| name.replace(';', ":")).collect();
        *times_s.entry(names.join(";")).or_default() += time_s;
    };
    for stack in stacks(profile) {
        add(stack.names(), stack.times.time_s);
    }
    if computing && profile.code.computing.is_empty() {
        for function in &profile.code.functions {
            add(vec![Caller { location: &function.location, python: false }.function()], function.time_s.sum);
        }
    } else if computing {
        for path in &profile.code.computing {
            add(sampled_names(profile, path), path.time_s.sum + path.other_threads_s.sum);
        }
    }
    times_s.iter().try_for_each(|(names, time_s)| writeln!(out, "{names} {:.0}", time_s * 1e6))
}

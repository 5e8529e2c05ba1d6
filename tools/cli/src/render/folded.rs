//! Call paths in the folded form that flame graph tools read: `outer;inner;MPI_Routine MICROSECONDS`.

use fpmpi_profile::model::Profile;
use fpmpi_profile::report::stacks::stacks;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// A line for each chain of functions, with its time in MPI summed over the ranks.
pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let mut times_s = BTreeMap::<String, f64>::new();
    for stack in stacks(profile) {
        // The format has no way to quote its separator.
        let names: Vec<_> = stack.names().iter().map(|name| name.replace(';', ":")).collect();
        *times_s.entry(names.join(";")).or_default() += stack.times.time_s;
    }
    times_s.iter().try_for_each(|(names, time_s)| writeln!(out, "{names} {:.0}", time_s * 1e6))
}

//! The launcher's processes above this one, which forward the job's output and so compete with it for cores.

use fpmpi_profile::ledger::units::Nanos;
use std::fs::read_to_string;

/// The unit of processor time in `/proc/PID/stat`.
const TICK_NS: Nanos = Nanos(10_000_000);
/// A rank may be started through a few shells and wrappers.
const MAX_ANCESTORS: usize = 8;
/// The beginnings of the launchers' names.
const NAMES: [&str; 10] =
    ["mpirun", "mpiexec", "orte", "prte", "hydra_", "srun", "slurmstepd", "flux-shell", "palsd", "pmi_proxy"];

#[derive(Debug, PartialEq, Eq)]
struct Process {
    is_launcher: bool,
    parent: u32,
    ticks: u64,
}

fn parse(stat: &str) -> Option<Process> {
    // A name may itself hold spaces and parentheses.
    let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
    let field = |number: usize| fields.split_whitespace().nth(number - 3)?.parse::<u64>().ok();
    let is_launcher = NAMES.iter().any(|launcher| name.starts_with(launcher));
    Some(Process { is_launcher, parent: field(4)? as u32, ticks: field(14)? + field(15)? })
}

/// The processor time that those processes have used since they began.
pub fn running_ns() -> Nanos {
    let read = |process: u32| parse(&read_to_string(format!("/proc/{process}/stat")).ok()?);
    let ancestors = std::iter::successors(read(std::os::unix::process::parent_id()), |child| read(child.parent));
    ancestors.take(MAX_ANCESTORS).filter(|process| process.is_launcher).map(|process| TICK_NS * process.ticks).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_launcher_is_known_by_its_name_whatever_that_holds() {
        let stat = |name| format!("812 ({name}) S 790 812 790 0 -1 4194560 2301 0 0 0 31 7 5 5 20 0 4 0 1");
        assert_eq!(parse(&stat("mpirun.openmpi")), Some(Process { is_launcher: true, parent: 790, ticks: 38 }));
        assert_eq!(parse(&stat("a) S 1 (b")), Some(Process { is_launcher: false, parent: 790, ticks: 38 }));
    }
}

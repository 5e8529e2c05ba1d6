//! The files by which launchers take an order of ranks.

use super::hydra;
use anyhow::{Context, Result, ensure};
use fpmpi_profile::model::Profile;
use fpmpi_profile::placement::Placement;
use fpmpi_profile::report::placement as report;
use fpmpi_profile::words;
use std::cmp::Reverse;
use std::collections::HashSet;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Launcher {
    /// A rankfile for Open MPI's mpirun
    Openmpi,
    /// A host file for the mpiexec of MPICH and MVAPICH
    Hydra,
    /// A machine file for Intel MPI's mpiexec
    Intel,
    /// A host for each rank, for srun
    Slurm,
    /// MPICH_RANK_ORDER, for Cray MPICH
    Cray,
}

/// The nodes of a placement.
pub struct Nodes<'a> {
    pub profile: &'a Profile,
    pub placement: &'a Placement,
    /// The value of `--hosts`.
    pub chosen: Option<&'a str>,
}

impl Nodes<'_> {
    /// A name for each. A name may be repeated in the list, as in `$PBS_NODEFILE`.
    fn names(&self) -> Result<Vec<&str>> {
        let mut names: Vec<_> = match self.chosen {
            Some(list) => list.split(|mark: char| mark == ',' || mark == '\u{feff}' || mark.is_whitespace()).collect(),
            None => self.profile.ranks.iter().map(|rank| rank.host.as_str()).collect(),
        };
        let mut seen = HashSet::new();
        names.retain(|name| !name.is_empty() && seen.insert(*name));
        // Anything else would be syntax to a launcher.
        for name in &names {
            ensure!(
                name.chars().all(|mark| mark.is_ascii_alphanumeric() || "-._".contains(mark)),
                "\"{}\" is not the name of one host; give --hosts plain names, as `scontrol show hostnames` prints them",
                words::safe(name)
            );
        }
        let needed = self.placement.node_sizes.len();
        ensure!(
            names.len() >= needed,
            "the order needs {}, but {} {}; list the next run's nodes with --hosts",
            words::counted(needed as u64, "node"),
            if self.chosen.is_some() { "--hosts names" } else { "the job ran on" },
            names.len()
        );
        names.truncate(needed);
        Ok(names)
    }
}

/// The options with which srun puts these numbers of tasks on nodes, the fullest first. Unless it is told to pack, it
/// spreads tasks evenly: 10 tasks on nodes of 4 run as 4, 3 and 3. Given `-N` too, it would ignore their number on a node.
fn srun_layout(node_sizes: &[u32]) -> Option<String> {
    let (most, least) = (node_sizes.iter().max()?, node_sizes.iter().min()?);
    let distribution = if node_sizes.iter().filter(|size| *size < most).count() <= 1 {
        "block,pack"
    } else if most - least == 1 && node_sizes.iter().sum::<u32>().div_ceil(*most) as usize == node_sizes.len() {
        "block,nopack"
    } else {
        return None;
    };
    Some(format!("--ntasks-per-node={most} --distribution={distribution}"))
}

impl Launcher {
    pub fn file(self, nodes: &Nodes, cores_per_rank: u32) -> Result<String> {
        let Placement { nodes: node_of_rank, node_sizes, .. } = nodes.placement;
        let node_of_rank = node_of_rank.iter().map(|&node| node as usize);
        Ok(match self {
            Self::Openmpi => {
                // Relative names, such as `+n0`, would work only inside a batch job.
                let names = nodes.names()?;
                let mut used_cores = vec![0u64; node_sizes.len()];
                let line = |(rank, node): (usize, usize)| {
                    let host = names[node];
                    let first = used_cores[node];
                    used_cores[node] += u64::from(cores_per_rank);
                    let last = if cores_per_rank > 1 { format!("-{}", used_cores[node] - 1) } else { String::new() };
                    format!("rank {rank}={host} slot={first}{last}\n")
                };
                node_of_rank.enumerate().map(line).collect()
            }
            Self::Hydra => hydra::file(&nodes.placement.nodes, node_sizes, &nodes.names()?),
            Self::Intel | Self::Slurm => {
                let names = nodes.names()?;
                node_of_rank.flat_map(|node| [names[node], "\n"]).collect()
            }
            Self::Cray => {
                let mut ranks = vec![Vec::new(); node_sizes.len()];
                for (rank, node) in node_of_rank.enumerate() {
                    ranks[node].push(rank.to_string());
                }
                srun_layout(node_sizes).context(
                    "Cray MPICH's file leaves the number of ranks on each node to srun, which cannot give these; \
                     choose another --ranks-per-node, or use --format slurm",
                )?;
                ranks.sort_by_key(|ranks| Reverse(ranks.len()));
                let lines: String = ranks.iter().map(|ranks| ranks.join(",") + "\n").collect();
                format!("# The ranks of each node, for {}\n{lines}", report::nodes(nodes.placement))
            }
        })
    }

    /// How to run with the file.
    pub fn usage(self, nodes: &Nodes, file: &str) -> Vec<String> {
        let (ranks, quoted) = (nodes.placement.nodes.len(), words::command(&[file.into()]));
        let needs_rank_map = matches!(self, Self::Hydra)
            && hydra::rounds(&nodes.placement.nodes, nodes.placement.node_sizes.len()).is_none();
        let commands = match self {
            Self::Openmpi => vec![
                format!("mpirun --rankfile {quoted} -n {ranks} ./app               # Open MPI 4"),
                format!("mpirun --map-by rankfile:file={quoted} -n {ranks} ./app   # Open MPI 5"),
            ],
            Self::Hydra if needs_rank_map => {
                let map = format!("$(sed -n 's/^{}//p' {quoted} | paste -sd,)", hydra::MAP_COMMENT);
                vec![format!("mpiexec -f {quoted} -rankmap \"{map}\" -n {ranks} ./app")]
            }
            Self::Hydra => vec![format!("mpiexec -f {quoted} -n {ranks} ./app")],
            Self::Intel => vec![format!("mpiexec -machinefile {quoted} -n {ranks} ./app")],
            Self::Slurm => vec![format!("SLURM_HOSTFILE={quoted} srun --distribution=arbitrary -n {ranks} ./app")],
            Self::Cray => {
                let settings = format!("MPICH_RANK_REORDER_METHOD=3 MPICH_RANK_REORDER_FILE={quoted}");
                let layout = srun_layout(&nodes.placement.node_sizes).unwrap_or_default();
                vec![format!("{settings} srun -n {ranks} {layout} ./app")]
            }
        };
        let caveats = [
            matches!(self, Self::Cray).then_some("Allocate the job with the same -n and --ntasks-per-node."),
            needs_rank_map.then_some("-rankmap needs MPICH 4.1 or later. Without it, the file gives plain rank order."),
            (nodes.chosen.is_none() && !matches!(self, Self::Cray))
                .then_some("The file names the nodes that the job ran on. For others, give --hosts."),
            matches!(self, Self::Openmpi).then_some("It binds each rank to cores of its own; see --cores-per-rank."),
        ];
        let commands = commands.into_iter().map(|command| format!("  {command}"));
        ["To run in this order:".into()]
            .into_iter()
            .chain(commands)
            .chain(caveats.into_iter().flatten().map(String::from))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn srun_is_told_to_pack_or_to_spread() {
        assert_eq!(srun_layout(&[4, 2, 4]).unwrap(), "--ntasks-per-node=4 --distribution=block,pack");
        assert_eq!(srun_layout(&[4, 3, 3]).unwrap(), "--ntasks-per-node=4 --distribution=block,nopack");
        assert_eq!([srun_layout(&[4, 2, 2]), srun_layout(&[2, 1, 1])], [None, None]);
    }
}

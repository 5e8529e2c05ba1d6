//! Tells one launch from another without a message, by what its launcher gives to all of its ranks.

use crate::os::process;
use std::hash::{DefaultHasher, Hash, Hasher};

#[derive(Clone, Copy, Debug)]
pub struct LaunchId {
    /// The same for all of its ranks, if the launcher is a known one. Hydra with a fixed range of ports gives a later
    /// launch the same one, so no file is believed for its name alone.
    everywhere: Option<u64>,
    /// Another launch that runs at the same time may have the same `everywhere`.
    is_ambiguous: bool,
    /// The same for its ranks on this node, and for no other launch.
    pub on_node: Option<u64>,
    pub ranks_on_node: Option<u32>,
    /// Hydra's process on this node, and when it started.
    proxy: Option<(u32, Option<u64>)>,
}

/// Looks a variable up. One that is empty is not set.
type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

fn hash(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}

/// Hydra names the job in no variable, but each of its proxies is told the launcher's address, and the job's number
/// among those that were spawned.
fn hydra(proxy: u32) -> Option<u64> {
    let words = process::command_of(&proxy.to_string());
    let after = |flag| words.iter().skip_while(|word| *word != flag).nth(1);
    Some(hash((after("--control-port")?, after("--pgid"))))
}

/// A job that Slurm puts back in the queue repeats its job and step ids.
const SLURM_RUN: [&str; 3] = ["SLURM_JOB_ID", "SLURM_RESTART_COUNT", "SLURM_CLUSTER_NAME"];

/// The launchers are in order of trust: one that runs inside a batch job gives only some of its ranks the batch
/// system's step.
fn from_variables(environment: Environment<'_>) -> Option<u64> {
    let names = ["I_MPI_HYDRA_UUID", "PMIX_NAMESPACE", "PALS_APID", "FLUX_JOB_ID", "SLURM_STEP_ID"];
    let (name, id) = names.into_iter().find_map(|name| Some((name, environment(name)?)))?;
    let is_slurms = name == "SLURM_STEP_ID" || id.starts_with("slurm.");
    let qualifiers: &[&str] = match name {
        _ if is_slurms => &SLURM_RUN,
        "PMIX_NAMESPACE" => &["OMPI_MCA_orte_precondition_transports"],
        _ => &[],
    };
    // Flux may pass the variables of the launcher that started it on to all of its jobs.
    let flux = ["FLUX_JOB_ID", "FLUX_JOB_ID_PATH"].map(environment);
    Some(hash((name, id, Vec::from_iter(qualifiers.iter().map(|name| environment(name))), flux)))
}

impl LaunchId {
    /// This belongs before `MPI_Init`, which changes the environment.
    pub fn find() -> Self {
        let environment = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let with_start = |pid| (pid, process::start_time(pid));
        let peer = environment("PMI_FD").and_then(|descriptor| process::socket_peer(descriptor.parse().ok()?));
        let of_hydra = peer.and_then(hydra);
        let everywhere = of_hydra.or_else(|| from_variables(&environment));
        // Inside a PID namespace, every job's ranks have the same parent.
        let parent = || Some(std::os::unix::process::parent_id()).filter(|pid| *pid > 1 && everywhere.is_none());
        let starter = peer.or_else(parent).map(with_start);
        let on_node = hash((everywhere, starter, environment("FLUX_URI"), process::host()));
        let ranks_on_node = ["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "PALS_LOCAL_SIZE"];
        // Before version 0.76, Flux gives only an id that is unique within one of its instances.
        let is_old_flux = environment("FLUX_JOB_ID").is_some() && environment("FLUX_JOB_ID_PATH").is_none();
        Self {
            everywhere,
            is_ambiguous: is_old_flux && of_hydra.is_none(),
            on_node: (everywhere.is_some() || starter.is_some()).then_some(on_node),
            ranks_on_node: ranks_on_node.into_iter().find_map(|name| environment(name)?.parse().ok()),
            proxy: of_hydra.and(starter),
        }
    }

    /// An id that all ranks have, and no other launch that is running.
    pub fn exclusive(self) -> Option<u64> {
        self.everywhere.filter(|_| !self.is_ambiguous)
    }

    /// The job's id, for ranks that cannot agree on one.
    pub fn job(self, ranks: u32) -> u64 {
        let only_proxy = self.proxy.filter(|_| self.ranks_on_node == Some(ranks));
        hash((self.everywhere.or(self.on_node), only_proxy, ranks))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(variables: &str) -> Option<u64> {
        let value = |name: &str| variables.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        from_variables(&|name| value(name).map(str::to_owned))
    }

    #[test]
    fn a_requeued_job_and_each_job_of_flux_have_ids_of_their_own() {
        for (shared, first, second) in [
            ("SLURM_JOB_ID=7 SLURM_STEP_ID=0", "", "SLURM_RESTART_COUNT=1"),
            ("SLURM_JOB_ID=7 SLURM_STEP_ID=0 PMIX_NAMESPACE=slurm.pmix.7.0", "", "SLURM_RESTART_COUNT=1"),
            ("PMIX_NAMESPACE=slurm.pmix.7.0", "FLUX_JOB_ID=f2", "FLUX_JOB_ID=f3"),
            ("PALS_APID=ab FLUX_JOB_ID=f2", "FLUX_JOB_ID_PATH=/f8/f2", "FLUX_JOB_ID_PATH=/f9/f2"),
        ] {
            assert_ne!(id(&format!("{shared} {first}")).unwrap(), id(&format!("{shared} {second}")).unwrap());
        }
    }

    #[test]
    fn ranks_of_mpirun_agree_whether_or_not_slurm_started_their_daemon() {
        assert_eq!(id("PMIX_NAMESPACE=81 SLURM_STEP_ID=0 SLURM_JOB_ID=7").unwrap(), id("PMIX_NAMESPACE=81").unwrap());
        assert_eq!(id("SLURM_JOB_ID=7"), None);
    }
}

//! Tells one launch from another without a message, by what its launcher gives to all of its ranks.

use crate::os::process;
use std::env::var;
use std::hash::{DefaultHasher, Hash, Hasher};

#[derive(Clone, Copy, Debug)]
pub struct LaunchId {
    /// The same for all of its ranks, if the launcher is a known one.
    pub everywhere: Option<u64>,
    /// The same for its ranks on this node.
    pub on_node: Option<u64>,
    pub ranks_on_node: Option<u32>,
}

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

/// The first name of a group must be set, and the others qualify it. The groups are in order of trust: a launcher that
/// runs inside a batch job gives only some of its ranks the batch system's step.
fn from_variables() -> Option<u64> {
    const GROUPS: [&[&str]; 5] = [
        &["I_MPI_HYDRA_UUID"],
        &["PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"],
        &["PALS_APID"],
        &["FLUX_JOB_ID", "SLURM_JOB_ID"],
        &["SLURM_STEP_ID", "SLURM_JOB_ID", "SLURM_RESTART_COUNT", "SLURM_CLUSTER_NAME"],
    ];
    let group = GROUPS.into_iter().find(|group| var(group[0]).is_ok_and(|value| !value.is_empty()))?;
    Some(hash(group.iter().map(|name| (name, var(name).ok())).collect::<Vec<_>>()))
}

impl LaunchId {
    /// This belongs before `MPI_Init`, which changes the environment.
    pub fn find() -> Self {
        let proxy = var("PMI_FD").ok().and_then(|descriptor| process::socket_peer(descriptor.parse().ok()?));
        let everywhere = proxy.and_then(hydra).or_else(from_variables);
        // Inside a PID namespace, every job's ranks have the same parent.
        let parent = || Some(std::os::unix::process::parent_id()).filter(|pid| *pid > 1 && everywhere.is_none());
        let starter = proxy.or_else(parent).map(|pid| (pid, process::start_time(pid)));
        let ranks_on_node = ["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "PALS_LOCAL_SIZE"];
        Self {
            everywhere,
            on_node: (everywhere.is_some() || starter.is_some()).then(|| hash((everywhere, starter, process::host()))),
            ranks_on_node: ranks_on_node.into_iter().find_map(|name| var(name).ok()?.parse().ok()),
        }
    }

    /// The job's id, for ranks that cannot agree on one.
    pub fn job(self, ranks: u32) -> u64 {
        hash((self.everywhere.or(self.on_node), ranks))
    }
}

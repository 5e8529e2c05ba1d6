//! What the launcher's and the batch system's variables say about this job.

use crate::os::process;
use std::env::var;
use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};

fn first_of(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| var(name).ok().filter(|value| !value.is_empty()))
}

/// Whether to print a notice that every rank would print, where MPI cannot be asked for the rank.
pub fn is_first_rank() -> bool {
    first_of(&["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"]).is_none_or(|rank| rank == "0")
}

pub fn batch_job() -> Option<String> {
    first_of(&["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID", "JOB_ID"])
}

pub fn random_job_id() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

/// An id that ranks which do not communicate are likely to share, and other jobs are not.
pub fn shared_job_id(ranks: u32, spawned: bool) -> u64 {
    // Hydra names the job in no variable, but the ranks of one node have a socket to the same proxy.
    let proxy = var("PMI_FD").ok().and_then(|descriptor| process::socket_peer(descriptor.parse().ok()?));
    let names = ["PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports", "PMI_PORT", "PMI_JOBID", "PALS_APID"];
    let step = var("SLURM_STEP_ID").ok().zip(batch_job());
    let launch =
        (proxy.map(|pid| (pid, process::start_time(pid), process::host())), names.map(|name| var(name).ok()), step);
    if ranks == 1 {
        return random_job_id();
    }
    let mut hasher = DefaultHasher::new();
    (launch, var("FPMPI_RUN_ID").ok(), ranks, spawned).hash(&mut hasher);
    hasher.finish()
}

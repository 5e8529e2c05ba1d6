//! What the launcher's variables say about this job.

use std::env::var;
use std::hash::{BuildHasher, RandomState};

fn first_of(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| var(name).ok().filter(|value| !value.is_empty()))
}

/// Whether to print a notice that every rank would print, where MPI cannot be asked for the rank.
pub fn is_first_rank() -> bool {
    first_of(&["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"]).is_none_or(|rank| rank == "0")
}

pub fn random_id() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

//! How the rank was started: by which launcher, with which settings of MPI and of threads, and on which core. It is
//! read once, in `MPI_Init`.

use super::{Collector, Collectors};
use crate::os::scheduler::add_allowed_cores;
use fpmpi_profile::ledger::code_layout::CORE_WORDS;
use fpmpi_profile::ledger::layout::Fact;
use fpmpi_profile::ledger::process_layout::{Launch, PhysicalCore};
use fpmpi_profile::model::{Launcher, core_ranges};
use std::{env, fs};

/// The variables that are recorded. The list is fixed, so that no secret can get into a profile.
const SETTINGS: &str = "OMPI_MCA_btl OMPI_MCA_pml OMPI_MCA_mtl OMPI_MCA_osc OMPI_MCA_coll OMPI_MCA_io \
    OMPI_MCA_btl_tcp_if_include OMPI_MCA_btl_tcp_if_exclude OMPI_MCA_mpi_yield_when_idle \
    OMPI_MCA_hwloc_base_binding_policy OMPI_MCA_rmaps_base_mapping_policy \
    UCX_TLS UCX_NET_DEVICES UCX_RNDV_THRESH FI_PROVIDER PSM3_DEVICES \
    MPIR_CVAR_NOLOCAL MPICH_NOLOCAL MPICH_NO_LOCAL MPIR_CVAR_CH4_NETMOD MPIR_CVAR_ASYNC_PROGRESS MPICH_ASYNC_PROGRESS \
    I_MPI_FABRICS I_MPI_OFI_PROVIDER I_MPI_SHM I_MPI_PIN I_MPI_PIN_DOMAIN MV2_USE_SHARED_MEM MV2_ENABLE_AFFINITY \
    OMP_NUM_THREADS OMP_PROC_BIND OMP_PLACES OMP_SCHEDULE OMP_WAIT_POLICY OMP_DYNAMIC GOMP_CPU_AFFINITY KMP_AFFINITY \
    KMP_BLOCKTIME OPENBLAS_NUM_THREADS MKL_NUM_THREADS BLIS_NUM_THREADS SLURM_CPUS_PER_TASK SLURM_MPI_TYPE";
const LONGEST_VALUE: usize = 200;

/// The variables in which launchers give the number of processes. One that runs inside another comes before it.
const SIZES: [&str; 6] = [
    "OMPI_COMM_WORLD_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "PALS_LOCAL_SIZE",
    "FLUX_JOB_SIZE",
    "SLURM_STEP_NUM_TASKS",
];

pub(super) fn collector(collectors: &'static Collectors) -> Option<Box<dyn Collector>> {
    let value = |name: &str| Some(env::var_os(name)?.to_string_lossy().chars().take(LONGEST_VALUE).collect());
    let settings = SETTINGS.split_whitespace().filter_map(|name| Some((name.to_owned(), value(name)?))).collect();
    // An MPI that finds no launcher of its own may set or remove these variables, so they are taken as they were at first.
    let launcher = launcher(&fs::read("/proc/self/environ").unwrap_or_default());
    collectors.ledger.append_fact(&Fact::Launch(Launch { launcher, settings }));

    let [own, parents] = [collectors.first_thread, std::os::unix::process::parent_id()].map(allowed_cores);
    let siblings =
        |core| fs::read_to_string(format!("/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list"));
    if let Some((id, available)) = physical_core(&own, &parents, |core| siblings(core).ok()) {
        collectors.ledger.append(|record: &PhysicalCore| {
            record.id.set(id.into());
            record.available.set(available.into());
        });
    }
    None
}

fn launcher(environment: &[u8]) -> Option<Launcher> {
    let variables =
        || environment.split(|byte| *byte == 0).filter_map(|pair| str::from_utf8(pair).ok()?.split_once('='));
    let (variable, size) = SIZES.iter().find_map(|size| variables().find(|(name, _)| name == size))?;
    Some(Launcher { processes: size.trim().parse().ok()?, variable: variable.to_owned() })
}

fn allowed_cores(thread: u32) -> Vec<u32> {
    let mut words = [0; CORE_WORDS];
    add_allowed_cores(thread, &mut words);
    (0..64 * CORE_WORDS as u32).filter(|core| words[*core as usize / 64] >> (core % 64) & 1 == 1).collect()
}

/// For a rank that is bound within one physical core that has several hardware threads: that core's lowest number, and
/// how many such cores its parent's cores amount to at least. `siblings` gives the hardware threads of a core's core.
fn physical_core(own: &[u32], parents: &[u32], siblings: impl Fn(u32) -> Option<String>) -> Option<(u32, u32)> {
    let siblings: Vec<u32> = core_ranges(siblings(*own.first()?)?.trim()).flatten().collect();
    let is_within = siblings.len() > 1 && own.iter().all(|core| siblings.contains(core));
    is_within.then(|| (siblings[0], parents.len().div_ceil(siblings.len()) as u32))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_launcher_gives_the_size() {
        let size = |environment: &[u8]| launcher(environment).map(|launcher| launcher.processes);
        assert_eq!(size(b"SLURM_STEP_NUM_TASKS=8\0PMI_SIZE=1\0"), Some(1));
        assert_eq!((size(b"A=\xff\0SLURM_STEP_NUM_TASKS=8\0"), size(b"SLURM_NTASKS=8\0")), (Some(8), None));
    }

    #[test]
    fn only_a_binding_within_a_core_of_several_threads_is_noted() {
        let (all, paired) = (Vec::from_iter(0..8), |core: u32| Some(format!("{},{}\n", core % 4, core % 4 + 4)));
        assert_eq!(
            [&[6][..], &[2, 6], &[2, 3]].map(|own| physical_core(own, &all, paired)),
            [Some((2, 4)), Some((2, 4)), None]
        );
        assert_eq!(physical_core(&[6], &all, |core| Some(format!("{core}\n"))), None);
    }
}

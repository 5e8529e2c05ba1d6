//! Who ran the job and on what, from the variables of Slurm, PBS, LSF, Flux and Grid Engine.

use crate::os::process;
use fpmpi_profile::ledger::submission::{NodeShare, Submission};
use fpmpi_profile::model::Batch;

/// Looks a variable up.
type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

fn own_environment(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

fn first_of(environment: Environment<'_>, names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| environment(name).filter(|value| !value.is_empty()))
}

/// OpenMP's variable may list a number for each level of nesting.
fn count(environment: Environment<'_>, name: &str) -> Option<u32> {
    environment(name)?.split(',').next()?.trim().parse().ok().filter(|count| *count > 0)
}

pub fn submission(ranks: u32, node_share: Option<NodeShare>) -> Submission {
    let (environment, uid) = (&own_environment, process::uid());
    // The C library would ask the centre's directory server, which may hang, and which thousands of ranks would swamp.
    let user = first_of(environment, &["SLURM_JOB_USER"])
        .or_else(|| local_user(&std::fs::read("/etc/passwd").ok()?, uid))
        .or_else(|| first_of(environment, &["USER", "LOGNAME"]));
    Submission {
        user: user.unwrap_or_else(|| uid.to_string()),
        uid: Some(uid),
        cores_per_rank: cores_per_rank(environment, ranks),
        node_share: node_share.filter(|_| cores_of_task(environment, ranks).is_none()),
        batch: batch_of(environment),
    }
}

fn local_user(passwd: &[u8], uid: u32) -> Option<String> {
    String::from_utf8_lossy(passwd).lines().find_map(|line| {
        let mut fields = line.split(':');
        fields.next().filter(|_| fields.nth(1).and_then(|id| id.parse().ok()) == Some(uid)).map(str::to_owned)
    })
}

/// What Slurm gave each rank. A launcher may also start many ranks inside one task, whose cores they then share.
fn cores_of_task(environment: Environment<'_>, ranks: u32) -> Option<u32> {
    let ranks_are_tasks = count(environment, "SLURM_NTASKS").is_some_and(|tasks| ranks <= tasks);
    count(environment, "SLURM_CPUS_PER_TASK").filter(|_| ranks_are_tasks)
}

fn cores_per_rank(environment: Environment<'_>, ranks: u32) -> u32 {
    cores_of_task(environment, ranks).or_else(|| count(environment, "OMP_NUM_THREADS")).unwrap_or(1)
}

fn batch_of(environment: Environment<'_>) -> Option<Batch> {
    let any = |names: &[&str]| first_of(environment, names);
    // Outside an array, LSF says 0 and Grid Engine says "undefined".
    let other_task = || any(&["LSB_JOBINDEX", "SGE_TASK_ID"]).filter(|task| task != "0" && task != "undefined");
    Some(Batch {
        job: any(&["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID", "JOB_ID"])?,
        step: any(&["SLURM_STEP_ID"]),
        array_job: any(&["SLURM_ARRAY_JOB_ID", "PBS_ARRAY_ID"]),
        array_task: any(&["SLURM_ARRAY_TASK_ID", "PBS_ARRAY_INDEX", "PBS_ARRAYID"]).or_else(other_task),
        account: any(&["SLURM_JOB_ACCOUNT", "PBS_ACCOUNT", "LSB_PROJECT_NAME", "SGE_ACCOUNT"]),
        nodes: count(environment, "SLURM_JOB_NUM_NODES"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn environment(variables: &str) -> impl Fn(&str) -> Option<String> {
        move |name| variables.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
    }

    #[test]
    fn a_tasks_cores_count_only_where_each_rank_is_a_task() {
        let cases = [
            ("SLURM_NTASKS=8 SLURM_CPUS_PER_TASK=4 OMP_NUM_THREADS=2", 4),
            ("SLURM_NTASKS=1 SLURM_CPUS_PER_TASK=16 OMP_NUM_THREADS=2,3", 2),
            ("SLURM_CPUS_PER_TASK=8 OMP_NUM_THREADS=0", 1),
        ];
        for (variables, cores) in cases {
            assert_eq!(cores_per_rank(&environment(variables), 8), cores, "{variables}");
        }
    }

    #[test]
    fn only_a_job_of_an_array_has_a_task() {
        let task = |variables| batch_of(&environment(variables)).map(|batch| batch.array_task);
        assert_eq!(task("SLURM_JOB_ID=7 SLURM_ARRAY_TASK_ID=0"), Some(Some("0".into())));
        assert_eq!(task("LSB_JOBID=7 LSB_JOBINDEX=0"), Some(None));
        assert_eq!(task("SLURM_JOB_ID= SLURM_ARRAY_TASK_ID=3"), None);
    }

    #[test]
    fn a_user_is_found_by_id_and_not_by_group() {
        let passwd = b"+\nann:x:10:11::/:\nbo:x:11:10:\xff:/:\n";
        assert_eq!([11, 12].map(|uid| local_user(passwd, uid)), [Some("bo".into()), None]);
    }
}

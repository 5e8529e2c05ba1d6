//! Slurm's task prolog, run as Slurm runs it, and the programs that then start under its variables.

use crate::{assert_holds, tool, under_run};
use fpmpi_tests::{Job, Mpi, Scratch, command};
use std::collections::BTreeMap;
use std::fs;

type Variables = BTreeMap<String, String>;

/// An installation with a log, whose prolog is set up for them.
struct Centre(Scratch);

impl Centre {
    fn new() -> Self {
        let scratch = Scratch::default();
        let (prefix, log) = (scratch.temporary().join("fpmpi"), scratch.temporary().join("log"));
        tool(&scratch, &[&command(), &"install", &"--prefix", &prefix]);
        fs::create_dir(&log).unwrap();
        let text = fs::read_to_string(prefix.join("share/fpmpi/slurm/task-prolog")).unwrap();
        let text =
            text.replace("/opt/fpmpi", prefix.to_str().unwrap()).replace("/var/log/fpmpi", log.to_str().unwrap());
        fs::write(scratch.temporary().join("prolog"), text).unwrap();
        Self(scratch)
    }

    /// The variables of a task that inherits these.
    fn task(&self, mut variables: Variables, more: &[(&str, &str)]) -> Variables {
        variables.extend(more.iter().map(|&(name, value)| (name.into(), value.into())));
        let run = Job::command("sh").arg(self.0.temporary().join("prolog")).envs(&variables).run();
        for line in run.stdout.lines() {
            match line.split_once(' ').unwrap() {
                ("unset", name) => _ = variables.remove(name),
                (word, assignment) => {
                    let (name, value) = assignment.split_once('=').filter(|_| word == "export").unwrap();
                    variables.insert(name.into(), value.into());
                }
            }
        }
        variables
    }
}

#[test]
fn a_job_is_logged_while_programs_on_musl_start_and_containers_get_no_preload() {
    let centre = Centre::new();
    let step = centre.task(centre.task(Variables::new(), &[]), &[]);
    assert_eq!(step["LD_PRELOAD"].matches("libfpmpi").count(), 1);
    Mpi::mpich().script(1, "barrier").envs(&step).run();
    assert_holds(&tool(&centre.0, &[&command(), &"jobs", &step["FPMPI_LOG_DIR"]]), "script");

    fs::write(centre.0.work().join("seven.c"), "int main(void) { return 7; }\n").unwrap();
    tool(&centre.0, &[&"musl-gcc", &"seven.c", &"-o", &"seven"]);
    let run = Job::command(centre.0.work().join("seven")).envs(&step).outcome();
    assert_eq!((run.status.code(), run.stderr.as_str()), (Some(7), ""));

    for name in ["APPTAINERENV_LD_PRELOAD", "SINGULARITYENV_LD_PRELOAD"] {
        assert_eq!(step.get(name).map(String::as_str), Some(""));
        assert_eq!(centre.task(Variables::new(), &[("LD_PRELOAD", "libm.so.6")])[name], "libm.so.6");
        // A user who asks for a profile wants it of the container too.
        let asked = under_run(Job::command("printenv").arg(name).envs(&step)).run_with_warnings();
        assert_holds(&asked.stdout, "libfpmpi");
    }
}

#[test]
fn fpmpi_disable_stops_the_preload_itself() {
    let centre = Centre::new();
    for (own, value) in [(None, "yes"), (Some("libm.so.6"), " 'On' ")] {
        let batch = centre.task(own.iter().map(|&own| ("LD_PRELOAD".into(), own.into())).collect(), &[]);
        let step = centre.task(batch, &[("FPMPI_DISABLE", value)]);
        assert_eq!(step.get("LD_PRELOAD").map(String::as_str), own);

        let job = Job::command("sh").args(["-c", "echo \"[$LD_PRELOAD]\"; exit 3"]).env("FPMPI_DISABLE", value);
        let run = under_run(job).outcome();
        assert_eq!((run.status.code(), run.stdout.as_str()), (Some(3), "[]\n"));
        assert_holds(run.only_warning(), "FPMPI_DISABLE");
    }
    assert_holds(&centre.task(Variables::new(), &[("FPMPI_DISABLE", "no")])["LD_PRELOAD"], "libfpmpi");
}

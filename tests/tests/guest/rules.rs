//! The rules themselves: what the library needs and imports, its system calls, and its use of the program's stack.

use crate::{habit, plug_in};
use fpmpi_tests::{Job, Outcome, Scratch, each_mpi, library};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;

/// Every function and variable that the library may take from glibc. Think of the rules before adding one.
const IMPORTS: &str = include_str!("imports.txt");

/// What the library may ask of the kernel on the program's threads while it runs. None of these makes a descriptor, and
/// none is a cancellation point where the library makes it.
const HARMLESS_CALLS: [&str; 20] = [
    "clock_gettime",
    "futex",
    "getpid",
    "getrusage",
    "gettid",
    "lstat",
    "madvise",
    "mmap",
    "mprotect",
    "mremap",
    "munmap",
    "nanosleep",
    "newfstatat",
    "prlimit64",
    // Open MPI's way of passing the library's own messages within a node.
    "process_vm_readv",
    "readlink",
    "rt_sigprocmask",
    "sched_getaffinity",
    "sched_yield",
    "truncate",
];

#[test]
fn the_library_needs_glibc_and_nothing_else() {
    let listing = Job::command("readelf").arg("--dynamic").arg(library()).run().stdout;
    let needed =
        listing.lines().filter(|line| line.contains("(NEEDED)")).filter_map(|line| line.split(['[', ']']).nth(1));
    let parts_of_glibc = ["libc.so", "libm.so", "libpthread.so", "libdl.so", "librt.so", "ld-linux"];
    let needed: Vec<_> = needed.collect();
    assert!(needed.contains(&"libc.so.6"), "{listing}");
    assert!(needed.iter().all(|name| parts_of_glibc.iter().any(|part| name.starts_with(part))), "{needed:?}");
}

/// That is the glibc of Red Hat's release 9 and its relatives, which most clusters run.
#[test]
fn the_library_loads_on_glibc_2_34_and_lends_the_program_no_unwinder() {
    let listing = Job::command("nm").args(["--dynamic", "--portability"]).arg(library()).run().stdout;
    let minor = |line: &str| line.split_once("@GLIBC_2.")?.1.split(['.', ' ']).next()?.parse::<u32>().ok();
    let too_new = listing.lines().filter(|line| !line.contains(" w") && minor(line) > Some(34));
    let of_unwinder = listing.lines().filter(|line| line.starts_with("_Unwind_") || line.starts_with("_dl_"));
    assert_eq!(Vec::from_iter(too_new.chain(of_unwinder)), [""; 0]);
}

#[test]
fn the_library_imports_only_what_is_listed_and_of_the_loader_only_its_list() {
    let listing =
        Job::command("nm").args(["--dynamic", "--undefined-only", "--portability"]).arg(library()).run().stdout;
    let imports: BTreeSet<_> = listing.lines().filter_map(|line| line.split([' ', '@']).next()).collect();
    let allowed: BTreeSet<_> =
        IMPORTS.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace).collect();
    assert_eq!(Vec::from_iter(imports.difference(&allowed)), [&""; 0]);
    assert_eq!(Vec::from_iter(imports.iter().filter(|name| name.starts_with("dl"))), [&"dl_iterate_phdr"]);
}

/// The names of the system calls that each rank of the `marked` scenario makes between its marks, on the threads that
/// share the program's descriptors; and how many threads have left that table.
fn calls_between_marks(run: &Outcome) -> (BTreeSet<String>, usize) {
    let (mut calls, mut with_own_table) = (BTreeSet::new(), BTreeSet::new());
    let traces: Vec<_> = run.files().into_iter().filter(|name| name.starts_with("strace.")).collect();
    assert_eq!(traces.len(), 2, "{run}");
    for trace in traces {
        let (mut is_between, mut marks) = (false, 0);
        for line in fs::read_to_string(run.path(trace)).unwrap().lines() {
            let Some((thread, call)) = line.split_once(' ') else { continue };
            let name = call.trim_start().split('(').next().filter(|name| !name.contains(' '));
            if call.contains(" of the trace") {
                (is_between, marks) = (call.contains("begin"), marks + 1);
            } else if call.contains("CLOSE_RANGE_UNSHARE") || call.contains("unshare(CLONE_FILES") {
                with_own_table.insert(thread.to_owned());
            } else if is_between && !with_own_table.contains(thread) {
                calls.extend(name.map(str::to_owned));
            }
        }
        assert_eq!(marks, 2);
    }
    (calls, with_own_table.len())
}

/// The bytes of stack that each step of c_tests/guest/stack.c took on the rank where it took most.
fn stack_bytes(job: &Job) -> BTreeMap<String, u64> {
    let mut most = BTreeMap::new();
    for (step, bytes) in job.run().stdout.lines().filter_map(|line| line.split_once(' ')) {
        let known = most.entry(step.to_owned()).or_insert(0);
        *known = bytes.parse::<u64>().unwrap().max(*known);
    }
    most
}

each_mpi! {
    fn while_the_program_runs_its_threads_open_nothing_for_the_library(mpi) {
        let words = habit(mpi, 2, "marked").arg(plug_in(mpi, "work")).words();
        let traced = mpi.job("sh", 2).args(["-c", "exec strace --follow-forks --output=strace.$$ \"$@\"", "sh"]);
        let traced = traced.args(&words[words.len() - 3..]);
        let (plain, _) = calls_between_marks(&traced.clone().unprofiled().in_scratch(&Scratch::default()).run());
        let (profiled, threads_with_own_table) = calls_between_marks(&traced.run());
        let added = profiled.difference(&plain).filter(|name| !HARMLESS_CALLS.contains(&name.as_str()));
        assert_eq!(Vec::from_iter(added), Vec::<&String>::new());
        assert!(!plain.contains("openat") && profiled.contains("truncate") && threads_with_own_table >= 2, "{profiled:?}");
    }

    /// The kernel adds up every core and interrupt of the node for each reader of that file.
    fn a_job_of_two_seconds_reads_proc_stat_only_at_its_start_and_end(mpi) {
        let traced = mpi.job("strace", 1).args(["--follow-forks", "--output=trace", "--trace=open,openat"]);
        let run = traced.arg(mpi.compile("script.c")).args(["sleep", "2000", "barrier"]).run();
        let trace = fs::read_to_string(run.path("trace")).unwrap();
        assert!((1..=2).contains(&trace.matches("\"/proc/stat\"").count()), "{trace}");
    }

    fn a_call_or_a_handler_takes_at_most_2_kib_more_of_the_programs_stack(mpi) {
        let job = mpi.job(mpi.build("guest/stack.c").link("-Wl,-z,now").finish(), 2).env("LD_BIND_NOW", "1");
        let plain = stack_bytes(&job.clone().unprofiled().in_scratch(&Scratch::default()));
        let profiled = stack_bytes(&job);
        assert_eq!(plain.len(), 11);
        assert!(plain.iter().all(|(step, bytes)| profiled[step] <= bytes + 2048), "{plain:?}\n{profiled:?}");
    }
}

//! Processes that are not ranks, and what a rank's process is like: its arguments, locale and core.

use fpmpi_tests::{Figures, Job, each_mpi};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

#[test]
fn a_preloaded_shell_is_silent_and_leaves_nothing() {
    for bind_now in ["", "1"] {
        let job = Job::command("sh").args(["-c", "ls -A; grep -c libfpmpi /proc/self/maps >/dev/null && echo loaded"]);
        let run = job.preload_library().env("LD_BIND_NOW", bind_now).run();
        assert_eq!((run.stdout.as_str(), run.stderr.as_str(), run.files()), ("loaded\n", "", vec![]));
        assert_eq!(fs::read_dir(run.scratch.ledgers()).unwrap().count(), 0);
    }
}

/// The loader runs a library's constructors again if it is opened after its destructors.
#[test]
fn an_earlier_library_is_not_opened_as_the_process_exits() {
    let earlier = fpmpi_tests::Mpi::openmpi().build("faults/constructor.c").without_mpi().shared().finish();
    assert_eq!(Job::command("true").preload(earlier).preload_library().run().stdout, "constructed\n");
}

each_mpi! {
    fn a_preloaded_launcher_and_wrapper_script_leave_one_profile(mpi) {
        let job = mpi.job("sh", 2).args(["-c", "ls -d .; \"$0\"; ls -d ."]).arg(mpi.compile("ring.c"));
        let run = job.env("LD_BIND_NOW", "1").run_unharmed();
        assert_eq!((run.stderr.as_str(), run.files().len(), run.ledgers()), ("", 2, vec![]));
        assert_eq!(run.profile().totals("MPI_Sendrecv"), (2, 800, 800));
    }

    fn a_ranks_children_leave_its_ledger_alone(mpi) {
        let job = mpi.script(2, "barrier fork system ls barrier fork system");
        let run = job.args(["test -z \"$(ls)\" && test -n \"$(find $FPMPI_LEDGER_DIR -type f)\"", "barrier"]).run();
        assert_eq!((run.stdout.as_str(), run.files().len(), run.ledgers()), ("", 2, vec![]));
        let profile = run.profile();
        assert!(profile.complete && profile.regions.is_empty(), "{:?}", profile.regions);
        assert_eq!(profile.all_calls(), [("MPI_Barrier", 6)].into());
    }

    fn thousands_of_odd_arguments_stay_text(mpi) {
        let odd: [&[u8]; 6] =
            [b"'\"\\", b"<script>&amp;", b"a\nProcesses:\t99\n\nMPI_Send:", b"\xff\xfe", b"", b"\x1b[2J%s%n"];
        // Hydra takes only so many arguments, so a shell supplies them.
        let job =
            mpi.job("sh", 2).args(["-c", r#"exec "$0" barrier -- "$A0" "$A1" "$A2" "$A3" "$A4" "$A5" $(seq 5000)"#]);
        let job = job.envs(odd.iter().enumerate().map(|(index, word)| (format!("A{index}"), OsStr::from_bytes(word))));
        let run = job.arg(mpi.compile("script.c")).run_unharmed();

        let command = run.profile().job.command;
        assert_eq!(command[3..9], odd.map(String::from_utf8_lossy));
        assert_eq!((command.len(), command[5008].as_str()), (5009, "5000"));
        assert_eq!(run.report().field("Processes:\t"), "2");
        assert!(!run.text().contains('\x1b'));
    }

    fn a_decimal_comma_stays_in_the_program_and_out_of_the_report(mpi) {
        let made = Job::command("localedef").args(["-i", "de_DE", "-f", "ISO-8859-1", "./de_DE"]).run();
        let job = mpi.job(mpi.compile("faults/locale.c"), 2).arg("de_DE").env("LOCPATH", made.scratch.work());
        let run = job.run_unharmed();
        assert_eq!(run.sorted_lines(), ["1,5 in de_DE"; 6]);
        assert_eq!(run.profile().totals("MPI_Allreduce"), (2, 2400, 2400));
        assert!(run.text().contains(" 1200.000000 "), "{}", run.text());
    }

    fn a_wait_keeps_its_length_while_the_rank_moves_between_cores(mpi) {
        let run = mpi.job(mpi.compile("faults/migrate.c"), 2).run();
        let (outside, inside) = (run.measurements("waited")[0], run.profile().routine("MPI_Sendrecv").time_s.sum);
        assert!(0.195 <= inside && inside <= outside * 1.02, "{inside} s in a call of {outside} s");
    }
}

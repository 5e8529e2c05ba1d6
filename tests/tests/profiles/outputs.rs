//! The names and places of the two files.

use fpmpi_tests::{Figures, each_mpi, read_profile};
use std::fs;

each_mpi! {
    fn the_first_name_that_is_set_decides(mpi) {
        let settings = [
            ("FPMPI_FILENAME", "first.txt", "first"),
            ("MPI_PROFILE_FILE_NAME", "out/my second.txt", "out/my second"),
            ("FPMPI_FILENAME_PATTERN", "%E-%n.txt", "script-2"),
            ("MPI_PROFILE_DIR", "out", "out/fpmpi_output"),
        ];
        for (first, (_, _, stem)) in settings.iter().enumerate() {
            let job = mpi.script(2, "barrier").envs(settings[first..].iter().map(|&(name, value, _)| (name, value)));
            fs::create_dir(job.scratch().work().join("out")).unwrap();
            let run = job.run();
            let files: Vec<_> = run.files().into_iter().filter(|name| name != "out").collect();
            assert_eq!(files, [format!("{stem}.json"), format!("{stem}.txt")]);
            assert_eq!(read_profile(run.path(&files[0])).calls("MPI_Barrier"), 2);
        }
    }

    fn an_empty_name_counts_as_unset(mpi) {
        let run = mpi.script(1, "barrier").env("FPMPI_FILENAME", "").env("MPI_PROFILE_FILE_NAME", "next.txt").run();
        assert_eq!(run.files(), ["next.json", "next.txt"]);
    }

    fn a_name_without_the_usual_extension_still_gives_two_files(mpi) {
        assert_eq!(mpi.script(1, "barrier").env("FPMPI_FILENAME", "plain").run().files(), ["plain", "plain.json"]);
        let run = mpi.script(1, "barrier").env("FPMPI_FILENAME", "odd.json").run_with_warnings();
        assert_eq!(run.files().len(), 2, "{:?}", run.files());
    }

    fn a_pattern_names_the_program_job_process_size_and_time(mpi) {
        let job = mpi.script(2, "on 0 pid").env("FPMPI_FILENAME_PATTERN", "%E_%j_%p_%n_%t.txt");
        let run = job.env("SLURM_JOB_ID", "4711").run();
        let start = format!("script_4711_{}_2_", run.stdout.trim());
        let files = run.files();
        let time = files[1].strip_prefix(&start).and_then(|rest| rest.strip_suffix(".txt"));
        assert!(time.is_some_and(|time| time.matches(char::is_numeric).count() >= 10), "{files:?}");
        assert_eq!(read_profile(run.path(&files[0])).job.ranks, 2);
    }

    fn the_files_go_where_the_job_started(mpi) {
        let job = mpi.script(2, "chdir elsewhere barrier");
        fs::create_dir(job.scratch().work().join("elsewhere")).unwrap();
        assert_eq!(job.run().files(), ["elsewhere", "fpmpi_profile.json", "fpmpi_profile.txt"]);
    }

    fn earlier_profiles_move_aside_under_the_default_name(mpi) {
        let first = mpi.script(1, "barrier").run();
        for barriers in [2, 3] {
            mpi.script(1, &format!("repeat {barriers} barrier")).in_scratch(&first.scratch).run();
        }
        assert_eq!(first.files().len(), 6);
        let barriers = |name| read_profile(first.path(format!("fpmpi_profile{name}.json"))).calls("MPI_Barrier");
        assert_eq!([".1", ".2", ""].map(barriers), [1, 2, 3]);
    }

    fn a_chosen_name_is_overwritten(mpi) {
        let first = mpi.script(1, "barrier").env("FPMPI_FILENAME", "mine.txt").run();
        mpi.script(1, "repeat 2 barrier").env("FPMPI_FILENAME", "mine.txt").in_scratch(&first.scratch).run();
        assert_eq!(first.files(), ["mine.json", "mine.txt"]);
        assert_eq!(read_profile(first.path("mine.json")).calls("MPI_Barrier"), 2);
    }
}

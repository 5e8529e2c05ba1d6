//! `fpmpi top`, in a terminal and for scripts.

use crate::{assert_holds, doomed, ending, fpmpi, place, ready, release, watch_until};
use fpmpi_tests::{Figures, Job, Mpi, Scratch, command, each_mpi, wait_until};

/// A tmux server of the test's own, which ends when this is dropped.
struct Terminal(Scratch);

impl Terminal {
    fn open(scratch: &Scratch, columns: &str, rows: &str) -> Self {
        let terminal = Self(scratch.clone());
        terminal.tmux(&["-f", "/dev/null", "new-session", "-d", "-x", columns, "-y", rows, "env", "PS1=> ", "sh"]);
        terminal
    }

    fn tmux(&self, args: &[&str]) -> String {
        let socket = self.0.temporary().join("tmux");
        let tmux = Job::command("tmux").arg("-S").arg(socket).args(args).env("COMMAND", command());
        tmux.in_scratch(&self.0).outcome().stdout
    }

    fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    #[track_caller]
    fn until(&self, what: &str, condition: impl Fn(&str) -> bool) -> String {
        let mut screen = String::new();
        wait_until(what, || {
            screen = self.tmux(&["capture-pane", "-p"]);
            condition(&screen)
        });
        screen
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

fn ranks_on(screen: &str) -> Vec<u32> {
    let numbers = |line: &str| line.split_whitespace().take(2).map(str::parse).collect::<Result<Vec<u32>, _>>().ok();
    screen.lines().filter_map(|line| numbers(line)?.first().copied()).collect()
}

#[test]
fn top_runs_in_a_terminal_and_gives_it_back() {
    let job = ending(&Mpi::mpich(), "resume");
    let terminal = Terminal::open(job.scratch(), "150", "12");
    let top = r#"stty -g >before; "$COMMAND" top -i 0.1 --stall 0.5; stty -g | cmp - before && echo restored $?"#;
    terminal.press(&[top, "Enter"]);
    terminal.until("top waits for a job", |screen| screen.contains("no profiled job"));

    let running = ready(&job);
    let screen = terminal.until("two ranks stall", |screen| screen.matches("STALLED").count() == 2);
    assert_holds(&screen, "3 of 3 ranks here");
    assert_holds(&screen, &format!("MPI_Sendrecv_replace from 0, tag 7, at {}", place("ending.c", "waiting")));
    assert_holds(&screen, "outside MPI, after MPI_Allreduce");
    assert_eq!(ranks_on(&screen), [0, 1, 2]);

    terminal.press(&["s"]);
    terminal.until("the busy rank is last", |screen| ranks_on(screen).get(2) == Some(&0));
    terminal.press(&["s"]);
    terminal.tmux(&["resize-window", "-x", "40", "-y", "4"]);
    terminal.until("one rank fits", |screen| ranks_on(screen) == [0]);
    terminal.press(&["Down", "Down"]);
    terminal.until("it has scrolled", |screen| ranks_on(screen) == [0, 1, 2]);
    terminal.tmux(&["resize-window", "-x", "150", "-y", "12"]);

    release(&running);
    assert_eq!(running.wait().profile().totals("MPI_Sendrecv"), (30, 12_000, 12_000));
    terminal.until("the job is gone", |screen| screen.contains("no profiled job"));
    terminal.press(&["q"]);
    terminal.until("the shell is back", |screen| screen.contains("restored 0") && !screen.contains("q quits"));
}

#[test]
fn top_gives_the_terminal_back_when_it_is_stopped_or_ended() {
    let terminal = Terminal::open(&Scratch::default(), "150", "20");
    let has_it = |screen: &str| screen.contains("q quits");
    terminal.press(&[r#"stty -g >before; sh -c 'echo $$ >pid; exec "$COMMAND" top'"#, "Enter"]);
    terminal.until("top has the terminal", has_it);
    terminal.press(&["C-z"]);
    terminal.until("the shell has it", |screen| screen.contains("Stopped"));
    let compare = |mark: &str| format!("stty -g | cmp - before && echo {mark} $?");
    terminal.press(&[&format!("{}; fg; {}", compare("stopped"), compare("ended")), "Enter"]);
    terminal.until("top has it again", has_it);
    Job::command("sh").args(["-c", "kill $(cat pid)"]).in_scratch(&terminal.0).run();
    terminal.until("it is as it was", |screen| screen.contains("stopped 0") && screen.contains("ended 0"));
}

#[test]
fn ctrl_c_reaches_a_job_under_run_once() {
    let terminal = Terminal::open(&Scratch::default(), "100", "30");
    let job = "perl -e '$SIG{INT} = sub { $n++ }; print qq(set\\n); sleep 1 until $n; sleep 1; print qq(got $n\\n)'";
    terminal.press(&[&format!(r#"XDG_CACHE_HOME=$PWD "$COMMAND" run -- {job}"#), "Enter"]);
    terminal.until("the job has its handler", |screen| screen.contains("set\n"));
    terminal.press(&["C-c"]);
    assert_holds(&terminal.until("the job ends", |screen| screen.contains("no MPI call")), "got 1");
}

each_mpi! {
    fn a_snapshot_shows_rates(mpi) {
        let running = doomed(mpi, "jobs/tally.c", 2).arg(u32::MAX.to_string()).start();
        let job = watch_until(running.scratch(), |ranks| ranks.iter().all(|rank| rank["recent"]["messages_per_s"].as_f64() > Some(500.0)));
        for rank in job["ranks"].as_array().unwrap() {
            let rate = |name: &str| rank["recent"][name].as_f64().unwrap();
            // Each round is one send of four bytes, and one sum of four.
            assert!((1.5..2.5).contains(&(rate("calls_per_s") / rate("messages_per_s"))), "{rank}");
            assert!((3.0..5.0).contains(&(rate("bytes_sent_per_s") / rate("calls_per_s"))), "{rank}");
        }
        let once = fpmpi(running.scratch(), &["top", "--once", "-i", "0.1"]).run().stdout;
        assert!(ranks_on(&once) == [0, 1] && !once.contains('\x1b'), "{once}");
    }
}

#[test]
fn a_snapshot_of_nothing_fails_and_a_killed_job_is_nothing() {
    let mut running = ready(&ending(&Mpi::mpich(), "sleep"));
    running.kill();
    let top = fpmpi(running.scratch(), &["top", "--once"]).outcome();
    assert_eq!((top.status.code(), top.stdout.as_str(), top.ledgers().len()), (Some(1), "", 3));
    assert_holds(top.only_warning(), "no profiled job");
}

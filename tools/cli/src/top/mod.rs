//! `fpmpi top`: shows what the ranks on this node are doing. It only reads their ledgers.

mod screen;
mod table;
mod watch;

use anyhow::{Result, bail};
use clap::Args;
use screen::{Event, Screen};
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use watch::Watcher;

#[derive(Args)]
pub struct TopArgs {
    /// Print one snapshot and exit; this is the default off a terminal
    #[arg(long)]
    once: bool,
    /// Print one snapshot as JSON
    #[arg(long)]
    json: bool,
    /// The time between snapshots, over which rates are measured
    #[arg(short, long, value_name = "SECONDS", default_value = "1", value_parser = seconds)]
    interval: Duration,
    /// A rank that has been in one call this long is marked as stalled
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    stall: Duration,
}

const NO_JOB: &str = "no profiled job of yours is running on this node (if it set FPMPI_LEDGER_DIR, set that here too)";

const KEYS: &str = "q quits, s sorts by time in MPI, arrows scroll";

pub fn top(args: TopArgs) -> Result<ExitCode> {
    let watcher = Watcher::new(args.stall);
    if args.once || args.json || !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        once(watcher, &args)?;
    } else {
        interact(watcher, args.interval)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn once(mut watcher: Watcher, args: &TopArgs) -> Result<()> {
    let mut jobs = watcher.sample();
    if !jobs.is_empty() {
        std::thread::sleep(args.interval);
        jobs = watcher.sample();
    }
    for complaint in &watcher.complaints {
        crate::message::say(complaint);
    }
    if jobs.is_empty() {
        bail!(NO_JOB);
    }
    let text = if args.json { serde_json::to_string_pretty(&jobs)? } else { table::lines(&jobs, false).join("\n") };
    match writeln!(anstream::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn interact(mut watcher: Watcher, interval: Duration) -> Result<()> {
    let screen = Screen::open()?;
    let (mut jobs, mut next_look) = (Vec::new(), Instant::now());
    let (mut by_share, mut scrolled) = (false, 0_usize);
    loop {
        if Instant::now() >= next_look {
            jobs = watcher.sample();
            next_look = Instant::now() + interval;
        }
        let mut lines = if jobs.is_empty() { vec![NO_JOB.into()] } else { table::lines(&jobs, by_share) };
        lines.extend_from_slice(&watcher.complaints);
        scrolled = scrolled.min((lines.len() + 1).saturating_sub(screen.rows().max(2)));
        lines.splice(..scrolled, [format!("fpmpi top: {KEYS}")]);
        screen.draw(&lines)?;
        match screen.wait(next_look.saturating_duration_since(Instant::now()))? {
            Event::Quit => return Ok(()),
            Event::Scroll(lines) => scrolled = scrolled.saturating_add_signed(lines),
            Event::ToggleOrder => by_share = !by_share,
            Event::Redraw => {}
        }
    }
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.trim().trim_end_matches('s').parse().ok().filter(|seconds| (0.1..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected seconds, from 0.1 to 86400".into())
}
